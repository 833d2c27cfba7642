"""Finding a node that has an old size hard-coded, by comparing shapes before and after a change.

A runtime accepts many such nodes. A reshape to [1, -1] takes any batch, and mixes its rows.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from zooport_codecs.graph import Net, Node, Shape, Value

Shapes: TypeAlias = Mapping[Value, Shape]


@dataclass(frozen=True)
class Operators:
    """The operators of one format, grouped as the checks need them."""

    read_shapes: Collection[str]  # they read the shape of their input, and not its elements
    reshape: Collection[str]  # they lay the elements of their first input out anew
    resample: Collection[str]
    pool: Collection[str]  # with a window of a fixed size
    spatial_axes: slice
    # Returns the axes of its first input along which a node combines or moves elements.
    working_axes: Callable[[Node], Sequence[int]]


def check_batch(
    net: Net, operators: Operators, before: Shapes, after: Shapes, old: int, new: int
) -> str:
    """Return why the rows of the new batch would not be computed independently, or ""."""
    # Where an axis holds more than the batch: how many of its blocks each hold a whole batch.
    blocks: dict[Value, int] = {}
    for node, results in _inferred_nodes(net, before, after):
        operands = [v for v in node.inputs if v in after and v and before.get(v) != after[v]]
        moved = [value for value in results if before[value] != after[value]]
        built_in = f"{node.label} has the batch size {old} built in"
        if not operands or node.op in operators.read_shapes:
            continue
        if not moved and not any(after[value][:1] == (None,) for value in results):
            return built_in
        for value in moved:
            if not _grows_with_batch(before[value], after[value], old, new):
                return f"{built_in}: {list(before[value])} would become {list(after[value])}"
            blocks[value] = blocks.get(operands[0], 1)
        source = node.inputs[0]
        if source is None or source not in operands or source not in before:
            continue
        axes = _moved_axes(before[source], after[source])
        if any(axis % len(after[source]) in axes for axis in operators.working_axes(node)):
            return f"{node.label} works along the batch axis"
        if node.op in operators.reshape and moved and axes:
            was, result = before[moved[0]], after[moved[0]]
            [axis] = _moved_axes(was, result)
            outside = _elements(before[source][: axes[0]]) * blocks.get(source, 1)
            count, rest = divmod(outside, _elements(was[:axis]))
            is_displaced = axes[0] == 0 and axis > 0 and outside == 1
            if rest or is_displaced or _elements([was[axis]]) % (count * old):
                return f"{built_in}: {list(after[source])} would become {list(result)}"
            blocks[moved[0]] = count
    return ""


def check_other_sizes(net: Net, operators: Operators, before: Shapes, after: Shapes) -> str:
    """Return a message about a node that is tied to an old size other than the batch, or ""."""
    for node, results in _inferred_nodes(net, before, after):
        source, result = node.input(0), results[0]
        if source is None or source not in before or source not in after:
            continue
        if before[source] == after[source]:
            continue
        was, now, spatial = before[result], after[result], operators.spatial_axes
        if node.op in operators.reshape:
            is_stale = before[source][:1] == after[source][:1] == was[:1] != now[:1]
        elif node.op in operators.resample:
            is_stale = was == now
        else:  # a window that covered the whole image
            is_stale = node.op in operators.pool and set(was[spatial]) == {1}
            is_stale = is_stale and before[source][spatial] != after[source][spatial]
        if is_stale:
            return f"{node.label} has the shape {list(before[source])} of its input built in"
    return ""


def _inferred_nodes(net: Net, before: Shapes, after: Shapes) -> Iterator[tuple[Node, list[Value]]]:
    """Yield each node with those of its results whose shapes were inferred both times."""
    for graph in net.walk():
        for node in graph.nodes:
            if results := [v for v in node.outputs if v and v in before and v in after]:
                yield node, results


def _moved_axes(before: Shape, after: Shape) -> list[int]:
    return [axis for axis, (was, now) in enumerate(zip(before, after, strict=False)) if was != now]


def _grows_with_batch(before: Shape, after: Shape, old: int, new: int) -> bool:
    axes = _moved_axes(before, after)
    if len(before) != len(after) or len(axes) != 1:
        return False
    was, now = before[axes[0]], after[axes[0]]
    return not (isinstance(was, int) and isinstance(now, int)) or was * new == now * old


def _elements(sizes: Sequence[object]) -> int:
    """Return the product of the sizes that are known."""
    return math.prod(size for size in sizes if isinstance(size, int)) or 1
