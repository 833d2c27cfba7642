"""A tensor as PyTorch saves it: a view of a storage, by an offset, a shape and strides."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from zooport_codecs.graph import Array, Tensor, derived
from zooport_codecs.graph.tensor import BLOCK_BYTES

_GATHER_SLAB_BYTES = 1 << 20  # the positions take several times as much


class View(NamedTuple):
    """Describes a view of a storage. The offset and the strides count elements."""

    storage: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> int:
        """Return the number of elements from its first to its last, with those between."""
        if self.size == 0:
            return 0
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    def dense_axes(self) -> list[int] | None:
        """Return the axes from the outermost, if the view covers its extent exactly once."""
        axes = list(range(len(self.shape)))
        if self.size == 0 or self._is_dense(axes):
            return axes
        axes.sort(key=lambda axis: -self.strides[axis])
        return axes if self._is_dense(axes) else None

    def _is_dense(self, axes: list[int]) -> bool:
        step = 1
        for axis in reversed(axes):
            if self.shape[axis] > 1 and self.strides[axis] != step:
                return False
            step *= self.shape[axis]
        return True


def elements(view: View, extent: Tensor) -> Tensor:
    """Return the view's elements in row-major order, given the flat tensor of its extent."""
    axes = view.dense_axes()
    if axes is not None:
        as_stored = derived.reshaped(extent, [view.shape[axis] for axis in axes])
        return derived.transposed(as_stored, np.argsort(axes).tolist())

    def compute(first: int, last: int) -> Array:
        return _gather(extent, _positions(view, first, last))

    flat = derived.by_rows(view.dtype, [view.size], compute, slab_bytes=_GATHER_SLAB_BYTES)
    return derived.reshaped(flat, view.shape)


def _positions(view: View, first: int, last: int) -> Array:
    """Return where in the extent the elements `first` to `last` lie."""
    rest = np.arange(first, last)
    positions = np.zeros_like(rest)
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if size > 1:
            rest, index = np.divmod(rest, size)
            positions += index * stride
    return positions


def _gather(flat: Tensor, positions: Array) -> Array:
    """Return `flat[positions]`, holding one block of `flat` at a time."""
    order = np.argsort(positions, kind="stable")
    ordered = positions[order]
    result = np.empty(positions.size, flat.carrier)
    done = 0
    while done < ordered.size:
        start = int(ordered[done])
        stop = int(np.searchsorted(ordered, start + BLOCK_BYTES // flat.carrier.itemsize))
        block = flat.read(start, int(ordered[stop - 1]) + 1)
        result[order[done:stop]] = block[ordered[done:stop] - start]
        done = stop
    return result
