"""Element types, named as in NumPy and ml_dtypes.

Each type has a *carrier*: the plain NumPy type that holds its bits, one element to an item, with
unused high bits zero. Tensors move and are stored as carriers, so that nothing on the way needs to
understand bfloat16 or int4.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from zooport_codecs.errors import ModelError

STRING = "string"


class DType(NamedTuple):
    bits: int
    carrier: np.dtype[Any]


NATIVE = (
    "bool",
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
_ML_DTYPES = {
    "bfloat16": 16,
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz", "float8_e8m0fnu"), 8),
    **dict.fromkeys(("float8_e5m2", "float8_e5m2fnuz"), 8),
    **dict.fromkeys(("float6_e2m3fn", "float6_e3m2fn"), 6),
    **dict.fromkeys(("float4_e2m1fn", "int4", "uint4"), 4),
    **dict.fromkeys(("int2", "uint2"), 2),
}
DTYPES: dict[str, DType] = {
    **{name: DType(np.dtype(name).itemsize * 8, np.dtype(name)) for name in NATIVE},
    **{name: DType(bits, np.dtype(f"u{-(-bits // 8)}")) for name, bits in _ML_DTYPES.items()},
    # NumPy cannot name these, so users get the carrier.
    "uint1": DType(1, np.dtype("uint8")),
    "nf4": DType(4, np.dtype("uint8")),
    "int48": DType(48, np.dtype("int64")),
}
_NAMES = {np.dtype(name): name for name in NATIVE}


def lookup(name: str) -> DType:
    try:
        return DTYPES[name]
    except KeyError:
        raise ModelError(f"unknown element type {name!r}") from None


def to_numpy(name: str) -> np.dtype[Any]:
    """Return the NumPy type in which to compute with elements of the type `name`."""
    if name in _ML_DTYPES:
        import ml_dtypes  # takes most of a second

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return lookup(name).carrier


def from_numpy(dtype: np.dtype[Any]) -> str:
    return _NAMES.get(dtype) or dtype.name  # `.name` is slow enough to show in profiles


def is_float(name: str | None) -> bool:
    return name is not None and name.startswith(("float", "bfloat"))


def shortest(value: np.floating[Any]) -> float:
    """Return the double with the fewest digits that still rounds to `value` in its own type."""
    short = float(str(value))
    return short if type(value)(short) == value else float(value)


def packed_size(name: str, count: int) -> int:
    """Return the number of bytes that `count` elements take with no gaps between them."""
    return -(-count * lookup(name).bits // 8)
