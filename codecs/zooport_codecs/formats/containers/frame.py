"""A file of weights as its tensors and its frame, from which it is rebuilt byte for byte.

The frame is every byte that no tensor accounts for, such as headers and padding, in their order.
A value whose bytes were taken out has their `offset` in its extras. If the file has its axes in
another order, `axes` lists them from the outermost.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.containers.byte_ranges import MAX_READ_BYTES, Window
from zooport_codecs.formats.containers.cutting import cut, join
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.graph import ArrayTensor, Net, Tensor, Value, derived
from zooport_codecs.threads import map_ahead

MAX_TENSORS = 200_000


class Region(NamedTuple):
    """Describes a range of a file that holds each element of a value once, and nothing else."""

    value: Value
    offset: int
    size: int
    axes: list[int] | None = None


def check_tensor_count(count: int) -> None:
    if count > MAX_TENSORS:
        raise ModelError(f"it has more than {MAX_TENSORS:,} tensors", kind=ErrorKind.OVER_LIMIT)


def keep_frame(net: Net, file: SourceFile, regions: Iterable[Region]) -> None:
    """Record in `net` how to rebuild `file`. Of regions that overlap, the first is used."""
    gaps, end = [], 0
    for region in sorted(regions, key=lambda region: (region.offset, -region.size)):
        if region.offset < end or region.size == 0:
            continue
        gaps.append(file.span(end, region.offset - end))
        end = region.offset + region.size
        region.value.extras["offset"] = region.offset
        if region.axes is not None:
            region.value.extras["axes"] = region.axes
    gaps.append(file.span(end, file.size - end))
    net.extras["size"] = file.size
    net.extras["frame"] = cut(join([gap for gap in gaps if gap.size]))


def rebuild(net: Net) -> list[Piece]:
    """Return the file that `keep_frame` was given."""
    frame = join(net.extras["frame"])
    if frame.size <= MAX_READ_BYTES:  # or each gap between tensors would fetch its piece again
        frame = ArrayTensor.of_bytes(b"".join(map_ahead(Tensor.tobytes, net.extras["frame"], 16)))
    placed = [value for value in net.graph.declared if "offset" in value.extras]
    pieces: list[Piece] = []
    used = end = 0
    for value in sorted(placed, key=lambda value: value.extras["offset"]):
        gap, tensor = value.extras["offset"] - end, value.const
        if gap < 0 or tensor is None:
            raise _changed(net)
        if "axes" in value.extras:
            tensor = derived.transposed(tensor, value.extras["axes"])
        pieces += [Window(frame, used, gap), tensor]
        used += gap
        end += gap + tensor.nbytes
    if end + frame.size - used != net.extras["size"]:
        raise _changed(net)
    return [*pieces, Window(frame, used, frame.size - used)]


def _changed(net: Net) -> ModelError:
    return ModelError(f"a {net.format} file cannot be written once its tensors have changed size")
