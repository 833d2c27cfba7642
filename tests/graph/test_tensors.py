import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from zooport_codecs.errors import ModelError
from zooport_codecs.graph import ArrayTensor, derived, dtypes, packing


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def tiny_slabs(monkeypatch):
    """So that small tensors are computed in many parts."""
    monkeypatch.setitem(derived.by_rows.__kwdefaults__, "slab_bytes", 64)
    monkeypatch.setattr(derived, "BLOCK_BYTES", 64)
    monkeypatch.setattr(derived, "TRANSPOSE_SLAB_BYTES", 256)


def assert_reads_as(tensor, expected):
    assert tensor.shape == expected.shape
    np.testing.assert_array_equal(tensor.numpy(), expected)
    flat = expected.ravel()
    for start in range(0, flat.size, 7):
        np.testing.assert_array_equal(
            tensor.read(start, min(start + 11, flat.size)), flat[start:][:11]
        )


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int2", "float4_e2m1fn", "float6_e2m3fn"])
@pytest.mark.parametrize("count", [0, 1, 7, 8, 29])
def test_narrow_types_are_packed_as_onnx_packs_them(rng, dtype, count):
    bits = rng.integers(0, 1 << dtypes.lookup(dtype).bits, count).astype(np.uint8)
    raw = numpy_helper.from_array(bits.view(getattr(ml_dtypes, dtype))).raw_data
    assert packing.packed(ArrayTensor(bits, dtype)).tobytes() == raw
    assert packing.unpacked(ArrayTensor.of_bytes(raw), dtype, [count]).tobytes() == bits.tobytes()


def test_single_bits_start_at_the_highest():
    bits = ArrayTensor(np.array([1, 0, 0, 0, 0, 0, 1, 1, 1], np.uint8), "uint1")
    assert packing.packed(bits).tobytes() == b"\x83\x80"


def test_int48_keeps_its_sign():
    values = np.array([-(2**47), -1, 0, 2**47 - 1])
    data = packing.packed(ArrayTensor(values, "int48")).tobytes()
    assert data == b"".join(int(v).to_bytes(6, "little", signed=True) for v in values)
    assert packing.unpacked(ArrayTensor.of_bytes(data), "int48", [4]).numpy().tolist() == [*values]


@given(st.sampled_from(["uint1", "int2", "int4", "float6_e3m2fn"]), st.data())
def test_any_run_of_a_packed_tensor_can_be_read(dtype, data):
    tensor = ArrayTensor(np.arange(53, dtype=np.uint8) * 7, dtype)
    whole = packing.packed(tensor).tobytes()
    start, stop = sorted(data.draw(st.tuples(*[st.integers(0, len(whole))] * 2)))
    assert packing.packed(tensor).read(start, stop).tobytes() == whole[start:stop]
    back = packing.unpacked(ArrayTensor.of_bytes(whole), dtype, [53])
    assert back.read(start, stop).tolist() == tensor.read(start, stop).tolist()


def test_the_wrong_number_of_bytes_is_refused():
    with pytest.raises(ModelError, match=r"float32\[3\] takes 12 bytes, but there are 8"):
        packing.unpacked(ArrayTensor.of_bytes(bytes(8)), "float32", [3])


def test_the_digest_tells_type_and_shape_apart_but_not_spellings():
    ones = np.ones(4, np.float32)
    same_bytes = [ones, ones.reshape(2, 2), ones.view(np.int32)]
    assert len({ArrayTensor(array).digest() for array in same_bytes}) == 3
    assert ArrayTensor(ones.astype(">f4")).digest() == ArrayTensor(ones).digest()
    assert ArrayTensor(np.uint8(2), "bool").digest() == ArrayTensor(np.True_).digest()


@pytest.mark.parametrize("perm", [(0, 2, 1), (1, 0, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1)])
def test_transposed(tiny_slabs, rng, perm):
    array = rng.normal(size=(9, 5, 7)).astype(np.float32)
    assert_reads_as(derived.transposed(ArrayTensor(array), perm), array.transpose(perm))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concatenated(tiny_slabs, rng, axis):
    parts = [np.moveaxis(rng.normal(size=(n, 3, 3)), 0, axis) for n in (4, 0, 1, 6)]
    joined = derived.concatenated([ArrayTensor(part) for part in parts], axis)
    assert_reads_as(joined, np.concatenate(parts, axis))


@pytest.mark.parametrize("shape", [(), (5,), (9, 1), (1, 5), (9, 5)])
def test_elementwise_broadcasts(tiny_slabs, rng, shape):
    a, b = rng.normal(size=(9, 5)), rng.normal(size=shape)
    product = derived.elementwise(np.multiply, "float32", ArrayTensor(a), ArrayTensor(b))
    assert_reads_as(product, (a * b).astype(np.float32))
