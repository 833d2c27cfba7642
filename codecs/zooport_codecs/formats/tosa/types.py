"""TOSA's element types, and how its files hold their constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tosa.versions import since
from zooport_codecs.graph import Array, Tensor, Value, dtypes, packing

DTYPES = {
    **{name.upper(): name for name in ("bool", "uint8", "uint16", "int4", "int8", "int16")},
    **{name.upper(): name for name in ("int32", "int48", "int64")},
    "FP32": "float32",
    "FP16": "float16",
    "BF16": "bfloat16",
    "FP8E4M3": "float8_e4m3fn",
    "FP8E5M2": "float8_e5m2",
    "FP8UE8M0": "float8_e8m0fnu",
    "FP6E2M3": "float6_e2m3fn",
    "FP6E3M2": "float6_e3m2fn",
    "FP4E2M1": "float4_e2m1fn",
}
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# The graph has no dtype for these, so their values say which they are in `extras["type"]`.
SHAPE_TENSOR = "SHAPE"
SHAPE = "TosaShape"  # from 1.0, shapes have a list of their own beside the tensors
CARRIED_AS = {SHAPE_TENSOR: "int64", SHAPE: "int64", "MXINT8": "int8"}


def type_name(value: Value) -> str:
    if value.dtype is None:
        return "UNKNOWN"
    name: str | None = value.extras.get("type") or TYPE_NAMES.get(value.dtype)
    if name is None:
        raise ModelError(f"{value.name!r} is of type {value.dtype}, which TOSA does not have")
    return name


def is_shape(value: Value) -> bool:
    return value.extras.get("type") in (SHAPE, SHAPE_TENSOR)


def stored_dtype(value: Value, layout: str) -> str:
    """Return the type whose bytes stand for the elements of `value` in a flatbuffer."""
    assert value.dtype is not None
    if value.dtype == "bfloat16" and not since(layout, "1.0"):
        return "float32"
    if is_shape(value) and not since(layout, "0.90"):
        return "int48"
    return value.dtype


class _Converted(Tensor):
    __slots__ = ("_convert", "_source")

    def __init__(self, source: Tensor, dtype: str, convert: Callable[[Array], Array]) -> None:
        super().__init__(dtype, source.shape)
        self._source = source
        self._convert = convert

    def read(self, start: int, stop: int) -> Array:
        return self._convert(self._source.read(start, stop))


def converted(tensor: Tensor, dtype: str, name: str) -> Tensor:
    """Return `tensor` in another type. Reading an element that would change is an error."""

    def convert(flat: Array) -> Array:
        result = _cast(flat, tensor.dtype, dtype)
        if _cast(result, dtype, tensor.dtype).tobytes() != flat.tobytes():
            raise ModelError(f"the constant {name!r} holds a number that is not a valid {dtype}")
        return result

    return tensor if tensor.dtype == dtype else _Converted(tensor, dtype, convert)


def _cast(flat: Array, old: str, new: str) -> Array:
    """Return carriers of the type `old` as those of `new`, dropping the bits that do not fit."""
    if old == "bfloat16":
        return (flat.astype(np.uint32) << 16).view(np.float32)
    if new == "bfloat16":
        return (flat.view(np.uint32) >> 16).astype(np.uint16)
    if old == "int4":
        flat = (flat << 4).view(np.int8) >> 4
    bits, carrier = dtypes.lookup(new)
    result = flat.astype(carrier)
    return result & np.uint8((1 << bits) - 1) if bits < 8 else result


def reinterpreted(tensor: Tensor, dtype: str) -> Tensor:
    """Return the same bits in another type of their width."""
    return _Converted(tensor, dtype, lambda flat: flat.view(dtypes.lookup(dtype).carrier))


def bytes_needed(value: Value, layout: str) -> int:
    return dtypes.packed_size(stored_dtype(value, layout), math.prod(static_shape(value)))


def static_shape(value: Value) -> list[int]:
    sizes = [size for size in value.shape or () if isinstance(size, int)]
    if value.shape is None or len(sizes) != len(value.shape):
        raise ModelError(f"the shape of {value.name!r} is not fully known")
    return sizes


def from_bytes(data: Tensor, value: Value, layout: str) -> Tensor:
    assert value.dtype is not None
    stored = packing.unpacked(data, stored_dtype(value, layout), static_shape(value))
    return converted(stored, value.dtype, value.name)


def to_bytes(tensor: Tensor, value: Value, layout: str) -> Tensor:
    return packing.packed(converted(tensor, stored_dtype(value, layout), value.name))


def plain(scalar: Any) -> Any:
    """Return a NumPy scalar as the shortest Python number that converts back exactly."""
    return dtypes.shortest(scalar) if isinstance(scalar, np.floating) else scalar.item()
