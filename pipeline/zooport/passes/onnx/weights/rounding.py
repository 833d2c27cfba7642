"""Rounding a matrix of weights to a narrow type, for `--weights` and `--quantize` alike.

The functions that take a Tensor work on a slab of rows at a time, and their results are lazy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from zooport.rewrite.editor import Declined
from zooport_codecs.graph import Array, ArrayTensor, Tensor, derived, dtypes
from zooport_codecs.graph.tensor import BLOCK_BYTES

BLOCK = 32  # int4 elements that share a scale
LIMITS = {"int8": (-127, 127), "int4": (-8, 7)}
MAX_PSNR = 200.0  # decibels; stands for no error at all, since JSON has no infinity
# Rounding to a float type costs a tenth of this at most, unless the weights are below its range.
_UNDERFLOW = 0.05


class Rounded(NamedTuple):
    """A matrix in a narrow type, with its scales if that is an integer type."""

    data: Tensor
    scale: Tensor | None
    # A function from a slab of rows and the index of its first row to the rows after rounding.
    restore: Callable[[Array, int], Array]


def levels(weights: Array, step: Array, dtype: str) -> Array:
    """Return the integers of `dtype` that are nearest to `weights / step`, as floats."""
    return np.asarray(np.rint(weights / step).clip(*LIMITS[dtype]))


def as_carrier(integers: Array, dtype: str) -> Array:
    """Return `integers` in the NumPy type in which a Tensor holds `dtype`."""
    return integers.astype(np.int8).view(dtypes.lookup(dtype).carrier)


def at_least_normal(scale: Array, dtype: str = "float32") -> Array:
    """Return `scale` raised to at least the smallest normal number.

    Accelerators treat subnormal scales as zero.
    """
    narrow = dtypes.to_numpy(dtype)
    size = np.maximum(np.abs(scale), np.finfo(narrow).tiny)
    return np.asarray(np.where(scale < 0, -size, size), narrow)


def in_blocks(weights: Array, axis: int) -> Array:
    """Return the matrix with `axis` split in two, of which the second has BLOCK elements."""
    shape = list(weights.shape)
    if missing := -shape[axis] % BLOCK:
        padding = [(0, 0), (0, 0)]
        padding[axis] = (0, missing)
        weights = np.pad(weights, padding)
    shape[axis : axis + 1] = -1, BLOCK
    return weights.reshape(shape)


def block_scales(weights: Array, axis: int) -> Array:
    """Return the least scale that fits each block along `axis` into int4."""
    blocks, (lowest, highest) = in_blocks(weights, axis), LIMITS["int4"]
    return np.asarray(np.maximum(blocks.max(axis + 1) / highest, blocks.min(axis + 1) / lowest))


def signed_block_scales(weights: Array, axis: int) -> Array:
    """Return scales that put each block's largest number at -8, which makes steps a tenth finer."""
    blocks = in_blocks(weights, axis)
    high, low = blocks.max(axis + 1), blocks.min(axis + 1)
    return np.asarray(np.where(high > -low, high, low) / LIMITS["int4"][0])


def as_matrix(weight: Tensor, channel: int) -> tuple[Tensor, int]:
    """Return `weight` as a matrix, and the axis of its channels: 1 if they were last, else 0."""
    if channel == len(weight.shape) - 1:
        axis, height = 1, math.prod(weight.shape[:channel])
    else:
        axis, height = 0, math.prod(weight.shape[: channel + 1])
    return derived.reshaped(weight, (height, weight.size // height)), axis


def slabs(matrix: Tensor) -> Iterator[tuple[int, Array]]:
    """Yield a few megabytes of rows at a time, each with the index of its first."""
    rows, width = matrix.shape
    step = max(1, BLOCK_BYTES // 4 // width // BLOCK) * BLOCK
    for first in range(0, rows, step):
        yield first, _rows(matrix, first, min(first + step, rows))


def _rows(matrix: Tensor, first: int, last: int) -> Array:
    weights = derived.rows(matrix, first, last)
    return weights if weights.dtype == np.float64 else weights.astype(np.float32, copy=False)


def to_float(matrix: Tensor, dtype: str) -> Rounded:
    """Round to the float type `dtype`."""
    narrow = dtypes.to_numpy(dtype)
    data = derived.elementwise(np.asarray, dtype, matrix)
    return Rounded(data, None, lambda weights, _: weights.astype(narrow))


def to_int8(matrix: Tensor, axis: int) -> Rounded:
    """Round with one scale for each index along `axis`, and no zero point."""
    peaks = np.zeros(matrix.shape[axis], np.float64)
    for first, weights in slabs(matrix):
        part = peaks if axis else peaks[first : first + len(weights)]
        np.maximum(part, np.abs(weights).max(1 - axis), out=part)
    scale = at_least_normal(peaks / LIMITS["int8"][1])

    def steps(weights: Array, first: int) -> Array:
        return scale if axis else scale[first : first + len(weights), None]

    return _to_integers(matrix, "int8", ArrayTensor(scale), steps)


def to_int4(
    matrix: Tensor,
    axis: int,
    scale_dtype: str = "float32",
    fit: Callable[[Array, int], Array] = block_scales,
) -> Rounded:
    """Round with one scale for each BLOCK elements along `axis`, and no zero point."""

    def scales(weights: Array) -> Array:
        return at_least_normal(fit(weights, axis), scale_dtype)

    def steps(weights: Array, first: int) -> Array:
        repeated = scales(weights).astype(np.float32, copy=False).repeat(BLOCK, axis)
        return repeated[: len(weights), : weights.shape[1]]

    def scale_rows(first: int, last: int) -> Array:
        height = 1 if axis else BLOCK
        return scales(_rows(matrix, first * height, min(last * height, matrix.shape[0])))

    shape = list(matrix.shape)
    shape[axis] = math.ceil(shape[axis] / BLOCK)
    scale = derived.by_rows(scale_dtype, shape, scale_rows, slab_bytes=BLOCK_BYTES // BLOCK)
    return _to_integers(matrix, "int4", scale, steps)


def _to_integers(
    matrix: Tensor, dtype: str, scale: Tensor, steps: Callable[[Array, int], Array]
) -> Rounded:
    """Round with the scales that `steps` gives for a slab and the index of its first row."""

    def compute(first: int, last: int) -> Array:
        weights = _rows(matrix, first, last)
        return as_carrier(levels(weights, steps(weights, first), dtype), dtype)

    def restore(weights: Array, first: int) -> Array:
        step = steps(weights, first)
        return np.asarray(levels(weights, step, dtype).astype(np.float32, copy=False) * step)

    return Rounded(derived.by_rows(dtype, matrix.shape, compute, multiple=BLOCK), scale, restore)


def checked_errors(matrix: Tensor, rounded: Rounded) -> dict[str, float]:
    """Return how far rounding moves the weights, or decline if the type cannot hold them."""
    with np.errstate(all="ignore"):
        errors = _errors(matrix, rounded)
    if errors is None:
        if all(np.isfinite(slab).all() for _, slab in slabs(matrix)):
            raise Declined(f"it would overflow {rounded.data.dtype}")
        raise Declined("it holds NaN or infinity")
    if rounded.scale is None and errors["relative"] > _UNDERFLOW:
        raise Declined(f"it would underflow {rounded.data.dtype}")
    return errors


def _errors(matrix: Tensor, rounded: Rounded) -> dict[str, float] | None:
    """Return the error statistics, or None if any weight is not finite after rounding."""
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
