"""The .npy files that hold the constants of 0.21 and early 0.22."""

from __future__ import annotations

import io
import math
import posixpath
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.ndarray import ndarray_tensor
from zooport_codecs.formats.source import Source, contained
from zooport_codecs.formats.tosa.types import converted, static_shape
from zooport_codecs.formats.tosa.versions import since
from zooport_codecs.graph import Net, Tensor, Value, derived, dtypes

MAX_HEADER_BYTES = 10_000

_HEADER_READERS = {1: npy_format.read_array_header_1_0, 2: npy_format.read_array_header_2_0}
_SAVED_AS = {**dict.fromkeys(("int4", "int8", "uint8", "int16"), "int32"), "int48": "int64"}


def load(source: Source, value: Value) -> Tensor:
    """The constant in the file that `value` names, narrowed to its type."""
    file, shape = source.open(value.extras["npy"]), static_shape(value)
    header = io.BytesIO(file.head(MAX_HEADER_BYTES))
    try:
        read_header = _HEADER_READERS[npy_format.read_magic(header)[0]]
        saved_shape, is_fortran, saved = read_header(header)
    except (KeyError, ValueError, TypeError, SyntaxError, TokenError, RecursionError):
        raise ModelError(f"{file.name} is not a .npy file, or its header is damaged") from None
    assert value.dtype is not None
    usual = np.dtype(_SAVED_AS.get(value.dtype, value.dtype))
    is_integer = usual.kind == "i" and saved.kind in "iu" and saved.isnative and saved != np.uint64
    is_compatible = saved == usual or is_integer
    if not is_compatible or math.prod(saved_shape) != math.prod(shape):
        raise ModelError(
            f"{file.name} holds {saved}{list(saved_shape)}, "
            f"but {value.name!r} is {value.dtype}{shape}"
        )
    data = file.span(header.tell(), math.prod(shape) * saved.itemsize)
    dtype = dtypes.from_numpy(saved)
    tensor = ndarray_tensor(data, dtype, saved_shape, fortran=is_fortran, big_endian=False)
    if saved != usual:  # by way of a type that holds both, so that a change of sign is noticed
        tensor = converted(tensor, "int64", value.name)
    return converted(derived.reshaped(tensor, shape), value.dtype, value.name)


def save(tensor: Tensor, name: str) -> list[Piece]:
    saved = converted(tensor, _SAVED_AS.get(tensor.dtype, tensor.dtype), name)
    header = io.BytesIO()
    fields = {"descr": saved.carrier.str, "fortran_order": False, "shape": saved.shape}
    npy_format.write_array_header_1_0(header, fields)
    return [header.getvalue(), saved]


def file_names(net: Net, main: str) -> dict[Value, str]:
    """The file of each constant; those that passes made are named after the main file."""
    if since(net.extras["layouts"][0], "0.22-inline"):
        return {}
    constants = [value for graph in net.walk() for value in graph.declared if value.const]
    return {
        value: contained(value.extras.get("npy", f"{posixpath.basename(main)}.{index}.npy"))
        for index, value in enumerate(constants)
    }
