"""What the way a graph uses an input says about its valid values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from zooport_codecs.graph import Node, Shape, Tensor, Value

MAX_FOLLOWED = 200  # values, so that the cost does not grow with the graph


@dataclass
class Evidence:
    """What the graph shows about one input."""

    table: int | None = None  # the rows of the smallest table that the input indexes
    is_length: bool = False
    is_mask: bool = False
    compared_with: list[Any] = field(default_factory=list)
    vocabulary: list[Any] = field(default_factory=list)
    rank: int | None = None
    sizes: dict[int, int] = field(default_factory=dict)  # by axis, which may be negative
    default: Tensor | None = None


@dataclass(frozen=True)
class Lookups:
    """The operators by which one format looks things up in a table."""

    # Given a node and which of its inputs is read, returns the rows of the table that it indexes.
    rows: Callable[[Node, int], int | None]
    carriers: frozenset[str]  # these pass on the elements of their first input, if not its shape
    mergers: frozenset[str] = frozenset()  # and these the elements of any input

    def evidence(self, value: Value) -> Evidence:
        """Return the table that the input `value` indexes, and its default."""
        tables = (self.rows(node, index) for node, index in self.readers(value))
        return Evidence(table=min(filter(None, tables), default=None), default=value.const)

    def readers(self, value: Value) -> Iterator[tuple[Node, int]]:
        """Yield the readers of `value` and of the values that carry its elements."""
        followed = [value]
        for current in followed:  # grows as it goes
            for node, index in current.uses:
                yield node, index
                carries = node.op in self.mergers or (node.op in self.carriers and index == 0)
                if carries and len(followed) < MAX_FOLLOWED:
                    followed += [out for out in node.outputs if out and out not in followed]


def size_along(shape: Shape | None, axis: object) -> int | None:
    """Return one size of a shape, if there is such an axis and its size is known."""
    if shape is None or not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
        return None
    size = shape[axis]
    return size if isinstance(size, int) else None
