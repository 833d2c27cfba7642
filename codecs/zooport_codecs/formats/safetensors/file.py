"""One safetensors file as a graph whose constants are in the order of their bytes."""

from __future__ import annotations

import math
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.safetensors import json_layout
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.graph import Graph, Value, dtypes, packing
from zooport_codecs.graph.tensor import MAX_RANK

_DTYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F4": "float4_e2m1fn",
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_METADATA = "__metadata__"
_FIELDS = ("dtype", "shape", "data_offsets")
_PREFIX = 8  # bytes that hold the header's length, which is padded to a multiple of the same


def decode(file: SourceFile, name: str = "") -> Graph:
    """Return the graph of one file, with a record of its header's layout if that is unusual."""
    length = int.from_bytes(file.read(0, _PREFIX), "little")
    if length > json_layout.MAX_JSON_BYTES:
        raise ModelError(
            f"{file.name} claims a header of {length:,} bytes; "
            f"the limit is {json_layout.MAX_JSON_BYTES:,}",
            kind=ErrorKind.OVER_LIMIT,
        )
    text = file.read(_PREFIX, length)
    header = json_layout.parse(text, f"the header of {file.name}")
    graph = Graph(name, {"metadata": header[_METADATA]} if _METADATA in header else {})
    entries = {key: _checked(key, entry) for key, entry in header.items() if key != _METADATA}
    start, end = _PREFIX + length, 0
    for key, entry in sorted(entries.items(), key=lambda pair: pair[1]["data_offsets"]):
        if entry["data_offsets"][0] != end:
            raise ModelError(f"the tensor {key!r} does not start where the one before it ends")
        value = graph.declare(_value(key, entry, file, start + end))
        value.extras = {field: item for field, item in entry.items() if field not in _FIELDS}
        end = entry["data_offsets"][1]
    if start + end != file.size:
        raise ModelError(f"{file.name} has {file.size - start - end:,} bytes after its last tensor")
    rebuilt = _header(graph)
    if text != _padded(json_layout.dump(rebuilt)):
        graph.extras["spelling"] = json_layout.describe(text, rebuilt)
    return graph


def _value(name: str, entry: dict[str, Any], file: SourceFile, offset: int) -> Value:
    dtype, shape = _DTYPES[entry["dtype"]], entry["shape"]
    if dtype == "bool":
        raw = file.tensor("uint8", shape, offset)
        if any(block.max() > 1 for block in raw.blocks()):  # a bool tensor would make these 1
            return Value(name, dtype, shape, const=raw)
    return Value.constant(name, file.tensor(dtype, shape, offset))


def _checked(name: str, entry: Any) -> dict[str, Any]:
    """Return a tensor's entry in the header, or raise if it is not valid."""

    def fault(what: str, kind: ErrorKind | None = None) -> ModelError:
        return ModelError(f"the tensor {name!r} {what}", kind=kind)

    if not isinstance(entry, dict) or any(field not in entry for field in _FIELDS):
        raise fault("needs a dtype, a shape and data_offsets")
    code, shape, offsets = (entry[field] for field in _FIELDS)
    if not isinstance(code, str) or code not in _DTYPES:
        raise fault(f"has the unknown dtype {code!r}", kind=ErrorKind.UNKNOWN_VERSION)
    if not _are_sizes(shape) or len(shape) > MAX_RANK:
        kind = ErrorKind.OVER_LIMIT if _are_sizes(shape) else ErrorKind.BAD_FILE
        raise fault(f"needs a shape of up to {MAX_RANK} possible sizes", kind)
    if not _are_sizes(offsets) or len(offsets) != 2:
        raise fault("needs two data_offsets")
    if math.prod(shape) * dtypes.lookup(_DTYPES[code]).bits != 8 * (offsets[1] - offsets[0]):
        raise fault(f"is {code}{shape}, which does not fill the bytes {offsets}")
    return entry


def _are_sizes(items: Any) -> bool:
    return type(items) is list and all(type(x) is int and 0 <= x < 1 << 64 for x in items)


def _header(graph: Graph) -> dict[str, Any]:
    """Return the header of the graph's file, as data."""
    header = {_METADATA: graph.extras["metadata"]} if "metadata" in graph.extras else {}
    end = 0
    for value in graph.declared:
        tensor = value.const
        if tensor is None or tensor.dtype not in _CODES or value.name in header:
            raise ModelError(f"a safetensors file cannot hold {value!r}")
        start, end = end, end + dtypes.packed_size(tensor.dtype, tensor.size)
        is_raw_bool = (value.dtype, tensor.dtype) == ("bool", "uint8")
        header[value.name] = {
            "dtype": "BOOL" if is_raw_bool else _CODES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [start, end],
            **value.extras,
        }
    return header


def _padded(text: bytes) -> bytes:
    return text + b" " * (-len(text) % _PREFIX)


def encode(graph: Graph) -> list[Piece]:
    if "spelling" in graph.extras:
        text = json_layout.restore(_header(graph), graph.extras["spelling"])
    else:
        text = _padded(json_layout.dump(_header(graph)))
    tensors = [packing.packed(value.const) for value in graph.declared if value.const is not None]
    return [len(text).to_bytes(_PREFIX, "little") + text, *tensors]
