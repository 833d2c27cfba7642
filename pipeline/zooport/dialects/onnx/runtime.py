"""Running models in ONNX Runtime. `staging.stage` turns a net into a program for it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zooport.dialects.runtime import LoadError, Port, RunError, brief

_PLACE_IN_ITS_SOURCE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |\S+\.(cc|h|cpp):\d+ (\S+ )?\S+\(.*?\) "
)
_DTYPES = {"float": "float32", "double": "float64"}
_CONTAINERS = {"seq": "sequence", "optional": "optional", "map": "map"}


@dataclass(frozen=True)
class OnnxProgram:
    path: Path
    data_folder: Path | None = None  # external data is relative to this, if not to the file's own
    is_random: bool = False  # if so, every run starts again from the seeds
    optimised: bool = False  # whether the runtime's default optimisations are on, as for users
    is_tuned: bool = False  # whether it packs weights and plans memory too, for users' kernels
    save_to: Path | None = None  # where the runtime writes the graph that it will really run

    def open(self, entry: str | None = None) -> OnnxRuntime:
        return OnnxRuntime(self)


class OnnxRuntime:
    def __init__(self, program: OnnxProgram) -> None:
        self._program = program
        self._session = _session(program)
        self._has_run = False
        self.inputs = [_port(arg) for arg in self._session.get_inputs()]
        self.outputs = [_port(arg) for arg in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        if self._program.is_random and self._has_run:  # only a new session resets the generators
            del self._session  # so that two never hold their weights at once
            self._session = _session(self._program)
        self._has_run = True
        try:
            values = self._session.run(None, dict(feeds))
        except Exception as error:  # its errors share no base class
            raise RunError(_message(error)) from None
        return {port.name: _dense(value) for port, value in zip(self.outputs, values, strict=True)}


def load_error(program: OnnxProgram) -> str:
    """Return why ONNX Runtime does not load the program, or "" if it does."""
    try:
        _session(program)
    except LoadError as error:
        return str(error)
    return ""


def _session(program: OnnxProgram) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    if not program.optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # each worker has a core's worth, and sums keep their order
    if not program.is_tuned:
        # Both would cost memory and time to speed up later runs, of which there are few.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.disable_prepacking", "1")
    if program.save_to is not None:
        options.optimized_model_filepath = str(program.save_to)
    model: str | bytes = str(program.path)
    if program.data_folder is not None:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(program.data_folder))
        model = program.path.read_bytes()
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise LoadError(_message(error).replace(str(program.path), program.path.name)) from None


def _port(arg: Any) -> Port:
    words = re.findall(r"\w+", arg.type)  # as in "seq(tensor(float))"
    containers = tuple(_CONTAINERS[word] for word in words if word in _CONTAINERS)
    element = words[-1] if words else ""
    dtype = _DTYPES.get(element, element) or None
    return Port(arg.name, dtype, tuple(arg.shape), containers=containers)


def _dense(value: Any) -> Any:
    """Return a sparse result as an array, since it does not pickle, and any other unchanged."""
    if not hasattr(value, "dense_shape"):
        return value
    elements = value.values()
    dense = np.zeros(value.dense_shape(), elements.dtype)
    if elements.size:
        # ONNX has only the COO layout: each element has a flat index, or a row of coordinates.
        indices = value.get_coo_data().indices().reshape(elements.size, -1)
        if indices.shape[1] == 1:
            dense.flat[indices[:, 0]] = elements
        else:
            dense[tuple(indices.T)] = elements
    return dense


def _message(error: Exception) -> str:
    return brief(_PLACE_IN_ITS_SOURCE.sub("", " ".join(str(error).split())))
