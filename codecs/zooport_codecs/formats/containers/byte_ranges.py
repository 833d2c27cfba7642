"""Three ways to read a uint8 tensor: as a range, as a file, and with a cursor."""

from __future__ import annotations

import io
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Array, Tensor

MAX_READ_BYTES = 16 << 20


class Window(Tensor):
    """Reads a range of a uint8 tensor."""

    __slots__ = ("_data", "_offset")

    def __init__(self, data: Tensor, offset: int, size: int) -> None:
        super().__init__("uint8", [size])
        self._data = data
        self._offset = offset

    @property
    def is_cheap_to_reread(self) -> bool:
        return self._data.is_cheap_to_reread

    def read(self, start: int, stop: int) -> Array:
        return self._data.read(self._offset + start, self._offset + stop)


class TensorFile(io.RawIOBase):
    """Reads a uint8 tensor as a binary file, for libraries that want one."""

    def __init__(self, data: Tensor) -> None:
        self._data = data
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._data.size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._data.size - self._position)
        size = left if size < 0 else min(size, left)
        if size > MAX_READ_BYTES:  # `zipfile` reads a directory whole, whatever size it claims
            raise ModelError(
                f"a zip's directory has more than {MAX_READ_BYTES:,} bytes",
                kind=ErrorKind.OVER_LIMIT,
            )
        return self._take(size).tobytes()

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: data.size] = data.data
        return data.size

    def _take(self, size: int) -> Array:
        start = min(self._position, self._data.size)
        self._position = min(start + size, self._data.size)
        return self._data.read(start, self._position)


class Cursor:
    """Reads a uint8 tensor from front to back in small steps, and refuses to pass its end."""

    def __init__(self, data: Tensor) -> None:
        self._data = data
        self._stream = io.BufferedReader(TensorFile(data), 1 << 16)

    @property
    def position(self) -> int:
        return self._stream.tell()

    def read(self, size: int) -> bytes:
        """Return the next bytes. The caller bounds `size`, since that much is allocated."""
        data = self._stream.read(size)
        if len(data) < size:
            raise ModelError("it is truncated")
        return data

    def number(self, width: int, signed: bool = False) -> int:
        """Return the next little-endian integer of `width` bytes."""
        return int.from_bytes(self.read(width), "little", signed=signed)

    def line(self, limit: int) -> bytes:
        """Return the bytes up to a newline, or else the next `limit` of them."""
        return self._stream.readline(limit).removesuffix(b"\n")

    def skip(self, size: int) -> Tensor:
        """Pass over `size` bytes, and return them as a lazy tensor."""
        start = self.position
        if start + size > self._data.size:
            raise ModelError("it is truncated")
        self._stream.seek(start + size)
        return Window(self._data, start, size)
