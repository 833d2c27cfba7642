"""Static quantisation: activations get fixed scales, as QuantizeLinear and DequantizeLinear.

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
from zooport.quantize.layers import Kind, Layer, Use, sole_reader
from zooport.quantize.matrix_rounding import int8_levels, int8_scales
from zooport.quantize.statistics import Calibration, Statistics, input_statistics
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
_HEADROOM = 16  # a range widens by the share _HEADROOM / sqrt(rows seen)
_MAX_HEADROOM = 0.5
_MAX_GPTQ_DEPTH = 600  # inputs for each output
_MAX_BIAS = 2**30  # in units of its scale; the rest of an int32 is for the sum of products


def _activated(onnx: OnnxDialect, value: Value) -> Value:
    """Return the result of the Relu or Relu6 after `value`, or else `value`.

    The grid of that result starts at zero, so rounding to it does the work of the activation.
    """
    reader = sole_reader(onnx, value)
    return reader.output if reader and _ceiling(onnx, reader) else value


def _ceiling(onnx: OnnxDialect, node: Node | None) -> float | None:
    """Return the upper bound of a Relu or of a Clip at zero, and None for any other node."""
    if node is None or node.op not in ("Relu", "Clip"):
        return None
    if node.op == "Relu":
        return math.inf
    low, high = (bound and onnx.constant(bound) for bound in (node.input(1), node.input(2)))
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
    """Return the value that is rounded after `node`."""
    return node.output if node.op in _KEEP_GRID else _activated(onnx, node.output)


def _operands(node: Node) -> list[Value]:
    """Return the inputs that hold data, as opposed to sizes and axes."""
    operands = node.inputs if node.op in _JOIN else node.inputs[:1]
    return [value for value in operands if value]


def nodes_between(onnx: OnnxDialect, layers: Iterable[Layer], to_the_end: bool) -> list[Node]:
    """Return the nodes that can pass integers from one of `layers` to another.

    With `to_the_end`, those that lead to no further layer count too.
    """
    uses = [use for layer in layers for use in layer.uses]
    produced = {_result(onnx, use.node) for use in uses}
    wanted = {use.input for use in uses}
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
    nodes = [use.node for layer in layers for use in layer.uses]
    return [_result(onnx, node) for node in (*nodes, *nodes_between(onnx, layers, to_the_end))]


@dataclass
class StaticRewriter:
    """A maker of the rewrites for a net whose rounded activations have the type `dtype`."""

    onnx: OnnxDialect
    calibration: Calibration
    dtype: str

    @cached_property
    def _statistics(self) -> dict[str, Statistics]:
        return {observer.name: statistics for observer, statistics in self.calibration.items()}

    def _grid(self, value: Value) -> Grid:
        statistics, node = self._statistics[value.name], value.producer
        if node is not None and node.op == "Sigmoid":
            return Grid.spanning(0, 255 / 256, self.dtype)  # the only grid that TFLite takes for it
        # Deep layers have few positions, so other data often exceeds what the samples reached.
        headroom = 1 + min(_MAX_HEADROOM, _HEADROOM / math.sqrt(max(statistics.count, 1)))
        low, high = headroom * float(statistics.low.min()), headroom * float(statistics.high.max())
        return Grid.spanning(low, min(high, _ceiling(self.onnx, node) or math.inf), self.dtype)

    def rewrite_layer(self, layer: Layer) -> list[Rewrite]:
        """Compute a product or a convolution in integers."""
        # The bias is an int32 in units of input scale * weight scale, and must not overflow.
        least_scales = np.zeros(layer.tensor.shape[layer.channel])
        for use in layer.uses:
            if use.bias is not None:
                scales = np.abs(use.bias) / (float(self._grid(use.input).scale) * _MAX_BIAS)
                least_scales = np.maximum(least_scales, scales)
        weight, residual = _round(layer, input_statistics(self.calibration, layer), least_scales)

        def build(use: Use, bias: Array, editor: CopyEditor) -> Value:
            x = editor.fake_quantize(editor.copies[use.input], self._grid(use.input))
            operands = [x, weight.dequantized(editor)]
            if use.node.op != "MatMul":
                scales = rounding.at_least_normal(weight.scales.numpy() * editor.grids[x].scale)
                levels = np.rint(bias / scales.astype(np.float64)).clip(1 - 2**31, 2**31 - 1)
                offsets = editor.const(levels.astype(np.int32), role="bias")
                operands.append(editor.node("DequantizeLinear", offsets, scales, attrs={"axis": 0}))
            result = editor.node(use.node.op, *operands, like=use.node)
            return editor.fake_quantize(result, self._grid(_result(self.onnx, use.node)))

        biases = [corrected_bias(layer, use, self.calibration, residual) for use in layer.uses]
        return [
            Rewrite(_result(self.onnx, use.node), partial(build, use, bias))
            for use, bias in zip(layer.uses, biases, strict=True)
        ]

    def rewrite_node(self, node: Node) -> Rewrite:
        """Compute one of the `nodes_between` layers in integers."""
        target, count = _result(self.onnx, node), len(_operands(node))

        def build(editor: CopyEditor) -> Value:
            operands = [
                editor.fake_quantize(editor.copies[x], self._grid(x)) for x in _operands(node)
            ]
            others = [value and editor.copies[value] for value in node.inputs[count:]]
            grid = editor.grids[operands[0]] if node.op in _KEEP_GRID else self._grid(target)
            return editor.fake_quantize(editor.node(node.op, *operands, *others, like=node), grid)

        return Rewrite(target, build)


def with_int8_weights(layer: Layer) -> list[Rewrite]:
    """Put the weight of a product or a convolution behind a DequantizeLinear, as TFLite does."""
    rounded = rounding.to_int8(*rounding.as_matrix(layer.tensor, layer.channel))
    assert rounded.scale is not None
    data = ArrayTensor(rounded.data.numpy().reshape(layer.tensor.shape))
    weight = _Int8Weight(data, rounded.scale, layer.channel)

    def build(editor: CopyEditor) -> Value:
        return editor.cast(weight.dequantized(editor), "float32", layer.tensor.dtype)

    return [Rewrite(layer.weight, build)]


class _Int8Weight(NamedTuple):
    data: Tensor
    scales: Tensor
    axis: int

    def dequantized(self, editor: CopyEditor) -> Value:
        scales = editor.const(self.scales, role="scale")
        zeros = editor.const(np.zeros(self.scales.shape, np.int8), role="zero_point")
        return editor.node("DequantizeLinear", self.data, scales, zeros, attrs={"axis": self.axis})


def _round(layer: Layer, inputs: Statistics, least_scales: Array) -> tuple[_Int8Weight, Array]:
    """Return the weight of `layer` in int8, and the residual of its matrix."""
    matrix, shape = layer.matrix(), layer.tensor.shape
    order = np.arange(len(matrix))  # in which integer kernels sum the rows
    if layer.kind == Kind.CONVOLUTION:
        order = order.reshape(shape[1], -1).T.ravel()  # through the channels at each position
    scales = rounding.at_least_normal(np.maximum(int8_scales(matrix[order]), least_scales))
    levels = rounding.levels(matrix, scales, "int8")
    if uses_gptq(layer):
        rows = inputs.centred_rows(len(matrix))
        levels[order] = int8_levels(matrix[order], scales, rows[:, order])
    data = (levels if layer.channel else levels.T).astype(np.int8).reshape(shape)
    weight = _Int8Weight(ArrayTensor(data), ArrayTensor(scales), layer.channel)
    return weight, matrix - levels * scales


def uses_gptq(layer: Layer) -> bool:
    """Return whether `layer` is a convolution that is worth rounding with GPTQ.

    The first ones see smooth images, on which their rounding errors add up instead of cancelling.
    """
    is_shallow = layer.depth <= _MAX_GPTQ_DEPTH
    return layer.kind == Kind.CONVOLUTION and not layer.is_grouped and is_shallow
