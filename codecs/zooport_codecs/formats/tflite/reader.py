"""A TFLite flatbuffer as plain data, with its bulk left in the file."""

from __future__ import annotations

from typing import Any

import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.containers.flatbuffer import Flatbuffer
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.formats.tflite import schema
from zooport_codecs.formats.tflite.schema import Field, Fields
from zooport_codecs.graph import dtypes, packing

MAX_STRUCTURE_BYTES = 256 << 20  # everything but weights
MAX_REUSE = 16  # tables may be shared, so a small file could otherwise describe a vast model
LONGEST_LIST = 8  # longer runs of quantisation parameters and sparse indices become tensors

_OFFSET_BYTES = 4
_BULK_TABLES = ("QuantizationParameters", "Int32Vector", "Uint16Vector")


def newer_than_schema(what: str) -> ModelError:
    return ModelError(
        f"{what} is unknown to this zooport, and would be lost; "
        "upgrade it, unless the file is damaged",
        kind=ErrorKind.UNKNOWN_VERSION,
    )


class Reader:
    def __init__(self, file: SourceFile) -> None:
        self._buffer = Flatbuffer(file, min(MAX_STRUCTURE_BYTES, MAX_REUSE * file.size))

    @property
    def end(self) -> int:
        """Return the end of the last byte that anything points to."""
        return self._buffer.end

    def root(self, table: str) -> Fields:
        return self._table(table, self._buffer.follow(0))

    def _table(self, table: str, at: int) -> Fields:
        known, slots = schema.fields_of(table), self._buffer.slots(at)
        self._buffer.spend(_OFFSET_BYTES * (2 + len(slots)))
        fields: Fields = {}
        for slot, offset in slots:
            if slot not in known:
                raise newer_than_schema(f"field {slot} of {table}")
            field = known[slot]
            if field.kind == "scalar":
                value = self._scalar(field, at + offset)
            else:
                value = self._object(table, field, self._buffer.follow(at + offset), fields)
            if value is not None:
                fields[field.name] = value
        return fields

    def _scalar(self, field: Field, at: int) -> Any:
        carrier = dtypes.lookup(field.type).carrier
        data = self._buffer.read(at, carrier.itemsize)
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
        buffer = self._buffer
        if field.kind == "table":
            return self._table(field.type, at)
        if field.kind == "union":
            member = earlier.get(f"{field.name}_type")
            if isinstance(member, int):
                raise newer_than_schema(f"kind {member} of {table}.{field.name}")
            if not member:  # runtimes ignore a table of no kind
                return None
            return self._table(member, at)
        if field.kind == "string":
            start, size = buffer.vector(at, 1)
            return self._bytes(start, size + 1)[:-1].decode(errors="surrogateescape")
        if field.kind == "tables":
            start, count = buffer.vector(at, _OFFSET_BYTES)
            places = range(start, start + count * _OFFSET_BYTES, _OFFSET_BYTES)
            return [self._table(field.type, buffer.follow(place)) for place in places]
        return self._vector(field.type, at, bulk=table in _BULK_TABLES)

    def _vector(self, dtype: str, at: int, bulk: bool) -> Any:
        width = dtypes.lookup(dtype).carrier.itemsize
        start, count = self._buffer.vector(at, width)
        if dtype == "uint8":
            return self._buffer.span(start, count)
        if not bulk or count <= LONGEST_LIST:
            array = np.frombuffer(self._bytes(start, count * width), dtype)
            if array.dtype.kind != "f":
                return array.tolist()
            if not np.isnan(array).any():  # only a tensor is sure to keep a NaN's bits
                return [dtypes.shortest(number) for number in array]
        return packing.unpacked(self._buffer.span(start, count * width), dtype, [count])

    def _bytes(self, at: int, size: int) -> bytes:
        self._buffer.spend(size)
        return self._buffer.read(at, size)
