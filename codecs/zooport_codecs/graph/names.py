"""Unique names, for the formats and documents that refer to values by name."""

from __future__ import annotations

from collections.abc import Iterable

from zooport_codecs.graph.composite import COMPOSITE
from zooport_codecs.graph.net import Graph

_KNOWN_DOMAINS = ("", "ai.onnx", COMPOSITE)  # their operators bind a body by position


class Namer:
    """A source of unique names. A name that is already taken gets a number appended."""

    def __init__(self, reserved: Iterable[str] = (), separator: str = "_") -> None:
        self._reserved = set(reserved)  # never used as a numbered name
        self._separator = separator
        self._last: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._last or (name != wanted and name in self._reserved):
            self._last[wanted] += 1
            name = f"{wanted}{self._separator}{self._last[wanted]}"
        self._last[name] = 1
        return name


def is_foreign_body(graph: Graph) -> bool:
    """Return whether `graph` is the body of an operator that we do not know, such as BeamSearch.

    A runtime may look such a body's inputs and outputs up by name, and read their declared shapes.
    """
    return graph.parent is not None and graph.parent.domain not in _KNOWN_DOMAINS


def make_names_unique(graph: Graph) -> None:
    """Give every value and named node, at any depth, its own name.

    The inputs and outputs of `graph` keep their names. So do those of a foreign body, even if they
    shadow outer names.
    """
    graphs = list(graph.walk())
    values = [value for inner in graphs for value in inner.values()]
    pinned = [value for value in values if value.pinned]
    bodies = [inner for inner in graphs if is_foreign_body(inner)]
    bound = [value for body in bodies for value in (*body.inputs, *body.outputs) if value.name]
    namer = Namer(value.name for value in values)
    kept = set(bound)
    for value in dict.fromkeys([*graph.inputs, *graph.outputs, *pinned, *bound, *values]):
        name = namer.claim(value.name or "value")
        if value not in kept:
            value.name = name
    nodes = [node for inner in graphs for node in inner.nodes if node.name]
    namer = Namer(node.name for node in nodes)
    for node in nodes:
        node.name = namer.claim(node.name)
