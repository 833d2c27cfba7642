"""Simplifying casts and negated conditions."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Node, Value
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
    """Return whether the type `wide` represents every value of `narrow` exactly."""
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


RULES = [remove_cast, merge_casts, swap_negated_where, invert_comparison]
