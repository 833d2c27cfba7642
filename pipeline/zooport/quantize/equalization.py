"""Evening out the channels of the activations between convolutions.

A rounded activation has one scale, so its small channels lose most. Scaling a channel commutes with
Relu, Add and pooling, so the factor can go into the layers on either side, and costs nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.quantize.integers import MAX_PAIR
from zooport.quantize.layers import Kind, Layer
from zooport.quantize.smoothing import floored
from zooport.quantize.statistics import Calibration, Statistics, pooled
from zooport.rewrite.editor import Editor
from zooport_codecs.graph import Array, ArrayTensor, Node, Value, derived

_COMMUTING = frozenset(
    {"Add", "Relu", "LeakyRelu", "MaxPool", "AveragePool", "GlobalAveragePool", "Flatten"}
)
_POWERS = (0.0, 0.2, 0.4)  # higher ones fit the samples better, and other data worse


@dataclass
class Stream:
    """Values that share their channels, with the layers that write and read them."""

    values: list[Value] = field(default_factory=list)
    writers: list[Layer] = field(default_factory=list)
    readers: list[Layer] = field(default_factory=list)


def find_streams(onnx: OnnxDialect, layers: Iterable[Layer]) -> list[Stream]:
    """Return the streams that only `layers` write and read."""
    by_node = {layer.sites[0].node: layer for layer in layers if len(layer.sites) == 1}
    streams, seen = [], set[Value]()
    for node, layer in by_node.items():
        if layer.kind == Kind.CONVOLUTION and node.output not in seen:
            values = _connected(onnx, node.output)
            seen.update(values)
            if stream := _stream(onnx, values, by_node):
                streams.append(stream)
    return streams


def _commutes(onnx: OnnxDialect, node: Node) -> bool:
    is_known = node.op in _COMMUTING and not onnx.domain(node) and node.graph is onnx.net.graph
    return is_known and len(node.outputs) == 1 and node.attrs.get("axis", 1) == 1


def _connected(onnx: OnnxDialect, start: Value) -> list[Value]:
    values, seen = [start], {start}
    for value in values:  # grows as it goes
        for node in (value.producer, *value.consumers):
            if node is not None and _commutes(onnx, node):
                new = [x for x in dict.fromkeys([*node.inputs, node.output]) if x and x not in seen]
                values += new
                seen.update(new)
    return values


def _stream(onnx: OnnxDialect, values: list[Value], by_node: dict[Node, Layer]) -> Stream | None:
    """Return the stream of `values`, unless something else would see their channels change."""
    stream = Stream(values)
    for value in values:
        writer = value.producer
        if value.is_exposed or writer is None:
            return None
        if not _commutes(onnx, writer):
            if writer not in by_node or by_node[writer].kind != Kind.CONVOLUTION:
                return None
            stream.writers.append(by_node[writer])
        for reader, index in value.uses:
            if _commutes(onnx, reader):
                continue
            is_flat = writer.op == "Flatten"
            if index or reader not in by_node or reader.op != ("Gemm" if is_flat else "Conv"):
                return None
            stream.readers.append(by_node[reader])
    widths = {layer.tensor.shape[0] for layer in stream.writers}
    widths |= {_groups(layer) * layer.tensor.shape[1 - layer.channel] for layer in stream.readers}
    return stream if len(widths) == 1 and stream.readers else None


def _groups(layer: Layer) -> int:
    return int(layer.sites[0].node.attrs.get("group", 1))


def equalize(streams: Iterable[Stream], calibration: Calibration) -> Calibration:
    """Scale the weights around each stream, and return the statistics of the changed net.

    The layers describe the net as it was, so they must be found again.
    """
    factors: dict[str, Array] = {}
    for stream in streams:
        factor = _least_noisy(stream, calibration)
        if (factor == 1).all():
            continue
        factors |= {value.name: factor for value in stream.values}
        for layer in stream.writers:
            _scale_outputs(layer, factor)
        for layer in stream.readers:
            _scale_inputs(layer, 1 / factor)
    return {
        watch: seen.scaled(factors[watch.name]) if watch.name in factors else seen
        for watch, seen in calibration.items()
    }


def _least_noisy(stream: Stream, calibration: Calibration) -> Array:
    """Return the power of the channels' sizes for which the readers' predicted noise is least."""
    inputs = [pooled(calibration, layer) for layer in stream.readers]
    sizes = floored(np.max([seen.peak for seen in inputs], axis=0))
    candidates = np.stack([sizes**-power for power in _POWERS])
    noise = sum(map(_noise, stream.readers, inputs, [candidates] * len(inputs)))
    return np.asarray(candidates[np.argmin(noise)], np.float32)


def _noise(layer: Layer, inputs: Statistics, candidates: Array) -> Array:
    """Predict the squared error of the layer's outputs, for each row of factors."""
    matrix, groups = layer.matrix(), _groups(layer)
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
    [site] = layer.sites
    _multiply(layer.weight, factor.reshape(-1, *[1] * (len(layer.tensor.shape) - 1)))
    if site.bias is not None and site.node.graph is not None:
        # Other layers may have the same bias, so this one gets its own.
        editor = Editor(site.node.graph, layer.weight.name)
        bias = editor.const(site.bias * factor, role="bias")
        editor.set_inputs(site.node, [*site.node.inputs[:2], bias])


def _scale_inputs(layer: Layer, factor: Array) -> None:
    shape, groups = layer.tensor.shape, _groups(layer)
    if layer.channel:
        _multiply(layer.weight, factor[:, None])
        return
    by_output = factor.reshape(groups, -1)
    if groups > 1:
        by_output = by_output.repeat(shape[0] // groups, 0)
    _multiply(layer.weight, by_output.reshape(*by_output.shape, *[1] * (len(shape) - 2)))


def _multiply(weight: Value, factor: Array) -> None:
    assert weight.const is not None
    weight.const = derived.elementwise(np.multiply, "float32", weight.const, ArrayTensor(factor))
