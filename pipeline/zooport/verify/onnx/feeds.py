"""Recipes for input values. They are small, and only the runtime's process follows them."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from zooport_codecs.graph import Array

Kind: TypeAlias = Literal[
    "wide", "mixed", "signs", "uniform", "mask", "lengths", "positions", "choice", "fill"
]

# Rows this small show an epsilon, which is lost in the rounding of a variance near 1.
_ROW_SCALES = np.array([0.01, 1], np.float32)
_OUTLIERS = 0.03  # the share of elements made large enough to saturate Clip and its like


@dataclass(frozen=True)
class Recipe:
    kind: Kind
    dtype: str
    shape: tuple[int, ...]
    low: float = 0
    high: float = 1  # excluded
    data: Any = None
    positive: bool = False
    container: Literal["", "sequence", "map"] = ""

    def make(self, name: str, rng: np.random.Generator) -> Any:
        if self.container == "sequence":
            return [self._array(name, rng) for _ in range(3)]
        if self.container == "map":
            return {key: float(rng.normal()) for key in self.data}
        return self._array(name, rng)

    def _array(self, name: str, rng: np.random.Generator) -> Array:
        try:
            array = np.asarray(self._numbers(rng))
        except ValueError as error:
            raise ValueError(f"verify_inputs cannot fill the input {name!r}: {error}") from None
        if self.dtype == "string":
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
            case "uniform" if self.dtype.startswith("float"):
                return rng.uniform(self.low, self.high, self.shape)
            case "uniform":
                return rng.integers(np.ceil(self.low), np.ceil(self.high), self.shape)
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


def _padded_mask(shape: tuple[int, ...]) -> Array:
    """Rows are padded on the left and on the right in turn, and a single row on both sides."""
    mask = np.ones(shape, np.int8)
    if shape and (padding := shape[-1] // 3):
        single = len(shape) == 1 or shape[0] == 1
        (mask if single else mask[::2])[..., :padding] = 0
        (mask if single else mask[1::2])[..., -padding:] = 0
    return mask


@dataclass(frozen=True)
class Feed:
    """One set of inputs. An input that it lacks takes its default, or is an absent optional."""

    seed: int
    recipes: dict[str, Recipe]
    sizes: dict[str, int] = field(compare=False)
    given: dict[str, Array] = field(compare=False)

    def make(self) -> dict[str, Any]:
        return self.given | {
            name: recipe.make(name, np.random.default_rng([self.seed, zlib.crc32(name.encode())]))
            for name, recipe in self.recipes.items()
        }
