"""Handing a net to the runtime's process, with its weights left on the disk."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from zooport.verify.onnx.seeding import random_nodes
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.output import write_file
from zooport_codecs.formats.source import FileSpan
from zooport_codecs.graph import Net, Node, Tensor, Value, dtypes, packing

_ALIGNMENT = 64
_MAPPED_BYTES = 64 << 10  # smaller tensors are copied, which costs less than a mapping each
_FLOAT = 1


class Program(NamedTuple):
    """A model's file, and the folder that its external data is relative to, if not its own."""

    path: Path
    data_folder: Path | None = None
    is_random: bool = False


def span_of(tensor: Tensor) -> FileSpan | None:
    """The part of a source file that holds exactly the bytes of `tensor`, if there is one."""
    data = packing.raw_bytes_of(tensor)
    return data if isinstance(data, FileSpan) else None


def stage(net: Net, path: Path) -> Program:
    """Write `net` to `path`. Weights that lie in a source file are pointed to, not copied."""
    from zooport_codecs.formats.onnx.encode import to_proto
    from zooport_codecs.formats.onnx.tensors import point_to

    _widen_interface(net)
    skeleton = to_proto(net)
    own = path.with_suffix(".data").resolve()
    pieces: list[Piece] = []
    places: list[tuple[Path, int, int]] = []
    resolved: dict[Path, Path] = {}
    end = 0
    for tensor in skeleton.tensors:
        if (span := span_of(tensor)) and span.size >= _MAPPED_BYTES:
            if span.file.path not in resolved:
                resolved[span.file.path] = span.file.path.resolve()
            if (file := resolved[span.file.path]).anchor == own.anchor:
                places.append((file, span.offset, span.size))
                continue
        data, padding = packing.packed(tensor), -end % _ALIGNMENT
        pieces += [bytes(padding), data]
        places.append((own, end + padding, data.nbytes))
        end += padding + data.nbytes
    folder = Path(os.path.commonpath([own.parent, *(file.parent for file, _, _ in places)]))
    for slot, (file, offset, length) in zip(skeleton.slots, places, strict=True):
        point_to(slot, file.relative_to(folder).as_posix(), offset=offset, length=length)
    write_file(own, pieces, threads=2)
    path.write_bytes(skeleton.model.SerializeToString())
    return Program(path, folder, bool(random_nodes(net)))


def is_narrow(value: Value) -> bool:
    """Whether `value` has a type, such as bfloat16, that the runtime cannot exchange with NumPy."""
    return value.dtype not in (None, dtypes.STRING, *dtypes.NATIVE)


def _widen_interface(net: Net) -> None:
    """Make narrow inputs and outputs float32, which holds all of their values."""
    from zooport_codecs.formats.onnx.tensors import CODES

    def stand_in(value: Value) -> Value:
        wide = Value(value.name, "float32", value.shape)
        value.name += "/narrow"
        return wide

    graph = net.graph
    twins = {v: stand_in(v) for v in graph.inputs if is_narrow(v) and v.const is None}
    for value, wide in twins.items():
        graph.add(Node("Cast", [wide], [value], {"to": CODES[str(value.dtype)]}))
    graph.inputs = [twins.get(value, value) for value in graph.inputs]
    for value in graph.outputs:
        if is_narrow(value) and value not in twins:
            twins[value] = stand_in(value)
            graph.add(Node("Cast", [value], [twins[value]], {"to": _FLOAT}))
    graph.outputs = [twins.get(value, value) for value in graph.outputs]
