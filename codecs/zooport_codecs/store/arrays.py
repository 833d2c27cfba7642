"""Reading the arrays of a store."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from zooport_codecs.errors import DamageError
from zooport_codecs.graph import Array, Tensor
from zooport_codecs.storage import Folder
from zooport_codecs.store.chunks import Grid
from zooport_codecs.store.layout import WEIGHTS, ZARR_JSON


def array_key(address: str, name: str = ZARR_JSON) -> str:
    return f"{WEIGHTS}/{address}/{name}"


class StoredTensor(Tensor):
    """An array in a store. A chunk that is missing or damaged is an error, never zeros."""

    __slots__ = ("address", "folder", "grid")

    def __init__(self, folder: Folder, address: str, dtype: str, shape: Sequence[int]) -> None:
        super().__init__(dtype, shape)
        self.folder = folder
        self.address = self._digest = address
        self.grid = Grid(dtype, self.shape)

    def spans(self) -> Iterator[tuple[int, int]]:
        return map(self.grid.span, range(self.grid.count))

    def read(self, start: int, stop: int) -> Array:
        if start >= stop:
            return np.empty(0, self.carrier)
        first, last = self.grid.index_of(start), self.grid.index_of(stop - 1)
        if first == last:
            offset = self.grid.span(first)[0]
            return self.chunk(first)[start - offset : stop - offset]
        flat = np.empty(stop - start, self.carrier)

        def fill(index: int) -> None:
            low, high = self.grid.span(index)
            part = self.chunk(index)[max(0, start - low) : stop - low]
            flat[max(low, start) - start : min(high, stop) - start] = part

        self.folder.map_io(fill, range(first, last + 1))
        return flat

    def chunk(self, index: int) -> Array:
        key = array_key(self.address, self.grid.key(index))
        try:
            return self.grid.decode(index, self.folder.read(key))
        except FileNotFoundError:
            raise DamageError(f"the chunk {self.folder.url_of(key)} is missing") from None
        except ValueError as error:
            raise DamageError(f"the chunk {self.folder.url_of(key)} {error}") from None

    def stored_bytes(self) -> int | None:
        """The compressed size, or None unless a sound `zarr.json` marks the array as complete."""
        return self.grid.stored_bytes(self.folder.read_if_present(array_key(self.address)))

    def verify(self) -> None:
        """Read all of it, and check that it is what its address says."""
        hasher = self.hasher()
        for block in self.blocks():
            hasher.update(block.data)
        if hasher.hexdigest() != self.address:
            raise DamageError(f"the array {self.address} does not hold what its address says")
