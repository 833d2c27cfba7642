"""Writing arrays: each distinct tensor once, from the very bytes that gave its address."""

from __future__ import annotations

import json
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from zooport_codecs.errors import DamageError
from zooport_codecs.graph import Tensor
from zooport_codecs.storage import Folder
from zooport_codecs.storage.folder import Writer, size_of
from zooport_codecs.store.arrays import StoredTensor, array_key
from zooport_codecs.store.chunks import Grid
from zooport_codecs.store.snapshot import Snapshots
from zooport_codecs.threads import BoundedThreadPool

_THREADED_BYTES = 256 << 10  # a smaller tensor is mostly Python's work, which threads cannot share


class ArrayWriter:
    """Writes the arrays of one model. Until `commit`, no reader or writer takes them as there."""

    def __init__(self, folder: Folder, threads: int = 2, recheck: bool = False) -> None:
        self._folder = folder
        self._threads = max(threads, folder.concurrency)
        self._recheck = recheck  # read the arrays that are there already, and rewrite bad ones
        self._snapshots = Snapshots()
        self._lock = threading.Lock()
        self._addresses: dict[Tensor, str] = {}
        self._sizes: dict[str, int] = {}
        self._new: dict[str, Grid] = {}

    @property
    def stored_bytes(self) -> int:
        return sum(self._sizes.values())

    @property
    def sizes(self) -> dict[str, int]:
        """The stored bytes of each array, by address."""
        return dict(self._sizes)

    @property
    def written_bytes(self) -> int:
        return sum(self._sizes[address] for address in self._new)

    def write(self, tensors: Sequence[Tensor]) -> list[str]:
        """Write the chunks that the store lacks, and return each tensor's address."""
        distinct = sorted(dict.fromkeys(tensors), key=lambda tensor: -tensor.nbytes)
        large = [tensor for tensor in distinct if tensor.nbytes >= _THREADED_BYTES]
        with (
            self._folder.batch() as write,
            ThreadPoolExecutor(self._threads) as helpers,
            BoundedThreadPool(self._threads) as pool,
        ):
            store = partial(self._write, write=write, helpers=helpers)
            for tensor in large:
                pool.submit(store, tensor)
            self._folder.map_small_io(store, distinct[len(large) :])
        return [self._addresses[tensor] for tensor in tensors]

    def commit(self) -> None:
        """Mark the new arrays as complete. Their chunks would already survive a power cut."""

        def mark(address: str) -> None:
            metadata = self._new[address].metadata(self._sizes[address])
            write(array_key(address), [json.dumps(metadata).encode()])

        with self._folder.batch() as write:
            self._folder.map_small_io(mark, self._new)

    def _write(self, tensor: Tensor, write: Writer, helpers: ThreadPoolExecutor) -> None:
        stored = isinstance(tensor, StoredTensor)  # whose address is known without reading it
        if stored and not self._claim(tensor, tensor.digest()):
            return
        grid = Grid(tensor.dtype, tensor.shape)
        with self._snapshots.take(tensor, grid) as (address, chunk):
            if stored and address != tensor.digest():
                raise DamageError(
                    f"the array {tensor.digest()} does not hold what its address says"
                )
            if not stored and not self._claim(tensor, address):
                return

            def put(index: int) -> int:
                parts = grid.encode(chunk(index))
                write(array_key(address, grid.key(index)), parts)
                return size_of(parts)

            sizes = helpers.map(put, range(grid.count)) if grid.count > 1 else [put(0)]
            self._sizes[address], self._new[address] = sum(sizes), grid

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
