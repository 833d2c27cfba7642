"""Dense layers and embeddings, and the weights and biases that other layers have too."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from zooport.translate.layouts import Layout
from zooport.translate.onnx_builder import int64
from zooport.translate.qdq import Constant, Quantisation
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node, Value, derived, dtypes

HYBRID = (
    "layers with quantised weights and float inputs compute in float, "
    "where LiteRT rounds their inputs to 8 bits"
)


def weights_for(b: FromTflite, x: Value, weights: Value, layout: Layout = None) -> Value:
    """Return the weights that multiply `x`."""
    constant = b.constant(weights)
    if constant and dtypes.is_float(weights.dtype) and constant.dtype != b.real_type(x):
        widened = replace(constant, dtype=b.real_type(x))
        return b.widen(widened.in_layout(layout), weights.name)
    if b.quantisation(weights) and dtypes.is_float(x.dtype):
        b.warn(HYBRID)
        return _symmetric(b, weights, layout)
    return b.real(weights, layout)


def _symmetric(b: FromTflite, weights: Value, layout: Layout = None) -> Value:
    """Return the weights of a hybrid layer. Old converters called their signed bytes uint8."""
    constant = b.constant(weights)
    if constant is None:
        return b.real(weights, layout)
    if weights.dtype == "uint8" and (stated := constant.quantisation):
        signed = derived.elementwise(lambda rows: rows.view(np.int8), "int8", constant.tensor)
        quantisation = Quantisation.of("int8", stated.scale.numpy(), 0, stated.axis or 0)
        constant = Constant(signed, "float32", quantisation)
    return b.widen(constant.in_layout(layout), weights.name)


def bias_for(b: FromTflite, bias: Value | None, x: Value, weights: Value) -> Value | None:
    """Return the bias. LiteRT adds integers to the products as they are, whatever their scale."""
    if bias is None:
        return None
    of_x, of_weights = b.quantisation(x), b.quantisation(weights)
    if of_x is None or of_weights is None or dtypes.is_float(bias.dtype):
        return b.real(bias)
    return b.dequantize(b.stored(bias), of_x.times(of_weights, str(bias.dtype)))


@TABLE.on("FULLY_CONNECTED")
def fully_connected(b: FromTflite, node: Node) -> None:
    source, weights = b.inputs(node, 2)
    b.require("weights_format" not in node.attrs, "shuffled weights")
    b.require("quant_spec" not in node.attrs, "quant_spec")
    b.shape(weights, rank=2)
    keeps_axes = node.attrs.get("keep_num_dims") and b.rank(source) != 2
    x, bias = b.real(source), bias_for(b, node.input(2), source, weights)
    if keeps_axes and not b.quantisation(source):
        product = b.op("MatMul", x, weights_for(b, source, weights, (1, 0)))
        b.put_activated(node, b.op("Add", product, bias) if bias else product)
        return
    # Runtimes fuse a quantised bias only into Gemm, which takes matrices.
    if b.shape(source)[1:] != b.shape(weights)[1:]:
        x = b.rounded(b.reshape(x, b.join([-1], b.sizes(weights, [1]))), source)
    result = b.op("Gemm", x, weights_for(b, source, weights), *filter(None, [bias]), transB=1)
    if keeps_axes:
        sizes = b.join(b.sizes(source, range(b.rank(source) - 1)), b.sizes(weights, [0]))
        result = b.reshape(b.rounded(result, node.output), sizes)
    b.put_activated(node, result)


@TABLE.on("BATCH_MATMUL")
def batch_matmul(b: FromTflite, node: Node) -> None:
    x, y = b.inputs(node, 2)

    def layout(source: Value, option: str) -> Layout:
        rank = b.rank(source)
        b.require(rank or not node.attrs.get(option), f"the shape of {source.name!r} is not stated")
        return (*range(rank - 2), rank - 1, rank - 2) if node.attrs.get(option) else None

    left, right = b.real(x, layout(x, "adj_x")), weights_for(b, x, y, layout(y, "adj_y"))
    if node.output.dtype == "int32" and not b.quantisation(node.output) and x.dtype == "int8":
        b.decline("int8 operands with an int32 result")
    b.put_real(node.output, b.op("MatMul", left, right))


@TABLE.on("EMBEDDING_LOOKUP")
def embedding_lookup(b: FromTflite, node: Node) -> None:
    ids, table = b.inputs(node, 2)
    rows, quantisation = b.get(ids), b.quantisation(table)
    if quantisation is None or not dtypes.is_float(node.output.dtype):
        b.put_real(node.output, b.op("Gather", b.real(table), rows), like=table)
    elif table.dtype == "int8" and not (quantisation.axis or quantisation.block_size):
        # Only the rows that are looked up are dequantised.
        scale = b.const(quantisation.scale)
        if quantisation.axis is not None:
            scale = b.op("Unsqueeze", b.op("Gather", scale, rows), int64(range(1, b.rank(table))))
        found = b.cast(b.op("Gather", b.stored(table), rows), "float32")
        b.put(node.output, b.op("Mul", found, scale))
    else:
        b.put(node.output, b.op("Gather", _symmetric(b, table), rows))
