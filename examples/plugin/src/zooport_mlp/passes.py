"""A rule for the example's own format, and one more for a format that zooport has."""

from __future__ import annotations

from zooport.dialects.tflite.dialect import TfliteDialect
from zooport.passes import PassSet
from zooport.rewrite import Dialect, Match, Replacement, const, op, rule
from zooport_codecs.graph import Tensor, Value, derived


@rule(op("Dense", op("Dense", "x", const("a")), const("b")))
def merge_dense(m: Match[Dialect], x: Value, a: Tensor, b: Tensor) -> Replacement:
    """Turn (x A) B into x (A B)."""
    rows, columns = a.shape[0], b.shape[1]
    m.require(rows * columns <= a.size + b.size, "the product is larger than its factors")
    product = derived.deferred("float32", [rows, columns], lambda: a.numpy() @ b.numpy())
    return m.node("Dense", x, product)


@rule(op("NEG", op("NEG", "x")))
def cancel_negations(m: Match[Dialect], x: Value) -> Replacement:
    """Turn -(-x) into x."""
    m.require(x.dtype == "float32", "the negations may saturate or requantise")
    return x


MLP = PassSet([merge_dense])
TFLITE = PassSet([cancel_negations], TfliteDialect)
