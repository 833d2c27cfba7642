"""The .npy files that hold the constants of 0.21 and early 0.22."""

from __future__ import annotations

import math
import posixpath

import numpy as np

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.ndarray import (
    MAX_NPY_HEADER_BYTES,
    ndarray_tensor,
    npy_header,
    read_npy_header,
)
from zooport_codecs.formats.source import SourceFile, contained
from zooport_codecs.formats.tosa.types import converted, static_shape
from zooport_codecs.formats.tosa.versions import since
from zooport_codecs.graph import Net, Tensor, Value, derived, dtypes

_SAVED_AS = {**dict.fromkeys(("int4", "int8", "uint8", "int16"), "int32"), "int48": "int64"}


def load(file: SourceFile, value: Value) -> Tensor:
    """Return the constant `value` from its file, narrowed to its type."""
    if (header := read_npy_header(file.head(MAX_NPY_HEADER_BYTES))) is None:
        raise ModelError(f"{file.name} is not a .npy file, or its header is damaged")
    saved_shape, is_fortran, saved, start = header
    shape = static_shape(value)
    assert value.dtype is not None
    usual = np.dtype(_SAVED_AS.get(value.dtype, value.dtype))
    is_integer = usual.kind == "i" and saved.kind in "iu" and saved.isnative and saved != np.uint64
    is_compatible = saved == usual or is_integer
    if not is_compatible or math.prod(saved_shape) != math.prod(shape):
        raise ModelError(
            f"{file.name} holds {saved}{list(saved_shape)}, "
            f"but {value.name!r} is {value.dtype}{shape}"
        )
    data = file.span(start, math.prod(shape) * saved.itemsize)
    dtype = dtypes.from_numpy(saved)
    tensor = ndarray_tensor(data, dtype, saved_shape, fortran=is_fortran, big_endian=False)
    if saved != usual:  # by way of a type that holds both, so that a change of sign is noticed
        tensor = converted(tensor, "int64", value.name)
    return converted(derived.reshaped(tensor, shape), value.dtype, value.name)


def save(tensor: Tensor, name: str) -> list[Piece]:
    saved = converted(tensor, _SAVED_AS.get(tensor.dtype, tensor.dtype), name)
    return [npy_header(saved.carrier.str, saved.shape), saved]


def file_names(net: Net, main: str) -> dict[Value, str]:
    """Return the file of each constant. Those that passes made are named after the main file."""
    if since(net.extras["layouts"][0], "0.22-inline"):
        return {}
    constants = [value for graph in net.walk() for value in graph.declared if value.const]
    return {
        value: contained(value.extras.get("npy", f"{posixpath.basename(main)}.{index}.npy"))
        for index, value in enumerate(constants)
    }
