"""Folding `x * scale + shift` into the weights of the layer beside it."""

from __future__ import annotations

import numpy as np

from zooport.passes.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.layers import Layer
from zooport.passes.onnx.fusions.weights import wide
from zooport.rewrite import Replacement, const, op, rule
from zooport_codecs.graph import Array, Node, Tensor

_BIASED = op("Conv|ConvTranspose|Gemm", ..., name="layer")
_STATISTICS = [const(name) for name in ("gamma", "beta", "mean", "variance")]


def _inference_affine(m: OnnxMatch, norm: Node, *statistics: Tensor) -> tuple[Array, Array]:
    """The scale and the shift that a BatchNormalization comes to."""
    training = norm.attrs.get("training_mode") or any(norm.outputs[1:])
    m.require(not training, "the statistics are those of the batch")
    m.require(len({t.shape for t in statistics}) == 1, "the statistics differ in shape")
    gamma, beta, mean, variance = map(wide, statistics)
    m.require(gamma.ndim == 1, "the statistics are not one for each channel")
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + norm.attrs.get("epsilon", 1e-5))
        return scale, beta - mean * scale


@rule(op("BatchNormalization", _BIASED, *_STATISTICS))
def fold_batch_norm(
    m: OnnxMatch, layer: Node, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor
) -> Replacement:
    """Fold a BatchNormalization into the Conv, ConvTranspose or Gemm before it."""
    target = Layer.of(m, layer)
    scale, shift = _inference_affine(m, m.root, gamma, beta, mean, variance)
    m.require(scale.size == target.channels(target.output_axis), "the channels differ")
    return target.followed_by(scale, shift)


@rule(op("Add", _BIASED, const("c"), commutes=True))
def fold_bias(m: OnnxMatch, layer: Node, c: Tensor) -> Replacement:
    """Fold the addition of a constant into the bias of the layer before it."""
    target = Layer.of(m, layer)
    shift = target.per_channel(c, target.output_axis)
    return target.followed_by(np.ones_like(shift), shift)


RULES = [fold_batch_norm, fold_bias]
