"""Writing arrays: each distinct tensor once, from the very bytes that gave its address."""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from zooport_codecs.errors import DamageError
from zooport_codecs.graph import Tensor
from zooport_codecs.storage import Folder
from zooport_codecs.storage.folder import Parts, Writer, size_of
from zooport_codecs.store import layout
from zooport_codecs.store.arrays import StoredTensor, array_folder, array_key
from zooport_codecs.store.chunks import Grid
from zooport_codecs.store.intents import Traces
from zooport_codecs.store.snapshot import Snapshots
from zooport_codecs.threads import BoundedThreadPool

_THREADED_BYTES = 256 << 10  # a smaller tensor is mostly Python's work, which threads cannot share


class ArrayWriter:
    """A writer of one model's arrays. Other processes take them for absent until `commit`.

    Use it under a `write` lease, which another process may hold.
    """

    def __init__(self, folder: Folder, threads: int = 2, recheck: bool = False) -> None:
        self._folder = folder
        self._threads = max(threads, folder.concurrency)
        self._recheck = recheck  # read the arrays that are there already, and rewrite bad ones
        self._snapshots = Snapshots()
        self._lock = threading.Lock()
        self._traces: Traces | None = None
        self._names: dict[Tensor, str] = {}
        self._sizes: dict[str, int] = {}  # by the array's name
        self._new: dict[str, Grid] = {}

    @property
    def stored_bytes(self) -> int:
        return sum(self._sizes.values())

    @property
    def sizes(self) -> dict[str, int]:
        """The stored bytes of each array, by name."""
        return dict(self._sizes)

    @property
    def written_bytes(self) -> int:
        return sum(self._sizes[name] for name in self._new)

    def write(self, tensors: Sequence[Tensor]) -> list[str]:
        """Write the chunks that the store lacks, and return the name of each tensor's array.

        The name is the tensor's address, unless a late request may delete the array of that name.
        """
        if not tensors:
            return []
        if self._traces is None:
            self._traces = Traces.read(self._folder, ["delete"])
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
        return [self._names[tensor] for tensor in tensors]

    def commit(self) -> None:
        """Write each new array's `zarr.json`, which marks it complete. Its chunks are flushed."""

        def mark(name: str) -> None:
            metadata = self._new[name].metadata(self._sizes[name])
            self._put(write, array_key(name), [json.dumps(metadata).encode()])

        with self._folder.batch() as write:
            self._folder.map_small_io(mark, self._new)

    def _put(self, write: Writer, key: str, parts: Parts) -> None:
        with layout.tolerate_duplicate_write(self._folder, key, parts):
            write(key, parts)

    def _write(self, tensor: Tensor, write: Writer, helpers: ThreadPoolExecutor) -> None:
        stored = isinstance(tensor, StoredTensor)  # whose address is known without reading it
        if stored and not self._claim(tensor, tensor.digest()):
            return
        grid = Grid(tensor.dtype, tensor.shape)
        # Reading a stored tensor whole checks it against its address.
        with self._snapshots.take(tensor, grid) as (address, chunk):
            if not stored and not self._claim(tensor, address):
                return
            name = self._names[tensor]
            if name != address:
                layout.enable(self._folder, layout.Feature.ARRAY_COPIES)

            def put(index: int) -> int:
                parts = grid.encode(chunk(index))
                self._put(write, array_key(name, grid.key(index)), parts)
                return size_of(parts)

            sizes = helpers.map(put, range(grid.count)) if grid.count > 1 else [put(0)]
            self._sizes[name], self._new[name] = sum(sizes), grid

    def _claim(self, tensor: Tensor, address: str) -> bool:
        """Choose the tensor's array, and return whether the caller must write it."""
        name = self._safe_name(address)
        with self._lock:
            self._names[tensor] = name
            if name in self._sizes:
                return False
            self._sizes[name] = 0
        size = self._size_if_complete(StoredTensor(self._folder, name, tensor.dtype, tensor.shape))
        if size is None:
            return True
        self._sizes[name] = size
        return False

    def _safe_name(self, address: str) -> str:
        """Return the first name for `address` that no late request can delete."""
        traces = self._traces
        assert traces is not None
        names = itertools.chain([address], (f"{address}-{n}" for n in itertools.count(1)))
        return next(name for name in names if not traces.deleter(array_folder(name)))

    def _size_if_complete(self, array: StoredTensor) -> int | None:
        """Return the array's stored size, or None if it must be written."""
        size = array.stored_bytes()
        # A paused writer may have marked an array whose chunks a collector had removed.
        if size is None or not array.has_every_chunk():
            return None
        if self._recheck:
            try:
                array.verify()
            except DamageError:
                return None
        return size
