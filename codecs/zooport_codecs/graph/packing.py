"""Converting between carrier arrays and the packed bit streams in which files hold narrow types.

The first element takes the lowest bits, except for `uint1`, which starts at the highest.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import numpy as np

from zooport_codecs.errors import ModelError
from zooport_codecs.graph import dtypes
from zooport_codecs.graph.tensor import Array, Tensor, canonical

_GROUP = 8  # this many elements of any width end on a byte boundary


def _bit_order(bits: int) -> Literal["big", "little"]:
    return "big" if bits == 1 else "little"


def _unpack(data: Array, bits: int, count: int) -> Array:
    if bits == 48:
        wide = np.zeros((count, 8), np.uint8)
        wide[:, 2:] = data.reshape(count, 6)
        return np.asarray(wide.view("<i8").ravel() >> 16)
    if bits == 4:
        return np.stack([data & 15, data >> 4], axis=1).ravel()[:count]
    stream = np.unpackbits(data, count=count * bits, bitorder=_bit_order(bits))
    return np.packbits(stream.reshape(count, bits), axis=1, bitorder="little").ravel()


def _pack(flat: Array, bits: int) -> Array:
    if bits == 48:
        return flat.view(np.uint8).reshape(-1, 8)[:, :6].ravel()
    if bits == 4:
        data: Array = flat[::2].copy()
        data[: flat.size // 2] |= flat[1::2] << 4
        return data
    stream = np.unpackbits(flat[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(stream.ravel(), bitorder=_bit_order(bits))


class _Unpacked(Tensor):
    __slots__ = ("_data",)

    def __init__(self, data: Tensor, dtype: str, shape: Iterable[int]) -> None:
        super().__init__(dtype, shape)
        needed = dtypes.packed_size(dtype, self.size)
        if data.size != needed:
            raise ModelError(
                f"{dtype}{list(self.shape)} takes {needed} bytes, but there are {data.size}"
            )
        self._data = data

    @property
    def is_cheap_to_reread(self) -> bool:
        return self._data.is_cheap_to_reread

    def read(self, start: int, stop: int) -> Array:
        bits, carrier = dtypes.lookup(self.dtype)
        if bits == carrier.itemsize * 8:
            data = self._data.read(start * carrier.itemsize, stop * carrier.itemsize)
            return canonical(data.view(carrier), self.dtype)
        first = start - start % _GROUP
        data = self._data.read(first * bits // 8, dtypes.packed_size(self.dtype, stop))
        return _unpack(data, bits, stop - first)[start - first :]


class _Packed(Tensor):
    __slots__ = ("_source",)

    def __init__(self, source: Tensor) -> None:
        super().__init__("uint8", [dtypes.packed_size(source.dtype, source.size)])
        self._source = source

    def read(self, start: int, stop: int) -> Array:
        bits = dtypes.lookup(self._source.dtype).bits  # also the bytes in a group
        first, last = start // bits, -(-stop // bits)
        flat = self._source.read(first * _GROUP, min(last * _GROUP, self._source.size))
        return _pack(flat, bits)[start - first * bits : stop - first * bits]


def unpacked(data: Tensor, dtype: str, shape: Iterable[int]) -> Tensor:
    """Return the tensor whose packed little-endian bytes are the uint8 tensor `data`."""
    return _Unpacked(data, dtype, shape)


def packed(tensor: Tensor) -> Tensor:
    """Return a tensor that holds the bytes of `tensor` as a file stores them, without gaps."""
    bits, carrier = dtypes.lookup(tensor.dtype)
    return tensor if bits == carrier.itemsize * 8 else _Packed(tensor)


def raw_bytes_of(tensor: Tensor) -> Tensor | None:
    """Return the uint8 tensor that `tensor` was `unpacked` from, if it was."""
    return tensor._data if isinstance(tensor, _Unpacked) else None
