"""Rewrites that only store a weight in fewer bits, and need no calibration."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from zooport.passes.onnx.weights import rounding
from zooport.passes.onnx.weights.widening import NarrowWeight
from zooport.quantize.editor import CopyEditor, Rewrite
from zooport.quantize.layers import Kind, Layer
from zooport_codecs.graph import Array, ArrayTensor, Tensor, Value, derived


def in_float16(layer: Layer) -> list[Rewrite]:
    """Store any weight in float16."""
    narrow = NarrowWeight.of(rounding.to_float(layer.tensor, "float16"), layer.tensor.shape)
    return _widening(layer, narrow)


def weight_in_int8(layer: Layer) -> list[Rewrite]:
    """Store any weight with a scale for each channel."""
    shape, channel = layer.tensor.shape, layer.channel
    matrix, axis = rounding.as_matrix(layer.tensor, channel)
    rounded = rounding.to_int8(matrix, axis)
    narrow = NarrowWeight.of(rounded, shape, channel).in_memory()
    return _widening(layer, narrow)


def table_in(dtype: str, layer: Layer) -> list[Rewrite]:
    """Store a table as integers, once its columns are centred and scaled alike."""
    mean, spread = map(ArrayTensor, _column_moments(layer.tensor))
    normal = derived.elementwise(_standardize, "float32", layer.tensor, mean, spread)
    if dtype == "int4":
        rounded = rounding.to_int4(normal, 1, "float16", fit=rounding.signed_block_scales)
    else:
        rounded = rounding.to_int8(normal, axis=0)
    narrow = NarrowWeight.of(rounded, layer.tensor.shape).in_memory()

    def rows(editor: CopyEditor, indices: Value | None) -> Value:
        scaled = editor.node("Mul", editor.widen(narrow, "float32", indices), spread)
        return editor.cast(editor.node("Add", scaled, mean), "float32", layer.tensor.dtype)

    return _rewrites(layer, rows)


def _standardize(table: Array, mean: Array, spread: Array) -> Array:
    return np.asarray((table - mean) / spread)


def _column_moments(table: Tensor) -> tuple[Array, Array]:
    """Return the mean and the standard deviation of each column."""
    total, squares = np.zeros((2, table.shape[1]))
    for _, rows in rounding.slabs(table):
        total += rows.sum(0, np.float64)
        squares += np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
    mean = total / table.shape[0]
    spread = np.sqrt(np.maximum(squares / table.shape[0] - mean**2, 0))
    spread = np.maximum(spread, 1e-6 * np.abs(mean))  # for a constant column
    return mean.astype(np.float32), rounding.at_least_normal(spread)


def _widening(layer: Layer, narrow: NarrowWeight) -> list[Rewrite]:
    dtype = layer.tensor.dtype
    return _rewrites(layer, lambda editor, indices: editor.widen(narrow, dtype, indices))


def _rewrites(layer: Layer, widen: Callable[[CopyEditor, Value | None], Value]) -> list[Rewrite]:
    """Return rewrites that widen the rows that each Gather picks, or else the whole weight."""
    if layer.kind != Kind.TABLE:
        return [Rewrite(layer.weight, lambda editor: widen(editor, None))]

    def gather(indices: Value, editor: CopyEditor) -> Value:
        return widen(editor, editor.copies[indices])

    return [Rewrite(use.result, partial(gather, use.input)) for use in layer.uses]
