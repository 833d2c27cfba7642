"""Tensors computed from other tensors when they are read, in bounded memory."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from zooport_codecs.graph import dtypes
from zooport_codecs.graph.tensor import BLOCK_BYTES, Array, Tensor, canonical

# Each slab of a transposed tensor costs a pass over its source, so slabs are large.
TRANSPOSE_SLAB_BYTES = 32 << 20


class _Reshaped(Tensor):
    __slots__ = ("source",)

    def __init__(self, source: Tensor, shape: Iterable[int]) -> None:
        super().__init__(source.dtype, shape)
        if self.size != source.size:
            raise ValueError(f"cannot reshape {source} to {list(self.shape)}")
        self.source: Tensor = source.source if isinstance(source, _Reshaped) else source

    @property
    def is_cheap_to_reread(self) -> bool:
        return self.source.is_cheap_to_reread

    def read(self, start: int, stop: int) -> Array:
        return self.source.read(start, stop)


class _ByRows(Tensor):
    """A tensor computed in slabs of whole rows. A slab is cached until it is read to its end."""

    __slots__ = ("_compute", "_kept", "_lock", "_rows")

    def __init__(
        self, dtype: str, shape: Iterable[int], compute: Callable[[int, int], Array], rows: int
    ) -> None:
        super().__init__(dtype, shape)
        self._compute = compute
        self._rows = max(1, rows)
        self._kept: tuple[int, Array] | None = None
        self._lock = threading.Lock()

    def read(self, start: int, stop: int) -> Array:
        if start >= stop:
            return np.empty(0, self.carrier)
        step = self._rows * math.prod(self.shape[1:])
        parts = []
        with self._lock:
            for index in range(start // step, (stop - 1) // step + 1):
                slab = self._slab(index)
                parts.append(slab[max(0, start - index * step) : stop - index * step])
                self._kept = (index, slab) if stop - index * step < slab.size else None
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _slab(self, index: int) -> Array:
        if self._kept is not None and self._kept[0] == index:
            return self._kept[1]
        first = index * self._rows
        last = min(first + self._rows, self.shape[0] if self.shape else 1)
        slab = np.asarray(self._compute(first, last))
        if slab.dtype != self.carrier and slab.dtype != dtypes.to_numpy(self.dtype):
            raise TypeError(f"computed {slab.dtype} for {self}")
        if slab.size != (last - first) * math.prod(self.shape[1:]):
            raise ValueError(f"computed the shape {slab.shape} for rows {first}:{last} of {self}")
        return canonical(slab.ravel().view(self.carrier), self.dtype)


def by_rows(
    dtype: str,
    shape: Sequence[int],
    compute: Callable[[int, int], Array],
    *,
    multiple: int = 1,
    slab_bytes: int = BLOCK_BYTES,
) -> Tensor:
    """Return a tensor whose rows `first:last` along axis 0 are `compute(first, last)`.

    `first` is always a multiple of `multiple`.
    """
    # Narrow results are mostly computed in wider types, so count at least four bytes each.
    row_bytes = max(1, math.prod(shape[1:])) * max(4, dtypes.lookup(dtype).carrier.itemsize)
    return _ByRows(dtype, shape, compute, max(1, slab_bytes // row_bytes // multiple) * multiple)


def deferred(dtype: str, shape: Sequence[int], compute: Callable[[], Array]) -> Tensor:
    """Return a tensor that `compute` produces all at once, when it is read."""
    return _ByRows(dtype, shape, lambda first, last: compute(), shape[0] if shape else 1)


def rows(tensor: Tensor, first: int, last: int) -> Array:
    """Return `tensor[first:last]`, in its own type."""
    width = math.prod(tensor.shape[1:])
    flat = tensor.read(first * width, last * width).view(dtypes.to_numpy(tensor.dtype))
    return flat.reshape(last - first, *tensor.shape[1:])


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    return tensor if tuple(shape) == tensor.shape else _Reshaped(tensor, shape)


def elementwise(function: Callable[..., Array], dtype: str, *operands: Tensor) -> Tensor:
    """Return a lazy tensor of `function(*operands)`, broadcast as in NumPy and cast to `dtype`."""
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))

    def part(operand: Tensor, first: int, last: int) -> Array:
        varies = len(operand.shape) == len(shape) > 0 and operand.shape[0] > 1
        return rows(operand, first, last) if varies else operand.numpy()

    def compute(first: int, last: int) -> Array:
        with np.errstate(all="ignore"):
            result = function(*(part(operand, first, last) for operand in operands))
            return np.asarray(result).astype(dtypes.to_numpy(dtype), copy=False)

    return by_rows(dtype, shape, compute)


def concatenated(tensors: Sequence[Tensor], axis: int) -> Tensor:
    shape = list(tensors[0].shape)
    axis %= len(shape)
    shape[axis] = sum(tensor.shape[axis] for tensor in tensors)

    def compute(first: int, last: int) -> Array:
        if axis:
            return np.concatenate([rows(tensor, first, last) for tensor in tensors], axis)
        parts = []
        for tensor in tensors:
            count = tensor.shape[0]
            if first < count and last > 0:
                parts.append(rows(tensor, max(first, 0), min(last, count)))
            first, last = first - count, last - count
        return np.concatenate(parts)

    return by_rows(tensors[0].dtype, shape, compute)


def transposed(tensor: Tensor, perm: Sequence[int]) -> Tensor:
    if list(perm) == sorted(perm):
        return tensor
    shape = [tensor.shape[axis] for axis in perm]
    if perm[0] == 0:
        return by_rows(tensor.dtype, shape, lambda i, j: rows(tensor, i, j).transpose(perm))

    def compute(first: int, last: int) -> Array:
        slab = np.empty([last - first, *shape[1:]], dtypes.to_numpy(tensor.dtype))
        as_source = slab.transpose(np.argsort(perm))
        wanted = (slice(None),) * perm[0] + (slice(first, last),)
        step = max(1, BLOCK_BYTES * tensor.shape[0] // tensor.nbytes)
        for row in range(0, tensor.shape[0], step):
            end = min(row + step, tensor.shape[0])
            as_source[row:end] = rows(tensor, row, end)[wanted]
        return slab

    return by_rows(tensor.dtype, shape, compute, slab_bytes=TRANSPOSE_SLAB_BYTES)
