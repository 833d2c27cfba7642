"""LayerNormalization, InstanceNormalization and RMSNormalization.

A norm is first fused with a scale of one. The scale and the shift that follow are then folded in.
"""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.dialects.onnx.shapes.sizes import Sizes
from zooport.passes.onnx.fusions.layers import affine_of, arithmetic
from zooport.passes.onnx.fusions.patterns import (
    add,
    exactly,
    fits_into,
    from_opset,
    keep_rank,
    mul,
    number,
    scalar,
    setting,
)
from zooport.passes.onnx.fusions.weights import FLOATS, own_weight, wide
from zooport.passes.onnx.simplify.opset_forms import shape_of
from zooport.passes.scaling import narrowed
from zooport.rewrite import Pattern, Replacement, const, either, op, optional, rule
from zooport_codecs.graph import Node, Tensor, Value

MAX_SCALE_SIZE = 1 << 16  # a norm that had no scale gets one, of ones


def _mean(inner: Pattern | str, name: str) -> Pattern:
    return op("ReduceMean|GlobalAveragePool", inner, ..., name=name)


def _spread(inner: Pattern | str, again: str) -> Pattern:
    """Return a pattern for mean(inner ** 2) + epsilon. `again` names the capture of `inner`."""
    square = either(op("Pow", inner, exactly(2)), op("Mul", inner, again))
    return add(_mean(square, "variance"), scalar("epsilon"))


def _inverse_root(inner: Pattern) -> Pattern:
    root = op("Sqrt", inner)
    return either(
        op("Reciprocal", root), op("Div", exactly(1), root), op("Pow", inner, exactly(-0.5))
    )


def _normalised(inner: Pattern | str, again: str) -> Pattern:
    spread = _spread(inner, again)
    return either(op("Div", again, op("Sqrt", spread)), mul(_inverse_root(spread), again))


def _first_axis(m: OnnxMatch, rank: int, *means: Node) -> int:
    """Return the first axis that `means` reduce. Decline unless all reduce the same last axes."""
    reduced = set()
    for mean in means:
        m.require(mean.attrs.get("keepdims", 1), "a mean drops its axes")
        axes = setting(m, mean, "axes", 1) if mean.op == "ReduceMean" else range(2, rank)
        m.require(axes and all(-rank <= axis < rank for axis in axes), "a mean names no axes")
        reduced.add(frozenset(axis % rank for axis in axes or ()))
    first = rank - len(next(iter(reduced)))
    m.require(reduced == {frozenset(range(first, rank))}, "the axes are not the last ones")
    return first


def _ones(m: OnnxMatch, x: Value, shape: Sizes) -> Value | None:
    """Return a constant of ones in the type of `x`, or None unless `shape` is fixed and small."""
    dtype = m.dialect.dtype(x)
    # The operators keep their statistics in float32, which would round those of float64.
    m.require(dtype in ("float16", "float32"), "the type is not float16 or float32")
    sizes = [size for size in shape if isinstance(size, int)]
    if len(sizes) < len(shape) or not 0 < math.prod(sizes) <= MAX_SCALE_SIZE:
        return None
    return m.const(np.ones(sizes, dtype), f"{m.root.output.name}_scale")


def _standardised(m: OnnxMatch, x: Value, epsilon: Tensor, *means: Node) -> Value:
    """Build the LayerNormalization or InstanceNormalization of `x`, with a scale of one."""
    shape = shape_of(m, x)
    first = _first_axis(m, len(shape), *means)
    attrs = {"epsilon": number(epsilon)}
    if m.dialect.opset >= 17 and (scale := _ones(m, x, shape[first:])):
        return m.node("LayerNormalization", x, scale, attrs={"axis": first - len(shape), **attrs})
    m.require(first == 2, "LayerNormalization needs opset 17 and axes of a fixed size")
    # Over the last axis alone, runtimes find the layer norm themselves, with its scale and shift.
    m.require(len(shape) > 3 or not isinstance(shape[2], int), "LayerNormalization needs opset 17")
    scale = m.known(_ones(m, x, shape[1:2]), "the number of channels is not fixed")
    is_filled = all(map(m.dialect.is_never_zero, shape[2:]))
    m.require(is_filled, "ONNX Runtime's InstanceNormalization crashes on an empty axis")
    zeros = np.zeros(cast(int, shape[1]), scale.dtype)
    return m.node("InstanceNormalization", x, scale, zeros, attrs=attrs)


_CENTRED = either(op("Sub", "x", either(_mean("x", "mean"), name="centre")), name="centred")


@rule(_normalised(_CENTRED, "centred"))
def fuse_layer_norm(
    m: OnnxMatch, x: Value, mean: Node, variance: Node, epsilon: Tensor
) -> Replacement:
    """Turn (x - mean) / sqrt(variance + e) into LayerNormalization or InstanceNormalization."""
    keep_rank(m, x)
    return _standardised(m, x, epsilon, mean, variance)


_RATE = _inverse_root(_spread(_CENTRED, "centred"))
_GAIN = either(mul(_RATE, const("gamma")), _RATE, name="gain")
_OFFSET = either(op("Sub", const("beta"), mul("centre", "gain")), mul(op("Neg", "centre"), "gain"))


@rule(add(mul(_GAIN, "x"), _OFFSET), name="fuse_layer_norm")
def _fuse_tensorflow_norm(
    m: OnnxMatch,
    x: Value,
    mean: Node,
    variance: Node,
    epsilon: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
) -> Replacement:
    """Turn (x - mean) / sqrt(variance + e) into LayerNormalization or InstanceNormalization."""
    keep_rank(m, x)
    result = _standardised(m, x, epsilon, mean, variance)
    result = m.node("Mul", result, gamma) if gamma else result
    return m.node("Add", result, beta) if beta else result


@rule(from_opset(23, _normalised("x", "x")))
def fuse_rms_norm(m: OnnxMatch, x: Value, variance: Node, epsilon: Tensor) -> Replacement:
    """Turn x / sqrt(mean(x * x) + e) into RMSNormalization (opset 23)."""
    keep_rank(m, x)
    shape = shape_of(m, x)
    first = _first_axis(m, len(shape), variance)
    scale = m.known(_ones(m, x, shape[first:]), "the axes have no fixed size")
    attrs = {"axis": first - len(shape), "epsilon": number(epsilon)}
    return m.node("RMSNormalization", x, scale, attrs=attrs)


_BY_CHANNEL = ("InstanceNormalization", "BatchNormalization")
_NORM = op("|".join(("LayerNormalization", "RMSNormalization", *_BY_CHANNEL)), ..., name="norm")


@rule(arithmetic(_NORM))
def fold_into_norm(m: OnnxMatch, norm: Node, y: Value, c: Tensor) -> Replacement:
    """Fold a scale or a shift into those of the normalisation before it."""
    m.require(
        not norm.attrs.get("training_mode") and not any(norm.outputs[1:]), "it has statistics"
    )
    gamma, rank = own_weight(m, norm.input(1)), len(shape_of(m, norm.input(0)))
    m.require(c.dtype == gamma.dtype, "the types differ")
    m.require(norm.attrs.get("spatial", 1), "the statistics are not one for each channel")
    layout = gamma.shape + (1,) * (rank - 2 if norm.op in _BY_CHANNEL else 0)
    m.require(len(c.shape) <= rank, "the constant raises the rank")
    padded = (1,) * (len(c.shape) - len(layout)) + layout
    m.require(fits_into(c.shape, padded), "the constant varies along other axes")
    scale, shift = (
        np.broadcast_to(part, padded).reshape(gamma.shape) for part in affine_of(m, y, wide(c))
    )
    inputs = [*norm.inputs, None][: max(3, len(norm.inputs))]
    with np.errstate(all="ignore"):
        if (scale != 1).any():
            inputs[1] = m.const(narrowed(m, wide(gamma) * scale, c.dtype))
        if inputs[2] or shift.any():
            m.require(norm.op != "RMSNormalization", "RMSNormalization has no shift")
            beta = wide(own_weight(m, inputs[2])) if inputs[2] else 0
            inputs[2] = m.const(narrowed(m, beta * scale + shift, c.dtype))
    return m.node(norm.op, *filter(None, inputs), like=norm)


_PLAIN_NORM = op("LayerNormalization|RMSNormalization", "x", "gamma", optional("beta"), name="norm")


@rule(from_opset(17, op("Mul|Add", _PLAIN_NORM, "operand", commutes=True)), name="fold_into_norm")
def _adopt_operand(
    m: OnnxMatch, norm: Node, x: Value, gamma: Value, beta: Value | None, operand: Value
) -> Replacement:
    """Fold a scale or a shift into those of the normalisation before it."""
    m.require(beta is None and not any(norm.outputs[1:]), "the norm is complete")
    m.require(shape_of(m, operand) == shape_of(m, gamma), "the operand has another shape")
    m.require(m.dialect.dtype(x) == m.dialect.dtype(gamma), "the types differ")
    if m.root.op == "Add":
        m.require(norm.op != "RMSNormalization", "RMSNormalization has no shift")
        return m.node(norm.op, x, gamma, operand, like=norm)
    ones = m.dialect.constant(gamma)
    m.require(ones and ones.dtype in FLOATS and (ones.numpy() == 1).all(), "the norm has a scale")
    return m.node(norm.op, x, operand, like=norm)


RULES = [fuse_layer_norm, _fuse_tensorflow_norm, fuse_rms_norm, fold_into_norm, _adopt_operand]
