"""Plain data as a flatbuffer, laid out front to back so that its bulk can be streamed.

The tables come first, then the contents of tensors, then what lies outside the flatbuffer.
The `flatbuffers` builder works backwards, and would have to hold every weight.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.tflite import schema
from zooport_codecs.formats.tflite.schema import Field, Fields
from zooport_codecs.graph import Tensor

ALIGNMENT = 16


@dataclass(frozen=True)
class Outside:
    """Stands in an offset field for the place that `data` gets after the flatbuffer."""

    data: Tensor


@dataclass(frozen=True)
class Layout:
    pieces: list[Piece]
    size: int


class TooLargeError(ModelError):
    kind = ErrorKind.OVER_LIMIT


def lay_out(table: str, fields: Fields, identifier: bytes, limit: int) -> Layout:
    """Return the file. Raise TooLargeError if the flatbuffer itself exceeds `limit` bytes."""
    writer = _Writer(bytes(4) + identifier)
    writer.link(0, writer.table(table, fields))
    return writer.finish(limit)


class _Writer:
    def __init__(self, start: bytes) -> None:
        self._head = bytearray(start)
        self._vtables: dict[bytes, int] = {}
        self._inside: list[tuple[int, int, Tensor]] = []  # the pointing field, length, content
        self._outside: dict[Tensor, list[int]] = {}

    def finish(self, limit: int) -> Layout:
        pieces: list[Piece] = []
        size = len(self._head)
        for field, count, data in self._inside:
            gap = -(size + 4) % ALIGNMENT
            if size + gap + 4 + data.nbytes > limit:
                raise TooLargeError(f"a flatbuffer cannot have more than {limit:,} bytes")
            self.link(field, size + gap)
            pieces += [bytes(gap) + struct.pack("<I", count), data]
            size += gap + 4 + data.nbytes
        for data, fields in self._outside.items():
            gap = -size % ALIGNMENT
            for field in fields:
                struct.pack_into("<Q", self._head, field, size + gap)
            pieces += [bytes(gap), data]
            size += gap + data.nbytes
        gap = -size % ALIGNMENT
        return Layout([bytes(self._head), *pieces, bytes(gap)], size + gap)

    def link(self, field: int, target: int) -> None:
        struct.pack_into("<I", self._head, field, target - field)

    def table(self, table: str, fields: Fields) -> int:
        known = schema.fields_of(table).values()
        if unknown := fields.keys() - {field.name for field in known}:
            raise schema.unknown(f"{table}.{min(unknown)}")
        present = [field for field in known if fields.get(field.name) is not None]
        cells = [(field, _cell(field, fields[field.name])) for field in present]
        cells.sort(key=lambda pair: -len(pair[1]))  # widest first, so that all are aligned
        offsets = [0] * max((field.slot + 1 for field, _ in cells), default=0)
        size = 4
        for field, cell in cells:
            offsets[field.slot] = size
            size += len(cell)
        vtable = self._vtable(offsets, size)
        widest = max((len(cell) for _, cell in cells), default=0)
        at = self._align(max(4, widest), after=4)
        self._head += struct.pack("<i", at - vtable) + b"".join(cell for _, cell in cells)
        for field, _ in cells:
            self._attach(at + offsets[field.slot], field, fields)
        return at

    def _vtable(self, offsets: list[int], size: int) -> int:
        vtable = struct.pack(f"<{len(offsets) + 2}H", 2 * len(offsets) + 4, size, *offsets)
        if vtable not in self._vtables:
            self._vtables[vtable] = self._align(2)
            self._head += vtable
        return self._vtables[vtable]

    def _attach(self, at: int, field: Field, fields: Fields) -> None:
        """Write what the field at `at` points to, or note it for later."""
        value = fields[field.name]
        if isinstance(value, Outside):
            self._outside.setdefault(value.data, []).append(at)
        elif isinstance(value, Tensor):
            self._inside.append((at, value.nbytes // np.dtype(field.type).itemsize, value))
        elif field.kind == "string":
            text = value.encode(errors="surrogateescape")
            self.link(at, self._vector(len(text), text + b"\0"))
        elif field.kind == "vector":
            array = np.array(value, field.type)
            self.link(at, self._vector(array.size, array.tobytes(), array.itemsize))
        elif field.kind == "tables":
            start = self._vector(len(value), bytes(4 * len(value)))
            self.link(at, start)
            for index, item in enumerate(value, 1):
                self.link(start + 4 * index, self.table(field.type, item))
        elif field.kind != "scalar":
            self.link(at, self.table(field.type or fields[f"{field.name}_type"], value))

    def _vector(self, count: int, data: bytes, width: int = 1) -> int:
        at = self._align(max(4, width), after=4)
        self._head += struct.pack("<I", count) + data
        return at

    def _align(self, alignment: int, after: int = 0) -> int:
        """Pad until the byte `after` bytes further on is aligned."""
        self._head += bytes(-(len(self._head) + after) % alignment)
        return len(self._head)


def _cell(field: Field, value: Any) -> bytes:
    """Return the bytes that a field takes in its table. Those of an offset are filled in later."""
    if field.kind != "scalar":
        return bytes(4)
    if isinstance(value, Outside):
        return bytes(8)
    if isinstance(value, str):
        value = schema.number(field.enum, value)
    return np.array(value, field.type).tobytes()
