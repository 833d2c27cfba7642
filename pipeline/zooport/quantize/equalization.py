"""Cross-layer equalisation: evening out the channels of activations between convolutions.

A rounded activation has one scale, so its small channels lose most. Scaling a channel commutes with
Relu, Add and pooling, so the factor can go into the layers on either side, and costs nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.quantize.layers import Kind, Layer
from zooport.quantize.matrix_rounding import MAX_PAIR
from zooport.quantize.smoothing import floored_at_median
from zooport.quantize.statistics import Calibration, Statistics, input_statistics
from zooport.rewrite.editor import Editor
from zooport_codecs.graph import Array, ArrayTensor, Node, Value, derived

_COMMUTING = frozenset(
    {"Add", "Relu", "LeakyRelu", "MaxPool", "AveragePool", "GlobalAveragePool", "Flatten"}
)
_POWERS = (0.0, 0.2, 0.4)  # higher ones fit the samples better, and other data worse


@dataclass
class ChannelGroup:
    """Values that share their channels, with the layers that write and read them."""

    values: list[Value] = field(default_factory=list)
    writers: list[Layer] = field(default_factory=list)
    readers: list[Layer] = field(default_factory=list)


def find_groups(onnx: OnnxDialect, layers: Iterable[Layer]) -> list[ChannelGroup]:
    """Return the groups that only `layers` write and read."""
    by_node = {layer.uses[0].node: layer for layer in layers if len(layer.uses) == 1}
    groups, seen = [], set[Value]()
    for node, layer in by_node.items():
        if layer.kind == Kind.CONVOLUTION and node.output not in seen:
            values = _connected(onnx, node.output)
            seen.update(values)
            if group := _group(onnx, values, by_node):
                groups.append(group)
    return groups


def _commutes(onnx: OnnxDialect, node: Node) -> bool:
    """Return whether scaling a channel of the inputs scales that of the output alike."""
    is_known = node.op in _COMMUTING and not onnx.domain(node) and node.graph is onnx.net.graph
    return is_known and len(node.outputs) == 1 and node.attrs.get("axis", 1) == 1


def _connected(onnx: OnnxDialect, start: Value) -> list[Value]:
    """Return `start` and the values that commuting nodes connect it to."""
    values, seen = [start], {start}
    for value in values:  # grows as it goes
        for node in (value.producer, *value.consumers):
            if node is not None and _commutes(onnx, node):
                for neighbour in (*node.inputs, node.output):
                    if neighbour and neighbour not in seen:
                        seen.add(neighbour)
                        values.append(neighbour)
    return values


def _group(
    onnx: OnnxDialect, values: list[Value], by_node: dict[Node, Layer]
) -> ChannelGroup | None:
    """Return the group of `values`, unless something else would see their channels change."""
    group = ChannelGroup(values)
    for value in values:
        writer = value.producer
        if value.is_exposed or writer is None:
            return None
        if not _commutes(onnx, writer):
            if writer not in by_node or by_node[writer].kind != Kind.CONVOLUTION:
                return None
            group.writers.append(by_node[writer])
        for reader, index in value.uses:
            if _commutes(onnx, reader):
                continue
            expected_op = "Gemm" if writer.op == "Flatten" else "Conv"
            if index != 0 or reader not in by_node or reader.op != expected_op:
                return None
            group.readers.append(by_node[reader])
    widths = {layer.tensor.shape[0] for layer in group.writers}
    for layer in group.readers:
        widths.add(_conv_groups(layer) * layer.tensor.shape[1 - layer.channel])
    return group if len(widths) == 1 and group.readers else None


def _conv_groups(layer: Layer) -> int:
    return int(layer.uses[0].node.attrs.get("group", 1))


def equalize(groups: Iterable[ChannelGroup], calibration: Calibration) -> Calibration:
    """Scale the weights around each group, and return the statistics of the changed net.

    The layers describe the net as it was, so they must be found again.
    """
    factors: dict[str, Array] = {}
    for group in groups:
        factor = _best_factors(group, calibration)
        if (factor == 1).all():
            continue
        factors |= {value.name: factor for value in group.values}
        for layer in group.writers:
            _scale_outputs(layer, factor)
        for layer in group.readers:
            _scale_inputs(layer, 1 / factor)
    scaled = dict(calibration)
    for observer, statistics in calibration.items():
        if observer.name in factors:
            scaled[observer] = statistics.scaled(factors[observer.name])
    return scaled


def _best_factors(group: ChannelGroup, calibration: Calibration) -> Array:
    """Return each channel's size to the power that gives the readers the least noise."""
    inputs = [input_statistics(calibration, layer) for layer in group.readers]
    sizes = floored_at_median(np.max([statistics.peak for statistics in inputs], axis=0))
    candidates = np.stack([sizes**-power for power in _POWERS])
    noise = sum(
        _noise(layer, statistics, candidates)
        for layer, statistics in zip(group.readers, inputs, strict=True)
    )
    return np.asarray(candidates[np.argmin(noise)], np.float32)


def _noise(layer: Layer, inputs: Statistics, candidates: Array) -> Array:
    """Predict the squared error of the layer's outputs, for each row of factors."""
    matrix, groups = layer.matrix(), _conv_groups(layer)
    channels = len(inputs.peak) // groups
    weights = matrix.T.reshape(groups, matrix.shape[1] // groups, channels, -1)
    energy = np.einsum("goik,goik->gi", weights, weights).ravel()
    peaks = np.abs(weights).max(3)
    noise = []
    for factor in candidates:
        step = float((inputs.high * factor).max() - (inputs.low * factor).min()) / 255
        weight_steps = (peaks / factor.reshape(groups, 1, -1)).max(2) / MAX_PAIR
        variance = (inputs.variance * factor**2).reshape(groups, -1).sum(1) * weights.shape[3]
        noise.append(step**2 * np.sum(energy / factor**2) + (weight_steps**2).sum(1) @ variance)
    return np.array(noise)


def _scale_outputs(layer: Layer, factor: Array) -> None:
    """Multiply each output channel of a convolution by its factor."""
    [use] = layer.uses
    _multiply(layer.weight, factor.reshape(-1, *[1] * (len(layer.tensor.shape) - 1)))
    if use.bias is not None and use.node.graph is not None:
        # Other layers may have the same bias, so this one gets its own.
        editor = Editor(use.node.graph, layer.weight.name)
        bias = editor.const(use.bias * factor, role="bias")
        editor.set_inputs(use.node, [*use.node.inputs[:2], bias])


def _scale_inputs(layer: Layer, factor: Array) -> None:
    """Multiply the weights that read each input channel by its factor."""
    shape, groups = layer.tensor.shape, _conv_groups(layer)
    if layer.channel == 1:  # a Gemm whose weight has a row for each input
        _multiply(layer.weight, factor[:, None])
        return
    by_output = factor.reshape(groups, -1)
    if groups > 1:
        by_output = by_output.repeat(shape[0] // groups, 0)
    _multiply(layer.weight, by_output.reshape(*by_output.shape, *[1] * (len(shape) - 2)))


def _multiply(weight: Value, factor: Array) -> None:
    assert weight.const is not None
    weight.const = derived.elementwise(np.multiply, "float32", weight.const, ArrayTensor(factor))
