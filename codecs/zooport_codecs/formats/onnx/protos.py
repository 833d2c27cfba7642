"""ONNX's message classes, without importing the rest of `onnx`.

`import onnx` takes about a second, nearly all of it in `ml_dtypes`, which few models need. Its
generated module alone takes 0.03 s, and protobuf gives the same classes whoever loads it first.
"""

from __future__ import annotations

import importlib
import importlib.util
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from google.protobuf.internal import api_implementation

__all__ = [
    "AttributeProto",
    "FunctionProto",
    "GraphProto",
    "ModelProto",
    "NodeProto",
    "TensorProto",
    "ValueInfoProto",
]


def _generated_module() -> ModuleType:
    package = importlib.util.find_spec("onnx")
    path = Path((package and package.origin) or ".").parent / "onnx_ml_pb2.py"
    spec = importlib.util.spec_from_file_location(f"{__name__}_generated", path)
    if not (spec and spec.loader and path.is_file() and api_implementation.Type() == "upb"):
        return importlib.import_module("onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        TensorProto,
        ValueInfoProto,
    )
else:
    _module = _generated_module()
    globals().update({name: getattr(_module, name) for name in __all__})
