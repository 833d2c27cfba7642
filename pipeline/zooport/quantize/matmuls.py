"""Rewrites of a matrix product, in the patterns for which ONNX Runtime has fast kernels."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from zooport.passes.onnx.weights import rounding
from zooport.passes.onnx.weights.widening import NarrowWeight
from zooport.quantize import matrix_rounding
from zooport.quantize.editor import CopyEditor, Grid, Rewrite
from zooport.quantize.layers import Layer, Use
from zooport.quantize.smoothing import outlier_channels, smoothing_factors
from zooport.quantize.statistics import Calibration, Observer, input_statistics
from zooport_codecs.graph import Array, ArrayTensor, Value

_UNIT_GRID = Grid(np.float32(1 / 127), np.uint8(128))  # for numbers from -1 to 1
_LEAST_PEAK = np.float32(1e-20)  # a row of zeros is divided by this


def in_int8(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Multiply in integers, with a scale for each row of the input, so that batches do not matter.

    With `s = x * factors` and `peaks = max(abs(s))` along each row, the graph computes
    `peaks * (quantize(s / peaks) @ int8 weights) + x[..., outliers] @ float weights`.
    """
    weights, inputs = layer.matrix(), input_statistics(calibration, layer)
    outliers = outlier_channels(inputs)
    matrix = weights.copy()
    matrix[outliers] = 0
    factors = smoothing_factors(matrix, inputs, inputs.rows(len(matrix)))
    matrix /= factors[:, None]
    factors[outliers] = 0
    scales = matrix_rounding.int8_scales(matrix)
    levels = rounding.levels(matrix, scales, "int8")
    residual = matrix - levels * scales
    data, column_scales = ArrayTensor(levels.astype(np.int8)), ArrayTensor(scales)
    smoothing, outlier_weights = ArrayTensor(factors), ArrayTensor(weights[outliers])

    def multiply(editor: CopyEditor, x: Value) -> Value:
        smoothed = editor.node("Mul", x, smoothing)
        peaks = editor.node("Max", editor.row_maximum(editor.node("Abs", smoothed)), _LEAST_PEAK)
        rows = editor.fake_quantize(editor.node("Div", smoothed, peaks), _UNIT_GRID)
        columns = editor.node("DequantizeLinear", data, column_scales, attrs={"axis": 1})
        product = editor.node("Mul", editor.node("MatMul", rows, columns), peaks)
        if not len(outliers):
            return product
        large = editor.node("Gather", x, outliers.astype(np.int64), attrs={"axis": -1})
        return editor.node("Add", product, editor.node("MatMul", large, outlier_weights))

    return _rewrites(layer, calibration, multiply, lambda mean: (mean * factors) @ residual)


def with_int4_weights(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Store the weights in four bits, with a scale for each block of inputs of each output."""
    levels, scales, residual = round_to_int4(layer, calibration)
    data = ArrayTensor(rounding.as_carrier(levels, "int4"), "int4")
    block_scales = ArrayTensor(scales)

    def multiply(editor: CopyEditor, x: Value) -> Value:
        stored_scales = editor.const(block_scales, role="scale")
        wide_scales = editor.cast(stored_scales, block_scales.dtype, "float32")
        attrs = {"axis": 0, "block_size": rounding.BLOCK}
        weights = editor.node("DequantizeLinear", data, wide_scales, attrs=attrs)
        return editor.node("MatMul", x, weights)

    return _rewrites(layer, calibration, multiply, lambda mean: mean @ residual)


def round_to_int4(layer: Layer, calibration: Calibration) -> tuple[Array, Array, Array]:
    """Return the levels and the scales for the layer's matrix, and the residual that they leave."""
    matrix, inputs = layer.matrix(), input_statistics(calibration, layer)
    repeats = len(matrix) // len(inputs.mean)  # a convolution reads each channel several times
    dtype = "float16" if layer.fits_float16 else "float32"
    scales = matrix_rounding.int4_scales(matrix, inputs.variance.repeat(repeats), dtype)
    levels = matrix_rounding.int4_levels(matrix, scales, inputs.centred_rows(len(matrix)))
    restored = levels * scales.astype(np.float32).repeat(rounding.BLOCK, 0)[: len(matrix)]
    return levels, scales, matrix - restored


def with_int8_weights(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Multiply in floats, by weights that are stored with a scale for each row and each column."""
    matrix = layer.matrix()
    factors = smoothing_factors(matrix, input_statistics(calibration, layer))
    smoothed = ArrayTensor(matrix / factors[:, None])
    rounded = rounding.to_int8(smoothed, axis=1)
    residual = smoothed.numpy() - rounded.restore(smoothed.numpy(), 0)
    narrow = NarrowWeight.of(rounded, matrix.shape, channel=1).in_memory()
    row_scales = ArrayTensor(factors[:, None])

    def multiply(editor: CopyEditor, x: Value) -> Value:
        weights = editor.node("Mul", editor.widen(narrow, "float32"), row_scales)
        return editor.node("MatMul", x, weights)

    return _rewrites(layer, calibration, multiply, lambda mean: (mean * factors) @ residual)


def _rewrites(
    layer: Layer,
    calibration: Calibration,
    multiply: Callable[[CopyEditor, Value], Value],
    mean_error: Callable[[Array], Array],
) -> list[Rewrite]:
    """Return a rewrite for each use. Its bias cancels the `mean_error` at its mean input."""
    dtype = layer.tensor.dtype

    def build(use: Use, bias: Array, editor: CopyEditor) -> Value:
        product = multiply(editor, editor.cast(editor.copies[use.input], dtype, "float32"))
        result = editor.node("Add", product, editor.const(bias, role="bias"))
        return editor.cast(result, "float32", dtype)

    rewrites = []
    for use in layer.uses:
        bias = mean_error(calibration[Observer.of(layer, use)].mean).astype(np.float32)
        if use.bias is not None:
            bias += use.bias
        rewrites.append(Rewrite(use.result, partial(build, use, bias)))
    return rewrites
