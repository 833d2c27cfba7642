"""The rewrite engine's view of an ONNX net: its constants, shapes and opset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from zooport.dialects.onnx import constants
from zooport.dialects.onnx.exclusion import excluding, is_large_weight
from zooport.dialects.onnx.shapes.claims import Claims
from zooport.dialects.onnx.shapes.facts import Call, Facts
from zooport.dialects.onnx.shapes.inference import Inference
from zooport.dialects.onnx.shapes.sizes import Size, Sizes, Symbol, low
from zooport.rewrite import Dialect, Match
from zooport_codecs.formats.onnx.opsets import opset, standard
from zooport_codecs.graph import COMPOSITE, Graph, Net, Node, Tensor, Value
from zooport_codecs.graph.names import make_names_unique

OLDEST_OPSET = 7  # before it, operators broadcast and take their parameters in other ways
LEFT_ALONE = "(left alone)"  # the domain that patterns see for nodes that no rule understands


class OnnxDialect(Dialect):
    copy_op = "Identity"

    def __init__(self, net: Net) -> None:
        super().__init__(net)
        self.opset = opset(net.extras) or 0
        self.defaults_are_fixed = constants.defaults_are_fixed(net)
        # A function has its own opset, and attributes that are only known where it is called.
        self._functions = {graph for function in net.others for graph in function.walk()}
        self._is_all_understood = self.opset >= OLDEST_OPSET and not self._functions
        self._read_outputs = {value for value in net.graph.outputs if value.uses}
        self.weights_exclude: Sequence[str] = ()
        self.inference = Inference(self.opset, self.domain, self.constant)

    def domain(self, node: Node) -> str:
        if self._is_all_understood and not node.domain:
            return ""
        if node.domain == COMPOSITE:
            return COMPOSITE
        is_too_old = self.opset < OLDEST_OPSET and node.op not in ("Constant", "Identity")
        return LEFT_ALONE if is_too_old or node.graph in self._functions else standard(node.domain)

    def constant(self, value: Value) -> Tensor | None:
        node = value.producer
        if node is not None and (node.op != "Constant" or self.domain(node)):
            return None
        return constants.constant(self.net, value)

    def is_removable(self, node: Node) -> bool:
        # A model without outputs would lose every node, and ONNX Runtime would then refuse it.
        return bool(node.outputs and self.net.graph.outputs)

    def is_excluded(self, value: Value | None) -> bool:
        """Return whether `weights_exclude` matches `value`, whose name must then be kept."""
        if not (self.weights_exclude and value and (tensor := self.constant(value))):
            return False
        return is_large_weight(tensor) and bool(excluding(self.weights_exclude, value))

    def facts(self, value: Value) -> Facts:
        return self.inference.known.get(value) or self.inference.facts(value)

    def call(self, node: Node) -> Call:
        return self.inference.call(node)

    def dtype(self, value: Value) -> str | None:
        return self.facts(value).dtype

    def shape(self, value: Value) -> Sizes | None:
        """Return the inferred shape. Each size is a number or a symbolic expression."""
        return self.facts(value).shape

    def is_never_zero(self, size: Size) -> bool:
        """Return whether `size` is positive in every run that does not fail anyway."""
        return low(size) > 0 or size in self.inference.nonzero_sizes(self.net.graph)

    def input_symbols(self) -> set[Symbol]:
        """Return the sizes that the caller chooses."""
        return self.inference.symbols_of(self.net.graph.inputs)

    def graphs(self) -> list[Graph]:
        """Return the main graph and the branches and loop bodies inside it, outer ones first."""
        graphs = [self.net.graph]
        for graph in graphs:  # the loop appends to `graphs`
            for node in graph.nodes:
                if node.graphs and node.domain != COMPOSITE:
                    graphs += node.graphs
        return graphs

    def finish(self) -> None:
        main = self.net.graph
        if self.defaults_are_fixed:
            # The encoder lists as inputs again those initializers that are left.
            main.inputs = [value for value in main.inputs if value.const is None]
            for value in main.declared:
                if not value.is_used:
                    main.undeclare(value)
        self.settle_claims()

    def settle_claims(self) -> None:
        """Correct the declared shapes of the values that inference has seen."""
        Claims(self.net.graph, self.inference, self._read_outputs).settle()
        for graph in (self.net.graph, *self.net.others):
            make_names_unique(graph)
        for graph in self.net.walk():
            graph.extras.pop("value_info", None)


OnnxMatch: TypeAlias = Match[OnnxDialect]
