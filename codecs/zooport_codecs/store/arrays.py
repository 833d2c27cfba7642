"""Reading the arrays of a store.

An array's name is its tensor's address. A copy, which a writer makes when a late request may delete
the first array, adds a dash and a number.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zooport_codecs.errors import DamageError
from zooport_codecs.graph import Array, Tensor
from zooport_codecs.storage import Folder
from zooport_codecs.store.address_check import AddressCheck, Chunk
from zooport_codecs.store.chunks import Grid
from zooport_codecs.store.layout import WEIGHTS, ZARR_JSON
from zooport_codecs.threads import map_ahead

ARRAY_NAME = re.compile(r"([0-9a-f]{64})(?:-[0-9]+)?")
_REFERENCE = re.compile(f'array: "({ARRAY_NAME.pattern})"'.encode())


def array_folder(name: str) -> str:
    return f"{WEIGHTS}/{name}"


def array_key(name: str, file: str = ZARR_JSON) -> str:
    return f"{WEIGHTS}/{name}/{file}"


def array_names(body: bytes) -> set[str]:
    """Return the arrays that a document refers to. Searching is far quicker than parsing."""
    return {match[1].decode() for match in _REFERENCE.finditer(body)}


def with_addresses(body: bytes) -> bytes:
    """Return `body` as it would be if it referred to no copies of arrays."""
    return _REFERENCE.sub(rb'array: "\2"', body)


class StoredTensor(Tensor):
    """An array in a store. A chunk that is missing or damaged is an error, never zeros.

    Once all of it has been read, in any order and on any threads, it is checked against its
    address. The read that completes it raises if they differ.
    """

    __slots__ = ("_check", "address", "folder", "grid", "name")

    def __init__(self, folder: Folder, name: str, dtype: str, shape: Sequence[int]) -> None:
        super().__init__(dtype, shape)
        match = ARRAY_NAME.fullmatch(name)
        if match is None:
            raise ValueError(f"{name!r} is not an address")
        self.folder, self.name = folder, name
        self.address = self._digest = match[1]
        self.grid = Grid(dtype, self.shape)
        self._check = AddressCheck()

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredTensor, (self.folder, self.name, self.dtype, self.shape)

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

        def fill(index: int) -> Array:
            """Copy a chunk into `flat`. The result keeps it alive until the check has hashed it."""
            low, high = self.grid.span(index)
            chunk = self.fetch(index)
            part = flat[max(low, start) - start : min(high, stop) - start]
            part[:] = chunk.elements[max(0, start - low) : stop - low]
            if part.size == high - low:
                chunk = chunk._replace(elements=part)
            self._check.add(self, index, chunk)
            return chunk.elements

        self.folder.map_io(fill, range(first, last + 1))
        return flat

    def chunk(self, index: int) -> Array:
        """Read one chunk, and add it to the check of the address."""
        chunk = self.fetch(index)
        self._check.add(self, index, chunk)
        return chunk.elements

    def encoded_chunk(self, index: int) -> bytes:
        """Return a chunk's file, after the same checks as `chunk` makes."""
        data = self._file(index)
        self._check.add(self, index, self._decode(index, data))
        return data

    def checked_files(self, ahead: int) -> Iterator[bytes]:
        """Yield the chunks' files in order. The address is checked only with the last one."""
        check = AddressCheck()
        for index, data in enumerate(map_ahead(self._file, range(self.grid.count), ahead)):
            check.add(self, index, self._decode(index, data))
            yield data

    def fetch(self, index: int) -> Chunk:
        """Read one chunk, and check only its own checksum."""
        return self._decode(index, self._file(index))

    def _file(self, index: int) -> bytes:
        try:
            return self.folder.read(self.chunk_key(index))
        except FileNotFoundError:
            raise self._bad_chunk(index, "is missing") from None

    def _decode(self, index: int, data: bytes) -> Chunk:
        is_in_bucket = self.folder.path_of("") is None
        try:
            return Chunk(self.grid.decode(index, data, has_many_readers=is_in_bucket), data[-4:])
        except ValueError as error:
            raise self._bad_chunk(index, str(error)) from None

    def _bad_chunk(self, index: int, fault: str) -> DamageError:
        return DamageError(f"the chunk {self.folder.url_of(self.chunk_key(index))} {fault}")

    def chunk_key(self, index: int) -> str:
        return array_key(self.name, self.grid.key(index))

    def stored_bytes(self) -> int | None:
        """Return the compressed size, or None unless the array has a valid `zarr.json`."""
        return self.grid.stored_bytes(self.folder.read_if_present(array_key(self.name)))

    def has_every_chunk(self) -> bool:
        files = self.folder.children(array_folder(self.name))
        return all(self.grid.key(index) in files for index in range(self.grid.count))

    def verify(self) -> None:
        """Read all of it, and check that it is what its address says."""
        check = AddressCheck()
        for index in range(self.grid.count):
            check.add(self, index, self.fetch(index))
