"""Each operator and option, against OpenVINO's runtime."""

from itertools import product

import numpy as np
import pytest

from tests.support.openvino_cases import assert_agrees, case, session, translate_file, weights
from tests.support.openvino_models import needs_openvino
from tests.support.tflite_cases import X, given
from zooport.translate.openvino_to_onnx.builder import TABLE

pytestmark = needs_openvino

FREE = (2, 3)
M, UNIT, POSITIVE = X((FREE, 4)), X((FREE, 4), low=-0.9, high=0.9), X((FREE, 4), low=1.1, high=3)
CUBE, BOOLS, INTS = X((FREE, 4, 5)), X((FREE, 4), "bool"), X((FREE, 4), "int32", -20, 20)
IMAGE, FREE_IMAGE = X((2, 4, 7, 8)), X((FREE, 4, (7, 10), (8, 5)))
NONE = np.zeros(0, np.int64)
SHIFTED = case("Add", CUBE, 1.0)  # OpenVINO cannot read NONE from an empty file of weights


def each(names, *operands, **attrs):
    return [case(name, *operands, **attrs) for name in names.split()]


def window(strides=(1, 1), begin=(0, 0), end=(0, 0), **more):
    return {"strides": strides, "pads_begin": begin, "pads_end": end} | more


ELEMENTWISE = [
    *each("Abs Atan Asinh-4 Cos Cosh Erf Exp Sigmoid Sign Sin Sinh Tanh Mish-4 HSwish-4", M),
    *each("Negative ReLU SoftPlus-4 SoftSign-9 Floor Ceiling HSigmoid-5 Swish-4 Gelu-2", M),
    *each("Acos Asin Atanh-4 Tan Identity-16", UNIT),
    *each("Acosh-4 Log Sqrt", POSITIVE),
    *each("Add Subtract Multiply Divide Maximum Minimum SquaredDifference", M, X((4,))),
    *each("Equal NotEqual Greater GreaterEqual Less LessEqual", INTS, np.int32([1, 2, 3, 4])),
    *each("LogicalAnd LogicalOr LogicalXor-2 Xor BitwiseAnd-13", BOOLS, BOOLS),
    *each("BitwiseAnd-13 BitwiseOr-13 BitwiseXor-13", INTS, INTS),
    *each("LogicalNot BitwiseNot-13", BOOLS),
    *each("Mod FloorMod Divide", INTS, np.int32([3, -3, 7, -2])),
    *each("Mod FloorMod", M, [0.7, -0.7, 2.0, -1.5]),
    *each("IsNaN-10 IsFinite-10 IsInf-10", given([1, np.nan, np.inf, -np.inf], "float32")),
    case("IsInf-10", given([np.inf, -np.inf], "float32"), detect_negative=False),
    case("Power", POSITIVE, M),
    case("Select", BOOLS, M, 1.0),
    case("Select", BOOLS, BOOLS, BOOLS),
    *(
        case("Round-5", given([-2.5, -0.5, 0.5, 1.5, 2.5, 2.4], "float32"), mode=mode)
        for mode in ("half_to_even", "half_away_from_zero")
    ),
    case("Clamp", M, min=-1.5, max=0.5),
    case("Clamp", INTS, min=-1.5, max=7.5),
    case("Elu", M, alpha=0.3),
    *each("Selu HardSigmoid", M, 0.3, 0.6),
    *(case("Gelu-7", M, approximation_mode=mode) for mode in ("ERF", "TANH")),
    case("Swish-4", M, 0.5),
    *(case("PReLU", X((2, 4, 3, 4)), weights(*shape)) for shape in [(1,), (4,), (4, 1, 1)]),
    case("PReLU", X((2, 3, 4)), weights(4)),
    *(case("Convert", M, destination_type=kind) for kind in ("i32", "i64", "f16")),
    case("Convert", X((9,), low=0, high=255), destination_type="u8"),
    case("Convert", INTS, destination_type="boolean"),
    case("ConvertLike", INTS, 1.0),
    *(
        case("Bucketize-3", given([0, 1, 2, 5], "float32"), [1.0, 2.0], with_right_bound=right).but(
            output_type="i32"
        )
        for right in (True, False)
    ),
]

MVN = case("MVN-6", CUBE, [-1], eps=0.1, normalize_variance=True, eps_mode="INSIDE_SQRT")
STATISTICS = weights(4), weights(4, low=2, high=3), weights(4, low=0), weights(4, low=1, high=2)
REDUCTIONS = [
    *each("ReduceL1-4 ReduceL2-4 ReduceMax ReduceMean ReduceMin", CUBE, [0, -1], keep_dims=True),
    *each("ReduceProd ReduceSum", CUBE, 1, keep_dims=False),
    case("ReduceSum", SHIFTED, NONE, keep_dims=False),
    *each("ReduceLogicalAnd ReduceLogicalOr", BOOLS, [0], keep_dims=False),
    *each("SoftMax SoftMax-8 LogSoftmax-5", CUBE, axis=1),
    case("CumSum-3", CUBE, 0, exclusive=False, reverse=False),
    case("CumSum-3", INTS, -1, exclusive=True, reverse=True),
    *(MVN, MVN.but(eps_mode="OUTSIDE_SQRT"), MVN.but(normalize_variance=False)),
    case("MVN-6", FREE_IMAGE, [2, 3], **MVN.attrs),
    *(
        case("MVN-2", IMAGE, eps=0.1, normalize_variance=True, across_channels=across)
        for across in (True, False)
    ),
    case("GroupNormalization-12", FREE_IMAGE, *STATISTICS[:2], num_groups=2, epsilon=0.1),
    case("BatchNormInference-5", IMAGE, *STATISTICS, epsilon=0.1),
    case("BatchNormInference", *STATISTICS[:2], IMAGE, *STATISTICS[2:], epsilon=0.1),
    *(case("NormalizeL2", IMAGE, [1], eps=9, eps_mode=mode) for mode in ("add", "max")),
    case("GRN", IMAGE, bias=0.5),
    *(case("LRN", IMAGE, axes, alpha=0.5, beta=0.75, bias=2, size=3) for axes in ([1], [2, 3])),
]

QUERY, KEY = X((2, 2, FREE, 8)), X((2, 2, 5, 8))
DENSE = [
    case("MatMul", CUBE, weights(5, 3), transpose_a=False, transpose_b=False),
    case("MatMul", CUBE, weights(3, 4), transpose_a=True, transpose_b=True),
    case("MatMul", CUBE, weights(5), transpose_a=False, transpose_b=True),
    case("Einsum-7", CUBE, M, equation="abc,ab->ca"),
    *(
        case("ScaledDotProductAttention-13", QUERY, KEY, KEY, *more, causal=False)
        for more in [(), (X((FREE, 5)),), (X((1, 5)), 0.2), ([[True, False, True, True, False]],)]
    ),
    case("ScaledDotProductAttention-13", KEY, KEY, KEY, causal=True),
    case("ScaledDotProductAttention-13", QUERY, KEY, KEY, X((1, 5)), 0.2, weights(1, 2, 1, 1)).but(
        causal=False
    ),
]

SHAPES = [
    *(case("ShapeOf", CUBE), case("ShapeOf-3", CUBE, output_type="i32")),
    case("Reshape", CUBE, [0, -1], special_zero=True),
    case("Reshape", CUBE, given([-1, 10]), special_zero=False),
    *(case("Squeeze", X((2, 1, 3, 1)), *axes) for axes in [(), ([-1],), (1,)]),
    case("Squeeze-15", X((2, 1, 3)), [0, 1], allow_axis_skip=True),
    *(case("Unsqueeze", M, axes) for axes in (1, [0, -1])),
    *(case("Transpose", SHIFTED, order) for order in ([2, 0, 1], NONE)),
    case("Concat", M, M, axis=-1),
    case("Split", CUBE, 1, num_splits=2, outputs=2),
    *(case("VariadicSplit", CUBE, axis, [1, rest], outputs=2) for axis, rest in [(2, 4), (0, -1)]),
    case("Broadcast", X((4, 1)), given([2, 4, 3]), mode="numpy"),
    case("Broadcast-3", M, [2, 1, 1], mode="bidirectional"),
    case("Broadcast-3", X((4,)), [2, 4, 3], [1], mode="explicit"),
    *(case("Tile", M, repeats) for repeats in ([2], [2, 3], [2, 1, 2])),
    case("Range", given(1), np.int32(9), np.int32(2)),
    case("Range-4", given(9), 1, -2, output_type="f32"),
    case("Eye-9", given(3), np.int32(4), np.int32(1), np.int32([2]), output_type="f32"),
    *(
        case(name, X((3, 4, 5)), before, [2, 0, 1], pad_mode=mode)
        for mode in ("constant", "edge", "reflect", "symmetric")
        for name, before in [("Pad", [0, 1, 2]), ("Pad-12", [-1, 1, -2])]
    ),
    case("Pad", M, given([1, 0]), given([0, 2]), 1.5, pad_mode="constant"),
    case("ShuffleChannels-3", X((2, 6, 3)), axis=1, group=2),
    *(
        case(op, X(shape), block_size=2, mode=mode)
        for op in ("DepthToSpace", "SpaceToDepth")
        for shape in [(FREE, 8, 4, 6), (2, 16, 2, 4, 2)]
        for mode in ("blocks_first", "depth_first")
    ),
    case("SpaceToBatch-2", X((2, 3, 5, 4)), [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 0, 2]),
    case("BatchToSpace-2", X((12, 3, 3, 2)), [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 0, 2]),
]

STRIDED = {f"{x}_mask": "0,0,0" for x in ["begin", "end", "new_axis", "shrink_axis", "ellipsis"]}
SLICED = case("StridedSlice", CUBE, [1, -1, 1], [2, 0, 4], [1, -2, 2], **STRIDED)
PLACES = [[0, 2, 2, 1], [1, 2, 0, 1]]
INDEXING = [
    case("Slice-8", CUBE, [1, -1], [9, 0], [1, -2]),
    case("Slice-8", CUBE, given([1]), given([-1]), np.int32([2]), [-1]),
    case("SliceScatter-15", X((3, 5)), X((3, 2)), [1], [5], [2], [1]),
    SLICED,
    SLICED.but(begin_mask=(1, 1, 0), end_mask=(0, 1, 1)),
    SLICED.but(shrink_axis_mask=(1, 0, 1)),
    SLICED.but(ellipsis_mask=(1, 0, 0), new_axis_mask=(0, 1, 0)),
    case("StridedSlice", CUBE, given([1, 1]), given([2, 3]), np.int32([1, 1]), **STRIDED).but(
        shrink_axis_mask=(1, 0, 0), end_mask=(0, 1, 0)
    ),
    case("Gather", CUBE, PLACES, 1),
    case("Gather-8", CUBE, given(-1), [-1], batch_dims=0),
    *(case("Gather-7", X((2, 4, 5, 3)), PLACES, axis, batch_dims=1) for axis in (1, 2)),
    case("Gather-8", X((2, 4)), PLACES, 1, batch_dims=-1),
    case("GatherElements-6", X((2, 4)), PLACES, axis=1),
    *each("GatherND-5 GatherND-8", X((2, 4, 3, 2)), np.reshape(PLACES, (2, 4, 1)), batch_dims=2),
    case("ScatterNDUpdate-4", X((3, 4)), np.int32([[2], [0]]), X((2, 4))),
    *(
        case("ScatterNDUpdate-15", X((3, 4)), [[2], [-1]], X((2, 4)), reduction=kind)
        for kind in ("sum", "sub", "prod", "min", "max")
    ),
    case("ScatterUpdate-3", X((2, 5, 3)), [[4, 0], [1, 2]], X((2, 2, 2, 3)), 1),
    case("ScatterElementsUpdate-3", X((2, 4)), [[3, 0], [1, 2]], X((2, 2)), 1),
    *(
        case("ScatterElementsUpdate-12", X((2, 4)), PLACES, X((2, 4)), 1, reduction=kind).but(
            use_init_val=keeps
        )
        for kind, keeps in product(("sum", "prod", "min", "max", "mean"), (True, False))
    ),
    *(case("OneHot", given([[0, 2, 7, -1]]), 3, 2.0, -1.0, axis=axis) for axis in (-1, 1)),
    case("OneHot-16", given([0, -1]), 3, 1, 0, axis=0, negative_indices_mode="normalize"),
    *(
        case(name, CUBE, k, axis=1, mode=mode, sort=sort, index_element_type="i32", outputs=2)
        for name, k, mode, sort in [
            ("TopK", 2, "max", "value"),
            ("TopK-3", 3, "min", "index"),
            ("TopK-11", given(2), "min", "value"),
        ]
    ),
    case("NonZero-3", BOOLS, output_type="i32"),
    case("Unique-10", X((9,), "int32"), sorted=True, index_element_type="i32", outputs=4).but(
        count_element_type="i64"
    ),
    case("Reverse", X((2, 3, 4)), [0, 2], mode="index"),
    case("Reverse", X((2, 3, 4)), [False, True, False], mode="mask"),
    case("ReverseSequence", X((3, 4, 2)), given([2, 4]), batch_axis=2, seq_axis=1),
    case("Roll-7", CUBE, [1, -7], [0, -1]),
    case("Roll-7", X((2, 4, 5)), given([2, -1]), [1, 2]),
    case("EmbeddingBagPackedSum-3", weights(3, 2), given(PLACES), X((2, 4))),
    case("EmbeddingBagPacked-15", weights(3, 2), given(PLACES), reduction="mean"),
]

AUTO = ("same_upper", "same_lower", "valid")
FORWARD = window((2, 1), (1, 0), (2, 1), dilations=(1, 2))
BACKWARD = window((2, 3), (1, 0), (0, 1), dilations=(1, 1))
POOL = window((2, 2), (1, 0), (0, 1), kernel=(3, 2))
CONVOLUTIONS = [
    case("Convolution", FREE_IMAGE, weights(3, 4, 3, 2), **FORWARD),
    case("Convolution", CUBE, X((3, 4, 2)), **window([1], [1], [0], dilations=[1])),
    case("GroupConvolution", FREE_IMAGE, weights(2, 3, 2, 3, 2), **FORWARD),
    *(
        case("Convolution", x, weights(3, 4, 2, 3), **window((2, 2), dilations=(gap, 1))).but(
            auto_pad=auto
        )
        for x, gap, auto in product((IMAGE, FREE_IMAGE), (1, 2), AUTO)
    ),
    *(
        case("ConvolutionBackpropData", FREE_IMAGE, weights(4, 3, 3, 4), **BACKWARD).but(**more)
        for more in [{}, {"output_padding": (1, 2)}, {"auto_pad": "same_upper"}]
    ),
    *(
        case("ConvolutionBackpropData", IMAGE, weights(4, 3, 3, 4), [14, 24], **BACKWARD).but(
            auto_pad=auto
        )
        for auto in ("same_upper", "same_lower", "explicit")
    ),
    case("GroupConvolutionBackpropData", IMAGE, weights(2, 2, 3, 3, 4), **BACKWARD),
    *(
        case(op, x, **POOL, rounding_type=rounding, **more)
        for op, more in [
            ("MaxPool", {}),
            ("AvgPool", {"exclude-pad": True}),
            ("AvgPool", {"exclude-pad": False}),
        ]
        for x, rounding in [(FREE_IMAGE, "floor"), (X((1, 2, 7, 7)), "ceil")]
    ),
    *(
        case(op, x, **POOL, auto_pad=auto, **{"exclude-pad": False})
        for op, x, auto in product(("MaxPool", "AvgPool"), (IMAGE, FREE_IMAGE), AUTO)
    ),
    *(
        case("MaxPool-8", IMAGE, **POOL, dilations=(1, 2), axis=axis, outputs=2).but(
            index_element_type="i32"
        )
        for axis in (0, 2)
    ),
    *(
        case("AvgPool-14", IMAGE, **POOL, rounding_type="ceil_torch", **{"exclude-pad": excludes})
        for excludes in (True, False)
    ),
    case("MaxPool", FREE_IMAGE, **window((2, 2), kernel=(3, 3)), rounding_type="ceil"),
    case("AvgPool-16", IMAGE, **POOL, dilations=(2, 1), **{"exclude-pad": True}),
    case("AdaptiveAvgPool-8", IMAGE, [3, 1]),
    case("AdaptiveMaxPool-8", IMAGE, [2, 3], index_element_type="i32"),
]

SIZES = {"shape_calculation_mode": "sizes"}
RESIZE = case("Interpolate-11", IMAGE, [12, 5], [2, 3], **SIZES)
COORDINATES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
RESAMPLING = [
    *(
        RESIZE.but(mode=mode, coordinate_transformation_mode=coordinates)
        for mode, coordinates in product(("nearest", "linear", "linear_onnx", "cubic"), COORDINATES)
    ),
    *(RESIZE.but(mode="nearest", nearest_mode=m) for m in ("floor", "ceil", "round_prefer_ceil")),
    RESIZE.but(mode="nearest", nearest_mode="simple"),
    case("Interpolate-11", IMAGE, [2.0, 0.5], [2, 3], mode="nearest", nearest_mode="simple").but(
        shape_calculation_mode="scales"
    ),
    RESIZE.but(mode="nearest", nearest_mode="floor").but(
        coordinate_transformation_mode="tf_half_pixel_for_nn"
    ),
    *(RESIZE.but(mode=mode, cube_coeff=-0.5) for mode in ("bilinear_pillow", "bicubic_pillow")),
    RESIZE.but(mode="linear_onnx", pads_begin=(0, 0, 1, 0), pads_end=(0, 0, 0, 2)),
    case("Interpolate-11", FREE_IMAGE, given([9, 9]), [3, 2], mode="linear_onnx", **SIZES),
    case("Interpolate-4", FREE_IMAGE, [1, 1], [2.0, 1.5], [2, 3], mode="linear_onnx").but(
        shape_calculation_mode="scales"
    ),
    *(
        case("Interpolate", IMAGE, sizes, axes=(2, 3), mode=mode, align_corners=aligned)
        for sizes, mode, aligned in product(([12, 13], [4, 5]), ("nearest", "linear"), (0, 1))
    ),
    *(
        case("GridSample-9", IMAGE, X((2, 3, 3, 2), low=-1.2, high=1.2), mode=mode).but(
            padding_mode=padding, align_corners=padding == "border"
        )
        for mode, padding in [("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "zeros")]
    ),
    *(
        case("ROIAlign-9", IMAGE, [[1, 2, 9, 8.0]], given([1]), pooled_h=2, pooled_w=3).but(
            sampling_ratio=2, spatial_scale=0.5, mode="avg", aligned_mode=aligned
        )
        for aligned in ("asymmetric", "half_pixel", "half_pixel_for_nn")
    ),
]


def recurrent(op, gates, states, ways=0, biases=None, **attrs):
    """Return a cell, or with `ways` a sequence."""
    lead = (ways,) if ways else ()
    x, lengths = (X((2, 4, 3)), [given([4, 2])]) if ways else (X((FREE, 3)), [])
    state = [X((x.shape[0], *lead, 5), low=-1, high=1)] * states
    learnt = [weights(*lead, 5 * gates, 3), weights(*lead, 5 * gates, 5)]
    operands = [x, *state, *lengths, *learnt, weights(*lead, 5 * (biases or gates))]
    activations = {4: "sigmoid,tanh,tanh", 3: "sigmoid,tanh", 1: "tanh"}[gates]
    attrs = {"activations": activations} | attrs
    return case(op, *operands, hidden_size=5, outputs=states + bool(ways), **attrs)


RECURRENT = [
    *(recurrent("LSTMCell-4", 4, 2), recurrent("GRUCell-3", 3, 1), recurrent("RNNCell", 1, 1)),
    recurrent("RNNCell", 1, 1, activations="relu", clip=0.7),
    recurrent("GRUCell-3", 3, 1, biases=4, linear_before_reset=True),
    *(
        recurrent(op, gates, states, ways, direction=direction)
        for op, gates, states in [
            ("LSTMSequence-5", 4, 2),
            ("GRUSequence-5", 3, 1),
            ("RNNSequence-5", 1, 1),
        ]
        for ways, direction in [(1, "forward"), (1, "reverse"), (2, "bidirectional")]
    ),
    *(
        case("CTCGreedyDecoder", X((9, 2, 3)), given([[1, 1]] * 6 + [[1, 0]] * 3, "float32")).but(
            ctc_merge_repeated=merges
        )
        for merges in (True, False)
    ),
    *(
        case("CTCGreedyDecoderSeqLen-6", X((2, 9, 3)), given([9, 5]), *blank, outputs=2).but(
            merge_repeated=not blank, classes_index_type="i64", sequence_length_type="i32"
        )
        for blank in [(), (np.int32(0),)]
    ),
]

PRIOR = case("PriorBox", [2, 3], [30, 40], min_size=(4, 9), max_size=(8, 12), offset=0.3).but(
    aspect_ratio=(3, 2), flip=True, variance=(0.1, 0.1, 0.2, 0.2), step=0, scale_all_sizes=True
)
CLUSTERED = case("PriorBoxClustered", [2, 3], [30, 40], width=(4, 30), height=(9, 5), offset=0.3)
SCORES = X((2, 3, 12), low=0, high=1)


def ssd(boxes=1, images=1, rows=2, refined=False, normalized=True, **attrs):
    """Return a DetectionOutput for 2 images, 3 classes and 20 priors."""
    low = weights(images, 20, 2, low=0, high=0.5)
    corners = np.concatenate([low, low + 0.5], -1)
    if not normalized:
        corners = np.concatenate([np.zeros((images, 20, 1), np.float32), 10 * corners], -1)
    corners = corners.reshape(images, 1, -1)
    priors = np.concatenate([corners, np.full_like(corners, 0.2)][:rows], 1)
    offsets = X((2, 80 * boxes), low=-1, high=1)
    more = [X((2, 40), low=0, high=1), offsets] if refined else []
    return case("DetectionOutput-8", offsets, X((2, 60), low=0, high=1), priors, *more).but(
        **{
            "background_label_id": 0,
            "top_k": 12,
            "keep_top_k": 9,
            "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
            "share_location": boxes == 1,
            "nms_threshold": 0.45,
            "confidence_threshold": 0.3,
            "variance_encoded_in_target": rows == 1,
            "normalized": normalized,
        }
        | attrs
    )


DETECTION = [
    *(PRIOR, PRIOR.but(step=8, clip=True, flip=False, variance=0.3)),
    PRIOR.but(8, min_max_aspect_ratios_order=False),
    PRIOR.but(scale_all_sizes=False, min_size=(0.1, 0.3), max_size="", step=-1),
    PRIOR.but(min_size="", max_size="", fixed_size=9, density=2, fixed_ratio=2, aspect_ratio=""),
    PRIOR.but(min_size="", max_size="", fixed_size=(9, 20), density=(2, 1)),
    *(CLUSTERED.but(clip=True, step=8), CLUSTERED.but(clip=False, variance=(1, 2, 3, 4))),
    *(ssd(), ssd(boxes=3), ssd(images=2), ssd(rows=1), ssd().but(1, num_classes=3)),
    ssd(keep_top_k=-1, background_label_id=1),
    ssd(keep_top_k=-1, top_k=-1, background_label_id=-1),
    ssd(code_type="caffe.PriorBoxParameter.CORNER", rows=1),
    *(ssd(clip_before_nms=True), ssd(clip_after_nms=True), ssd(decrease_label_id=True)),
    ssd(normalized=False, rows=1, input_width=10, input_height=12),
    ssd(refined=True, objectness_score=0.4),
    *(
        case(name, X((2, 12, 4), low=0, high=1), SCORES, 3, overlap, 0.2, outputs=outputs).but(
            box_encoding=encoding, sort_result_descending=outputs == 3, output_type="i32"
        )
        for name, outputs, overlap, encoding in [
            ("NonMaxSuppression-4", 1, 0.2, "corner"),
            ("NonMaxSuppression-5", 3, 0.2, "center"),
            ("NonMaxSuppression-9", 3, 0.0, "corner"),
        ]
    ),
    *(
        case("RegionYolo", X((1, 16, 3, 3)), coords=4, classes=3, num=2, mask=(0, 1), axis=1).but(
            end_axis=3, do_softmax=softmax, anchors=(1, 1, 2, 2)
        )
        for softmax in (True, False)
    ),
]

CASES = [
    *(*ELEMENTWISE, *REDUCTIONS, *DENSE, *SHAPES, *INDEXING),
    *(*CONVOLUTIONS, *RESAMPLING, *RECURRENT, *DETECTION),
]


@pytest.mark.parametrize("layer", CASES, ids=lambda layer: f"{layer.op}-{layer.version}.")
def test_an_operator_computes_what_openvino_does(layer):
    assert_agrees(layer)


def test_a_scalar_shift_rolls_every_axis(tmp_path):
    """NumPy is the reference, since OpenVINO's CPU runtime may refuse this valid layer."""
    ir, _ = case("Roll-7", X((2, 4, 5)), given(2), [1, 2]).ir()
    proto, _ = translate_file(ir.write(tmp_path))
    x = weights(2, 4, 5)
    [rolled] = session(proto, optimised=False).run(None, {"x1": x, "x2": np.array(2, np.int32)})
    np.testing.assert_array_equal(rolled, np.roll(x, 2, (1, 2)))


def test_every_operator_has_a_case():
    elsewhere = {"If", "Loop", "TensorIterator", "ReadValue", "Assign", "FakeQuantize"}
    elsewhere |= {"RandomUniform", "extension:Bucketize"}
    assert set(TABLE.entries) - {layer.op for layer in CASES} == elsewhere
