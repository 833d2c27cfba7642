"""Fixing the batch, the axes of layouts and the shapes of inputs. OpenVINO infers the rest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zooport.dialects.openvino.dialect import OpenVinoDialect
from zooport.dialects.openvino.shapes import observe
from zooport.dialects.runtime import LoadError, Port, distinct
from zooport.options import ModelOptions
from zooport.passes import PassSet
from zooport.passes.resizing import Inference, Inputs, Resizer, in_runtime
from zooport.passes.resizing.built_in import Operators, Shapes
from zooport.rewrite import Journal, Rewriter
from zooport.rewrite.rule import sweep_with_context
from zooport_codecs.formats import write_net
from zooport_codecs.formats.openvino.parameters import bounds_of, layout_of, shape_texts
from zooport_codecs.graph import Net, Node, Shape, Value
from zooport_codecs.graph.clone import clone

_AXIS_ATTRIBUTES = ("SoftMax", "Softmax", "LogSoftmax", "TopK")
_AXIS_OPERANDS = {
    **dict.fromkeys(("CumSum", "MVN", "NormalizeL2", "LRN", "Reverse", "Split"), 1),
    "VariadicSplit": 1,
    "Roll": 2,
}


def _working_axes(node: Node) -> Sequence[int]:
    if node.op in _AXIS_ATTRIBUTES or (node.op == "Concat" and len(node.inputs) > 1):
        return [int(node.attrs.get("axis", 1))]
    if node.op == "CumSum" and len(node.inputs) == 1:
        return [0]
    axes = node.input(_AXIS_OPERANDS[node.op]) if node.op in _AXIS_OPERANDS else None
    return axes.const.numpy().ravel().tolist() if axes and axes.const else []


class _OpenVinoResizer(Resizer):
    runtime = "openvino"
    operators = Operators(
        read_shapes=("ShapeOf",),
        reshape=("Reshape",),
        resample=("Interpolate",),
        pool=("AvgPool", "MaxPool"),
        spatial_axes=slice(2, None),
        working_axes=_working_axes,
    )

    def entry_points(self) -> list[Inputs]:
        values = self.net.graph.inputs
        known_as = [(*sorted(value.extras.get("names", ())), value.name) for value in values]
        inputs = []
        unique = distinct([names[0] for names in known_as])
        for value, name, aliases in zip(values, unique, known_as, strict=True):
            bounds, layout = bounds_of(value), layout_of(value)
            port = Port(name, value.dtype, value.shape, aliases, bounds=bounds, layout=layout)
            inputs.append((port, value))
        return [inputs]

    def infer(self, inputs: Shapes, folder: Path) -> Inference:
        path, layers = folder / "model.xml", _layers(self.net)
        if not path.exists():
            copy = clone(self.net)
            copy.extras["version"] = 11  # the runtime renames layers as it reads version 10
            for name, layer in _layers(copy).items():
                layer.name = name
            write_net(copy, path)
        sizes = {
            name: {axis: size for axis, size in enumerate(inputs[layer]) if size is not None}
            for name, layer in layers.items()
            if isinstance(layer, Value) and layer in inputs
        }
        try:
            shapes, failure, failed_layer = in_runtime(observe, path, sizes)
        except LoadError as error:
            return Inference(failure=_with_own_names(str(error), layers))
        found = Inference(failure=_with_own_names(failure, layers))
        if isinstance(node := layers.get(failed_layer), Node):
            found.failed_node = node
        for (name, index), shape in shapes.items():
            if (source := layers.get(name)) is not None:
                results = source.outputs if isinstance(source, Node) else [source]
                found.seen.update((value, shape) for value in results[index : index + 1] if value)
        found.known = found.seen
        return found

    def declare(self, value: Value, shape: Shape, example: Shape) -> None:
        if shape == value.shape:
            return
        if value.is_input and (texts := shape_texts(value)) and len(texts) == len(shape):
            # An axis that stays free keeps its range.
            pairs = zip(texts, value.shape or (), shape, strict=True)
            text = ",".join(old if was == now else str(now or "?") for old, was, now in pairs)
            layer = value.extras["layer"]
            layer = layer | {"data": layer["data"] | {"shape": text}}
            value.extras = value.extras | {"layer": layer}
        value.shape = shape
        if "port" in value.extras:
            value.extras = value.extras | {"port": _without_dims(value.extras["port"])}
        for node, index in value.uses:
            node.extras = _with_plain_input(node.extras, index)
        graph = value.graph
        if graph and len(results := graph.extras.get("results", ())) == len(graph.outputs):
            graph.extras["results"] = [
                _with_plain_input(result, 0) if output is value else result
                for result, output in zip(results, graph.outputs, strict=True)
            ]


def _layers(net: Net) -> dict[str, Node | Value]:
    """Return the inputs and nodes under names that are unique, as their own need not be."""
    layers: list[Node | Value] = []
    for graph in net.walk():
        layers += [*graph.inputs, *graph.nodes]
    return {f"layer_{number}": layer for number, layer in enumerate(layers)}


def _with_own_names(message: str, layers: dict[str, Node | Value]) -> str:
    """Return a message of the runtime with the names that the source gives its layers."""
    names = {unique: layer.name for unique, layer in layers.items()}
    return re.sub(r"layer_\d+", lambda match: names.get(match[0], match[0]), message)


def _without_dims(port: dict[str, Any]) -> dict[str, Any]:
    return {key: detail for key, detail in port.items() if key != "dims"}


def _with_plain_input(layer: dict[str, Any], index: int) -> dict[str, Any]:
    """Return a layer's extras without the sizes that the file had on one input port."""
    if index >= len(layer.get("inputs", ())):
        return layer
    ports = list(layer["inputs"])
    ports[index] = _without_dims(ports[index])
    return layer | {"inputs": ports}


@sweep_with_context
def fix_sizes(openvino: OpenVinoDialect, options: ModelOptions, journal: Journal) -> int:
    """Give the inputs the sizes of --dim and input_shapes, and each port those that follow."""
    return _OpenVinoResizer(openvino.net, options, journal).run()


def _drive(rewriter: Rewriter[OpenVinoDialect]) -> None:
    rewriter.run_once([fix_sizes])


PASSES = PassSet([fix_sizes], OpenVinoDialect, _drive)
