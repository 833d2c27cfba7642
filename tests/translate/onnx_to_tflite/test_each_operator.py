"""Each operator and option, alone and in two layouts, against ONNX Runtime."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from tests.support.onnx_to_tflite import assert_agrees, case, fed, w, x
from zooport.translate.onnx_to_tflite import TABLE

LINE, IMAGE, VOLUME = x(2, 4, 9), x(2, 4, 7, 6), x(1, 4, 5, 6, 5)
OTHER = x(2, 4, 7, 6, seed=1)
POSITIVE = x(2, 4, 7, 6, low=1.1, high=5)
UNIT = x(3, 4, 5, low=-0.95, high=0.95)
FLAGS = x(3, 4, 5, dtype="bool")
INTEGERS = x(3, 4, 5, dtype="int64", low=-50, high=50)
BYTES = x(2, 4, 7, 6, dtype="uint8", low=0, high=255)
DIVISORS = [3, -4, 7, -1, 5]
SIX_AXES = x(2, 3, 2, 3, 2, 3)


def elementwise():
    for op in (
        *("Abs", "Ceil", "Celu", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu", "Asinh"),
        *("HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Neg", "Relu", "Round", "Selu", "Atan"),
        *("Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Tanh", "Identity"),
        *("ThresholdedRelu", "Dropout"),
    ):
        yield case(op, x(3, 4, 50, low=-6, high=6))
    yield from (case(op, POSITIVE) for op in ("Log", "Sqrt", "Reciprocal", "Acosh"))
    yield from (case(op, UNIT) for op in ("Asin", "Acos", "Atanh", "Tan"))
    yield from (case(op, INTEGERS) for op in ("Abs", "Neg", "Sign"))
    yield case("Erf", x(50, low=-1e-4, high=1e-4))
    yield case("Softplus", fed([-200, -20, 0, 200], "float32"))
    yield case("Round", fed([0.5, 1.5, -2.5], "float32"))
    for op in ("Elu", "Celu", "Selu", "LeakyRelu", "HardSigmoid", "ThresholdedRelu"):
        yield case(op, IMAGE, alpha=1.3)
    yield case("Swish", IMAGE, alpha=1.3, opset=24)
    yield case("Shrink", IMAGE, bias=0.3, lambd=1.0)
    yield case("Gelu", IMAGE, approximate="tanh")
    odd = fed([1, np.nan, np.inf, -np.inf], "float32")
    yield from (case("IsNaN", odd), case("IsInf", odd), case("IsInf", odd, detect_negative=0))
    comparisons = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", *comparisons):
        yield case(op, IMAGE, OTHER)
        yield case(op, INTEGERS, DIVISORS)
    for other in (x(6), x(4, 1, 1), x(), x(3, 1, 1, 1, 6), w(7, 6), w(1, 4, 1, 1), 2.0):
        yield case("Sub", IMAGE, other)
    yield from (case("Less", SIX_AXES, x(2, 1, 2, 1, 2, 1)), case("Div", SIX_AXES, x(3)))
    yield case("Add", BYTES, np.uint8(200))
    yield from (case(op, IMAGE, OTHER, x(6)) for op in ("Sum", "Mean", "Max"))
    yield from (case(op, FLAGS, x(5, dtype="bool")) for op in ("And", "Or", "Xor", "Equal"))
    yield case("Not", FLAGS)
    yield from (case("Mod", INTEGERS, DIVISORS, fmod=fmod) for fmod in (0, 1))
    yield case("Mod", IMAGE, -0.7, fmod=1)
    yield from (case("Pow", IMAGE, power) for power in (2.0, 3, 5.0, -1.0))
    yield from (case("Pow", POSITIVE, IMAGE), case("Pow", POSITIVE, 0.5), case("Pow", INTEGERS, 5))
    yield from (case("Where", FLAGS, UNIT, 1.0), case("Where", FLAGS, DIVISORS, INTEGERS))
    for bounds in (
        (0.0, 6.0),
        (-1.0, 1.0),
        (None, 0.5),
        (0.2,),
        (1.0, -1.0),
        (x(), 0.1),
        (-1.0, x()),
    ):
        yield case("Clip", IMAGE, *bounds)
    yield from (case("Clip", INTEGERS, -3, 9), case("Clip", IMAGE, min=-0.5, opset=9))
    yield from (case("PRelu", IMAGE, slope) for slope in (w(4, 1, 1), w(1), x(6), w(6)))
    for to in ("INT32", "INT64", "BOOL", "FLOAT16", "INT8", "DOUBLE"):
        yield case("Cast", IMAGE, to=getattr(TensorProto, to))
    yield from (case("CastLike", operand, 1.0) for operand in (FLAGS, INTEGERS, BYTES))
    yield from (case("BitShift", BYTES, np.uint8(3), direction=way) for way in ("LEFT", "RIGHT"))
    yield case("BitwiseAnd", BYTES, np.uint8(15))
    yield case("BitwiseXor", x(9, dtype="int32", low=-99, high=99), np.int32(21))


def shapes():
    for shape in ([2, -1], [0, 0, 42], [2, 4, 1, 7, 6], [-1]):
        yield case("Reshape", IMAGE, shape)
    yield from (case("Flatten", IMAGE, axis=2), case("Unsqueeze", IMAGE, [0, -2]))
    yield from (case("Squeeze", x(3, 1, 4, 1), [1]), case("Squeeze", x(3, 1, 4, 1), opset=11))
    yield from (case("Transpose", IMAGE), case("Transpose", FLAGS, perm=[1, 0, 2]))
    yield case("Transpose", SIX_AXES, perm=[4, 0, 5, 3, 1, 2])
    yield from (case("Concat", IMAGE, OTHER, w(2, 4, 7, 6), axis=axis) for axis in (1, -1))
    yield from (case("Concat", IMAGE, w(2, 0, 7, 6), axis=1), case("Concat", FLAGS, FLAGS, axis=0))
    yield case("Split", IMAGE, [1, 5], axis=-1, outputs=2)
    yield case("Split", IMAGE, axis=2, num_outputs=3, outputs=3)
    yield case("Slice", IMAGE, [1, -4], [3, 99], [1, 3])
    yield case("Slice", INTEGERS, [-1, 0], [-99, 4], [2, 1], [-2, 3])
    yield case("Slice", SIX_AXES, [2, 1], [0, 2], [1, 4], [-1, 1])
    yield case("Slice", IMAGE, starts=[1], ends=[3], axes=[2], opset=9)
    yield case("Slice", IMAGE, [2], [2], [1])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield case("Pad", IMAGE, [0, 0, 1, 3, 0, 1, 2, 0], mode=mode)
    yield case("Pad", IMAGE, [2, -1, -2, 3], 1.5, [1, 3])
    yield from (case("Pad", operand, [1, 2], None, [1]) for operand in (FLAGS, INTEGERS, SIX_AXES))
    yield from (case("Expand", x(4, 1, 6), shape) for shape in ([4, 5, 6], [2, 1, 3, 1]))
    yield from (case("Tile", IMAGE, [1, 2, 1, 3]), case("Tile", FLAGS, [2, 1, 1]))
    yield case("ConstantOfShape", [2100, 2000], value=numpy_helper.from_array(np.int8([3])))
    yield from (case("DepthToSpace", x(2, 12, 3, 2), blocksize=2, mode=m) for m in ("DCR", "CRD"))
    yield case("SpaceToDepth", x(2, 3, 4, 6), blocksize=2)
    yield from (case("Trilu", IMAGE), case("Trilu", INTEGERS, fed(-1), upper=0))
    yield from (case("EyeLike", x(3, 5), k=1), case("Shape", IMAGE), case("Size", IMAGE))
    yield case("Constant", value_floats=[1.0, 2.0])
    yield case("ReverseSequence", UNIT, fed([1, 3, 2, 3]))
    yield case("ReverseSequence", UNIT, [4, 1, 3], batch_axis=0, time_axis=1)


def indexing():
    for indices in (-1, [2], [0, -2, 1], fed(-3), fed([[0, -1], [3, 2]]), fed([1, 1], "int32")):
        yield case("Gather", IMAGE, indices, axis=2)
    yield from (case("Gather", w(9, 4), fed([[8, 0]])), case("Gather", FLAGS, fed([1, 0])))
    places = x(2, 3, 5, dtype="int64", low=-3, high=3)
    yield from (case("GatherElements", UNIT, places, axis=axis) for axis in (0, 1, -1))
    yield from (case("GatherND", UNIT, i) for i in (fed([[0, -1], [2, 1]]), [[[1, 2, 3]]], [1]))
    yield case("GatherND", UNIT, fed([[[0], [3]], [[-1], [1]], [[2], [2]]]), batch_dims=1)
    for reduction in ("none", "add", "mul", "max", "min"):
        yield case("ScatterND", UNIT, fed([[0, -1], [2, 1], [0, 3]]), x(3, 5), reduction=reduction)
        yield case("ScatterElements", UNIT, places, x(2, 3, 5), axis=1, reduction=reduction)
    yield case("ScatterND", INTEGERS, [[1, 2, 3]], fed([2**40]))
    for axis in (0, -1):
        yield case("OneHot", fed([[0, -1], [2, 7]]), 4, np.float32([-1, 3]), axis=axis)
    yield case("Range", 1, 9, 3)


def reductions():
    for op in ("Max", "Mean", "Min", "Prod", "Sum", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"):
        yield case(f"Reduce{op}", POSITIVE, [1, -1])
        yield case(f"Reduce{op}", POSITIVE, [2], keepdims=0)
    yield from (case(f"Reduce{op}", INTEGERS, [1]) for op in ("Sum", "Max", "Mean", "L1"))
    yield from (case("ReduceSum", IMAGE, keepdims=0), case("ReduceMax", FLAGS, [0]))
    yield case("ReduceSum", IMAGE, noop_with_empty_axes=1)
    yield case("ReduceMean", IMAGE, axes=[2, 3], opset=13)
    for kind, operand in product(("Average", "Max", "Lp"), (LINE, IMAGE)):
        yield case(f"Global{kind}Pool", operand)
    ties = x(3, 4, 5, dtype="int32")
    for op, last, keep in product(("ArgMax", "ArgMin"), (0, 1), (0, 1)):
        yield case(op, ties, axis=1, select_last_index=last, keepdims=keep)
    for op, axis, opset in product(("Softmax", "LogSoftmax", "Hardmax"), (1, -1), (11, 13)):
        yield case(op, IMAGE, axis=axis, opset=opset)
    yield from (case("CumSum", IMAGE, 1), case("CumSum", INTEGERS, -1, exclusive=1, reverse=1))
    yield case("TopK", IMAGE, [3], outputs=2)
    yield case("TopK", INTEGERS, [2], axis=1, largest=0, outputs=2)


def norms():
    weights = w(4), w(4, low=0), w(4, high=0), w(4, low=0.5)
    for operand in (LINE, IMAGE):
        yield case("BatchNormalization", operand, *weights, epsilon=0.01)
        yield case("InstanceNormalization", operand, *weights[:2])
        yield case("GroupNormalization", operand, *weights[:2], num_groups=2)
    yield case("BatchNormalization", x(3, 4), x(4), *weights[1:])
    yield case("LayerNormalization", IMAGE, w(6), w(6, low=0))
    yield case("LayerNormalization", IMAGE, w(7, 6), axis=2, epsilon=0.1, outputs=3)
    yield case("RMSNormalization", IMAGE, w(6), opset=23)
    yield case("SimplifiedLayerNormalization", IMAGE, w(6), axis=-1, epsilon=0.1)
    yield case("MeanVarianceNormalization", IMAGE)
    yield from (case("LpNormalization", IMAGE, axis=1, p=p) for p in (1, 2))
    yield case("LRN", IMAGE, size=3, alpha=0.3, beta=0.6, bias=1.5)


def windows():
    for operand in (LINE, IMAGE, VOLUME):
        rank = operand.array.ndim - 2
        kernel, twos = [3, 2, 3][:rank], [2] * rank
        uneven = [2, 0, 1][:rank] + [1, 1, 0][:rank]
        options = [
            {},
            {"pads": [1] * 2 * rank},
            {"pads": uneven, "strides": twos},
            {"dilations": twos, "pads": uneven},
            *({"auto_pad": m, "strides": twos} for m in ("SAME_UPPER", "SAME_LOWER", "VALID")),
        ]
        for attrs in options:
            yield case("Conv", operand, w(6, 4, *kernel), w(6), **attrs)
            yield case("ConvTranspose", operand, w(4, 3, *kernel), w(3), **attrs)
            yield case("MaxPool", operand, kernel_shape=kernel, **attrs)
            yield case("AveragePool", operand, kernel_shape=kernel, **attrs)
        for groups, outputs in ((2, 6), (4, 4), (4, 8)):
            yield case("Conv", operand, w(outputs, 4 // groups, *kernel), group=groups, pads=uneven)
        yield case("Conv", operand, x(3, 4, *kernel), x(3))
        yield case("ConvTranspose", operand, w(4, 3, *kernel), group=2, strides=twos)
        yield case(
            "ConvTranspose", operand, w(4, 3, *kernel), strides=twos, output_padding=[1] * rank
        )
        for op in ("MaxPool", "AveragePool", "LpPool"):
            yield case(op, operand, kernel_shape=twos, strides=twos, ceil_mode=1)
        for ceil in (0, 1):
            attrs = {"pads": uneven, "strides": twos, "ceil_mode": ceil, "count_include_pad": 1}
            yield case("AveragePool", operand, kernel_shape=kernel, **attrs)
    yield case("ConvTranspose", IMAGE, w(4, 3, 3, 3), strides=[2, 2], output_shape=[14, 12])
    yield case("MaxPool", IMAGE, kernel_shape=[1, 1], strides=[2, 2])
    yield case("MaxPool", BYTES, kernel_shape=[2, 2])


def resizing():
    coordinates = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    for mode, name in product(
        ("nearest", "linear", "cubic"), (*coordinates, "half_pixel_symmetric")
    ):
        attrs = {"mode": mode, "coordinate_transformation_mode": name}
        yield case("Resize", IMAGE, None, np.float32([1, 1, 2, 2]), **attrs)
        yield case("Resize", IMAGE, None, np.float32([1, 1, 0.65, 1.7]), **attrs)
        yield case("Resize", IMAGE, None, None, [2, 4, 10, 1], **attrs)
    for rounding in ("floor", "ceil", "round_prefer_ceil"):
        yield case("Resize", IMAGE, None, None, [2, 4, 11, 4], nearest_mode=rounding)
    for mode in ("linear", "cubic"):
        yield case(
            "Resize", IMAGE, None, None, [2, 4, 3, 4], mode=mode, antialias=1, exclude_outside=1
        )
    yield case("Resize", IMAGE, None, None, [2, 4, 9, 9], mode="cubic", cubic_coeff_a=-0.5)
    yield case(
        "Resize", IMAGE, None, None, [9, 9], axes=[2, 3], keep_aspect_ratio_policy="not_larger"
    )
    yield case("Resize", VOLUME, None, np.float32([1, 1, 2, 2, 2]), mode="linear")
    yield case("Resize", LINE, None, np.float32([1, 1, 3]))
    yield case("Upsample", IMAGE, np.float32([1, 1, 2, 2]), mode="linear", opset=9)


def sampling():
    grid = x(2, 3, 5, 2, low=-1.6, high=1.6)
    paddings = ("zeros", "border", "reflection")
    for mode, padding, corners in product(("linear", "nearest"), paddings, (0, 1)):
        yield case(
            "GridSample", IMAGE, grid, mode=mode, padding_mode=padding, align_corners=corners
        )
    yield case("GridSample", VOLUME, x(1, 2, 3, 2, 3))
    yield from (case("DFT", x(2, 12, 1), onesided=1), case("DFT", x(2, 6, 2), 9, inverse=1))
    yield from (case("DFT", x(2, 6, 3, 2), 4, 1), case("DFT", x(2, 6, 3, 1), opset=17))
    yield case("STFT", x(2, 40, 1), 5, w(12))
    yield case("STFT", x(2, 40, 1), 7, None, 8, onesided=0)


def products():
    for other in (w(6, 5), x(6, 5), w(6), x(4, 6, 3), x(3, 2, 1, 1, 6, 2)):
        yield case("MatMul", IMAGE, other)
    yield from (case("MatMul", x(7), IMAGE), case("MatMul", w(3, 7), IMAGE))
    yield case("MatMul", INTEGERS, x(5, 2, dtype="int64", low=-9, high=9))
    yield case("Gemm", x(3, 4), w(5, 4), w(5), transB=1)
    yield case("Gemm", x(4, 3), w(4, 5), x(3, 1), transA=1, alpha=0.5, beta=2.0)
    yield case("Gemm", x(3, 4), x(4, 5))
    for equation in ("bhqd,bhkd->bhqk", "...qd,...kd", "bhqd,bxqd->xh", "abcd,abcd->"):
        yield case("Einsum", IMAGE, OTHER, equation=equation)
    yield case("Einsum", IMAGE, equation="abcd->db")
    yield case("Einsum", x(2, 3), w(3, 4), x(4, 5), equation="ij,jk,kl->li")


def attention():
    q, k, v = x(2, 4, 3, 8), x(2, 2, 5, 8), x(2, 2, 5, 6)
    for attrs in ({}, {"is_causal": 1}, {"scale": 0.2, "softcap": 1.5}):
        yield case("Attention", q, k, v, opset=23, **attrs)
    for mask in (x(3, 5), x(2, 1, 3, 5, dtype="bool", low=-1), np.arange(15).reshape(3, 5) > 6):
        yield case("Attention", q, k, v, mask, opset=23)
    past = x(2, 2, 4, 8), x(2, 2, 4, 6)
    yield case("Attention", q, k, v, None, *past, is_causal=1, outputs=3, opset=23)
    flat = x(2, 3, 16), x(2, 5, 8), x(2, 5, 6)
    yield case("Attention", *flat, q_num_heads=4, kv_num_heads=2, opset=23)
    places = fed([[0, 4, 2], [1, 1, 3]])
    yield case("RotaryEmbedding", q, w(5, 4), w(5, 4, low=0), places, opset=23)
    attrs = {"interleaved": 1, "rotary_embedding_dim": 6, "num_heads": 2}
    yield case("RotaryEmbedding", flat[0], x(2, 3, 3), w(2, 3, 3), opset=23, **attrs)


def recurrent():
    def layer(op, steps=5, direction="forward", lengths=None, extra=(), **attrs):
        gates, ways = {"LSTM": 12, "GRU": 9, "RNN": 3}[op], 1 + (direction == "bidirectional")
        states = [x(ways, 2, 3, seed=seed) for seed in range(1 + (op == "LSTM"))]
        weights = w(ways, gates, 4), w(ways, gates, 3), w(ways, 2 * gates)
        operands = x(steps, 2, 4), *weights, lengths, *states, *extra
        attrs |= {"hidden_size": 3, "direction": direction}
        return case(op, *operands, outputs=1 + len(states), **attrs)

    for op in ("LSTM", "GRU", "RNN"):
        yield from (layer(op), layer(op, 1), layer(op, clip=0.8), layer(op, direction="reverse"))
        yield layer(op, direction="bidirectional", lengths=fed([5, 2], "int32"))
    yield case("LSTM", x(5, 2, 4), w(1, 12, 4), w(1, 12, 3), hidden_size=3)
    yield from (layer("LSTM", extra=[w(1, 9)]), layer("LSTM", input_forget=1))
    yield layer("GRU", linear_before_reset=1)
    parameters = {"activation_alpha": [0.3], "activation_beta": [0.4]}
    yield layer("GRU", activations=["HardSigmoid", "Relu"], **parameters)


def microsoft():
    yield from (case(f"com.microsoft.{op}", IMAGE) for op in ("Gelu", "FastGelu", "QuickGelu"))
    yield from (case(f"com.microsoft.{op}", IMAGE, w(6)) for op in ("BiasGelu", "FastGelu"))
    yield case("com.microsoft.FusedMatMul", IMAGE, OTHER, transB=1, alpha=0.3)
    yield case("com.microsoft.FusedMatMul", IMAGE, w(7, 2), transA=1)
    yield case("com.microsoft.SkipLayerNormalization", LINE, x(2, 4, 9, seed=1), w(9), x(9), w(9))


def quantisation():
    scales, zero = np.float32([0.02, 0.03, 0.05, 0.01]), np.uint8(120)
    for point in (zero, np.int8(-3), np.int16(5), None):
        yield case("QuantizeLinear", IMAGE, 0.013, point)
    yield case("QuantizeLinear", IMAGE, scales, np.int8([0, 1, 2, 3]))
    yield case("QuantizeLinear", IMAGE, w(2, 4, 7, 2, low=0.01, high=0.1), axis=3, block_size=4)
    yield case("QuantizeLinear", w(4, 3), scales, np.int8([0, 1, 2, 3]), axis=0)
    yield case("DequantizeLinear", BYTES, 0.1, zero)
    yield case("DequantizeLinear", BYTES, fed(0.1, "float32"), zero)
    yield case("DequantizeLinear", BYTES, scales, np.uint8([0, 9, 200, 3]))
    yield case("DequantizeLinear", BYTES.array, scales, np.uint8([0, 9, 200, 3]))
    yield case("DequantizeLinear", w(4, dtype="int32", high=9999), scales, axis=0)
    yield case("DynamicQuantizeLinear", IMAGE, outputs=3)
    matrix, kernel = (w(*s, dtype="int8", low=-60, high=60) for s in ((6, 4), (4, 4, 3, 3)))
    yield case("MatMulInteger", BYTES, matrix, zero, np.int8(2))
    yield case("ConvInteger", BYTES, kernel.view("uint8"), zero, zero, pads=[1, 1, 1, 1])
    yield case("QLinearMatMul", BYTES, 0.1, zero, matrix, 0.01, np.int8(0), 0.3, zero)
    weights = kernel, scales, np.zeros(4, np.int8)
    bias = np.int32([900, -500, 0, 4000])
    yield case("QLinearConv", BYTES, 0.1, zero, *weights, 1.0, zero, bias, pads=[2, 0, 0, 1])


GROUPS = elementwise, shapes, indexing, reductions, norms, windows, resizing, products, attention
CASES = [
    each for group in (*GROUPS, microsoft, sampling, recurrent, quantisation) for each in group()
]


@pytest.mark.parametrize("each", CASES, ids=str)
def test_an_operator_agrees_with_onnx_runtime(each):
    steps = 1 if each.op.startswith("QLinear") else 0
    for rotated in (False, True):
        assert_agrees(*each.build(rotated), absolute=steps)


def test_every_operator_has_a_case():
    nested = {"If", "Loop", "Scan"}  # in test_whole_nets.py
    assert TABLE.entries.keys() == {each.op for each in CASES if each.op != "Upsample"} | nested
