"""Inferring the facts about values, on demand.

Only the graph's inputs are believed: annotations elsewhere in a file may be stale. A rewrite keeps
the meaning of every value, so facts stay true while the graph is edited.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from zooport.dialects.onnx.constants import literal
from zooport.dialects.onnx.shapes import control, members, sizes, symbolic
from zooport.dialects.onnx.shapes.annotations import input_shape
from zooport.dialects.onnx.shapes.facts import MAX_ITEMS, NOT_INFERRED, SYMBOLIC_TYPES, Call, Facts
from zooport.dialects.onnx.shapes.folding import FOLDABLE, ConstantFolder
from zooport.dialects.onnx.shapes.operators import MICROSOFT, SHAPES, output_types
from zooport_codecs.graph import COMPOSITE, ArrayTensor, Graph, Node, Tensor, Value


class Inference:
    """A cache of the facts about one net's values, which is filled as they are asked for."""

    def __init__(
        self, opset: int, domain: Callable[[Node], str], constant: Callable[[Value], Tensor | None]
    ) -> None:
        self._opset, self._domain, self._constant = opset, domain, constant
        self.known: dict[Value, Facts] = {}
        self.is_behind = False  # whether inferring again would learn more, after an edit
        self._nonzero: set[sizes.Size] | None = None
        self._folder = ConstantFolder()

    def facts(self, value: Value) -> Facts:
        known = self.known
        if value in known:
            return known[value]
        pending = [value]
        while pending:
            last = pending.pop()
            if last in known:
                continue
            node = last.producer
            if node is None and last.is_input and last.graph and last.graph.parent:
                node = last.graph.parent
            if node is None:
                known[last] = self._given(last)
                continue
            read = node.reads() if node.graphs else node.inputs
            if missing := [x for x in read if x is not None and x not in known]:
                pending += [last, *missing]
            else:
                self._visit(node)
                known.setdefault(last, Facts(last.dtype))
        return known[value]

    def symbols_of(self, values: Iterable[Value]) -> set[sizes.Symbol]:
        """Return the symbols in the shapes of `values`."""
        shapes = [self.facts(value).shape or () for value in values]
        return {symbol for shape in shapes for size in shape for symbol in sizes.symbols(size)}

    def nonzero_sizes(self, main: Graph) -> set[sizes.Size]:
        """Return the sizes that make a run fail if they are 0. Rules may add to the set.

        ONNX Runtime refuses a convolution whose result would have an empty spatial axis.
        """
        if self._nonzero is None:
            ops = ("Conv", "ConvInteger", "ConvTranspose", "QLinearConv")
            layers = [node for node in main.nodes if node.op in ops and not self._domain(node)]
            shapes = [self.facts(node.output).shape or () for node in layers]
            self._nonzero = {size for shape in shapes for size in shape[2:]}
        return self._nonzero

    def forget(self) -> None:
        self.known.clear()
        self._nonzero = None
        self.is_behind = False

    def call(self, node: Node) -> Call:
        return Call(node, [self.facts(x) if x else None for x in node.inputs], self._opset)

    def _given(self, value: Value) -> Facts:
        if (tensor := self._constant(value)) is not None:
            return Facts.of(tensor)
        return Facts(value.dtype, input_shape(value) if value.is_input else None)

    def _visit(self, node: Node) -> None:
        c, domain = self.call(node), self._domain(node)
        results: Sequence[Facts] = ()
        try:
            if node.graphs:
                results = self._nested(c, domain)
            elif not domain:
                results = self._standard(c)
            elif domain == "com.microsoft" and node.op in MICROSOFT:
                results = _shaped(c, [c.input(0).dtype] * len(node.outputs), MICROSOFT[node.op])
        except NOT_INFERRED:
            pass
        for index, value in enumerate(node.outputs):
            if value is not None:
                facts = results[index] if index < len(results) else Facts()
                # A runtime refuses a model whose annotated type is wrong.
                self.known[value] = (
                    facts if facts.dtype or facts.members else Facts(value.dtype, facts.shape)
                )

    def _standard(self, c: Call) -> Sequence[Facts]:
        op = c.node.op
        if op == "Identity":
            return [c.input(0)]
        if op == "Constant":
            return [Facts.of(tensor)] if (tensor := literal(c.node)) else []
        if op in members.SEQUENCE_OPS:
            return [members.infer(c)]
        if op not in SHAPES:
            from zooport.dialects.onnx.shapes import standard  # importing onnx takes a second

            return standard.infer(c)
        results = _shaped(c, output_types(c), SHAPES[op])
        try:
            return self._evaluated(c, results)
        except NOT_INFERRED:
            return results

    def _evaluated(self, c: Call, results: list[Facts]) -> list[Facts]:
        op, first = c.node.op, results[0]
        if op in FOLDABLE and all(facts is None or facts.const for facts in c.inputs):
            return [Facts.of(tensor) for tensor in self._folder.fold(c, results)]
        if op in symbolic.FOLLOWED and first.dtype in SYMBOLIC_TYPES:
            shapes = [facts.static_shape for facts in results]
            if all(shape is not None and math.prod(shape) <= MAX_ITEMS for shape in shapes):
                return list(map(_with_items, results, symbolic.items(c, first)))
        return results

    def _nested(self, c: Call, domain: str) -> Sequence[Facts]:
        node = c.node
        if domain == COMPOSITE:
            return self._run(node.graphs[0], [facts or Facts() for facts in c.inputs])
        if not domain and node.op == "If":
            return control.branch(c, self._run)
        if not domain and node.op == "Loop":
            return control.loop(c, self._run)
        for graph in node.graphs:
            self._run(graph, [Facts(value.dtype) for value in graph.inputs])
        return ()

    def _run(self, graph: Graph, inputs: Sequence[Facts]) -> list[Facts]:
        self.known.update(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            self._visit(node)
        return [self.facts(value) for value in graph.outputs]


def _shaped(
    c: Call,
    types: Sequence[str | None],
    rule: Callable[[Call], sizes.Sizes | list[sizes.Sizes]],
) -> list[Facts]:
    count = len(c.node.outputs)
    try:
        found = rule(c)
    except NOT_INFERRED:
        found = []
    shapes = found if isinstance(found, list) else [found] * count
    return [
        Facts(types[i] if i < len(types) else None, shapes[i] if i < len(shapes) else None)
        for i in range(count)
    ]


def _with_items(facts: Facts, items: sizes.Sizes) -> Facts:
    shape = facts.static_shape or ()
    if len(items) != math.prod(shape):
        raise ValueError("the items do not fill the shape")
    if all(isinstance(item, int) for item in items):
        const = ArrayTensor(np.array(items, facts.dtype).reshape(shape))
        return Facts(facts.dtype, shape, const, items)
    return Facts(facts.dtype, shape, None, items)
