"""Threads for work that releases the GIL: reading, hashing, compressing and waiting on storage."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(function: Callable[[T], R], items: Sequence[T], ahead: int) -> Iterator[R]:
    """Yield `function(item)` for each item in order, with at most `ahead` results pending."""
    if ahead < 2 or len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(ahead) as pool:
        results: deque[Future[R]] = deque()
        for item in items:
            results.append(pool.submit(function, item))
            if len(results) == ahead:
                yield results.popleft().result()
        while results:
            yield results.popleft().result()


class BoundedThreadPool:
    """A thread pool with a short queue, which raises the first error of any job.

    `submit` waits while the queue is full, so that a fast producer cannot fill the memory.
    """

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self._room = threading.Semaphore(threads + 1)
        self._error: BaseException | None = None

    def submit(self, function: Callable[..., object], *args: Any) -> None:
        self._room.acquire()
        if self._error is not None:
            self._room.release()
            raise self._error
        self._pool.submit(function, *args).add_done_callback(self._finish)

    def _finish(self, future: Future[object]) -> None:
        if not future.cancelled():
            self._error = self._error or future.exception()
        self._room.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._pool.shutdown(cancel_futures=error is not None)
        if error is None and self._error is not None:
            raise self._error


class Budget:
    """A number of bytes that threads share. A request for more than the total gets the total."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, size: int) -> Iterator[None]:
        """Wait until `size` bytes are free, and reserve them for the duration of the block."""
        size = min(size, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify_all()
