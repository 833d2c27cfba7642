"""The order of a block's operators and tensors, which means nothing but is kept all the same.

A graph's extras hold it only where it is not the usual one: as "sorted", or as a permutation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from zooport_codecs.formats.tosa.types import SHAPE
from zooport_codecs.graph import Graph, Node, Value

T = TypeVar("T")

_OPERATORS, _TENSORS = "operator_order", "tensor_order"


def record(graph: Graph, operators: list[Node | Value], tensors: list[Value], layout: str) -> None:
    """Record the order in the file. A value among `operators` stands for the one that yields it."""
    if operators != (usual := _usual_operators(graph, layout)):
        graph.extras[_OPERATORS] = _permutation(usual, operators)
    if tensors != (values := _usual_tensors(graph)):
        is_sorted = tensors == _by_name(values)
        graph.extras[_TENSORS] = "sorted" if is_sorted else _permutation(values, tensors)


def forget(graph: Graph) -> None:
    """Drop the recorded order, since the graph has gained or lost something."""
    graph.extras.pop(_OPERATORS, None)
    graph.extras.pop(_TENSORS, None)


def operators(graph: Graph, layout: str) -> list[Node | Value]:
    """Return the operators in the order to write them in."""
    return _permuted(_usual_operators(graph, layout), graph.extras.get(_OPERATORS, []))


def tensors(graph: Graph) -> list[Value]:
    """Return the tensors in the order to write them in."""
    values, order = _usual_tensors(graph), graph.extras.get(_TENSORS, [])
    return _by_name(values) if order == "sorted" else _permuted(values, order)


def _usual_operators(graph: Graph, layout: str) -> list[Node | Value]:
    placeholders = graph.inputs if layout == "0.21" else ()
    return [*placeholders, *(value for value in graph.declared if value.const), *graph.nodes]


def _usual_tensors(graph: Graph) -> list[Value]:
    listed = [v for v in graph.values() if "outer" not in v.extras and "writes" not in v.extras]
    return sorted(listed, key=lambda value: value.extras.get("type") == SHAPE)


def _by_name(values: list[Value]) -> list[Value]:
    return sorted(values, key=lambda value: (value.extras.get("type") == SHAPE, value.name))


def _permutation(usual: Sequence[T], actual: Sequence[T]) -> list[int]:
    places = {item: index for index, item in enumerate(usual)}
    return [places[item] for item in actual]


def _permuted(usual: list[T], order: list[int]) -> list[T]:
    return [usual[index] for index in order] if len(order) == len(usual) else usual
