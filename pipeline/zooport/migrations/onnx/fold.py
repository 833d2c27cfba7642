"""Constant folding of the small operands that steps need, such as computed axes."""

from __future__ import annotations

from zooport.migrations.onnx.facts import NetFacts
from zooport_codecs.graph import Array, Node, Tensor, Value

MAX_DEPTH = 32
MAX_ELEMENTS = 256

_FOLDABLE = frozenset(
    {"Add", "Sub", "Mul", "Div", "Neg", "Cast", "CastLike", "Constant", "ConstantOfShape", "Concat"}
    | {"Gather", "Identity", "Range", "Reshape", "Shape", "Size", "Slice", "Squeeze", "Transpose"}
    | {"Unsqueeze"}
)


def is_foldable(node: Node, facts: NetFacts) -> bool:
    return node.op in _FOLDABLE and node in facts.opsets


def contents(value: Value, facts: NetFacts) -> Array | None:
    """Return the constant contents of `value`, or None if they vary or are unknown."""
    tensor = facts.constant(value)
    if tensor is None:
        tensor = _fold(value, facts, {}, MAX_DEPTH)
    return None if tensor is None else tensor.numpy()


def _fold(
    value: Value, facts: NetFacts, done: dict[Value, Tensor | None], depth: int
) -> Tensor | None:
    if value in done:
        return done[value]
    tensor, node = facts.constant(value), value.producer
    if tensor is None and node is not None and is_foldable(node, facts) and depth > 0:
        operands = {x: _fold(x, facts, done, depth - 1) for x in node.inputs if x}
        tensor = facts.evaluate(node, operands)
    done[value] = tensor if tensor is not None and tensor.size <= MAX_ELEMENTS else None
    return done[value]
