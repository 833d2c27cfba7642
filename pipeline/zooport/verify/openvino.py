"""Running an OpenVINO model in its runtime."""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from zooport.dialects.openvino.runtime import OpenVinoProgram, describe
from zooport.dialects.runtime import Port, Program
from zooport.verify.harness import Entry, Harness, SkipError
from zooport.verify.inputs.evidence import Lookups, size_along
from zooport.verify.reasons import Reason
from zooport.verify.rounding import RANDOM, SATURATING, USUAL, Allowance, Grid
from zooport.verify.runtime_verifier import RuntimeVerifier
from zooport_codecs.errors import missing_extra
from zooport_codecs.formats.openvino.xml_layout import forget_layout
from zooport_codecs.graph import Array, Graph, Net, Node, Value

_ALLOWANCES = {
    **dict.fromkeys(("Sigmoid", "Tanh", "SoftMax", "Softmax", "Erf", "Gelu", "Elu"), SATURATING),
    **dict.fromkeys(("RandomUniform", "Multinomial"), RANDOM),
}
_POOL_ROWS = ("DetectionOutput", "Proposal", "NonMaxSuppression", "MulticlassNms", "MatrixNms")
# The runtime folds and merges the constants of a float16 layer in float16, which rounds them.
_ROUNDED_CONSTANTS = Allowance(relative=1e-3)
# The runtime's mean of a long, flat channel is inexact, and is then divided by a tiny deviation.
_LONG_MEAN = Allowance(absolute=0.05)
_LONG_MEAN_ELEMENTS = 4096


def _takes_long_mean(node: Node) -> bool:
    if node.op != "MVN" or not node.output.shape:
        return False
    shape, axes = node.output.shape, _constant(node.input(1))
    sizes = shape[2:] if axes is None else [shape[int(axis) % len(shape)] for axis in axes.flat]
    return math.prod(size for size in sizes if isinstance(size, int)) > _LONG_MEAN_ELEMENTS


def _rows(node: Node, index: int) -> int | None:
    table, axis = node.input(0), node.input(2)
    if (node.op, index) != ("Gather", 1) or table is None or axis is None:
        return None
    if axis.const is None or axis.const.size != 1:
        return None
    return size_along(table.shape, int(axis.const.numpy().item()))


class OpenVinoHarness(Harness):
    lookups = Lookups(_rows, frozenset({"Convert", "Reshape", "Squeeze", "Unsqueeze"}))
    layer_kernels = ("float",)

    def require_runtime(self, net: Net) -> None:
        if find_spec("openvino") is None:
            advice = missing_extra("verifying an OpenVINO model", "openvino", "openvino")
            raise SkipError(Reason.NOT_INSTALLED, str(advice))

    def entries(self, net: Net, path: Path) -> list[Entry]:
        """Return the ports as the runtime shows them, which depends on the IR's version."""
        inputs, outputs = self.call(describe, path)
        return [Entry(None, inputs, outputs, net.graph.inputs, net.graph.outputs)]

    def programs(self, net: Net, path: Path) -> dict[str, Program]:
        return {
            "default": OpenVinoProgram(path),
            "float": OpenVinoProgram(path, integer_kernels=False),
        }

    def source_programs(self, net: Net) -> dict[str, Program]:
        options = self.context.options
        resizable = bool(options.dim or options.input_shapes)
        return {"default": OpenVinoProgram(self.context.path(), resizable=resizable)}

    def grid(self, value: Value) -> Grid | None:
        node = value.producer
        if node is None or node.op != "FakeQuantize":
            return None
        low, high = _constant(node.input(3)), _constant(node.input(4))
        if low is None or high is None:
            return None
        return Grid((high - low) / (float(node.attrs["levels"]) - 1), np.zeros(()))

    def allowance(self, node: Node) -> Allowance:
        allowance = _LONG_MEAN if _takes_long_mean(node) else _ALLOWANCES.get(node.op, USUAL)
        is_half = any(value and value.dtype == "float16" for value in node.outputs)
        return allowance.widened(_ROUNDED_CONSTANTS) if is_half else allowance

    def pools_rows(self, output: Value) -> bool:
        node = output.producer
        while node is not None and node.op in ("Convert", "Reshape", "Squeeze") and node.inputs[0]:
            node = node.inputs[0].producer
        return node is not None and node.op in _POOL_ROWS

    def names(self, value: Value) -> Sequence[str]:
        return list(value.extras.get("names", ()))

    def add_ends(
        self,
        net: Net,
        graph: Graph,
        entry: str | None,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
    ) -> None:
        super().add_ends(net, graph, entry, inputs, outputs)
        forget_layout(net)


def _constant(value: Value | None) -> Array | None:
    """Return the elements of a Const, also behind a Convert."""
    if value is not None and value.producer is not None and value.producer.op == "Convert":
        value = value.producer.input(0)
    return None if value is None or value.const is None else value.const.numpy().astype(np.float64)


class OpenVinoVerifier(RuntimeVerifier):
    harness_type = OpenVinoHarness

    def is_still_named(self, was: Port, now: Port) -> bool:
        """Return whether the port kept its tensor names. Its layer's, the last, may change."""
        return set(was.aliases[:-1]) <= set(now.aliases[:-1])
