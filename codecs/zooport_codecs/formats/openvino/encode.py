"""Encoding the graph as an IR's two files."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Files
from zooport_codecs.formats.openvino import bodies, markup, ports, types, weights, xml_layout
from zooport_codecs.formats.openvino.decode import EDGE_KEYS
from zooport_codecs.formats.openvino.markup import Element
from zooport_codecs.graph import Graph, Net, Node, Tensor, Value, inline_composites


def write_model(net: Net, name: str, weights_name: str) -> Files:
    if weights_name == name:
        raise ModelError("the XML of an IR cannot be named .bin, as its weights are")
    inline_composites(net)
    style = net.extras.get("spelling", {})
    encoder = _Encoder(xml_layout.USUAL | style)
    root, _ = encoder.graph("net", net.graph)
    root.attrs = xml_layout.arranged(
        root.attrs | {"version": str(net.extras["version"])}, "name version"
    )
    encoder.constants += zip(net.extras.get("means", ()), weights.mean_images(root), strict=True)
    placement = weights.place([tensor for tensor, _ in encoder.constants], net.extras.get("bin"))
    for (_, data), (offset, size) in zip(encoder.constants, placement.ranges, strict=True):
        data.attrs.update(offset=str(offset), size=str(size))
    files: Files = {name: [markup.write(root, style)]}
    if placement.pieces is not None:
        files[weights_name] = placement.pieces
    return files


@dataclass(slots=True)
class _Layer:
    """Describes an input, a constant, a node or an output as the <layer> that it becomes."""

    type: str
    name: str
    version: object
    extras: dict[str, Any]
    attrs: dict[str, Any]
    inputs: list[Value | None] = field(default_factory=list)
    outputs: list[Value | None] = field(default_factory=list)

    @property
    def input_details(self) -> list[dict[str, Any]]:
        details: list[dict[str, Any]] = self.extras.get("inputs", [])
        return details if len(details) == len(self.inputs) else [{}] * len(self.inputs)

    @classmethod
    def of(cls, item: Value | Node | int, graph: Graph) -> _Layer:
        """Return the layer of an input or a constant, of a node, or of the output with an index."""
        if isinstance(item, Node):
            return cls(
                item.op, item.name, item.version, item.extras, item.attrs, item.inputs, item.outputs
            )
        if isinstance(item, Value):
            extras = item.extras.get("layer", {})
            layer = cls.terminal("Parameter" if item.is_input else "Const", item.name, extras)
            layer.outputs = [item]
            return layer
        results, value = graph.extras.get("results", []), graph.outputs[item]
        extras = results[item] if len(results) == len(graph.outputs) else {}
        layer = cls.terminal("Result", extras.get("name", f"{value.name}/result"), extras)
        layer.inputs = [value]
        return layer

    @classmethod
    def terminal(cls, type: str, name: str, extras: dict[str, Any]) -> _Layer:
        return cls(type, name, extras.get("version", "opset1"), extras, extras.get("data", {}))


class _Encoder:
    def __init__(self, conventions: dict[str, Any]) -> None:
        self.conventions = conventions
        self.constants: list[tuple[Tensor, Element]] = []  # with the <data> that is to place each

    def graph(self, tag: str, graph: Graph) -> tuple[Element, bodies.Ids]:
        """Return the element of a net or a body, and the layer ids of its interface."""
        layout = graph.extras.get("layout", {})
        items = _in_file_order(graph, layout)
        ids = dict(zip(items, xml_layout.numbers(layout.get("ids"), len(items)), strict=True))
        listed = Element("layers")
        sources: dict[Value | None, tuple[int, int]] = {}
        targets: list[tuple[Value, int, int]] = []
        edge_attrs: dict[tuple[int, int], dict[str, str]] = {}
        for item, id in ids.items():
            layer = _Layer.of(item, graph)
            conventions = self.conventions | layer.extras.get("spelling", {})
            input_ports, output_ports = _port_numbers(layer, conventions)
            listed.content.append(self._layer(layer, id, input_ports, output_ports, conventions))
            for value, port in zip(layer.outputs, output_ports, strict=True):
                sources[value] = id, port
            for value, port in zip(layer.inputs, input_ports, strict=True):
                if value is not None:
                    targets.append((value, id, port))
            for port, details in zip(input_ports, layer.input_details, strict=True):
                edge_attrs[id, port] = details.get("edge", {})
        for value, _, _ in targets:
            if value not in sources:
                raise ModelError(f"a body reads the outer value {value.name!r}, as no IR can")
        edges = [(*sources[value], id, port) for value, id, port in targets]
        attrs = ({"name": graph.name} if graph.name else {}) | graph.extras.get("attrs", {})
        others = map(Element.of_plain, graph.extras.get("xml", ()))
        ends = bodies.Ids(
            parameter=[ids[value] for value in graph.inputs],
            result=[ids[index] for index in range(len(graph.outputs))],
        )
        return Element(tag, attrs, [listed, _edges(edges, edge_attrs, layout), *others]), ends

    def _layer(
        self,
        layer: _Layer,
        id: int,
        input_ports: list[int],
        output_ports: list[int],
        conventions: dict[str, Any],
    ) -> Element:
        attrs = {"id": str(id), "name": layer.name, "type": layer.type}
        if layer.version is not None:
            attrs["version"] = str(layer.version)
        attrs = xml_layout.arranged(attrs | layer.extras.get("attrs", {}), conventions["layer"])
        children = [
            self._data(layer, conventions),
            *map(Element.of_plain, layer.extras.get("xml", ())),
            *_ports(layer, input_ports, output_ports, conventions),
            *self._bodies(layer),
        ]
        present = [child for child in children if child is not None]
        tags = xml_layout.in_order([c.tag for c in present], _with_data(conventions["children"]))
        present.sort(key=lambda child: tags.index(child.tag))
        return Element("layer", attrs, list(present))

    def _data(self, layer: _Layer, conventions: dict[str, Any]) -> Element | None:
        """Return the layer's <data>, if it has any. A constant's offset is filled in later."""
        attrs = {key: _text(attr) for key, attr in layer.attrs.items() if not _is_nested(key, attr)}
        inner: list[Element | str] = [*map(Element.of_plain, layer.extras.get("in_data", ()))]
        value = layer.outputs[0] if layer.type in ("Const", "Parameter") else None
        if value is None:
            return Element("data", attrs, inner) if attrs else None
        convention = layer.type.lower()
        # The source's own text for the type and the shape is kept while it means the same.
        if "element_type" not in attrs or types.dtype_of(attrs["element_type"]) != value.dtype:
            attrs["element_type"] = types.element_type(value.dtype)
        if "shape" not in attrs or types.parse_shape(attrs["shape"]) != value.shape:
            attrs["shape"] = types.shape_text(value.shape, conventions[f"{convention}_comma"])
        places = {} if value.is_input else {"offset": "", "size": ""}
        data = Element("data", xml_layout.arranged(attrs | places, conventions[convention]), inner)
        if not value.is_input:
            if value.const is None:
                raise ModelError(f"the value {value.name!r} is used, but nothing defines it")
            self.constants.append((value.const, data))
        return data

    def _bodies(self, layer: _Layer) -> list[Element]:
        graphs = {k: self.graph(k, attr) for k, attr in layer.attrs.items() if type(attr) is Graph}
        maps = [
            bodies.write_map(tag, layer.attrs[tag], graphs[body][1])
            for tag, body in bodies.BODY_OF.items()
            if isinstance(layer.attrs.get(tag), list)
        ]
        return [*maps, *(element for element, _ in graphs.values())]


def _with_data(order: str) -> str:
    """Return an order of children that has a place for <data>, which an edit may have added."""
    return order if "data" in order.split() else f"data {order}"


def _is_nested(key: str, attr: object) -> bool:
    return isinstance(attr, Graph) or (key in bodies.BODY_OF and isinstance(attr, list))


def _text(attr: object) -> str:
    """Return an attribute as text, which it already is unless a plug-in's rule has set it."""
    if isinstance(attr, list | tuple):
        return ", ".join(map(_text, attr))
    return str(attr).lower() if isinstance(attr, bool) else str(attr)


def _in_file_order(graph: Graph, layout: dict[str, Any]) -> list[Value | Node | int]:
    """Return the layers in the source's order if that still fits, or else in the usual one."""
    usual = xml_layout.usual_order(graph)
    usual = [item for item in usual if not isinstance(item, Value) or item.graph is graph]
    items = [usual[place] for place in xml_layout.numbers(layout.get("order"), len(usual))]
    # The order of Parameters and of Results is the model's interface, whatever the note says.
    inputs = tuple(item for item in items if isinstance(item, Value) and item.is_input)
    results = [item for item in items if isinstance(item, int)]
    return items if inputs == graph.inputs and results == sorted(results) else usual


def _port_numbers(layer: _Layer, conventions: dict[str, Any]) -> tuple[list[int], list[int]]:
    """Return the ids of the layer's input ports, and those of its output ports."""
    count = len(layer.inputs) + len(layer.outputs)
    if layer.type == "Const":
        numbers = [conventions["const_port"]]
    else:
        numbers = layer.extras.get("ports", [])
    if len(numbers) != count:
        numbers = list(range(count))
    return numbers[: len(layer.inputs)], numbers[len(layer.inputs) :]


def _ports(
    layer: _Layer, input_ports: list[int], output_ports: list[int], conventions: dict[str, Any]
) -> list[Element]:
    inputs, outputs = Element("input"), Element("output")
    for number, value, detail in zip(input_ports, layer.inputs, layer.input_details, strict=True):
        inputs.content.append(ports.write_input(number, value, detail, conventions))
    for number, value in zip(output_ports, layer.outputs, strict=True):
        outputs.content.append(ports.write_output(number, value or Value(), conventions))
    return [side for side in (inputs, outputs) if side.content]


def _edges(
    edges: list[tuple[int, int, int, int]],
    others: dict[tuple[int, int], dict[str, str]],
    layout: dict[str, Any],
) -> Element:
    if not layout.get("edges_by_target"):
        by_source = sorted(edges)
        edges = [by_source[rank] for rank in xml_layout.numbers(layout.get("edges"), len(edges))]
    attrs = [dict(zip(EDGE_KEYS, map(str, edge), strict=True)) | others[edge[2:]] for edge in edges]
    return Element("edges", {}, [Element("edge", item) for item in attrs])
