"""Writing the files that an encoder describes, without holding their weights."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from zooport_codecs.formats.base import Piece
from zooport_codecs.graph import Tensor
from zooport_codecs.threads import Crew


def write_file(path: Path, pieces: Iterable[Piece], threads: int = 4) -> int:
    """Write the pieces, reading several blocks of weights at once, and return the size."""
    lock = threading.Lock()
    with path.open("wb") as file, Crew(threads) as crew:

        def put(offset: int, data: bytes | memoryview) -> None:
            with lock:
                file.seek(offset)
                file.write(data)

        def copy(offset: int, tensor: Tensor, start: int, stop: int) -> None:
            put(offset + start * tensor.carrier.itemsize, tensor.read(start, stop).data)

        offset = 0
        for piece in pieces:
            if not isinstance(piece, Tensor):
                put(offset, piece)
                offset += memoryview(piece).nbytes
                continue
            for start, stop in piece.spans():
                crew.submit(copy, offset, piece, start, stop)
            offset += piece.nbytes
    return offset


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
