"""Normalisations, as formulas in the layout of their operand."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zooport.translate import layouts
from zooport.translate.layouts import Layout, channels_last
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.elementwise import where
from zooport.translate.onnx_to_tflite.pools import slide
from zooport.translate.onnx_to_tflite.target import dims, int32
from zooport_codecs.graph import Node, Value


def _epsilon(node: Node) -> float:
    return float(node.attrs.get("epsilon", 1e-5))


def _inverse_deviation(b: FromOnnx, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    variance = b.reduce("MEAN", b.op("MUL", x, x), axes)
    return b.op("RSQRT", b.op("ADD", variance, epsilon))


def standardised(b: FromOnnx, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """Return `x` with a mean of 0 and a variance of 1 along `axes`."""
    centred = b.op("SUB", x, b.reduce("MEAN", x, axes))
    return b.op("MUL", centred, _inverse_deviation(b, centred, axes, epsilon))


def _by_channel(b: FromOnnx, x: Value, layout: Layout, scale: Value, bias: Value) -> Value:
    """Multiply and add vectors that have a number for each channel."""
    rank = len(dims(x))
    place = layouts.position(layout, 1) if rank > 1 else 0
    return b.op("ADD", b.op("MUL", x, b.along(scale, place, rank)), b.along(bias, place, rank))


@TABLE.on("BatchNormalization")
def batch_norm(b: FromOnnx, node: Node) -> None:
    b.require(not node.attrs.get("training_mode") and not any(node.outputs[1:]), "training mode")
    (x, layout), sources = b.as_made(node), b.inputs(node, 5)[1:]
    epsilon = _epsilon(node)
    if all(b.constant(source) for source in sources):
        gain, offset, centre, spread = (b.array(s, "weights").astype(np.float64) for s in sources)
        factor = gain / np.sqrt(spread + epsilon)
        scale, bias = (b.const(a.astype(np.float32)) for a in (factor, offset - centre * factor))
    else:
        scale, bias, mean, variance = map(b.get, sources)
        scale = b.op("MUL", scale, b.op("RSQRT", b.op("ADD", variance, epsilon)))
        bias = b.op("SUB", bias, b.op("MUL", mean, scale))
    b.put(node.output, _by_channel(b, x, layout, scale, bias), layout)


@TABLE.on("InstanceNormalization")
def instance_norm(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    x = standardised(b, x, layouts.positions(layout, range(2, len(dims(x)))), _epsilon(node))
    b.put(node.output, _by_channel(b, x, layout, *map(b.get, b.inputs(node, 3)[1:])), layout)


@TABLE.on("GroupNormalization")
def group_norm(b: FromOnnx, node: Node) -> None:
    source, *weights = b.inputs(node, 3)
    layout, groups = channels_last(b.rank(source)), node.attrs["num_groups"]
    x, channels = b.get(source, layout), b.shape(source)[1]
    grouped = b.reshape(x, [dims(x)[0], -1, groups, channels // groups])
    x = b.reshape(standardised(b, grouped, [1, 3], _epsilon(node)), dims(x))
    scale, bias = map(b.get, weights)
    if dims(scale) != (channels,):  # before opset 21 they have one number for each group
        group_of = int32(range(channels)) // (channels // groups)
        scale, bias = b.take(scale, group_of, 0), b.take(bias, group_of, 0)
    b.put(node.output, _by_channel(b, x, layout, scale, bias), layout)


@TABLE.on("LayerNormalization|RMSNormalization|SimplifiedLayerNormalization")
def layer_norm(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    rank, statistics = len(dims(x)), []
    axes = layouts.positions(layout, range(b.axis(node, -1), rank))
    if node.op == "LayerNormalization":
        statistics.append(b.reduce("MEAN", x, axes))
        x = b.op("SUB", x, statistics[0])
    statistics.append(_inverse_deviation(b, x, axes, _epsilon(node)))
    x = b.op("MUL", x, statistics[-1])
    for op, weight in zip(("MUL", "ADD"), node.inputs[1:], strict=False):
        if weight is not None:
            x = b.op(op, x, b.spread(weight, rank, layout))
    b.put_outputs(node, x, *statistics, layout=layout)


@TABLE.on("MeanVarianceNormalization")
def mean_variance_norm(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    axes = layouts.positions(layout, b.axes(node.attrs.get("axes", [0, 2, 3]), len(dims(x))))
    centred = b.op("SUB", x, b.reduce("MEAN", x, axes))
    deviation = b.op("SQRT", b.reduce("MEAN", b.op("SQUARE", centred), axes))
    b.put(node.output, b.op("DIV", centred, b.op("ADD", deviation, 1e-9)), layout)


@TABLE.on("LpNormalization")
def lp_norm(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    axes = layouts.positions(layout, [b.axis(node, -1)])
    if node.attrs.get("p", 2) == 1:
        norm = b.reduce("SUM", b.op("ABS", x), axes)
    else:
        norm = b.op("SQRT", b.reduce("SUM", b.op("SQUARE", x), axes))
    b.put(node.output, b.op("DIV", x, where(b, b.op("EQUAL", norm, 0), 1, norm)), layout)


@TABLE.on("LRN")
def local_response_norm(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    size, place = node.attrs["size"], layouts.position(layout, 1)
    margins = [(0, 0)] * len(dims(x))
    margins[place] = (size - 1) // 2, size // 2
    total = slide(b, "ADD", b.pad(b.op("SQUARE", x), margins), place, size)
    base = b.scaled(total, node.attrs.get("alpha", 1e-4) / size)
    base = b.op("ADD", base, node.attrs.get("bias", 1.0))
    b.put(node.output, b.op("MUL", x, b.op("POW", base, -node.attrs.get("beta", 0.75))), layout)
