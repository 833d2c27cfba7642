"""Checking a stored tensor against its address while its chunks are read for another purpose.

A chunk's own checksum cannot tell that it stands in another chunk's place. The address can, but it
is one hash over all chunks in order, and readers fetch them on several threads.
"""

from __future__ import annotations

import hashlib
import threading
import weakref
from typing import NamedTuple, Protocol

from zooport_codecs.errors import DamageError
from zooport_codecs.graph import Array
from zooport_codecs.store.chunks import Grid


class Chunk(NamedTuple):
    elements: Array
    checksum: bytes  # of its file


class ChunkedTensor(Protocol):
    """What the check needs of a stored tensor."""

    name: str
    address: str
    grid: Grid

    def hasher(self) -> hashlib._Hash: ...

    def fetch(self, index: int) -> Chunk: ...


class AddressCheck:
    """A running hash of one tensor, which takes each chunk once all earlier ones have been read.

    It keeps no chunk in memory. One that came early and that its reader has dropped is read again.
    """

    __slots__ = ("_checksums", "_early", "_has_failed", "_hasher", "_lock")

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._hasher: hashlib._Hash | None = None
        self._has_failed = False
        self._checksums: list[bytes] = []  # of the chunks that have been hashed
        self._early: dict[int, tuple[weakref.ref[Array], bytes]] = {}

    def add(self, tensor: ChunkedTensor, index: int, chunk: Chunk) -> None:
        """Take note of a chunk. Raise if all have now been read, and do not give the address.

        From then on every call raises, since nobody may be waiting for the thread that found it.
        """
        with self._lock:
            if self._has_failed:
                raise _mismatch(tensor)
            if index < len(self._checksums):
                if chunk.checksum == self._checksums[index]:
                    return
                # The file has been replaced, so start again with all that had been read.
                self._hash_again(tensor, index, chunk)
            elif index == len(self._checksums):
                self._hash(tensor, chunk)
            else:
                self._early[index] = weakref.ref(chunk.elements), chunk.checksum
            while (following := len(self._checksums)) in self._early:
                reference, checksum = self._early[following]
                elements = reference()
                if elements is None:
                    self._hash(tensor, tensor.fetch(following))
                else:
                    self._hash(tensor, Chunk(elements, checksum))

    def _hash_again(self, tensor: ChunkedTensor, index: int, chunk: Chunk) -> None:
        count = len(self._checksums)
        self._checksums = []
        for other in range(count):
            self._hash(tensor, chunk if other == index else tensor.fetch(other))

    def _hash(self, tensor: ChunkedTensor, chunk: Chunk) -> None:
        if self._hasher is None or not self._checksums:
            self._hasher = tensor.hasher()
        self._hasher.update(chunk.elements.data)
        self._early.pop(len(self._checksums), None)
        self._checksums.append(chunk.checksum)
        if len(self._checksums) == tensor.grid.count and self._hasher.hexdigest() != tensor.address:
            self._has_failed = True
            raise _mismatch(tensor)


def _mismatch(tensor: ChunkedTensor) -> DamageError:
    return DamageError(f"the array {tensor.name} does not hold what its address says")
