"""This module turns a net into the data that `assets/reader.js` hands to Netron."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from zooport.terminal.text import counted, safe, size, tensor_type
from zooport_codecs.document.emit import flow
from zooport_codecs.document.header import Header
from zooport_codecs.errors import UsageError
from zooport_codecs.formats import get_format
from zooport_codecs.graph import Graph, Net, Node, Tensor, Value
from zooport_codecs.graph.composite import COMPOSITE
from zooport_codecs.store.arrays import StoredTensor

MAX_SHOWN_ELEMENTS = 1 << 20  # of a tensor that the user opens
_FEW_ELEMENTS = 16  # are sent with the graph, if the document itself holds them
_MAX_CHARACTERS = 2000  # of one attribute
_LONGEST_TITLE = 21  # that Netron draws in full


class Drawing:
    """Holds a net as plain `data`, for which no weight is read. Values and tensors go by index."""

    def __init__(self, title: str, header: Header, net: Net) -> None:
        self.title = safe(title)
        self.tensors: list[Tensor] = []
        self._constant_ops = get_format(net.format).constant_ops
        self._values: list[dict[str, Any]] = []
        self._indices: dict[Value, int] = {}
        quantization = header.details.get("quantization", {})
        self._layer_statistics = {  # by the name of a layer's result
            name: {"precision": layer["precision"], "error": layer["error"]}
            for layer in quantization.get("layers", {}).values()
            for name in layer["values"]
        }
        graphs = [self._graph(graph) for graph in (net.graph, *net.others)]
        facts = {
            "format version": header.format_version,
            "source": header.source,
            "weights": size(header.tensor_bytes),
            "verification": header.verification,
            "quantised outputs": quantization.get("outputs"),
            "rules": header.rules,
        }
        self.data = {
            "format": net.format,
            "producer": f"zooport {header.converter}",
            "facts": self._fields({key: fact for key, fact in facts.items() if fact}),
            "graphs": graphs,
            "values": self._values,
        }

    def _graph(self, graph: Graph) -> dict[str, Any]:
        """Draw a graph. What a nested one reads from outside becomes further inputs."""
        inputs = map(self._value, (*graph.inputs, *graph.captures()))
        return {
            "name": safe(_title(graph)),
            "inputs": [index for index in inputs if "tensor" not in self._values[index]],
            "outputs": list(map(self._value, graph.outputs)),
            "nodes": [self._node(node) for node in graph.nodes if not self._held_by(node)],
        }

    def _node(self, node: Node) -> dict[str, Any]:
        inputs = self._ports(node.inputs)
        outputs = self._ports(node.outputs)
        if node.domain == COMPOSITE and node.graphs:  # so that its body shows weights and scales
            ends = (*node.graphs[0].inputs, *node.graphs[0].outputs)
            for inner, index in zip(ends, [*inputs, *outputs], strict=False):
                if index is not None:
                    self._indices[inner] = index
        captured = dict.fromkeys(value for graph in node.graphs for value in graph.captures())
        extras = dict(node.extras)
        drawn = {
            "op": safe(node.op),
            "domain": safe(node.domain),
            "version": _version_text(node.version),
            "name": safe(node.name),
            "inputs": inputs,
            "captures": list(map(self._value, captured)),
            "outputs": outputs,
            "attributes": self._fields(node.attrs),
            "statistics": _statistics(extras.pop("layer_stats", None) or self._recorded(node)),
            "extras": self._fields(extras),
        }
        return {key: value for key, value in drawn.items() if value}

    def _recorded(self, node: Node) -> dict[str, Any] | None:
        """Return what the header says of the quantised layer that ends at `node`, or within it."""
        nodes = [node]
        if node.domain == COMPOSITE and node.graphs:
            nodes += node.graphs[0].nodes
        for each in nodes:
            for value in each.outputs:
                if value and value.name in self._layer_statistics:
                    return self._layer_statistics[value.name]
        return None

    def _ports(self, values: list[Value | None]) -> list[int | None]:
        return [None if value is None else self._value(value) for value in values]

    def _held_by(self, node: Node | None) -> Tensor | None:
        """Return the tensor of a constant operator, to draw inside the nodes that read it."""
        if node is None or node.op not in self._constant_ops or len(node.outputs) != 1:
            return None
        value = node.outputs[0]
        if value is None or value.is_output or not value.uses:
            return None
        held = [leaf for _, leaf in _leaves(node.attrs) if isinstance(leaf, Tensor)]
        if value.const is None and len(held) == 1:
            return held[0]
        return value.const

    def _value(self, value: Value) -> int:
        """Return the index of `value`, and draw it if it is new."""
        if value not in self._indices:
            self._indices[value] = len(self._values)
            shape = None
            if value.shape is not None:
                shape = [safe(dim) if isinstance(dim, str) else dim for dim in value.shape]
            drawn: dict[str, Any] = {"name": safe(value.name), "dtype": value.dtype, "shape": shape}
            if tensor := value.const or self._held_by(value.producer):
                drawn["tensor"] = self._tensor(tensor)
            if value.quant:
                drawn["quant"] = [[name, _text(leaf)] for name, leaf in _leaves(value.quant)]
            self._values.append(drawn)
        return self._indices[value]

    def _tensor(self, tensor: Tensor) -> dict[str, Any]:
        drawn = {"index": len(self.tensors), "dtype": tensor.dtype, "shape": tensor.shape}
        self.tensors.append(tensor)
        if tensor.size <= _FEW_ELEMENTS and not isinstance(tensor, StoredTensor):
            drawn["elements"] = elements(tensor)
        return drawn

    def _fields(self, data: Mapping[str, Any]) -> list[dict[str, Any]]:
        fields: list[dict[str, Any]] = []
        for name, leaf in _leaves(data):
            if isinstance(leaf, Graph):
                fields.append({"name": name, "graph": self._graph(leaf)})
            elif isinstance(leaf, Tensor):
                fields.append({"name": name, "tensor": self._tensor(leaf)})
            elif leaf not in (None, ""):
                fields.append({"name": name, "text": _text(leaf)})
        return fields


def elements(tensor: Tensor) -> list[str]:
    """Return the elements as text, since JSON carries no NaN or 64-bit integer to JavaScript."""
    if tensor.size > MAX_SHOWN_ELEMENTS:
        raise UsageError(
            f"It has {tensor.size:,} elements; {MAX_SHOWN_ELEMENTS:,} can be shown.\n"
            "zooport's Python API reads any part of it."
        )
    return [
        safe(item.decode(errors="backslashreplace") if isinstance(item, bytes) else item)
        for item in tensor.numpy().flat
    ]


def _title(graph: Graph) -> str:
    """Return the graph's name, or for the body of a composite what it holds: `Conv + Relu`."""
    if graph.parent is None or graph.parent.domain != COMPOSITE:
        return graph.name
    ops = " + ".join(node.op for node in graph.nodes)
    if len(ops) > _LONGEST_TITLE or "." in ops:  # Netron shows only what follows a full stop
        return counted(len(graph.nodes), "node")
    return ops


def _version_text(version: int | str | None) -> str:
    return f"v{version}" if isinstance(version, int) else safe(version or "")


def _leaves(data: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the leaves of nested records, with names such as `quant.scale`."""
    if isinstance(data, list) and any(isinstance(item, dict | Graph | Tensor) for item in data):
        data = dict(enumerate(data))
    if isinstance(data, dict):
        for key, item in data.items():
            yield from _leaves(item, f"{path}.{safe(key)}" if path else safe(key))
    else:
        yield path, data


def _text(data: Any) -> str:
    if isinstance(data, Tensor) and not isinstance(data, StoredTensor):
        text = f"[{', '.join(elements(data))}]"
    elif isinstance(data, str):
        text = data
    else:
        text = flow(data, _outline)
    if len(text) > _MAX_CHARACTERS:
        text = f"{text[:_MAX_CHARACTERS]}…"
    return safe(text)


def _outline(data: Any) -> str:
    return tensor_type(data.dtype, data.shape) if isinstance(data, Tensor) else "…"


def _statistics(stats: Any) -> list[list[str]]:
    """Return pairs of a name and a figure. SiMa states one metric and its value."""
    if not isinstance(stats, dict):
        return []
    if stats.keys() == {"metric", "error_value"}:
        stats = {_text(stats["metric"]): stats["error_value"]}
    return [[name, _text(leaf)] for name, leaf in _leaves(stats)]
