"""FakeQuantize, and weights that are stored narrow."""

import numpy as np
import onnx
import pytest

from tests.support.openvino_cases import Packed, assert_agrees, case, weights
from tests.support.openvino_models import needs_openvino
from tests.support.tflite_cases import X, op_counts, session

pytestmark = needs_openvino

IMAGE = X((1, 4, 6, 6))
WINDOW = {"strides": (1, 1), "pads_begin": (0, 0), "pads_end": (0, 0), "dilations": (1, 1)}


def quantised(x, low, high, levels=256, out=None):
    return case("FakeQuantize", x, low, high, *(out or (low, high)), levels=levels)


def decompressed(stored, scale, zero=None):
    numbers = case("Convert", stored, destination_type="f32")
    if zero is not None:
        numbers = case("Subtract", numbers, case("Convert", zero, destination_type="f32"))
    return case("Multiply", numbers, scale)


def matmul(matrix, transposed=True):
    return case("MatMul", X((3, 32)), matrix, transpose_a=False, transpose_b=transposed)


@pytest.mark.parametrize(
    ("layer", "is_qdq"),
    [
        (quantised(IMAGE, 0.0, 2.55), True),
        (quantised(IMAGE, -1.28, 1.27, out=(0.0, 255.0)), True),
        (quantised(IMAGE, -1.27, 1.27, levels=255), True),
        (quantised(IMAGE, 0.0, 1.5, levels=16), True),
        (case("Abs", quantised(IMAGE, 0.0, 2.0, levels=1024)), True),
        (quantised(IMAGE, -1.0, 1.3), False),  # 0 lies between two levels
        (quantised(IMAGE, 0.0, weights(1, 4, 1, 1, low=1, high=2)), False),
        (quantised(IMAGE, X((), low=-2, high=-1), 1.0), False),
    ],
)
def test_fake_quantize_is_qdq_where_that_is_exact(layer, is_qdq):
    assert op_counts(assert_agrees(layer))["QuantizeLinear"] == is_qdq


@pytest.mark.parametrize(
    ("layer", "bits"),
    [
        (matmul(decompressed(Packed("i8", (6, 32)), weights(6, 1))), 8),
        (matmul(decompressed(Packed("i8", (32, 6)), weights(1, 6)), transposed=False), 8),
        (matmul(decompressed(Packed("u8", (6, 32)), 0.1, Packed("u8", (6, 1)))), 8),
        (matmul(decompressed(Packed("i4", (6, 32)), weights(6, 1), np.float32(-2))), 4),
        *(
            (matmul(case("Reshape", groups, [6, 32], special_zero=False)), 4)
            for groups in [
                decompressed(Packed("u4", (6, 2, 16)), weights(6, 2, 1), Packed("u4", (6, 2, 1))),
                decompressed(Packed("i4", (6, 2, 16)), weights(6, 2, 1)),
            ]
        ),
        (
            case(
                "GroupConvolution",
                IMAGE,
                decompressed(Packed("i8", (2, 3, 2, 3, 3)), weights(2, 3, 1, 1, 1)),
                **WINDOW,
            ),
            8,
        ),
    ],
)
def test_compressed_weights_stay_narrow_behind_a_dequantize(layer, bits):
    proto = assert_agrees(layer)
    [node] = (node for node in proto.graph.node if node.op_type == "DequantizeLinear")
    [stored] = (tensor for tensor in proto.graph.initializer if tensor.name == node.input[0])
    assert len(stored.raw_data) * 8 == np.prod(stored.dims) * bits
    assert len(proto.graph.node) == 3  # with the layer and the output's Identity


@pytest.mark.parametrize(
    "matrix",
    [
        decompressed(Packed("i8", (6, 32)), weights(6, 1), weights(6, 1)),
        decompressed(Packed("u4", (6, 32)), weights(6, 32)),
        *(decompressed(Packed(kind, (6, 32)), 0.5) for kind in ("nf4", "u2", "f4e2m1", "u1")),
        case("Convert", weights(6, 32, dtype="float16"), destination_type="f32"),
    ],
)
def test_other_stored_weights_keep_their_numbers(matrix):
    assert_agrees(case("Add", X((6, 32)), matrix))


def test_float16_weights_are_transposed_as_they_are_stored():
    matrix = case("Convert", weights(6, 32, dtype="float16"), destination_type="f32")
    for layer in (
        case("MatMul", X((2, 32)), case("Transpose", case("Unsqueeze", matrix, [-3]), [0, 2, 1])),
        case("MatMul", X((2, 32)), matrix, transpose_a=False, transpose_b=True),
    ):
        proto = assert_agrees(layer)
        assert op_counts(proto)["Transpose"] == 0
        assert [tensor.data_type for tensor in proto.graph.initializer] == [
            onnx.TensorProto.FLOAT16
        ]


def test_onnx_runtime_fuses_a_quantised_convolution(tmp_path):
    filters = decompressed(Packed("i8", (3, 4, 3, 3)), weights(3, 1, 1, 1, low=1e-3, high=2e-3))
    layer = case("Convolution", quantised(IMAGE, -2.56, 2.54), filters, **WINDOW)
    layer = quantised(case("ReLU", case("Add", layer, weights(1, 3, 1, 1))), 0.0, 2.55)
    proto = assert_agrees(layer.within(0.01))  # one step
    session(proto, optimised=True, saved_as=tmp_path / "fused.onnx")
    assert op_counts(onnx.load(tmp_path / "fused.onnx"))["QLinearConv"] == 1
