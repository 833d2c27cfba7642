"""Reading a remote file at any offset, in few requests and little memory."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from zooport_codecs.threads import map_ahead

RANGE_BYTES = 4 << 20  # the most that one request asks for
RANGES_AT_ONCE = 4
BLOCK_BYTES = 128 << 10  # smaller reads go through the cache, in aligned blocks of this size
CACHE_BYTES = 32 << 20


class RangeCache:
    """The memory that the files of one model share: their latest blocks, and one stream."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # held around `get` and `add`
        self.streaming = threading.Lock()  # held while a large file is read from end to end
        self._blocks: OrderedDict[tuple[str, int], tuple[Future[bytes], int]] = OrderedDict()
        self._size = 0

    def get(self, name: str, index: int) -> Future[bytes] | None:
        """Return the block, which may still be on its way. One that failed counts as absent."""
        if (name, index) not in self._blocks:
            return None
        self._blocks.move_to_end((name, index))
        block, _ = self._blocks[name, index]
        return None if block.done() and block.exception() else block

    def add(self, name: str, index: int, size: int) -> Future[bytes]:
        """Make room for a block, and return the future in which the caller must put it."""
        block: Future[bytes] = Future()
        if (name, index) not in self._blocks:
            self._size += size
        self._blocks[name, index] = (block, size)
        while self._size > CACHE_BYTES:
            _, (_, freed) = self._blocks.popitem(last=False)
            self._size -= freed
        return block


class RangeReader:
    """A reader of one file, for any thread. `fetch(start, stop)` makes one request."""

    def __init__(
        self, name: str, size: int, fetch: Callable[[int, int], bytes], cache: RangeCache
    ) -> None:
        self._name = name
        self._size = size
        self._fetch = fetch
        self._cache = cache
        # A file that fits in one request is one block, which then serves every read.
        self._block_bytes = max(size, 1) if size <= RANGE_BYTES else BLOCK_BYTES
        self._last_fetched = range(0)

    def read(self, start: int, stop: int) -> bytes:
        if start == stop:
            return b""
        if stop - start > self._block_bytes:
            return b"".join(self._ranges(start, stop))
        first, skip = divmod(start, self._block_bytes)
        last = (stop - 1) // self._block_bytes
        data = b"".join(self._block(index) for index in range(first, last + 1))
        return data[skip : skip + stop - start]

    def stream(self, use: Callable[[bytes], object]) -> None:
        """Call `use` with each part of the file, in order."""
        if self._size <= RANGE_BYTES:
            use(self.read(0, self._size))
            return
        with self._cache.streaming:
            for part in self._ranges(0, self._size):
                use(part)

    def _ranges(self, start: int, stop: int) -> Iterator[bytes]:
        def fetch(offset: int) -> bytes:
            return self._fetch(offset, min(offset + RANGE_BYTES, stop))

        return map_ahead(fetch, range(start, stop, RANGE_BYTES), RANGES_AT_ONCE)

    def _block(self, index: int) -> bytes:
        claimed: list[Future[bytes]] = []
        with self._cache.lock:
            block = self._cache.get(self._name, index)
            if block is None:
                claimed = self._claim(index)
                block = claimed[0]
        if claimed:
            self._fill(index, claimed)
        return block.result()

    def _claim(self, first: int) -> list[Future[bytes]]:
        """Reserve the blocks of the next request. It doubles while the reader goes straight on."""
        count = 1
        if self._last_fetched and first == self._last_fetched.stop:
            count = min(2 * len(self._last_fetched), RANGE_BYTES // self._block_bytes)
        claimed = []
        for index in range(first, first + count):
            size = min(self._block_bytes, self._size - index * self._block_bytes)
            if size <= 0 or self._cache.get(self._name, index) is not None:
                break
            claimed.append(self._cache.add(self._name, index, size))
        self._last_fetched = range(first, first + len(claimed))
        return claimed

    def _fill(self, first: int, blocks: list[Future[bytes]]) -> None:
        step = self._block_bytes
        try:
            data = self._fetch(first * step, min((first + len(blocks)) * step, self._size))
        except BaseException as error:  # other threads are waiting for these blocks
            for block in blocks:
                block.set_exception(error)
            raise
        for position, block in enumerate(blocks):
            block.set_result(data[position * step : (position + 1) * step])
