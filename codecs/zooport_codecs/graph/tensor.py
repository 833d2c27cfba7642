"""Lazy, immutable tensors."""

from __future__ import annotations

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import dtypes

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

BLOCK_BYTES = 4 << 20
MAX_RANK = 64  # NumPy's own limit
MAX_ELEMENTS = 1 << 56  # NumPy refuses much more, even where another axis is empty


class Tensor(ABC):
    """An element type, a shape, and a thread-safe way to read any range of the elements."""

    __slots__ = ("_digest", "dtype", "shape", "size")

    def __init__(self, dtype: str, shape: Iterable[int]) -> None:
        self.dtype = dtype
        self.shape = tuple(map(int, shape))
        if len(self.shape) > MAX_RANK:
            raise ModelError(
                f"a tensor has {len(self.shape)} axes; the limit is {MAX_RANK}",
                kind=ErrorKind.OVER_LIMIT,
            )
        if self.shape and min(self.shape) < 0:
            raise ModelError(f"a tensor has a negative size: {list(self.shape)}")
        self.size = math.prod(self.shape)
        if (self.size or math.prod(filter(None, self.shape))) > MAX_ELEMENTS:
            raise ModelError(
                f"a tensor has impossible sizes; the limit is {MAX_ELEMENTS:,} elements",
                kind=ErrorKind.OVER_LIMIT,
            )
        self._digest: str | None = None

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """Return elements `start` to `stop` in row-major order, as a flat array of carriers."""

    @property
    def carrier(self) -> np.dtype[Any]:
        return dtypes.lookup(self.dtype).carrier

    @property
    def nbytes(self) -> int:
        """The size in bytes of the carrier array, in which a 4-bit element takes a byte."""
        return self.size * self.carrier.itemsize

    @property
    def is_cheap_to_reread(self) -> bool:
        """Whether a `read` costs no more than a copy, from memory or from a local file."""
        return False

    def spans(self) -> Iterator[tuple[int, int]]:
        """Yield consecutive ranges that cover the tensor and are each cheap to `read`."""
        step = BLOCK_BYTES // self.carrier.itemsize
        for start in range(0, self.size, step):
            yield start, min(start + step, self.size)

    def blocks(self) -> Iterator[Array]:
        """Yield all elements, a few megabytes at a time."""
        return (self.read(start, stop) for start, stop in self.spans())

    def numpy(self) -> Array:
        """Return the whole tensor in memory, in its own type. Do not write to it."""
        return self.read(0, self.size).view(dtypes.to_numpy(self.dtype)).reshape(self.shape)

    def tobytes(self) -> bytes:
        return self.read(0, self.size).tobytes()

    def hasher(self) -> hashlib._Hash:
        """Return a hash object that gives `digest` once it is updated with the elements."""
        return hashlib.sha256(f"{self.dtype} {','.join(map(str, self.shape))}\n".encode())

    def digest(self) -> str:
        """Return the hash of the type, shape and bits, which is the tensor's address in a store."""
        if self._digest is None:
            hasher = self.hasher()
            for block in self.blocks():
                hasher.update(block.data)
            self._digest = hasher.hexdigest()
        return self._digest

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype}{list(self.shape)}>"


def canonical(flat: Array, dtype: str) -> Array:
    """Return `flat` with one bit pattern for each value, so that equal tensors hash alike."""
    if dtype == "bool":
        return np.asarray(flat.view(np.uint8) != 0)
    bits = dtypes.lookup(dtype).bits
    return flat & np.uint8((1 << bits) - 1) if bits < 8 else flat


class ArrayTensor(Tensor):
    """A tensor held in memory. With `dtype`, the array's bits are taken to be of that type."""

    __slots__ = ("_flat",)

    def __init__(self, array: Array | np.generic, dtype: str | None = None) -> None:
        array = np.asarray(array)
        if array.dtype.byteorder == ">":
            array = array.astype(array.dtype.newbyteorder("="))
        super().__init__(dtype or dtypes.from_numpy(array.dtype), array.shape)
        if array.itemsize != self.carrier.itemsize:
            raise ValueError(f"an array of {array.dtype} cannot carry {self.dtype}")
        self._flat = canonical(array.ravel().view(self.carrier), self.dtype)
        self._flat.flags.writeable = False

    @classmethod
    def of_bytes(cls, data: bytes | memoryview) -> ArrayTensor:
        return cls(np.frombuffer(data, np.uint8))

    @property
    def is_cheap_to_reread(self) -> bool:
        return True

    def read(self, start: int, stop: int) -> Array:
        return self._flat[start:stop]


class StringTensor(Tensor):
    """A tensor of byte strings, which need not be text. Its carriers are Python objects."""

    __slots__ = ("items",)

    def __init__(self, items: Sequence[bytes], shape: Iterable[int]) -> None:
        super().__init__(dtypes.STRING, shape)
        if len(items) != self.size:
            raise ModelError(f"{len(items)} strings do not fill the shape {list(self.shape)}")
        self.items = tuple(items)

    @property
    def carrier(self) -> np.dtype[Any]:
        return np.dtype(object)

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.items))

    def read(self, start: int, stop: int) -> Array:
        return np.array(self.items[start:stop], dtype=object)

    def numpy(self) -> Array:
        return self.read(0, self.size).reshape(self.shape)

    def tobytes(self) -> bytes:
        """Return every length as an int64, then every string."""
        return np.array(list(map(len, self.items)), "<i8").tobytes() + b"".join(self.items)

    def digest(self) -> str:
        if self._digest is None:
            hasher = self.hasher()
            hasher.update(self.tobytes())
            self._digest = hasher.hexdigest()
        return self._digest
