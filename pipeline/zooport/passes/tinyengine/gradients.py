"""Weight gradients, and the scaling of any gradient to int8."""

from __future__ import annotations

import numpy as np

from zooport.dialects.tinyengine.dialect import TinyMatch, channel_range, is_plain_slice, sizes
from zooport.rewrite import Pattern, Replacement, const, either, op, rule
from zooport_codecs.formats.tinyengine.training import parameter_of
from zooport_codecs.graph import COMPOSITE, ArrayTensor, Node, Tensor, Value

_127 = const(where=lambda tensor: tensor.size == 1 and tensor.numpy().item() == 127)
_PEAK = op("max", op("abs", "t"), name="peak")


def _norm(t: Pattern | str) -> Pattern:
    """Return the pattern for int8(t / (max|t| / 127))."""
    return op("cast", op("divide", either(t, name="t"), op("divide", _PEAK, _127)), name="narrow")


def _norm_multiply(t: Pattern | str) -> Pattern:
    """Return the pattern for int8(t * 127 / max|t|), where either side may first be cast."""
    source = either(t, name="t")
    scaled = op("multiply", either(op("cast", source), source), _127, commutes=True)
    return op("cast", op("divide", scaled, either(op("cast", _PEAK), _PEAK)), name="narrow")


def _require_norm(m: TinyMatch, peak: Node, narrow: Node) -> None:
    m.require(_reduces(peak, axis=1, keepdims=True), "the maximum is not along axis 1")
    m.require(narrow.output.dtype == "int8", "the result is not int8")
    inner = [node for node in m.nodes if node.op == "cast" and node is not narrow]
    m.require(all(node.output.dtype == "float32" for node in inner), "a cast is not to float32")


def _reduces(node: Node, axis: int, keepdims: bool) -> bool:
    flags = bool(node.attrs.get("keepdims")), bool(node.attrs.get("exclude"))
    return node.attrs.get("axis") == [axis] and flags == (keepdims, False)


@rule(_norm("t"))
def fuse_norm(m: TinyMatch, peak: Node, narrow: Node) -> Replacement:
    """Scale a gradient to int8 in one step: t / (max|t| / 127)."""
    _require_norm(m, peak, narrow)
    return m.fuse("norm", {"axis": 1, "limit": 127})


@rule(_norm_multiply("t"))
def fuse_norm_multiply(m: TinyMatch, peak: Node, narrow: Node) -> Replacement:
    """Scale a gradient to int8 in one step: t * 127 / max|t|."""
    _require_norm(m, peak, narrow)
    return m.fuse("norm_multiply", {"axis": 1, "limit": 127})


_CONV = op("nn.conv2d|cast_conv2d|tiled_conv2d", ..., name="conv", domain=None)
_RAW = op("transpose", op("sum", op("reshape", _CONV), name="total"), name="swap")
_FUSED_NORM = op("norm|norm_multiply", _RAW, ..., domain=COMPOSITE, commutes=True)
_WHOLE = either(_RAW, _FUSED_NORM, _norm(_RAW), _norm_multiply(_RAW))


@rule(either(_WHOLE, op("strided_slice", _WHOLE, name="crop")))
def fuse_weight_gradient(
    m: TinyMatch,
    conv: Node,
    total: Node,
    swap: Node,
    peak: Node | None,
    narrow: Node,
    crop: Node | None,
) -> Replacement:
    """Make one step of a weight's gradient, with the channels and the scale of its update."""
    if not m.root.output.is_output:
        return None
    weight = m.known(parameter_of(m.root.output, m.dialect.parameters), "it names no parameter")
    m.require(_reduces(total, axis=0, keepdims=False), "the sum is not over the batch")
    m.require(swap.attrs.get("axes") == [1, 0, 2, 3], "the transpose does not give OIHW")
    if peak:
        _require_norm(m, peak, narrow)
    if crop:
        m.require(is_plain_slice(crop) and crop.attrs.get("begin") == [0] * 4, "the crop shifts")
    outputs, inputs = _channels(m, conv, weight)
    attrs = {"parameter": weight.name, "output_channels": outputs, "input_channels": inputs}
    return m.fuse("weight_gradient", {**attrs, "scale": _scale(m, weight, slice(*outputs))})


def _channels(m: TinyMatch, conv: Node, weight: Value) -> tuple[list[int], list[int]]:
    """Return the ranges along the weight's first two axes that the gradient covers."""
    part, whole = sizes(m.root.output), sizes(weight)
    m.require(len(part) == 4 and part[2:] == whole[2:], "the gradient has another kernel size")
    while conv.domain == COMPOSITE:
        conv = conv.attrs["body"].outputs[0].producer
    first_output = _first_channel(m, conv.input(1))
    first_input = _first_channel(m, conv.input(0)) if whole[1] > 1 else 0  # else it is depthwise
    outputs, inputs = [first_output, first_output + part[0]], [first_input, first_input + part[1]]
    m.require(outputs[1] <= whole[0] and inputs[1] <= whole[1], "the gradient exceeds its weight")
    return outputs, inputs


def _first_channel(m: TinyMatch, operand: Value | None) -> int:
    """Return the first channel of the slice that `operand` is a copy of, or 0 without a slice."""
    while operand is not None:
        node, graph = operand.producer, operand.graph
        if operand.is_input and graph and graph.parent:
            operand = graph.parent.inputs[graph.inputs.index(operand)]
        elif node and node.op in ("cast", "reshape", "tile"):
            operand = node.input(0)
        else:
            return channel_range(m, node)[0] if node and node.op == "strided_slice" else 0
    return 0


def _scale(m: TinyMatch, weight: Value, channels: slice) -> Tensor | None:
    """Return (scale * y_scale / x_scale)^2 for each output channel, or None if one is missing."""
    prefix, scales = weight.name.removesuffix("_weight"), m.dialect.scales
    x_scale, y_scale = scales.get(f"{prefix}_x_scale"), scales.get(f"{prefix}_y_scale")
    value = m.dialect.parameters.get(f"{prefix}_scale")
    scale, count = value.const if value else None, sizes(weight)[0]
    if not x_scale or y_scale is None or scale is None or scale.shape != (count,):
        return None
    with np.errstate(all="ignore"):
        factor = (scale.numpy()[channels].astype(np.float64) * y_scale / x_scale) ** 2
        return ArrayTensor(factor.astype(np.float32))
