"""Sharing the difficulty between a layer's inputs and its weights (SmoothQuant).

Multiplying an input channel by a factor, and dividing its weights by the same, changes nothing in
floats. In integers it trades the rounding noise of one for that of the other.
"""

from __future__ import annotations

import math

import numpy as np

from zooport.quantize.matrix_rounding import MAX_PAIR, int8_scales
from zooport.quantize.statistics import Statistics
from zooport_codecs.graph import Array

_STRENGTHS = (0.3, 0.5, 0.7, 0.9)
_SAMPLED_COLUMNS = 128  # enough to predict the noise of all
_ENOUGH_ROWS = 256  # with fewer, channels differ by chance, so only large differences count
_MAX_OUTLIERS = 8
_CHANNELS_PER_OUTLIER = 32  # so their float weights add at most an eighth to the layer


def outlier_channels(inputs: Statistics) -> Array:
    """Return the few channels that dwarf the others, and are better multiplied in floats."""
    count = min(_MAX_OUTLIERS, len(inputs.peak) // _CHANNELS_PER_OUTLIER)
    largest = np.argsort(-inputs.peak, kind="stable")[: count + 1]
    stands_out = inputs.peak[largest[0]] > 2 * inputs.peak[largest[-1]]
    return np.sort(largest[:count]) if stands_out else np.empty(0, np.int64)


def floored_at_median(sizes: Array, floor: float = 1.0) -> Array:
    """Return `sizes` in units of `floor` times their median, and at least 1.

    A channel that is quiet on the samples may not be quiet on other data.
    """
    positive = sizes[sizes > 0]
    if not positive.size:
        return np.ones(len(sizes), np.float32)
    return np.asarray(np.maximum(sizes / (floor * np.median(positive)), 1), np.float32)


def smoothing_factors(matrix: Array, inputs: Statistics, rows: Array | None = None) -> Array:
    """Return the factor for each input channel that gives the least predicted noise.

    `rows` are samples of the inputs, if those are rounded too, each with a scale of its own.
    """
    energy = np.einsum("ij,ij->i", matrix, matrix)
    is_used = energy > 0
    # Weights alone gain little from smoothing, and lose if it follows chance.
    if not is_used.any() or (rows is None and inputs.count < _ENOUGH_ROWS):
        return np.ones(len(matrix), np.float32)
    norms = np.sqrt(np.maximum(energy / np.median(energy[is_used]), 1e-6))
    sizes = floored_at_median(inputs.peak, max(1, math.sqrt(_ENOUGH_ROWS / max(inputs.count, 1))))
    columns = matrix[:, :: max(1, matrix.shape[1] // _SAMPLED_COLUMNS)]

    def noise(factors: Array) -> float:
        scales = int8_scales(columns / factors[:, None]).astype(np.float64)
        total = np.mean(scales**2) * matrix.shape[1] * (inputs.variance * factors**2) @ is_used
        if rows is not None and len(rows):
            row_scales = np.abs(rows * (factors * is_used)).max(1).astype(np.float64) / MAX_PAIR
            total += np.mean(row_scales**2) * np.sum(energy / factors**2)
        return float(total)

    candidates = (norms ** (1 - strength) / sizes**strength for strength in _STRENGTHS)
    return np.asarray(min(candidates, key=noise), np.float32)
