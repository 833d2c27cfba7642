"""Reductions, normalisations and running sums."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Node, Value

_MAX_LAYER_NORM = 8192  # over more elements, ONNX Runtime's kernel loses digits in its sums
_LOGICAL = {"ReduceLogicalAnd": "ReduceMin", "ReduceLogicalOr": "ReduceMax"}


@TABLE.on("ReduceL1|ReduceL2|ReduceMax|ReduceMean|ReduceMin|ReduceProd|ReduceSum")
def reduce(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, _reduced(b, node, b.key(node), *b.operands(node, 2)))


@TABLE.on("|".join(_LOGICAL))
def reduce_logical(b: FromOpenVino, node: Node) -> None:
    x, axes = b.operands(node, 2)
    reduced = _reduced(b, node, _LOGICAL[b.key(node)], b.cast(x, "uint8"), axes)
    b.put_outputs(node, b.cast(reduced, "bool"))


def _reduced(b: FromOpenVino, node: Node, op: str, x: Value, axes: Value) -> Value:
    listed, attrs = b.indices(axes), {"keepdims": int(b.flag(node, "keep_dims"))}
    if isinstance(listed, Value) or not listed.size:
        attrs["noop_with_empty_axes"] = 1
    return b.op(op, x, listed, **attrs)


@TABLE.on("SoftMax|LogSoftmax")
def softmax(b: FromOpenVino, node: Node) -> None:
    op = "Softmax" if b.key(node) == "SoftMax" else "LogSoftmax"
    b.put_outputs(node, b.op(op, *b.operands(node, 1), axis=b.integer(node, "axis", 1)))


@TABLE.on("CumSum")
def cumulative_sum(b: FromOpenVino, node: Node) -> None:
    [x], axis = b.operands(node, 1), b.optional(node, 1)
    attrs = {key: int(b.flag(node, key)) for key in ("exclusive", "reverse")}
    b.put_outputs(node, b.op("CumSum", x, axis or int64(0), **attrs))


@TABLE.on("MVN")
def mean_variance_normalisation(b: FromOpenVino, node: Node) -> None:
    [x], listed = b.operands(node, 1), b.optional(node, 1)
    first = 1 if b.flag(node, "across_channels") else 2
    axes = sorted(b.axes(listed, x)) if listed else list(range(first, b.rank(x)))
    if not b.flag(node, "normalize_variance"):
        b.put_outputs(node, _centred(b, x, axes))
    elif b.text(node, "eps_mode", "inside_sqrt") == "inside_sqrt":
        b.put_outputs(node, _standardised(b, x, axes, b.number(node, "eps")))
    else:
        centred = _centred(b, x, axes)
        deviation = b.op("Sqrt", _mean_square(b, centred, axes))
        epsilon = b.like(x, b.number(node, "eps"))
        b.put_outputs(node, b.op("Div", centred, b.op("Add", deviation, epsilon)))


def _mean(b: FromOpenVino, x: Value, axes: list[int]) -> Value:
    """Average along one axis at a time, since one long sum loses the digits of a flat image."""
    for axis in reversed(axes):
        x = b.op("ReduceMean", x, int64([axis]))
    return x


def _centred(b: FromOpenVino, x: Value, axes: list[int]) -> Value:
    return b.op("Sub", x, _mean(b, x, axes))


def _mean_square(b: FromOpenVino, x: Value, axes: list[int]) -> Value:
    return b.op("ReduceMean", b.op("Mul", x, x), int64(axes))


def _standardised(b: FromOpenVino, x: Value, axes: list[int], epsilon: float) -> Value:
    b.require(axes, "it has no axes")
    sizes = b.dims(x, axes)
    if not isinstance(sizes, Value) and axes == [b.rank(x) - 1] and sizes[0] <= _MAX_LAYER_NORM:
        ones = b.op("Expand", b.like(x, 1), sizes)
        return b.op("LayerNormalization", x, ones, epsilon=epsilon)
    centred = _centred(b, x, axes)
    variance = b.op("Add", _mean_square(b, centred, axes), b.like(x, epsilon))
    return b.op("Div", centred, b.op("Sqrt", variance))


@TABLE.on("GroupNormalization")
def group_normalization(b: FromOpenVino, node: Node) -> None:
    x, scale, bias = b.operands(node, 3)
    groups = b.op("Reshape", x, int64([0, b.integer(node, "num_groups"), -1]))
    y = b.reshape(_standardised(b, groups, [2], b.number(node, "epsilon")), b.op("Shape", x))
    scaled = b.op("Mul", y, b.per_channel(scale, x))
    b.put_outputs(node, b.op("Add", scaled, b.per_channel(bias, x)))


@TABLE.on("BatchNormInference")
def batch_norm(b: FromOpenVino, node: Node) -> None:
    x, gamma, beta, mean, variance = b.operands(node, 5)
    if b.version(node) == 1:
        gamma, beta, x = x, gamma, beta
    epsilon = b.number(node, "epsilon")
    b.put_outputs(node, b.op("BatchNormalization", x, gamma, beta, mean, variance, epsilon=epsilon))


@TABLE.on("NormalizeL2")
def normalize_l2(b: FromOpenVino, node: Node) -> None:
    x, axes = b.operands(node, 2)
    b.require(b.axes(axes, x), "it has no axes")
    guard = "Add" if b.text(node, "eps_mode") == "add" else "Max"
    squares = b.op("ReduceSumSquare", x, b.indices(axes))
    norm = b.op("Sqrt", b.op(guard, squares, b.like(x, b.number(node, "eps"))))
    b.put_outputs(node, b.op("Div", x, norm))


@TABLE.on("GRN")
def global_response_normalisation(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    squares = b.op("Add", b.op("ReduceSumSquare", x, int64([1])), b.like(x, b.number(node, "bias")))
    b.put_outputs(node, b.op("Div", x, b.op("Sqrt", squares)))


@TABLE.on("LRN")
def local_response_normalisation(b: FromOpenVino, node: Node) -> None:
    x, listed = b.operands(node, 2)
    axes, size = b.axes(listed, x), b.integer(node, "size")
    alpha, beta, bias = (b.number(node, key) for key in ("alpha", "beta", "bias"))
    b.require(size % 2, "its window has an even size")
    if axes == [1]:
        b.put_outputs(node, b.op("LRN", x, size=size, alpha=alpha, beta=beta, bias=bias))
        return
    b.require(axes == list(range(2, b.rank(x))), "its axes are neither the channels nor the image")
    window = {"kernel_shape": [size] * len(axes), "pads": [size // 2] * 2 * len(axes)}
    mean = b.op("AveragePool", b.op("Mul", x, x), count_include_pad=1, **window)
    base = b.op("Add", b.op("Mul", mean, np.float32(alpha)), np.float32(bias))
    b.put_outputs(node, b.op("Div", x, b.op("Pow", base, np.float32(beta))))
