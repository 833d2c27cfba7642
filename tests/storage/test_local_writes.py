"""Writing and flushing on a local disk."""

import errno
import os
import random
import sys
import threading

import pytest

from zooport_codecs.errors import ErrorKind, StorageError
from zooport_codecs.storage import Location, direct, local, mounts

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="this is Linux's own")


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Puts `tmp_path` on a filesystem of this kind."""

    def pretend(filesystem):
        device = tmp_path.stat().st_dev
        numbers = f"{os.major(device)}:{os.minor(device)}"
        (tmp_path / "mountinfo").write_text(
            f"20 1 {numbers}9 / /other rw - ext4 /dev/x rw\n"
            f"21 1 {numbers} / / rw shared:1 - {filesystem} /dev/y rw\n"
        )
        monkeypatch.setattr(mounts, "_MOUNT_TABLE", tmp_path / "mountinfo")
        monkeypatch.setattr(mounts, "kind_of", mounts.kind_of.__wrapped__)

    return pretend


def fail(code):
    def call(*args):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.parametrize(
    "size", [0, 1, (128 << 10) - 1, 128 << 10, (4 << 20) + 1, 6 << 20, (9 << 20) + 4097]
)
def test_a_file_of_any_size_is_exact(size, tmp_path):
    data = random.Random(size).randbytes(size)
    direct.write_new(str(tmp_path / "file"), [data[:5], data[5:]])
    assert (tmp_path / "file").read_bytes() == data


@linux_only
def test_a_filesystem_may_refuse_direct_writes(tmp_path, monkeypatch):
    import fcntl

    real, data = fcntl.fcntl, random.Random(0).randbytes(300_000)

    def refuse_flags(file, command, flags):
        if flags:
            raise OSError(errno.EINVAL, "no direct writes here")
        return real(file, command, flags)

    monkeypatch.setattr(fcntl, "fcntl", refuse_flags)
    direct.write_new(str(tmp_path / "file"), [data[:5], data[5:]])
    assert (tmp_path / "file").read_bytes() == data


@linux_only
def test_a_disk_may_ask_for_a_larger_alignment(tmp_path, monkeypatch):
    monkeypatch.setattr(direct, "_ALIGNMENT", 7)
    data = random.Random(0).randbytes((4 << 20) + 1000)
    direct.write_new(str(tmp_path / "file"), [data[:5], data[5:]])
    assert (tmp_path / "file").read_bytes() == data


def test_only_a_durable_write_waits_for_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", (flushed := []).append)
    folder = Location.of(tmp_path).open()
    folder.write("note", b"quick", durable=False)
    assert (folder.read("note"), len(flushed)) == (b"quick", 0)
    folder.write("note", b"safe")
    assert (folder.read("note"), len(flushed)) == (b"safe", 1)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (errno.ENOSPC, ErrorKind.DISK_FULL),
        (errno.EDQUOT, ErrorKind.DISK_FULL),
        (errno.EACCES, ErrorKind.PERMISSION),
        (errno.EROFS, ErrorKind.PERMISSION),
        (errno.EIO, ErrorKind.STORAGE),
    ],
)
def test_a_failure_has_a_kind(code, kind, tmp_path, monkeypatch, no_waiting):
    monkeypatch.setattr(os, "replace", fail(code))
    with pytest.raises(StorageError, match=f"cannot write {tmp_path}/file") as raised:
        Location.of(tmp_path).open().write("file", b"data")
    assert raised.value.kind == kind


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
@pytest.mark.parametrize(("filesystem", "threaded"), [("xfs", False), ("nfs4", True)])
def test_small_calls_overlap_only_on_a_network(filesystem, threaded, tmp_path, pretend):
    pretend(filesystem)
    threads = Location.of(tmp_path).open().map_small_io(lambda _: threading.get_ident(), range(20))
    assert (threading.get_ident() not in threads) == threaded
