"""Converting between ValueInfoProto, as plain data, and a Value's type.

A plain tensor type becomes `dtype` and `shape`. Any other type stays whole in `extras["type"]`.
"""

from __future__ import annotations

from typing import Any

from zooport_codecs.formats.onnx.tensors import CODES, DTYPES
from zooport_codecs.graph import Dim, Graph, Value

# The keys of a value's extras that are not fields of its ValueInfoProto.
_OTHER_EXTRAS = ("initializer", "sparse", "unlisted")


def apply_info(value: Value, info: dict[str, Any]) -> None:
    """Set the type and the extras of `value` from its ValueInfoProto."""
    tensor = info.get("type", {}).get("tensor_type", {})
    value.dtype, value.shape = DTYPES.get(tensor.get("elem_type", 0)), None
    if "shape" in tensor:
        dims = tensor["shape"].get("dim", ())
        value.shape = tuple(dim.get("dim_value", dim.get("dim_param")) for dim in dims)
    value.extras.update(info)
    value.extras.pop("name", None)
    if info.get("type") == _plain_type(value):
        value.extras.pop("type", None)


def describe(value: Value) -> dict[str, Any]:
    """Return the ValueInfoProto of `value`."""
    info = {"name": value.name, "type": _plain_type(value), **value.extras}
    return {
        key: item for key, item in info.items() if item is not None and key not in _OTHER_EXTRAS
    }


def listed(graph: Graph, is_function: bool = False) -> list[Value]:
    """Return the values for `value_info`. Only a function lists its interface there."""
    typed_elsewhere = set() if is_function else {*graph.inputs, *graph.outputs}
    return [v for v in graph.values() if v not in typed_elsewhere and _is_described(v)]


def _is_described(value: Value) -> bool:
    typed = value.dtype is not None and value.const is None
    return typed or any(key not in _OTHER_EXTRAS for key in value.extras)


def _plain_type(value: Value) -> dict[str, Any] | None:
    if value.dtype is None:
        return None
    tensor: dict[str, Any] = {"elem_type": CODES[value.dtype]}
    if value.shape is not None:
        tensor["shape"] = {"dim": list(map(_dim, value.shape))} if value.shape else {}
    return {"tensor_type": tensor}


def _dim(dim: Dim) -> dict[str, Any]:
    if dim is None:
        return {}
    return {"dim_value": dim} if isinstance(dim, int) else {"dim_param": dim}
