"""Asking OpenVINO for the shape of every port. This runs in `zooport.isolation`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from zooport.dialects.openvino.runtime import load_openvino
from zooport.dialects.runtime import LoadError, brief
from zooport_codecs.graph import Shape


class Observation(NamedTuple):
    shapes: dict[tuple[str, int], Shape]  # by layer and output; those of unknown rank are left out
    failure: str = ""
    failed_layer: str = ""


def observe(path: Path, inputs: Mapping[str, Mapping[int, int]]) -> Observation:
    """Return the shapes that follow once each input, by its layer's name, has these sizes."""
    openvino = load_openvino()
    try:
        model = openvino.Core().read_model(str(path))
    except RuntimeError as error:
        raise LoadError(_cause(error)) from None
    for parameter in model.get_parameters():
        if sizes := inputs.get(parameter.get_friendly_name()):
            old = parameter.get_partial_shape()
            dims = dict(enumerate(old)) if old.rank.is_static else {}
            dims |= {axis: openvino.Dimension(size) for axis, size in sizes.items()}
            parameter.set_partial_shape(openvino.PartialShape(list(dims.values())))
    # Not `reshape`, which first rewrites layers in ways that our net would not share.
    try:
        model.validate_nodes_and_infer_types()
    except RuntimeError as error:
        layers = model.get_ordered_ops()
        reached = list(takewhile(_is_valid, layers))
        failed = layers[len(reached)].get_friendly_name() if len(reached) < len(layers) else ""
        return Observation(dict(_shapes(reached)), _cause(error), failed)
    return Observation(dict(_shapes(model.get_ordered_ops())))


def _is_valid(layer: Any) -> bool:
    try:
        layer.validate_and_infer_types()
    except RuntimeError:
        return False
    return True


def _cause(error: Exception) -> str:
    """Return the last line of a message, since those before it are about OpenVINO's own code."""
    return brief(str(error).strip().rpartition("\n")[2])


def _shapes(layers: Sequence[Any]) -> Iterator[tuple[tuple[str, int], Shape]]:
    """Yield the shapes of the outputs of `layers`, and of the layers in their bodies."""
    for layer in layers:
        if layer.get_type_name() in ("Loop", "TensorIterator"):
            yield from _shapes(layer.get_function().get_ordered_ops())
        elif layer.get_type_name() == "If":
            yield from _shapes(layer.get_then_body().get_ordered_ops())
            yield from _shapes(layer.get_else_body().get_ordered_ops())
        for index in range(layer.get_output_size()):
            dims = layer.get_output_partial_shape(index)
            if dims.rank.is_static:
                shape = tuple(dim.get_length() if dim.is_static else None for dim in dims)
                yield (layer.get_friendly_name(), index), shape
