"""The bytes of a NumPy array, as pickles and `.npy` files hold them."""

from __future__ import annotations

from collections.abc import Sequence

from zooport_codecs.errors import ModelError
from zooport_codecs.graph import Array, Tensor, derived
from zooport_codecs.graph.tensor import canonical


class _Elements(Tensor):
    __slots__ = ("_big_endian", "_data")

    def __init__(self, data: Tensor, dtype: str, shape: Sequence[int], big_endian: bool) -> None:
        super().__init__(dtype, shape)
        if data.size != self.nbytes:
            raise ModelError(f"{data.size:,} bytes do not fill a {dtype} array of {list(shape)}")
        self._data = data
        self._big_endian = big_endian

    def read(self, start: int, stop: int) -> Array:
        width = self.carrier.itemsize
        flat = self._data.read(start * width, stop * width).view(self.carrier)
        return canonical(flat.byteswap() if self._big_endian else flat, self.dtype)


def ndarray_tensor(
    data: Tensor, dtype: str, shape: Sequence[int], *, fortran: bool, big_endian: bool
) -> Tensor:
    """The lazy tensor that the uint8 tensor `data` spells, in whole bytes to an element."""
    if not fortran or 0 in shape:
        return _Elements(data, dtype, shape, big_endian)
    backwards = range(len(shape))[::-1]
    return derived.transposed(_Elements(data, dtype, shape[::-1], big_endian), backwards)
