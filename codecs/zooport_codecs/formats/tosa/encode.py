"""Encoding a net as a TOSA file, with the .npy files of an early version."""

from __future__ import annotations

from itertools import groupby

from zooport_codecs.formats.base import Files, Piece, size_of
from zooport_codecs.formats.tosa import npy, order, types, wire
from zooport_codecs.formats.tosa.attributes import padded, write_operator
from zooport_codecs.formats.tosa.decode import constant_op
from zooport_codecs.formats.tosa.layout import layout
from zooport_codecs.formats.tosa.versions import since
from zooport_codecs.formats.tosa.wire import Blob, Record
from zooport_codecs.graph import Graph, Net, Node, Value, inline_composites
from zooport_codecs.graph.names import Namer

# With more bytes of weights than this, they follow the flatbuffer where the layout allows it.
MAX_INLINE_BYTES = 2**31 - 2**28

_COPIED = ("variable", "is_unranked", "variable_name", "scale_type", "block_shape")


def write_model(net: Net, name: str) -> Files:
    inline_composites(net)
    encoder = _Encoder(net, name)
    graphs = list(net.others)
    graphs.insert(net.extras.get("entry_at", 0), net.graph)
    root: Record = {"version": net.extras.get("version", {})}
    root |= {
        key: net.extras[key] for key in ("software_version", "compatibility") if key in net.extras
    }
    if since(encoder.version, "0.60"):
        root["regions"] = [
            {"name": region, "blocks": [*map(encoder.block, members)]}
            for region, members in groupby(graphs, lambda g: g.extras.get("region", g.name))
        ]
    else:
        root["blocks"] = [*map(encoder.block, graphs)]
    files: Files = {name: encoder.flatbuffer(root)}
    for value, path in encoder.npy_names.items():
        assert value.const is not None
        files[path] = npy.save(value.const, value.name)
    return files


class _Encoder:
    def __init__(self, net: Net, name: str) -> None:
        self.version: str = net.extras["layouts"][0]
        self.npy_names = npy.file_names(net, name)
        self._layout = layout(self.version)
        self._identifier = wire.IDENTIFIER if net.extras.get("identifier", True) else None
        self._with_padding = net.extras.get("padded", False)
        self._tensors: list[Record] = []

    def flatbuffer(self, root: Record) -> list[Piece]:
        """Return the file. Weights that do not fit in the flatbuffer follow it."""
        holders = [
            (tensor, prefix)
            for tensor in self._tensors
            for prefix in ("", "scale_")
            if f"{prefix}data" in tensor
        ]
        total = sum(size_of(tensor[f"{prefix}data"]) for tensor, prefix in holders)
        if total <= MAX_INLINE_BYTES or not since(self.version, "1.0"):
            return wire.write(root, self._layout, self._identifier)
        blobs = [tensor.pop(f"{prefix}data") for tensor, prefix in holders]
        for (tensor, prefix), blob in zip(holders, blobs, strict=True):
            tensor |= {f"{prefix}offset": 0, f"{prefix}size": size_of(blob)}
        # The offsets count from the start of the file, and filling them in moves nothing.
        end = size_of(wire.write(root, self._layout, self._identifier))
        after: list[Piece] = []
        for (tensor, prefix), blob in zip(holders, blobs, strict=True):
            gap = -end % wire.ALIGNMENT
            after += [bytes(gap), *blob]
            tensor[f"{prefix}offset"] = end + gap
            end += gap + size_of(blob)
        return wire.write(root, self._layout, self._identifier) + after

    def block(self, graph: Graph) -> Record:
        names = _unique_names(graph)
        block: Record = {
            "name": graph.name,
            "operators": [
                self._operator(item, names) for item in order.operators(graph, self.version)
            ],
            "tensors": [],
            "inputs": [names[value] for value in graph.inputs],
            "outputs": [names[value] for value in graph.outputs],
        }
        for value in order.tensors(graph):
            record: Record = {"name": names[value]}
            if (data := self._data(value)) is not None:
                record["data"] = data
            if types.type_name(value) == types.SHAPE:
                record["rank"] = types.static_shape(value)[0]
                block.setdefault("shapes", []).append({"data": []} | record)
            else:
                self._tensors.append(record | self._tensor(value))
                block["tensors"].append(self._tensors[-1])
        return block

    def _operator(self, item: Node | Value, names: dict[Value, str]) -> Record:
        if isinstance(item, Value):
            op = "PLACEHOLDER" if item.is_input else constant_op(item, self.version)
            item = Node(op, [], [item], extras=item.extras)
        return write_operator(item, self._layout, self._with_padding) | {
            "inputs": [names[value] for value in item.inputs if value],
            "outputs": [names[value] for value in item.outputs if value],
        }

    def _tensor(self, value: Value) -> Record:
        record: Record = {key: value.extras[key] for key in _COPIED if key in value.extras}
        record["shape"] = [size if isinstance(size, int) else -1 for size in value.shape or ()]
        record["type"] = types.type_name(value)
        if value.shape is None:
            record["is_unranked"] = True
        if path := value.extras.get("npy", self.npy_names.get(value)):
            record["npy_filename"] = path
        if "scale_data" in value.extras:
            record["scale_data"] = [value.extras["scale_data"]]
        return record

    def _data(self, value: Value) -> Blob | None:
        tensor = value.const or value.extras.get("data")
        if tensor is None or value in self.npy_names:
            return None
        blob: Blob = [types.to_bytes(tensor, value, self.version)]
        return padded(blob) if self._with_padding else blob


def _unique_names(graph: Graph) -> dict[Value, str]:
    """Return a name for each value. The interface and what other blocks read keep theirs."""
    values = list(graph.values())
    names = {value: value.name for value in values if "writes" in value.extras}
    namer = Namer(value.name for value in values)
    pinned = [value for value in values if value.pinned]
    for value in (*pinned, *graph.inputs, *graph.outputs, *values):
        if value not in names:
            names[value] = namer.claim(value.name)
    return names
