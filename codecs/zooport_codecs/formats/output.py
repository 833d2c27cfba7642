"""Writing the files that an encoder describes, without holding their weights."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from zooport_codecs.formats.base import Piece
from zooport_codecs.graph import Array, Tensor
from zooport_codecs.graph.tensor import BLOCK_BYTES
from zooport_codecs.storage import Folder

K = TypeVar("K")
Block: TypeAlias = bytes | memoryview

DISK_THREADS = 4
BUCKET_THREADS = 32
# A block under way is also held compressed, twice. This keeps a process within 300 MB, and leaves
# room for 32 blocks of 2.5 MiB, which is twice the mean in a zoo.
MOST_BYTES_AHEAD = 80 << 20


def reading_threads(folder: Folder) -> int:
    """Return how many reads to keep under way for tensors that are stored in `folder`."""
    return BUCKET_THREADS if folder.path_of("") is None else DISK_THREADS


def write_file(path: Path, pieces: Iterable[Piece], threads: int = DISK_THREADS) -> int:
    """Write the pieces and return the size."""
    return write_files({path: pieces}, threads)


def write_files(files: Mapping[Path, Iterable[Piece]], threads: int = DISK_THREADS) -> int:
    """Write the files in turn, with the folders that they need, and return their total size.

    A filesystem takes one write to a file at a time. So this thread does nothing else, and the
    others read ahead of it.
    """
    size = 0
    with read_ahead(files, threads) as contents:
        for path, blocks in contents:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(blocks)
                size += file.tell()
    return size


@contextmanager
def read_ahead(
    contents: Mapping[K, Iterable[Piece]], threads: int
) -> Iterator[Iterator[tuple[K, Iterator[Block]]]]:
    """Yield each key with the `stream` of its pieces, while threads read what comes next.

    They read on into the following keys, so many small files cost no more waits than a large one.
    """
    pool = ThreadPoolExecutor(threads)
    try:
        room = min((threads + 2) * BLOCK_BYTES, MOST_BYTES_AHEAD)
        blocks = _blocks_in_order(contents, pool, room)
        yield ((key, map(itemgetter(1), group)) for key, group in groupby(blocks, itemgetter(0)))
    finally:
        pool.shutdown(cancel_futures=True)


def _blocks_in_order(
    contents: Mapping[K, Iterable[Piece]], pool: Executor, room: int
) -> Iterator[tuple[K, Block]]:
    """Yield each block with its key, keeping up to `room` bytes on their way."""
    ahead: deque[tuple[K, _Pending]] = deque()
    for key, pieces in contents.items():
        for pending in _request_blocks(pieces, pool):
            ahead.append((key, pending))
            room -= pending.size
            while room < 0:
                first_key, first = ahead.popleft()
                room += first.size
                yield first_key, first.wait()
    while ahead:
        first_key, first = ahead.popleft()
        yield first_key, first.wait()


class _Pending(NamedTuple):
    """Holds a block, or the read that will give it."""

    content: Block | Future[Array]
    size: int

    def wait(self) -> Block:
        if isinstance(self.content, Future):
            return self.content.result().view("u1").data
        return self.content


def _request_blocks(pieces: Iterable[Piece], pool: Executor) -> Iterator[_Pending]:
    """Yield the blocks of the pieces in order, and start to read each as it is yielded."""
    yield _Pending(b"", 0)  # so that an empty file has a block too
    for piece in pieces:
        if not isinstance(piece, Tensor):
            yield _Pending(piece, len(piece))
            continue
        for start, stop in piece.spans():
            size = (stop - start) * piece.carrier.itemsize
            yield _Pending(pool.submit(piece.read, start, stop), size)


def stream(pieces: Iterable[Piece]) -> Iterator[Block]:
    """Yield the bytes of the pieces in order, a few megabytes at a time."""
    for piece in pieces:
        if isinstance(piece, Tensor):
            yield from (block.view("u1").data for block in piece.blocks())
        else:
            yield piece


def sha256(pieces: Iterable[Piece]) -> str:
    """Return the digest of the file that the pieces make up."""
    hasher = hashlib.sha256()
    for data in stream(pieces):
        hasher.update(data)
    return hasher.hexdigest()
