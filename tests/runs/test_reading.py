"""Reading whole models from a bucket: many requests at once, and every tensor checked."""

import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import zooport
from tests.support.onnx_models import parse
from tests.support.round_trips import round_trips
from zooport_codecs.formats.containers.cutting import join
from zooport_codecs.formats.output import BUCKET_THREADS, MOST_BYTES_AHEAD, read_ahead
from zooport_codecs.graph import ArrayTensor, derived
from zooport_codecs.graph.tensor import BLOCK_BYTES

pytestmark = pytest.mark.usefixtures("in_process")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the gate reads threads' states")

READERS = {
    "save": lambda url, name, out: zooport.open_store(url).load(name).save(out),
    "session": lambda url, name, out: zooport.open_store(url).load(name).session(),
    "weights": lambda url, name, out: zooport.open_store(url).load(name).weights.numpy(),
    "export": lambda url, name, out: zooport.export(url, out, name),
}


def noise(seed, size=512):
    return np.random.default_rng(seed).random(size, np.float32)


@on_linux
@pytest.mark.parametrize("reader", READERS)
def test_96_tensors_take_three_round_trips(reader, store, tmp_path):
    weights = {f"w{index}": noise(index) for index in range(96)}
    text = f"g (float[512] x) => (float[512] y) {{ y = Sum(x, {', '.join(weights)}) }}"
    onnx.save(parse(text, **weights), tmp_path / "m.onnx")
    zooport.convert(tmp_path / "m.onnx", store, passes="none")
    with round_trips() as rounds:
        READERS[reader](f"gated://{store}", "m.onnx", tmp_path / "out")
    assert rounds[-3:] == [32, 32, 32]
    assert len(rounds) <= 3 + 6


@on_linux
@pytest.mark.parametrize("reader", ["save", "weights", "export"])
def test_the_files_of_a_bundle_and_the_pieces_of_a_file_come_together(reader, store, tmp_path):
    (tmp_path / "repo").mkdir()
    for index in range(16):
        (tmp_path / "repo" / f"{index}.dat").write_bytes(noise(index).tobytes())
    (tmp_path / "repo" / "engine").write_bytes(noise(99, 1_500_000).tobytes())
    zooport.convert(tmp_path / "repo", store, bundle=".")
    with round_trips() as rounds:
        READERS[reader](f"gated://{store}", "repo", tmp_path / "out")
    assert rounds[-1] == len(list(store.glob("weights.zarr/*/c.*"))) > 18


def test_reading_ahead_holds_a_bounded_number_of_bytes():
    ordered = []

    def pieces():
        for index in range(100):
            ordered.append(index)
            yield derived.deferred("uint8", [BLOCK_BYTES], lambda: np.zeros(BLOCK_BYTES, "u1"))

    with read_ahead({"file": pieces()}, BUCKET_THREADS) as contents:
        next(block for block in next(contents)[1] if len(block))
    assert len(ordered) == MOST_BYTES_AHEAD // BLOCK_BYTES + 1


def test_a_bulk_read_gives_what_single_reads_do(tmp_path):
    weights = {
        "large": noise(0, (3, 400_000)),
        "half": noise(1, (40, 50)).astype(ml_dtypes.bfloat16),
        "scalar": np.array(3),
        "empty": np.zeros((0, 4), np.float32),
        "words": np.array([b"cat", b"dog"], object),
    }
    text = "g (float x) => (float y) { y = Identity(x) }"
    onnx.save(parse(text, **weights), tmp_path / "m.onnx")
    store = f"memory://{tmp_path.name}"
    zooport.convert(tmp_path / "m.onnx", store, passes="none")
    stored = zooport.open_store(store).load("m.onnx").weights
    arrays = stored.numpy()
    assert arrays.keys() == weights.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, weights[name], strict=True)
        assert array.flags.writeable
    assert list(stored.numpy(["half"])) == ["half"]
    with pytest.raises(KeyError):
        stored.numpy(["absent"])


@pytest.mark.parametrize("reader", ["save", "weights"])
def test_swapped_chunks_are_noticed(reader, store, tmp_path):
    save_file({"w": noise(0, (4, 500_000))}, tmp_path / "m.safetensors")
    zooport.convert(tmp_path / "m.safetensors", store)
    first, second = store.glob("weights.zarr/*/c.*")
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    with pytest.raises(zooport.DamageError, match="its address"):
        READERS[reader](store, "m.safetensors", tmp_path / "out")


def test_any_range_of_joined_pieces_can_be_read():
    joined = join([ArrayTensor.of_bytes(piece) for piece in (b"abc", b"", b"d", b"efg")])
    assert b"".join(block.tobytes() for block in joined.blocks()) == b"abcdefg"
    for start in range(8):
        for stop in range(start, 8):
            assert joined.read(start, stop).tobytes() == b"abcdefg"[start:stop]
