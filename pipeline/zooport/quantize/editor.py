"""The editor with which a quantised copy of a net is built."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zooport.passes.onnx.weights.widening import WeightEditor
from zooport_codecs.formats.onnx.opsets import opset
from zooport_codecs.graph import Graph, Net, Value
from zooport_codecs.graph.clone import clone, clone_graph

_LEAST_SCALE = 1e-12  # for a value that was always zero
_AXES_AS_INPUT = 18  # the opset from which reductions take their axes as an input


class Grid(NamedTuple):
    """A scale and a zero point, which define the 256 numbers to which a value is rounded."""

    scale: np.float32
    zero_point: np.integer

    @classmethod
    def spanning(cls, low: float, high: float, dtype: str) -> Grid:
        """Return the grid from `low` to `high`, between which zero must lie."""
        scale = np.float32(max((high - low) / 255, _LEAST_SCALE))
        return cls(scale, np.dtype(dtype).type(np.iinfo(dtype).min + round(-low / float(scale))))


class CopyEditor(WeightEditor):
    """An editor whose `net` is a copy of `original`."""

    def __init__(self, original: Net) -> None:
        self.copies: dict[Value, Value] = {}  # the copy of each value of the original
        self.net = clone(Net(original.format, Graph(), original.others, original.extras))
        self.net.graph = clone_graph(original.graph, self.copies)
        super().__init__(self.net.graph)
        self.grids: dict[Value, Grid] = {}  # of the values that are already rounded
        self._rounded: dict[Value, Value] = {}

    def enter(self, graph: Graph) -> None:
        """Build in `graph` from now on, and reuse nothing that was built elsewhere."""
        self.graph = graph
        self.constants.clear()
        self._rounded.clear()

    def row_maximum(self, value: Value) -> Value:
        """Return the maximum along the last axis, which keeps the size 1."""
        if (opset(self.net.extras) or 0) < _AXES_AS_INPUT:
            return self.node("ReduceMax", value, attrs={"axes": [-1]})
        return self.node("ReduceMax", value, np.array([-1], np.int64))

    def fake_quantize(self, value: Value, grid: Grid) -> Value:
        """Return `value` quantised to `grid` and dequantised, unless it is on a grid already."""
        if value in self.grids:
            return value
        if value not in self._rounded:
            scale = self.const(grid.scale, role="scale")
            zero_point = self.const(grid.zero_point, role="zero_point")
            integers = self.node("QuantizeLinear", value, scale, zero_point)
            result = self.node("DequantizeLinear", integers, scale, zero_point)
            self._rounded[value] = result
            self.grids[result] = grid
        return self._rounded[value]


class Rewrite(NamedTuple):
    """A value of the original net, and how to build its quantised counterpart in a copy."""

    target: Value
    build: Callable[[CopyEditor], Value]
