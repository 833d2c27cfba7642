"""The IR's notation for element types, shapes, numbers and tensor names."""

from __future__ import annotations

import re
from collections.abc import Iterable

from zooport_codecs.errors import ModelError
from zooport_codecs.graph import Dim, Shape

# The graph's name, then `element_type`, then a port's `precision`.
_TYPES: list[tuple[str | None, str, str]] = [
    (None, "dynamic", "UNSPECIFIED"),
    ("bool", "boolean", "BOOL"),
    ("uint1", "u1", "BIN"),
    *((f"float{bits}", f"f{bits}", f"FP{bits}") for bits in (16, 32, 64)),
    *((f"int{bits}", f"i{bits}", f"I{bits}") for bits in (4, 8, 16, 32, 64)),
    *((f"uint{bits}", f"u{bits}", f"U{bits}") for bits in (2, 3, 4, 6, 8, 16, 32, 64)),
    ("bfloat16", "bf16", "BF16"),
    ("float8_e4m3fn", "f8e4m3", "F8E4M3"),
    ("float8_e5m2", "f8e5m2", "F8E5M2"),
    ("float8_e8m0fnu", "f8e8m0", "F8E8M0"),
    ("float4_e2m1fn", "f4e2m1", "F4E2M1"),
    ("nf4", "nf4", "NF4"),
    ("string", "string", "STRING"),
]
_DTYPES = {name: dtype for dtype, *names in _TYPES for name in names} | {"undefined": None}
_ELEMENT_TYPES = {dtype: name for dtype, name, _ in _TYPES}
_PRECISIONS = {dtype: name for dtype, _, name in _TYPES}

_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,19}\s*")
_BOUNDS = re.compile(r"\s*(?:\?|-1|[0-9]{0,19}\.\.[0-9]{0,19})\s*")


def dtype_of(name: str) -> str | None:
    """Return the graph's name for an element type or a precision. An unknown one is kept."""
    return _DTYPES.get(name, name)


def element_type(dtype: str | None) -> str:
    return _ELEMENT_TYPES.get(dtype, dtype or "")


def precision(dtype: str | None) -> str:
    return _PRECISIONS.get(dtype, dtype or "")


def integer(text: str, what: str) -> int:
    if not _INTEGER.fullmatch(text):
        raise ModelError(f"{what} is {text[:40]!r}, which is not a whole number")
    return int(text)


def integers(text: str, what: str) -> list[int]:
    return [integer(item, what) for item in text.split(",")] if text.strip() else []


def parse_dim(text: str) -> Dim:
    if _BOUNDS.fullmatch(text):
        return None
    size = integer(text, "a dimension")
    if size < 0:
        raise ModelError(f"a dimension is {size}")
    return size


def parse_shape(text: str) -> Shape | None:
    """Return the shape in a `shape` attribute. A bounded size counts as unknown."""
    text = text.strip().removeprefix("[").removesuffix("]")
    if text == "...":
        return None
    return tuple(map(parse_dim, text.split(","))) if text else ()


def shape_text(shape: Shape | None, comma: str) -> str:
    if shape is None:
        return "..."
    return comma.join(str(dim) if isinstance(dim, int) else "?" for dim in shape)


def dim_texts(shape: Shape | None) -> list[str]:
    return [str(dim) if isinstance(dim, int) else "-1" for dim in shape or ()]


def split_names(text: str) -> list[str]:
    return [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text)]


def join_names(names: Iterable[str]) -> str:
    return ",".join(name.replace(",", "\\,") for name in names)
