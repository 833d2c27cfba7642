"""Layers whose activations have fixed scales, written as QuantizeLinear and DequantizeLinear.

A runtime merges each operator with the pairs around it, and then passes integers from one to the
next. So the operators between two such layers get their pairs too.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.passes.onnx.weights import rounding
from zooport.quantize.convolutions import corrected_bias
from zooport.quantize.editor import CopyEditor, Grid, Rewrite
from zooport.quantize.integers import int8_steps
from zooport.quantize.layers import Kind, Layer, Site, sole_reader
from zooport.quantize.statistics import Calibration, Statistics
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
_MAX_BIAS = 2**30  # in steps; the rest of an int32 is for the sum of products


def activated(onnx: OnnxDialect, value: Value) -> Value:
    """Return the result of the Relu or Relu6 after `value`, or else `value`.

    The grid of that result starts at zero, so rounding to it does the work of the activation.
    """
    reader = sole_reader(onnx, value)
    if reader is None or reader.op not in ("Relu", "Clip") or reader.inputs[0] is not value:
        return value
    if reader.op == "Clip":
        low, high = (x and onnx.constant(x) for x in (reader.input(1), reader.input(2)))
        if not (low and high and low.numpy().item() == 0 < high.numpy().item()):
            return value
    return reader.output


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
        if onnx.domain(node) or node.op not in _KEEP_GRID | _NEW_GRID or len(node.outputs) != 1:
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
        return Grid.of(self._seen[value.name], self.dtype)

    def layer(self, layer: Layer) -> list[Rewrite]:
        """Compute a product or a convolution in integers."""
        least_steps = np.zeros(layer.tensor.shape[layer.channel])
        for site in layer.sites:
            if site.bias is not None:
                steps = np.abs(site.bias) / (float(self._grid(site.input).scale) * _MAX_BIAS)
                least_steps = np.maximum(least_steps, steps)
        weight, lost = _round(layer, least_steps)

        def build(site: Site, bias: Array, e: CopyEditor) -> Value:
            x = e.rounded(e.twins[site.input], self._grid(site.input))
            operands = [x, weight.dequantized(e)]
            if site.node.op != "MatMul":
                scales = rounding.usable(weight.scales.numpy() * e.grids[x].scale)
                levels = np.rint(bias / scales.astype(np.float64)).clip(1 - 2**31, 2**31 - 1)
                offsets = e.const(levels.astype(np.int32), e.name_for("bias"))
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
    weight, _ = _round(layer, least_steps=0.0)
    return [Rewrite(layer.weight, weight.dequantized)]


class _Int8Weight(NamedTuple):
    data: Tensor
    scales: Tensor
    axis: int

    def dequantized(self, e: CopyEditor) -> Value:
        scales = e.const(self.scales, e.name_for("scale"))
        zeros = e.const(np.zeros(self.scales.shape, np.int8), e.name_for("zero_point"))
        return e.node("DequantizeLinear", self.data, scales, zeros, attrs={"axis": self.axis})


def _round(layer: Layer, least_steps: Array | float) -> tuple[_Int8Weight, Array]:
    """Return the weight of `layer` in int8, and what its matrix loses by that."""
    matrix, shape = layer.matrix(), layer.tensor.shape
    summed = matrix
    if layer.kind == Kind.CONVOLUTION:  # integer kernels go through the channels at each position
        summed = matrix.reshape(shape[1], -1, shape[0]).swapaxes(0, 1).reshape(matrix.shape)
    steps = rounding.usable(np.maximum(int8_steps(summed), least_steps))
    levels = rounding.levels(matrix, steps, "int8")
    data = (levels if layer.channel else levels.T).astype(np.int8).reshape(shape)
    return _Int8Weight(
        ArrayTensor(data), ArrayTensor(steps), layer.channel
    ), matrix - levels * steps
