"""The shapes that a file declares for its values."""

from __future__ import annotations

from typing import Any

from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.sizes import Size, Sizes
from zooport_codecs.graph import Dim, Shape, Value

_PLACEHOLDERS = frozenset({"none", "null", "unk", "unknown", "dynamic", "dyn", "any"})


def input_shape(value: Value) -> Sizes | None:
    """Return an input's symbolic shape. Sizes with the same name are equal, unnamed ones never."""
    return None if value.shape is None else tuple(map(_size, value.shape))


def _size(dim: Dim) -> Size:
    if isinstance(dim, int) and dim >= 0:
        return dim
    if isinstance(dim, str) and any(map(str.isalpha, dim)) and dim.lower() not in _PLACEHOLDERS:
        return sizes.named(dim)
    return sizes.unknown()


def set_shape(value: Value, shape: Shape | None) -> None:
    """Declare `shape` for `value`, and keep the rest of its type, such as denotations."""
    value.shape = shape
    if "tensor_type" in value.extras.get("type", {}):
        value.extras["type"] = with_shape(value.extras["type"], shape)


def with_shape(type_: dict[str, Any], shape: Shape | None) -> dict[str, Any]:
    """Return a copy of a tensor's TypeProto, as plain data, with another shape."""
    tensor = dict(type_["tensor_type"])
    old = tensor.pop("shape", {}).get("dim", ())
    if shape is not None:
        old = old if len(old) == len(shape) else [{}] * len(shape)
        tensor["shape"] = {"dim": list(map(with_size, old, shape))} if shape else {}
    return {**type_, "tensor_type": tensor}


def with_size(dimension: dict[str, Any], size: Dim) -> dict[str, Any]:
    """Return a copy of a Dimension, as plain data, with another size."""
    rest = {key: x for key, x in dimension.items() if key not in ("dim_param", "dim_value")}
    if size is None:
        return rest
    return {"dim_value" if isinstance(size, int) else "dim_param": size, **rest}
