"""Computing each shape expression once, and with as few nodes as possible."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.shapes.facts import Facts
from zooport.dialects.onnx.shapes.sizes import Size, Sizes
from zooport.passes.onnx.simplify.duplicates import in_scope, substitute
from zooport.passes.onnx.simplify.opset_forms import freed_with
from zooport.rewrite import sweep
from zooport_codecs.graph import ArrayTensor, Graph, Node, Value

MAX_CHAIN = 24  # how far upstream to count the nodes that a shorter form would remove


@sweep
def merge_shape_expressions(onnx: OnnxDialect) -> int:
    """Compute equal expressions in sizes once, straight from a Shape where that is shorter."""
    known = _Known(onnx)
    count = 0
    for node in in_scope(onnx.net.graph, known.values):
        value = node.outputs[0] if len(node.outputs) == 1 else None
        if value is None or (facts := onnx.facts(value)).const or not facts.items:
            continue
        if first := known.values.get((facts.dtype, facts.shape, facts.items)):
            count += substitute(onnx, node, [first])
            continue
        count += known.shorten(node, facts)
        known.add(value)
    return count


class _Pick(NamedTuple):
    """Some elements of a Shape node's result, given by their indices."""

    source: Value
    indices: list[int]


class _Known:
    """An index of the shape expressions in scope, by their contents and by each size of a Shape."""

    def __init__(self, onnx: OnnxDialect) -> None:
        self.onnx = onnx
        self.values: dict[Hashable, Value] = {}

    def add(self, value: Value) -> None:
        facts = self.onnx.facts(value)
        self.values.setdefault((facts.dtype, facts.shape, facts.items), value)
        if value.producer and value.producer.op == "Shape":
            for size in facts.items or ():
                self.values.setdefault(size, value)

    def shorten(self, node: Node, facts: Facts) -> bool:
        """Replace `node` by a shorter computation if there is one, and return whether it was."""
        if facts.dtype != "int64" or node.graphs or facts.items is None:
            return False
        if node.op == "Shape" and len(freed_with(node, 1)) == 1:
            return False
        if pick := self._pick(facts.items):
            if node.op in ("Gather", "Slice") and node.input(0) is pick.source:
                return False
            self._gather(pick, facts, node.output, node)
        elif len(facts.shape or ()) == 1 and len(facts.items) > 1:
            pieces = self._pieces(facts.items)
            if pieces is None or not self._is_shorter(node, pieces):
                return False
            inputs = [self._build(piece, node) for piece in pieces]
            _graph(node).add(Node("Concat", inputs, node.outputs, {"axis": 0}), at=node)
        else:
            return False
        _graph(node).remove(node)
        return True

    def _pick(self, items: Sizes) -> _Pick | None:
        for source in filter(None, (self.values.get(s) for s in items if not isinstance(s, int))):
            sizes = self.onnx.facts(source).items or ()
            if all(item in sizes for item in items):
                return _Pick(source, list(map(sizes.index, items)))
        return None

    def _pieces(self, items: Sizes) -> list[Sizes] | None:
        """Split `items` into runs that are each constant, already computed, or part of a Shape."""
        pieces: list[Sizes] = []
        for is_constant, group in groupby(items, lambda item: isinstance(item, int)):
            run = tuple(group)
            singles = [(item,) for item in run]
            if (
                is_constant
                or self._at_hand(run)
                or (not all(map(self._at_hand, singles)) and self._pick(run))
            ):
                pieces.append(run)
            elif all(self._at_hand(single) or self._pick(single) for single in singles):
                pieces += singles
            else:
                return None
        return pieces

    def _at_hand(self, items: Sizes) -> Value | None:
        return self.values.get(("int64", (len(items),), items))

    def _is_shorter(self, node: Node, pieces: list[Sizes]) -> bool:
        varying = {piece for piece in pieces if not isinstance(piece[0], int)}
        picks = [self._pick(piece) for piece in varying if not self._at_hand(piece)]
        needed = {*map(self._at_hand, varying), *(pick.source for pick in picks if pick)}
        freed = freed_with(node, MAX_CHAIN, lambda other: needed.isdisjoint(other.outputs))
        return 1 + len(picks) < len(freed)

    def _build(self, items: Sizes, at: Node) -> Value:
        if isinstance(items[0], int):
            return _constant(items, (len(items),), at)
        if value := self._at_hand(items):
            return value
        pick, value = self._pick(items), Value(f"{at.output.name}_sizes")
        assert pick is not None
        self._gather(pick, Facts("int64", (len(items),)), value, at)
        self.add(value)
        return value

    def _gather(self, pick: _Pick, facts: Facts, result: Value, at: Node) -> None:
        indices = _constant(tuple(pick.indices), facts.static_shape or (), at)
        _graph(at).add(Node("Gather", [pick.source, indices], [result]), at=at)


def _graph(node: Node) -> Graph:
    assert node.graph is not None
    return node.graph


def _constant(items: tuple[Size, ...], shape: tuple[int, ...], at: Node) -> Value:
    tensor = ArrayTensor(np.array(items, np.int64).reshape(shape))
    return _graph(at).declare(Value.constant(f"{at.output.name}_const", tensor))
