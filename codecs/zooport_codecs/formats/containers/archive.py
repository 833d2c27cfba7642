"""Zip archives whose members are lazy uint8 tensors, so that one archive can lie in another."""

from __future__ import annotations

import io
import struct
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.containers.byte_ranges import TensorFile, Window
from zooport_codecs.formats.output import stream
from zooport_codecs.graph import Array, Tensor
from zooport_codecs.graph.tensor import BLOCK_BYTES

# Members may add up to the allowance plus so many times the size of the file on disk.
INFLATION_ALLOWANCE = 256 << 20
MAX_INFLATION = 100

_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, NotImplementedError)
_ENCRYPTED_FLAG = 1
# A member's own header ends with the lengths of its name and its extra field, which follow it.
_LOCAL_HEADER_BYTES = 30
_LENGTHS = struct.Struct("<HH")


class Archive:
    """Reads a zip, within a limit on what it inflates to.

    `disk_size` is that of the outermost file, so that nesting cannot multiply the limit.
    """

    def __init__(self, name: str, data: Tensor, disk_size: int) -> None:
        self.name = name
        self._data = data
        self._lock = threading.RLock()
        self._spool: IO[bytes] | None = None
        with self._reading():
            self._zip = zipfile.ZipFile(TensorFile(data))
        entries = [entry for entry in self._zip.infolist() if not entry.filename.endswith("/")]
        self.members = {entry.filename: entry for entry in entries}
        if len(self.members) < len(entries):
            raise ModelError(f"{name} has two members of one name")
        total = sum(entry.file_size for entry in entries)
        if total > (limit := INFLATION_ALLOWANCE + MAX_INFLATION * disk_size):
            raise ModelError(
                f"{name} inflates to {total:,} bytes; its limit is {limit:,}",
                kind=ErrorKind.OVER_LIMIT,
            )
        for entry in entries:
            if entry.flag_bits & _ENCRYPTED_FLAG:
                raise ModelError(f"{name} is encrypted")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ModelError(f"{entry.filename!r} in {name} is neither stored nor deflated")

    def is_stored(self, member: str) -> bool:
        """Return whether a member lies in the archive as it is, not compressed."""
        return self.members[member].compress_type == zipfile.ZIP_STORED

    def head(self, member: str, size: int) -> bytes:
        with self._reading(), self._zip.open(member) as file:
            return file.read(size)

    def content(self, member: str) -> Tensor:
        """Return a member as a lazy tensor, whose checksum is checked when it is first read."""
        return _Member(self, member)

    def nested(self, member: str, disk_size: int) -> Archive:
        """Return an archive in this one. If it is stored, its members' checksums suffice."""
        data = self._in_place(member) if self.is_stored(member) else self.content(member)
        return Archive(repr(member), data, disk_size)

    def unpack(self, member: str) -> Tensor:
        """Check a member, and return its bytes: in place, or inflated to a temporary file."""
        entry = self.members[member]
        if self.is_stored(member):
            for _ in self._blocks(member):  # `zipfile` checks the CRC at the end
                pass
            return self._in_place(member)
        with self._lock:
            if self._spool is None:
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - it lives with the tensors
                weakref.finalize(self, self._spool.close)
            offset = self._spool.seek(0, io.SEEK_END)
            self._spool.writelines(self._blocks(member))
            return _Spooled(self._spool, self._lock, offset, entry.file_size)

    def _blocks(self, member: str) -> Iterator[bytes]:
        size = 0
        with self._reading(), self._zip.open(member) as file:
            while block := file.read(BLOCK_BYTES):
                size += len(block)
                yield block
            if size != self.members[member].file_size:
                raise EOFError(f"{member!r} ends early")

    def _in_place(self, member: str) -> Tensor:
        return Window(self._data, self.offset(member), self.members[member].file_size)

    def offset(self, member: str) -> int:
        """Return where the bytes of a stored member start. Its checksum is not checked."""
        entry = self.members[member]
        with self._reading(), self._zip.open(member):  # which checks the member's own header
            header_end = entry.header_offset + _LOCAL_HEADER_BYTES
            lengths = self._data.read(header_end - _LENGTHS.size, header_end)
            offset = header_end + sum(_LENGTHS.unpack(lengths.tobytes()))
            if offset + entry.file_size > self._data.size:
                raise EOFError(f"{member!r} ends early")
        return int(offset)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise ModelError(f"{self.name} is a truncated or damaged zip ({error})") from None


class _Member(Tensor):
    """Reads a member of an archive, and unpacks it on the first read."""

    __slots__ = ("_archive", "_bytes", "_lock", "_name")

    def __init__(self, archive: Archive, name: str) -> None:
        super().__init__("uint8", [archive.members[name].file_size])
        self._archive = archive
        self._name = name
        self._bytes: Tensor | None = None
        self._lock = threading.Lock()

    def read(self, start: int, stop: int) -> Array:
        with self._lock:
            if self._bytes is None:
                self._bytes = self._archive.unpack(self._name)
        return self._bytes.read(start, stop)


class _Spooled(Tensor):
    """Reads an inflated member from the temporary file that an archive's members share."""

    __slots__ = ("_file", "_lock", "_offset")

    def __init__(self, file: IO[bytes], lock: threading.RLock, offset: int, size: int) -> None:
        super().__init__("uint8", [size])
        self._file = file
        self._lock = lock
        self._offset = offset

    def read(self, start: int, stop: int) -> Array:
        with self._lock:
            self._file.seek(self._offset + start)
            return np.frombuffer(self._file.read(stop - start), np.uint8)


class _Sink(io.RawIOBase):
    """Collects what `zipfile` writes, until it is drained."""

    def __init__(self) -> None:
        self.written: list[bytes] = []

    def write(self, data: Any) -> int:
        self.written.append(bytes(data))
        return len(self.written[-1])

    def drain(self) -> list[bytes]:
        written, self.written = self.written, []
        return written


class Zipped:
    """Yields the pieces of a zip of `members`, uncompressed and undated, as they are asked for."""

    def __init__(self, members: Mapping[str, Iterable[Piece]]) -> None:
        self._members = members

    def __iter__(self) -> Iterator[Piece]:
        sink = _Sink()
        with zipfile.ZipFile(sink, "w") as archive:
            for name, pieces in self._members.items():
                entry = zipfile.ZipInfo(name)
                entry.create_system, entry.external_attr = 3, 0o100644 << 16  # as on Unix
                with archive.open(entry, "w", force_zip64=True) as file:
                    for data in stream(pieces):
                        file.write(data)
                        yield from sink.drain()
        yield from sink.drain()
