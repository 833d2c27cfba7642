"""A graph as a net's record, which still holds tensors in place of references."""

from __future__ import annotations

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.sima.layout import NODE_ORDER, Layout, Record, usual_order
from zooport_codecs.graph import Graph, Node, Value


def encode_net(graph: Graph, layout: Layout) -> Record:
    return layout.join("net", _net_fields(graph, layout))


def _net_fields(graph: Graph, layout: Layout) -> Record:
    nodes = [*map(_placeholder, graph.inputs), *graph.nodes]
    if len({node.output.name for node in nodes}) < len(nodes) or graph.declared:
        raise ModelError(f"each value of the net {graph.name!r} must be a node with its own name")
    fields = dict(graph.extras)
    order = fields.pop(NODE_ORDER, None) or usual_order(graph)
    place = {name: index for index, name in enumerate(order)}
    nodes.sort(key=lambda node: place.get(node.output.name, len(place)))
    return fields | {
        "name": graph.name,
        "nodes": [_node(node, layout) for node in nodes],
        "parameters": [value.name for value in graph.inputs],
        "output": graph.outputs[0].name,
    }


def _placeholder(value: Value) -> Node:
    extras = dict(value.extras)
    return Node("placeholder", [], [value], extras.pop("attrs", None), extras=extras)


def _node(node: Node, layout: Layout) -> Record:
    inputs = [value.name for value in node.inputs if value]
    fields = {"name": node.output.name, "inputs": inputs, "ir": _ir(node, layout)}
    return layout.join("node", node.extras | fields)


def _ir(node: Node, layout: Layout) -> Record:
    if node.graphs:
        fields = {"node_type": "subgraph", "_backend": node.attrs.get("backend")}
        return layout.join("subgraph", _net_fields(node.graphs[0], layout) | fields)
    rest: Record = node.extras.get("ir", {})
    if "node_type" in rest:  # one that we do not know
        return rest
    attrs = dict(node.attrs)
    fields = {"node_type": "operator", "op": node.op, "quant": attrs.pop("quant", None)}
    return layout.join("operator", {"attrs": attrs or None, **fields, **rest})
