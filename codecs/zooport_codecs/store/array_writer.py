"""Writing arrays: each distinct tensor once, from the very bytes that gave its address."""

from __future__ import annotations

import json
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

from zooport_codecs.errors import DamageError
from zooport_codecs.graph import Array, Tensor
from zooport_codecs.storage import Folder
from zooport_codecs.store.arrays import StoredTensor, array_key
from zooport_codecs.store.chunks import Grid
from zooport_codecs.store.layout import CHUNK_BYTES
from zooport_codecs.threads import Budget, Crew

HOLD_BYTES = 64 << 20  # a larger tensor waits on the local disk between hashing and writing
_SPOOLING_BYTES = 4 * CHUNK_BYTES


class ArrayWriter:
    """Writes the arrays of one model. Until `commit`, no reader or writer takes them as there."""

    def __init__(self, folder: Folder, threads: int = 2, recheck: bool = False) -> None:
        self._folder = folder
        self._threads = max(threads, folder.concurrency)
        self._recheck = recheck  # read the arrays that are there already, and rewrite bad ones
        self._memory = Budget(HOLD_BYTES + _SPOOLING_BYTES)
        self._lock = threading.Lock()
        self._addresses: dict[Tensor, str] = {}
        self._sizes: dict[str, int] = {}
        self._new: dict[str, Grid] = {}

    @property
    def stored_bytes(self) -> int:
        return sum(self._sizes.values())

    @property
    def written_bytes(self) -> int:
        return sum(self._sizes[address] for address in self._new)

    def write(self, tensors: Sequence[Tensor]) -> list[str]:
        """Write the chunks that the store lacks, and return each tensor's address."""
        distinct = sorted(dict.fromkeys(tensors), key=lambda tensor: -tensor.nbytes)
        few = len(distinct) < self._folder.threaded_from
        threads = 0 if few and sum(t.nbytes for t in distinct) < CHUNK_BYTES else self._threads
        with ThreadPoolExecutor(self._threads) as helpers, Crew(threads) as crew:
            for tensor in distinct:
                crew.submit(self._write, tensor, helpers)
        return [self._addresses[tensor] for tensor in tensors]

    def commit(self) -> None:
        """Mark the new arrays as complete, but only once their chunks would survive a power cut."""
        if not self._new:
            return

        def mark(address: str) -> None:
            metadata = self._new[address].metadata(self._sizes[address])
            self._folder.write(array_key(address), json.dumps(metadata).encode())

        keys = [array_key(address) for address in self._new]
        self._folder.flush(keys)
        self._folder.each(mark, self._new)
        self._folder.flush(keys)

    def _write(self, tensor: Tensor, helpers: ThreadPoolExecutor) -> None:
        stored = isinstance(tensor, StoredTensor)  # whose address is known without reading it
        if stored and not self._claim(tensor, tensor.digest()):
            return
        grid = Grid(tensor.dtype, tensor.shape)
        with self._snapshot(tensor, grid) as (address, chunk):
            if stored and address != tensor.digest():
                raise DamageError(
                    f"the array {tensor.digest()} does not hold what its address says"
                )
            if not stored and not self._claim(tensor, address):
                return
            put = partial(self._put, address, grid, chunk)
            sizes = helpers.map(put, range(grid.count)) if grid.count > 1 else [put(0)]
            self._sizes[address], self._new[address] = sum(sizes), grid

    def _put(self, address: str, grid: Grid, chunk: Callable[[int], Array], index: int) -> int:
        data = grid.encode(chunk(index))
        self._folder.write(array_key(address, grid.key(index)), data)
        return len(data)

    def _claim(self, tensor: Tensor, address: str) -> bool:
        """Note the tensor's address, and say whether it falls to the caller to write it."""
        with self._lock:
            self._addresses[tensor] = address
            if address in self._sizes:
                return False
            self._sizes[address] = 0
        existing = StoredTensor(self._folder, address, tensor.dtype, tensor.shape)
        size = existing.stored_bytes()
        if size is None:
            return True
        if self._recheck:
            try:
                existing.verify()
            except DamageError:
                return True
        self._sizes[address] = size
        return False

    @contextmanager
    def _snapshot(self, tensor: Tensor, grid: Grid) -> Iterator[tuple[str, Callable[[int], Array]]]:
        """Read `tensor` once; gives its address and access to its chunks."""
        hasher = tensor.hasher()

        def read() -> Iterator[Array]:
            for index in range(grid.count):
                flat = np.ascontiguousarray(tensor.read(*grid.span(index)))
                hasher.update(flat.data)
                yield flat

        if tensor.nbytes <= HOLD_BYTES:
            with self._memory.hold(tensor.nbytes):
                held = list(read())
                yield hasher.hexdigest(), held.__getitem__
                held.clear()
            return
        lock = threading.Lock()
        with self._memory.hold(_SPOOLING_BYTES), tempfile.TemporaryFile() as spool:

            def unspool(index: int) -> Array:
                start, stop = (edge * grid.carrier.itemsize for edge in grid.span(index))
                with lock:
                    spool.seek(start)
                    return np.frombuffer(spool.read(stop - start), grid.carrier)

            spool.writelines(flat.data for flat in read())
            yield hasher.hexdigest(), unspool
