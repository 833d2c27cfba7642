"""What the rules know of an ONNX net."""

from __future__ import annotations

from typing import TypeAlias

from zooport.rewrite import Dialect, Match
from zooport_codecs.formats.onnx.opsets import opset, standard
from zooport_codecs.graph import Net, Node, Shape, Tensor, Value
from zooport_codecs.graph.names import make_names_unique


class Onnx(Dialect):
    copy_op = "Identity"

    def __init__(self, net: Net) -> None:
        super().__init__(net)
        self.opset = opset(net.extras) or 0
        self._defaults_are_fixed = net.extras.get("ir_version", 0) < 4

    def domain(self, node: Node) -> str:
        return standard(node.domain)

    def constant(self, value: Value) -> Tensor | None:
        fixed = self._defaults_are_fixed and value.graph is self.net.graph
        return None if value.pinned or (value.is_input and not fixed) else value.const

    def dtype(self, value: Value) -> str | None:
        return value.dtype

    def shape(self, value: Value) -> Shape | None:
        """Each size is a number, a symbol, or None. Equal symbols are equal sizes."""
        return value.shape

    def finish(self) -> None:
        main = self.net.graph
        if self._defaults_are_fixed:
            # The encoder lists as inputs again those initializers that are left.
            main.inputs = [value for value in main.inputs if value.const is None]
            for value in main.declared:
                if not value.is_used:
                    main.undeclare(value)
        for graph in (main, *self.net.others):
            make_names_unique(graph)
        for graph in self.net.walk():
            graph.extras.pop("value_info", None)


OnnxMatch: TypeAlias = Match[Onnx]
