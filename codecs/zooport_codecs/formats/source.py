"""The files of one model, as a decoder sees them.

A remote file is first downloaded, in large concurrent ranges, to a scratch folder. Decoders can
then seek freely at no cost in requests, and a runtime can open the very bytes that were converted.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from blake3 import blake3

from zooport_codecs.errors import ModelError, ZooportError
from zooport_codecs.graph import Array, Tensor, dtypes, packing
from zooport_codecs.storage import Entry, Folder, Location
from zooport_codecs.storage.folder import join

RANGE_BYTES = 8 << 20
RANGES_AT_ONCE = 6
_HASH_BYTES = 4 << 20
LFS_POINTER = "version https://git-lfs"  # how such a file starts


class SourceChangedError(ZooportError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} changed while it was being read")


class SourceFile:
    """A file on the local disk. Reads are ranged, since mapped pages count as memory used."""

    def __init__(self, name: str, path: Path, size: int) -> None:
        self.name = name
        self.path = path
        self.size = size

    def read(self, offset: int, size: int) -> bytes:
        self._check(offset, size)
        with self.path.open("rb") as file:
            file.seek(offset)
            data = file.read(size)
        if len(data) != size:
            raise SourceChangedError(self.name)
        return data

    def head(self, size: int) -> bytes:
        return self.read(0, min(size, self.size))

    def read_all(self, limit: int) -> bytes:
        if self.size > limit:
            raise ModelError(f"{self.name} has {self.size:,} bytes; the limit is {limit:,}")
        return self.read(0, self.size)

    def span(self, offset: int, size: int) -> Tensor:
        """A range of the file as a lazy uint8 tensor."""
        self._check(offset, size)
        return FileSpan(self, offset, size)

    def tensor(self, dtype: str, shape: Iterable[int], offset: int) -> Tensor:
        """The lazy tensor that lies at `offset`, little-endian and without gaps."""
        shape, count = tuple(shape), 1
        for dim in shape:
            count *= max(int(dim), 0)
        return packing.unpacked(self.span(offset, dtypes.packed_size(dtype, count)), dtype, shape)

    def digest(self) -> str:
        """BLAKE3 is as hard to forge as SHA-256, and takes half the time or less."""
        hasher, buffer = blake3(), memoryview(bytearray(min(self.size + 1, _HASH_BYTES)))
        with self.path.open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                hasher.update(buffer[:size])
        return f"blake3:{hasher.hexdigest()}"

    def refuse_pointer(self) -> None:
        if self.size < 1024 and self.head(len(LFS_POINTER)) == LFS_POINTER.encode():
            raise ModelError(
                f"{self.name} is a Git LFS pointer; run `git lfs pull` to get the file"
            )

    def _check(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            self.refuse_pointer()
            raise ModelError(
                f"{self.name} is truncated or damaged: it has {self.size:,} bytes, "
                f"but {size:,} are needed at offset {offset:,}"
            )


class FileSpan(Tensor):
    __slots__ = ("file", "offset")

    def __init__(self, file: SourceFile, offset: int, size: int) -> None:
        super().__init__("uint8", [size])
        self.file = file
        self.offset = offset

    @property
    def is_cheap_to_reread(self) -> bool:
        return True

    def read(self, start: int, stop: int) -> Array:
        return np.frombuffer(self.file.read(self.offset + start, stop - start), np.uint8)


class Source:
    """A main file and the files around it. It notes all that it is asked about.

    Names are relative to the main file's folder and cannot leave it.
    """

    def __init__(self, folder: Folder, key: str, scratch: Path | None = None) -> None:
        self._folder = folder
        self._scratch = scratch
        self._base, self.name = posixpath.split(key)
        self.files: dict[str, SourceFile] = {}  # those that make up the model
        self._looked_up: dict[str, Entry | None] = {}
        self._searches: dict[str, list[str]] = {}
        self.warnings: list[str] = []  # for the decoder to add to

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Source:
        location, name = Location.of(path).split()
        return cls(location.open(), name)

    @property
    def main(self) -> SourceFile:
        return self.open(self.name)

    def key_of(self, name: str) -> str:
        return join(self._base, name)

    def exists(self, name: str) -> bool:
        return self._look_up(contained(name)) is not None

    def open(self, name: str) -> SourceFile:
        name = contained(name)
        if name not in self.files:
            entry = self._look_up(name)
            if entry is None:
                raise ModelError(f"the file {name} is missing")
            path = self._folder.path_of(self.key_of(name)) or self._download(name, entry)
            if name != self.name:
                self._check_link(name, path)
            self.files[name] = SourceFile(name, path, entry.size)
        return self.files[name]

    def discard(self, name: str) -> None:
        """Say that a file that was opened turned out not to belong to this model."""
        self.files.pop(contained(name), None)

    def siblings(self, pattern: str) -> list[str]:
        """The names in the main file's folder that match a glob, ignoring case."""
        self._searches[pattern] = matching(self._folder.children(self._base), pattern)
        return self._searches[pattern]

    def inputs(self) -> dict[str, Any]:
        """All that the decoder has looked at, by key; if none of it changes, nor does the net."""
        return {
            "files": {self.key_of(k): e and e.fingerprint for k, e in self._looked_up.items()},
            "searches": [[self._base, glob, found] for glob, found in self._searches.items()],
            "parts": [self.key_of(name) for name in self.files if name != self.name],
        }

    def check_unchanged(self) -> None:
        for name in self.files:
            before, now = self._looked_up[name], self._folder.stat(self.key_of(name))
            if now is None or before is None or now[:2] != before[:2]:
                raise SourceChangedError(name)

    def _look_up(self, name: str) -> Entry | None:
        if name not in self._looked_up:
            self._looked_up[name] = self._folder.stat(self.key_of(name))
        return self._looked_up[name]

    def _check_link(self, name: str, path: Path) -> None:
        # A Hugging Face cache links all of a model's files into one other folder, which is fine.
        main, target = self.main.path, path.resolve()
        if not target.is_relative_to(main.parent.resolve()) and (
            target.parent != main.resolve().parent
        ):
            raise ModelError(f"{name} is a link to a file outside the model's folder")

    def _download(self, name: str, entry: Entry) -> Path:
        assert self._scratch is not None, "a remote source needs a scratch folder"
        path = self._scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

        def fetch(lane: int) -> None:
            with path.open("r+b") as file:
                for start in range(lane * RANGE_BYTES, entry.size, RANGES_AT_ONCE * RANGE_BYTES):
                    stop = min(start + RANGE_BYTES, entry.size)
                    data = self._folder.read(self.key_of(name), start, stop)
                    if len(data) != stop - start:
                        raise SourceChangedError(name)
                    file.seek(start)
                    file.write(data)

        self._folder.map_io(fetch, range(min(RANGES_AT_ONCE, -(-entry.size // RANGE_BYTES))))
        return path


def matching(names: Iterable[str], pattern: str) -> list[str]:
    visible = (name for name in names if not name.startswith("."))
    return sorted(name for name in visible if fnmatchcase(name.lower(), pattern.lower()))


def contained(name: str) -> str:
    """`name` in normal form, provided that it stays inside its folder on every system."""
    path = posixpath.normpath(name)
    parts = path.replace("\\", "/").split("/")
    if path == "." or not parts[0] or ".." in parts or parts[0][1:] == ":" or "\0" in path:
        raise ModelError(f"the path {name!r} is not inside the model's folder")
    return path
