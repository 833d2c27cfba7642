"""Removing and merging the operators that only move data."""

from __future__ import annotations

import numpy as np

from zooport.dialects.tosa.dialect import TosaMatch
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import Node, Value

MAX_PAD = 8192  # of a convolution, at TOSA's level 8K


def _same(m: TosaMatch, x: Value) -> Value:
    """Return `x` as the root's replacement. Decline unless their types and shapes are equal."""
    result = m.root.output
    m.require((x.dtype, x.shape) == (result.dtype, result.shape), "the shape or type changes")
    return x


def _perms(m: TosaMatch, transpose: Node) -> list[int]:
    perms = m.known(m.dialect.numbers(transpose, "perms"), "the permutation is not a constant")
    is_valid = sorted(perms) == list(range(len(transpose.output.shape or ())))
    m.require(is_valid, "the permutation is not valid")
    return list(map(int, perms))


@rule(op("IDENTITY", "x"))
def remove_identity(m: TosaMatch, x: Value) -> Replacement:
    """Remove an operator that only passes its input on."""
    return _same(m, x)


@rule(op("RESHAPE", op("RESHAPE", "x", ..., shared=True), ...))
def merge_reshapes(m: TosaMatch, x: Value) -> Replacement:
    """Make one RESHAPE, or none, of a chain of them."""
    return m.node("RESHAPE", x, *m.root.inputs[1:], like=m.root)


@rule(op("RESHAPE", "x", ...), name="merge_reshapes")
def remove_noop_reshape(m: TosaMatch, x: Value) -> Replacement:
    """Remove a reshape to the shape that its input has."""
    m.require(x.shape is not None and None not in x.shape, "the shape is not known")
    return _same(m, x) if x.shape == m.root.output.shape else None


@rule(op("TRANSPOSE", op("TRANSPOSE", "x", ..., name="first"), ...))
def merge_transposes(m: TosaMatch, x: Value, first: Node) -> Replacement:
    """Make one TRANSPOSE, or none, of a chain of them."""
    inner, outer = _perms(m, first), _perms(m, m.root)
    m.require(len(inner) == len(outer), "the ranks differ")
    perms = [inner[axis] for axis in outer]
    if len(m.root.inputs) > 1:
        return m.node("TRANSPOSE", x, np.array(perms, np.int32), like=m.root)
    return m.node("TRANSPOSE", x, attrs={"perms": perms}, like=m.root)


@rule(op("TRANSPOSE", "x", ...), name="merge_transposes")
def remove_noop_transpose(m: TosaMatch, x: Value) -> Replacement:
    """Remove a transpose that leaves every axis in its place."""
    perms = _perms(m, m.root)
    return _same(m, x) if perms == sorted(perms) else None


@rule(op("CONV2D|CONV3D|DEPTHWISE_CONV2D", op("PAD", "x", ..., name="pad"), ...))
def fold_pad(m: TosaMatch, x: Value, pad: Node) -> Replacement:
    """Let a convolution do the padding before it, where the value is its zero point."""
    conv, tosa = m.root, m.dialect
    padding = m.known(tosa.numbers(pad, "padding"), "the padding is not a constant")
    zero_point = m.known(tosa.input_zero_point(conv), "the zero point is not a constant")
    m.require(tosa.pad_value(pad) == zero_point, "the value is not the zero point")
    own, spatial = conv.attrs.get("pad", []), padding[2:-2]
    m.require(own and len(own) == len(spatial), "the ranks differ")
    m.require(not any(padding[:2] + padding[-2:]), "the batch or the channels are padded")
    total = [a + int(b) for a, b in zip(own, spatial, strict=True)]
    m.require(min(own + spatial) >= 0 and max(total) <= MAX_PAD, "the padding is out of range")
    return m.node(conv.op, x, *conv.inputs[1:], attrs={**conv.attrs, "pad": total}, like=conv)
