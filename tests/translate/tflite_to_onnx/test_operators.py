"""Each operator and option, alone, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tfl
from flatbuffers import flexbuffers

from tests.support.tflite_cases import (
    RELU,
    RELU1,
    RELU6,
    SAME,
    TANH,
    VALID,
    Q,
    State,
    X,
    assert_agrees,
    case,
    given,
)
from tests.support.tflite_models import weights
from zooport.translate.tflite_to_onnx import TABLE

IMAGE = X((2, 5, 6, 4))
FREE = X(((1, 2), (5, 8), (7, 6), 4))
POSITIVE = X(IMAGE.shape, low=0.1)
INTEGERS = X((3, 40), "int32", -50, 50)
DIVISORS = np.int32([3, -4, 7, -1] * 10)
FLAGS = X((3, 4, 5), "bool")
PADS = [[0, 1], [1, 2], [3, 0], [0, 2]]
INT32, INT64 = tfl.TensorType.INT32, tfl.TensorType.INT64
IN8, OUT8 = (0.03, -7), (0.11, 9)


def names(text):
    return text.split()


def integers(*shape, dtype="int8", most=127, seed=0):
    return np.random.default_rng(seed).integers(-most, most + 1, shape).astype(dtype)


def scales(count):
    return np.linspace(0.002, 0.004, count, dtype=np.float32)


def elementwise():
    for op in names("ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG ROUND SIGN SIN SQUARE"):
        yield case(op, IMAGE)
    for op in ["TANH", "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ZEROS_LIKE"]:
        yield case(op, X(IMAGE.shape, low=-8, high=8))
    for op in ("LOG", "SQRT", "RSQRT"):
        yield case(op, POSITIVE)
    yield case("ROUND", given([0.5, 1.5, -2.5], "float32"))
    yield case("LEAKY_RELU", IMAGE, alpha=0.2)
    yield case("LEAKY_RELU", IMAGE)
    yield case("GELU", IMAGE)
    yield case("GELU", IMAGE, approximate=True)
    for op in ("RELU", "RELU6", "ABS", "HARD_SWISH", "GELU", "EXP"):
        yield case(op, IMAGE).quantised(out=(0.04, -20))
    yield case("LOGISTIC", IMAGE).quantised(out=(1 / 256, -128))
    yield case("TANH", IMAGE).quantised(out=(1 / 128, 0))
    for op in names("ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE ATAN2 FLOOR_DIV FLOOR_MOD"):
        yield case(op, IMAGE, IMAGE)
    for op in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"):
        yield case(f"STABLEHLO_{op}", IMAGE, IMAGE)
    for other in (
        X((4,)),
        X((6, 1)),
        X((2, 1, 1, 4)),
        X(()),
        X((3, 1, 1, 1, 4)),
        weights(6, 4),
        2.0,
    ):
        yield case("SUB", IMAGE, other)
    yield case("SUB", weights(4), FREE)
    for act in (RELU, RELU1, RELU6):
        yield case("MUL", IMAGE, IMAGE, act=act)
        yield case("ADD", INTEGERS, INTEGERS, act=act)
        yield case("ADD", IMAGE, IMAGE, act=act).quantised(out=OUT8)
    yield case("MUL", IMAGE, X((4,))).quantised(out=OUT8)
    yield case("MUL", IMAGE, Q(integers(4), 0.02, 3)).quantised(out=OUT8)
    yield case("ADD", IMAGE, IMAGE).quantised((0.03, 120), "uint8", (0.05, 99))
    yield case("MUL", IMAGE, IMAGE).quantised((1e-4, 0), "int16", (3e-4, 0))
    for op in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "BITWISE_XOR", "SQUARED_DIFFERENCE"):
        yield case(op, INTEGERS, DIVISORS)
    yield case("RIGHT_SHIFT", INTEGERS, np.abs(DIVISORS))
    yield case(
        "ATAN2", *(given(v, "float32") for v in ([0, 0, 0, 1, -1, -0.0], [0, -1, 1, 0, 0, -1]))
    )
    yield case("POW", POSITIVE, IMAGE)
    yield case("POW", X((9,), "int32"), 3)
    yield case("PRELU", IMAGE, weights(1, 1, 4))
    yield case("PRELU", X((3, 4)), weights(4))
    yield case("PRELU", IMAGE, Q(integers(1, 1, 4), 0.005)).quantised()
    yield case("ADD_N", IMAGE, IMAGE, IMAGE)
    yield case("ADD_N", INTEGERS, INTEGERS)
    for op in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield case(op, X((40,), "int32"), X((40,), "int32"), out="bool")
    yield case("LESS", IMAGE, IMAGE, out="bool").quantised()
    yield case("LOGICAL_AND", FLAGS, X((5,), "bool"))
    yield case("LOGICAL_OR", FLAGS, FLAGS)
    yield case("LOGICAL_NOT", FLAGS)
    yield case("SELECT", X((2,), "bool"), IMAGE, IMAGE, out="float32")
    yield case("SELECT", FLAGS, FLAGS, FLAGS)
    yield case("SELECT_V2", X((6, 1), "bool"), IMAGE, 1.5, out="float32")
    yield case("SELECT_V2", X((4,), "bool"), IMAGE, IMAGE).quantised()
    yield case("BUCKETIZE", IMAGE, boundaries=[-1.0, 0.0, 2.0], out="int32")
    for dtype in ("int32", "int64", "bool", "int8", "float16"):
        yield case("CAST", IMAGE, out=dtype)
    yield case("CAST", X((9,), "int8", q=IN8), out="float32")
    yield case("BITCAST", INTEGERS, out="uint32")
    for dtype, q in (("int8", IN8), ("uint8", (0.02, 100)), ("int16", (1e-4, 0))):
        yield case("QUANTIZE", IMAGE, out=dtype, q=q)
        yield case("DEQUANTIZE", X(IMAGE.shape, dtype, q=q), out="float32")
        yield case("QUANTIZE", X(IMAGE.shape, dtype, q=q), out="int8", q=OUT8)
    yield case("DEQUANTIZE", X((9,), "float16"), out="float32")
    yield case("DEQUANTIZE", Q(integers(3, 4), scales(4), axis=1), out="float32")
    yield case("FAKE_QUANT", IMAGE, min=-1.1, max=2.3, numBits=8)


def strided(height, width=None, **options):
    return {"strideH": height, "strideW": width or height, **options}


def images():
    kernel, bias = weights(6, 3, 2, 4), weights(6)
    dilated = {"dilationHFactor": 2, "dilationWFactor": 3}
    for x in (IMAGE, FREE):
        for padding in (SAME, VALID):
            for options in (strided(1), strided(2, 3), strided(1, **dilated)):
                options["padding"] = padding
                yield case("CONV_2D", x, kernel, bias, **options)
                yield case("DEPTHWISE_CONV_2D", x, weights(1, 3, 2, 8), weights(8), **options)
            for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
                yield case(op, x, filterHeight=3, filterWidth=4, **strided(2, 3, padding=padding))
        yield case("MAX_POOL_2D", x, filterHeight=2, filterWidth=2, **strided(4))
        yield case("CONV_2D", x, kernel, bias, **strided(4))
        yield case("CONV_2D", x, kernel, bias, **strided(2, **dilated))
    yield case("CONV_2D", FREE, weights(6, 1, 1, 4), bias, **strided(3))
    yield case("CONV_2D", IMAGE, weights(6, 3, 3, 2), bias, **strided(1, act=RELU6))
    yield case("CONV_2D", IMAGE, X(kernel.shape), X((6,)), **strided(1))
    yield case("MAX_POOL_2D", IMAGE, filterHeight=2, filterWidth=2, **strided(2, act=RELU1))
    for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        yield case(op, IMAGE, filterHeight=3, filterWidth=3, **strided(2)).quantised()

    per_channel = Q(integers(6, 3, 2, 4), scales(6))
    bias8 = Q(integers(6, dtype="int32", most=3000), scales(6) * IN8[0])
    for act in (0, RELU, RELU6):
        yield case("CONV_2D", IMAGE, per_channel, bias8, **strided(1, act=act)).quantised(out=OUT8)
    bias16 = Q(integers(6, dtype="int64", most=10**6), scales(6) * 1e-4)
    yield case("CONV_2D", IMAGE, per_channel, bias16, **strided(1)).quantised(
        (1e-4, 0), "int16", (4e-4, 0)
    )
    old = Q(integers(6, 3, 2, 4).view(np.uint8), 0.003, 120), Q(bias8.array, 0.003 * 0.03)
    yield case("CONV_2D", IMAGE, *old, **strided(2)).quantised((0.03, 130), "uint8", (0.1, 110))
    depthwise = Q(integers(1, 3, 3, 4), scales(4), axis=3), Q(bias8.array[:4], scales(4) * IN8[0])
    yield case("DEPTHWISE_CONV_2D", IMAGE, *depthwise, **strided(1)).quantised(out=OUT8)
    yield case("CONV_2D", IMAGE, per_channel, bias, **strided(1)).within(tolerance=0.02)

    volume = X((1, 4, 5, 6, 3))
    for padding in (SAME, VALID):
        options = strided(1, 2, strideD=2, dilationHFactor=2, padding=padding, act=RELU)
        yield case("CONV_3D", volume, weights(2, 2, 3, 3, 4), weights(4), **options)
    options = strided(1, 2, strideD=2, out="float32")
    yield case(
        "CONV_3D_TRANSPOSE", [1, 8, 5, 11, 4], weights(3, 2, 3, 4, 3), volume, weights(4), **options
    )
    for padding, size in [(SAME, (10, 18)), (SAME, (9, 16)), (VALID, (11, 17)), (VALID, (12, 19))]:
        options = strided(2, 3, padding=padding, out="float32")
        yield case("TRANSPOSE_CONV", [2, *size, 6], kernel, IMAGE, bias, act=RELU, **options)
        yield case("TRANSPOSE_CONV", given([2, *size, 6]), kernel, IMAGE, **options)
    yield case("TRANSPOSE_CONV", [2, 10, 12, 6], per_channel, IMAGE, bias8, **strided(2)).quantised(
        out=OUT8
    )

    for options in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        for op in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
            for size in ([10, 18], [9, 4], [3, 1]):
                yield case(op, IMAGE, size, **options)
            yield case(op, FREE, given([16, 12]), **options)
            yield case(op, IMAGE, [10, 12], **options).quantised()
    yield case("LOCAL_RESPONSE_NORMALIZATION", IMAGE, radius=1, bias=2.0, alpha=0.3, beta=0.6)
    for op, shape in (("DEPTH_TO_SPACE", (2, 3, 2, 12)), ("SPACE_TO_DEPTH", (2, 4, 6, 3))):
        yield case(op, X(shape), blockSize=2)
        yield case(op, X(shape), blockSize=2).quantised()
        yield case(op, X(shape, "int32", -99, 99), blockSize=2)
    yield case("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[1, 2], [3, 0]])
    yield case("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[1, 2], [3, 0]]).quantised()
    yield case("SPACE_TO_BATCH_ND", X(((1, 2), (5, 9), 3)), [2], given([[1, 0]]))
    yield case("BATCH_TO_SPACE_ND", X((12, 3, 2, 4)), [2, 3], [[1, 0], [1, 2]])
    yield case("BATCH_TO_SPACE_ND", X(((2, 4), (5, 3), 3)), [2], given([[0, 1]]))


def dense():
    matrix, bias = weights(3, 4), weights(3)
    quantised = Q(integers(3, 4), scales(3)), Q(integers(3, dtype="int32"), scales(3) * IN8[0])
    for x in (X((5, 4)), IMAGE, FREE, X((4,))):
        for keeps in (False, True):
            yield case("FULLY_CONNECTED", x, matrix, bias, keepNumDims=keeps, act=RELU)
            yield case("FULLY_CONNECTED", x, *quantised, keepNumDims=keeps).quantised(out=OUT8)
    yield case("FULLY_CONNECTED", IMAGE, weights(3, 120), None)
    yield case("FULLY_CONNECTED", IMAGE, X((3, 4)), None, keepNumDims=True)
    for hybrid in (Q(integers(3, 4), 0.01), Q(integers(3, 4).view(np.uint8), 0.01), quantised[0]):
        yield case("FULLY_CONNECTED", X((5, 4)), hybrid, bias).within(tolerance=0.02)
    for adjoint_x in (False, True):
        for adjoint_y in (False, True):
            yield case(
                "BATCH_MATMUL", X((2, 3, 4, 4)), X((3, 4, 4)), adjX=adjoint_x, adjY=adjoint_y
            )
    yield case("BATCH_MATMUL", IMAGE, matrix, adjY=True)
    yield case("BATCH_MATMUL", IMAGE, X((4, 3))).quantised(out=(0.3, 4))
    ids = X((7,), "int32", 0, 5)
    for table in (weights(5, 3, 2), Q(integers(5, 6), 0.01), Q(integers(5, 6), scales(5))):
        yield case("EMBEDDING_LOOKUP", ids, table, out="float32")


def shapes():
    both = [
        case("RESHAPE", IMAGE, [2, -1]),
        case("RESHAPE", X((1, 1, 6, 4)), [1, 6, 4]),
        case("RESHAPE", X((2, 5, 1, 4)), [2, 1, 1, 5, 4]),
        case("RESHAPE", X((2, 1, 1, 4)), newShape=[4, 2]),
        case("RESHAPE", X(((1, 3), 1, 6, 4)), [-1, 6, 4, 1]),
        case("RESHAPE", FREE, given([2, -1, 2])),
        case("SQUEEZE", X((2, 1, 6, 4)), squeezeDims=[-3]),
        case("SQUEEZE", X((1, 5, 1, 4))),
        case("CONCATENATION", IMAGE, X((2, 5, 6, 3)), axis=-1),
        case("CONCATENATION", IMAGE, IMAGE, IMAGE, axis=1),
        case("PACK", IMAGE, IMAGE, valuesCount=2, axis=2),
        case("PACK", IMAGE, IMAGE, valuesCount=2, axis=-1),
        case("UNPACK", IMAGE, num=4, axis=-1, out=["float32"] * 4),
        case("UNPACK", IMAGE, num=2, out=["float32"] * 2),
        case("SPLIT", 2, IMAGE, numSplits=3, out=["float32"] * 3),
        case("SPLIT_V", IMAGE, [1, -1], -1, numSplits=2, out=["float32"] * 2),
        case("SPLIT_V", FREE, given([-1, 2]), 1, numSplits=2, out=["float32"] * 2),
        case("PAD", IMAGE, PADS),
        case("PAD", FREE, given(PADS, "int64")),
        case("MIRROR_PAD", IMAGE, PADS, mode=tfl.MirrorPadMode.REFLECT),
        case("MIRROR_PAD", FREE, PADS, mode=tfl.MirrorPadMode.SYMMETRIC),
        case("TILE", IMAGE, [1, 2, 1, 3]),
        case("BROADCAST_TO", X((2, 1, 6, 4)), [2, 3, 6, 4], version=2),
        case("BROADCAST_TO", X((2, 1, 6, 4)), given([2, 2, 3, 6, 4]), version=2),
        *(case("EXPAND_DIMS", IMAGE, axis) for axis in (0, 2, -1)),
        *(case("TRANSPOSE", IMAGE, axes) for axes in ([0, 3, 1, 2], [0, 2, 3, 1], [3, 1, 0, -2])),
    ]
    yield from both
    yield from (each.quantised() for each in both)
    yield case("RESHAPE", X((1,)), np.int32([]))
    yield case("RESHAPE", IMAGE, [[2, 120]], newShape=[2, 120])
    yield case("RESHAPE", IMAGE, [2, 120]).quantised(out=OUT8)
    yield case("TRANSPOSE", weights(2, 3, 4), [2, 0, 1])
    yield case("CONCATENATION", IMAGE, weights(2, 1, 6, 4), axis=1)
    yield case("CONCATENATION", *(X((2, 3), "uint8", q=(s, 9)) for s in (0.1, 0.2)), q=(0.2, 5))
    yield case("PACK", X((), "int32"), 7, valuesCount=2)
    yield case("PADV2", IMAGE, PADS, 1.5)
    yield case("PADV2", IMAGE, PADS, Q(np.int8([40]), *IN8)).quantised()
    yield case("DILATE", FREE, [1, 2, 3, 1], 0.5)
    edges = {"edgePaddingLow": [0, 1, -1, 0], "edgePaddingHigh": [1, 0, 2, -1]}
    yield case("STABLEHLO_PAD", IMAGE, 0.5, interiorPadding=[0, 2, 1, 0], **edges)
    yield case("RESHAPE", Q(integers(2, 3), *IN8), [3, -1], q=IN8)
    yield case("BROADCAST_ARGS", given([3, 1, 2]), given([4, 1]))
    yield case("SHAPE", FREE, outType=INT32, out="int32")
    yield case("SHAPE", FREE, outType=INT64, out="int64")
    yield case("RANK", IMAGE, out="int32")
    yield case("FILL", given([2, 3]), X(()), out="float32")
    yield case("FILL", [2, 3], True, out="bool")
    yield case("RANGE", given(9), -2, -3)
    yield case("RANGE", 0.5, given(3.0, "float32"), 0.75)


def indexing():
    def cut(begin, end, strides, x=IMAGE, **masks):
        return case("STRIDED_SLICE", x, begin, end, strides, **masks)

    both = [
        case("SLICE", IMAGE, [0, 1, 2, 1], [1, -1, 3, 2]),
        case("SLICE", FREE, given([0, 1, 2, 1]), given([-1, -1, 3, 2])),
        cut([0, 1, -4, 0], [2, 9, -1, 4], [1, 2, 1, 3]),
        cut([1, 3, 0, 2], [0, 0, 0, 0], [-1, -2, -1, -1], beginMask=4, endMask=12),
        cut([1, 3, 1, 2], [0, 0, 4, 0], [1, 1, 1, 1], beginMask=15, endMask=15),
        cut([1, -1, 1, 2], [2, 0, 4, 3], [1, 1, 1, 1], shrinkAxisMask=10),
        cut([0, 1], [0, 3], [1, 1], ellipsisMask=1),
        cut(
            [1, 0, 0, 0, 1],
            [2, 0, 0, 0, 3],
            [1] * 5,
            shrinkAxisMask=1,
            newAxisMask=10,
            ellipsisMask=4,
        ),
        cut([0, 2], [1, 4], [1, 1]),
        cut([0, 1, 2, 1], [1, 2, 3, 2], [1] * 4, offset=True),
        cut(given([0, -1, 2, 1]), given([1, 0, 5, 0]), [1] * 4, FREE, shrinkAxisMask=2, endMask=8),
        case("REVERSE_V2", IMAGE, [1, 2]),
        case("REVERSE_V2", IMAGE, [-1]),
        case("GATHER", IMAGE, X((7,), "int32", 0, 4), axis=-1),
        case("GATHER", IMAGE, X((2, 3), "int64", 0, 5), axis=1),
        case("GATHER", IMAGE, 1, axis=2),
        case("GATHER", IMAGE, X((2, 3), "int32", 0, 5), axis=1, batchDims=1),
        case("GATHER", IMAGE, X((2, 3, 2), "int32", 0, 6), axis=2, batchDims=1),
        case("GATHER", IMAGE, X((2, 5, 3), "int32", 0, 4), axis=3, batchDims=-1),
        case("GATHER_ND", IMAGE, X((3, 2, 2), "int32", 0, 2)),
        case("DYNAMIC_UPDATE_SLICE", IMAGE, X((1, 2, 6, 3)), X((4,), "int32", -2, 6)),
        case("TOPK_V2", IMAGE, 3, out=["float32", "int32"]),
    ]
    yield from both
    yield from (each.quantised() for each in both)
    yield case("DYNAMIC_UPDATE_SLICE", FLAGS, X((1, 2, 5), "bool"), given([1, 1, 0]))
    yield case("TOPK_V2", X((3, 20), "int32"), given(5), out=["int32", "int32"])
    yield case("REVERSE_SEQUENCE", IMAGE, given([3, 5]), seqDim=1)
    yield case("REVERSE_SEQUENCE", IMAGE, given([3, 5, 1, 2]), seqDim=1, batchDim=3)
    yield case("SCATTER_ND", X((9, 2), "int32", 0, 2), X((9, 4)), [3, 2, 4], out="float32")
    yield case("SPARSE_TO_DENSE", given([[0, 1], [2, 0]]), [3, 2], X((2,)), 0.5, out="float32")
    yield case("SPARSE_TO_DENSE", given([1, 3]), [5], 7, -1)
    yield case("SEGMENT_SUM", X((5, 3)), given([0, 0, 1, 2, 2]))
    for kind in ("SUM", "PROD", "MAX", "MIN"):
        yield case(
            f"UNSORTED_SEGMENT_{kind}", X((5, 3), "int32", -9, 9), given([2, 0, -1, 2, 0]), 4
        )
        yield case(f"UNSORTED_SEGMENT_{kind}", X((2, 2, 3)), given([[1, 0], [1, -3]]), [2])
    for axis in (-1, 0, 1):
        yield case("ONE_HOT", X((3, 5), "int32", -3, 6), 4, 2.0, -1.0, axis=axis, out="float32")
    yield case("ONE_HOT", X((5,), "int64", 0, 3), given(3), True, False, axis=-1, out="bool")
    yield case("MATRIX_DIAG", X((2, 3)))
    for shape in ((2, 3, 4), (2, 4, 3)):
        yield case("MATRIX_SET_DIAG", X(shape), X((2, 3)))
    yield case("WHERE", FLAGS, out="int64")
    yield case("WHERE", X((9, 4), "int32"), out="int64")
    yield case("UNIQUE", X((30,), "int32", -9, 9), out=["int32", "int32"])
    yield case(
        "UNIQUE", given([2, 1, 2, 0.5], "float32"), idxOutType=INT64, out=["float32", "int64"]
    )


def reductions():
    for op in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
        yield case(op, FREE, [1, 2], keepDims=True)
        yield case(op, IMAGE, -2)
        yield case(op, X((6, 3), "int32", -9, 9), [1, 1])
    for keeps in (False, True):
        yield case("MEAN", IMAGE, [1, 2], keepDims=keeps).quantised(out=(0.01, 3))
    yield case("SUM", IMAGE, [3]).quantised(out=OUT8)
    yield case("REDUCE_MAX", IMAGE, [1]).quantised()
    yield case("SUM", IMAGE, given([0, 3]))
    yield case("SUM", IMAGE, np.int32([]))
    yield case("SUM", IMAGE, [0, 1, 2, 3])
    yield case("REDUCE_ANY", FLAGS, [0])
    yield case("REDUCE_ALL", FLAGS, [0], keepDims=True)
    for op in ("ARG_MAX", "ARG_MIN"):
        yield case(op, IMAGE, -1, outputType=INT64, out="int64")
        yield case(op, IMAGE, [1], outputType=INT32, out="int32").quantised()
        yield case(op, X((9, 20), "int32"), 1, outputType=INT32)
        yield case(op, FLAGS, 1, outputType=INT32, out="int32")
    for beta in (1.0, 0.4):
        yield case("SOFTMAX", IMAGE, beta=beta)
        yield case("SOFTMAX", IMAGE, beta=beta).quantised(out=(1 / 256, -128))
    yield case("LOG_SOFTMAX", IMAGE)
    yield case("LOG_SOFTMAX", IMAGE).quantised(out=(16 / 256, 127))
    yield case("L2_NORMALIZATION", IMAGE)
    yield case("L2_NORMALIZATION", given([[0, 0], [3e-7, 4e-7]], "float32"))
    yield case("L2_NORMALIZATION", IMAGE).quantised(out=(1 / 128, 0))
    for exclusive in (False, True):
        for reverse in (False, True):
            yield case("CUMSUM", IMAGE, -2, exclusive=exclusive, reverse=reverse)


def lstm_weights(seed=0, coupled=False, peepholes=False, projection=None):
    """Return the 17 weights and biases of a layer with 3 inputs and 4 cells."""
    seeds = iter(range(100 * seed, 100 * seed + 99))

    def gates(count, *shape):
        arrays = [3 * weights(*shape, seed=next(seeds)) for _ in range(count)]
        return [None, *arrays[1:]] if coupled else arrays

    return [
        *gates(4, 4, 3),
        *gates(4, 4, projection or 4),
        *(gates(3, 4) if peepholes else [None] * 3),
        *gates(4, 4),
        *([weights(projection, 4), weights(projection)] if projection else [None, None]),
    ]


def recurrent():
    batch, hidden, norms = X((2, 5, 3)), State((2, 4)), [1 + weights(4, seed=i) for i in range(4)]
    simple = [weights(4, 3), weights(4, 4, seed=1), weights(4, seed=2), hidden]
    other = [weights(4, 3, seed=3), weights(4, 4, seed=4), weights(4, seed=5), hidden]
    yield case("RNN", X((2, 3)), *simple, act=RELU)
    yield case("LSTM", X((2, 3)), *lstm_weights(), hidden, hidden, act=TANH)
    both_ways = [*lstm_weights(), *lstm_weights(seed=1, peepholes=True), *[hidden] * 4]
    steps = X(((5, 3), 2, 3))
    for x, is_time_major in ((batch, False), (steps, True)):
        options = {"timeMajor": is_time_major, "act": TANH}
        yield case("UNIDIRECTIONAL_SEQUENCE_RNN", x, *simple, **options)
        yield case("UNIDIRECTIONAL_SEQUENCE_LSTM", x, *lstm_weights(), hidden, hidden, **options)
        for merges in (False, True):
            merging = options | {"mergeOutputs": merges, "out": ["float32"] * (2 - merges)}
            yield case("BIDIRECTIONAL_SEQUENCE_RNN", x, *simple, *other, *[None] * 3, **merging)
            if is_time_major or not merges:  # otherwise LiteRT reads past the end of its state
                yield case("BIDIRECTIONAL_SEQUENCE_LSTM", x, *both_ways, *[None] * 9, **merging)
    options = {"timeMajor": True, "act": TANH, "out": ["float32"] * 2}
    yield case("BIDIRECTIONAL_SEQUENCE_RNN", steps, *simple, *other, steps, None, None, **options)
    yield case("BIDIRECTIONAL_SEQUENCE_LSTM", steps, *both_ways, steps, *[None] * 8, **options)

    def lstm(operands, state=hidden, norms=(), act=TANH, **options):
        operands = [*operands, state, hidden, *norms]
        return case("UNIDIRECTIONAL_SEQUENCE_LSTM", batch, *operands, act=act, **options)

    yield lstm(lstm_weights(), cellClip=0.4)
    yield lstm(lstm_weights(), act=RELU6)
    yield lstm(lstm_weights(coupled=True))
    yield lstm(lstm_weights(coupled=True, peepholes=True))
    yield lstm(lstm_weights(projection=2), State((2, 2)), projClip=0.2)
    yield lstm(lstm_weights(peepholes=True), norms=norms)
    hybrid = [Q(np.round(w / 0.03).astype(np.int8), 0.03) for w in lstm_weights()[:8]]
    yield lstm([*hybrid, *lstm_weights()[8:]]).within(tolerance=0.05)

    yield case(
        "SVDF",
        X((2, 3)),
        weights(6, 3),
        weights(6, 4),
        weights(3),
        State((2, 24)),
        rank=2,
        act=RELU,
    )
    operands = Q(integers(6, 3), 0.01), Q(integers(6, 4, dtype="int16", most=9000), 1e-4)
    bias, state = (
        Q(integers(3, dtype="int32", most=10**6), 1e-7),
        State((2, 24), "int16", (1e-3, 0)),
    )
    yield case("SVDF", X((2, 3)), *operands, bias, state, rank=2, act=RELU).quantised(out=OUT8)
    overflowing = Q(np.int32([2**31 - 9, -(2**31) + 9, 0]), 1e-7)
    yield case("SVDF", X((2, 3)), *operands, overflowing, state, rank=2, act=RELU).quantised(
        out=OUT8
    )


def detection():
    corners = np.random.default_rng(0).uniform(0, 1, (30, 2))
    boxes, scores = given(np.hstack([corners, corners + 0.4]), "float32"), X((30,), low=0)
    for most in (4, given(25)):
        operands = boxes, scores, most, 0.3, 0.5
        yield case("NON_MAX_SUPPRESSION_V4", *operands, out=["int32", "int32"])
        yield case("NON_MAX_SUPPRESSION_V5", *operands, 0.0, out=["int32", "float32", "int32"])

    anchors = np.hstack([corners, np.full((30, 2), 0.3)]).astype(np.float32)
    usual = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 3}
    usual |= {"nms_score_threshold": 0.2, "nms_iou_threshold": 0.3}
    usual |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    for options in (
        {},
        {"max_classes_per_detection": 2},
        {"num_classes": 4},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 1},
    ):
        yield case(
            "TFLite_Detection_PostProcess",
            X((1, 30, 6)),
            X((1, 30, 4), low=0, high=1),
            anchors,
            custom=flexbuffers.Dumps(usual | options),
            out=["float32"] * 4,
        )


CASES = [
    *elementwise(),
    *images(),
    *dense(),
    *shapes(),
    *indexing(),
    *reductions(),
    *detection(),
    *(each.within(calls=3, **each.limits) for each in recurrent()),
]
# These need more than one operator, or another judge than LiteRT's own kernels.
TESTED_IN_NETS = names("""
    ASSIGN_VARIABLE CALL_ONCE READ_VARIABLE VAR_HANDLE IF WHILE STABLEHLO_COMPOSITE DENSIFY
    RFFT2D COMPLEX_ABS REAL IMAG Convolution2DTransposeBias MaxPoolingWithArgmax2D MaxUnpooling2D
    RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL
""")


@pytest.mark.parametrize("each", CASES, ids=lambda each: f"{each.op}-")
def test_operator(each):
    assert_agrees(each.build(), **each.limits)
    if each.has_images:
        assert_agrees(each.build(after_pool=True), **each.limits)


def test_every_operator_has_a_case():
    operators = {name.removeprefix("CUSTOM:") for name in TABLE.entries if "Flex" not in name}
    assert operators == {each.op for each in CASES} | set(TESTED_IN_NETS)
