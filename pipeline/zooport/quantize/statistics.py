"""The statistics that calibration collects. Their size does not grow with the samples."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zooport.quantize.layers import Kind, Layer, Use
from zooport_codecs.graph import Array


class Observer(NamedTuple):
    """A value to observe, with the axis of its channels. With none, only its range counts."""

    name: str
    axis: int | None = None
    # For the input of a convolution: the size and the dilation of the kernel along each axis.
    window: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, layer: Layer, use: Use) -> Observer:
        """Return the observer on the input of a product or a convolution."""
        if layer.kind == Kind.PRODUCT:
            return cls(use.input.name, -1)
        kernel = layer.tensor.shape[2:]
        dilations = use.node.attrs.get("dilations") or [1] * len(kernel)
        return cls(use.input.name, 1, tuple(zip(kernel, dilations, strict=True)))


@dataclass(frozen=True)
class Statistics:
    """Statistics of one value, by channel. A row is one number from each channel."""

    count: int  # of rows
    low: Array
    high: Array
    total: Array
    squares: Array
    # Some of the rows, or of the windows of a convolution, as float32. `factor` scales them.
    files: tuple[Path, ...] = ()
    factor: Array | float = 1.0

    @classmethod
    def of(cls, array: Array, axis: int | None) -> Statistics:
        """Return the statistics of one array, in which NaN and infinity count as 0."""
        if axis is None:
            channels = array.shape[1] if array.ndim > 1 else 1
            return replace(cls.of(array.reshape(1, -1), 0), count=array.size // max(channels, 1))
        axis %= array.ndim
        before, channels = math.prod(array.shape[:axis]), array.shape[axis]
        cube = array.reshape(before, channels, math.prod(array.shape[axis + 1 :]))
        total = cube.sum((0, 2)).astype(np.float64)
        if not np.isfinite(total).all():
            cube = np.nan_to_num(cube, nan=0, posinf=0, neginf=0).astype(np.float64)
            total = cube.sum((0, 2))
        squares = np.einsum("ijk,ijk->j", cube, cube).astype(np.float64)
        low, high = cube.min((0, 2), initial=0), cube.max((0, 2), initial=0)
        return cls(cube.size // channels, low, high, total, squares)

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(
            self.count + other.count,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.total + other.total,
            self.squares + other.squares,
            self.files + other.files,
        )

    def scaled(self, factor: Array) -> Statistics:
        """Return the statistics that the value has once each channel is multiplied by `factor`."""
        return replace(
            self,
            low=self.low * factor,
            high=self.high * factor,
            total=self.total * factor,
            squares=self.squares * factor**2,
            factor=self.factor * factor,
        )

    @property
    def peak(self) -> Array:
        return np.asarray(np.maximum(self.high, -self.low))

    @property
    def mean(self) -> Array:
        return (self.total / max(self.count, 1)).astype(np.float32)

    @property
    def variance(self) -> Array:
        mean_square = self.squares / max(self.count, 1)
        return np.asarray(np.maximum(mean_square - self.mean.astype(np.float64) ** 2, 0))

    def rows(self, width: int) -> Array:
        """Return the rows that were kept, each of `width` numbers."""
        parts = [np.fromfile(file, np.float32) for file in self.files]
        rows = np.concatenate([np.empty(0, np.float32), *parts]).reshape(-1, width)
        by_channel = rows.reshape(len(rows), len(self.total), width // len(self.total))
        scaled = by_channel * np.reshape(self.factor, (-1, 1))
        return np.asarray(scaled.reshape(rows.shape), np.float32)

    def centred_rows(self, width: int) -> Array:
        """Return the rows minus their mean, since bias correction removes the mean's error."""
        return np.asarray(self.rows(width) - self.mean.repeat(width // len(self.total)))


Calibration: TypeAlias = Mapping[Observer, Statistics]


def input_statistics(calibration: Calibration, layer: Layer) -> Statistics:
    """Return the statistics of all inputs of `layer` together."""
    first, *others = (calibration[Observer.of(layer, use)] for use in layer.uses)
    return sum(others, first)


def pick_rows(array: Array, observer: Observer, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` of the vectors that the observed layer multiplies by its weights."""
    if observer.window:
        vectors = _windows(array, observer.window)
        positions = vectors.shape[: array.ndim - 1]
    else:
        vectors = array.reshape(-1, array.shape[-1])
        positions = vectors.shape[:1]
    total = math.prod(positions)
    chosen = np.sort(rng.choice(total, min(count, total), replace=False))
    picked = vectors[np.unravel_index(chosen, positions)]
    return np.asarray(np.nan_to_num(picked, nan=0, posinf=0, neginf=0))


def _windows(array: Array, window: Sequence[tuple[int, int]]) -> Array:
    """Return a view with the axes [batch, *position, channel, *kernel].

    It pads evenly and takes every position, whatever the node says, which gives much the same rows.
    """
    spans = [(size - 1) * dilation + 1 for size, dilation in window]
    padded = np.pad(array, [(0, 0), (0, 0), *((span // 2, span // 2) for span in spans)])
    windows = sliding_window_view(padded, spans, tuple(range(2, array.ndim)))
    taps = [slice(None)] * array.ndim + [slice(None, None, dilation) for _, dilation in window]
    return np.asarray(np.moveaxis(windows[tuple(taps)], 1, array.ndim - 1))
