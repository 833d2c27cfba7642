"""Introducing and removing Splits, and moving work that each part repeats before the Split."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.dialects.onnx.shapes.facts import NOT_INFERRED
from zooport.dialects.onnx.shapes.layout import cuts, indices, permutation, replaced, split_lengths
from zooport.dialects.onnx.shapes.sizes import Size, Sizes, at_most, product
from zooport.passes.onnx.simplify.opset_forms import has_one_reader, read, shape_of, split
from zooport.passes.onnx.simplify.reshapes import RESHAPE, is_view, reshape
from zooport.passes.onnx.simplify.slices import MAX_OPERANDS
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import Node, Value

_FIRST_PART = op("Split", "x", ..., name="parts", shared=True)


def _span(m: OnnxMatch, node: Node) -> tuple[int, int, int] | None:
    """Return the axis, start and end of a Slice that takes one range of an axis of fixed length."""
    if node.op != "Slice" or m.dialect.domain(node) or node.graph is not m.root.graph:
        return None
    try:
        c = m.dialect.call(node)
        [cut] = [
            cut
            for cut in cuts(c)
            if cut.start != 0 or cut.step != 1 or not at_most(c.shape()[cut.axis], cut.end)
        ]
        length = c.shape()[cut.axis]
        taken = indices(cut, length) if isinstance(length, int) else range(0)
    except NOT_INFERRED:
        return None
    return (cut.axis, taken.start, taken.stop) if taken and cut.step == 1 else None


@rule(op("Slice", "x", ...))
def split_for_slices(m: OnnxMatch, x: Value) -> Replacement:
    """Make one Split of the Slices that share out an axis between them."""
    if not 1 < len(x.uses) <= MAX_OPERANDS or not (own := _span(m, m.root)) or own[1] != 0:
        return None
    axis, length = own[0], shape_of(m, x)[own[0]]
    spans = {node: _span(m, node) for node, index in x.uses if index == 0}
    starting = {
        span[1]: (node, span[2]) for node, span in spans.items() if span and span[0] == axis
    }
    nodes, ends = [m.root], [own[2]]
    while ends[-1] != length:
        node, end = m.known(starting.get(ends[-1]), "the Slices leave a gap")
        nodes.append(node)
        ends.append(end)
    m.require(len(nodes) > 1, "there is one Slice")
    lengths = [end - start for start, end in pairwise([0, *ends])]
    return _replace_all(m, nodes, split(m, x, axis, lengths))


def _replace_all(m: OnnxMatch, nodes: Sequence[Node], results: Sequence[Value]) -> Value:
    """Replace all `nodes` but the first, which is the root, and return the root's replacement."""
    for node, result in zip(nodes[1:], results[1:], strict=True):
        m.replace(node.output, result)
    return results[0]


def _operand_spans(m: OnnxMatch, joined: Node) -> dict[tuple[int, Size, Size], Value | None]:
    """Return the operands of a Concat, by their axis, start and end in its result."""
    axis, shapes = read(m, joined, lambda c: (c.axis(), list(map(c.shape, range(len(c.inputs))))))
    m.require(all(axis < len(shape) for shape in shapes), "the ranks differ")
    lengths: list[Size] = [0, *(shape[axis] for shape in shapes)]
    spans = zip(pairwise(accumulate(lengths)), joined.inputs, strict=True)
    return {(axis, start, end): value for (start, end), value in spans}


@rule(op("Slice|Split", op("Concat", ..., name="joined", shared=True), ...))
def undo_concat(m: OnnxMatch, joined: Node) -> Replacement:
    """Read the operands of a Concat instead of cutting them out of its result."""
    m.require(len(joined.inputs) <= MAX_OPERANDS, "the Concat is long")
    operands = _operand_spans(m, joined)
    if m.root.op == "Slice":
        return operands.get(m.known(_span(m, m.root), "it is not one fixed run"))
    axis, lengths = read(m, m.root, lambda c: (c.axis(), split_lengths(c)))
    parts = [operands.get((axis, *span)) for span in pairwise(accumulate((0, *lengths)))]
    return parts if any(parts) else None


def _readers(m: OnnxMatch, parts: Node) -> list[Node]:
    """Return the one reader of each result of a Split."""
    readers = []
    for part in parts.outputs:
        if part is None or not has_one_reader(part):
            m.decline("a part does not have one reader")
        [node] = part.consumers
        is_plain = node.graph is parts.graph and not m.dialect.domain(node)
        m.require(is_plain and node.input(0) is part, "a reader is of another kind")
        readers.append(node)
    m.require(len(readers) > 1, "there is one part")
    return readers


def _numbers(m: OnnxMatch, lengths: Sequence[Size]) -> list[int]:
    numbers = [length for length in lengths if isinstance(length, int) and length]
    m.require(len(numbers) == len(lengths), "the lengths vary")
    return numbers


@rule(op("Transpose", _FIRST_PART))
def transpose_before_split(m: OnnxMatch, x: Value, parts: Node) -> Replacement:
    """Transpose a tensor once, instead of each part that a Split makes of it."""
    readers, perm = _readers(m, parts), read(m, m.root, permutation)
    are_alike = (node.op == "Transpose" and read(m, node, permutation) == perm for node in readers)
    m.require(all(are_alike), "the parts are not transposed alike")
    axis, lengths = read(m, parts, lambda c: (perm.index(c.axis()), split_lengths(c)))
    whole = m.node("Transpose", x, attrs={"perm": perm})
    return _replace_all(m, readers, split(m, whole, axis, _numbers(m, lengths)))


@rule(op(RESHAPE, _FIRST_PART, ...))
def reshape_before_split(m: OnnxMatch, x: Value, parts: Node) -> Replacement:
    """Reshape a tensor once, instead of each part that a Split makes of it."""
    readers, source = _readers(m, parts), shape_of(m, x)
    m.require(all(is_view(m.dialect, node) for node in readers), "a reader does more than reshape")
    shapes = [shape_of(m, node.output) for node in readers]
    axis, lengths = read(m, parts, lambda c: (c.axis(), split_lengths(c)))
    if set(lengths) == {1} and set(shapes) == {replaced(source, axis)}:
        positions = map(np.int64, range(len(readers)))
        return _replace_all(
            m, readers, [m.node("Gather", x, i, attrs={"axis": axis}) for i in positions]
        )
    axis = m.known(_joining_axis(shapes, product(source[:axis])), "the parts differ in shape")
    counts = _numbers(m, [shape[axis] for shape in shapes])
    whole = m.known(reshape(m, x, replaced(shapes[0], axis, sum(counts))), "the shape varies")
    return _replace_all(m, readers, split(m, whole, axis, counts))


def _joining_axis(shapes: Sequence[Sizes], rows: Size) -> int | None:
    """Return an axis with `rows` elements before it, on which alone `shapes` differ."""
    for axis in reversed(range(min(map(len, shapes)))):
        if product(shapes[0][:axis]) == rows and len({replaced(s, axis) for s in shapes}) == 1:
            return axis
    return None


RULES = [undo_concat, split_for_slices, reshape_before_split, transpose_before_split]
