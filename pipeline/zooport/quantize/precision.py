"""The precisions that a layer can have, and the order in which it goes through them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from zooport.options import ModelOptions
from zooport.passes.onnx.weights.rounding import BLOCK
from zooport.quantize.layers import Kind, Layer
from zooport.quantize.statistics import Calibration, Observer

_SMALL_TABLE = 0.02  # of all weights; such tables hold positions, on which every token depends
_NEGLIGIBLE = 0.005  # of all multiplications
_CONVOLUTIONAL = 0.25  # of all multiplications; a smaller share gains little from integers


class Precision(StrEnum):
    """A layer's precision. The values are kept in headers, so they never change."""

    INT4_WEIGHTS = "int4 weights"
    INT8 = "int8"  # weights and activations
    INT8_WEIGHTS = "int8 weights"
    FLOAT16_WEIGHTS = "float16 weights"
    FLOAT = "float"


Plan: TypeAlias = dict[Layer, Precision]
Candidates: TypeAlias = dict[Layer, list[Precision]]  # for each layer, from the least precise up


def macs(layer: Layer, calibration: Calibration) -> float:
    """Return how many multiply-accumulates the layer made during calibration."""
    if layer.kind not in (Kind.PRODUCT, Kind.CONVOLUTION):
        return 0.0
    rows = 0.0
    for use in layer.uses:
        strides = math.prod(use.node.attrs.get("strides", ()))
        rows += calibration[Observer.of(layer, use)].count / strides
    return rows * layer.tensor.size


def _lightest_products(layers: Sequence[Layer], calibration: Calibration) -> set[Layer]:
    """Return the products, such as a classifier's head, whose speed is of no account."""
    layer_macs = {layer: macs(layer, calibration) for layer in layers}
    products = [layer for layer in layers if layer.kind == Kind.PRODUCT]
    remaining = _NEGLIGIBLE * sum(layer_macs.values())
    lightest = set()
    for layer in sorted(products, key=lambda layer: layer_macs[layer]):
        remaining -= layer_macs[layer]
        if remaining > 0:
            lightest.add(layer)
    return lightest


@dataclass(frozen=True)
class Policy:
    """A policy says which precisions the options allow for a layer."""

    is_int4: bool
    for_tflite: bool
    has_samples: bool

    @classmethod
    def of(cls, options: ModelOptions) -> Policy:
        return cls(options.quantize == "int4", options.to == "tflite", bool(options.samples))

    def may_be_static(self, layer: Layer) -> bool:
        """Return whether the activations of `layer` may get fixed scales."""
        if self.is_int4 or layer.tensor.dtype != "float32":
            return False
        if layer.kind == Kind.CONVOLUTION:
            return self.has_samples  # ranges from made-up images are far off
        return layer.kind == Kind.PRODUCT and self.for_tflite

    def may_be_int4(self, layer: Layer) -> bool:
        """Return whether the weights of `layer` may be stored in blocks of int4."""
        if not self.is_int4 or layer.kind in (Kind.WEIGHT, Kind.CONSTANT):
            return False
        return not layer.is_grouped and layer.depth >= BLOCK

    def is_convolutional(self, layers: Sequence[Layer], calibration: Calibration) -> bool:
        """Return whether the net's convolutions are worth computing in integers."""
        convolutions = [layer for layer in layers if layer.kind == Kind.CONVOLUTION]
        in_convolutions = sum(macs(layer, calibration) for layer in convolutions)
        total = sum(macs(layer, calibration) for layer in layers)
        return self.for_tflite or in_convolutions >= _CONVOLUTIONAL * total

    def candidates(self, layers: Sequence[Layer], calibration: Calibration) -> Candidates:
        """Return the precisions that each layer may have, from the lowest up."""
        is_convolutional = self.is_convolutional(layers, calibration)
        all_weights = sum(layer.tensor.size for layer in layers)
        light = _lightest_products(layers, calibration)
        candidates: Candidates = {}
        for layer in layers:
            is_small = layer.kind == Kind.TABLE and layer.tensor.size < _SMALL_TABLE * all_weights
            takes_integers = layer.kind != Kind.CONSTANT and not is_small
            takes_float16 = layer.fits_float16 and layer.tensor.carrier.itemsize > 2
            is_static = self.may_be_static(layer) and is_convolutional
            is_dynamic = layer.kind == Kind.PRODUCT and not self.for_tflite and layer not in light
            allowed = {
                Precision.INT4_WEIGHTS: takes_integers and self.may_be_int4(layer),
                Precision.INT8: is_static or is_dynamic,
                Precision.INT8_WEIGHTS: takes_integers,
                Precision.FLOAT16_WEIGHTS: takes_float16 and not self.for_tflite,
                Precision.FLOAT: True,
            }
            candidates[layer] = [precision for precision in Precision if allowed[precision]]
        return candidates
