"""A checkpoint's zip as a graph of named constants, and the frame around them."""

from __future__ import annotations

from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.containers.archive import Archive
from zooport_codecs.formats.containers.frame import Region, keep_frame
from zooport_codecs.formats.containers.pickles import Call, read_pickle
from zooport_codecs.formats.overlap import Overlap
from zooport_codecs.formats.pytorch import PICKLE_MEMBER, tree
from zooport_codecs.formats.pytorch.views import View, elements
from zooport_codecs.formats.source import Source, SourceFile
from zooport_codecs.graph import Graph, Net, Tensor, Value, dtypes, packing


def decode(source: Source) -> Net:
    checkpoint = _Checkpoint(source.main)
    pickle = read_pickle(checkpoint.member("data.pkl"))
    graph, unnamed = Graph(), []
    for name, call in tree.find_tensors(pickle.content):
        try:
            value = checkpoint.value(name, call)
        except ModelError as error:
            raise ModelError(f"the tensor {name!r}: {error}", kind=error.kind) from None
        if value is None:
            unnamed.append(name)
        else:
            graph.declare(value)
    if unnamed:
        source.warnings.append(
            f"{len(unnamed):,} tensors, such as {unnamed[0]!r}, are of a kind that is kept only "
            "as bytes"
        )
    net = Net("pytorch", graph, extras={"globals": pickle.globals})
    keep_frame(net, source.main, checkpoint.regions)
    return net


class _Checkpoint:
    """Reads tensors from the zip. Checksums are not checked, as PyTorch may leave them out."""

    def __init__(self, file: SourceFile) -> None:
        self.regions: list[Region] = []
        self._file = file
        self._archive = Archive(file.name, file.span(0, file.size), file.size)
        self._overlap = Overlap(file)
        self._offsets: dict[str, int] = {}
        self._tensors: dict[View, Tensor] = {}

        members = self._archive.members
        pickles = [name for name in members if PICKLE_MEMBER.fullmatch(name)]
        if len(pickles) != 1:
            raise ModelError("it is a zip archive, but lacks the one data.pkl of a checkpoint")
        self._folder = pickles[0].removesuffix("data.pkl")
        if f"{self._folder}constants.pkl" in members:
            raise ModelError("it is a TorchScript program, not a checkpoint")
        if f"{self._folder}byteorder" in members:
            order = self.member("byteorder")
            if order.size != len(b"little") or order.tobytes() != b"little":
                raise ModelError("it is big-endian", kind=ErrorKind.UNKNOWN_VERSION)

    def member(self, name: str) -> Tensor:
        return self._file.span(*self._place(name))

    def value(self, name: str, call: Call) -> Value | None:
        """Return the constant that a call would make, or None if no tensor can hold it."""
        view = tree.view_of(call)
        if view is None:
            return None
        is_new = view not in self._tensors  # tied weights are one view under several names
        value = Value.constant(name, self._tensor(view))
        if call.function.name == "_rebuild_qtensor":
            value.quant = self._quant(call)
        if is_new and (region := self._region(value, view)):
            self.regions.append(region)
        return value

    def _place(self, name: str) -> tuple[int, int]:
        """Return the offset and the size of a member."""
        member = self._folder + name
        if member not in self._offsets:
            if member not in self._archive.members:
                raise ModelError(f"the zip lacks {member[:100]!r}")
            if not self._archive.is_stored(member):
                raise ModelError(f"{member!r} is compressed, which torch.save never does")
            self._offsets[member] = self._archive.offset(member)
        return self._offsets[member], self._archive.members[member].file_size

    def _extent(self, view: View) -> tuple[int, int]:
        """Return the offset and the size of the bytes from a view's first element to its last."""
        start, available = self._place(f"data/{view.storage}")
        if view.size == 0:
            return start, 0
        skipped = dtypes.packed_size(view.dtype, view.offset)
        size = dtypes.packed_size(view.dtype, view.extent)
        if skipped + size > available:
            raise ModelError(f"it needs {skipped + size:,} bytes; its storage has {available:,}")
        return start + skipped, size

    def _tensor(self, view: View) -> Tensor:
        if view not in self._tensors:
            offset, size = self._extent(view)
            self._overlap.count(max(size, dtypes.packed_size(view.dtype, view.size)))
            extent = packing.unpacked(self._file.span(offset, size), view.dtype, [view.extent])
            self._tensors[view] = elements(view, extent)
        return self._tensors[view]

    def _region(self, value: Value, view: View) -> Region | None:
        """Return the run of the file that `value` alone could bring back, if there is one."""
        axes = view.dense_axes()
        if axes is None:
            return None
        offset, size = self._extent(view)
        if view.dtype == "bool":  # whose tensor turns any byte above 1 into 1
            blocks = self._file.span(offset, size).blocks()
            if any(block.max() > 1 for block in blocks):
                return None
        return Region(value, offset, size, None if axes == sorted(axes) else axes)

    def _quant(self, call: Call) -> dict[str, Any] | None:
        """Return the scale and the zero point of a quantised tensor, whole or per channel."""
        match call.arguments[4:5]:
            case [(_, float(scale), int(zero_point))]:
                return {"scale": scale, "zero_point": zero_point}
            case [(_, scales, zero_points, int(axis))]:
                scale_tensor, zero_tensor = self._parameter(scales), self._parameter(zero_points)
                return {"scale": scale_tensor, "zero_point": zero_tensor, "axis": axis}
        return None

    def _parameter(self, thing: Any) -> Tensor | None:
        call = tree.as_tensor(thing)
        view = None if call is None else tree.view_of(call)
        return None if view is None else self._tensor(view)
