"""Between a flatbuffer and records: dicts of the fields that are present, by name.

Enums and the tags of unions are names, and byte vectors are lazy tensors. Writing uses the builder
of the `flatbuffers` runtime. Reading cannot use its tables, which check no bounds, accept unknown
slots, and need the whole file in memory.
"""

from __future__ import annotations

import struct
from typing import Any, TypeAlias

import flatbuffers
import numpy as np

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Piece, size_of
from zooport_codecs.formats.overlap import Overlap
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
_PAGE_BYTES, _PAGES_KEPT = 16 << 10, 1024
_CODES = {"bool": "?", "int16": "h", "int32": "i", "uint32": "I", "uint64": "Q", "float32": "f"}
_SCALARS = {kind: struct.Struct(f"<{code}") for kind, code in (_CODES | {"tag": "B"}).items()}
_INT, _UINT, _USHORT = _SCALARS["int32"], _SCALARS["uint32"], struct.Struct("<H")


class MisfitError(ModelError):
    """The file is not in the layout that it was tried in."""


class RangeError(MisfitError):
    """An offset leads nowhere, which is more often damage than another layout."""


class Reader:
    """Reads one file in any number of layouts, and its weights in none."""

    def __init__(self, file: SourceFile) -> None:
        self.progress = 0  # of the last `read`, even if it failed
        self._file = file
        self._limit = min(MAX_EXPANSION * file.size + (1 << 20), MAX_RECORD_BYTES)
        self._overlap = Overlap(file)
        self._pages: dict[int, bytes] = {}
        self._vtables: dict[int, list[tuple[int, int]]] = {}
        self._leaves: dict[tuple[int, str, bool], tuple[Any, int]] = {}

    def read(self, layout: Layout) -> Record:
        self.progress, self._vtables, self._overlap = 0, {}, Overlap(self._file)
        return self._table(layout, "Graph", self._follow(0))

    def version(self, layout: Layout) -> Record:
        """The `Version` table, which is the same in every layout."""
        root = self._follow(0)
        offset = dict(self._slots(root)).get(0)
        return self._table(layout, "Version", self._follow(root + offset)) if offset else {}

    def _table(self, layout: Layout, table: str, at: int) -> Record:
        self._spend(_TABLE_COST)
        fields = layout.tables[table]
        record: Record = {}
        for slot, offset in self._slots(at):
            if slot >= len(fields):
                raise MisfitError(f"a table of type {table} has an unknown field in slot {slot}")
            name, kind, is_vector = fields[slot]
            if kind == "tag":
                record[name] = _member(
                    layout, fields[slot + 1].type, self._bytes(at + offset, 1)[0]
                )
            elif kind == "string" or (is_vector and kind in _CODES):
                record[name] = self._leaf(layout, kind, is_vector, at + offset)
            elif is_vector:
                record[name] = self._vector(layout, kind, self._follow(at + offset))
            elif kind not in UNIONS:
                record[name] = self._item(layout, kind, at + offset)
            elif (member := record.get(f"{name}_type", NONE)) != NONE:
                record[name] = self._item(layout, member, at + offset)
        return record

    def _leaf(self, layout: Layout, kind: str, is_vector: bool, at: int) -> Any:
        """Text or numbers, which are the same in every layout and so are read only once."""
        if (known := self._leaves.get((at, kind, is_vector))) is not None:
            self._spend(known[1])
            return known[0]
        before = self.progress
        leaf = (
            self._vector(layout, kind, self._follow(at))
            if is_vector
            else self._item(layout, kind, at)
        )
        self._leaves[at, kind, is_vector] = leaf, self.progress - before
        return leaf

    def _item(self, layout: Layout, kind: str, at: int) -> Any:
        if kind == "bool" and (byte := self._bytes(at, 1)[0]) > 1:
            raise MisfitError(f"{byte} is not a truth value")
        if kind in _SCALARS:
            return self._number(_SCALARS[kind], at)
        if kind in layout.members:
            return _member(layout, kind, self._number(_UINT, at))
        at = self._follow(at)
        if kind in layout.tables:
            return self._table(layout, kind, at)
        size = self._number(_UINT, at)
        self._check(at + 4, size)
        if kind == "bytes":
            self._overlap.count(size)
            return self._file.span(at + 4, size)
        if size > MAX_VECTOR:
            raise MisfitError(f"a string has {size:,} bytes; the limit is {MAX_VECTOR:,}")
        try:
            text = self._bytes(at + 4, size).decode()
        except UnicodeDecodeError:
            raise MisfitError(f"the string at offset {at:,} is not UTF-8") from None
        self._spend(size + _ELEMENT_COST)
        return text

    def _vector(self, layout: Layout, kind: str, at: int) -> list[Any]:
        count, width = self._number(_UINT, at), _SCALARS.get(kind, _UINT).size
        self._check(at + 4, count * width)
        if count > MAX_VECTOR:
            raise MisfitError(f"a vector has {count:,} elements; the limit is {MAX_VECTOR:,}")
        if kind not in _CODES:
            return [self._item(layout, kind, at + 4 + 4 * index) for index in range(count)]
        self._spend(count * _ELEMENT_COST)
        return list(struct.unpack(f"<{count}{_CODES[kind]}", self._bytes(at + 4, count * width)))

    def _slots(self, table: int) -> list[tuple[int, int]]:
        """The slots that are present, each with the offset of its field."""
        at = table - self._number(_INT, table)
        if at not in self._vtables:
            size = self._number(_USHORT, at)
            if size < 4 or size % 2:
                raise RangeError(f"the file is damaged: there is no table at offset {table:,}")
            self._spend(size * _ELEMENT_COST)
            offsets = struct.unpack(f"<{size // 2}H", self._bytes(at, size))[2:]
            self._vtables[at] = [(slot, offset) for slot, offset in enumerate(offsets) if offset]
        return self._vtables[at]

    def _follow(self, at: int) -> int:
        return at + int(self._number(_UINT, at))

    def _number(self, scalar: struct.Struct, at: int) -> Any:
        try:
            return scalar.unpack_from(self._pages[at // _PAGE_BYTES], at % _PAGE_BYTES)[0]
        except (KeyError, struct.error):
            return scalar.unpack(self._bytes(at, scalar.size))[0]

    def _bytes(self, at: int, size: int) -> bytes:
        page, start = divmod(at, _PAGE_BYTES)
        data = self._pages.get(page, b"")[start : start + size]
        if len(data) == size:
            return data
        self._check(at, size)
        if len(self._pages) >= _PAGES_KEPT:
            self._pages.clear()
        first = at - start
        self._pages[page] = self._file.read(first, min(_PAGE_BYTES, self._file.size - first))
        return self._file.read(at, size)

    def _check(self, at: int, size: int) -> None:
        if at < 0 or at + size > self._file.size:
            raise RangeError(
                f"the file is truncated or damaged: it has {self._file.size:,} bytes, "
                f"but {size:,} are needed at offset {at:,}"
            )

    def _spend(self, cost: int) -> None:
        self.progress += cost
        if self.progress > self._limit:
            raise ModelError(
                f"the graph would take over {self._limit:,} bytes without its weights, "
                "which is the limit for a file of this size"
            )


def _member(layout: Layout, kind: str, number: int) -> str:
    try:
        return layout.members[kind][number]
    except KeyError:
        raise MisfitError(f"{number} is not a known {kind}") from None


def write(root: Record, layout: Layout, identifier: bytes | None) -> list[Piece]:
    """A flatbuffer with exactly the fields of the records, whose byte vectors are Blobs."""
    writer = _Writer(layout)
    writer.builder.Prep(ALIGNMENT, 0)
    writer.builder.Finish(writer.table("Graph", root), identifier)
    pieces = [bytes(writer.builder.Output()), *writer.tail]
    _check_size(size_of(pieces))
    return pieces


def _check_size(size: int) -> None:
    if size > MAX_FLATBUFFER_BYTES:
        raise ModelError("the model is over 2 GiB, which needs TOSA 1.0 or later")


class _Writer:
    """Byte vectors follow what the builder makes, so that weights can be streamed.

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
        """The builder's name for what goes into the slot, and that number."""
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
        self.tail += [bytes(gap) + _UINT.pack(size), *content]
        return -start

    def _vector(self, kind: str, items: list[Any]) -> int:
        if kind in _CODES:
            return int(self.builder.CreateNumpyVector(np.array(items, kind)))
        offsets = [self._object(kind, item) for item in items]
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())
