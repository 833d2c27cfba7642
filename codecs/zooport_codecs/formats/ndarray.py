"""The bytes of a NumPy array, as pickles and `.npy` files hold them."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from zooport_codecs.errors import ModelError
from zooport_codecs.graph import Array, Tensor, derived
from zooport_codecs.graph.tensor import canonical

MAX_NPY_HEADER_BYTES = 2048
_HEADER_READERS = {1: npy.read_array_header_1_0, 2: npy.read_array_header_2_0}


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]
    size: int  # in bytes; the elements follow


def read_npy_header(head: bytes) -> NpyHeader | None:
    """Return the header in the first `MAX_NPY_HEADER_BYTES` of a file, or None if damaged."""
    file = io.BytesIO(head)
    try:
        with warnings.catch_warnings(action="ignore"):
            shape, fortran, dtype = _HEADER_READERS[npy.read_magic(file)[0]](file)
    except Exception:  # the header is a Python literal, and its parser fails in many ways
        return None
    return NpyHeader(shape, fortran, dtype, file.tell())


def npy_header(descr: str, shape: Sequence[int]) -> bytes:
    """Return the `.npy` header for row-major elements of the type `descr`, such as "<f4"."""
    file = io.BytesIO()
    npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": (*shape,)})
    return file.getvalue()


class _Elements(Tensor):
    """Reads the bytes of a uint8 tensor as row-major elements of another type."""

    __slots__ = ("_big_endian", "_data")

    def __init__(self, data: Tensor, dtype: str, shape: Sequence[int], big_endian: bool) -> None:
        super().__init__(dtype, shape)
        if data.size != self.nbytes:
            raise ModelError(f"{data.size:,} bytes do not fill a {dtype} array of {list(shape)}")
        self._data = data
        self._big_endian = big_endian

    @property
    def is_cheap_to_reread(self) -> bool:
        return self._data.is_cheap_to_reread

    def read(self, start: int, stop: int) -> Array:
        width = self.carrier.itemsize
        flat = self._data.read(start * width, stop * width).view(self.carrier)
        return canonical(flat.byteswap() if self._big_endian else flat, self.dtype)


def ndarray_tensor(
    data: Tensor, dtype: str, shape: Sequence[int], *, fortran: bool, big_endian: bool
) -> Tensor:
    """Return the lazy tensor whose bytes are `data`. An element takes whole bytes."""
    if not fortran or 0 in shape:
        return _Elements(data, dtype, shape, big_endian)
    backwards = range(len(shape))[::-1]
    return derived.transposed(_Elements(data, dtype, shape[::-1], big_endian), backwards)
