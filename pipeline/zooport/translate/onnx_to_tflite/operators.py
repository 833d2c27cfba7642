"""Facts about TFLite's operators: their tables of options, their kinds and their versions."""

from __future__ import annotations

import math

from zooport_codecs.graph import Node

OPTIONS = {
    "ADD": "AddOptions",
    "ARG_MAX": "ArgMaxOptions",
    "ARG_MIN": "ArgMinOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "BATCH_MATMUL": "BatchMatMulOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "CONV_3D": "Conv3DOptions",
    "CUMSUM": "CumsumOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "DEPTH_TO_SPACE": "DepthToSpaceOptions",
    "DIV": "DivOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GATHER": "GatherOptions",
    "GELU": "GeluOptions",
    "IF": "IfOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MIRROR_PAD": "MirrorPadOptions",
    "MUL": "MulOptions",
    "RESIZE_BILINEAR": "ResizeBilinearOptions",
    "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighborOptions",
    "SOFTMAX": "SoftmaxOptions",
    "SPACE_TO_DEPTH": "SpaceToDepthOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "SUB": "SubOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions",
    "WHILE": "WhileOptions",
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), "ReducerOptions"),
}

COMPARISONS = frozenset({"EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"})
BROADCASTING = COMPARISONS | frozenset(
    {"ADD", "SUB", "MUL", "DIV", "POW", "MAXIMUM", "MINIMUM", "FLOOR_MOD", "FLOOR_DIV"}
    | {"ATAN2", "LOGICAL_AND", "LOGICAL_OR", "SELECT_V2", "BITWISE_XOR", "RIGHT_SHIFT"}
)
# Their results hold only elements of their first operand, or zeros, so they keep its quantisation.
MOVES = frozenset(
    {"RESHAPE", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER", "TILE", "BROADCAST_TO", "PAD"}
    | {"MIRROR_PAD", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR", "MAX_POOL_2D"}
)
CLIPS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}  # with their bounds

# The first version of each operator that computes in int8.
_INT8_VERSIONS = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "MEAN", "CONCATENATION", "PAD", "PADV2", "GATHER"), 2),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "LOGISTIC", "TANH", "SOFTMAX"), 2),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE", "TRANSPOSE", "RELU", "RELU6", "LEAKY_RELU"), 2),
    **dict.fromkeys(("DEQUANTIZE", "BATCH_MATMUL", "GELU", "MIRROR_PAD"), 2),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), 2),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "BROADCAST_TO"), 3),
    "FULLY_CONNECTED": 4,
}


def version(node: Node) -> int:
    """Return the version to state, by which an old runtime refuses an option that it would miss."""
    op, attrs = node.op, node.attrs
    first, second = node.input(0), node.input(1)
    assert first is not None
    dilations = attrs.get("dilation_h_factor", 1), attrs.get("dilation_w_factor", 1)
    is_grouped = bool(second and (first.shape or ())[-1:] != (second.shape or ())[-1:])
    needs = [
        (first.dtype == "int8", _INT8_VERSIONS.get(op, 1)),
        (op == "BROADCAST_TO", 2),
        (op == "CONV_2D" and is_grouped, 6),
        (op == "DEPTHWISE_CONV_2D" and dilations != (1, 1), 2),
        (op == "DEQUANTIZE" and first.dtype == "float16", 3),
        (op == "DEQUANTIZE" and "axis" in (first.quant or {}), 5),
        (op == "FULLY_CONNECTED" and attrs.get("keep_num_dims"), 5),
        (op == "FULLY_CONNECTED" and node.input(2) is None, 6),
        (op == "TRANSPOSE_CONV", 3),
        (attrs.get("half_pixel_centers") or attrs.get("align_corners"), 3),
    ]
    return max((number for is_needed, number in needs if is_needed), default=1)
