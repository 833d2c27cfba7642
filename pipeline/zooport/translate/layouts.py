"""Layouts: the order in which a translated value holds the axes of its source value."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeAlias

from zooport_codecs.graph import Shape

# The translated array is the source's, transposed by these axes. None if they lie alike.
Layout: TypeAlias = tuple[int, ...] | None


def normal(axes: Sequence[int] | None) -> Layout:
    """Return the layout that holds `axes` in this order."""
    return None if axes is None or list(axes) == sorted(axes) else tuple(axes)


def order(layout: Layout, rank: int) -> list[int]:
    """Return the source's axes as they lie in `layout`."""
    return list(layout or range(rank))


def position(layout: Layout, axis: int) -> int:
    """Return where the source's `axis` lies in `layout`."""
    return axis if layout is None else layout.index(axis)


def channels_first(rank: int) -> Layout:
    """Return the layout that moves the source's last axis to the second place."""
    return normal([0, rank - 1, *range(1, rank - 1)]) if rank > 2 else None


def between(have: Layout, want: Layout) -> list[int]:
    """Return the axes of the transpose that takes an array from one layout to another."""
    rank = len(have or want or ())
    return [position(have, axis) for axis in order(want, rank)]


def without(layout: Layout, removed: Collection[int]) -> Layout:
    """Return what is left of `layout` when the source's axes `removed` are dropped."""
    kept = [axis for axis in layout or () if axis not in removed]
    return normal([sorted(kept).index(axis) for axis in kept])


def with_axis(layout: Layout, new: int) -> Layout:
    """Return `layout` after an axis is inserted at `new`, in the source and its translation."""
    if layout is None:
        return None
    axes = [axis + (axis >= new) for axis in layout]
    axes.insert(new, new)
    return normal(axes)


def long_axes(shape: Shape, layout: Layout = None) -> list[int]:
    """Return the axes whose size is not 1. Their order alone decides how the elements lie."""
    return [axis for axis in order(layout, len(shape)) if shape[axis] != 1]
