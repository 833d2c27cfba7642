"""A flatbuffer as plain data, with its bulk left in the file.

The bindings' own reader needs the whole file in memory, checks no offset, and drops the fields
that it does not know.
"""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any

import numpy as np

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.overlap import Overlap
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.formats.tflite import schema
from zooport_codecs.formats.tflite.schema import Field, Fields
from zooport_codecs.graph import dtypes

MAX_STRUCTURE_BYTES = 256 << 20  # everything but weights
MAX_REUSE = 16  # tables may be shared, so a small file could otherwise describe a vast model
LONGEST_LIST = 8  # longer runs of quantisation parameters and sparse indices become tensors

_PAGE = 16 << 10
_BULK_TABLES = ("QuantizationParameters", "Int32Vector", "Uint16Vector")


def newer_than_bindings(what: str) -> ModelError:
    return ModelError(
        f"{what} is unknown to the installed ai-edge-litert, and would be lost; "
        "upgrade that, unless the file is damaged"
    )


class Reader:
    def __init__(self, file: SourceFile) -> None:
        self.end = 0  # of the last byte that anything points to
        self._file = file
        self._limit = min(MAX_STRUCTURE_BYTES, MAX_REUSE * file.size)
        self._spent = 0
        self._overlap = Overlap(file)
        self._page = lru_cache(maxsize=256)(self._read_page)
        self._layouts: dict[tuple[str, int], list[tuple[Field, int]]] = {}

    def root(self, table: str) -> Fields:
        return self._table(table, self._follow(0))

    def _table(self, table: str, at: int) -> Fields:
        fields: Fields = {}
        vtable = at - int.from_bytes(self._bytes(at, 4), "little", signed=True)
        for field, offset in self._layout(table, vtable):
            if field.kind == "scalar":
                value = self._scalar(field, at + offset)
            else:
                value = self._object(table, field, self._follow(at + offset), fields)
            if value is not None:
                fields[field.name] = value
        return fields

    def _layout(self, table: str, vtable: int) -> list[tuple[Field, int]]:
        if (table, vtable) not in self._layouts:
            size = int.from_bytes(self._bytes(vtable, 2), "little")
            if size < 4 or size % 2:
                raise ModelError(f"the file is damaged: no {table} table is at offset {vtable:,}")
            offsets = struct.unpack(f"<{size // 2}H", self._bytes(vtable, size))[2:]
            present = {slot: offset for slot, offset in enumerate(offsets) if offset}
            known = schema.fields_of(table)
            if unknown := present.keys() - known.keys():
                raise newer_than_bindings(f"field {min(unknown)} of {table}")
            self._layouts[table, vtable] = [(known[slot], at) for slot, at in present.items()]
        return self._layouts[table, vtable]

    def _scalar(self, field: Field, at: int) -> Any:
        carrier = dtypes.lookup(field.type).carrier
        data = self._bytes(at, carrier.itemsize)
        if carrier.kind == "f":
            is_default = data == np.array(field.default, carrier).tobytes()  # -0.0 is not
            return None if is_default else dtypes.shortest(np.frombuffer(data, carrier)[0])
        number = int.from_bytes(data, "little", signed=carrier.kind == "i")
        if number == field.default:
            return None
        if field.enum:
            return schema.names(field.enum).get(number, number)
        return bool(number) if carrier.kind == "b" else number

    def _object(self, table: str, field: Field, at: int, earlier: Fields) -> Any:
        if field.kind == "table":
            return self._table(field.type, at)
        if field.kind == "union":
            member = earlier.get(f"{field.name}_type")
            if isinstance(member, int):
                raise newer_than_bindings(f"kind {member} of {table}.{field.name}")
            return member and self._table(member, at)  # runtimes ignore a table of no kind
        count, start = int.from_bytes(self._bytes(at, 4), "little"), at + 4
        if field.kind == "string":
            return self._bytes(start, count + 1)[:-1].decode(errors="surrogateescape")
        if field.kind == "tables":
            self._reach(start, 4 * count)
            return [self._table(field.type, self._follow(start + 4 * i)) for i in range(count)]
        return self._vector(field.type, start, count, bulk=table in _BULK_TABLES)

    def _vector(self, dtype: str, start: int, count: int, bulk: bool) -> Any:
        size = dtypes.packed_size(dtype, count)
        self._reach(start, size)
        self._overlap.count(size)
        if dtype == "uint8":
            return self._file.span(start, size)
        if not bulk or count <= LONGEST_LIST:
            array = np.frombuffer(self._bytes(start, size), dtype)
            if array.dtype.kind != "f":
                return array.tolist()
            if not np.isnan(array).any():  # only a tensor is sure to keep a NaN's bits
                return [dtypes.shortest(number) for number in array]
        return self._file.tensor(dtype, [count], start)

    def _follow(self, at: int) -> int:
        return at + int.from_bytes(self._bytes(at, 4), "little")

    def _reach(self, at: int, size: int) -> None:
        if at < 0 or at + size > self.end:
            self._file.span(at, size)  # refuses what lies outside the file
            self.end = at + size

    def _bytes(self, at: int, size: int) -> bytes:
        self._reach(at, size)
        self._spent += size
        if self._spent > self._limit:
            raise ModelError(f"the model's tables expand to more than {self._limit:,} bytes")
        page, start = divmod(at, _PAGE)
        if start + size > _PAGE:
            return self._file.read(at, size)
        return self._page(page)[start : start + size]

    def _read_page(self, page: int) -> bytes:
        return self._file.read(page * _PAGE, min(_PAGE, self._file.size - page * _PAGE))
