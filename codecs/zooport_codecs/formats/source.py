"""The files of one model, as a decoder sees them.

A remote file is read by ranges, and is copied to a scratch folder only when a runtime needs a path.
All of those reads are of one state of the file if `Source.check_unchanged` passes after the last.
"""

from __future__ import annotations

import math
import os
import posixpath
import threading
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from blake3 import blake3

from zooport_codecs.errors import ErrorKind, ModelError, ZooportError
from zooport_codecs.graph import Array, Tensor, dtypes, packing
from zooport_codecs.storage import Entry, Folder, Location
from zooport_codecs.storage.folder import join
from zooport_codecs.storage.ranges import RangeCache, RangeReader

_HASH_BYTES = 4 << 20
LFS_POINTER = "version https://git-lfs"  # how such a file starts


class SourceChangedError(ZooportError):
    kind = ErrorKind.SOURCE_CHANGED

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} changed while it was being read")


class SourceFile:
    """Reads one file of a model by ranges, since mapped pages would count as memory used."""

    def __init__(self, name: str, path: Path, size: int) -> None:
        self.name = name
        self._path = path
        self._size = size

    @property
    def size(self) -> int:
        return self._size

    @property
    def path(self) -> Path:
        """Return the file's local path. This downloads a remote one, so decoders use `read`."""
        return self._path

    @property
    def is_local(self) -> bool:
        """Return whether reads come from the local disk."""
        return True

    def read(self, offset: int, size: int) -> bytes:
        self._check(offset, size)
        with self._path.open("rb") as file:
            file.seek(offset)
            data = file.read(size)
        if len(data) != size:
            raise SourceChangedError(self.name)
        return data

    def head(self, size: int) -> bytes:
        return self.read(0, min(size, self.size))

    def read_all(self, limit: int) -> bytes:
        """Return the whole file, or raise if it has more than `limit` bytes."""
        if self.size > limit:
            raise ModelError(
                f"{self.name} has {self.size:,} bytes; the limit is {limit:,}",
                kind=ErrorKind.OVER_LIMIT,
            )
        return self.read(0, self.size)

    def span(self, offset: int, size: int) -> Tensor:
        """Return a range of the file as a lazy uint8 tensor."""
        self._check(offset, size)
        return FileSpan(self, offset, size)

    def tensor(self, dtype: str, shape: Iterable[int], offset: int) -> Tensor:
        """Return the lazy tensor that lies at `offset`, little-endian and without gaps."""
        shape = tuple(shape)
        count = math.prod(max(int(dim), 0) for dim in shape)  # the tensor refuses a negative size
        return packing.unpacked(self.span(offset, dtypes.packed_size(dtype, count)), dtype, shape)

    def digest(self) -> str:
        """Return the BLAKE3 hash, which is as hard to forge as SHA-256 and twice as fast."""
        hasher = blake3()
        self._read_through(hasher.update)
        return f"blake3:{hasher.hexdigest()}"

    def _read_through(self, use: Callable[[bytes | memoryview], object]) -> None:
        buffer = memoryview(bytearray(min(self.size + 1, _HASH_BYTES)))
        with self._path.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                use(buffer[:size])

    def refuse_pointer(self) -> None:
        """Raise if the file is a Git LFS pointer in place of its content."""
        if self.size < 1024 and self.head(len(LFS_POINTER)) == LFS_POINTER.encode():
            raise ModelError(
                f"{self.name} is a Git LFS pointer; run `git lfs pull` to get the file",
                kind=ErrorKind.LFS_POINTER,
            )

    def _check(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            self.refuse_pointer()
            raise ModelError(
                f"{self.name} is truncated or damaged: it has {self.size:,} bytes, "
                f"but {size:,} are needed at offset {offset:,}"
            )


class RemoteFile(SourceFile):
    """Reads a file by ranges until it has a local copy, and from that copy afterwards."""

    def __init__(
        self,
        name: str,
        folder: Folder,
        key: str,
        entry: Entry,
        copy: Path | None,
        cache: RangeCache,
    ) -> None:
        super().__init__(name, copy or Path(), entry.size)
        self.side_files: dict[str, RemoteFile] = {}  # a runtime looks for these beside `path`
        self._folder, self._key, self._entry = folder, key, entry
        self._can_copy = copy is not None
        self._is_copied = False
        self._copying = threading.Lock()
        self._fetch = partial(_fetch_range, folder, key, name)
        self._ranges = RangeReader(name, entry.size, self._fetch, cache)
        self._head = b""

    @property
    def size(self) -> int:
        if not self._entry.has_ranges:  # only the copy tells how long it is
            self._copy()
        return self._size

    @property
    def path(self) -> Path:
        self._folder.map_io(RemoteFile._copy, [self, *self.side_files.values()])
        return self._path

    @property
    def is_local(self) -> bool:
        return self._is_copied

    def read(self, offset: int, size: int) -> bytes:
        self._check(offset, size)
        if self._is_copied:
            return super().read(offset, size)
        return self._ranges.read(offset, offset + size)

    def head(self, size: int) -> bytes:
        """Return the first bytes without reading ahead, since they may be all that is wanted."""
        if self._is_copied:
            return super().head(size)
        if not self._entry.has_ranges:
            return self._folder.read(self._key, 0, size)
        size = min(size, self._size)
        if len(self._head) < size:
            self._head = self._fetch(0, size)
        return self._head[:size]

    def _read_through(self, use: Callable[[bytes | memoryview], object]) -> None:
        if self._is_copied or not self._entry.has_ranges:
            self._copy()
            super()._read_through(use)
        else:
            self._ranges.stream(use)

    def _copy(self) -> None:
        with self._copying:
            if self._is_copied:
                return
            assert self._can_copy, "a local copy of a remote source needs a scratch folder"
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if self._entry.has_ranges:
                with self._path.open("wb") as file:
                    self._ranges.stream(file.write)
            else:
                self._folder.download(self._key, self._path)
                self._size = self._path.stat().st_size
            # A runtime must never be given other bytes than those that were decoded.
            _check_unchanged(self.name, self._entry, self._folder.stat(self._key))
            self._is_copied = True


def _fetch_range(folder: Folder, key: str, name: str, start: int, stop: int) -> bytes:
    try:
        data = folder.read(key, start, stop)
    except FileNotFoundError:
        raise SourceChangedError(name) from None
    if len(data) != stop - start:
        raise SourceChangedError(name)
    return data


def _check_unchanged(name: str, before: Entry | None, now: Entry | None) -> None:
    # The entry's time counts too: a file that is replaced and put back has its old ETag again.
    if now is None or now != before:
        raise SourceChangedError(name)


class FileSpan(Tensor):
    """Reads a range of a file as a uint8 tensor."""

    __slots__ = ("file", "offset")

    def __init__(self, file: SourceFile, offset: int, size: int) -> None:
        super().__init__("uint8", [size])
        self.file = file
        self.offset = offset

    @property
    def is_cheap_to_reread(self) -> bool:
        return self.file.is_local

    def read(self, start: int, stop: int) -> Array:
        return np.frombuffer(self.file.read(self.offset + start, stop - start), np.uint8)


class Source:
    """Gives a decoder the main file and the files around it, and records which it asks about.

    Names are relative to the main file's folder and cannot leave it.
    """

    def __init__(self, folder: Folder, key: str, scratch: Path | None = None) -> None:
        self._folder = folder
        self._scratch = scratch
        self._base, self.name = posixpath.split(key)
        self.files: dict[str, SourceFile] = {}  # those that make up the model
        self._looked_up: dict[str, Entry | None] = {}
        self._searches: dict[str, list[str]] = {}
        self._cache = RangeCache()
        self.warnings: list[str] = []  # for the decoder to add to

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Source:
        location, name = Location.of(path).split()
        return cls(location.open(), name)

    @property
    def main(self) -> SourceFile:
        return self.open(self.name)

    def local_path(self) -> Path:
        """Return the main file's path on this machine, with the files opened so far around it."""
        return self.main.path

    def key_of(self, name: str) -> str:
        return join(self._base, name)

    def exists(self, name: str) -> bool:
        return self._look_up(contained(name)) is not None

    def open(self, name: str) -> SourceFile:
        name = contained(name)
        if name not in self.files:
            entry = self._look_up(name)
            if entry is None:
                raise ModelError(f"the file {name} is missing", kind=ErrorKind.MISSING_FILE)
            path = self._folder.path_of(self.key_of(name))
            if path is None:
                self.files[name] = self._open_remote(name, entry)
            else:
                if name != self.name:
                    self._check_link(name, path)
                self.files[name] = SourceFile(name, path, entry.size)
        return self.files[name]

    def discard(self, name: str) -> None:
        """Record that a file that was opened does not belong to this model after all."""
        self.files.pop(contained(name), None)
        main = self.files.get(self.name)
        if isinstance(main, RemoteFile):
            main.side_files.pop(contained(name), None)

    def siblings(self, pattern: str) -> list[str]:
        """Return the names in the main file's folder that match a glob, ignoring case."""
        self._searches[pattern] = matching(self._folder.children(self._base), pattern)
        return self._searches[pattern]

    # The net depends on nothing but these three, so the plan can tell when it would change.

    def fingerprints(self) -> dict[str, str | None]:
        """Return the fingerprint of each key that the decoder looked up; None if it was absent."""
        return {
            self.key_of(name): entry.fingerprint if entry else None
            for name, entry in self._looked_up.items()
        }

    def searches(self) -> list[Any]:
        """Return the decoder's searches, each as a folder, a glob and the names that matched."""
        return [[self._base, glob, found] for glob, found in self._searches.items()]

    def side_files(self) -> list[str]:
        """Return the keys of the files that the decoder opened besides the main one."""
        return [self.key_of(name) for name in self.files if name != self.name]

    def check_unchanged(self) -> None:
        """Raise if a file has changed since it was opened, so that reads may have mixed states."""

        def check(name: str) -> None:
            _check_unchanged(name, self._looked_up[name], self._folder.stat(self.key_of(name)))

        self._folder.map_small_io(check, self.files)

    def _look_up(self, name: str) -> Entry | None:
        if name not in self._looked_up:
            self._looked_up[name] = self._folder.stat(self.key_of(name))
        return self._looked_up[name]

    def _check_link(self, name: str, path: Path) -> None:
        """Raise if a side file is a link that leads out of the model's folder."""
        # A Hugging Face cache links all of a model's files into one other folder, which is fine.
        main, target = self.main.path, path.resolve()
        is_inside = target.is_relative_to(main.parent.resolve())
        if not is_inside and target.parent != main.resolve().parent:
            raise ModelError(
                f"{name} is a link to a file outside the model's folder",
                kind=ErrorKind.OUTSIDE_FOLDER,
            )

    def _open_remote(self, name: str, entry: Entry) -> RemoteFile:
        copy = None if self._scratch is None else self._scratch / name
        file = RemoteFile(name, self._folder, self.key_of(name), entry, copy, self._cache)
        if name != self.name and isinstance(self.main, RemoteFile):
            self.main.side_files[name] = file
        return file


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """Return the names that match a glob in any case, sorted and without the hidden ones."""
    visible = (name for name in names if not name.startswith("."))
    return sorted(name for name in visible if fnmatchcase(name.lower(), pattern.lower()))


def contained(name: str) -> str:
    """Return `name` in normal form, provided that it stays inside its folder on every system."""
    path = posixpath.normpath(name)
    parts = path.replace("\\", "/").split("/")
    is_absolute = not parts[0] or parts[0][1:] == ":"  # as in /etc or C:/Windows
    if is_absolute or path == "." or ".." in parts or "\0" in path:
        raise ModelError(
            f"the path {name!r} is not inside the model's folder", kind=ErrorKind.OUTSIDE_FOLDER
        )
    return path
