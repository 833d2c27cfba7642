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

__all__ = [
    "AttributeProto",
    "FunctionProto",
    "GraphProto",
    "ModelProto",
    "NodeProto",
    "TensorProto",
    "ValueInfoProto",
]


def _uses_upb() -> bool:
    """Return whether protobuf runs on upb, which makes one class for each message."""
    try:
        from google.protobuf.internal import api_implementation

        return api_implementation.Type() == "upb"
    except (ImportError, AttributeError):  # the name is private, and only saves time
        return False


def _generated_module() -> ModuleType:
    """Load ONNX's generated module by its path, or import `onnx` if that is not possible."""
    package = importlib.util.find_spec("onnx")
    if package and package.origin and _uses_upb():
        path = Path(package.origin).with_name("onnx_ml_pb2.py")
        spec = importlib.util.spec_from_file_location(f"{__name__}_generated", path)
        if spec and spec.loader and path.is_file():
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return importlib.import_module("onnx")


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
