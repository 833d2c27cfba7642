"""Listing a source that has broken links, unreadable folders, and hidden files."""

import errno
import os

import pytest

import zooport
from tests.support.zoos import statuses
from zooport_codecs.errors import ErrorKind, StorageError
from zooport_codecs.storage import Location


def forbid(monkeypatch, path):
    """Make a folder unreadable, which its mode would not do for root."""
    scandir = os.scandir

    def refusing(folder):
        if folder == str(path):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)


def test_broken_links_are_listed_and_fail_by_name(tmp_path):
    (tmp_path / "file").write_bytes(b"x")
    targets = {"loop": "loop", "dangling": "none", "through": "file/x"}
    for name, target in {**targets, "up": "."}.items():
        (tmp_path / name).symlink_to(target)
    folder = Location.of(tmp_path).open()
    listing = folder.scan()
    assert listing.files.keys() == folder.list().keys() == set(folder.keys()) == {"file", *targets}
    assert (listing.broken_links, listing.unreadable) == (set(targets), {})
    assert listing.may_hide("dangling/a.onnx")  # it may lead to a disk that is not mounted
    for name in targets:
        with pytest.raises((StorageError, FileNotFoundError), match=f"{tmp_path}/{name}"):
            folder.read(name)


def test_a_looping_link_fails_alone(zoo, store, in_process):
    (zoo / "latest").symlink_to("latest")
    (zoo / "loop.onnx").symlink_to("loop.onnx")
    result = zooport.convert(zoo, store, verify="off")
    expected = {"a.onnx": "converted", "vision/b.onnx": "converted", "loop.onnx": "failed"}
    assert statuses(result) == expected


def test_an_unreadable_folder_is_named_and_hides_its_files(zoo, monkeypatch):
    forbid(monkeypatch, zoo / "vision")
    listing = Location.of(zoo).open().scan()
    assert listing.files.keys() == {"a.onnx", "labels.txt"}
    assert not listing.empty_folders
    assert str(listing.unreadable["vision"]) == f"cannot list {zoo}/vision: Permission denied"
    assert listing.unreadable["vision"].kind == ErrorKind.PERMISSION
    assert listing.may_hide("vision/deep/b.onnx")
    assert not listing.may_hide("visionary/b.onnx")


def test_a_stores_listing_is_whole_or_fails(zoo, monkeypatch):
    """`gc` would delete the arrays of any version that a listing passed over."""
    forbid(monkeypatch, zoo / "vision")
    folder = Location.of(zoo).open()
    for listing in (folder.list, folder.keys, lambda: folder.scan("vision")):
        with pytest.raises(StorageError, match=f"cannot list {zoo}/vision"):
            listing()


def test_a_scan_may_include_hidden_files_but_no_tools_folders(site):
    kept = {"a", ".gitattributes", ".config/b", "sub/.git"}
    folder = site.open()
    for key in [*kept, ".git/HEAD", "sub/.cache/huggingface/x"]:
        folder.write(key, b"x")
    assert folder.scan(hidden=True).files.keys() == kept
    assert folder.scan("sub", hidden=True).files.keys() == {"sub/.git"}
    assert folder.scan().files.keys() == {"a"}


def test_a_disk_tells_of_executable_files_and_empty_folders(tmp_path, monkeypatch):
    for name in ("outer/empty", "clone/.git"):
        (tmp_path / name).mkdir(parents=True)
    forbid(monkeypatch, tmp_path / "clone" / ".git")
    (tmp_path / "run.sh").touch(0o755)
    (tmp_path / "notes").touch(0o644)
    listing = Location.of(tmp_path).open().scan(hidden=True)
    assert [key for key, entry in listing.files.items() if entry.executable] == ["run.sh"]
    assert (listing.empty_folders, listing.unreadable) == ({"outer/empty", "clone"}, {})


def test_a_location_reads_its_file(site):
    site.open().write("sub/small", b"data")
    assert Location.of(f"{site.url}/sub/small", site.options).read() == b"data"
    with pytest.raises(FileNotFoundError):
        Location.of(f"{site.url}/sub/none", site.options).read()
