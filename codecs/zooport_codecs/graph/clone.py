"""Independent copies of nets and graphs. Tensors are immutable, so copies share them."""

from __future__ import annotations

from typing import Any

from zooport_codecs.graph.net import Graph, Net, Node, Value


def clone(net: Net) -> Net:
    others = [clone_graph(graph) for graph in net.others]
    return Net(net.format, clone_graph(net.graph), others, _data(net.extras, {}))


def clone_graph(graph: Graph, twins: dict[Value, Value] | None = None) -> Graph:
    """Return a copy of `graph`.

    `twins` maps original values to their copies, and this graph's values are added to it. The copy
    reads the same outer values as `graph`, except those that `twins` maps.
    """
    twins = {} if twins is None else twins
    for value in graph.values():
        twins[value] = Value(
            value.name,
            value.dtype,
            value.shape,
            const=value.const,
            quant=_data(value.quant, twins),
            extras=_data(value.extras, twins),
            pinned=value.pinned,
        )
    copy = Graph(graph.name, _data(graph.extras, twins))
    copy.inputs = [twins[value] for value in graph.inputs]
    for value in graph.declared:
        copy.declare(twins[value])
    for node in graph.nodes:
        copy.add(
            Node(
                node.op,
                [value and twins.get(value, value) for value in node.inputs],
                [value and twins[value] for value in node.outputs],
                _data(node.attrs, twins),
                name=node.name,
                domain=node.domain,
                version=node.version,
                extras=_data(node.extras, twins),
            )
        )
    copy.outputs = [twins.get(value, value) for value in graph.outputs]
    return copy


def _data(data: Any, twins: dict[Value, Value]) -> Any:
    """Return a deep copy of plain data, with any graphs in it cloned."""
    if type(data) is dict:
        return {key: _data(item, twins) for key, item in data.items()}
    if type(data) is list:
        return [_data(item, twins) for item in data]
    return clone_graph(data, twins) if type(data) is Graph else data
