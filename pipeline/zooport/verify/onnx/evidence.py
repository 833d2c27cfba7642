"""What the way a graph uses an input says about its valid values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from zooport_codecs.graph import Node, Tensor, Value

# These pass on the elements of their first input, if not its shape.
_CARRIERS = frozenset(
    {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"}
    | {"Slice", "Split", "Tile", "Gather", "Pad"}
)
_MERGERS = frozenset({"Concat", "Where", "Min", "Max"})
_ORDERINGS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})
_RECURRENT = frozenset({"LSTM", "GRU", "RNN"})
_VOCABULARIES = (
    *("keys_strings", "cats_strings", "pool_strings", "stopwords", "string_vocabulary"),
    *("keys_int64s", "cats_int64s", "int64_vocabulary"),
)
_MAX_FOLLOWED = 200  # values, so that the cost does not grow with the graph


@dataclass
class Evidence:
    table: int | None = None  # the rows of the smallest table that the input indexes
    is_length: bool = False
    is_mask: bool = False
    compared_with: list[Any] = field(default_factory=list)
    vocabulary: list[Any] = field(default_factory=list)
    rank: int | None = None
    sizes: dict[int, int] = field(default_factory=dict)  # by axis, which may be negative


def constant(value: Value | None) -> Tensor | None:
    """The tensor of an initializer or a Constant node."""
    if value is None:
        return None
    if value.producer is not None and value.producer.op == "Constant":
        tensor = value.producer.attrs.get("value")
        return tensor if isinstance(tensor, Tensor) else None
    return value.const


def _stored(value: Value | None) -> Tensor | None:
    """Like `constant`, but also behind the operator that widens a narrow weight."""
    if value and value.producer and value.producer.op in ("Cast", "DequantizeLinear", "Identity"):
        return constant(value.producer.input(0))
    return constant(value)


def gather(value: Value) -> Evidence:
    found = Evidence()
    for node, index in _uses(value):
        if node.op == "Gather" and index == 1 and (table := _stored(node.input(0))):
            axis = node.attrs.get("axis", 0)
            if isinstance(axis, int) and -len(table.shape) <= axis < len(table.shape):
                found.table = min(table.shape[axis], found.table or table.shape[axis]) or None
        elif node.op in _ORDERINGS:
            found.is_length |= _is_range(node.input(1 - index))
        elif node.op in _RECURRENT:
            found.is_length |= index == 4
        elif node.op == "Equal" and (other := constant(node.input(1 - index))):
            found.compared_with += other.numpy().ravel().tolist() if other.size == 1 else []
        elif node.op == "Sub" and index == 1 and (one := constant(node.input(0))):
            found.is_mask |= one.size == 1 and one.numpy().item() == 1
        for key in _VOCABULARIES:
            if isinstance(words := node.attrs.get(key), list):
                found.vocabulary += words[:100]
    for node, index in value.uses:
        weight = _stored(node.input(1)) if index == 0 else None
        if weight is not None and node.op == "Conv" and len(weight.shape) > 2:
            found.rank = len(weight.shape)
            found.sizes[1] = weight.shape[1] * node.attrs.get("group", 1)
        elif weight is not None and node.op in ("MatMul", "Gemm") and len(weight.shape) == 2:
            axis = 0 if node.attrs.get("transA") else -1
            found.sizes[axis] = weight.shape[bool(node.attrs.get("transB"))]
    return found


def _uses(value: Value) -> Iterator[tuple[Node, int]]:
    """The readers of `value` and of the values that carry its elements."""
    followed = [value]
    for current in followed:  # grows as it goes
        for node, index in current.uses:
            yield node, index
            carries = node.op in _MERGERS or (node.op in _CARRIERS and index == 0)
            if carries and len(followed) < _MAX_FOLLOWED:
                followed += [out for out in node.outputs if out and out not in followed]


def _is_range(value: Value | None) -> bool:
    for _ in range(_MAX_FOLLOWED):
        if value is None or value.producer is None or value.producer.op not in _CARRIERS:
            break
        value = value.producer.input(0)
    return bool(value and value.producer and value.producer.op == "Range")
