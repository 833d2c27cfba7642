"""Layouts: the order in which a translated value holds the axes of its source value."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

from zooport_codecs.graph import Shape

# The translated array is the source's, transposed by these axes. None if it is not transposed.
Layout: TypeAlias = tuple[int, ...] | None


def normal(axes: Sequence[int] | None) -> Layout:
    """Return the layout that holds `axes` in this order."""
    return None if axes is None or list(axes) == sorted(axes) else tuple(axes)


def order(layout: Layout, rank: int) -> list[int]:
    """Return the source's axes in the order of `layout`."""
    return list(layout or range(rank))


def position(layout: Layout, axis: int) -> int:
    """Return where the source's `axis` lies in `layout`."""
    return axis if layout is None else layout.index(axis)


def positions(layout: Layout, axes: Iterable[int]) -> list[int]:
    return [position(layout, axis) for axis in axes]


def channels_last(rank: int) -> Layout:
    """Return the layout that moves the source's second axis to the last place."""
    return normal([0, *range(2, rank), 1])


def channels_first(rank: int) -> Layout:
    """Return the layout that moves the source's last axis to the second place."""
    return normal([0, rank - 1, *range(1, rank - 1)]) if rank > 2 else None


def between(have: Layout, want: Layout) -> list[int]:
    """Return the axes of the transpose that takes an array from one layout to another."""
    rank = len(have or want or ())
    return positions(have, order(want, rank))


def without(layout: Layout, removed: Collection[int]) -> Layout:
    """Return what is left of `layout` when the source's axes `removed` are dropped."""
    kept = [axis for axis in layout or () if axis not in removed]
    return normal([sorted(kept).index(axis) for axis in kept])


def with_axis(layout: Layout, new: int) -> Layout:
    """Return `layout` after an axis is inserted at `new`, in the source and its translation."""
    if layout is None:
        return None
    axes = [axis + 1 if axis >= new else axis for axis in layout]
    axes.insert(new, new)
    return normal(axes)


def long_axes(shape: Shape, layout: Layout = None) -> list[int]:
    """Return the axes whose size is not 1. Only their order affects the order in memory."""
    return [axis for axis in order(layout, len(shape)) if shape[axis] != 1]
