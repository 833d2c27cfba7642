"""Quantisation grids, and the errors that are allowed between two runtimes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zooport_codecs.graph import Array


@dataclass(frozen=True)
class Grid:
    """The numbers that a quantised value can take: `step * (code - zero_point)`."""

    step: Array
    zero_point: Array
    axis: int | None = None  # along which they vary; without one they broadcast as they are

    def steps(self, ndim: int) -> Array:
        """Return the step, shaped to broadcast against an array of rank `ndim`."""
        return self._spread(self.step, ndim)

    def decode(self, array: Array) -> Array:
        """Return the real numbers that an array of codes stands for. Floats are real already."""
        if array.dtype.kind == "f":
            return array.astype(np.float64)
        codes = array.astype(np.float64) - self._spread(self.zero_point, array.ndim)
        return np.asarray(codes * self.steps(array.ndim))

    def encode(self, real: Array, dtype: str) -> Array:
        """Return the nearest codes of the integer type `dtype`."""
        codes = np.rint(real / self.steps(real.ndim)) + self._spread(self.zero_point, real.ndim)
        return np.asarray(np.clip(codes, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)

    def _spread(self, numbers: Array, ndim: int) -> Array:
        if numbers.size == 1:
            return numbers.astype(np.float64).reshape(())
        if self.axis is None:
            return numbers.astype(np.float64)
        return numbers.astype(np.float64).reshape(-1, *[1] * (ndim - 1 - self.axis % ndim))


CODES = Grid(np.ones(()), np.zeros(()))  # for codes whose scale is not known before a run


class Allowance(NamedTuple):
    """The error that is no fault, beyond the usual rounding of floats."""

    steps: float = 1  # of a value on a grid
    absolute: float = 0.0
    relative: float = 0.0  # in the L2 norm

    def widened(self, other: Allowance) -> Allowance:
        """Return the allowance that covers both."""
        return Allowance(*map(max, self, other))


USUAL = Allowance()
# Sigmoid and its like are exact to a few ulps of 1, however small their result is.
SATURATING = Allowance(absolute=2e-6)
# For what follows a rounding to 8 bits that only one side does, or that cannot be watched.
UNSEEN_ROUNDING = Allowance(relative=0.05)
RANDOM = Allowance(relative=float("inf"))
