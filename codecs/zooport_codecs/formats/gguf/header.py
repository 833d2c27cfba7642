"""The header of a GGUF file: its metadata, and the name, shape, type and place of each tensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.containers.byte_ranges import Cursor
from zooport_codecs.formats.containers.frame import check_tensor_count
from zooport_codecs.formats.gguf import MAGIC
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.graph import dtypes
from zooport_codecs.graph.tensor import MAX_RANK

VERSIONS = (2, 3)
MAX_KEYS = 1 << 16
MAX_ITEMS = 4_000_000  # strings and inner arrays, in all arrays together
MAX_DEPTH = 8
MAX_NAME_BYTES = 1024
# Larger values, such as a vocabulary, are only described. Their bytes are in the frame.
LONGEST_TEXT = 1 << 16
LONGEST_LIST = 16
MAX_SHOWN_BYTES = 16 << 20

_STRING, _ARRAY = 8, 9
_NUMBERS = {
    **dict(enumerate(["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "bool"])),
    **dict(enumerate(["uint64", "int64", "float64"], start=10)),
}


class TensorInfo(NamedTuple):
    name: str
    shape: list[int]  # outermost first, which is the reverse of the file's order
    type: int
    offset: int  # from the start of the data


@dataclass
class Header:
    version: int
    metadata: dict[str, Any]
    tensors: list[TensorInfo]
    size: int


def read_header(file: SourceFile) -> Header:
    cursor = Cursor(file.span(0, file.size))
    if cursor.read(len(MAGIC)) != MAGIC:
        raise ModelError("not a GGUF file: it does not start with GGUF")
    version = cursor.number(4)
    if version not in VERSIONS:
        found = "big-endian" if version >> 24 in VERSIONS else f"version {version}"
        message = f"it is {found}; only little-endian GGUF 2 and 3 are read"
        raise ModelError(message, kind=ErrorKind.UNKNOWN_VERSION)
    tensor_count, key_count = cursor.number(8), cursor.number(8)
    check_tensor_count(tensor_count)
    _check_limit(key_count, MAX_KEYS, "metadata keys")
    reader = _Reader(cursor)
    metadata = dict(reader.entry() for _ in range(key_count))
    tensors = [reader.tensor_info() for _ in range(tensor_count)]
    return Header(version, metadata, tensors, cursor.position)


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ModelError(f"it has more than {limit:,} {what}", kind=ErrorKind.OVER_LIMIT)


class _Reader:
    """Reads the entries of a header, within the limits above."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._items = 0
        self._shown = 0

    def entry(self) -> tuple[str, Any]:
        """Return the next key of the metadata, and its value."""
        return self._name(), self._value(self._cursor.number(4), depth=0)

    def tensor_info(self) -> TensorInfo:
        cursor = self._cursor
        name, rank = self._name(), cursor.number(4)
        _check_limit(rank, MAX_RANK, "axes in a tensor")
        shape = [cursor.number(8) for _ in range(rank)][::-1]
        return TensorInfo(name, shape, cursor.number(4), cursor.number(8))

    def _name(self) -> str:
        size = self._cursor.number(8)
        _check_limit(size, MAX_NAME_BYTES, "bytes in a name")
        return self._cursor.read(size).decode(errors="backslashreplace")

    def _value(self, kind: int, depth: int) -> Any:
        cursor = self._cursor
        self._count_shown(8)
        if kind == _ARRAY:
            return self._array(depth + 1)
        if kind == _STRING:
            size = cursor.number(8)
            if size > LONGEST_TEXT:
                cursor.skip(size)
                return {"bytes": size}
            self._count_shown(size)
            return cursor.read(size).decode(errors="backslashreplace")
        carrier = _carrier(kind)
        number = np.frombuffer(cursor.read(carrier.itemsize), carrier)[0]
        return dtypes.shortest(number) if carrier.kind == "f" else number.item()

    def _array(self, depth: int) -> Any:
        """Return the items of a short array. Skip a long one, and return only its length."""
        _check_limit(depth, MAX_DEPTH, "levels of arrays")
        cursor = self._cursor
        kind, count = cursor.number(4), cursor.number(8)
        if kind in (_STRING, _ARRAY):
            self._items += count
            _check_limit(self._items, MAX_ITEMS, "strings and arrays in its metadata")
        if count <= LONGEST_LIST:
            return [self._value(kind, depth) for _ in range(count)]
        if kind == _STRING:
            for _ in range(count):
                self._skip_string()
        elif kind == _ARRAY:
            for _ in range(count):
                self._array(depth + 1)
        else:
            cursor.skip(count * _carrier(kind).itemsize)
        return {"items": count}

    def _skip_string(self) -> None:
        size = self._cursor.number(8)
        if size <= LONGEST_TEXT:
            self._cursor.read(size)  # cheaper than the tensor that `skip` makes
        else:
            self._cursor.skip(size)

    def _count_shown(self, size: int) -> None:
        self._shown += size
        _check_limit(self._shown, MAX_SHOWN_BYTES, "bytes of short values in its metadata")


def _carrier(kind: int) -> np.dtype[Any]:
    if kind not in _NUMBERS:
        raise ModelError(f"its metadata has the unknown type {kind}")
    return np.dtype(_NUMBERS[kind])
