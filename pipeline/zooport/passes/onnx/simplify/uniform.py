"""Simplifying tensors that repeat one number, and operands that are expanded needlessly."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect, OnnxMatch
from zooport.dialects.onnx.shapes.facts import NOT_INFERRED, Call, Facts
from zooport.dialects.onnx.shapes.folding import ConstantFolder
from zooport.dialects.onnx.shapes.kernels import ELEMENTWISE, MOVES, RESHAPES
from zooport.dialects.onnx.shapes.layout import broadcast
from zooport.dialects.onnx.shapes.operators import BROADCASTING
from zooport.dialects.onnx.shapes.sizes import Sizes
from zooport.passes.onnx.simplify.opset_forms import read, shape_of
from zooport.rewrite import Replacement, op, rule
from zooport.rewrite.editor import Operand
from zooport_codecs.graph import ArrayTensor, Node, Tensor, Value, derived

MAX_CHAIN = 8  # how many layout operators a uniform tensor is traced through

_MOVES = frozenset({*MOVES, *RESHAPES} - {"Concat"})
_ZERO = ArrayTensor(np.float32(0))


def fill(onnx: OnnxDialect, value: Value) -> Tensor | None:
    """Return the scalar that every element of `value` equals, or None."""
    for _ in range(MAX_CHAIN):
        node = value.producer
        if node is None or node.op == "Constant":
            return onnx.facts(value).fill
        if node.op == "ConstantOfShape" and not onnx.domain(node):
            return Facts.of(node.attrs.get("value", _ZERO)).fill
        if node.op not in _MOVES or onnx.domain(node) or (source := node.input(0)) is None:
            break
        value = source
    return None


def is_all(onnx: OnnxDialect, value: Value, number: int) -> bool:
    """Return whether every element of `value` is exactly `number`."""
    scalar = fill(onnx, value)
    return scalar is not None and scalar.read(0, 1)[0] == number


@rule(op("|".join([*BROADCASTING.split(), "Expand"]), ...))
def leave_to_broadcasting(m: OnnxMatch) -> Replacement:
    """Skip an Expand or a ConstantOfShape whose reader would broadcast as far by itself."""
    root, onnx = m.root, m.dialect
    # A scalar exponent is computed in another way, and before opset 8 Sum does not broadcast.
    for index, value in enumerate(root.inputs[: 1 if root.op in ("Expand", "Pow") else None]):
        inner = value.producer if value else None
        if not value or inner is None or inner.op not in ("Expand", "ConstantOfShape"):
            continue
        m.require(onnx.opset >= 8 and not onnx.domain(inner), "the operators are not understood")
        shapes, result = read(m, root, _operand_shapes), shape_of(m, root.output)
        choices = (inner.input(0) if inner.op == "Expand" else None, fill(onnx, value))
        for small in (choice for choice in choices if choice is not None):
            shapes[index] = () if isinstance(small, Tensor) else shape_of(m, small)
            if broadcast(shapes) == result:
                inputs: list[Operand] = [*root.inputs[:index], small, *root.inputs[index + 1 :]]
                return m.node(root.op, *inputs, like=root)
    return None


def _operand_shapes(c: Call) -> list[Sizes]:
    if c.node.op == "Expand":
        return [c.shape(), c.items(1)]
    return [c.shape(index) for index in range(len(c.inputs))]


@rule(
    op(
        "|".join(sorted(ELEMENTWISE)),
        op("ConstantOfShape|Expand", ..., name="inner", shared=True),
        ...,
    )
)
def fold_into_fill(m: OnnxMatch, inner: Node) -> Replacement:
    """Apply an operator to the one number that a tensor repeats instead of to every element."""
    onnx, root = m.dialect, m.root
    scalars = [m.known(fill(onnx, x) if x else None, "an operand varies") for x in root.inputs]
    target = m.known(inner.inputs[-1], "the shape is missing")
    are_scalars = all(x and onnx.shape(x) == () for x in root.inputs[1:])
    is_whole = inner.op == "ConstantOfShape" and are_scalars
    m.require(is_whole or onnx.facts(target).items == shape_of(m, root.output), "it is enlarged")
    m.require(onnx.opset >= 9, "the opset lacks ConstantOfShape")
    call = Call(root, [Facts.of(scalar) for scalar in scalars], onnx.opset)
    try:
        [result] = ConstantFolder().fold(call, [Facts(onnx.dtype(root.output), ())])
    except NOT_INFERRED:
        m.decline("the number cannot be computed")
    return m.node("ConstantOfShape", target, attrs={"value": derived.reshaped(result, (1,))})


@rule(op("GRU|LSTM|RNN", ...))
def remove_zero_state(m: OnnxMatch) -> Replacement:
    """Leave out the initial state of a recurrent layer where it is zero, which is the default."""
    root = m.root
    inputs = [
        None if index in (5, 6) and value and is_all(m.dialect, value, 0) else value
        for index, value in enumerate(root.inputs)
    ]
    if inputs == root.inputs:
        return None
    while inputs[-1] is None:
        inputs.pop()
    return m.multi(root.op, *inputs, outputs=len(root.outputs), like=root)


RULES = [fold_into_fill, leave_to_broadcasting, remove_zero_state]
