"""Just enough of protobuf's wire format to keep weights away from the protobuf library.

On a 328 MB model this reads in 44 MB of memory, where `onnx.load` takes 669 MB.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import Piece, size_of

MAX_DEPTH = 100  # protobuf's own limit, which allows 32 levels of nested graphs
_WINDOW_BYTES = 1 << 14
_LONGEST_HEAD = 20  # a tag and a length
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_MODEL_VERSION, _GRAPH = 5, 7  # fields of a model

# For each message, the fields that can lead to a tensor.
_PATHS = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
# Those that hold a single tensor. If one comes several times, protobuf merges its parts.
_SINGULAR = {"attribute": (5, 22), "sparse": (1, 2)}


@dataclass(slots=True)
class Field:
    """Says where one field of a message lies."""

    number: int
    delimited: bool
    head: int  # where the tag starts
    start: int  # of the payload
    stop: int


def varint(value: int) -> bytes:
    data = bytearray()
    while value > 127:
        data.append(value & 127 | 128)
        value >>= 7
    return bytes([*data, value])


def head(number: int, size: int) -> bytes:
    """Return the tag and the length that precede a payload of `size` bytes."""
    return varint(number << 3 | _DELIMITED) + varint(size)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number at `at`, and the offset after it."""
    if (value := data[at]) < 128:
        return value, at + 1
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise ModelError("not an ONNX model: it is not a protobuf message")


class Reader:
    """Finds the fields of messages in `size` bytes, reading only where they start."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read = read
        self.size = size
        self._offset, self._window = 0, b""

    @classmethod
    def of(cls, data: bytes) -> Reader:
        return cls(lambda offset, size: data[offset : offset + size], len(data))

    def read(self, offset: int, size: int) -> bytes:
        start = offset - self._offset
        if 0 <= start <= len(self._window) - size:
            return self._window[start : start + size]
        return self._read(offset, size)

    def field(self, at: int) -> Field:
        end = self._offset + len(self._window)
        if at < self._offset or (at + _LONGEST_HEAD > end and end < self.size):
            self._offset, self._window = at, self._read(at, min(_WINDOW_BYTES, self.size - at))
        try:
            tag, start = _read_varint(self._window, at - self._offset)
            if tag & 7 == _DELIMITED:
                size, start = _read_varint(self._window, start)
            elif tag & 7 == _VARINT:
                size = _read_varint(self._window, start)[1] - start
            else:
                size = _FIXED_SIZES.get(tag & 7, -1)
        except IndexError:
            raise ModelError("the file is truncated, or is not an ONNX model") from None
        if size < 0 or tag < 8:
            raise ModelError("not an ONNX model: it is not a protobuf message")
        start += self._offset
        return Field(tag >> 3, tag & 7 == _DELIMITED, at, start, start + size)

    def fields(self, start: int, stop: int) -> Iterator[Field]:
        while start < stop:
            field = self.field(start)
            if field.stop > stop:
                raise ModelError(
                    f"the file is truncated, or is not an ONNX model: the field at byte "
                    f"{field.head:,} needs {field.stop - stop:,} more bytes than there are"
                )
            yield field
            start = field.stop


def rewrite_tensors(
    reader: Reader, wanted: Callable[[Field], bool], rewrite: Callable[[Field], list[Piece]]
) -> list[Piece]:
    """Return the model with its tensor messages rewritten, entering only `wanted` fields."""

    def visit(kind: str, start: int, stop: int, depth: int) -> list[Piece]:
        if depth > MAX_DEPTH:
            raise ModelError(
                f"messages are nested more than {MAX_DEPTH} deep", kind=ErrorKind.OVER_LIMIT
            )
        pieces: list[Piece] = []
        copied, paths = start, _PATHS[kind]
        if kind in _SINGULAR:
            counts = Counter(field.number for field in reader.fields(start, stop))
            if any(counts[number] > 1 for number in _SINGULAR[kind]):
                return [reader.read(start, stop - start)]  # no part alone says where the data is
        for field in reader.fields(start, stop):
            inner = paths.get(field.number)
            if inner is None or not field.delimited or not wanted(field):
                continue
            if inner == "tensor":
                payload = rewrite(field)
            else:
                payload = visit(inner, field.start, field.stop, depth + 1)
            before = reader.read(copied, field.head - copied) if field.head > copied else b""
            pieces += [before + head(field.number, size_of(payload)), *payload]
            copied = field.stop
        return [*pieces, reader.read(copied, stop - copied)]

    return visit("model", 0, reader.size, 0)


def starts_like_a_model(data: bytes) -> bool:
    """Return whether `data` has an IR version, the producer's fields in order, and a graph."""
    # 8 is the tag of `ir_version`.
    if len(data) < 4 or data[0] != 8 or not 3 <= data[1] < 64:
        return False
    reader, at, last = Reader.of(data), 2, 1
    try:
        while at < len(data):
            field = reader.field(at)
            is_in_order = last < field.number <= _GRAPH
            must_be_delimited = field.number != _MODEL_VERSION
            if not is_in_order or field.delimited != must_be_delimited:
                return False
            if field.number == _GRAPH:
                first = reader.field(field.start)
                return first.delimited and first.number in (1, 2)  # a node, or the name
            at, last = field.stop, field.number
    except ModelError:
        return False
    return False
