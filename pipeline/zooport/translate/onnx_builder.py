"""What the translations into ONNX share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zooport.rewrite.editor import Operand
from zooport.translate.builder import Builder
from zooport_codecs.graph import Net, Value
from zooport_codecs.graph.names import make_names_unique

OPSET = 21  # the first whose QuantizeLinear takes int16
IR_VERSION = 10


class OnnxBuilder(Builder):
    def op(self, op: str, *inputs: Operand, **attrs: Any) -> Value:
        """Add a node of the standard domain, and return its result."""
        return self.node(op, *inputs, attrs=attrs)

    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        return self.op("Transpose", value, perm=list(axes))

    def add_output(self, result: Value, like: Value) -> None:
        """Make `result` the next output, with the name, type and shape of `like`."""
        output = self.op("Identity", result)
        output.name, output.dtype, output.shape = like.name, like.dtype, like.shape
        self.graph.outputs = [*self.graph.outputs, output]

    def finish(self) -> Net:
        """Return the net, or raise the error that lists its obstacles."""
        self.obstacles.raise_if_any("ONNX")
        make_names_unique(self.graph)
        extras = {
            "ir_version": IR_VERSION,
            "producer_name": "zooport",
            "opset_import": [{"domain": "", "version": OPSET}],
        }
        return Net("onnx", self.graph, extras=extras)
