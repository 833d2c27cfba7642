"""Buffers, which tensors and metadata share by number.

A buffer is kept as its `data` and whether that lies `outside` the flatbuffer.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.output import sha256
from zooport_codecs.formats.overlap import Overlap
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.formats.tflite.schema import Fields
from zooport_codecs.formats.tflite.writer import Outside
from zooport_codecs.graph import ArrayTensor, StringTensor, Tensor, dtypes, packing

T = TypeVar("T")

MAX_STRING_BYTES = 64 << 20  # a larger buffer of strings is kept as bytes
LOCATION = "buffer_location"  # the metadata entry of files that have outside buffers


def checked_item(items: Sequence[T], index: int, what: str) -> T:
    """Return `items[index]`, or raise if the file names an index that it does not have."""
    if not 0 <= index < len(items):
        raise ModelError(f"the file is damaged: it names {what} {index}, but has {len(items)}")
    return items[index]


class Ranges:
    """Finds the parts of a file that tables name by offset and size."""

    def __init__(self, file: SourceFile) -> None:
        self.end = 0
        self.are_shared = False
        self._file = file
        self._overlap = Overlap(file)
        self._spans: dict[tuple[int, int], Tensor] = {}

    def resolve(self, fields: Fields, data: str, offset: str, size: str) -> None:
        """Put the range, if `fields` name one, under `data`."""
        if fields.get(offset, 0) <= 1:  # 1 is the converter's placeholder
            return
        if data in fields and fields[data].size:
            raise ModelError(f"the file is damaged: a table has both {data} and {offset}")
        place = fields.pop(offset), fields.pop(size, 0)
        if place in self._spans:
            self.are_shared = True
        else:
            self._spans[place] = self._file.span(*place)
            self._overlap.count(place[1])
        fields.update({data: self._spans[place], "outside": True})
        self.end = max(self.end, sum(place))


def point_outside(fields: Fields, data: str, offset: str, size: str) -> Fields:
    """Return `fields` as they were before `Ranges.resolve`."""
    fields = dict(fields)
    if fields.pop("outside", False):
        content = fields.pop(data)
        fields.update({offset: Outside(content), size: content.nbytes})
    return fields


def content(buffer: Fields) -> Tensor | None:
    """Return the buffer's data, or None if it is empty."""
    data: Tensor | None = buffer.get("data")
    return data if data is not None and data.size else None


class Constants:
    """Turns buffers into tensors. Equal views of a buffer are one tensor, hashed only once."""

    def __init__(self, file: SourceFile, buffers: Sequence[Fields]) -> None:
        self.buffers = buffers
        self._overlap = Overlap(file)
        self._tensors: dict[tuple[object, ...], Tensor | None] = {}

    def typed(self, data: Tensor, dtype: str, shape: Sequence[int], sparse: bool) -> Tensor | None:
        """Return the content of a buffer in a tensor's type and shape, if it fits these."""
        key = (data, dtype, sparse, *shape)
        if key not in self._tensors:
            self._overlap.count(data.size)
            self._tensors[key] = _typed(data, dtype, shape, sparse)
        return self._tensors[key]


def _typed(data: Tensor, dtype: str, shape: Sequence[int], sparse: bool) -> Tensor | None:
    if min(shape, default=0) < 0:
        return None
    if dtype == dtypes.STRING:
        return _read_strings(data, shape, math.prod(shape))
    if dtype not in dtypes.DTYPES:
        return None
    if sparse:  # only the values that are stored
        shape = [data.size * 8 // dtypes.lookup(dtype).bits]
    fits = dtypes.packed_size(dtype, math.prod(shape)) == data.size
    return packing.unpacked(data, dtype, shape) if fits else None


def _read_strings(data: Tensor, shape: Sequence[int], count: int) -> StringTensor | None:
    """Return the strings in a buffer, or None unless writing them gives the same bytes.

    The buffer holds a count, the offsets, and then the text.
    """
    if not 4 * (count + 2) <= data.size <= MAX_STRING_BYTES:
        return None
    raw = data.tobytes()
    stated, *offsets = struct.unpack_from(f"<{count + 2}i", raw)
    if (stated, offsets[0], offsets[-1]) != (count, 4 * (count + 2), len(raw)):
        return None
    if offsets != sorted(offsets):
        return None
    return StringTensor([raw[start:stop] for start, stop in pairwise(offsets)], shape)


def _file_bytes(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, StringTensor):
        return packing.packed(tensor)
    offsets = accumulate(map(len, tensor.items), initial=4 * (tensor.size + 2))
    header = struct.pack(f"<{tensor.size + 2}i", tensor.size, *offsets)
    return ArrayTensor.of_bytes(header + b"".join(tensor.items))


def _same_bytes(one: Tensor | None, other: Tensor | None) -> bool:
    if one is None or other is None:
        return one is other
    if (one.dtype, one.shape) == (other.dtype, other.shape):
        return one.digest() == other.digest()
    one, other = _file_bytes(one), _file_bytes(other)
    return one.nbytes == other.nbytes and sha256([one]) == sha256([other])


class BufferTable:
    """Gives each tensor the buffer it had, unless a pass has made that wrong."""

    def __init__(self, count: int, kept: list[Fields]) -> None:
        self._slots: dict[int, Fields] = {}
        for buffer in map(dict, kept):
            self._slots[buffer.pop("index")] = buffer
        self._count = count
        self._moved: dict[int, int] = {}  # so that tensors that shared a buffer still do

    def claim(self, wanted: int, data: Tensor | None, outside: bool = False) -> int:
        """Return the number of a buffer for `data`: `wanted`, if that is free or equal."""
        if data is not None and not data.size:
            data = None
        buffer = {} if data is None else {"data": data, "outside": outside}
        for number in (wanted, self._moved.get(wanted, 0)):
            if 0 < number < self._count:
                holder = self._slots.setdefault(number, buffer)
                if holder is buffer or _same_bytes(content(holder), data):
                    return number
        if data is None:
            return 0
        number = self._moved[wanted] = max(self._count, 1)
        self._slots[number], self._count = buffer, number + 1
        return number

    def move_outside(self) -> None:
        """Move the tensors' data, but not the metadata's, which readers expect inside."""
        for buffer in self._slots.values():
            if "outside" in buffer:
                buffer["outside"] = True

    def tables(self, share_ranges: bool) -> list[Fields]:
        tables = []
        written: dict[str, Tensor] = {}
        for index in range(self._count):
            buffer = dict(self._slots.get(index, {}))
            if (data := buffer.get("data")) is not None:
                buffer["data"] = _file_bytes(data)
                if share_ranges and buffer.get("outside"):
                    buffer["data"] = written.setdefault(data.digest(), buffer["data"])
            tables.append(point_outside(buffer, "data", "offset", "size"))
        return tables
