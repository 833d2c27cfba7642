"""The precisions that a layer can have, and the order in which it goes through them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate
from typing import TypeAlias

from zooport.options import ModelOptions
from zooport.passes.onnx.weights.rounding import BLOCK
from zooport.quantize.layers import Kind, Layer
from zooport.quantize.statistics import Calibration, Watch

_SMALL_TABLE = 0.02  # of all weights; such tables hold positions, on which every token depends
_NEGLIGIBLE = 0.005  # of all work
_CONVOLUTIONAL = 0.25  # of all work; fewer convolutions gain little from integer activations


class Precision(StrEnum):
    """The values are kept in headers and printed as JSON, so they never change."""

    INT4_WEIGHTS = "int4 weights"
    INT8 = "int8"  # weights and activations
    INT8_WEIGHTS = "int8 weights"
    FLOAT16_WEIGHTS = "float16 weights"
    FLOAT = "float"


Plan: TypeAlias = dict[Layer, Precision]
Ladders: TypeAlias = dict[Layer, list[Precision]]  # for each layer, from the least precise up


def work(layer: Layer, calibration: Calibration) -> float:
    """Return how many multiplications the layer made during calibration."""
    if layer.kind not in (Kind.PRODUCT, Kind.CONVOLUTION):
        return 0.0
    rows = 0.0
    for site in layer.sites:
        strides = math.prod(site.node.attrs.get("strides", ()))
        rows += calibration[Watch.of(layer, site)].count / strides
    return rows * layer.tensor.size


def _lightest_products(layers: Sequence[Layer], calibration: Calibration) -> set[Layer]:
    """Return the products, such as a classifier's head, whose speed is of no account."""
    works = {layer: work(layer, calibration) for layer in layers}
    products = sorted((x for x in layers if x.kind == Kind.PRODUCT), key=works.__getitem__)
    totals, limit = accumulate(works[x] for x in products), _NEGLIGIBLE * sum(works.values())
    return {layer for layer, total in zip(products, totals, strict=True) if total < limit}


@dataclass(frozen=True)
class Policy:
    """What the options allow."""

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
        if not self.is_int4 or layer.kind in (Kind.WEIGHT, Kind.CONSTANT):
            return False
        return not layer.is_grouped and layer.depth >= BLOCK

    def is_convolutional(self, layers: Sequence[Layer], calibration: Calibration) -> bool:
        """Return whether the net's convolutions are worth computing in integers."""
        convolutions = [layer for layer in layers if layer.kind == Kind.CONVOLUTION]
        own, total = (sum(work(x, calibration) for x in some) for some in (convolutions, layers))
        return self.for_tflite or own >= _CONVOLUTIONAL * total

    def ladders(self, layers: Sequence[Layer], calibration: Calibration) -> Ladders:
        is_convolutional = self.is_convolutional(layers, calibration)
        all_weights = sum(layer.tensor.size for layer in layers)
        light = _lightest_products(layers, calibration)
        ladders: Ladders = {}
        for layer in layers:
            is_small = layer.kind == Kind.TABLE and layer.tensor.size < _SMALL_TABLE * all_weights
            takes_integers = layer.kind != Kind.CONSTANT and not is_small
            takes_float16 = layer.fits_float16 and layer.tensor.carrier.itemsize > 2
            is_static = self.may_be_static(layer) and is_convolutional
            is_by_rows = layer.kind == Kind.PRODUCT and not self.for_tflite and layer not in light
            allowed = {
                Precision.INT4_WEIGHTS: takes_integers and self.may_be_int4(layer),
                Precision.INT8: is_static or is_by_rows,
                Precision.INT8_WEIGHTS: takes_integers,
                Precision.FLOAT16_WEIGHTS: takes_float16 and not self.for_tflite,
                Precision.FLOAT: True,
            }
            ladders[layer] = [precision for precision in Precision if allowed[precision]]
        return ladders
