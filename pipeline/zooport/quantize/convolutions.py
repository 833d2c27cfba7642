"""The forms of a convolution that keep its activations in floats."""

from __future__ import annotations

from functools import partial

import numpy as np

from zooport.passes.onnx.weights import rounding
from zooport.passes.onnx.weights.widening import Narrow
from zooport.quantize.editor import CopyEditor, Rewrite
from zooport.quantize.layers import Layer, Site
from zooport.quantize.products import round_to_int4
from zooport.quantize.statistics import Calibration, Watch
from zooport_codecs.graph import Array, ArrayTensor, Value, dtypes


def with_int8_weights(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    kernels = layer.matrix().T
    rounded = rounding.to_int8(ArrayTensor(kernels), axis=0)
    narrow = Narrow.of(rounded, layer.tensor.shape).in_memory()
    return _rewrites(layer, calibration, narrow, (kernels - rounded.restore(kernels, 0)).T)


def with_int4_weights(layer: Layer, calibration: Calibration) -> list[Rewrite]:
    """Store the weights of a convolution without groups in four bits."""
    levels, steps, lost = round_to_int4(layer, layer.matrix(), calibration)
    data = ArrayTensor(rounding.as_carrier(levels.T, "int4"), "int4")
    narrow = Narrow.packed(data, ArrayTensor(steps.T), layer.tensor.shape).in_memory()
    return _rewrites(layer, calibration, narrow, lost)


def corrected_bias(layer: Layer, site: Site, calibration: Calibration, lost: Array) -> Array:
    """Return the bias that keeps the mean output, where the layer's matrix has `lost` so much."""
    outputs, inputs = lost.shape[1], layer.tensor.shape[1 - layer.channel]
    bias = np.zeros(outputs, np.float32) if site.bias is None else site.bias
    seen = calibration.get(Watch.of(layer, site))
    if seen is None:
        return bias
    means = seen.mean.reshape(-1, inputs)  # a row for each group
    per_channel = lost.reshape(inputs, -1, outputs).sum(1).reshape(inputs, len(means), -1)
    return np.asarray(bias + np.einsum("gi,igo->go", means, per_channel).ravel(), np.float32)


def _rewrites(layer: Layer, calibration: Calibration, narrow: Narrow, lost: Array) -> list[Rewrite]:
    dtype = layer.tensor.dtype

    def build(site: Site, bias: Array, e: CopyEditor) -> Value:
        offsets = e.const(bias.astype(dtypes.to_numpy(dtype)), role="bias")
        return e.node("Conv", e.twins[site.input], e.widen(narrow, dtype), offsets, like=site.node)

    return [
        Rewrite(site.result, partial(build, site, corrected_bias(layer, site, calibration, lost)))
        for site in layer.sites
    ]
