"""Rounding a matrix of weights to a narrow type, a slab of rows at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from zooport_codecs.graph import Array, ArrayTensor, Tensor, derived, dtypes
from zooport_codecs.graph.tensor import BLOCK_BYTES

BLOCK = 32  # int4 elements that share a scale
MAX_PSNR = 200.0  # decibels; stands for no error at all, since JSON has no infinity


class Rounded(NamedTuple):
    """`restore(weights, first)` is what the model will see for these rows of the matrix."""

    data: Tensor
    scale: Tensor | None
    restore: Callable[[Array, int], Array]


def slabs(matrix: Tensor) -> Iterator[tuple[int, Array]]:
    rows, width = matrix.shape
    step = max(1, BLOCK_BYTES // 4 // width // BLOCK) * BLOCK
    for first in range(0, rows, step):
        yield first, _rows(matrix, first, min(first + step, rows))


def _rows(matrix: Tensor, first: int, last: int) -> Array:
    weights = derived.rows(matrix, first, last)
    return weights if weights.dtype == np.float64 else weights.astype(np.float32, copy=False)


def to_float(matrix: Tensor, dtype: str) -> Rounded:
    narrow = dtypes.to_numpy(dtype)
    data = derived.elementwise(np.asarray, dtype, matrix)
    return Rounded(data, None, lambda weights, _: weights.astype(narrow))


def to_int8(matrix: Tensor, axis: int) -> Rounded:
    """With one scale for each index along `axis`, and no zero point."""
    peaks = np.zeros(matrix.shape[axis], np.float64)
    for first, weights in slabs(matrix):
        part = peaks if axis else peaks[first : first + len(weights)]
        np.maximum(part, np.abs(weights).max(1 - axis), out=part)
    scale = _usable(peaks / 127)

    def steps(weights: Array, first: int) -> Array:
        return scale if axis else scale[first : first + len(weights), None]

    return _to_integers(matrix, "int8", ArrayTensor(scale), steps, (-127, 127))


def to_int4(matrix: Tensor, axis: int) -> Rounded:
    """With one scale for each BLOCK elements along `axis`, and no zero point."""

    def scales(weights: Array) -> Array:
        shape = list(weights.shape)
        if missing := -shape[axis] % BLOCK:
            weights = np.pad(weights, [(0, missing * (each == axis)) for each in (0, 1)])
        shape[axis : axis + 1] = -1, BLOCK
        blocks = weights.reshape(shape)
        return _usable(np.maximum(blocks.max(axis + 1) / 7, blocks.min(axis + 1) / -8))

    def steps(weights: Array, first: int) -> Array:
        return scales(weights).repeat(BLOCK, axis)[: len(weights), : weights.shape[1]]

    def scale_rows(first: int, last: int) -> Array:
        height = 1 if axis else BLOCK
        return scales(_rows(matrix, first * height, min(last * height, matrix.shape[0])))

    shape = [-(-size // BLOCK) if each == axis else size for each, size in enumerate(matrix.shape)]
    scale = derived.by_rows("float32", shape, scale_rows, slab_bytes=BLOCK_BYTES // BLOCK)
    return _to_integers(matrix, "int4", scale, steps, (-8, 7))


def _usable(scale: Array) -> Array:
    """Scales are positive, even for zeros, and normal, since accelerators flush the rest."""
    return np.asarray(np.maximum(scale, np.finfo(np.float32).tiny), np.float32)


def _to_integers(
    matrix: Tensor,
    dtype: str,
    scale: Tensor,
    steps: Callable[[Array, int], Array],
    limits: tuple[int, int],
) -> Rounded:
    def levels(weights: Array, step: Array) -> Array:
        return np.asarray(np.rint(weights / step).clip(*limits))

    def compute(first: int, last: int) -> Array:
        weights = _rows(matrix, first, last)
        integers = levels(weights, steps(weights, first)).astype(np.int8)
        return integers.view(dtypes.lookup(dtype).carrier)

    def restore(weights: Array, first: int) -> Array:
        step = steps(weights, first)
        return np.asarray(levels(weights, step).astype(np.float32, copy=False) * step)

    return Rounded(derived.by_rows(dtype, matrix.shape, compute, multiple=BLOCK), scale, restore)


def errors(matrix: Tensor, rounded: Rounded) -> dict[str, float] | None:
    """How far rounding moves the weights; None if any of them is not finite afterwards."""
    absolute = squared = energy = peak = 0.0
    wide = dtypes.to_numpy(matrix.dtype)
    for first, weights in slabs(matrix):
        restored = rounded.restore(weights, first).astype(wide, copy=False)
        error = np.abs(restored.astype(weights.dtype, copy=False) - weights)
        absolute += float(error.sum(dtype=np.float64))
        squared += float(np.einsum("ij,ij", error, error, dtype=np.float64))
        energy += float(np.einsum("ij,ij", weights, weights, dtype=np.float64))
        peak = max(peak, float(weights.max()), -float(weights.min()))
        if not math.isfinite(squared):
            return None
    mse = squared / matrix.size
    figures = {
        "mae": absolute / matrix.size,
        "mse": mse,
        "psnr": min(10 * math.log10(peak**2 / mse), MAX_PSNR) if mse else MAX_PSNR,
        "relative": math.sqrt(squared / energy) if energy else 0.0,
    }
    return {name: float(f"{figure:.4g}") for name, figure in figures.items()}
