"""Converting between a flatbuffer and records: dicts of the fields that are present, by name.

Enums and the tags of unions are names, and byte vectors are lazy tensors. Writing uses the builder
of the `flatbuffers` runtime.
"""

from __future__ import annotations

import struct
from typing import Any, TypeAlias

import flatbuffers
import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import Piece, size_of
from zooport_codecs.formats.containers.flatbuffer import UINT, Flatbuffer, MisfitError
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.formats.tosa.changes import UNIONS
from zooport_codecs.formats.tosa.layout import NONE, Field, Layout
from zooport_codecs.graph import Tensor

Record: TypeAlias = dict[str, Any]
Blob: TypeAlias = list[bytes | Tensor]  # the parts of a byte vector that is to be written

IDENTIFIER = b"TOSA"
ALIGNMENT = 8
MAX_FLATBUFFER_BYTES = 2**31 - 1
MAX_VECTOR = 1 << 20  # elements, for all but byte vectors
# Offsets can point at one thing many times, so a small file can stand for a huge graph.
MAX_EXPANSION = 64
MAX_RECORD_BYTES = 256 << 20

_TABLE_COST, _ELEMENT_COST = 200, 32  # about the bytes that each takes in Python
_SMALL_BYTES = 1024
_CODES = {"bool": "?", "int16": "h", "int32": "i", "uint32": "I", "uint64": "Q", "float32": "f"}
_SCALARS = {kind: struct.Struct(f"<{code}") for kind, code in (_CODES | {"tag": "B"}).items()}


class Reader:
    """Reads one file in any number of layouts. Its weights stay in the file."""

    def __init__(self, file: SourceFile) -> None:
        budget = min(MAX_EXPANSION * file.size + (1 << 20), MAX_RECORD_BYTES)
        self._buffer = Flatbuffer(file, budget, vtable_cost=_ELEMENT_COST)
        self._leaves: dict[tuple[int, str, bool], tuple[Any, int]] = {}

    @property
    def progress(self) -> int:
        """Return how far the last `read` came, even if it failed."""
        return self._buffer.spent

    def read(self, layout: Layout) -> Record:
        self._buffer.restart()
        return self._table(layout, "Graph", self._buffer.follow(0))

    def version(self, layout: Layout) -> Record:
        """Return the `Version` table, which is the same in every layout."""
        root = self._buffer.follow(0)
        offset = dict(self._buffer.slots(root)).get(0)
        return self._table(layout, "Version", self._buffer.follow(root + offset)) if offset else {}

    def _table(self, layout: Layout, table: str, at: int) -> Record:
        buffer = self._buffer
        buffer.spend(_TABLE_COST)
        fields = layout.tables[table]
        record: Record = {}
        for slot, offset in buffer.slots(at):
            if slot >= len(fields):
                raise MisfitError(f"a table of type {table} has an unknown field in slot {slot}")
            name, kind, is_vector = fields[slot]
            if kind == "tag":
                tag = buffer.read(at + offset, 1)[0]
                record[name] = _member(layout, fields[slot + 1].type, tag)
            elif kind == "string" or (is_vector and kind in _CODES):
                record[name] = self._leaf(layout, kind, is_vector, at + offset)
            elif is_vector:
                record[name] = self._vector(layout, kind, buffer.follow(at + offset))
            elif kind not in UNIONS:
                record[name] = self._item(layout, kind, at + offset)
            elif (member := record.get(f"{name}_type", NONE)) != NONE:
                record[name] = self._item(layout, member, at + offset)
        return record

    def _leaf(self, layout: Layout, kind: str, is_vector: bool, at: int) -> Any:
        """Return text or numbers, which are the same in every layout and so are read only once."""
        if (known := self._leaves.get((at, kind, is_vector))) is not None:
            self._buffer.spend(known[1])
            return known[0]
        before = self.progress
        if is_vector:
            leaf = self._vector(layout, kind, self._buffer.follow(at))
        else:
            leaf = self._item(layout, kind, at)
        self._leaves[at, kind, is_vector] = leaf, self.progress - before
        return leaf

    def _item(self, layout: Layout, kind: str, at: int) -> Any:
        buffer = self._buffer
        if kind == "bool" and (byte := buffer.read(at, 1)[0]) > 1:
            raise MisfitError(f"{byte} is not a truth value")
        if kind in _SCALARS:
            return buffer.number(_SCALARS[kind], at)
        if kind in layout.members:
            return _member(layout, kind, buffer.number(UINT, at))
        at = buffer.follow(at)
        if kind in layout.tables:
            return self._table(layout, kind, at)
        start, size = buffer.vector(at, 1)
        if kind == "bytes":
            return buffer.span(start, size)
        if size > MAX_VECTOR:
            raise _too_long(f"a string has {size:,} bytes")
        try:
            text = buffer.read(start, size).decode()
        except UnicodeDecodeError:
            raise MisfitError(f"the string at offset {at:,} is not UTF-8") from None
        buffer.spend(size + _ELEMENT_COST)
        return text

    def _vector(self, layout: Layout, kind: str, at: int) -> list[Any]:
        width = _SCALARS.get(kind, UINT).size
        start, count = self._buffer.vector(at, width)
        if count > MAX_VECTOR:
            raise _too_long(f"a vector has {count:,} elements")
        if kind not in _CODES:
            return [self._item(layout, kind, start + width * index) for index in range(count)]
        self._buffer.spend(count * _ELEMENT_COST)
        data = self._buffer.read(start, count * width)
        return list(struct.unpack(f"<{count}{_CODES[kind]}", data))


def _too_long(what: str) -> MisfitError:
    return MisfitError(f"{what}; the limit is {MAX_VECTOR:,}", kind=ErrorKind.OVER_LIMIT)


def _member(layout: Layout, kind: str, number: int) -> str:
    try:
        return layout.members[kind][number]
    except KeyError:
        raise MisfitError(f"{number} is not a known {kind}") from None


def write(root: Record, layout: Layout, identifier: bytes | None) -> list[Piece]:
    """Return a flatbuffer with exactly the fields of the records, whose byte vectors are Blobs."""
    writer = _Writer(layout)
    writer.builder.Prep(ALIGNMENT, 0)
    writer.builder.Finish(writer.table("Graph", root), identifier)
    pieces = [bytes(writer.builder.Output()), *writer.tail]
    _check_size(size_of(pieces))
    return pieces


def _check_size(size: int) -> None:
    if size > MAX_FLATBUFFER_BYTES:
        raise ModelError(
            "the model is over 2 GiB, which needs TOSA 1.0 or later", kind=ErrorKind.OVER_LIMIT
        )


class _Writer:
    """Builds the tables, and lets byte vectors follow them so that weights can be streamed.

    The builder counts offsets back from its end, so theirs are negative.
    """

    def __init__(self, layout: Layout) -> None:
        self.builder = flatbuffers.Builder()
        self.tail: list[Piece] = []
        self._layout = layout
        self._tail_bytes = 0

    def table(self, table: str, record: Record) -> int:
        fields = self._layout.tables[table]
        if unknown := record.keys() - {field.name for field in fields}:
            raise ModelError(f"TOSA {self._layout.name} has no field {min(unknown)!r} in {table}")
        slots = [
            (slot, *self._prepare(fields, slot, record))
            for slot, field in enumerate(fields)
            if field.name in record
        ]
        self.builder.StartObject(len(fields))
        for slot, kind, content in slots:
            getattr(self.builder, f"Prepend{kind}")(content)
            self.builder.Slot(slot)
        return int(self.builder.EndObject())

    def _prepare(self, fields: tuple[Field, ...], slot: int, record: Record) -> tuple[str, Any]:
        """Return the builder's name for the type of a slot, and the number that goes there."""
        name, kind, is_vector = fields[slot]
        content = record[name]
        if is_vector:
            return "UOffsetTRelative", self._vector(kind, content)
        if kind == "tag":
            return "Uint8", self._number(fields[slot + 1].type, content)
        if kind in _SCALARS:
            return kind.title(), content
        if kind in UNIONS:
            kind = record[f"{name}_type"]
        elif kind in self._layout.numbers:
            return "Uint32", self._number(kind, content)
        return "UOffsetTRelative", self._object(kind, content)

    def _number(self, kind: str, member: str) -> int:
        try:
            return self._layout.numbers[kind][member]
        except KeyError:
            raise ModelError(f"TOSA {self._layout.name} has no {kind} {member}") from None

    def _object(self, kind: str, content: Any) -> int:
        if kind == "string":
            return int(self.builder.CreateSharedString(content))
        if kind != "bytes":
            return self.table(kind, content)
        gap, size = (4 - self._tail_bytes) % ALIGNMENT, size_of(content)
        start = self._tail_bytes + gap
        self._tail_bytes = start + 4 + size
        _check_size(self._tail_bytes)
        if size <= _SMALL_BYTES:  # streaming these would cost more than reading them now
            content = [part if isinstance(part, bytes) else part.tobytes() for part in content]
        self.tail += [bytes(gap) + UINT.pack(size), *content]
        return -start

    def _vector(self, kind: str, items: list[Any]) -> int:
        if kind in _CODES:
            return int(self.builder.CreateNumpyVector(np.array(items, kind)))
        offsets = [self._object(kind, item) for item in items]
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())
