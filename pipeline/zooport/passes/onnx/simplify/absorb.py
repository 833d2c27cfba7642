"""Absorbing a reshape into a neighbouring operator."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect, OnnxMatch
from zooport.dialects.onnx.shapes.layout import cuts, indices, replaced
from zooport.dialects.onnx.shapes.operators import BROADCASTING, REDUCTIONS, UNARY, reduced_axes
from zooport.passes.onnx.simplify.opset_forms import has_one_reader, read, shape_of
from zooport.passes.onnx.simplify.reshapes import RESHAPE, is_view, reshape
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import Node, Value, derived

MAX_CHAIN = 8  # the elementwise operators that a change of shape is moved across


_POINTWISE = frozenset([*UNARY.split(), *BROADCASTING.split()])


@rule(op(RESHAPE, op("|".join(REDUCTIONS.split()), ..., name="inner"), ...))
def reshape_by_reduction(m: OnnxMatch, inner: Node) -> Replacement:
    """Let a reduction keep or drop its axes instead of reshaping its result."""
    source, axes = read(m, inner, lambda c: (c.shape(), reduced_axes(c)))
    keeps = not inner.attrs.get("keepdims", 1)
    shape = tuple(1 if i in axes else n for i, n in enumerate(source) if keeps or i not in axes)
    m.require(shape == shape_of(m, m.root.output), "other axes change")
    return m.node(
        inner.op, *inner.inputs, attrs={**inner.attrs, "keepdims": int(keeps)}, like=inner
    )


@rule(op(RESHAPE, op("Gather|Slice", "x", ..., name="inner"), ...))
def reshape_by_gather(m: OnnxMatch, x: Value, inner: Node) -> Replacement:
    """Take one position of an axis with a Gather that gives the wanted shape at once."""
    source, shape = shape_of(m, x), shape_of(m, m.root.output)
    if inner.op == "Gather":
        axis, taken = read(m, inner, lambda c: (c.axis(), c.ints(1)))
    else:
        found = read(m, inner, cuts)
        m.require(len(found) == 1, "several axes are cut")
        axis, length = found[0].axis, source[found[0].axis]
        if not isinstance(length, int):
            m.decline("the axis may be too short")
        taken = read(m, inner, lambda _: list(indices(found[0], length)[:2]))
    ones = (1,) * (len(shape) - len(source) + 1)
    m.require(len(taken) == 1 and replaced(source, axis, *ones) == shape, "other axes change")
    return m.node("Gather", x, np.full(ones, taken[0], np.int64), attrs={"axis": axis})


def _varying(onnx: OnnxDialect, node: Node | None, rank: int) -> Value | None:
    """Return the operand that gives an elementwise `node` its shape, if the others are scalars."""
    if node is None or node.op not in _POINTWISE or onnx.domain(node):
        return None
    shapes = {value: onnx.shape(value) for value in node.inputs if value}
    large = [
        x for x, shape in shapes.items() if shape is None or shape != (1,) * min(len(shape), rank)
    ]
    fits = len(large) == 1 and onnx.shape(large[0]) == onnx.shape(node.output)
    return large[0] if fits and all(reader is node for reader, _ in large[0].uses) else None


@rule(op(RESHAPE, "x", ...))
def reshape_before_elementwise(m: OnnxMatch, x: Value) -> Replacement:
    """Move a change of shape up through elementwise operators, into a constant or another."""
    onnx, shape = m.dialect, shape_of(m, m.root.output)
    chain: list[Node] = []
    source = x
    while len(chain) < MAX_CHAIN and source.producer and not source.is_exposed:
        if (operand := _varying(onnx, source.producer, len(shape))) is None:
            break
        chain.append(source.producer)
        source = operand
    if not chain or not has_one_reader(x):
        return None
    static = onnx.facts(m.root.output).static_shape
    if (tensor := onnx.constant(source)) and static is not None:
        result = m.const(derived.reshaped(tensor, static))
    elif source.producer and is_view(onnx, source.producer) and not source.is_exposed:
        origin = m.known(source.producer.input(0), "the input is missing")
        result = m.known(reshape(m, origin, shape), "the shape has no constant spelling")
    else:
        return None
    for node in reversed(chain):
        result = m.node(node.op, *(result if v is source else v for v in node.inputs), like=node)
        source = node.output
    return result


RULES = [reshape_by_reduction, reshape_by_gather, reshape_before_elementwise]
