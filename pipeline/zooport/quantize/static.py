"""Layers whose activations have fixed scales, written as QuantizeLinear and DequantizeLinear.

A runtime merges each operator with the pairs around it, and then passes integers from one to the
next. So the operators between two such layers get their pairs too.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.passes.onnx.weights import rounding
from zooport.quantize.convolutions import corrected_bias
from zooport.quantize.editor import CopyEditor, Grid, Rewrite
from zooport.quantize.integers import int8_levels, int8_steps
from zooport.quantize.layers import Kind, Layer, Site, sole_reader
from zooport.quantize.statistics import Calibration, Statistics, pooled
from zooport_codecs.graph import Array, ArrayTensor, Node, Tensor, Value

# These give only numbers that are in their first input, or between them, so its grid serves.
_KEEP_GRID = frozenset(
    {"MaxPool", "Relu", "Resize", "Slice"}
    | {"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
)
_JOIN = frozenset({"Add", "Mul", "Concat"})
_NEW_GRID = _JOIN | frozenset(
    {"AveragePool", "GlobalAveragePool", "ReduceMean"}
    | {"HardSigmoid", "HardSwish", "LeakyRelu", "Sigmoid"}
)
_ROOM = 16  # over the root of the number of rows seen, this is the share by which a range widens
_MAX_ROOM = 0.5
_NARROW = 600  # inputs for each output
_MAX_BIAS = 2**30  # in steps; the rest of an int32 is for the sum of products


def activated(onnx: OnnxDialect, value: Value) -> Value:
    """Return the result of the Relu or Relu6 after `value`, or else `value`.

    The grid of that result starts at zero, so rounding to it does the work of the activation.
    """
    reader = sole_reader(onnx, value)
    return reader.output if reader and _ceiling(onnx, reader) else value


def _ceiling(onnx: OnnxDialect, node: Node | None) -> float | None:
    """Return the upper bound of a Relu or of a Clip at zero, and None for any other node."""
    if node is None or node.op != "Clip":
        return math.inf if node and node.op == "Relu" else None
    low, high = (x and onnx.constant(x) for x in (node.input(1), node.input(2)))
    if low and high and low.numpy().item() == 0 < high.numpy().item():
        return float(high.numpy().item())
    return None


def _can_run_in_integers(onnx: OnnxDialect, node: Node) -> bool:
    if onnx.domain(node) or node.op not in _KEEP_GRID | _NEW_GRID or len(node.outputs) != 1:
        return False
    if node.op == "Resize":  # these two settings give numbers outside the input's range
        is_cubic = node.attrs.get("mode") == "cubic"
        extrapolates = node.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        return not (is_cubic or extrapolates)
    return True


def _result(onnx: OnnxDialect, node: Node) -> Value:
    return node.output if node.op in _KEEP_GRID else activated(onnx, node.output)


def _operands(node: Node) -> list[Value]:
    """Return the inputs that hold data, as opposed to sizes and axes."""
    return [value for value in node.inputs[: None if node.op in _JOIN else 1] if value]


def connectors(onnx: OnnxDialect, layers: Iterable[Layer], to_the_end: bool) -> list[Node]:
    """Return the nodes that take integers from one of `layers` to another, or on `to_the_end`."""
    sites = [site for layer in layers for site in layer.sites]
    produced = {_result(onnx, site.node) for site in sites}
    wanted = {site.input for site in sites}
    reached = []
    for node in onnx.net.graph.nodes:
        if not _can_run_in_integers(onnx, node):
            continue
        operands = _operands(node)
        is_fed = all(value in produced or value in wanted for value in operands)
        if is_fed and not produced.isdisjoint(operands):
            reached.append(node)
            produced.add(_result(onnx, node))
    if to_the_end:
        return reached
    needed = []
    for node in reversed(reached):
        if _result(onnx, node) in wanted:
            needed.append(node)
            wanted.update(_operands(node))
    return needed[::-1]


def rounded_values(onnx: OnnxDialect, layers: list[Layer], to_the_end: bool) -> list[Value]:
    """Return the results that need a range, should all of `layers` run in integers."""
    nodes = [site.node for layer in layers for site in layer.sites]
    return [_result(onnx, node) for node in (*nodes, *connectors(onnx, layers, to_the_end))]


@dataclass
class StaticForms:
    """Makes the rewrites for a net whose rounded activations have the type `dtype`."""

    onnx: OnnxDialect
    calibration: Calibration
    dtype: str

    @cached_property
    def _seen(self) -> dict[str, Statistics]:
        return {watch.name: seen for watch, seen in self.calibration.items()}

    def _grid(self, value: Value) -> Grid:
        seen, node = self._seen[value.name], value.producer
        if node is not None and node.op == "Sigmoid":
            return Grid.spanning(0, 255 / 256, self.dtype)  # the only grid that TFLite takes for it
        # Deep layers have few positions, so other data often exceeds what the samples reached.
        room = 1 + min(_MAX_ROOM, _ROOM / math.sqrt(max(seen.count, 1)))
        low, high = room * float(seen.low.min()), room * float(seen.high.max())
        return Grid.spanning(low, min(high, _ceiling(self.onnx, node) or math.inf), self.dtype)

    def layer(self, layer: Layer) -> list[Rewrite]:
        """Compute a product or a convolution in integers."""
        least_steps = np.zeros(layer.tensor.shape[layer.channel])
        for site in layer.sites:
            if site.bias is not None:
                steps = np.abs(site.bias) / (float(self._grid(site.input).scale) * _MAX_BIAS)
                least_steps = np.maximum(least_steps, steps)
        weight, lost = _round(layer, pooled(self.calibration, layer), least_steps)

        def build(site: Site, bias: Array, e: CopyEditor) -> Value:
            x = e.rounded(e.twins[site.input], self._grid(site.input))
            operands = [x, weight.dequantized(e)]
            if site.node.op != "MatMul":
                scales = rounding.usable(weight.scales.numpy() * e.grids[x].scale)
                levels = np.rint(bias / scales.astype(np.float64)).clip(1 - 2**31, 2**31 - 1)
                offsets = e.const(levels.astype(np.int32), role="bias")
                operands.append(e.node("DequantizeLinear", offsets, scales, attrs={"axis": 0}))
            result = e.node(site.node.op, *operands, like=site.node)
            return e.rounded(result, self._grid(_result(self.onnx, site.node)))

        biases = [corrected_bias(layer, s, self.calibration, lost) for s in layer.sites]
        return [
            Rewrite(_result(self.onnx, site.node), partial(build, site, bias))
            for site, bias in zip(layer.sites, biases, strict=True)
        ]

    def connector(self, node: Node) -> Rewrite:
        target, count = _result(self.onnx, node), len(_operands(node))

        def build(e: CopyEditor) -> Value:
            operands = [e.rounded(e.twins[x], self._grid(x)) for x in _operands(node)]
            others = [value and e.twins[value] for value in node.inputs[count:]]
            grid = e.grids[operands[0]] if node.op in _KEEP_GRID else self._grid(target)
            return e.rounded(e.node(node.op, *operands, *others, like=node), grid)

        return Rewrite(target, build)


def weight_only(layer: Layer) -> list[Rewrite]:
    """Put the weight of a product or a convolution behind a DequantizeLinear, as TFLite does."""
    rounded = rounding.to_int8(*rounding.as_matrix(layer.tensor, layer.channel))
    assert rounded.scale is not None
    data = ArrayTensor(rounded.data.numpy().reshape(layer.tensor.shape))
    weight = _Int8Weight(data, rounded.scale, layer.channel)
    return [
        Rewrite(
            layer.weight, lambda e: e.cast(weight.dequantized(e), "float32", layer.tensor.dtype)
        )
    ]


class _Int8Weight(NamedTuple):
    data: Tensor
    scales: Tensor
    axis: int

    def dequantized(self, e: CopyEditor) -> Value:
        scales = e.const(self.scales, role="scale")
        zeros = e.const(np.zeros(self.scales.shape, np.int8), role="zero_point")
        return e.node("DequantizeLinear", self.data, scales, zeros, attrs={"axis": self.axis})


def _round(layer: Layer, inputs: Statistics, least_steps: Array) -> tuple[_Int8Weight, Array]:
    """Return the weight of `layer` in int8, and what its matrix loses by that."""
    matrix, shape = layer.matrix(), layer.tensor.shape
    order = np.arange(len(matrix))  # in which integer kernels sum the rows
    if layer.kind == Kind.CONVOLUTION:
        order = order.reshape(shape[1], -1).T.ravel()  # through the channels at each position
    steps = rounding.usable(np.maximum(int8_steps(matrix[order]), least_steps))
    levels = rounding.levels(matrix, steps, "int8")
    if is_narrow(layer):
        rows = inputs.centred_rows(len(matrix))
        levels[order] = int8_levels(matrix[order], steps, rows[:, order])
    data = (levels if layer.channel else levels.T).astype(np.int8).reshape(shape)
    weight = _Int8Weight(ArrayTensor(data), ArrayTensor(steps), layer.channel)
    return weight, matrix - levels * steps


def is_narrow(layer: Layer) -> bool:
    """Return whether `layer` is a convolution that is worth rounding with feedback.

    The first ones see smooth images, on which their rounding errors add up instead of cancelling.
    """
    return layer.kind == Kind.CONVOLUTION and not layer.is_grouped and layer.depth <= _NARROW
