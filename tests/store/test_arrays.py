"""Arrays are plain Zarr, which other libraries read bit for bit."""

import json

import numpy as np
import pytest
import tensorstore
import zarr
from hypothesis import given
from hypothesis import strategies as st

from zooport.catalog import Weight
from zooport_codecs.errors import DamageError, ZooportError
from zooport_codecs.formats.output import write_file
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.graph import ArrayTensor, derived, dtypes
from zooport_codecs.storage import Location
from zooport_codecs.store import chunks, layout, snapshot
from zooport_codecs.store.array_writer import ArrayWriter
from zooport_codecs.store.arrays import StoredTensor


@pytest.fixture
def folder(store, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 512)
    folder = Location.of(store).open()
    layout.create(folder)
    return folder


def random_tensor(dtype, shape):
    carrier = dtypes.lookup(dtype).carrier
    bits = np.random.default_rng(0).integers(0, 256, (*shape, carrier.itemsize), np.uint8)
    return ArrayTensor(bits.view(carrier).reshape(shape), dtype)


def stored(folder, tensor):
    writer = ArrayWriter(folder)
    (address,) = writer.write([tensor])
    writer.commit()
    return StoredTensor(folder, address, tensor.dtype, tensor.shape)


@pytest.mark.parametrize("dtype", dtypes.DTYPES)
def test_zarr_and_tensorstore_read_every_dtype(dtype, folder, store):
    tensor = random_tensor(dtype, (3, 11, 50))
    array = stored(folder, tensor)
    assert array.grid.count > 1
    assert array.address == tensor.digest()
    theirs = zarr.open_group(store / "weights.zarr", mode="r")[array.address]
    assert theirs.attrs["dtype"] == dtype
    assert theirs[...].tobytes() == array.tobytes() == tensor.tobytes()
    spec = {"driver": "zarr3", "kvstore": f"file://{store}/weights.zarr/{array.address}/"}
    assert tensorstore.open(spec).result().read().result().tobytes() == tensor.tobytes()


def test_chunks_of_zeros_are_written_too(folder, store):
    array = stored(folder, ArrayTensor(np.zeros(1000, np.float32)))
    assert len(list((store / "weights.zarr" / array.address).glob("c.*"))) == array.grid.count == 8


def test_the_metadata_is_what_zarr_would_write(folder, store):
    array = stored(folder, random_tensor("float32", (40, 10)))
    path = store / "weights.zarr" / array.address
    theirs = json.loads(json.dumps(zarr.open_array(path).metadata.to_dict()))
    ours = json.loads((path / "zarr.json").read_text())
    assert ours == {key: theirs[key] for key in ours}


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=3), st.sampled_from(["int8", "float64"]))
def test_chunks_cover_an_array_in_order_and_stay_under_the_limit(shape, dtype):
    grid = chunks.Grid(dtype, [2, *shape[:-1], shape[-1] * (1 if len(shape) > 2 else 700)])
    assert np.prod(grid.chunk_shape) * grid.carrier.itemsize <= layout.CHUNK_BYTES
    assert grid.span(grid.count - 1)[1] == np.prod(grid.shape)
    for index in range(min(grid.count - 1, 20)):
        start, stop = grid.span(index)
        assert stop == grid.span(index + 1)[0]
        assert grid.index_of(start) == grid.index_of(stop - 1) == index


@pytest.mark.parametrize("hold_bytes", [0, 1 << 20])
def test_the_bytes_written_are_the_bytes_hashed(folder, monkeypatch, hold_bytes):
    monkeypatch.setattr(snapshot, "HOLD_BYTES", hold_bytes)
    rng = np.random.default_rng(0)
    fickle = derived.by_rows("float64", [300], lambda i, j: rng.normal(size=j - i), slab_bytes=256)
    stored(folder, fickle).verify()


def test_a_file_that_changes_between_hashing_and_writing_is_refused(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "REREAD_BYTES", 0)
    path = tmp_path / "weights"
    path.write_bytes(bytes(range(256)) * 8)
    tensor = SourceFile("weights", path, 2048).tensor("float32", [512], 0)
    assert stored(folder, tensor).tobytes() == path.read_bytes()

    path.write_bytes(bytes(2048))
    # The store is asked for the array between the two readings.
    monkeypatch.setattr(
        StoredTensor, "stored_bytes", lambda _: path.write_bytes(b"1" * 2048) and None
    )
    before = set(folder.keys())
    with pytest.raises(ZooportError, match="changed while"):
        stored(folder, tensor)
    assert set(folder.keys()) == before


def test_an_array_is_not_there_until_it_is_committed(folder):
    tensor = random_tensor("float32", (500,))
    first, second = ArrayWriter(folder), ArrayWriter(folder)
    first.write([tensor, ArrayTensor(tensor.numpy())])
    second.write([tensor])
    assert first.written_bytes == second.written_bytes > 0
    second.commit()
    third = ArrayWriter(folder)
    third.write([tensor])
    assert (third.written_bytes, third.stored_bytes) == (0, first.stored_bytes)


@pytest.mark.parametrize("damage", ["missing", "flipped", "empty"])
def test_a_bad_chunk_is_an_error_and_never_zeros(damage, folder, store):
    tensor = random_tensor("bfloat16", (40, 30))
    weight = Weight(array := stored(folder, tensor))
    path = store / "weights.zarr" / array.address / "c.4.0"
    data = bytearray(path.read_bytes())
    data[40] ^= 1
    path.unlink() if damage == "missing" else path.write_bytes(data if damage == "flipped" else b"")

    # A slice reads only the chunks that it needs.
    assert weight[1:9, ::2].tobytes() == tensor.numpy()[1:9, ::2].tobytes()
    assert weight.dask()[:8].compute(scheduler="sync").tobytes() == tensor.numpy()[:8].tobytes()
    with pytest.raises(DamageError, match=r"c\.4\.0"):
        weight.numpy()
    for read in (lambda: weight[-1], lambda: weight.zarr()[...]):
        with pytest.raises((DamageError, ValueError)):
            read()


def swap_chunks(store, array, first=1, second=2):
    a, b = (store / array.chunk_key(index) for index in (first, second))
    data = a.read_bytes()
    a.write_bytes(b.read_bytes())
    b.write_bytes(data)


WHOLE_READS = {
    "numpy": lambda array, path: Weight(array).numpy(),
    "ellipsis": lambda array, path: Weight(array)[...],
    "slices": lambda array, path: Weight(array)[:, :],
    "zarr": lambda array, path: Weight(array).zarr()[...],
    "dask": lambda array, path: Weight(array).dask().compute(),
    "blocks": lambda array, path: list(array.blocks()),
    "backwards": lambda array, path: [array.read(*s).sum() for s in [*array.spans()][::-1]],
    "uneven runs": lambda array, path: [array.read(n, n + 300) for n in range(0, 2400, 300)],
    "threads": lambda array, path: write_file(path, [array], threads=4),
    "transposed": lambda array, path: write_file(path, [derived.transposed(array, [1, 0])]),
    "another store": lambda array, path: stored(Location.of(path).open(), array),
}


@pytest.mark.parametrize("how", WHOLE_READS)
@pytest.mark.parametrize("was_read_before", [False, True])
def test_swapped_chunks_fail_every_whole_read(how, was_read_before, folder, store, tmp_path):
    array = stored(folder, random_tensor("int32", (80, 30)))
    if was_read_before:
        WHOLE_READS[how](array, tmp_path / "before")
    swap_chunks(store, array)
    for again in ("first", "second"):
        with pytest.raises(DamageError, match="does not hold what its address says"):
            WHOLE_READS[how](array, tmp_path / again)


@pytest.mark.parametrize("how", ["numpy", "blocks", "threads"])
def test_checking_reads_no_chunk_twice(how, folder, tmp_path, monkeypatch):
    array = stored(folder, random_tensor("int32", (80, 30)))
    keys, read = [], folder.read

    def counting(key):
        keys.append(key)
        return read(key)

    monkeypatch.setattr(folder, "read", counting)
    WHOLE_READS[how](array, tmp_path / "out")
    assert len(keys) == array.grid.count == 20


def test_a_mark_without_its_chunks_is_not_trusted(folder, store):
    tensor = random_tensor("float32", (500,))
    (store / stored(folder, tensor).chunk_key(2)).unlink()
    stored(folder, tensor).verify()


@pytest.mark.parametrize("other_writer_won", [True, False])
def test_a_file_that_another_writer_has_written_is_done(other_writer_won, no_waiting, monkeypatch):
    """GCS answers 429 to a second write to one name within a second."""
    folder = Location.of(f"memory://throttled-{other_writer_won}").open()
    write = folder._write

    def throttled(key, data):
        write(key, data if other_writer_won else b"damaged")
        raise OSError("429: the object exceeded the rate limit for mutations")

    monkeypatch.setattr(folder, "_write", throttled)
    tensor = random_tensor("float32", (500,))
    if other_writer_won:
        layout.create(folder)
        assert stored(folder, tensor).tobytes() == tensor.tobytes()
    else:
        with pytest.raises(ZooportError, match="429"):
            stored(folder, tensor)
