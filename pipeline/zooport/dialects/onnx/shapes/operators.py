"""Output types of the common operators, and output shapes of those that compute."""

from __future__ import annotations

import math

import numpy as np

from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.facts import Call, ShapeRule, Unknown, for_ops, normalise
from zooport.dialects.onnx.shapes.layout import LAYOUT, broadcast, replaced, unknown_shape
from zooport.dialects.onnx.shapes.sizes import Size, Sizes, as_length
from zooport_codecs.formats.onnx.tensors import DTYPES

# Each element of the result depends on the element in its place, and on nothing else that varies.
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp
    Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu
    Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
BROADCASTING = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual
    Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor"""
REDUCTIONS = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare"""
_SAME_SHAPE = """BatchNormalization CastLike CumSum DequantizeLinear Dropout GroupNormalization
    Hardmax InstanceNormalization LRN LayerNormalization LogSoftmax LpNormalization PRelu
    QuantizeLinear RMSNormalization RandomNormalLike RandomUniformLike RotaryEmbedding
    MeanVarianceNormalization Scatter ScatterElements ScatterND Softmax Trilu"""

SHAPES: dict[str, ShapeRule] = dict(LAYOUT)

_FIXED_TYPES = {
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), ("bool",)),
    **dict.fromkeys(("IsInf", "IsNaN"), ("bool",)),
    **dict.fromkeys(("ArgMax", "ArgMin", "NonZero", "Shape", "Size"), ("int64",)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), ("int32",)),
    "DynamicQuantizeLinear": ("uint8", "float32", "uint8"),
}
_TYPE_OF_INPUT = {
    **dict.fromkeys(("CastLike", "DequantizeLinear", "RMSNormalization", "Where"), 1),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), 7),
}
_TYPE_ATTRIBUTES = {
    "Cast": "to",
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), "output_dtype"),
    **dict.fromkeys(("RandomNormalLike", "RandomUniformLike"), "dtype"),
}
_SECOND_TYPES = {"Dropout": "bool", "MaxPool": "int64", "TopK": "int64"}


def output_types(c: Call) -> tuple[str | None, ...]:
    """Return the output types of an operator in SHAPES. Any further outputs have no known type."""
    op = c.node.op
    if op in _FIXED_TYPES:
        return _FIXED_TYPES[op]
    if op in _TYPE_ATTRIBUTES and (code := c.attrs.get(_TYPE_ATTRIBUTES[op])):
        return (DTYPES.get(code),)
    if op == "ConstantOfShape":
        return (c.attrs["value"].dtype if "value" in c.attrs else "float32",)
    if op == "QuantizeLinear":
        return (c.input(2).dtype if c.has(2) else "uint8",)
    dtype = c.input(_TYPE_OF_INPUT.get(op, 0)).dtype
    if op in ("Split", "LSTM", "GRU", "RNN"):
        return (dtype,) * len(c.node.outputs)
    return (dtype, _SECOND_TYPES.get(op) if c.opset >= 10 else None)


@for_ops(SHAPES, f"{UNARY} {_SAME_SHAPE}")
def _same(c: Call) -> list[Sizes]:
    return [c.shape()]


@for_ops(SHAPES, BROADCASTING)
def _broadcasting(c: Call) -> Sizes:
    return broadcast(map(c.shape, range(len(c.inputs))))


@for_ops(SHAPES, "DynamicQuantizeLinear")
def _dynamic_quantize(c: Call) -> list[Sizes]:
    return [c.shape(), (), ()]


def reduced_axes(c: Call) -> list[int]:
    rank, axes = len(c.shape()), c.ints(1, "axes")
    return normalise(axes, rank) if axes or c.attrs.get("noop_with_empty_axes") else [*range(rank)]


@for_ops(SHAPES, f"{REDUCTIONS} ArgMax ArgMin")
def _reduce(c: Call) -> Sizes:
    keeps = c.attrs.get("keepdims", 1)
    if not (keeps or c.has(1) or c.attrs.keys() - {"keepdims"} or c.node.op.startswith("Arg")):
        return ()
    axes = [c.axis()] if c.node.op.startswith("Arg") else reduced_axes(c)
    if keeps:
        return tuple(1 if axis in axes else size for axis, size in enumerate(c.shape()))
    return tuple(size for axis, size in enumerate(c.shape()) if axis not in axes)


@for_ops(SHAPES, "TopK")
def _top_k(c: Call) -> Sizes:
    [count] = c.items(1) or [c.attrs["k"]]
    return replaced(c.shape(), c.axis(-1), as_length(count))


def _second_factor(c: Call) -> Sizes:
    """Return the shape of the weights or the right matrix, past any scale and zero point."""
    return c.shape(3 if c.node.op.startswith("QLinear") else 1)


@for_ops(SHAPES, "MatMul MatMulInteger QLinearMatMul")
def _matmul(c: Call) -> Sizes:
    a, b = c.shape(0), _second_factor(c)
    return (*broadcast([a[:-2], b[:-2]]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@for_ops(SHAPES, "Gemm")
def _gemm(c: Call) -> Sizes:
    a = c.shape() if c.opset >= 29 else c.input(0).shape or unknown_shape(2)
    b = c.input(1).shape or unknown_shape(2)
    rows = (*a[:-2], a[-1]) if c.attrs.get("transA") and len(a) > 1 else a[:-1]
    return (*rows, b[0 if c.attrs.get("transB") else 1])


@for_ops(SHAPES, "Einsum")
def _einsum(c: Call) -> Sizes:
    """Return an Einsum's shape.

    Axes with the same label broadcast, as do those under the ellipsis. ONNX's inference misses
    this.
    """
    left, arrow, result = c.attrs["equation"].replace(" ", "").replace("...", ".").partition("->")
    found: dict[str, list[Sizes]] = {}
    for term, index in zip(left.split(","), range(len(c.inputs)), strict=True):
        shape = c.shape(index)
        for label in term:
            count = len(c.shape(index)) - len(term) + 1 if label == "." else 1
            found.setdefault(label, []).append(shape[:count])
            shape = shape[count:]
    if not arrow:
        once = [label for label in found if label == "." or left.count(label) == 1]
        if not ("".join(once).islower() or "".join(once).isupper()):
            raise Unknown  # runtimes order the two cases differently
        result = "".join(sorted(once))
    return tuple(size for label in result for size in broadcast(found[label]))


@for_ops(SHAPES, "Attention")
def _attention(c: Call) -> list[Sizes]:
    """Return an Attention's shape. ONNX's own inference treats an unknown width as 0."""
    query, width = c.shape(0), c.shape(2)[-1]
    if len(query) == 3:
        width = sizes.floor_divide(width, c.attrs["kv_num_heads"]) * c.attrs["q_num_heads"]
    return [(*query[:-1], width)]


def _windows(c: Call, kernel: Sizes) -> list[tuple[Size, int, Size]]:
    """Return the dilated window size, the stride and the total padding of each spatial axis."""
    rank = len(kernel)
    strides = c.attrs.get("strides") or [1] * rank
    dilations = c.attrs.get("dilations") or [1] * rank
    pads = c.attrs.get("pads") or [0] * 2 * rank
    if any(pads) and c.attrs.get("auto_pad", "NOTSET") != "NOTSET":
        raise Unknown
    return [
        ((kernel[i] - 1) * dilations[i] + 1, strides[i], pads[i] + pads[rank + i])
        for i in range(rank)
    ]


def _slid(c: Call, lengths: Sizes, kernel: Sizes) -> list[Size]:
    """Return how many windows fit along each spatial axis."""
    is_pool = c.node.op.endswith("Pool")
    is_same = c.attrs.get("auto_pad", "").startswith("SAME")
    result: list[Size] = []
    for axis, (length, window) in enumerate(zip(lengths, _windows(c, kernel), strict=True)):
        reach, stride, padding = window
        room = length + padding - reach
        if is_same and not (is_pool and reach != kernel[axis]):
            result.append(sizes.ceil_divide(length, stride))
        elif is_same or (is_pool and stride > 1 and c.attrs.get("ceil_mode")):
            result.append(_rounded_up(c, axis, length, room, stride, is_same))
        elif is_pool and stride > 1 and not sizes.at_most(0, room):
            # ONNX Runtime lets a window that is larger than its input give one element.
            result.append(sizes.opaque("pool", (room, stride)))
        else:
            result.append(as_length(sizes.floor_divide(room, stride) + 1))
    return result


def _rounded_up(c: Call, axis: int, length: Size, room: Size, stride: int, is_same: bool) -> Size:
    if is_same or not isinstance(length, int) or not isinstance(room, int) or room < 0:
        return sizes.unknown()
    count = -(-room // stride) + 1
    before = (c.attrs.get("pads") or [0] * (axis + 1))[axis]
    # Versions differ on whether a last window that starts in the padding counts.
    return count if (count - 1) * stride < length + before else sizes.unknown()


@for_ops(SHAPES, "Conv ConvInteger QLinearConv")
def _conv(c: Call) -> Sizes:
    weight = _second_factor(c)
    x = c.input(0).shape or unknown_shape(len(weight))
    return (x[0], weight[0], *_slid(c, x[2:], weight[2:]))


@for_ops(SHAPES, "MaxPool AveragePool LpPool")
def _pool(c: Call) -> Sizes:
    kernel = tuple(c.attrs["kernel_shape"])
    x = c.input(0).shape or unknown_shape(len(kernel) + 2)
    return (*x[:2], *_slid(c, x[2:], kernel))


@for_ops(SHAPES, "GlobalAveragePool GlobalMaxPool GlobalLpPool")
def _global_pool(c: Call) -> Sizes:
    return (*c.shape()[:2], *[1] * (len(c.shape()) - 2))


@for_ops(SHAPES, "ConvTranspose")
def _conv_transpose(c: Call) -> Sizes:
    weight = c.shape(1)
    x = c.input(0).shape or unknown_shape(len(weight))
    front = (x[0], weight[1] * c.attrs.get("group", 1))
    if "output_shape" in c.attrs:
        return (*front, *c.attrs["output_shape"][2 - len(weight) :])
    if c.attrs.get("auto_pad", "").startswith("SAME"):
        return (*front, *unknown_shape(len(weight) - 2))
    extras = c.attrs.get("output_padding") or [0] * (len(weight) - 2)
    axes = zip(x[2:], _windows(c, weight[2:]), extras, strict=True)
    lengths = [(n - 1) * stride + reach - pad + extra for n, (reach, stride, pad), extra in axes]
    return (*front, *map(as_length, lengths))


@for_ops(SHAPES, "Resize Upsample")
def _resize(c: Call) -> Sizes:
    shape = list(c.shape())
    axes = normalise(c.attrs.get("axes", range(len(shape))), len(shape))
    try:
        for axis, length in zip(axes, _resized(c, [shape[axis] for axis in axes]), strict=True):
            shape[axis] = length
    except Unknown:
        return tuple(sizes.unknown() if axis in axes else n for axis, n in enumerate(shape))
    return tuple(shape)


def _resized(c: Call, lengths: list[Size]) -> list[Size]:
    if wanted := c.items(3):
        if c.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise Unknown
        return list(map(as_length, wanted))
    if c.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unknown
    is_old = c.node.op == "Upsample" or c.opset < 11
    scales = c.attrs.get("scales") or c.const(1 if is_old else 2).numpy().tolist()
    return [_scaled(length, scale) for length, scale in zip(lengths, scales, strict=True)]


def _scaled(length: Size, scale: float) -> Size:
    """Return a resized length.

    Runtimes multiply in float32, so the result is exact only if it is the same in any precision.
    """
    top, bottom = float(scale).as_integer_ratio()
    if isinstance(length, int):
        exact = length * top // bottom
        if exact == int(np.float32(length) * np.float32(scale)):
            return exact
    elif top & (top - 1) == 0:
        return sizes.floor_divide(length * top, bottom)
    return sizes.opaque("scaled", (length, top, bottom))


@for_ops(SHAPES, "Range")
def _range(c: Call) -> Sizes:
    if c.input(0).dtype in ("int32", "int64"):
        [start], [limit], [step] = c.items(0), c.items(1), c.items(2)
        if isinstance(step, int):
            span = limit - start if step > 0 else start - limit
            return (sizes.maximum(sizes.ceil_divide(span, abs(step)), 0),)
    elif all(facts and facts.const for facts in c.inputs):
        first, last, delta = (c.const(index).numpy().reshape(()) for index in range(3))
        count = math.ceil((float(last) - float(first)) / float(delta))
        if count == math.ceil((last - first) / delta):
            return (max(count, 0),)
    return unknown_shape(1)


@for_ops(SHAPES, "DFT")
def _dft(c: Call) -> Sizes:
    """Return a DFT's shape. ONNX's own inference ignores a length that is not constant."""
    shape = c.shape()
    [axis] = normalise(c.ints(2) or [c.attrs.get("axis", 1 if c.opset < 20 else -2)], len(shape))
    [length] = c.items(1) or [shape[axis]]
    if c.attrs.get("onesided") and c.attrs.get("inverse"):
        return (*replaced(shape, axis, sizes.unknown())[:-1], 1)
    bins = sizes.floor_divide(length, 2) + 1 if c.attrs.get("onesided") else length
    return (*replaced(shape, axis, as_length(bins))[:-1], 2)


@for_ops(SHAPES, "STFT")
def _stft(c: Call) -> Sizes:
    (batch, length, _), [step] = c.input(0).shape or unknown_shape(3), c.items(1)
    [width] = c.items(3) or c.shape(2)
    fits = isinstance(step, int) and step > 0
    frames = as_length(sizes.floor_divide(length - width, step) + 1) if fits else sizes.unknown()
    bins = sizes.floor_divide(width, 2) + 1 if c.attrs.get("onesided", 1) else width
    return (batch, frames, as_length(bins), 2)


@for_ops(SHAPES, "LSTM GRU RNN")
def recurrent(c: Call) -> list[Sizes]:
    first, second, _ = c.input(0).shape or unknown_shape(3)
    directions = 2 if c.attrs.get("direction") == "bidirectional" else 1
    hidden = c.attrs["hidden_size"]
    if c.attrs.get("layout"):
        return [(first, second, directions, hidden), *[(first, directions, hidden)] * 2]
    return [(first, directions, second, hidden), *[(directions, second, hidden)] * 2]


# ONNX Runtime's own operators, which its quantiser and optimiser leave in published models.
# Their results have the type of their first input.
MICROSOFT: dict[str, ShapeRule] = {"DynamicQuantizeLSTM": recurrent}
for_ops(MICROSOFT, "BiasGelu FastGelu Gelu QuickGelu SkipLayerNormalization")(_same)


@for_ops(MICROSOFT, "FusedMatMul")
def _fused_matmul(c: Call) -> Sizes:
    a, b = c.shape(0), c.shape(1)
    if c.attrs.get("transBatchA") or c.attrs.get("transBatchB") or min(len(a), len(b)) < 2:
        raise Unknown
    rows, columns = a[-1 if c.attrs.get("transA") else -2], b[-2 if c.attrs.get("transB") else -1]
    return (*broadcast([a[:-2], b[:-2]]), rows, columns)
