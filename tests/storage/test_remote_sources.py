"""Remote sources are read by range: the right bytes, few of them, and all of one state."""

import os
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

import zooport
from zooport_codecs.errors import StorageError
from zooport_codecs.formats import Source
from zooport_codecs.formats.source import RemoteFile, SourceChangedError
from zooport_codecs.storage import Location, ranges
from zooport_codecs.storage.remote import RemoteFolder
from zooport_codecs.store import snapshot
from zooport_codecs.store.array_writer import ArrayWriter
from zooport_codecs.store.arrays import StoredTensor

MIB = 1 << 20
DATA = random.Random(0).randbytes(9 * MIB + 5)


@pytest.fixture
def folder():
    folder = Location.of(f"memory://{os.urandom(4).hex()}").open()
    folder.write("zoo/big", DATA)
    yield folder
    folder.map_io(folder.delete, folder.list())


@pytest.fixture
def fetched(monkeypatch):
    """The length of each read from a source."""
    sizes, read = [], RemoteFolder._read

    def counting(folder, key, start, stop):
        data = read(folder, key, start, stop)
        sizes.append(len(data))
        return data

    monkeypatch.setattr(RemoteFolder, "_read", counting)
    return sizes


def test_any_range_is_right_from_any_thread_with_a_tiny_cache(folder, monkeypatch):
    monkeypatch.setattr(ranges, "CACHE_BYTES", 3 * ranges.BLOCK_BYTES)
    file, rng = Source(folder, "zoo/big").main, random.Random(1)
    spans = [(len(DATA), 0), (len(DATA) - 7, 7), (0, len(DATA))]
    spans += [(start, 50_000) for start in range(0, 8 * MIB, 50_000)]
    for _ in range(200):
        size = rng.randrange(1 << rng.randrange(1, 24))
        spans.append((rng.randrange(len(DATA) - size), size))

    def is_right(span):
        return file.read(*span) == DATA[span[0] : sum(span)]

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, spans))


def test_recognising_a_file_is_one_small_read(folder, fetched):
    file = Source(folder, "zoo/big").main
    assert (file.head(4096), file.head(8)) == (DATA[:4096], DATA[:8])
    assert fetched == [4096]


def test_many_little_reads_are_few_requests(folder, fetched):
    file = Source(folder, "zoo/big").main
    for start in range(0, len(DATA) - 1000, 1000):
        assert file.read(start, 1000) == DATA[start : start + 1000]
    assert len(fetched) <= 7
    assert sum(fetched) <= len(DATA)


def test_a_small_file_is_fetched_once_for_all_purposes(folder, fetched, tmp_path):
    folder.write("zoo/small", DATA[:MIB])
    file = Source(folder, "zoo/small", tmp_path).main
    assert folder.map_io(lambda at: file.read(at, 1)[0], range(50)) == tuple(DATA[:50])
    assert file.digest() == Source.at(file.path).main.digest()
    assert fetched == [MIB]


def test_a_read_that_failed_is_not_remembered(folder, monkeypatch, no_waiting):
    file = Source(folder, "zoo/big").main
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(RemoteFolder, "_read", None)
        file.read(10, 10)
    assert file.read(10, 10) == DATA[10:20]


def test_the_local_path_brings_the_side_files_and_then_serves_all_reads(folder, tmp_path):
    for name in ("data/side", "foreign"):
        folder.write(f"zoo/{name}", name.encode())
    source = Source(folder, "zoo/big", tmp_path)
    digest, side = source.main.digest(), source.open("data/side")
    source.open("foreign")
    source.discard("foreign")
    assert not list(tmp_path.iterdir())

    assert source.local_path().read_bytes() == DATA
    assert (tmp_path / "data" / "side").read_bytes() == b"data/side"
    assert not (tmp_path / "foreign").exists()
    folder.map_io(folder.delete, folder.list())
    assert (source.main.read(MIB, 9), side.head(4)) == (DATA[MIB : MIB + 9], b"data")
    assert source.main.digest() == digest


@pytest.mark.parametrize("change", ["replaced", "shortened", "deleted"])
def test_two_states_of_a_file_never_pass_for_one(change, folder, tmp_path):
    source = Source(folder, "zoo/big", tmp_path)
    source.main.read(0, 10)
    if change == "deleted":
        folder.delete("zoo/big")
    else:
        folder.write("zoo/big", bytes(len(DATA) if change == "replaced" else MIB))
    for act in (source.local_path, source.check_unchanged):
        with pytest.raises(SourceChangedError, match="big changed"):
            act()


def test_a_file_that_was_replaced_and_put_back_has_changed(folder, monkeypatch):
    """On S3 it has its old ETag again, and only a later time."""
    source = Source(folder, "zoo/big")
    source.main.read(0, 10)
    entry = folder.stat("zoo/big")
    monkeypatch.setattr(folder, "stat", lambda key: entry._replace(modified=entry.modified + 1))
    with pytest.raises(SourceChangedError):
        source.check_unchanged()


@pytest.mark.parametrize(
    ("hold", "spool", "fetches", "spooled"), [(16, 16, 1, 0), (1, 16, 1, 1), (1, 8, 2, 0)]
)
def test_a_tensor_is_fetched_twice_only_if_it_fits_nowhere(
    hold, spool, fetches, spooled, folder, fetched, tmp_path, monkeypatch
):
    monkeypatch.setattr(snapshot, "REREAD_BYTES", 0)
    monkeypatch.setattr(snapshot, "HOLD_BYTES", hold * MIB)
    monkeypatch.setattr(snapshot, "SPOOL_BYTES", spool * MIB)
    spools, temporary = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: spools.append(1) or temporary())
    tensor = Source(folder, "zoo/big").main.tensor("int32", [9 * MIB // 4], 5)
    store = Location.of(tmp_path).open()
    (address,) = ArrayWriter(store).write([tensor])
    assert (sum(fetched), len(spools)) == (fetches * tensor.nbytes, spooled)
    assert StoredTensor(store, address, tensor.dtype, tensor.shape).tobytes() == DATA[5:]


@pytest.mark.parametrize(
    "server", [pytest.param("seaweedfs", marks=pytest.mark.slow)], indirect=True
)
def test_a_checkpoint_costs_its_digest_and_its_weights_and_no_copy(
    bucket, proxy, in_process, monkeypatch
):
    rng = np.random.default_rng(0)
    weights = {f"{layer}.weight": rng.random((1500, 1000), np.float32) for layer in range(8)}
    weights |= {f"{layer}.bias": rng.random(1500, np.float32) for layer in range(8)}
    content = safetensors.numpy.save(weights)
    bucket.open().write("zoo/m.safetensors", content)
    monkeypatch.setattr(RemoteFile, "_copy", None)
    options = dict.fromkeys(("source_options", "store_options"), proxy.server.options)
    assert zooport.convert(f"{bucket.url}/zoo", f"{bucket.url}/store", **options).ok
    sent = sum(size for request, size in proxy.bytes_sent.items() if "/zoo/m." in request)
    assert sent < 2.05 * len(content)
    stored = zooport.open_store(f"{bucket.url}/store", bucket.options).load("m.safetensors")
    for name, array in weights.items():
        np.testing.assert_array_equal(stored.weights[name].numpy(), array)
