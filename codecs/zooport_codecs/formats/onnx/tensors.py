"""Converting between TensorProto and Tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.onnx import wire
from zooport_codecs.formats.onnx.protos import TensorProto
from zooport_codecs.graph import ArrayTensor, StringTensor, Tensor, derived, dtypes, packing

DTYPES = dict(
    enumerate(
        [
            *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
            *("float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
            *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
            *("uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2"),
            *("float6_e2m3fn", "float6_e3m2fn"),
        ],
        start=1,
    )
)
CODES = {name: code for code, name in DTYPES.items()}

# The fields that say what a tensor is and where its elements are; the others describe it.
CONTENT_FIELDS = frozenset(
    {"dims", "data_type", "raw_data", "external_data", "data_location", "string_data"}
    | {"float_data", "double_data", "int32_data", "int64_data", "uint64_data"}
)
_TYPED_FIELDS = {
    **dict.fromkeys(("float32", "complex64"), "float_data"),
    **dict.fromkeys(("float64", "complex128"), "double_data"),
    **dict.fromkeys(("uint32", "uint64"), "uint64_data"),
    "int64": "int64_data",
}


def dtype_of(proto: TensorProto) -> str:
    if proto.data_type not in DTYPES:
        raise ModelError(
            f"its element type, {proto.data_type}, is unknown", kind=ErrorKind.UNKNOWN_VERSION
        )
    return DTYPES[proto.data_type]


def typed_field(dtype: str) -> str:
    """Return the field that holds elements of `dtype` when `raw_data` does not."""
    return _TYPED_FIELDS.get(dtype, "int32_data")


def read_embedded(proto: TensorProto, dtype: str, shape: Sequence[int]) -> Tensor:
    """Return the tensor whose elements are in `proto` itself."""
    if dtype == dtypes.STRING:
        return StringTensor(list(proto.string_data), shape)
    field = typed_field(dtype)
    # Some writers leave an empty `raw_data` beside the field that holds the elements.
    if proto.raw_data or (proto.HasField("raw_data") and (0 in shape or not getattr(proto, field))):
        return packing.unpacked(ArrayTensor.of_bytes(proto.raw_data), dtype, shape)
    if field in ("float_data", "double_data"):
        return packing.unpacked(ArrayTensor.of_bytes(_payload(proto, field)), dtype, shape)
    numbers = np.array(getattr(proto, field), np.uint64 if field == "uint64_data" else np.int64)
    bits, carrier = dtypes.lookup(dtype)
    if bits in (2, 4):  # each number holds a packed byte
        return packing.unpacked(ArrayTensor(numbers.astype(np.uint8)), dtype, shape)
    if numbers.size != math.prod(shape) or min(shape, default=0) < 0:
        raise ModelError(f"{numbers.size} elements do not fill the shape {list(shape)}")
    if dtype == "bool":
        numbers = numbers != 0
    return derived.reshaped(ArrayTensor(numbers.astype(f"u{carrier.itemsize}"), dtype), shape)


def _payload(proto: TensorProto, field: str) -> bytes:
    """Return a packed field's bytes. Reading its numbers would change signalling NaNs."""
    data, number = proto.SerializeToString(), TensorProto.DESCRIPTOR.fields_by_name[field].number
    found = wire.Reader.of(data).fields(0, len(data))
    return b"".join(data[item.start : item.stop] for item in found if item.number == number)


def write_embedded(proto: TensorProto, tensor: Tensor) -> None:
    if isinstance(tensor, StringTensor):
        proto.string_data.extend(tensor.items)
    else:
        proto.raw_data = packing.packed(tensor).tobytes()


def point_to(proto: TensorProto, location: str, **more: int) -> None:
    """Make `proto` refer to external data."""
    del proto.external_data[:]
    proto.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **more}.items():
        proto.external_data.add(key=key, value=str(value))
