"""Decoding an IR's XML into the graph."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.openvino import bodies, markup, ports, types, weights, xml_layout
from zooport_codecs.formats.openvino.ignored import ignored_content
from zooport_codecs.formats.openvino.markup import Element
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Graph, Net, Node, Value
from zooport_codecs.graph.tensor import MAX_RANK

VERSIONS = (10, 11)
MAX_IGNORED_NAMED = 5

_PORT_COUNTS = {"Parameter": (0, 1), "Const": (0, 1), "Result": (1, 0)}
EDGE_KEYS = ("from-layer", "from-port", "to-layer", "to-port")


def read_model(source: Source, weights_name: str) -> Net:
    root, style = markup.parse(source.main.read_all(markup.MAX_XML_BYTES))
    if root.tag != "net":
        raise ModelError(f"the root of an IR is <net>, not <{root.tag}>")
    version = types.integer(root.require("version"), "the IR version")
    if version not in VERSIONS:
        advice = "; convert the original model again" if version < min(VERSIONS) else ""
        raise ModelError(
            f"IR version {version} is not supported, only 10 and 11{advice}",
            kind=ErrorKind.UNKNOWN_VERSION,
        )
    if weights_name == source.name:
        raise ModelError("the XML of an IR cannot be named .bin, as its weights are")
    decoder = _Decoder(weights.Reader(source, weights_name))
    del root.attrs["version"]
    graph, _ = decoder.graph(root)
    if lost := sorted(decoder.ignored)[:MAX_IGNORED_NAMED]:
        source.warnings.append(f"an IR has no place for {', '.join(lost)}; exports leave that out")
    means = []
    for mean in weights.mean_images(root):
        offset, size = (_natural(mean.attrs[key], f"a mean's {key}") for key in ("offset", "size"))
        means.append(decoder.weights.constant("uint8", (size,), offset, size))
    style |= decoder.conventions.summarise()
    for holder, key in decoder.optional:
        if not holder[key]:
            del holder[key]
    extras = {
        "version": version,
        "means": means,
        "spelling": style,
        "bin": decoder.weights.layout(),
    }
    return Net("openvino", graph, extras={key: item for key, item in extras.items() if item})


class _Layer:
    """Holds a <layer> while it becomes an input, a constant, a node or an output."""

    def __init__(self, element: Element) -> None:
        self.element = element
        self.id = _natural(element.require("id"), "a layer's id")
        self.name = element.attrs.get("name", "")
        self.type = element.require("type")
        self.parts: dict[str, Element] = {}
        self.extras: dict[str, Any] = {}
        self.edge_attrs: dict[int, dict[str, str]] = {}  # unknown ones, by input port
        self.item: Value | Node | int = 0  # what stands for it in `xml_layout.usual_order`
        with self.named_in_errors():
            for child in element.children:
                if self.parts.setdefault(child.tag, child) is not child and _is_structure(child):
                    raise ModelError(f"it has two <{child.tag}> elements")
            self.data = dict(self.parts.get("data", Element("data")).attrs)
            self.input_ports, self.output_ports = self._ports("input"), self._ports("output")
            counts = len(self.input_ports), len(self.output_ports)
            if _PORT_COUNTS.get(self.type, counts) != counts:
                raise ModelError(f"it has {counts[0]} input and {counts[1]} output ports")
            self.inputs: dict[int, Value | None] = dict.fromkeys(self.input_ports)
            self.outputs: dict[int, Value] = {}
            for index, (number, port) in enumerate(self.output_ports.items()):
                label = f"{self.name}.{index}" if len(self.output_ports) > 1 else self.name
                self.outputs[number] = ports.read_output(port, label)

    def _ports(self, side: str) -> dict[int, Element]:
        elements = _only(self.parts.get(side), "port")
        found = {_natural(port.require("id"), "a port's id"): port for port in elements}
        if len(found) != len(elements):
            raise ModelError(f"two {side} ports have one id")
        return found

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Add the layer's type and name to any ModelError that the block raises."""
        try:
            yield
        except ModelError as error:
            raise ModelError(f"{self.type} layer {self.name!r}: {error}", kind=error.kind) from None


def _natural(text: str, what: str) -> int:
    if (number := types.integer(text, what)) < 0:
        raise ModelError(f"{what} is negative")
    return number


def _only(parent: Element | None, tag: str) -> list[Element]:
    """Return the children of a list element. Raise if it holds more, which would be lost."""
    if parent is None:
        return []
    others = [*parent.attrs, *(f"<{c.tag}>" for c in parent.children if c.tag != tag)]
    if others:
        raise ModelError(f"<{parent.tag}> holds an unexpected {others[0]}")
    return parent.children


def _is_structure(child: Element) -> bool:
    """Return whether a child of a layer is its data, its ports, a port map or a body."""
    known = child.tag in ("data", "input", "output") or child.tag in bodies.BODY_OF
    return known or child.find("layers") is not None


class _Decoder:
    def __init__(self, reader: weights.Reader) -> None:
        self.weights = reader
        self.conventions = xml_layout.Conventions()
        self.ignored: set[str] = set()
        self.optional: list[tuple[dict[str, Any], str]] = []  # to delete if they stay empty

    def graph(self, element: Element) -> tuple[Graph, bodies.Ids]:
        """Return the graph of a <net> or a body, and the layer ids of its interface."""
        listed, wired = element.find("layers"), element.find("edges")
        if listed is None:
            raise ModelError(f"<{element.tag}> has no <layers>")
        layers = [_Layer(child) for child in _only(listed, "layer")]
        edges = _connect(layers, _only(wired, "edge"))
        self.ignored.update(ignored_content(element))
        attrs = dict(element.attrs)
        graph = Graph(attrs.pop("name") if attrs.get("name") else "")
        for layer in layers:
            with layer.named_in_errors():
                self._add(layer, graph)
        parameters = [layer for layer in layers if layer.type == "Parameter"]
        results = [layer for layer in layers if layer.type == "Result"]
        graph.inputs = [value for layer in parameters for value in layer.outputs.values()]
        graph.outputs = [value for layer in results for value in layer.inputs.values() if value]
        for place, layer in enumerate(results):
            layer.item = place
        for layer in layers:  # only now, since a constant's <data> overrules its port
            self._note_ports(layer)
        extras = {
            "results": [layer.extras for layer in results],
            "attrs": attrs,
            "xml": [c.plain() for c in element.children if c is not listed and c is not wired],
            "layout": _layout(graph, layers, edges),
        }
        graph.extras = {key: item for key, item in extras.items() if item}
        return graph, bodies.Ids([p.id for p in parameters], [r.id for r in results])

    def _add(self, layer: _Layer, graph: Graph) -> None:
        attrs, extras = layer.element.attrs, layer.extras
        if layer.type == "Result":
            extras["name"] = layer.name
        if others := {k: v for k, v in attrs.items() if k not in ("id", "name", "type", "version")}:
            extras["attrs"] = others
        is_node = layer.type not in _PORT_COUNTS
        children = layer.element.children
        if xml := [c.plain() for c in children if not _is_modelled(c, is_node)]:
            extras["xml"] = xml
        if layer.data and (inner := layer.parts["data"].children):
            extras["in_data"] = [child.plain() for child in inner]
        self.conventions.note_order(extras, "layer", attrs)
        if is_node:
            layer.item = graph.add(self._node(layer))
        else:
            self._terminal(layer, graph)
        tags = [child.tag for child in children]
        if any(tag not in xml_layout.USUAL["children"].split() for tag in tags):
            self.conventions.note(extras, "children", " ".join(dict.fromkeys(tags)))
        else:
            self.conventions.note_order(extras, "children", tags)

    def _node(self, layer: _Layer) -> Node:
        nested: dict[str, Any] = {}
        ids = {}
        for tag, part in layer.parts.items():
            if part.find("layers"):
                nested[tag], ids[tag] = self.graph(part)
        for tag, body in bodies.BODY_OF.items():
            if tag in layer.parts:
                if body not in ids:
                    raise ModelError(f"it has a <{tag}> but no <{body}>")
                nested[tag] = bodies.read_map(layer.parts[tag], ids[body])
        if clash := sorted(nested.keys() & layer.data.keys()):
            raise ModelError(f"{clash[0]} is both an attribute and an element")
        node = Node(
            layer.type,
            layer.inputs.values(),
            layer.outputs.values(),
            layer.data | nested,
            name=layer.name,
            version=layer.element.attrs.get("version"),
        )
        node.extras = layer.extras
        return node

    def _terminal(self, layer: _Layer, graph: Graph) -> None:
        """Decode a Parameter, Const or Result. What its value cannot hold goes to `extras`."""
        if (version := layer.element.attrs.get("version")) != "opset1":
            layer.extras["version"] = version
        if layer.type != "Result":
            [value] = layer.outputs.values()
            layer.item = value
            value.name = layer.name
            value.extras["layer"] = layer.extras
            self.optional.append((value.extras, "layer"))
            self._declare(layer, value)
            if layer.type == "Const":
                graph.declare(value)
        elif None in layer.inputs.values():
            raise ModelError("no edge leads to it")
        if layer.data:
            layer.extras["data"] = layer.data

    def _declare(self, layer: _Layer, value: Value) -> None:
        """Give the value of a Parameter or Const its type and shape, and a Const its tensor."""
        data, convention = layer.parts.get("data", Element("data")), layer.type.lower()
        self.conventions.note_order(layer.extras, convention, data.attrs)
        type_name, shape = data.require("element_type"), data.require("shape")
        value.dtype, value.shape = types.dtype_of(type_name), types.parse_shape(shape)
        comma = ", " if ", " in shape else ","
        if "," in shape:
            self.conventions.note(layer.extras, f"{convention}_comma", comma)
        if type_name == types.element_type(value.dtype):
            del layer.data["element_type"]
        if shape == types.shape_text(value.shape, comma):
            del layer.data["shape"]
        if layer.type == "Const":
            sizes = tuple(dim for dim in value.shape or () if isinstance(dim, int))
            if value.dtype is None or sizes != value.shape:
                raise ModelError("its type or its shape is dynamic")
            if len(sizes) > MAX_RANK:
                raise ModelError(
                    f"it has {len(sizes)} axes; the limit is {MAX_RANK}", kind=ErrorKind.OVER_LIMIT
                )
            offset, size = (types.integer(data.require(key), key) for key in ("offset", "size"))
            value.const = self.weights.constant(value.dtype, sizes, offset, size)
            del layer.data["offset"], layer.data["size"]

    def _note_ports(self, layer: _Layer) -> None:
        """Record in `extras` what the layer's ports say that its values do not."""
        extras, numbers = layer.extras, [*layer.inputs, *layer.outputs]
        if layer.type == "Const":
            self.conventions.note(extras, "const_port", numbers[0])
        elif numbers != list(range(len(numbers))):
            extras["ports"] = numbers
        for number, value in layer.outputs.items():
            port = layer.output_ports[number]
            if "names" in port.attrs:
                self.conventions.note_order(extras, "port", port.attrs)
            if details := ports.details(port, value, is_output=True):
                value.extras["port"] = details
        if not layer.inputs:
            return
        stated = ["precision" in port.attrs for port in layer.input_ports.values()]
        self.conventions.note(extras, "input_precision", any(stated))
        inputs = [
            ports.details(port, layer.inputs[number], is_output=False)
            for number, port in layer.input_ports.items()
        ]
        for number, details, has_precision in zip(layer.inputs, inputs, stated, strict=True):
            if number in layer.edge_attrs:
                details["edge"] = layer.edge_attrs[number]
            if any(stated) and not has_precision:
                details.setdefault("attrs", {})["precision"] = None
        if any(inputs):
            extras["inputs"] = inputs


def _is_modelled(child: Element, is_node: bool) -> bool:
    """Return whether the encoder makes this child of a layer again from the graph."""
    if child.tag == "data":
        return bool(child.attrs)
    if child.tag in ("input", "output"):
        return bool(child.children)
    return is_node and _is_structure(child)


def _connect(layers: list[_Layer], elements: list[Element]) -> list[tuple[int, ...]]:
    """Set each layer's inputs from the <edge> elements, and return the edges as numbers."""
    by_id: dict[int, _Layer] = {}
    for layer in layers:
        if by_id.setdefault(layer.id, layer) is not layer:
            raise ModelError(f"two layers have the id {layer.id}")
    edges = [tuple(types.integer(edge.require(key), key) for key in EDGE_KEYS) for edge in elements]
    for element, (start, start_port, end, end_port) in zip(elements, edges, strict=True):
        if start not in by_id or start_port not in by_id[start].outputs:
            raise ModelError(f"an edge starts at port {start_port} of layer {start}: no such port")
        if end not in by_id or end_port not in by_id[end].inputs:
            raise ModelError(f"an edge ends at port {end_port} of layer {end}: no such port")
        if by_id[end].inputs[end_port] is not None:
            raise ModelError(f"two edges end at port {end_port} of layer {end}")
        by_id[end].inputs[end_port] = by_id[start].outputs[start_port]
        if others := {key: text for key, text in element.attrs.items() if key not in EDGE_KEYS}:
            by_id[end].edge_attrs[end_port] = others
    return edges


def _layout(graph: Graph, layers: list[_Layer], edges: list[tuple[int, ...]]) -> dict[str, Any]:
    """Return the order and ids of the layers and the order of the edges, where unusual."""
    layout: dict[str, Any] = {}
    places = {item: place for place, item in enumerate(xml_layout.usual_order(graph))}
    xml_layout.note_numbers(layout, "order", [places[layer.item] for layer in layers])
    xml_layout.note_numbers(layout, "ids", [layer.id for layer in layers])
    if edges == sorted(edges):
        return layout
    input_ports = [(layer.id, port) for layer in layers for port in layer.inputs]
    if [edge[2:] for edge in edges] == input_ports:
        return layout | {"edges_by_target": True}
    ranks = {edge: rank for rank, edge in enumerate(sorted(edges))}
    return layout | {"edges": xml_layout.runs(ranks[edge] for edge in edges)}
