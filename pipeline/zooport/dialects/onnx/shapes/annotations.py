"""The shapes that a file declares for its values."""

from __future__ import annotations

from collections.abc import Collection

from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.sizes import Size, Sizes, Symbol
from zooport_codecs.graph import Dim, Value

_PLACEHOLDERS = frozenset({"none", "null", "unk", "unknown", "dynamic", "dyn", "any"})


def input_shape(value: Value) -> Sizes | None:
    """What an input promises. Sizes with one name are equal, and those without one never."""
    return None if value.shape is None else tuple(map(_size, value.shape))


def _size(dim: Dim) -> Size:
    if isinstance(dim, int) and dim >= 0:
        return dim
    if isinstance(dim, str) and any(map(str.isalpha, dim)) and dim.lower() not in _PLACEHOLDERS:
        return sizes.named(dim)
    return sizes.unknown()


def is_stale(value: Value, shape: Sizes, free: Collection[Symbol]) -> bool:
    """Whether the annotation of `value` contradicts `shape`, for some choice of `free` sizes."""
    if value.shape is None or value.shape == shape:
        return False
    return len(value.shape) != len(shape) or any(
        isinstance(dim, int)
        and dim >= 0
        and dim != size
        and all(s in free for s in sizes.symbols(size))
        for dim, size in zip(value.shape, shape, strict=True)
    )
