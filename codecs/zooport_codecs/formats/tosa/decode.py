"""Decoding a TOSA file into a net."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.overlap import Overlap
from zooport_codecs.formats.source import Source
from zooport_codecs.formats.tosa import npy, order, types, versions
from zooport_codecs.formats.tosa.attributes import read_operator, without_defaults
from zooport_codecs.formats.tosa.identify import has_identifier, identify
from zooport_codecs.formats.tosa.layout import layout
from zooport_codecs.formats.tosa.layout_checks import label
from zooport_codecs.formats.tosa.wire import ALIGNMENT, Record
from zooport_codecs.graph import ArrayTensor, Graph, Net, Node, Tensor, Value
from zooport_codecs.graph.tensor import MAX_RANK

ENTRY = "main"


def read_model(source: Source, version: str | None) -> Net:
    root, layouts = identify(source, version)
    decoder = _Decoder(source, layouts[0])
    graphs = [
        decoder.graph(block, region.get("name", "") if "regions" in root else None)
        for region in root.get("regions", [root])
        for block in region["blocks"]
    ]
    _check_unique([region.get("name", "") for region in root.get("regions", ())], "regions")
    _link_blocks(graphs)
    entry = next((index for index, graph in enumerate(graphs) if _is_entry(graph)), 0)

    extras: dict[str, Any] = {"layouts": layouts}
    for key in ("version", "software_version", "compatibility"):
        if root.get(key):
            extras[key] = root[key]
    if not has_identifier(source):
        extras["identifier"] = False
    if decoder.has_padding:
        extras["padded"] = True
    if entry:
        extras["entry_at"] = entry
    net = Net("tosa", graphs.pop(entry), graphs, extras)
    if version and not versions.is_stored(extras.get("version", {})):
        versions.stamp(net, layouts[0])
    return net


def _is_entry(graph: Graph) -> bool:
    return bool(graph.extras.get("region", graph.name) == ENTRY)


def _check_unique(names: list[str], what: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise ModelError(f"two {what} are named {name!r}")
        seen.add(name)


class _Decoder:
    def __init__(self, source: Source, version: str) -> None:
        self.has_padding = False
        self._source = source
        self._version = version
        self._overlap = cache(Overlap)  # one for each file

    def graph(self, block: Record, region: str | None) -> Graph:
        graph = Graph(block.get("name", ""))
        if region not in (None, graph.name):
            graph.extras["region"] = region
        listed = [self._tensor(tensor) for tensor in block.get("tensors", ())]
        listed += [self._shape(shape) for shape in block.get("shapes", ())]
        _check_unique([value.name for value in listed], f"tensors of the block {graph.name!r}")
        _check_unique(block.get("inputs", []), f"inputs of the block {graph.name!r}")
        scope = {value.name: value for value in listed}

        def read(name: str) -> Value:
            if name not in scope:
                scope[name] = Value(name, extras={"outer": True})
            return scope[name]

        if missing := set(block.get("inputs", ())) - scope.keys():
            raise ModelError(f"the input {min(missing)!r} is not among its block's tensors")
        graph.inputs = map(read, block.get("inputs", ()))
        operators = [
            self._operator(operator, [*map(read, operator.get("inputs", ()))], scope, graph)
            for operator in block.get("operators", ())
        ]
        graph.outputs = map(read, block.get("outputs", ()))
        for value in scope.values():
            if value.graph is None:
                graph.declare(value)
        order.record(graph, operators, listed, self._version)
        return graph

    def _operator(
        self, operator: Record, inputs: list[Value], scope: dict[str, Value], graph: Graph
    ) -> Node | Value:
        """Return the new node, or the value that stands for a constant or a placeholder."""
        if operator["op"] == "PLACEHOLDER":
            return scope[operator["outputs"][0]]
        _check_unique(operator.get("outputs", []), f"outputs of {label(operator)}")
        outputs = [_result(operator, name, scope) for name in operator.get("outputs", ())]
        node = Node(operator["op"], inputs, outputs)
        self.has_padding |= read_operator(operator, node, layout(self._version))
        if len(outputs) == 1 and not inputs and not node.attrs:
            (value,) = outputs
            is_constant = node.op == constant_op(value, self._version) and not value.pinned
            if is_constant and (tensor := self._take_data(value)) is not None:
                value.const = tensor
                value.extras.update(node.extras)
                return graph.declare(value)
        return graph.add(node)

    def _take_data(self, value: Value) -> Tensor | None:
        """Return a constant's tensor, from its .npy file or out of its extras."""
        if "npy" in value.extras and value.dtype:
            file = self._source.open(value.extras["npy"])
            self._overlap(file).count(file.size)
            return npy.load(file, value)
        if value.dtype and value.shape and 0 in value.shape and None not in value.shape:
            return types.from_bytes(ArrayTensor.of_bytes(b""), value, self._version)
        data: Tensor | None = value.extras.pop("data", None)
        return data

    def _tensor(self, record: Record) -> Value:
        extras = without_defaults(record)
        name, shape, kind = extras.pop("name", ""), extras.pop("shape", []), extras.pop("type", "")
        if len(shape) > MAX_RANK:
            raise ModelError(
                f"{name!r} has {len(shape):,} axes; the limit is {MAX_RANK}",
                kind=ErrorKind.OVER_LIMIT,
            )
        if min(shape, default=0) < -1:
            raise ModelError(f"{name!r} has a negative size: {shape}")
        value = Value(name, types.DTYPES.get(kind), pinned="variable" in extras)
        if shape or not extras.pop("is_unranked", False):
            value.shape = tuple(None if size < 0 else size for size in shape)
        if kind in types.CARRIED_AS:
            value.dtype, extras["type"] = types.CARRIED_AS[kind], kind
        if "npy_filename" in extras:
            extras["npy"] = extras.pop("npy_filename")
        for prefix in ("", "scale_"):
            offset, size = extras.pop(f"{prefix}offset", 0), extras.pop(f"{prefix}size", 0)
            if offset > 1 and size:
                extras[f"{prefix}data"] = self._source.main.span(offset, size)
                self._overlap(self._source.main).count(size)
        value.extras = extras
        if "data" in extras:
            extras["data"] = self._typed(extras["data"], value)
        return value

    def _shape(self, record: Record) -> Value:
        shape = [record.get("rank", 0)]
        value = Value(record.get("name", ""), "int64", shape, extras={"type": types.SHAPE})
        if data := without_defaults(record).get("data"):
            value.extras["data"] = self._typed(data, value)
        return value

    def _typed(self, data: Any, value: Value) -> Tensor:
        """Return a byte vector as a tensor with the type and the shape of `value`."""
        if value.dtype is None:
            raise ModelError(f"the tensor {value.name!r} has data but no type")
        needed = types.bytes_needed(value, self._version)
        if data.size not in (needed, needed + -needed % ALIGNMENT):
            raise ModelError(
                f"the tensor {value.name!r} has {data.size:,} bytes, "
                f"but {value.dtype}{types.static_shape(value)} takes {needed:,}"
            )
        self.has_padding |= data.size > needed
        return types.from_bytes(self._source.main.span(data.offset, needed), value, self._version)


def constant_op(value: Value, version: str) -> str:
    """Return the operator that yields the constant `value` in this version."""
    return "CONST_SHAPE" if types.is_shape(value) and versions.since(version, "0.90") else "CONST"


def _result(operator: Record, name: str, scope: dict[str, Value]) -> Value:
    """Return the value that `operator` yields under `name`."""
    value = scope.get(name)
    if value is None or "outer" in value.extras:
        raise ModelError(f"{label(operator)} yields {name!r}, which its block does not list")
    if "variable" in value.extras:  # a value has one producer, so each write is a value of its own
        return Value(name, value.dtype, value.shape, extras={"writes": True}, pinned=True)
    if value.graph is not None:
        raise ModelError(f"{label(operator)} yields {name!r}, which already has a source")
    return value


def _link_blocks(graphs: list[Graph]) -> None:
    """Pin the values that one block reads from another by name alone."""
    defined: dict[str, list[Value]] = defaultdict(list)
    borrowed: dict[str, list[Value]] = defaultdict(list)
    for graph in graphs:
        for value in graph.values():
            if value.producer or value.is_input or value.const or value.pinned:
                defined[value.name].append(value)
            elif value.is_used:
                borrowed[value.name].append(value)
    for name, readers in borrowed.items():
        sources = defined.get(name, [])
        for value in (*readers, *sources):
            value.pinned = True
        for value in readers:
            if "outer" not in value.extras:
                continue
            if not sources:
                raise ModelError(f"the tensor {name!r} is read, but no block defines it")
            value.dtype, value.shape = sources[0].dtype, sources[0].shape
