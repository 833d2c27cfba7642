"""Rounding a layer's matrix, which has a row for each input and a column for each output."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from zooport.passes.onnx.weights import rounding
from zooport.passes.onnx.weights.rounding import BLOCK
from zooport_codecs.graph import Array

# Without VNNI, x86 adds the products of two neighbouring weights with uint8 inputs in an int16
# that saturates. 255 * 128 fits, and rounding adds at most 1 to the sum of two weights.
MAX_PAIR = 127

_CLIPS = (1.06, 1.0, 0.95, 0.9, 0.85)  # the shares of a block's range that are tried for int4
_DAMPING = 0.25  # of the channels' median energy, if there are as many rows as channels
_BAND = 1536  # rows that compensate for each other; the time grows with the cube of this
_PANEL = 64  # rows whose errors are passed on with one matrix product


def int8_scales(matrix: Array) -> Array:
    """Return a scale for each column, such that no two neighbours add up to more than 128."""
    even, odd = matrix[0:-1:2], matrix[1::2]
    peaks = np.maximum(np.abs(matrix).max(0), np.abs(even + odd).max(0, initial=0))
    return rounding.at_least_normal(peaks / MAX_PAIR)


def int4_scales(matrix: Array, importance: Array, dtype: str) -> Array:
    """Return a scale for each block of rows in each column, clipping where that lowers the error.

    `importance` weighs the squared error of each row.
    """
    blocks = rounding.in_blocks(matrix, 0)
    row_weights = rounding.in_blocks(importance[:, None].astype(np.float32), 0)[..., 0]
    unclipped = rounding.signed_block_scales(matrix, 0)
    scales = np.empty(unclipped.shape, dtype)
    for index, block in enumerate(blocks):
        tried = rounding.at_least_normal(np.outer(_CLIPS, unclipped[index]), dtype)
        scale = tried.astype(np.float32)[:, None]
        restored = rounding.levels(block, scale, "int4") * scale
        errors = row_weights[index] @ (restored - block) ** 2
        scales[index] = np.take_along_axis(tried, errors.argmin(0)[None], 0)[0]
    return scales


def int4_levels(matrix: Array, scales: Array, inputs: Array) -> Array:
    """Return the int4 levels for `scales` that best preserve `inputs @ matrix`."""
    levels, scales = np.empty(matrix.shape, np.int8), scales.astype(np.float32)

    def round_row(row: int, target: Array) -> Array:
        scale = scales[row // BLOCK]
        levels[row] = rounding.levels(target, scale, "int4")
        return np.asarray(levels[row] * scale)

    _gptq(matrix, inputs, round_row)
    return levels


def int8_levels(matrix: Array, scales: Array, inputs: Array) -> Array:
    """Return levels as `int4_levels` does, of which no two neighbours add up to more than 128."""
    levels = np.zeros((len(matrix) + 1, matrix.shape[1]), np.float32)  # the last may lack a partner

    def round_row(row: int, target: Array) -> Array:
        partner = levels[row ^ 1]  # rows pair up as (0, 1), (2, 3) and so on
        most = MAX_PAIR + 1
        levels[row] = rounding.levels(target, scales, "int8").clip(-most - partner, most - partner)
        return np.asarray(levels[row] * scales)

    _gptq(matrix, inputs, round_row)
    return levels[:-1]


def _gptq(matrix: Array, inputs: Array, round_row: Callable[[int, Array], Array]) -> None:
    """Round one row after another, and let the later rows compensate for the earlier ones (GPTQ).

    With L the Cholesky factor of the Gram matrix of `inputs`, the outputs' error for a rounding
    error E is |L'E|. Row k of L'E depends on the rows of E from k on, so they are rounded from the
    last to the first, each so as to bring its row of L'E nearest to zero.
    """
    by_energy = np.argsort(np.einsum("ij,ij->j", inputs, inputs), kind="stable")
    for order in np.array_split(by_energy, math.ceil(len(matrix) / _BAND)):
        feedback, weights = _feedback(inputs[:, order]), np.ascontiguousarray(matrix[order])
        errors = np.zeros_like(weights)
        for stop in range(len(weights), 0, -_PANEL):
            start = max(0, stop - _PANEL)
            targets = weights[start:stop] + feedback[start:stop, stop:] @ errors[stop:]
            for row in reversed(range(start, stop)):
                recent = feedback[row, row + 1 : stop] @ errors[row + 1 : stop]
                errors[row] = weights[row] - round_row(order[row], targets[row - start] + recent)


def _feedback(inputs: Array) -> Array:
    """Return L', with each row divided by its diagonal element."""
    inputs = inputs / max(float(np.abs(inputs).max(initial=0)), 1e-30)
    gram = (inputs.T @ inputs).astype(np.float64)
    energy = gram.diagonal()
    typical = np.median(energy[energy > 0]) if energy.any() else 1.0
    # Few rows show correlations that other data lacks. The thousandth covers float32's rounding.
    damping = _DAMPING * typical * len(gram) / max(len(inputs), 1)
    np.fill_diagonal(gram, energy * 1.001 + damping)
    factor = np.linalg.cholesky(gram)
    return np.ascontiguousarray((factor / factor.diagonal()).T, np.float32)
