"""The quick ways to write and flush on a local disk, and the plain ones that they fall back on."""

import errno
import os
import random
import sys
import threading

import pytest

from zooport_codecs.errors import StorageError
from zooport_codecs.storage import Location, direct, flushing, local, mounts

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this is Linux's own")


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Puts `tmp_path` on a filesystem of this kind, with so many KiB waiting to be written."""

    def pretend(filesystem, dirty=0):
        device = tmp_path.stat().st_dev
        numbers = f"{os.major(device)}:{os.minor(device)}"
        (tmp_path / "meminfo").write_text(f"Cached:  5 kB\nDirty:     {dirty} kB\n")
        (tmp_path / "self").mkdir()
        (tmp_path / "self" / "mountinfo").write_text(
            f"20 1 {numbers}9 / /other rw - ext4 /dev/x rw\n"
            f"21 1 {numbers} / / rw shared:1 - {filesystem} /dev/y rw\n"
        )
        monkeypatch.setattr(mounts, "_PROC", tmp_path)
        monkeypatch.setattr(mounts, "kind_of", mounts.kind_of.__wrapped__)

    return pretend


def fail(code):
    def call(*args):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.parametrize(
    "size", [0, 1, (128 << 10) - 1, 128 << 10, (4 << 20) + 1, (9 << 20) + 4097]
)
def test_a_file_of_any_size_is_exact(size, tmp_path):
    data = random.Random(size).randbytes(size)
    direct.write_new(str(tmp_path / "file"), [data[:5], data[5:]])
    assert (tmp_path / "file").read_bytes() == data


@linux_only
def test_a_filesystem_may_refuse_direct_writes(tmp_path, monkeypatch):
    import fcntl

    real, data = fcntl.fcntl, random.Random(0).randbytes(300_000)
    refusing = lambda file, what, flags: (fail(errno.EINVAL) if flags else real)(file, what, flags)  # noqa: E731
    monkeypatch.setattr(fcntl, "fcntl", refusing)
    direct.write_new(str(tmp_path / "file"), [data[:5], data[5:]])
    assert (tmp_path / "file").read_bytes() == data


@linux_only
def test_a_disk_may_ask_for_a_larger_alignment(tmp_path, monkeypatch):
    monkeypatch.setattr(direct, "_ALIGNMENT", 7)
    data = random.Random(0).randbytes((4 << 20) + 1000)
    direct.write_new(str(tmp_path / "file"), [data[:5], data[5:]])
    assert (tmp_path / "file").read_bytes() == data


def test_a_batch_that_fails_leaves_what_was_there(tmp_path):
    folder = Location.of(tmp_path).open()
    folder.write("a/old", b"old")
    with pytest.raises(KeyboardInterrupt), folder.batch() as write:
        write("a/old", [b"new"])
        write("b/new", [b"new"])
        raise KeyboardInterrupt
    assert (list(folder.keys()), folder.read("a/old")) == (["a/old"], b"old")


def test_only_so_much_waits_under_temporary_names(tmp_path, monkeypatch):
    """A process that is killed leaves those files behind."""
    monkeypatch.setattr(local, "_WAITING_BYTES", 1000)
    folder = Location.of(tmp_path).open()
    with folder.batch() as write:
        for index in range(10):
            write(f"a/{index}", [bytes(300)])
        assert sum(local.TEMPORARY_PREFIX in key for key in folder.list()) == 3
    assert sorted(folder.keys()) == [f"a/{index}" for index in range(10)]


def test_an_old_file_does_not_pass_for_a_new_one_that_vanished(tmp_path, monkeypatch, no_waiting):
    folder, replace = Location.of(tmp_path).open(), os.replace
    folder.write("file", b"damaged")
    monkeypatch.setattr(os, "replace", lambda old, new: (os.unlink(old), replace(old, new)))
    with pytest.raises(StorageError, match="cannot write"), folder.batch() as write:
        write("file", [b"repaired"])


def test_a_flush_that_fails_is_not_tried_again(tmp_path, monkeypatch):
    """The kernel reports lost data once; a second flush would succeed without writing it."""
    answers = iter([fail(errno.EIO), *[os.fsync] * 9])
    monkeypatch.setattr(os, "fsync", lambda descriptor: next(answers)(descriptor))
    folder = Location.of(tmp_path).open()
    with pytest.raises(StorageError, match="cannot flush"), folder.batch() as write:
        write("file", [b"data"])
    assert not folder.keys()


@linux_only
@pytest.mark.parametrize(
    ("filesystem", "dirty", "count", "at_once"),
    [
        ("ext4", 900, 40, True),
        ("xfs", 900, 40, True),
        ("fuse.s3fs", 900, 40, False),
        ("ext4", 900_000, 40, False),
        ("ext4", 900, 3, False),
    ],
)
def test_when_a_whole_filesystem_is_flushed(
    filesystem, dirty, count, at_once, tmp_path, monkeypatch, pretend
):
    pretend(filesystem, dirty)
    monkeypatch.setattr(flushing, "_reports_faults", lambda: True)
    monkeypatch.setattr(flushing, "_syncfs", (calls := []).append)
    with flushing.whole_flusher(str(tmp_path)) as flush_all:
        assert flush_all([str(tmp_path)] * count) == bool(calls) == at_once
        assert not flush_all([str(tmp_path)] * count + ["/proc"])


@linux_only
def test_a_fault_of_the_whole_flush_is_raised():
    with pytest.raises(OSError, match="Bad file descriptor"):
        flushing._syncfs(-1)


@linux_only
@pytest.mark.parametrize(("filesystem", "threaded"), [("xfs", False), ("nfs4", True)])
def test_small_calls_overlap_only_on_a_network(filesystem, threaded, tmp_path, pretend):
    pretend(filesystem)
    threads = Location.of(tmp_path).open().map_small_io(lambda _: threading.get_ident(), range(20))
    assert (threading.get_ident() not in threads) == threaded
