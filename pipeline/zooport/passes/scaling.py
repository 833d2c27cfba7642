"""Making new weights from old ones, in any format, without overflow or underflow."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from zooport.rewrite import Editor
from zooport_codecs.graph import Array, Tensor, derived, dtypes
from zooport_codecs.graph.tensor import BLOCK_BYTES

_HARMLESS_SHRINKING = 2.0**-32  # of float32 and float64, which have range to spare


def narrowed(m: Editor, numbers: Array, dtype: str) -> Array:
    """Return `numbers` as `dtype`, in which they must be finite."""
    with np.errstate(over="ignore"):
        result = np.asarray(numbers).astype(dtypes.to_numpy(dtype))
    m.require(np.isfinite(result).all(), "the new weights would not be finite")
    return result


class _Scaled(Tensor):
    """A lazy product of a weight and factors. Scaling it again updates the factors, not nesting."""

    __slots__ = ("_product", "factors", "source")

    def __init__(self, weight: Tensor, factors: Array) -> None:
        super().__init__(weight.dtype, weight.shape)
        self.source: Tensor = weight.source if isinstance(weight, _Scaled) else weight
        # Factors are kept by shape, since those of rows and columns together would be as large as
        # the weight.
        self.factors: dict[tuple[int, ...], Array] = (
            dict(weight.factors) if isinstance(weight, _Scaled) else {}
        )
        self.factors[factors.shape] = self.factors.get(factors.shape, 1.0) * factors
        self._product = derived.by_rows(self.dtype, self.shape, self._rows)

    @property
    def limits(self) -> np.finfo[Any]:
        """The limits of the type in which the product is computed."""
        return np.finfo(np.promote_types(self.dtype, np.float32))

    def _rows(self, first: int, last: int) -> Array:
        parts = (part[first:last] if len(part) > 1 else part for part in self.factors.values())
        factors = reduce(np.multiply, parts).astype(self.limits.dtype)
        return np.asarray(derived.rows(self.source, first, last) * factors, self.carrier)

    def read(self, start: int, stop: int) -> Array:
        return self._product.read(start, stop)


def scaled(m: Editor, weight: Tensor, factors: Array) -> Tensor:
    """Return the lazy product `weight * factors`. `factors` has the weight's rank."""
    with np.errstate(all="ignore"):
        result, sizes = _Scaled(weight, factors), np.abs(factors)
        totals = [np.abs(part) for part in result.factors.values()]
        largest = np.prod([part.max() for part in totals])
        smallest = np.prod([part.min(initial=1, where=part > 0) for part in totals])
        m.require(largest <= result.limits.max, "the new weights would not be finite")
        m.require(smallest >= result.limits.tiny, "the new weights would underflow")
        if weight.dtype == "float16" or sizes.max() > 1 or smallest < _HARMLESS_SHRINKING:
            peaks, limits = _peaks(weight, factors.shape), np.finfo(weight.dtype)
            m.require((peaks * sizes <= limits.max).all(), "the new weights would not be finite")
            vanishes = (peaks * sizes < limits.tiny) & (peaks >= limits.tiny) & (sizes > 0)
            m.require(not vanishes.any(), "the new weights would underflow")
    return result


def _peaks(weight: Tensor, shape: tuple[int, ...]) -> Array:
    """Return the largest magnitudes in `weight`, along the axes on which `shape` is 1."""
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    peaks = np.zeros(shape)
    for first, block in row_blocks(weight):
        part = peaks[first : first + len(block)] if shape[0] > 1 else peaks
        np.maximum(part, np.abs(block).max(axes, keepdims=True), out=part)
    return peaks


def row_blocks(weight: Tensor) -> Iterator[tuple[int, Array]]:
    """Yield the weight in blocks of a few megabytes, each with the index of its first row."""
    step = max(1, BLOCK_BYTES // (4 * math.prod(weight.shape[1:])))
    for first in range(0, weight.shape[0], step):
        yield first, derived.rows(weight, first, min(first + step, weight.shape[0]))
