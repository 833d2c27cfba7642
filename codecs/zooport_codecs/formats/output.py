"""Writing the files that an encoder describes, without holding their weights."""

from __future__ import annotations

import hashlib
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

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

    def order() -> Iterator[tuple[bytes | memoryview | Future[Array], int]]:
        for piece in pieces:
            if not isinstance(piece, Tensor):
                yield piece, len(piece)
                continue
            for start, stop in piece.spans():
                yield pool.submit(piece.read, start, stop), (stop - start) * piece.carrier.itemsize

    ahead: deque[tuple[bytes | memoryview | Future[Array], int]] = deque()
    for entry in chain(order(), [(b"", sys.maxsize)]):  # the last one pushes all others out
        ahead.append(entry)
        room -= entry[1]
        while room < 0:
            item, size = ahead.popleft()
            room += size
            yield item.result().view("u1").data if isinstance(item, Future) else item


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
