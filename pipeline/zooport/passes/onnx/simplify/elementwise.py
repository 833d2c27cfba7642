"""Casts, negated conditions, and operands that broadcasting makes needlessly large."""

from __future__ import annotations

import numpy as np

from zooport.passes.onnx.dialect import OnnxMatch
from zooport.passes.onnx.shapes.facts import NOT_INFERRED, Call, Facts
from zooport.passes.onnx.shapes.folding import Folder
from zooport.passes.onnx.shapes.kernels import ELEMENTWISE
from zooport.passes.onnx.shapes.layout import broadcast
from zooport.passes.onnx.shapes.operators import BROADCASTING
from zooport.passes.onnx.shapes.sizes import Sizes
from zooport.passes.onnx.simplify.spelling import read, shape_of
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import ArrayTensor, Node, Tensor, Value, derived
from zooport_codecs.graph.dtypes import NATIVE, is_float

_OPPOSITES = {
    "Less": "GreaterOrEqual",
    "LessOrEqual": "Greater",
    "Greater": "LessOrEqual",
    "GreaterOrEqual": "Less",
}


@rule(op("Cast|CastLike", "x", ...))
def remove_cast(m: OnnxMatch, x: Value) -> Replacement:
    """Remove a Cast to the type that its input has, and make a Cast of a CastLike."""
    dtype = m.known(m.dialect.dtype(m.root.output), "the type is unknown")
    if dtype == m.dialect.dtype(x):
        return x
    if m.root.op == "CastLike":
        return m.node("Cast", x, attrs={**m.root.attrs, "to": CODES[dtype]})
    return None


@rule(op("Cast", op("Cast", "x", name="inner", shared=True)))
def merge_casts(m: OnnxMatch, x: Value, inner: Node) -> Replacement:
    """Skip a Cast that loses nothing on the way to another."""
    first, middle, last = (m.dialect.dtype(v) or "" for v in (x, inner.output, m.root.output))
    m.require({first, middle, last} <= set(NATIVE), "a type is unknown or unusual")
    m.require(_holds(np.dtype(middle), np.dtype(first)), "the first Cast loses something")
    # An integer that does not fit wraps round, but not by way of a float.
    wraps = np.dtype(first).kind in "iu" and is_float(middle) and np.dtype(last).kind in "iu"
    m.require(first == last or not wraps, "overflow would differ")
    return x if first == last else m.node("Cast", x, like=m.root)


def _holds(wide: np.dtype[np.generic], narrow: np.dtype[np.generic]) -> bool:
    if narrow.kind in "iu" and wide.kind == "f":
        return wide.itemsize > narrow.itemsize
    return np.can_cast(narrow, wide, "safe")


@rule(op("Where", op("Not", "condition", shared=True), "a", "b"))
def swap_negated_where(m: OnnxMatch, condition: Value, a: Value, b: Value) -> Replacement:
    """Swap the sides of a Where instead of negating its condition."""
    return m.node("Where", condition, b, a, like=m.root)


@rule(op("Not", op("|".join(_OPPOSITES), "a", "b", name="test")))
def invert_comparison(m: OnnxMatch, a: Value, b: Value, test: Node) -> Replacement:
    """Use the opposite comparison of integers instead of a Not."""
    m.require(m.dialect.opset >= 12, "the opset lacks it")
    m.require(m.dialect.dtype(a) in ("int32", "int64"), "NaN fails both comparisons")
    return m.node(_OPPOSITES[test.op], a, b)


def _fill(m: OnnxMatch, value: Value | None) -> Tensor | None:
    """The scalar that a ConstantOfShape repeats in `value`."""
    node = value.producer if value else None
    if node is None or node.op != "ConstantOfShape" or m.dialect.domain(node):
        return None
    tensor = node.attrs.get("value") or ArrayTensor(np.float32(0))
    return derived.reshaped(tensor, ()) if tensor.size == 1 else None


@rule(op("|".join([*BROADCASTING.split(), "Expand"]), ...))
def leave_to_broadcasting(m: OnnxMatch) -> Replacement:
    """Skip an Expand or a ConstantOfShape whose reader would broadcast as far by itself."""
    root, onnx = m.root, m.dialect
    for index, value in enumerate(root.inputs[: 1 if root.op == "Expand" else None]):
        inner = value.producer if value else None
        if inner is None or inner.op not in ("Expand", "ConstantOfShape") or onnx.domain(inner):
            continue
        if onnx.opset < 8 or (
            root.op == "Pow" and index
        ):  # a scalar exponent is computed otherwise
            continue
        small = _fill(m, value) or m.known(inner.input(0), "the input is missing")
        shapes = read(m, root, _operand_shapes)
        shapes[index] = () if isinstance(small, Tensor) else shape_of(m, small)
        if broadcast(shapes) == shape_of(m, root.output):
            inputs = [*root.inputs[:index], small, *root.inputs[index + 1 :]]
            return m.node(root.op, *inputs, like=root)
    return None


def _operand_shapes(c: Call) -> list[Sizes]:
    if c.node.op == "Expand":
        return [c.shape(), c.items(1)]
    return [c.shape(index) for index in range(len(c.inputs))]


@rule(
    op(
        "|".join(sorted(ELEMENTWISE)),
        op("ConstantOfShape", "shape", name="inner", shared=True),
        ...,
    )
)
def fold_into_fill(m: OnnxMatch, shape: Value, inner: Node) -> Replacement:
    """Apply an operator to the one value of a ConstantOfShape instead of to every element."""
    onnx, root = m.dialect, m.root
    scalars = [_fill(m, inner.output), *(x and onnx.constant(x) for x in root.inputs[1:])]
    m.require(all(tensor and not tensor.shape for tensor in scalars), "an operand is no scalar")
    call = Call(root, [Facts.of(tensor) for tensor in scalars if tensor], onnx.opset)
    try:
        [fill] = Folder().fold(call, [Facts(onnx.dtype(root.output), ())])
    except NOT_INFERRED:
        m.decline("the value cannot be computed")
    return m.node("ConstantOfShape", shape, attrs={"value": derived.reshaped(fill, (1,))})


RULES = [
    remove_cast,
    merge_casts,
    swap_negated_where,
    invert_comparison,
    fold_into_fill,
    leave_to_broadcasting,
]
