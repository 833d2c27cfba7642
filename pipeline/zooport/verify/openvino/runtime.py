"""What runs beside OpenVINO, in a process of its own."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zooport_codecs.graph import Array

_CONFIG = {
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",  # or activations are rounded to suit int8 weights
    "INFERENCE_NUM_THREADS": "1",  # the other cores have models of their own
}
_IN_NUMPY = re.compile(r"f(16|32|64)|[iu](8|16|32|64)|boolean|string|dynamic")


class Port(NamedTuple):
    """An input or an output, as the runtime shows it."""

    names: tuple[str, ...]
    layer: str
    type: str
    bounds: tuple[tuple[int, int | None], ...] | None  # of each axis; None if the rank is unknown
    layout: str

    @property
    def label(self) -> str:
        return self.names[0] if self.names else self.layer


class Interface(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]


def load_openvino() -> Any:
    """Importing OpenVINO reports home, unless it is told not to first."""
    os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", CI="true")
    return importlib.import_module("openvino")


def describe(path: str) -> Interface:
    model = load_openvino().Core().read_model(path)
    return Interface(*([_port(end) for end in ends] for ends in (model.inputs, model.outputs)))


def _port(end: Any) -> Port:
    shape, node = end.get_partial_shape(), end.get_node()
    bounds = None
    if shape.rank.is_static:
        bounds = tuple((d.min_length, None if d.max_length < 0 else d.max_length) for d in shape)
    names, type = tuple(sorted(end.get_names())), end.get_element_type().to_string()
    return Port(names, node.get_friendly_name(), type, bounds, str(node.get_layout()))


def run(path: str, feeds: Sequence[Sequence[Sequence[Array]]]) -> list[tuple[int, list[Array]]]:
    """For each list of feeds, the place of the first one that the model accepts, and its outputs.

    A list of which it accepts none has the place -1. If that is so for all, the error is raised.
    """
    openvino = load_openvino()
    core = openvino.Core()
    model = core.read_model(path)
    _seed(model)
    compiled = core.compile_model(_with_numpy_types(openvino, model), "CPU", _CONFIG)
    results, errors = [], []
    for choices in feeds:
        result: tuple[int, list[Array]] = (-1, [])
        for place, feed in enumerate(choices):
            try:
                request = compiled.create_infer_request()  # a new one has no state
                request.infer(dict(enumerate(feed)))
            except RuntimeError as error:
                errors.append(error)
                continue
            outputs = [_array(tensor) for tensor in request.output_tensors]
            if any(map(_is_all_nan, outputs)) and place + 1 < len(choices):
                continue
            result = place, outputs
            break
        results.append(result)
    if errors and all(place < 0 for place, _ in results):
        raise errors[0]
    return results


def _array(tensor: Any) -> Array:
    is_text = tensor.element_type.to_string() == "string"
    return np.array(tensor.bytes_data if is_text else tensor.data)


def _is_all_nan(array: Array) -> bool:
    return array.dtype.kind == "f" and array.size > 0 and bool(np.isnan(array).all())


def _seed(model: Any) -> None:
    """With both seeds at zero, a random operator would draw other numbers on every run."""
    for node in model.get_ops():
        if node.get_type_name() in ("RandomUniform", "Multinomial"):
            attrs = node.get_attributes()
            if not attrs["global_seed"] and not attrs["op_seed"]:
                node.set_attribute("global_seed", 1)


def _with_numpy_types(openvino: Any, model: Any) -> Any:
    """The model, taking and giving float32 where NumPy lacks its own type."""
    steps = openvino.preprocess.PrePostProcessor(model)
    for ends, step in ((model.inputs, steps.input), (model.outputs, steps.output)):
        for index, end in enumerate(ends):
            if not _IN_NUMPY.fullmatch(end.get_element_type().to_string()):
                step(index).tensor().set_element_type(openvino.Type.f32)
    return steps.build()
