"""The frames that we build ourselves, against Blosc's own decoder and encoder."""

import numpy as np
import pytest
import tensorstore
from hypothesis import given
from hypothesis import strategies as st
from numcodecs import blosc as library

from zooport_codecs.graph import ArrayTensor
from zooport_codecs.storage import Location
from zooport_codecs.store import blosc
from zooport_codecs.store.array_writer import ArrayWriter


def frame(flat):
    return b"".join(blosc.compress(flat, floats=True))


def sample(kind, dtype, size):
    rng = np.random.default_rng(size)
    weights = rng.normal(0, 0.02, size).astype(dtype)
    if kind == "noise":
        return np.frombuffer(rng.bytes(weights.nbytes), dtype)
    if kind == "sparse":
        weights[rng.random(size) < 0.9] = 0
    if kind == "mask":
        weights[:] = np.where(np.arange(size) % 1024 < np.arange(size) // 1024, 0, -np.inf)
    if kind == "padded":
        weights[size // 3 :] = 0
    if kind == "repeated heads":
        heads = np.resize(weights, (size // 512 + 1, 128))
        return np.repeat(heads, 4, axis=0).ravel()[:size]
    if kind == "tiled rows":
        return np.resize(weights[: 16 * 768], size)
    return weights


KINDS = ["weights", "noise", "sparse", "mask", "padded", "repeated heads", "tiled rows"]


@given(
    st.sampled_from(KINDS),
    st.sampled_from(["float16", "float32"]),
    st.integers(1, 3000),
    st.sampled_from([1024, 1100, 4096, 1 << 20]),
)
def test_blosc_decodes_any_length(kind, dtype, size, block_bytes):
    flat = sample(kind, dtype, size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(blosc.BLOSC, "blocksize", block_bytes)
        assert library.decompress(frame(flat)) == flat.tobytes()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_frames_are_about_as_small_as_those_of_blosc(kind, dtype):
    flat = sample(kind, dtype, 1_000_003)
    theirs = library.compress(flat, b"zstd", 1, library.SHUFFLE, 1 << 20, flat.itemsize)
    assert library.decompress(frame(flat)) == flat.tobytes()
    assert len(frame(flat)) <= len(theirs) + 0.03 * flat.nbytes


@pytest.mark.parametrize("kind", ["weights", "noise"])
def test_tensorstore_reads_several_blocks_and_a_short_one(kind, store):
    flat = sample(kind, "float32", 1_000_003)
    writer = ArrayWriter(Location.of(store).open())
    (address,) = writer.write([ArrayTensor(flat)])
    writer.commit()
    spec = {"driver": "zarr3", "kvstore": f"file://{store}/weights.zarr/{address}/"}
    assert tensorstore.open(spec).result().read().result().tobytes() == flat.tobytes()
