"""Making sure that the bytes written under an address are the bytes that gave it."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple

import google_crc32c
import numpy as np

from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.formats.source import FileSpan
from zooport_codecs.graph import Array, Tensor, packing
from zooport_codecs.store.chunks import Grid
from zooport_codecs.store.layout import CHUNK_BYTES
from zooport_codecs.threads import Budget, map_ahead

HOLD_BYTES = 64 << 20  # a larger tensor waits on the local disk between hashing and writing
REREAD_BYTES = 16 << 20  # a larger one that is cheap to read twice leaves the memory to others
SPOOL_BYTES = 256 << 20  # the disk that waiting tensors share; a larger remote one is fetched twice
_CHUNKS_AT_ONCE = 4  # of one remote tensor


class Snapshot(NamedTuple):
    """A tensor's address, and the chunks that gave it."""

    address: str
    chunk: Callable[[int], Array]  # by index, from any thread


class Snapshots:
    """A source of snapshots, which bounds the memory and the disk that they take together."""

    def __init__(self) -> None:
        self._memory = Budget(HOLD_BYTES + _CHUNKS_AT_ONCE * CHUNK_BYTES)
        self._disk = Budget(SPOOL_BYTES)

    def take(self, tensor: Tensor, grid: Grid) -> AbstractContextManager[Snapshot]:
        """Hash `tensor`, and keep its chunks in memory or on disk, or read them again."""
        if tensor.is_cheap_to_reread and tensor.nbytes > REREAD_BYTES:
            return self._reread(tensor, grid)
        if tensor.nbytes <= HOLD_BYTES:
            return self._held(tensor, grid)
        if tensor.nbytes > SPOOL_BYTES and _is_remote(tensor):
            return self._reread(tensor, grid)
        # A computed tensor need not come out the same twice, so even a huge one is spooled, alone.
        return self._spooled(tensor, grid)

    @contextmanager
    def _held(self, tensor: Tensor, grid: Grid) -> Iterator[Snapshot]:
        held: list[Array] = []
        with self._memory.hold(tensor.nbytes):
            yield Snapshot(_hash(tensor, grid, held.append), held.__getitem__)
            held.clear()

    @contextmanager
    def _reread(self, tensor: Tensor, grid: Grid) -> Iterator[Snapshot]:
        checksums: list[int] = []

        def again(index: int) -> Array:
            flat = _read(tensor, grid, index)
            if _checksum(flat) != checksums[index]:
                raise ZooportError(
                    "its weights changed while they were being read", kind=ErrorKind.SOURCE_CHANGED
                )
            return flat

        with self._memory.hold(_chunks_at_once(tensor) * CHUNK_BYTES):
            address = _hash(tensor, grid, lambda flat: checksums.append(_checksum(flat)))
            yield Snapshot(address, again)

    @contextmanager
    def _spooled(self, tensor: Tensor, grid: Grid) -> Iterator[Snapshot]:
        lock = threading.Lock()
        with (
            self._disk.hold(tensor.nbytes),
            self._memory.hold(_CHUNKS_AT_ONCE * CHUNK_BYTES),
            tempfile.TemporaryFile() as spool,
        ):

            def unspool(index: int) -> Array:
                start, stop = (edge * grid.carrier.itemsize for edge in grid.span(index))
                with lock:
                    spool.seek(start)
                    return np.frombuffer(spool.read(stop - start), grid.carrier)

            yield Snapshot(_hash(tensor, grid, lambda flat: spool.write(flat.data)), unspool)


def _is_remote(tensor: Tensor) -> bool:
    """Return whether the tensor is a range of a source file that is not on this machine."""
    data = packing.raw_bytes_of(tensor)
    return isinstance(data, FileSpan) and not data.file.is_local


def _chunks_at_once(tensor: Tensor) -> int:
    return _CHUNKS_AT_ONCE if _is_remote(tensor) else 1


def _read(tensor: Tensor, grid: Grid, index: int) -> Array:
    return np.ascontiguousarray(tensor.read(*grid.span(index)))


def _checksum(flat: Array) -> int:
    return int(google_crc32c.value(flat.view(np.uint8)))


def _hash(tensor: Tensor, grid: Grid, keep: Callable[[Array], object]) -> str:
    """Return the tensor's address, and pass each chunk to `keep`."""
    hasher = tensor.hasher()
    read = partial(_read, tensor, grid)
    for flat in map_ahead(read, range(grid.count), _chunks_at_once(tensor)):
        hasher.update(flat.data)
        keep(flat)
    return hasher.hexdigest()
