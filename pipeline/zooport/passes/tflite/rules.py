"""Fusions that TFLite's own kernels can run."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from zooport.passes.scaling import narrowed, scaled
from zooport.rewrite import Dialect, Match, Replacement, const, op, optional, rule
from zooport_codecs.graph import Array, Dim, Node, Tensor, Value

M: TypeAlias = Match[Dialect]

ACTIVATION = "fused_activation_function"
# The operators whose kernels all apply a fused activation, with the table that holds it.
# CONCATENATION and L2_NORMALIZATION have the field too, but refuse it.
_OPTIONS = {
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "ADD": "AddOptions",
    "SUB": "SubOptions",
    "MUL": "MulOptions",
    "DIV": "DivOptions",
}
_BOUNDS = {"RELU": (), "RELU6": (6,), "RELU_N1_TO_1": (-1, 1)}  # 0 is always a whole step
_CONV = "CONV_2D|DEPTHWISE_CONV_2D"
_LAYER = op(f"{_CONV}|FULLY_CONNECTED", "x", "w", optional("b"), name="layer")


def _coding(value: Value) -> tuple[Any, ...]:
    """Return a key that is equal for values whose elements stand for the same real numbers."""
    quant = value.quant or {}
    facts = (quant.get(key) or None for key in ("scale", "zero_point", "axis", "details"))
    return value.dtype, *facts


def _activated(m: M, like: Node, activation: str | None, *inputs: Value | None) -> Value:
    """Build a copy of `like` that reads `inputs` and has the fused `activation`."""
    attrs = like.attrs | ({ACTIVATION: activation} if activation else {})
    result = m.node(like.op, *inputs, attrs=attrs, like=like)
    if attrs and not like.attrs:  # it may have had no table
        m.new_nodes[-1].extras["options"] = _OPTIONS[like.op]
    return result


@rule(op("|".join(_BOUNDS), op("|".join(_OPTIONS), ..., name="layer")))
def fuse_activation(m: M, layer: Node) -> Replacement:
    """Move a RELU, RELU6 or RELU_N1_TO_1 into the fused activation of the operator before it."""
    m.require(ACTIVATION not in layer.attrs, "the operator has an activation already")
    m.require(_coding(layer.output) == _coding(m.root.output), "the activation requantises")
    m.require(layer.output.dtype in ("float32", "int8", "uint8", "int16"), "an unusual type")
    m.require(not _has_tie(m.root), "a bound lies halfway between two steps")
    if layer.op in ("ADD", "SUB") and layer.output.dtype == "int16":
        # Giving it a table of options would turn this on, and with it another kernel.
        m.require("pot_scale_int16" in layer.attrs, "the int16 kernel might change")
    return _activated(m, layer, m.root.op, *layer.inputs)


def _has_tie(activation: Node) -> bool:
    """Return whether a bound of `activation` may lie halfway between two quantisation steps.

    XNNPACK rounds such a bound one way in an activation, and another way in a fused one.
    """
    value = activation.output
    if value.dtype == "float32":
        return False
    match (value.quant or {}).get("scale"):
        case [scale] if scale > 0:
            return any(abs(bound / scale % 1 - 0.5) < 0.01 for bound in _BOUNDS[activation.op])
    return bool(_BOUNDS[activation.op])


@rule(op(_CONV, op("PAD", "x", const("pads"), name="pad", shared=True), "w", ...))
def fuse_same_padding(m: M, x: Value, pads: Tensor, pad: Node, w: Value) -> Replacement:
    """Drop a PAD before a VALID convolution, where SAME padding adds the same zeros."""
    conv = m.root
    m.require(conv.attrs.get("padding") == "VALID", "the convolution pads already")
    m.require(_coding(x) == _coding(pad.output), "the PAD requantises")
    m.require((x.dtype == "float32") == (w.dtype == "float32"), "the input is quantised on the fly")
    sizes, kernel = x.shape or (), w.shape or ()
    m.require(len(sizes) == len(kernel) == 4 and pads.shape == (4, 2), "a shape is unknown")
    batch, rows, columns, channels = pads.numpy().tolist()
    m.require(batch == channels == [0, 0], "the batch or the channels are padded")
    for axis, letter, (before, after) in ((1, "h", rows), (2, "w", columns)):
        stride = conv.attrs.get(f"stride_{letter}", 0)
        dilation = conv.attrs.get(f"dilation_{letter}_factor", 1)
        is_same = _is_same_padding(sizes[axis], kernel[axis], stride, dilation, before, after)
        m.require(is_same, "the padding is not what SAME adds")
    return m.node(conv.op, x, *conv.inputs[1:], attrs=conv.attrs | {"padding": "SAME"}, like=conv)


def _is_same_padding(
    size: Dim, kernel: Dim, stride: int, dilation: int, before: int, after: int
) -> bool:
    """Return whether this padding gives the same windows as SAME, for every possible size."""
    if not isinstance(kernel, int) or not 0 < stride <= 1024 or min(before, after) < 0:
        return False
    window = (kernel - 1) * dilation + 1
    # For a free size, the padding repeats with the stride.
    lengths = [size] if isinstance(size, int) else range(1, stride + 1)
    for length in lengths:
        count = -(-length // stride)
        total = max((count - 1) * stride + window - length, 0)
        if before != total // 2 or (before + length + after - window) // stride + 1 != count:
            return False
    return True


def _per_channel(m: M, layer: Node, w: Value, b: Value | None, c: Tensor) -> tuple[Array, Array]:
    """Return the bias of a float `layer`, and `c` as one number for each output channel."""
    m.require(ACTIVATION not in layer.attrs, "an activation comes between")
    types = {value.dtype for value in (*layer.inputs, layer.output) if value} | {c.dtype}
    m.require(types == {"float32"}, "the layer is quantised")
    shape = m.known(w.shape, "a shape is unknown")
    m.require(len(shape) == (2 if layer.op == "FULLY_CONNECTED" else 4), "a shape is unknown")
    channels = shape[-1 if layer.op == "DEPTHWISE_CONV_2D" else 0]
    if not isinstance(channels, int) or channels <= 0:
        m.decline("a shape is unknown")
    m.require(c.size == 1 or c.size == c.shape[-1] == channels, "the constant is not per channel")
    m.require(len(c.shape) <= len(layer.output.shape or ()), "the constant adds an axis")
    m.require(np.isfinite(c.numpy()).all(), "the constant is not finite")
    bias = np.zeros(channels, np.float32)
    if b is not None:
        tensor = m.known(m.dialect.constant(b), "the bias is not constant")
        m.require(tensor.size == channels, "the bias is not per channel")
        bias = tensor.numpy().ravel()
    return bias, np.broadcast_to(c.numpy().ravel().astype(np.float64), channels)


@rule(op("MUL", _LAYER, const("c"), commutes=True))
def fold_scale(m: M, layer: Node, x: Value, w: Value, b: Value | None, c: Tensor) -> Replacement:
    """Fold a multiplication by a constant into the weights of the layer before it."""
    bias, scale = _per_channel(m, layer, w, b, c)
    weights = m.known(m.dialect.constant(w), "the weights are not plain constants")
    m.require(len(w.uses) == 1 and not w.is_exposed, "the weights are shared")
    layout = [1] * len(weights.shape)
    layout[-1 if layer.op == "DEPTHWISE_CONV_2D" else 0] = len(scale)
    m.require(weights.size, "the weights are empty")
    inputs: list[Value | None] = [x, m.const(scaled(m, weights, scale.reshape(layout)), w.name)]
    inputs.append(b and m.const(narrowed(m, bias * scale, "float32"), b.name))
    return _activated(m, layer, m.root.attrs.get(ACTIVATION), *inputs[: len(layer.inputs)])


@rule(op("ADD", _LAYER, const("c"), commutes=True))
def fold_bias(m: M, layer: Node, x: Value, w: Value, b: Value | None, c: Tensor) -> Replacement:
    """Fold the addition of a constant into the bias of the layer before it."""
    bias, shift = _per_channel(m, layer, w, b, c)
    total = m.const(narrowed(m, bias + shift, "float32"), b.name if b else f"{w.name}_bias")
    return _activated(m, layer, m.root.attrs.get(ACTIVATION), x, w, total)


@rule(op("RESHAPE", op("RESHAPE", "x", ..., name="first", shared=True), ...))
def merge_reshapes(m: M, x: Value, first: Node) -> Replacement:
    """Reshape once, where one reshape follows another."""
    m.require(_coding(x) == _coding(first.output), "the first reshape requantises")
    return m.node("RESHAPE", x, *m.root.inputs[1:], like=m.root)


@rule(op("RESHAPE", "x", optional(const("shape"))))
def remove_identity(m: M, x: Value, shape: Tensor | None) -> Replacement:
    """Remove a RESHAPE to the shape that its input has already."""
    if shape is not None and (shape.dtype != "int32" or len(shape.shape) != 1):
        return None  # the runtime then looks to the options
    target = m.root.attrs.get("new_shape", []) if shape is None else shape.numpy().tolist()
    # An empty shape may stand for any, and a -1 leaves its size to the number of elements.
    if not x.shape or len(target) != len(x.shape):
        return None
    if any(wanted not in (size, -1) for wanted, size in zip(target, x.shape, strict=True)):
        return None
    m.require(_coding(x) == _coding(m.root.output), "the reshape requantises")
    return x
