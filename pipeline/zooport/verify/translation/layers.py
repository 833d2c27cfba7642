"""Choosing the inner values at which a translation is cut, and the error allowed in each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from zooport.rewrite.journal import Correspondence
from zooport.verify.harness import Harness
from zooport.verify.rounding import UNSEEN_ROUNDING, USUAL, Allowance, Grid
from zooport_codecs.graph import Graph, Value


class Pair(NamedTuple):
    """A value of the source, and the value of the translation that stands for it."""

    source: Value
    result: Value
    axes: tuple[int, ...] | None = None  # take the source's array to the result's layout


def inner_pairs(
    ours: Harness, source: Graph, theirs: Harness, result: Graph, correspondence: Correspondence
) -> list[Pair]:
    """Return the computed values that both graphs have, in the source's order.

    Without a list from the translator, values are paired by name.
    """
    computed = [value for node in result.nodes for value in node.outputs if value]
    uses = Counter(name for value in computed for name in theirs.names(value))
    made = {name: value for value in computed for name in theirs.names(value) if uses[name] == 1}
    varying = _varying(source)
    pairs: dict[Value, Pair] = {}  # by the result's value
    for place, value in enumerate(source.values()):
        if value.producer is None or value not in varying or _is_only_quantised(ours, value):
            continue
        if not correspondence.values and value.name in made:
            pairs[made[value.name]] = Pair(value, made[value.name])
        elif (counterpart := correspondence.values.get(place)) and counterpart.name in made:
            # If one value stands for several, as after a fusion, it holds the last of them.
            pairs[made[counterpart.name]] = Pair(value, made[counterpart.name], counterpart.axes)
    return [pair for pair in pairs.values() if ours.can_watch(pair.source)]


def _varying(graph: Graph) -> set[Value]:
    """Return the values that are not computed from constants alone."""
    varying = {*graph.inputs, *(value for value in graph.declared if value.const is None)}
    for node in graph.nodes:
        reads = node.reads()
        is_source = not reads and node.op != "Constant"  # such as a variable, or a random number
        if is_source or node.op in ("ReadValue", "RandomUniform") or not varying.isdisjoint(reads):
            varying.update(filter(None, node.outputs))
    return varying


def _is_only_quantised(harness: Harness, value: Value) -> bool:
    """Return whether a float is seen only after rounding, so that a runtime need never make it."""
    readers = [node.outputs[0] for node in value.consumers if node.outputs]
    are_quantised = [reader is not None and harness.grid(reader) is not None for reader in readers]
    return harness.grid(value) is None and bool(readers) and all(are_quantised)


def is_quantised(harness: Harness, graph: Graph) -> bool:
    """Return whether the graph rounds anything but its weights to a grid."""
    computed = (value for value in _varying(graph) if value.producer is not None)
    return any(harness.grid(value) is not None for value in computed)


def allowances(harness: Harness, graph: Graph, cut: Container[Value]) -> dict[Value, Allowance]:
    """Return what each value may be off by when those in `cut` are fed from the source.

    It is the widest allowance of the operators since the last cut.
    """
    varying = _varying(graph)
    found: dict[Value, Allowance] = {}
    inexact: set[Value] = set()  # these are on a grid, and may be a step away on it
    for node in graph.nodes:
        reads = [value for value in node.reads() if value in varying and value not in cut]
        inner = (n for body in node.graphs for nested in body.walk() for n in nested.nodes)
        allowance = USUAL
        for operator in (node, *inner):
            allowance = allowance.widened(harness.allowance(operator))
        for value in reads:
            allowance = allowance.widened(found.get(value, USUAL))
        for output in filter(None, node.outputs):
            grid = harness.grid(output)
            found[output] = allowance
            if any(not _has_same_steps(harness.grid(value), grid) for value in inexact & {*reads}):
                found[output] = allowance.widened(UNSEEN_ROUNDING)
            operands = (value for value in node.reads() if value in varying)
            rounds = not all(_has_same_steps(harness.grid(value), grid) for value in operands)
            if grid is not None and (rounds or not inexact.isdisjoint(reads)):
                inexact.add(output)
    return found


def _has_same_steps(one: Grid | None, other: Grid | None) -> bool:
    return one is not None and other is not None and np.array_equal(one.step, other.step)
