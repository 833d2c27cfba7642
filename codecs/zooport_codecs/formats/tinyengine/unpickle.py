"""Reading a pickle of `{name: ndarray}`, without running it or loading its arrays."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.containers.pickles import (
    Call,
    DamagedPickleError,
    Dict,
    Global,
    read_pickle,
)
from zooport_codecs.formats.ndarray import ndarray_tensor
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.graph import Tensor, dtypes

MAX_SHARING = 100  # arrays may share bytes, but not add up to more than this many times the file

_GLOBALS = {
    "numpy.ndarray",
    "numpy.dtype",
    *(f"numpy.{core}.multiarray._reconstruct" for core in ("core", "_core")),
    *(f"numpy.{core}.numeric._frombuffer" for core in ("core", "_core")),
}


@dataclass
class Params:
    arrays: dict[str, Tensor]
    protocol: int
    core: str  # NumPy 1 has `numpy.core`, and cannot load what names NumPy 2's `numpy._core`


def read_params(file: SourceFile) -> Params:
    file.refuse_pointer()
    try:
        return _read(file)
    except DamagedPickleError:
        raise ModelError(f"{file.name} is a damaged pickle") from None
    except ModelError as error:
        message = f"{file.name} is not a pickle of NumPy arrays: {error}"
        raise ModelError(message, kind=error.kind) from None


def _read(file: SourceFile) -> Params:
    if file.head(2) == b"PK":
        raise ModelError("it is a zip archive, such as `torch.save` writes")
    pickle = read_pickle(file.span(0, file.size), is_allowed=lambda name: name in _GLOBALS)
    if not isinstance(pickle.content, Dict):
        raise ModelError("it does not hold a dict")
    if not all(isinstance(name, str) for name, _ in pickle.content.items):
        raise ModelError("its keys are not all names")
    arrays = {name: _array(name, call) for name, call in pickle.content.items}
    if sum(array.nbytes for array in arrays.values()) > MAX_SHARING * file.size:
        message = f"its arrays add up to more than {MAX_SHARING} times its size"
        raise ModelError(message, kind=ErrorKind.OVER_LIMIT)
    is_numpy_2 = any("._core." in name for name in pickle.globals)
    return Params(arrays, pickle.protocol, "_core" if is_numpy_2 else "core")


def _array(name: str, call: Any) -> Tensor:
    match call:
        case Call(Global(_, "_reconstruct"), _, (1, tuple(shape), dtype, bool(fortran), data)):
            pass
        case Call(Global(_, "_frombuffer"), (data, dtype, tuple(shape), "C" | "F" as order)):
            fortran = order == "F"
        case _:
            raise ModelError(f"{name!r} is not an array of numbers")
    match dtype, data:
        case Call(Global(_, "dtype"), (str(code), *_), (3, str(byte_order), *_)), Tensor():
            element = _element_type(name, code)
        case _:
            raise ModelError(f"{name!r} is not an array of numbers")
    if not all(type(size) is int for size in shape):
        raise ModelError(f"the shape of {name!r} is damaged")
    return ndarray_tensor(data, element, shape, fortran=fortran, big_endian=byte_order == ">")


def _element_type(name: str, code: str) -> str:
    if not re.fullmatch(r"b1|[iu][1248]|f[248]|c8|c16", code):
        raise ModelError(f"{name!r} has the element type {code[:20]!r}")
    return dtypes.from_numpy(np.dtype(code))
