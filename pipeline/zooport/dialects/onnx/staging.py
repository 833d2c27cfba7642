"""Handing a net to the runtime's process, with its weights left on the disk."""

from __future__ import annotations

import os
from pathlib import Path

from zooport.dialects.onnx.runtime import OnnxProgram
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.output import write_file
from zooport_codecs.formats.source import FileSpan
from zooport_codecs.graph import Net, Node, Tensor, Value, dtypes, inline_composites, packing

_ALIGNMENT = 64
_MAPPED_BYTES = 64 << 10  # smaller tensors are copied, which costs less than a mapping each
_FLOAT = 1
_RANDOM = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
    | {"Bernoulli", "Multinomial"}
)


def random_nodes(net: Net) -> list[Node]:
    """Return the nodes that draw random numbers, at any depth."""
    return [node for graph in net.walk() for node in graph.nodes if is_random(node)]


def is_random(node: Node) -> bool:
    may_drop = node.op == "Dropout" and node.input(2) is not None
    return node.domain in ("", "ai.onnx") and (node.op in _RANDOM or may_drop)


def span_of(tensor: Tensor) -> FileSpan | None:
    """Return the part of a source file that holds exactly the bytes of `tensor`, or None."""
    data = packing.raw_bytes_of(tensor)
    return data if isinstance(data, FileSpan) else None


def stage(net: Net, path: Path) -> OnnxProgram:
    """Write `net` to `path` and return the program that loads it. This modifies `net`.

    Weights that lie in a source file are pointed to, not copied. Inputs and outputs of a type
    that NumPy lacks become float32. `replace(program, optimised=True)` loads it as users do.
    """
    from zooport_codecs.formats.onnx.encode import to_proto
    from zooport_codecs.formats.onnx.tensors import point_to

    inline_composites(net)
    _widen_interface(net)
    path.parent.mkdir(parents=True, exist_ok=True)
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
    return OnnxProgram(path, folder, bool(random_nodes(net)))


def is_narrow(value: Value) -> bool:
    """Return whether `value` has a type, like bfloat16, that the runtime cannot give to NumPy."""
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
