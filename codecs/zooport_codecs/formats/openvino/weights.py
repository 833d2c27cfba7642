"""The .bin file: constants in byte ranges that may be shared, and whatever lies between them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.openvino.markup import Element
from zooport_codecs.formats.output import sha256
from zooport_codecs.formats.overlap import Overlap
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Array, ArrayTensor, StringTensor, Tensor, dtypes, packing

MAX_STRING_BYTES = 128 << 20  # of one constant, since strings are held in memory
_SAMPLE_BYTES = 256


def mean_images(net: Element) -> list[Element]:
    """Return the elements of an old <pre-process> section that point into the .bin."""
    section = net.find("pre-process")
    means = [channel.find("mean") for channel in section.children] if section else []
    return [mean for mean in means if mean and {"offset", "size"} <= mean.attrs.keys()]


class Reader:
    """Hands out the constants in the order of their layers, and notes where they lie."""

    def __init__(self, source: Source, name: str) -> None:
        self._source = source
        self._name = name
        self._tensors: dict[tuple[object, ...], tuple[Tensor, int]] = {}
        self._ranges: list[tuple[int, int]] = []
        self._notes: dict[str, dict[int, int]] = {"offsets": {}, "sizes": {}, "last_bytes": {}}
        self._end = 0

    @cached_property
    def _overlap(self) -> Overlap:
        return Overlap(self._source.open(self._name))

    def constant(self, dtype: str, shape: tuple[int, ...], offset: int, size: int) -> Tensor:
        """Return the tensor at `offset`, or its bytes if we do not know how its type is packed."""
        file, index = self._source.open(self._name), len(self._ranges)
        if index == 0:
            file.refuse_pointer()
        key = (dtype, shape, offset, size)
        if key not in self._tensors:
            span = file.span(offset, size)
            self._overlap.count(size)
            self._tensors[key] = _read(span, dtype, shape)
        tensor, used = self._tensors[key]
        if offset != self._end:
            self._notes["offsets"][index] = offset
        if size != used:
            self._notes["sizes"][index] = size
        if tensor.dtype in dtypes.DTYPES and tensor.size * dtypes.lookup(tensor.dtype).bits % 8:
            last = file.read(offset + used - 1, 1)[0]
            if last != _Bytes(tensor).read(used - 1, used)[0]:  # its spare bits are not zero
                self._notes["last_bytes"][index] = last
        self._ranges.append((offset, offset + used))
        self._end = max(self._end, offset + size)
        return tensor

    def layout(self) -> dict[str, Any]:
        """Return what `place` needs to give the same file again."""
        if not self._source.exists(self._name):
            return {"size": None}
        file = self._source.open(self._name)
        gaps, end = {}, 0
        used = sorted((start, stop) for start, stop in self._ranges if start < stop)
        for start, stop in [*used, (file.size, file.size)]:
            if start > end:
                gaps[end] = file.span(end, start - end)
            end = max(end, stop)
        notes = {**self._notes, "gaps": gaps}
        return {"size": file.size, **{key: note for key, note in notes.items() if note}}


def _read(span: Tensor, dtype: str, shape: tuple[int, ...]) -> tuple[Tensor, int]:
    """Return the tensor at the start of `span`, and the number of bytes that it takes."""
    if dtype == dtypes.STRING:
        return _read_strings(span, shape)
    if dtype not in dtypes.DTYPES:
        return span, span.size
    used = dtypes.packed_size(dtype, math.prod(shape))
    if used < span.size:
        span = _Bytes(span, 0, used)
    return packing.unpacked(span, dtype, shape), used


def _read_strings(span: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, int]:
    if span.size > MAX_STRING_BYTES:
        raise ModelError(
            f"its strings have {span.size:,} bytes; the limit is {MAX_STRING_BYTES:,}",
            kind=ErrorKind.OVER_LIMIT,
        )
    data, count = span.tobytes(), math.prod(shape)
    start = 4 * (count + 2)
    if count == 0 and len(data) < start:
        return span, span.size
    if start <= len(data):
        stated, *ends = np.frombuffer(data, "<i4", count + 2).tolist()
        if (
            (stated, ends[0]) == (count, 0)
            and ends == sorted(ends)
            and start + ends[-1] <= len(data)
        ):
            items = [data[start + first : start + last] for first, last in pairwise(ends)]
            return StringTensor(items, shape), start + ends[-1]
    raise ModelError(f"its bytes are not a table of {count} strings")


class _Bytes(Tensor):
    """Reads a range of the bytes that a tensor has in the file, perhaps with another last byte."""

    __slots__ = ("_last", "_source", "_start")

    def __init__(
        self, tensor: Tensor, start: int = 0, stop: int | None = None, last: int | None = None
    ) -> None:
        if isinstance(tensor, StringTensor):
            header = np.array([tensor.size, 0, *accumulate(map(len, tensor.items))], "<i4")
            tensor = ArrayTensor.of_bytes(header.tobytes() + b"".join(tensor.items))
        self._source, self._start, self._last = packing.packed(tensor), start, last
        super().__init__("uint8", [(self._source.nbytes if stop is None else stop) - start])

    def spans(self) -> Iterator[tuple[int, int]]:
        """Follow the source's spans, so that no chunk of a stored tensor is fetched twice."""
        width = self._source.carrier.itemsize
        for first, last in self._source.spans():
            start, stop = first * width - self._start, last * width - self._start
            if start < self.size and stop > 0:
                yield max(0, start), min(stop, self.size)

    def read(self, start: int, stop: int) -> Array:
        width = self._source.carrier.itemsize
        first, skip = divmod(self._start + start, width)
        items = self._source.read(first, -(-(self._start + stop) // width))
        data = items.view(np.uint8)[skip : skip + stop - start]
        if self._last is not None and start < stop == self.size:
            return np.append(data[:-1], np.uint8(self._last))
        return data


class Placement(NamedTuple):
    ranges: list[tuple[int, int]]  # each constant's offset and size
    pieces: list[Tensor] | None  # the file, if there is to be one


class _Part(NamedTuple):
    """Says where in the file the bytes of a constant or of a gap are to go."""

    offset: int
    tensor: Tensor
    data: _Bytes


def place(tensors: list[Tensor], layout: dict[str, Any] | None) -> Placement:
    """Lay the constants out as they were, if they still fit, or else one after another."""
    placement = _place_as_before(tensors, layout) if layout else None
    return placement or _place_afresh(tensors)


def _place_as_before(tensors: list[Tensor], layout: dict[str, Any]) -> Placement | None:
    """Return the placement that `layout` records, or None if the tensors no longer fit it."""
    if layout["size"] is None:
        return None if tensors else Placement([], None)
    parts = [_Part(offset, gap, _Bytes(gap)) for offset, gap in layout.get("gaps", {}).items()]
    ranges, end = [], 0
    for index, tensor in enumerate(tensors):
        data = _Bytes(tensor)
        if (last := layout.get("last_bytes", {}).get(index)) is not None:
            data = _Bytes(tensor, last=last)
            if not _differ_only_in_spare_bits(tensor, data):
                return None
        offset = layout.get("offsets", {}).get(index, end)
        ranges.append((offset, max(data.size, layout.get("sizes", {}).get(index, 0))))
        end = max(end, sum(ranges[-1]))
        parts.append(_Part(offset, tensor, data))
    pieces = _tiled(parts)
    if pieces is None or end > layout["size"] or sum(p.nbytes for p in pieces) != layout["size"]:
        return None
    return Placement(ranges, pieces)


def _differ_only_in_spare_bits(tensor: Tensor, data: Tensor) -> bool:
    if isinstance(tensor, StringTensor) or not tensor.size:
        return False
    again = packing.unpacked(data, tensor.dtype, tensor.shape)
    tail = max(0, tensor.size - 8), tensor.size
    return again.read(*tail).tobytes() == tensor.read(*tail).tobytes()


def _tiled(parts: list[_Part]) -> list[Tensor] | None:
    """Return a file with every part at its offset, or None if parts clash or leave a hole."""
    pieces: list[Tensor] = []
    end = 0
    furthest: _Part | None = None  # the part that reaches `end`
    for part in sorted(parts, key=lambda part: part.offset):
        if not part.data.size:
            continue
        if part.offset > end:
            return None
        shared = min(end - part.offset, part.data.size)
        if shared and furthest and not _agree(furthest, part, shared):
            return None
        if shared < part.data.size:
            pieces.append(_Bytes(part.data, shared) if shared else part.data)
            end, furthest = part.offset + part.data.size, part
    return pieces


def _agree(earlier: _Part, later: _Part, size: int) -> bool:
    """Return whether `earlier` has the first `size` bytes of `later`, where these lie."""
    if earlier.offset == later.offset and earlier.tensor is later.tensor:
        return True
    start = later.offset - earlier.offset
    overlap = _Bytes(earlier.data, start, start + size)
    return sha256([overlap]) == sha256([_Bytes(later.data, 0, size)])


def _place_afresh(tensors: list[Tensor]) -> Placement:
    """Place the tensors one after another, and those with equal bytes only once.

    They are compared by size, then by their first bytes, and only then in full.
    """
    contents = [_Bytes(tensor) for tensor in tensors]
    keys: list[tuple[object, ...]] = [(data.size,) for data in contents]
    for refine in (_sample, _digest):
        alike: dict[tuple[object, ...], set[Tensor]] = {}
        for key, tensor in zip(keys, tensors, strict=True):
            alike.setdefault(key, set()).add(tensor)
        keys = [
            (*key, refine(data)) if len(alike[key]) > 1 else key
            for key, data in zip(keys, contents, strict=True)
        ]
    offsets: dict[tuple[object, ...], int] = {}
    pieces: list[Tensor] = []
    end = 0
    for key, data in zip(keys, contents, strict=True):
        if key not in offsets:
            offsets[key], end = end, end + data.size
            pieces.append(data)
    ranges = [(offsets[key], data.size) for key, data in zip(keys, contents, strict=True)]
    return Placement(ranges, pieces)


def _sample(data: Tensor) -> object:
    return data.read(0, min(data.size, _SAMPLE_BYTES)).tobytes()


def _digest(data: Tensor) -> object:
    if data.size <= _SAMPLE_BYTES:  # its sample was all of it
        return None
    return sha256([data])
