"""Masks, which stop the gradient wherever the forward pass clamped."""

from __future__ import annotations

import numpy as np

from zooport.dialects.tinyengine.dialect import TinyMatch, is_scalar
from zooport.rewrite import Pattern, Replacement, const, either, op, rule
from zooport_codecs.graph import Node, Tensor, Value

_RESULT = op("nn.mcuconv2d|nn.mcuadd", ..., name="producer", shared=True)


def _in_range(y: Pattern) -> Pattern:
    above = op("greater|greater_equal", either(y, name="y"), const("low", is_scalar), name="above")
    below = op("less|less_equal", "y", const("high", is_scalar), name="below")
    return op("multiply", above, below, commutes=True)


@rule(_in_range(op("cast", _RESULT)))
def fuse_float_mask(
    m: TinyMatch, producer: Node, y: Value, above: Node, low: Tensor, below: Node, high: Tensor
) -> Replacement:
    """Let a convolution or add also yield the mask of its results in range, compared as floats."""
    m.require(y.dtype == "float32", "the cast is not to float32")
    return _masked(m, producer, above, low, below, high)


@rule(_in_range(_RESULT))
def fuse_int_mask(
    m: TinyMatch, producer: Node, above: Node, low: Tensor, below: Node, high: Tensor
) -> Replacement:
    """Let a convolution or add also yield the mask of its results in range."""
    return _masked(m, producer, above, low, below, high)


def _masked(
    m: TinyMatch, producer: Node, above: Node, low: Tensor, below: Node, high: Tensor
) -> Replacement:
    readers = [(node.op, index) for node, index in m.root.output.uses]
    m.require(("where", 0) in readers, "the mask is not the condition of a where")
    lower, upper = low.numpy().item(), high.numpy().item()
    attrs = {
        "min": lower,
        "max": upper,
        "min_included": above.op == "greater_equal",
        "max_included": below.op == "less_equal",
    }
    if producer.output.dtype == "int8":
        # The device's own kernel masks the sum before it is narrowed; this graph does not.
        ends = np.array([-128, 127])
        holds = getattr(np, above.op)(ends, lower) & getattr(np, below.op)(ends, upper)
        attrs["always_true"] = bool(holds.all())
    return m.fuse("masked_add" if producer.op == "nn.mcuadd" else "masked_conv2d", attrs)


@rule(op("where", "mask", "x", op("zeros")))
def fuse_where_zeros(m: TinyMatch, x: Value) -> Replacement:
    """Apply a mask without a tensor of zeros."""
    m.require(x.shape == m.root.output.shape, "the where broadcasts its operand")
    return m.fuse("apply_mask")
