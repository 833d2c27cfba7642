"""Merging Slices and Concats."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.dialects.onnx.shapes.facts import Call, Unknown
from zooport.dialects.onnx.shapes.layout import Cut, cuts, indices
from zooport.dialects.onnx.shapes.sizes import MAX_SIZE, at_most, low
from zooport.passes.onnx.simplify.opset_forms import has_one_reader, int64, read
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import Node, Value

MAX_OPERANDS = 256  # a Concat is not grown beyond this, and no more Slices are made one Split
_END = 2**63 - 1


def _constant_cuts(c: Call) -> list[Cut]:
    """Return a Slice's cuts with constant bounds. An end past the axis becomes `_END`."""
    result = []
    for axis, start, end, step in cuts(c):
        if not isinstance(start, int) or not isinstance(end, int):
            length = c.shape()[axis]
            if step > 0 and low(end) >= 0 and at_most(length, end):
                end = _END
            if not isinstance(start, int) or not isinstance(end, int):
                raise Unknown
        result.append(Cut(axis, start, end, step))
    return result


def _slice(m: OnnxMatch, x: Value, wanted: Sequence[Cut]) -> Value:
    axes, starts, ends, steps = (list(column) for column in zip(*wanted, strict=True))
    if m.dialect.opset < 10:
        return m.node("Slice", x, attrs={"starts": starts, "ends": ends, "axes": axes})
    return m.node("Slice", x, *map(int64, (starts, ends, axes, steps)))


@rule(op("Slice", "x", "starts", "ends", ...))
def constant_slice_bounds(m: OnnxMatch, x: Value, ends: Value) -> Replacement:
    """Slice to the end with a constant instead of a computed size."""
    if m.dialect.constant(ends):
        return None
    return _slice(m, x, m.known(read(m, m.root, _constant_cuts) or None, "nothing is cut"))


@rule(op("Slice", op("Slice", "x", ..., name="inner"), ...))
def merge_slices(m: OnnxMatch, x: Value, inner: Node) -> Replacement:
    """Make one Slice of two."""
    merged = {cut.axis: cut for cut in read(m, inner, _constant_cuts)}
    for cut in read(m, m.root, _constant_cuts):
        merged[cut.axis] = _composed(m, x, merged[cut.axis], cut) if cut.axis in merged else cut
    return _slice(m, x, list(merged.values())) if merged else None


def _composed(m: OnnxMatch, x: Value, first: Cut, second: Cut) -> Cut:
    """Return the one cut that has the effect of `first` and then `second`."""
    step, shape = first.step * second.step, m.dialect.shape(x)
    m.require(abs(step) < MAX_SIZE, "the step is too long")
    if shape is not None and isinstance(length := shape[first.axis], int):
        kept = indices(first, length)
        inner = indices(second, len(kept))
        if not inner:
            return Cut(first.axis, 0, 0, 1)
        end = kept[inner[-1]] + (1 if step > 0 else -1)
        return Cut(first.axis, kept[inner[0]], end if end >= 0 else -_END, step)
    forwards = min(map(low, (*first[1:], *second[1:]))) >= 0
    m.require(forwards, "a bound counts from the end of an axis that varies")
    start, end = (int(low(first.start + bound * first.step)) for bound in second[1:3])
    return Cut(first.axis, min(start, _END), min(end, int(low(first.end))), step)


def _along(m: OnnxMatch, node: Node | None, ops: str, axis: int) -> bool:
    """Return whether `node` is the operator `ops`, along the root's `axis`."""
    if node is None or node.op != ops or m.dialect.domain(node):
        return False
    other, shape = node.attrs.get("axis", 0), m.dialect.shape(m.root.output)
    return bool(other == axis or (shape and (other - axis) % len(shape) == 0))


@rule(op("Concat", ...))
def merge_concats(m: OnnxMatch) -> Replacement:
    """Flatten nested Concats, drop empty operands, and rejoin the parts of a Split."""
    root, axis = m.root, m.root.attrs.get("axis", 0)
    parts: list[Value | None] = []
    for value in filter(None, root.inputs):
        inner, shape = value.producer, m.dialect.shape(value)
        if shape and -len(shape) <= axis < len(shape) and shape[axis] == 0:
            continue
        if inner and _along(m, inner, "Concat", axis) and has_one_reader(value):
            fits = (
                inner.graph is root.graph and len(inner.inputs) + len(root.inputs) <= MAX_OPERANDS
            )
            parts += inner.inputs if fits else [value]
            continue
        parts.append(value)
        is_split = inner and value is inner.outputs[-1] and _along(m, inner, "Split", axis)
        if inner and is_split and parts[-len(inner.outputs) :] == inner.outputs:
            parts[-len(inner.outputs) :] = inner.inputs[:1]
    return m.node("Concat", *parts, like=root) if parts and parts != root.inputs else None


RULES = [constant_slice_bounds, merge_slices, merge_concats]
