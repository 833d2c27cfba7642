"""The LiteRT interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from zooport.dialects.runtime import LoadError, Port, RunError, brief, distinct
from zooport_codecs.errors import import_extra
from zooport_codecs.graph import Array, dtypes

# Its sets of kernels, which differ by more than any pass may change. Users get the first.
KERNELS = {
    "default": "AUTO",
    "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "reference": "BUILTIN_REF",
}
_REFUSALS = (RuntimeError, ValueError)


@dataclass(frozen=True)
class TfliteProgram:
    path: Path
    kernels: str = "default"

    def open(self, entry: str | None = None) -> TfliteRuntime:
        return TfliteRuntime(self._interpreter, entry)

    @cached_property
    def _interpreter(self) -> Any:
        """The interpreter that all signatures share, so that they share their variables too."""
        litert = import_extra("ai_edge_litert.interpreter", "tflite", "Verifying TFLite")
        resolver = getattr(litert.OpResolverType, KERNELS[self.kernels])
        try:
            return litert.Interpreter(
                str(self.path), num_threads=1, experimental_op_resolver_type=resolver
            )
        except _REFUSALS as error:
            raise LoadError(brief(error)) from None


class TfliteRuntime:
    """The runtime of one signature. With None it runs the first subgraph, by tensor names."""

    def __init__(self, interpreter: Any, signature: str | None) -> None:
        self._interpreter = interpreter
        self._signature = signature
        try:
            if signature is None:
                self._inputs = _by_name(interpreter.get_input_details())
                self._outputs = _by_name(interpreter.get_output_details())
            else:
                runner = interpreter.get_signature_runner(signature)
                self._inputs = runner.get_input_details()
                self._outputs = runner.get_output_details()
        except _REFUSALS as error:
            raise LoadError(brief(error)) from None
        self.inputs = [_port(name, details) for name, details in self._inputs.items()]
        self.outputs = [_port(name, details) for name, details in self._outputs.items()]

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        arrays = {name: _encoded(array) for name, array in feeds.items()}
        try:
            if self._signature is None:
                return self._run_first_subgraph(arrays)
            return dict(self._interpreter.get_signature_runner(self._signature)(**arrays))
        except _REFUSALS as error:
            raise RunError(brief(error) or "the interpreter failed") from None

    def _run_first_subgraph(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        interpreter = self._interpreter
        for name, details in self._inputs.items():
            interpreter.resize_tensor_input(details["index"], feeds[name].shape)
        interpreter.allocate_tensors()
        for name, details in self._inputs.items():
            interpreter.set_tensor(details["index"], feeds[name])
        interpreter.invoke()
        return {name: interpreter.get_tensor(d["index"]) for name, d in self._outputs.items()}


def _by_name(tensors: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return dict(zip(distinct([details["name"] for details in tensors]), tensors, strict=True))


def _port(name: str, details: dict[str, Any]) -> Port:
    dtype = np.dtype(details["dtype"])
    shape = tuple(None if size < 0 else int(size) for size in details["shape_signature"])
    return Port(name, dtypes.STRING if dtype.kind in "OS" else dtype.name, shape)


def _encoded(array: Array) -> Array:
    """Return text as bytes, and any other array as it is."""
    return np.char.encode(array.astype(str), "utf-8") if array.dtype.kind in "OU" else array
