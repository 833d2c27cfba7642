"""Recording what a file's writer was free to choose, so that an export can choose the same.

None of it bears on what a model computes, and a note that no longer fits the graph is ignored.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from zooport_codecs.graph import Graph, Net, Node, Value

T = TypeVar("T")

# The conventions of OpenVINO's own writer. A list of words is an order of attributes or children.
USUAL: dict[str, Any] = {
    "layer": "id name type version",
    "children": "data rt_info input output",
    "port": "id precision names",
    "input_precision": True,
    "const": "element_type shape offset size",
    "const_comma": ", ",
    "const_port": 0,
    "parameter": "shape element_type",
    "parameter_comma": ",",
}


class Conventions:
    """Collects how each layer is written, and keeps the commonest choices once for the net."""

    def __init__(self) -> None:
        self._seen: list[tuple[dict[str, Any], str, Any]] = []

    def note(self, extras: dict[str, Any], convention: str, choice: object) -> None:
        self._seen.append((extras, convention, choice))

    def note_order(self, extras: dict[str, Any], convention: str, keys: Iterable[str]) -> None:
        keys = list(keys)
        usual = keys == in_order(keys, USUAL[convention])
        self.note(extras, convention, USUAL[convention] if usual else " ".join(keys))

    def summarise(self) -> dict[str, Any]:
        """Return the net's unusual choices. A layer that differs gets its own `spelling`."""
        common: dict[str, Any] = {}
        counts = Counter((convention, choice) for _, convention, choice in self._seen)
        for (convention, choice), _ in counts.most_common():
            common.setdefault(convention, choice)
        for extras, convention, choice in self._seen:
            if choice != common[convention]:
                extras.setdefault("spelling", {})[convention] = choice
        return {
            convention: choice
            for convention, choice in sorted(common.items())
            if choice != USUAL[convention]
        }


def in_order(keys: Iterable[str], order: str) -> list[str]:
    """Return `keys` with those that `order` lists first, and the others as they come."""
    ranks = {key: rank for rank, key in enumerate(order.split())}
    return sorted(keys, key=lambda key: ranks.get(key, len(ranks)))


def arranged(attrs: dict[str, T], order: str) -> dict[str, T]:
    """Return `attrs` with their keys `in_order`."""
    return {key: attrs[key] for key in in_order(attrs, order)}


def runs(numbers: Iterable[int]) -> str:
    """Return the numbers as ranges, such as "0-5 7 6"."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] + 1 == number:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return " ".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)


def numbers(text: str | None, count: int) -> Sequence[int]:
    """Return the numbers that `runs` wrote if there are `count`, or else 0, 1, 2 and so on."""
    ends = [run.partition("-") for run in (text or "").split()]
    spans = [range(int(first), int(last or first) + 1) for first, _, last in ends]
    if sum(map(len, spans)) != count:
        return range(count)
    return [number for span in spans for number in span]


def note_numbers(notes: dict[str, Any], key: str, found: list[int]) -> None:
    """Record `found` under `key`, unless it is 0, 1, 2 and so on."""
    if found != list(range(len(found))):
        notes[key] = runs(found)


def usual_order(graph: Graph) -> list[Value | Node | int]:
    """Return the inputs, the nodes with each constant before its first reader, and the results."""
    layers: dict[Value | Node | int, None] = dict.fromkeys(graph.inputs)
    for node in graph.nodes:
        layers.update((v, None) for v in node.inputs if v is not None and v.producer is None)
        layers[node] = None
    layers.update((value, None) for value in graph.declared)
    return [*layers, *range(len(graph.outputs))]


def forget_layout(net: Net) -> None:
    """Drop the notes on where things stood in the files, which an edit has made stale."""
    net.extras.pop("bin", None)
    for key in ("odd_tags", "blank_lines"):
        net.extras.get("spelling", {}).pop(key, None)
    for graph in net.walk():
        graph.extras.pop("layout", None)
