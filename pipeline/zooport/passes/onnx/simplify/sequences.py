"""Replacing sequences whose members are known by plain tensors."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.dialects.onnx.shapes.facts import Call, Unknown
from zooport.dialects.onnx.shapes.members import keeps_axis
from zooport.passes.onnx.simplify.opset_forms import read, split, with_axes
from zooport.passes.onnx.simplify.slices import MAX_OPERANDS
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import ArrayTensor, Node, Value

_LISTED = op("SequenceConstruct|SequenceEmpty", ..., name="listed", shared=True)


def _position(m: OnnxMatch, index: int, count: int, last: int) -> int:
    """Return the root's input `index` as a position from 0 to `last`, which is the default."""
    [position] = read(m, m.root, lambda c: c.ints(index)[:1]) or [last]
    m.require(-count <= position <= last and last >= 0, "the position is out of range")
    return position + count if position < 0 else position


@rule(op("SequenceAt|SequenceErase|SequenceInsert|SequenceLength", _LISTED, ...))
def resolve_sequence(m: OnnxMatch, listed: Node) -> Replacement:
    """Read, count, insert and erase the members of a known sequence ahead of time."""
    members, count = list(listed.inputs), len(listed.inputs)
    if m.root.op == "SequenceLength":
        return ArrayTensor(np.int64(count))
    if m.root.op == "SequenceAt":
        return members[_position(m, 1, count, count - 1)]
    m.require(count < MAX_OPERANDS, "the sequence is long")
    if m.root.op == "SequenceInsert":
        members.insert(_position(m, 2, count, count), m.root.input(1))
    else:
        del members[_position(m, 1, count, count - 1)]
    return m.node("SequenceConstruct", *members) if members else None


@rule(op("ConcatFromSequence", op("SequenceConstruct", ..., name="listed", shared=True)))
def concat_known_sequence(m: OnnxMatch, listed: Node) -> Replacement:
    """Make a Concat of a ConcatFromSequence whose members are known."""
    axis, members = m.root.attrs["axis"], list(filter(None, listed.inputs))
    if m.root.attrs.get("new_axis"):
        are_few = sum(m.dialect.constant(member) is None for member in members) <= 1
        m.require(are_few, "each member would need an Unsqueeze")
        members = [with_axes(m, "Unsqueeze", member, [axis]) for member in members]
    return m.node("Concat", *members, attrs={"axis": axis})


def _lengths(c: Call) -> list[int]:
    """Return the lengths of the parts that a SplitToSequence makes."""
    if c.has(1) and c.shape(1):
        return c.ints(1)
    total, [each] = c.shape()[c.axis()], c.ints(1) or [1]
    if not isinstance(total, int) or not 0 < total <= each * MAX_OPERANDS:
        raise Unknown
    return [min(each, total - start) for start in range(0, total, each)]


@rule(op("SplitToSequence", "x", ...))
def split_without_sequence(m: OnnxMatch, x: Value) -> Replacement:
    """Make a Split, or Gathers, of a SplitToSequence that is only read at constant positions."""
    root, result = m.root, m.root.output
    for reader in result.consumers:
        is_fixed = reader.op == "SequenceAt" and read(m, reader, lambda c: c.ints(1))
        m.require(is_fixed or reader.op == "SequenceLength", "it is used as a sequence")
    m.require(not result.is_exposed, "it is an output")
    axis, lengths = root.attrs.get("axis", 0), read(m, root, _lengths)
    m.require(lengths, "it is empty")
    if read(m, root, keeps_axis):
        return m.node("SequenceConstruct", *split(m, x, axis, lengths))
    m.require(set(lengths) == {1}, "runtimes disagree on what it yields")
    # ONNX's checker follows the standard, and would then find fault with such a declaration.
    shapes = ((value.shape, m.dialect.shape(value)) for value in m.dialect.net.graph.outputs)
    agree = all(a is None or b is None or len(a) == len(b) for a, b in shapes)
    m.require(agree or not root.input(1), "an output is declared with another rank")
    parts = [m.node("Gather", x, np.int64(i), attrs={"axis": axis}) for i in range(len(lengths))]
    return m.node("SequenceConstruct", *parts)


RULES = [resolve_sequence, concat_known_sequence, split_without_sequence]
