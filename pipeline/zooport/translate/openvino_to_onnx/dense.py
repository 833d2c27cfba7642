"""Matrix products and attention."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Node, Value


def _swapped(b: FromOpenVino, x: Value) -> Value:
    """Return `x` with its last two axes swapped. A vector stays as it is."""
    rank = b.rank(x)
    if rank < 2:
        return x
    order = (*range(rank - 2), rank - 1, rank - 2)
    weights = b.weights.get(x)
    # ONNX Runtime fuses a DequantizeLinear only with the MatMul that reads it directly.
    if weights and weights.scale and (constant := weights.as_constant()):
        return b.widen(constant.in_layout(order), weights.name)
    return b.transposed(x, order)


@TABLE.on("MatMul")
def matmul(b: FromOpenVino, node: Node) -> None:
    x, y = b.operands(node, 2)
    x = _swapped(b, x) if b.flag(node, "transpose_a") else x
    y = _swapped(b, y) if b.flag(node, "transpose_b") else y
    b.put_outputs(node, b.op("MatMul", x, y))


@TABLE.on("Einsum")
def einsum(b: FromOpenVino, node: Node) -> None:
    equation = b.known(node.attrs.get("equation"), "it has no equation")
    b.put_outputs(node, b.op("Einsum", *b.operands(node), equation=equation.replace(" ", "")))


@TABLE.on("ScaledDotProductAttention")
def attention(b: FromOpenVino, node: Node) -> None:
    query, key, value = b.operands(node, 3)
    scale, sink = b.optional(node, 4), b.optional(node, 5)
    if scale is None:
        width = b.cast(b.scalar(b.dims(query, [-1])), b.dtype(query))
        scale = b.op("Reciprocal", b.op("Sqrt", width))
    scores = _masked(b, node, b.op("Mul", b.op("MatMul", query, _swapped(b, key)), scale))
    if sink is None:
        weights = b.op("Softmax", scores, axis=-1)
    else:  # one more score for each row, which takes its share and has no value
        column = b.op("Expand", sink, b.join(b.op("Shape", scores, end=-1), [1]))
        weights = b.op("Softmax", b.op("Concat", scores, column, axis=-1), axis=-1)
        weights = b.slice(weights, -1, 0, -1)
    b.put_outputs(node, b.op("MatMul", weights, value))


def _masked(b: FromOpenVino, node: Node, scores: Value) -> Value:
    mask = b.optional(node, 3)
    if b.flag(node, "causal"):
        rows, columns = (b.count_to(b.dims(scores, [axis])) for axis in (-2, -1))
        mask = b.op("GreaterOrEqual", b.op("Unsqueeze", rows, int64([1])), columns)
    if mask is None:
        return scores
    if b.dtype(mask) != "bool":
        return b.op("Add", scores, mask)
    return b.op("Where", mask, scores, b.like(scores, float(np.finfo(np.float32).min)))
