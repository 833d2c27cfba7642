"""OpenVINO's runtime, on the CPU and in float32."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zooport.dialects.runtime import LoadError, Port, RunError, brief, distinct
from zooport_codecs.formats.openvino import types
from zooport_codecs.graph import Array

_CONFIG = {
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",  # or activations are rounded to suit int8 weights
    "INFERENCE_NUM_THREADS": "1",  # the other cores have models of their own
}
_IN_NUMPY = re.compile(r"f(16|32|64)|[iu](8|16|32|64)|boolean|string|dynamic")
_REFUSALS = (RuntimeError, TypeError, ValueError)


def load_openvino() -> Any:
    """Import OpenVINO, which reports home unless it is told not to first."""
    os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", CI="true")
    return importlib.import_module("openvino")


@dataclass(frozen=True)
class OpenVinoProgram:
    path: Path
    integer_kernels: bool = True  # without them, FakeQuantize is computed as it is specified
    resizable: bool = False  # whether inputs of other sizes than the declared ones are accepted

    def open(self, entry: str | None = None) -> OpenVinoRuntime:
        return OpenVinoRuntime(self)


class OpenVinoRuntime:
    def __init__(self, program: OpenVinoProgram) -> None:
        self._program = program
        self._model = _read(program.path)
        self.inputs, self.outputs = _ports(self._model.inputs), _ports(self._model.outputs)
        try:
            _seed(self._model)
            self._model = _with_numpy_types(self._model)
            self._request = self._compile()
        except _REFUSALS as error:
            raise LoadError(_message(error)) from None

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        arrays = [_as_text(feeds[port.name]) for port in self.inputs]
        try:
            if self._program.resizable:
                self._resize(arrays)
            # On one thread, `infer` loses the errors of dynamic shapes and leaves old outputs.
            self._request.start_async(dict(enumerate(arrays)))
            self._request.wait()
        except _REFUSALS as error:
            raise RunError(_message(error)) from None
        tensors = zip(self.outputs, self._request.output_tensors, strict=True)
        return {port.name: _array(tensor) for port, tensor in tensors}

    def _compile(self) -> Any:
        config: dict[str, Any] = dict(_CONFIG)
        if not self._program.integer_kernels:
            config["LP_TRANSFORMS_MODE"] = False
        compiled = load_openvino().Core().compile_model(self._model, "CPU", config)
        return compiled.create_infer_request()

    def _resize(self, arrays: Sequence[Array]) -> None:
        shapes = [load_openvino().PartialShape(list(array.shape)) for array in arrays]
        declared = [end.get_partial_shape() for end in self._model.inputs]
        if not all(old.compatible(new) for old, new in zip(declared, shapes, strict=True)):
            model = self._model.clone()  # a refused shape leaves a model half changed
            model.reshape(dict(enumerate(shapes)))
            self._model = model
            self._request = self._compile()


def describe(path: Path) -> tuple[list[Port], list[Port]]:
    """Return the inputs and outputs as the runtime shows them, without compiling the model."""
    model = _read(path)
    return _ports(model.inputs), _ports(model.outputs)


def _read(path: Path) -> Any:
    try:
        return load_openvino().Core().read_model(str(path))
    except _REFUSALS as error:
        raise LoadError(_message(error)) from None


def _ports(ends: Sequence[Any]) -> list[Port]:
    """Return ports that go by their first tensor name, and also by the others and their layer's."""
    known_as = [[*sorted(end.get_names()), end.get_node().get_friendly_name()] for end in ends]
    unique = distinct([names[0] for names in known_as])
    return [_port(*parts) for parts in zip(ends, unique, known_as, strict=True)]


def _port(end: Any, name: str, aliases: Sequence[str]) -> Port:
    dtype = types.dtype_of(end.get_element_type().to_string())
    dims = end.get_partial_shape()
    if dims.rank.is_dynamic:
        return Port(name, dtype, None, tuple(aliases))
    shape = tuple(dim.get_length() if dim.is_static else None for dim in dims)
    bounds = tuple((dim.min_length, None if dim.max_length < 0 else dim.max_length) for dim in dims)
    letters = str(end.get_node().get_layout()).strip("[]")
    layout = () if letters == "..." else tuple(letters.split(","))
    return Port(name, dtype, shape, tuple(aliases), bounds=bounds, layout=layout)


def _as_text(array: Array) -> Array:
    """Return an array of Python strings as one of NumPy's, and any other as it is."""
    return array.astype(str) if array.dtype.kind == "O" else array


def _array(tensor: Any) -> Array:
    is_text = tensor.element_type.to_string() == "string"
    return np.array(tensor.bytes_data if is_text else tensor.data)


def _seed(model: Any) -> None:
    """Seed the random operators, which with two zero seeds draw other numbers on every run."""
    for node in model.get_ops():
        if node.get_type_name() in ("RandomUniform", "Multinomial"):
            attrs = node.get_attributes()
            if not attrs["global_seed"] and not attrs["op_seed"]:
                node.set_attribute("global_seed", 1)


def _with_numpy_types(model: Any) -> Any:
    """Return the model, taking and giving float32 where NumPy lacks its own type."""
    openvino = load_openvino()
    steps = openvino.preprocess.PrePostProcessor(model)
    for ends, step in ((model.inputs, steps.input), (model.outputs, steps.output)):
        for index, end in enumerate(ends):
            if not _IN_NUMPY.fullmatch(end.get_element_type().to_string()):
                step(index).tensor().set_element_type(openvino.Type.f32)
    return steps.build()


def _message(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if not line.startswith("Exception from")]
    return brief(" ".join(lines))
