"""What every back end must do: first the operations of a Folder, then whole jobs."""

import random

import pytest

import zooport
from tests.support.zoos import (
    assert_computes,
    assert_sound,
    numbers,
    opened,
    save_convnet,
    statuses,
    visible_files,
)
from zooport_codecs.store.check import check
from zooport_codecs.store.leases import Lease, StoreBusyError

pytestmark = pytest.mark.usefixtures("in_process")

ODD_NAMES = ["a b", "café", "n#1", "n#2", "[x]", "100%", "%41", "why?", "q?x=1", "a+b", "*"]


def test_files_are_written_read_replaced_and_deleted(site):
    folder = site.open()
    folder.write("a/b", b"0123456789")
    folder.write("empty", b"")
    assert (folder.read("a/b"), folder.read("empty")) == (b"0123456789", b"")
    assert (folder.read("a/b", 2, 5), folder.read("a/b", 7)) == (b"234", b"789")
    assert folder.read("a/b", 0, 1000) == b"0123456789"
    before = folder.stat("a/b")
    assert before.size == 10
    assert before[:2] == folder.list()["a/b"][:2]

    folder.write("a/b", b"9876543210")
    assert folder.stat("a/b").fingerprint != before.fingerprint
    folder.delete("a/b")
    assert folder.list().keys() == {"empty"}


def test_what_is_missing(site):
    folder = site.open()
    folder.write("a/b", b"x")
    assert folder.stat("none") is folder.stat("a") is folder.read_if_present("none") is None
    assert not folder.list("none") and not folder.children("none")
    assert not folder.list("a/b")
    folder.delete("none")
    with pytest.raises(FileNotFoundError, match=f"{site.url}/none"):
        folder.read("none")


def test_listings_keep_to_their_folder_and_are_never_stale(site):
    folder = (site / "root").open()
    for key in ("a/1", "a/deep/2", "a/.git/3", "ab/4"):
        folder.write(key, b"x")
    site.open().write("rootless/5", b"x")
    assert folder.list("a").keys() == {"a/1", "a/deep/2", "a/.git/3"}
    assert folder.list(hidden=False).keys() == {"a/1", "a/deep/2", "ab/4"}
    assert (folder.children(), folder.children("a")) == ({"a", "ab"}, {"1", "deep", ".git"})

    other = site.open()
    other.write("root/ab/new", b"x")
    other.delete("root/ab/4")
    assert set(folder.keys("ab")) == {"ab/new"}


def test_odd_names_are_plain_text(site):
    folder = (site / "odd #[root]").open()
    keys = {f"{name}/{name}.bin" for name in ODD_NAMES}
    folder.map_io(lambda key: folder.write(key, key.encode()), keys)
    assert folder.list().keys() == keys
    assert folder.children() == set(ODD_NAMES)
    for name in ODD_NAMES:
        key = f"{name}/{name}.bin"
        assert folder.list(name).keys() == {key}
        assert folder.read(key) == key.encode()
        assert folder.stat(key).size == len(key.encode())
    folder.delete("*/*.bin")
    assert site.open().list().keys() == {f"odd #[root]/{key}" for key in keys - {"*/*.bin"}}


def test_a_file_of_several_ranges_and_chunks_comes_back_whole(site, tmp_path):
    data = random.Random(0).randbytes(9 << 20)
    (tmp_path / "big").write_bytes(data)
    (site / "zoo").open().move_in("big.bin", tmp_path / "big")
    assert not (tmp_path / "big").exists()
    assert convert(site / "zoo", site / "store", files=["*"]).ok
    assert export(site / "store", site / "out").ok
    assert (site / "out").open().read("big.bin") == data


def convert(source, store, **options):
    return zooport.convert(
        source.url, store.url, source_options=source.options, store_options=store.options, **options
    )


def export(store, dest, **options):
    return zooport.export(
        store.url, dest.url, store_options=store.options, dest_options=dest.options, **options
    )


def test_the_life_of_a_zoo(site, zoo, tmp_path):
    source, store, dest = (site / "zoo").upload(zoo), site / "store", site / "out"
    where = (store.url, store.options)
    assert statuses(convert(source, store)) == {"a.onnx": "converted", "vision/b.onnx": "converted"}
    assert set(statuses(convert(source, store)).values()) == {"unchanged"}
    zooport.tag(store.url, "prod", store_options=store.options)

    # Only the external data changes, and every file is uploaded again.
    save_convnet(zoo / "vision" / "b.onnx", seed=2, head_seed=7, external=True)
    changed = convert(source.upload(zoo), store)
    assert statuses(changed) == {"a.onnx": "unchanged", "vision/b.onnx": "converted"}
    assert set(statuses(export(store, dest)).values()) == {"exported"}
    assert set(statuses(export(store, dest)).values()) == {"unchanged"}
    assert_computes(dest.download(tmp_path / "new") / "vision" / "b.onnx", 2, 7)
    assert statuses(export(store, dest, tag="prod"))["vision/b.onnx"] == "exported"
    assert_computes(dest.download(tmp_path / "prod") / "vision" / "b.onnx", 2)

    zooport.rollback(store.url, "vision/b.onnx", store_options=store.options)
    assert zooport.gc(store.url, keep_last=1, store_options=store.options).arrays == 1
    assert numbers(*where) == {"a.onnx": [1], "vision/b.onnx": [1, 3]}
    assert_sound(*where)

    folder = store.open()
    folder.delete(min(key for key in folder.keys("weights.zarr") if not key.endswith(".json")))
    assert len(check(opened(*where)).problems) == 1
    assert convert(source, store, force=True).ok
    assert_sound(*where)


def test_models_with_odd_names(site, tmp_path):
    name = "été #1 [50%] why?/net #2 [%41]?.onnx"
    save_convnet(tmp_path / "zoo" / name, seed=3, external=True)
    source, store = (site / "zoo").upload(tmp_path / "zoo"), site / "store"
    assert statuses(convert(source, store)) == {name: "converted"}
    assert statuses(convert(source, store)) == {name: "unchanged"}
    assert export(store, site / "out").ok
    assert_computes((site / "out").download(tmp_path / "out") / name, 3)


def test_one_file_or_a_glob_as_source(site, zoo):
    source = (site / "zoo").upload(zoo)
    assert statuses(convert(source / "vision/b.onnx", site / "one")) == {"b.onnx": "converted"}
    assert statuses(convert(source / "vision/b.onnx", site / "one")) == {"b.onnx": "unchanged"}
    assert statuses(convert(source / "?.onnx", site / "two")) == {"a.onnx": "converted"}


def test_a_local_store_is_pushed_and_fetched(site, zoo, store, tmp_path):
    assert zooport.convert(zoo, store).ok
    for status in ("converted", "unchanged"):
        pushed = zooport.convert(store, site.url, store_options=site.options)
        assert statuses(pushed) == {"a.onnx": status, "vision/b.onnx": status}
    assert zooport.export(site.url, tmp_path / "out", store_options=site.options).ok
    assert "a.onnx" in visible_files(tmp_path / "out")
    assert_computes(tmp_path / "out" / "vision" / "b.onnx", 2)
    models = zooport.open_store(site.url, site.options)
    for weight in models.load("a.onnx").weights.values():
        assert weight.zarr()[...].tobytes() == weight.numpy().tobytes()


def test_leases_keep_the_collector_away_from_writers(site):
    with Lease(site.open(), "write") as lease, Lease(site.open(), "write"):
        assert lease.storage_time > 0
        with pytest.raises(StoreBusyError), Lease(site.open(), "gc"):
            pass
    with Lease(site.open(), "gc"):
        pass
    assert not site.open().list()
