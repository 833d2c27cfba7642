"""Weights that are stored narrow or sparse, and operators that LiteRT runs only in company."""

import math
import struct

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as tfl
from ai_edge_litert.interpreter import OpResolverType

from tests.support.tflite_cases import (
    Model,
    T,
    X,
    assert_agrees,
    assert_close,
    op_counts,
    session,
    translate,
)
from tests.support.tflite_models import pack, quant, weights
from tests.support.zoos import cli_json
from zooport.translate.tflite_to_onnx import TABLE


def stored_types(proto, size):
    tensors = [tensor for tensor in proto.graph.initializer if math.prod(tensor.dims) == size]
    return [onnx.TensorProto.DataType.Name(tensor.data_type) for tensor in tensors]


def test_float16_weights_stay_narrow_and_are_transposed_as_constants():
    m = Model()
    kernel = m.add("DEQUANTIZE", weights(5, 2, 2, 3).astype(np.float16), out="float32")
    m.returns(m.add("CONV_2D", X((1, 4, 4, 3)), kernel, weights(5), strideW=1, strideH=1))
    proto, _ = assert_agrees(m)
    assert stored_types(proto, 60) == ["FLOAT16"]
    assert op_counts(proto)["Transpose"] == 2


def sparse(m, matrix, block):
    """Add `matrix` as rows of blocks of the shape `block`, without the blocks of zeros."""
    rows, columns = np.array(matrix.shape) // block
    blocks = matrix.reshape(rows, block[0], columns, block[1]).swapaxes(1, 2)
    is_kept = blocks.any(axis=(2, 3))
    kind = tfl.SparseIndexVector.Int32Vector
    segments = tfl.Int32VectorT([0, *np.cumsum(is_kept.sum(axis=1))])
    indices = tfl.Int32VectorT(np.nonzero(is_kept)[1].tolist())
    blocked = [axis for axis in (0, 1) if block[axis] > 1]
    levels = [
        tfl.DimensionMetadataT(denseSize=rows),
        tfl.DimensionMetadataT(tfl.DimensionType.SPARSE_CSR, 0, kind, segments, kind, indices),
        *(tfl.DimensionMetadataT(denseSize=block[axis]) for axis in blocked),
    ]
    sparsity = tfl.SparsityParametersT(list(range(len(levels))), blocked, levels)
    return T(m.tensor(matrix.shape, buffer=m.buffer(blocks[is_kept].tobytes()), sparsity=sparsity))


@pytest.mark.parametrize("block", [(1, 1), (1, 4), (2, 2)])
@pytest.mark.parametrize("is_densified", [False, True])
def test_sparse_weights(block, is_densified):
    is_kept = np.kron(weights(4 // block[0], 8 // block[1], seed=1) > 0, np.ones(block, bool))
    m, matrix = Model(), weights(4, 8) * is_kept
    operand = sparse(m, matrix, block)
    if is_densified:
        operand = m.add("DENSIFY", operand, shape=matrix.shape)
    m.returns(m.add("FULLY_CONNECTED", X((3, 8)), operand, None, shape=[3, 4]))
    (x,) = m.feeds(0)
    (result,) = session(translate(m)[0]).run(None, {f"t{m.graph.inputs[0]}": x})
    assert_close(result, x @ matrix.T)


def int4(m, shape, quantization):
    numbers = np.random.default_rng(0).integers(-7, 8, shape, np.int8).ravel()
    packed = (numbers[::2] & 15) | (numbers[1::2] << 4)
    return T(m.tensor(shape, "int4", buffer=m.buffer(packed.tobytes()), quantization=quantization))


@pytest.mark.parametrize("keeps_axes", [False, True])
@pytest.mark.parametrize("is_blockwise", [False, True])
def test_int4_weights_stay_narrow(is_blockwise, keeps_axes, tmp_path, in_process):
    m, quantization = Model(), quant(np.linspace(0.1, 0.2, 8))
    if is_blockwise:
        scales = m.const(np.linspace(0.1, 0.2, 16, dtype=np.float16).reshape(8, 2))
        quantization = tfl.QuantizationParametersT(
            detailsType=tfl.QuantizationDetails.BlockwiseQuantization,
            details=tfl.BlockwiseQuantizationT(scales, -1, 32),
        )
    m.kernels = OpResolverType.AUTO
    matrix = int4(m, [8, 64], quantization)
    m.returns(m.add("FULLY_CONNECTED", X((1, 3, 64)), matrix, None, keepNumDims=keeps_axes))
    proto, journal = assert_agrees(m, tolerance=0.02)
    assert stored_types(proto, 8 * 64) == ["INT4"]
    assert any("LiteRT rounds their inputs" in warning for warning in journal.warnings)
    (tmp_path / "net.tflite").write_bytes(pack(m.model))
    [result] = cli_json("convert", tmp_path / "net.tflite", tmp_path / "store", "--to=onnx")[
        "models"
    ]
    assert result["verification"] == "passed"


def test_int4_embeddings():
    m = Model()
    table = int4(m, [5, 6], quant(np.linspace(0.1, 0.2, 5)))
    m.returns(m.add("EMBEDDING_LOOKUP", X((7,), "int32", 0, 5), table, out="float32"))
    assert_agrees(m)


def test_int4_weights_in_an_integer_convolution():
    m, scales = Model(), np.linspace(0.01, 0.02, 4)
    kernel = int4(m, [4, 2, 2, 3], quant(scales))
    bias = T(m.const(np.int32([5, -9, 70, 0]), quantization=quant(scales * 0.03)))
    x = X((1, 4, 4, 3), "int8", q=(0.03, 4))
    m.returns(m.add("CONV_2D", x, kernel, bias, strideW=1, strideH=1, q=(0.02, -3)))
    assert_agrees(m)


@pytest.mark.parametrize("lengths", [[1, 8], [4, 16], [2, 4]])
def test_spectra(lengths):
    m = Model()
    spectrum = m.add("RFFT2D", X(((2, 3), 3, 8)), lengths, out="complex64")
    flat = m.add("RESHAPE", m.add("EXPAND_DIMS", spectrum, -1), [-1, lengths[1] // 2 + 1])
    m.returns(*(m.add(op, flat, out="float32") for op in ("COMPLEX_ABS", "REAL", "IMAG")))
    assert_agrees(m)


@pytest.mark.parametrize(("padding", "size"), [(1, (8, 9)), (2, (9, 10))])
def test_mediapipe_transposed_convolution(padding, size):
    m = Model()
    m.kernels = OpResolverType.AUTO  # only XNNPACK has MediaPipe's operators
    operands = X((1, 4, 3, 2)), weights(5, 3, 4, 2), weights(5)
    options = struct.pack("<3i", padding, 3, 2)
    m.returns(m.add("Convolution2DTransposeBias", *operands, custom=options, shape=[1, *size, 5]))
    assert_agrees(m)


def test_mediapipe_unpooling_puts_values_where_the_largest_were():
    m, options = Model(), struct.pack("<10i", 2, 3, 2, 3, 2, *[0] * 5)
    small, large = (2, 2, 3, 4), (2, 4, 9, 4)
    pooling = {"custom": options, "out": ["float32"] * 2, "shape": small}
    largest, places = m.add("MaxPoolingWithArgmax2D", X(large), **pooling)
    m.returns(m.add("MaxUnpooling2D", largest, places, custom=options, shape=large))
    (x,) = m.feeds(0)
    windows = x.reshape(2, 2, 2, 3, 3, 4)
    expected = np.where(windows == windows.max(axis=(2, 4), keepdims=True), windows, 0)
    assert_close(session(translate(m)[0]).run(None, {"t0": x})[0], expected.reshape(large))


@pytest.mark.parametrize("key", [key for key in TABLE.entries if key.startswith("CUSTOM:Flex")])
def test_tensorflow_operators(key):
    name = key.removeprefix("CUSTOM:")
    m, x = Model(), np.float32([0.1, 0.5, 0.9]) + (name == "FlexAcosh")
    m.returns(m.add(name, X((3,)), custom=b"", shape=[3]))
    expected = np.float32(list(map(getattr(math, name.removeprefix("Flex").lower()), x)))
    assert_close(session(translate(m)[0]).run(None, {"t0": x})[0], expected)


def test_strings_are_gathered():
    m = Model()
    m.returns(m.add("GATHER", X((3,), "string"), [2, 0], shape=[2]))
    (result,) = session(translate(m)[0]).run(None, {"t0": np.array(["a", "bc", "d"], object)})
    assert result.tolist() == ["d", "a"]


def test_random_numbers_keep_their_distribution():
    m, logits = Model(), np.log(np.float32([[0.1, 0.9]]))
    count = X((1,), "int32", value=[20_000])
    m.returns(
        m.add("RANDOM_UNIFORM", count, out="float32", shape=[-1]),
        m.add("RANDOM_STANDARD_NORMAL", [20_000], out="float32", shape=[20_000]),
        m.add("MULTINOMIAL", logits, 20_000, out="int64", shape=[1, 20_000]),
    )
    proto, journal = translate(m)
    ours = session(proto).run(None, {"t0": m.feeds(0)[0]})
    for got, wanted in zip(ours, m.run(m.feeds(0))[1][0], strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(
            [got.mean(), got.std()], [wanted.mean(), wanted.std()], atol=0.07
        )
    assert any("another generator" in warning for warning in journal.warnings)
