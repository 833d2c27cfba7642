"""Recipes for input values. They are small, and only the runtime's process makes the arrays."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from zooport_codecs.graph import Array, dtypes

Kind: TypeAlias = Literal[
    "wide", "mixed", "signs", "uniform", "mask", "lengths", "positions", "choice", "fill"
]

# Rows this small show an epsilon, which is lost in the rounding of a variance near 1.
_ROW_SCALES = np.array([0.01, 1], np.float32)
_OUTLIERS = 0.03  # the share of elements made large enough to saturate Clip and its like


class NoInputError(Exception):
    """An input cannot be made up."""


@dataclass(frozen=True)
class Recipe:
    """How to make the value of one input."""

    kind: Kind
    dtype: str
    shape: tuple[int, ...]
    low: float = 0
    high: float = 1  # excluded
    data: Any = None  # the value to fill with, the values to choose from, or the first sign
    positive: bool = False
    container: Literal["", "sequence", "map"] = ""

    def make(self, name: str, rng: np.random.Generator) -> Any:
        if self.container == "sequence":
            return [self._array(name, rng) for _ in range(3)]
        if self.container == "map":
            return {key: float(rng.normal()) for key in self.data}
        return self._array(name, rng)

    def _array(self, name: str, rng: np.random.Generator) -> Array:
        if self.kind == "fill" and self.dtype != dtypes.STRING:
            return filled(name, self.dtype, self.shape, self.data)
        if self.kind == "uniform" and self.dtype.startswith(("bool", "int", "uint")):
            return integers(name, self.dtype, self.shape, (self.low, self.high), rng)
        array = np.asarray(self._numbers(rng))
        if self.dtype == dtypes.STRING:
            return array.astype(str).astype(object)
        return np.array(np.abs(array) if self.positive else array, self.dtype, order="C")

    def _numbers(self, rng: np.random.Generator) -> Any:
        match self.kind:
            case "wide":
                normal = rng.standard_normal(self.shape, np.float32)
                return np.where(rng.random(self.shape, np.float32) < _OUTLIERS, 5 * normal, normal)
            case "mixed":
                normal = rng.standard_normal(self.shape, np.float32)
                normal.flat[:1] = 0
                scales = np.resize(_ROW_SCALES, self.shape[0] if normal.ndim > 1 else 1)
                return (normal.T * scales).T
            case "signs":  # away from zero, for what may be a divisor
                signs = np.resize([self.data, -self.data], self.shape)
                return signs * rng.uniform(self.low, self.high, self.shape)
            case "uniform":
                return rng.uniform(self.low, self.high, self.shape)
            case "mask":
                return _padded_mask(self.shape)
            case "lengths":  # the first is full, as models that pad to the longest expect
                return np.resize([self.high - 1, self.low], self.shape)
            case "positions":
                steps = np.arange(self.shape[-1]) + self.low if self.shape else self.low
                return np.broadcast_to(np.minimum(steps, self.high - 1), self.shape)
            case "choice":
                return rng.choice(self.data, self.shape)
            case "fill":
                return np.broadcast_to(self.data, self.shape)


def filled(name: str, dtype: str, shape: Sequence[int], content: Any) -> Array:
    """Return the input `name` with `content` broadcast over it. Only floats may be rounded."""
    try:
        with np.errstate(all="ignore"):
            array = np.broadcast_to(content, shape).astype(dtypes.to_numpy(dtype), order="C")
        if dtypes.is_float(dtype) or array.dtype.kind == "c" or (array == content).all():
            return array
    except (TypeError, ValueError, OverflowError):
        pass
    raise NoInputError(f"the value in verify_inputs for {name!r} does not fit {dtype}{list(shape)}")


def integers(
    name: str, dtype: str, shape: Sequence[int], bounds: Sequence[float], rng: np.random.Generator
) -> Array:
    """Return an input drawn from the whole numbers in `[low, high)` that its type holds."""
    least, most = _span(dtype)
    low, high = (math.ceil(min(max(bound, least), most)) for bound in bounds)
    if low >= high:
        raise NoInputError(f"the range {list(bounds)} for {name!r} holds no {dtype}")
    return np.asarray(rng.integers(low, high, shape)).astype(dtypes.to_numpy(dtype))


def _span(dtype: str) -> tuple[int, int]:
    """Return the least number that `dtype` holds, and one more than the greatest."""
    count = 2 if dtype == "bool" else 1 << dtypes.lookup(dtype).bits
    if dtype == "bool" or dtype.startswith("uint"):
        return 0, min(count, 1 << 63)
    return -count // 2, count // 2


def _padded_mask(shape: tuple[int, ...]) -> Array:
    """Return rows padded on the left and on the right in turn, or a single one on both sides."""
    mask = np.ones(shape, np.int8)
    if shape and (padding := shape[-1] // 3):
        is_single = len(shape) == 1 or shape[0] == 1
        left, right = (mask, mask) if is_single else (mask[::2], mask[1::2])
        left[..., :padding] = 0
        right[..., -padding:] = 0
    return mask


@dataclass(frozen=True)
class Feed:
    """One set of inputs. An input that it lacks takes its default, or is an absent optional."""

    seed: int
    recipes: dict[str, Recipe]
    sizes: dict[str, int] = field(compare=False)
    given: dict[str, Array] = field(compare=False)
    entry: str | None = None  # the entry point to call, if the model has several

    def make(self) -> dict[str, Any]:
        """Return the values by name. Another `seed` gives others of the same kind."""
        return self.given | {
            name: recipe.make(name, np.random.default_rng([self.seed, zlib.crc32(name.encode())]))
            for name, recipe in self.recipes.items()
        }
