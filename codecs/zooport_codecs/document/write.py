"""Writing a net as the body of a graph document: a flat list of graphs, one line to a node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from zooport_codecs.document import tensors
from zooport_codecs.document.emit import block, flow, string
from zooport_codecs.errors import ModelError
from zooport_codecs.graph import Graph, Net, Node, StringTensor, Tensor, Value
from zooport_codecs.graph.names import Namer

_LATER = "\0"  # a placeholder for an array's address; a NUL in a string is always escaped


class Outline(NamedTuple):
    """The text of a body, split at the places where the addresses of its arrays go."""

    pieces: list[str]

    def filled(self, addresses: Sequence[str]) -> bytes:
        """Return the whole text, with `addresses` inserted between the pieces."""
        *pieces, last = self.pieces
        text = [f'{piece}"{address}"' for piece, address in zip(pieces, addresses, strict=True)]
        return "".join([*text, last]).encode()


def outline_body(net: Net, seen: set[Tensor] | None = None) -> tuple[Outline, list[Tensor]]:
    """Return the outline of `net`, and the tensors whose addresses it lacks, in order.

    Every tensor of the net, inline or not, is added to `seen`.
    """
    writer = _Writer(set() if seen is None else seen)
    return Outline(writer.net(net).split(_LATER)), writer.arrays


def write_body(net: Net, store: Callable[[Sequence[Tensor]], Sequence[str]]) -> bytes:
    """Return the text of `net`. `store` gives the addresses of the tensors that are not inline."""
    outline, arrays = outline_body(net)
    return outline.filled(store(arrays))


class _Writer:
    def __init__(self, seen: set[Tensor]) -> None:
        self._seen = seen
        self.arrays: list[Tensor] = []  # in the order of their places in the text
        self._graph_ids: dict[Graph, str] = {}
        self._ids: dict[Value, str] = {}

    def net(self, net: Net) -> str:
        namer = Namer(separator="#")
        self._graph_ids = {graph: namer.claim(graph.name or "graph") for graph in net.walk()}
        lines = ["net:", f"  format: {string(net.format)}"]
        lines += self._extras(net.extras, "  ")
        lines.append("  graphs:")
        for top in (net.graph, *net.others):
            graphs = list(top.walk())
            values = [value for graph in graphs for value in graph.values()]
            namer = Namer((value.name for value in values), separator="#")
            self._ids = {value: namer.claim(value.name) for value in values}
            for graph in graphs:
                lines += self._graph(graph)
        return "\n".join([*lines, ""])

    def _graph(self, graph: Graph) -> Iterable[str]:
        yield f"  - id: {string(self._graph_ids[graph])}"
        if graph.name != self._graph_ids[graph]:
            yield f"    name: {string(graph.name)}"
        yield from self._extras(graph.extras, "    ")
        # An input that is also declared is described once, among the inputs.
        yield from _section("inputs", [self._value(value) for value in graph.inputs])
        yield from _section(
            "values",
            [self._reference(v) if v.is_input else self._value(v) for v in graph.declared],
        )
        yield from _section("nodes", [self._node(node) for node in graph.nodes])
        yield f"    outputs: [{', '.join(map(self._reference, graph.outputs))}]"

    def _extras(self, extras: dict[str, Any], indent: str) -> Iterable[str]:
        if extras:
            yield block({"extras": extras}, indent, self._other).removesuffix("\n")

    def _node(self, node: Node) -> str:
        fields = [f"op: {string(node.op)}"]
        if node.domain:
            fields.append(f"domain: {string(node.domain)}")
        if node.version is not None:
            fields.append(f"version: {flow(node.version)}")
        if node.name:
            fields.append(f"name: {string(node.name)}")
        fields.append(f"in: [{', '.join(map(self._reference, node.inputs))}]")
        fields.append(f"out: [{', '.join(map(self._value, node.outputs))}]")
        if node.attrs:
            fields.append(f"attrs: {self._data(node.attrs)}")
        if node.extras:
            fields.append(f"extras: {self._data(node.extras)}")
        return f"{{{', '.join(fields)}}}"

    def _reference(self, value: Value | None) -> str:
        if value is None:
            return "null"
        if value not in self._ids:
            raise ModelError(f"the value {value.name!r} is used, but nothing defines it")
        return string(self._ids[value])

    def _value(self, value: Value | None) -> str:
        if value is None:
            return "null"
        fields = []
        if value.name != self._ids[value]:
            fields.append(f"name: {string(value.name)}")
        const = value.const
        if const is None or (value.dtype, value.shape) != (const.dtype, const.shape):
            if value.dtype is not None or const is not None:
                fields.append(f"dtype: {flow(value.dtype)}")
            if value.shape is not None:
                fields.append(f"shape: {flow(value.shape)}")
        if const is not None:
            fields.append(f"const: {self._other(const)}")
        if value.quant is not None:
            fields.append(f"quant: {self._data(value.quant)}")
        if value.pinned:
            fields.append("pinned: true")
        if value.extras:
            fields.append(f"extras: {self._data(value.extras)}")
        reference = self._reference(value)
        return f"{{id: {reference}, {', '.join(fields)}}}" if fields else reference

    def _data(self, data: Any) -> str:
        return flow(data, self._other)

    def _other(self, data: Any) -> str:
        if isinstance(data, Graph):
            return f"{{$graph: {string(self._graph_ids[data])}}}"
        if not isinstance(data, Tensor):
            raise TypeError(f"a net cannot hold {data!r}, of type {type(data).__name__}")
        self._seen.add(data)
        if tensors.is_inline(data):
            content = tensors.inline_content(data)
        elif isinstance(data, StringTensor):
            content = self._data(tensors.string_parts(data))[1:-1]
        else:
            self.arrays.append(data)
            content = f"array: {_LATER}"
        return f"{{$tensor: {{dtype: {data.dtype}, shape: {flow(data.shape)}, {content}}}}}"


def _section(key: str, items: list[str]) -> Iterable[str]:
    if items:
        yield f"    {key}:"
        yield from (f"    - {item}" for item in items)
