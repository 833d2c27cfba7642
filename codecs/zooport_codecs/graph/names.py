"""Unique names, for the formats and documents that refer to values by name."""

from __future__ import annotations

from collections.abc import Iterable

from zooport_codecs.graph.net import Graph


class Namer:
    """Hands out each name once; a name that is taken gets a number."""

    def __init__(self, reserved: Iterable[str] = (), separator: str = "_") -> None:
        self._reserved = set(reserved)  # given out only to those who ask for exactly them
        self._separator = separator
        self._last: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._last or (name != wanted and name in self._reserved):
            self._last[wanted] += 1
            name = f"{wanted}{self._separator}{self._last[wanted]}"
        self._last[name] = 1
        return name


def make_names_unique(graph: Graph) -> None:
    """Give every value and named node, at any depth, its own name. The interface keeps its own."""
    graphs = list(graph.walk())
    values = [value for inner in graphs for value in inner.values()]
    pinned = [value for value in values if value.pinned]
    namer = Namer(value.name for value in values)
    for value in dict.fromkeys([*graph.inputs, *graph.outputs, *pinned, *values]):
        value.name = namer.claim(value.name or "value")
    nodes = [node for inner in graphs for node in inner.nodes if node.name]
    namer = Namer(node.name for node in nodes)
    for node in nodes:
        node.name = namer.claim(node.name)
