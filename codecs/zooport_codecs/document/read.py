"""Reading a net from the body of a graph document."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import Any

from zooport_codecs.document.parse import parse
from zooport_codecs.document.tensors import Resolver, read_tensor
from zooport_codecs.graph import Graph, Net, Node, Value


def read_body(text: bytes, resolve: Resolver) -> Net:
    """Return the net that `write_body` wrote. `resolve` makes the lazy tensor for an address."""
    graphs: dict[str, Graph] = defaultdict(Graph)  # a node names a graph before it is described
    tensor = partial(read_tensor, resolve=resolve)
    data = parse(text, {"$tensor": tensor, "$graph": graphs.__getitem__})["net"]
    nested = set(graphs)
    tops = []
    values: dict[str, Value] = {}
    for fields in data["graphs"]:
        if fields["id"] not in nested:
            tops.append(graphs[fields["id"]])
            values = {}
        _fill(graphs[fields["id"]], fields, values)
    return Net(data["format"], tops[0], tops[1:], data.get("extras", {}))


def _fill(graph: Graph, fields: dict[str, Any], values: dict[str, Value]) -> None:
    def define(item: str | dict[str, Any]) -> Value:
        if isinstance(item, str):
            return values.get(item) or values.setdefault(item, Value(item))
        values[item["id"]] = value = _value(item)
        return value

    graph.name = fields.get("name", fields["id"])
    graph.extras = fields.get("extras", {})
    graph.inputs = [define(item) for item in fields.get("inputs", ())]
    for item in fields.get("values", ()):
        graph.declare(define(item))
    for node in fields.get("nodes", ()):
        graph.add(
            Node(
                node["op"],
                [None if item is None else values[item] for item in node["in"]],
                [None if item is None else define(item) for item in node["out"]],
                node.get("attrs"),
                name=node.get("name", ""),
                domain=node.get("domain", ""),
                version=node.get("version"),
                extras=node.get("extras"),
            )
        )
    graph.outputs = [values[item] for item in fields["outputs"]]


def _value(fields: dict[str, Any]) -> Value:
    const = fields.get("const")
    typed_by_const = const is not None and "dtype" not in fields
    return Value(
        fields.get("name", fields["id"]),
        fields["const"].dtype if typed_by_const else fields.get("dtype"),
        fields["const"].shape if typed_by_const else fields.get("shape"),
        const=const,
        quant=fields.get("quant"),
        extras=fields.get("extras"),
        pinned=fields.get("pinned", False),
    )
