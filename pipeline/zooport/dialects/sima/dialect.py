"""The rewrite engine's view of a SiMa net. It also updates the net's lists of node names."""

from __future__ import annotations

from typing import TypeAlias

from zooport.rewrite import Dialect, Match
from zooport_codecs.formats.sima.layout import NODE_ORDER
from zooport_codecs.graph import Graph, Net, Node


class SimaDialect(Dialect):
    def __init__(self, net: Net) -> None:
        super().__init__(net)
        self._names = {graph: _names(graph) for graph in net.walk()}
        self._floats = {g: set(g.extras.get("float_node_list", ())) for g in self._names}

    def is_float(self, node: Node) -> bool:
        """Return whether the node and every enclosing net are still unquantised, as imported."""
        graph = node.graph
        if node.extras.get("status") != "relay" or node.output.quant or graph is None:
            return False
        is_imported = graph.extras.get("status") == "relay"
        return is_imported and (graph.parent is None or self.is_float(graph.parent))

    def stays_float(self, node: Node) -> bool:
        """Return whether the node's net, or an enclosing one, exempts it from quantisation."""
        graph = node.graph
        while graph and node.output.name not in self._floats[graph]:
            graph = graph.parent.graph if graph.parent else None
        return graph is not None

    def is_removable(self, node: Node) -> bool:
        return False  # only the nodes that a rule has matched go

    def finish(self) -> None:
        after = {graph: _names(graph) for graph in self._names}
        # A net's lists may also name the nodes of its subgraphs.
        vanished = set().union(*self._names.values()).difference(*after.values())
        for graph, before in self._names.items():
            gone, extras = before - after[graph], graph.extras
            for key in extras.keys() & {"execution_order", "float_node_list", NODE_ORDER}:
                extras[key] = [n for n in extras[key] if n not in gone and n not in vanished]
            if gone and "prune_dict" in extras:
                extras["prune_dict"] = _prune_dict(graph, gone)


def _names(graph: Graph) -> set[str]:
    return {value.name for value in graph.values()}


def _prune_dict(graph: Graph, gone: set[str]) -> dict[str, list[str]]:
    """Return the names to free after each node. A fused node reads its inputs later than before."""
    values = {value.name: value for value in graph.values()}
    order = dict.fromkeys([*graph.extras.get("execution_order", ()), *values])
    step = {name: index for index, name in enumerate(order)}
    old: dict[str, list[str]] = graph.extras["prune_dict"]
    new: dict[str, list[str]] = {key: [] for key in old if key not in gone}
    for key, names in old.items():
        for name in names:
            if name in gone:
                continue
            readers = values[name].consumers if name in values else []
            moments = [] if key in gone else [key]
            moments += [node.output.name for node in readers]
            if moments:
                new.setdefault(max(moments, key=lambda at: step.get(at, -1)), []).append(name)
    return new


SimaMatch: TypeAlias = Match[SimaDialect]
