"""Writing the files that an encoder describes, without holding their weights."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from zooport_codecs.formats.base import Piece
from zooport_codecs.graph import Array, Tensor
from zooport_codecs.graph.tensor import BLOCK_BYTES


def write_file(path: Path, pieces: Iterable[Piece], threads: int = 4) -> int:
    """Write the pieces and return the size.

    A filesystem takes one write to a file at a time. So this thread does nothing else, and the
    others read ahead of it.
    """
    pool = ThreadPoolExecutor(threads)
    try:
        with path.open("wb") as file:
            file.writelines(_read_ahead(pieces, pool, (threads + 2) * BLOCK_BYTES))
            return file.tell()
    finally:
        pool.shutdown(cancel_futures=True)


def _read_ahead(pieces: Iterable[Piece], pool: Executor, room: int) -> Iterator[bytes | memoryview]:
    """Like `stream`, with up to `room` bytes on their way."""
    ahead: deque[_Order] = deque()
    for order in _orders(pieces, pool):
        ahead.append(order)
        room -= order.size
        while room < 0:
            room += ahead[0].size
            yield ahead.popleft().collect()
    yield from (order.collect() for order in ahead)


class _Order(NamedTuple):
    content: bytes | memoryview | Future[Array]
    size: int

    def collect(self) -> bytes | memoryview:
        content = self.content
        return content.result().view("u1").data if isinstance(content, Future) else content


def _orders(pieces: Iterable[Piece], pool: Executor) -> Iterator[_Order]:
    for piece in pieces:
        if not isinstance(piece, Tensor):
            yield _Order(piece, len(piece))
            continue
        for start, stop in piece.spans():
            size = (stop - start) * piece.carrier.itemsize
            yield _Order(pool.submit(piece.read, start, stop), size)


def stream(pieces: Iterable[Piece]) -> Iterator[bytes | memoryview]:
    """The bytes of the pieces in order, a few megabytes at a time."""
    for piece in pieces:
        if isinstance(piece, Tensor):
            yield from (block.view("u1").data for block in piece.blocks())
        else:
            yield piece


def sha256(pieces: Iterable[Piece]) -> str:
    hasher = hashlib.sha256()
    for data in stream(pieces):
        hasher.update(data)
    return hasher.hexdigest()
