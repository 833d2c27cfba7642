"""Rewrites that quantise a convolution's weights and keep its activations in floats."""

from __future__ import annotations

from functools import partial

import numpy as np

from zooport.passes.onnx.weights import rounding
from zooport.passes.onnx.weights.widening import NarrowWeight
from zooport.quantize.editor import CopyEditor, Rewrite
from zooport.quantize.layers import Layer, Use
from zooport.quantize.matmuls import round_to_int4
from zooport.quantize.statistics import Calibration, Observer
from zooport_codecs.graph import Array, ArrayTensor, Value, dtypes


def with_int8_weights(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Store the weights of a convolution in eight bits, with a scale for each output."""
    kernels = layer.matrix().T
    rounded = rounding.to_int8(ArrayTensor(kernels), axis=0)
    narrow = NarrowWeight.of(rounded, layer.tensor.shape).in_memory()
    residual = kernels - rounded.restore(kernels, 0)
    return _rewrites(layer, calibration, narrow, residual.T)


def with_int4_weights(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Store the weights of a convolution without groups in four bits."""
    levels, scales, residual = round_to_int4(layer, calibration)
    data = ArrayTensor(rounding.as_carrier(levels.T, "int4"), "int4")
    narrow = NarrowWeight.packed(data, ArrayTensor(scales.T), layer.tensor.shape).in_memory()
    return _rewrites(layer, calibration, narrow, residual)


def corrected_bias(layer: Layer, use: Use, calibration: Calibration, residual: Array) -> Array:
    """Return the bias that keeps the mean output, given the matrix minus its rounded form."""
    outputs, inputs = residual.shape[1], layer.tensor.shape[1 - layer.channel]
    bias = np.zeros(outputs, np.float32) if use.bias is None else use.bias
    observed = calibration.get(Observer.of(layer, use))
    if observed is None:
        return bias
    means = observed.mean.reshape(-1, inputs)  # a row for each group
    per_channel = residual.reshape(inputs, -1, outputs).sum(1).reshape(inputs, len(means), -1)
    return np.asarray(bias + np.einsum("gi,igo->go", means, per_channel).ravel(), np.float32)


def _rewrites(
    layer: Layer, calibration: Calibration, narrow: NarrowWeight, residual: Array
) -> list[Rewrite]:
    dtype = layer.tensor.dtype

    def build(use: Use, bias: Array, editor: CopyEditor) -> Value:
        offsets = editor.const(bias.astype(dtypes.to_numpy(dtype)), role="bias")
        kernels = editor.widen(narrow, dtype)
        return editor.node("Conv", editor.copies[use.input], kernels, offsets, like=use.node)

    return [
        Rewrite(use.result, partial(build, use, corrected_bias(layer, use, calibration, residual)))
        for use in layer.uses
    ]
