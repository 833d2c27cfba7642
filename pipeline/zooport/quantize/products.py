"""The forms of a matrix product. ONNX Runtime has a fused kernel for each of these graphs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from zooport.passes.onnx.weights import rounding
from zooport.passes.onnx.weights.widening import Narrow
from zooport.quantize import integers
from zooport.quantize.editor import CopyEditor, Grid, Rewrite
from zooport.quantize.layers import Layer, Site
from zooport.quantize.smoothing import outlier_channels, smoothing_factors
from zooport.quantize.statistics import Calibration, Watch, pooled
from zooport_codecs.graph import Array, ArrayTensor, Value

_UNIT_GRID = Grid(np.float32(1 / 127), np.uint8(128))  # for numbers from -1 to 1
_LEAST_PEAK = np.float32(1e-20)  # a row of zeros is divided by this


def in_int8(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Multiply in integers. Each row of the input has its own scale, so batches do not matter."""
    weights, inputs = layer.matrix(), pooled(calibration, layer)
    outliers = outlier_channels(inputs)
    matrix = weights.copy()
    matrix[outliers] = 0
    factors = smoothing_factors(matrix, inputs, inputs.rows(len(matrix)))
    matrix /= factors[:, None]
    factors[outliers] = 0
    steps = integers.int8_steps(matrix)
    levels = rounding.levels(matrix, steps, "int8")
    lost = matrix - levels * steps
    data, scales = ArrayTensor(levels.astype(np.int8)), ArrayTensor(steps)
    smoothing, outlier_weights = ArrayTensor(factors), ArrayTensor(weights[outliers])

    def multiply(e: CopyEditor, x: Value) -> Value:
        smoothed = e.node("Mul", x, smoothing)
        peaks = e.node("Max", e.row_maximum(e.node("Abs", smoothed)), _LEAST_PEAK)
        rows = e.rounded(e.node("Div", smoothed, peaks), _UNIT_GRID)
        columns = e.node("DequantizeLinear", data, scales, attrs={"axis": 1})
        product = e.node("Mul", e.node("MatMul", rows, columns), peaks)
        if not len(outliers):
            return product
        large = e.node("Gather", x, outliers.astype(np.int64), attrs={"axis": -1})
        return e.node("Add", product, e.node("MatMul", large, outlier_weights))

    return _rewrites(layer, calibration, multiply, lambda mean: (mean * factors) @ lost)


def with_int4_weights(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Store the weights in four bits, with a scale for each block of inputs of each output."""
    matrix = layer.matrix()
    levels, steps, lost = round_to_int4(layer, matrix, calibration)
    data, scales = ArrayTensor(rounding.as_carrier(levels, "int4"), "int4"), ArrayTensor(steps)

    def multiply(e: CopyEditor, x: Value) -> Value:
        wide_scales = e.cast(e.const(scales, role="scale"), scales.dtype, "float32")
        attrs = {"axis": 0, "block_size": rounding.BLOCK}
        return e.node("MatMul", x, e.node("DequantizeLinear", data, wide_scales, attrs=attrs))

    return _rewrites(layer, calibration, multiply, lambda mean: mean @ lost)


def round_to_int4(layer: Layer, matrix: Array, calibration: Calibration) -> tuple[Array, ...]:
    """Return the levels and the scales for `matrix`, and what the weights lose by them."""
    inputs = pooled(calibration, layer)
    repeats = len(matrix) // len(inputs.mean)  # a convolution reads each channel several times
    dtype = "float16" if layer.fits_float16 else "float32"
    steps = integers.int4_steps(matrix, inputs.variance.repeat(repeats), dtype)
    levels = integers.int4_levels(matrix, steps, inputs.centred_rows(len(matrix)))
    restored = levels * steps.astype(np.float32).repeat(rounding.BLOCK, 0)[: len(matrix)]
    return levels, steps, matrix - restored


def with_int8_weights(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Multiply in floats, by weights that are stored with a scale for each row and each column."""
    matrix = layer.matrix()
    factors = smoothing_factors(matrix, pooled(calibration, layer))
    smoothed = ArrayTensor(matrix / factors[:, None])
    rounded = rounding.to_int8(smoothed, axis=1)
    lost = smoothed.numpy() - rounded.restore(smoothed.numpy(), 0)
    narrow = Narrow.of(rounded, matrix.shape, channel=1).in_memory()
    row_scales = ArrayTensor(factors[:, None])

    def multiply(e: CopyEditor, x: Value) -> Value:
        return e.node("MatMul", x, e.node("Mul", e.widen(narrow, "float32"), row_scales))

    return _rewrites(layer, calibration, multiply, lambda mean: (mean * factors) @ lost)


def _rewrites(
    layer: Layer,
    calibration: Calibration,
    multiply: Callable[[CopyEditor, Value], Value],
    shortfall: Callable[[Array], Array],
) -> list[Rewrite]:
    """Return a rewrite for each site. Its bias makes up the `shortfall` at its mean input."""
    dtype = layer.tensor.dtype

    def build(site: Site, bias: Array, e: CopyEditor) -> Value:
        product = multiply(e, e.cast(e.twins[site.input], dtype, "float32"))
        return e.cast(e.node("Add", product, e.const(bias, role="bias")), "float32", dtype)

    rewrites = []
    for site in layer.sites:
        bias = shortfall(calibration[Watch.of(layer, site)].mean).astype(np.float32)
        if site.bias is not None:
            bias += site.bias
        rewrites.append(Rewrite(site.result, partial(build, site, bias)))
    return rewrites
