"""Cutting bytes by their content, so that an insertion changes only the piece that it falls in."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from zooport_codecs.formats.containers.byte_ranges import TensorFile, Window
from zooport_codecs.graph import Array, Tensor

# These decide the pieces' addresses, so a change would store every file anew.
MIN_PIECE_BYTES = 256 << 10
_TARGET_BYTES = 512 << 10  # beyond the minimum
MAX_PIECE_BYTES = 2 << 20


def cut(data: Tensor) -> list[Tensor]:
    """Return a uint8 tensor as lazy pieces of at most 2 MiB. This reads it, unless it is small."""
    if data.size <= MAX_PIECE_BYTES:
        return [data]
    from pyfastcdc import FastCDC

    chunker = FastCDC(_TARGET_BYTES, min_size=MIN_PIECE_BYTES, max_size=MAX_PIECE_BYTES)
    chunks = chunker.cut_stream(TensorFile(data))
    return [Window(data, chunk.offset, chunk.length) for chunk in chunks]


def join(pieces: Sequence[Tensor]) -> Tensor:
    """Return the uint8 tensor that consists of `pieces`."""
    return pieces[0] if len(pieces) == 1 else _Joined(pieces)


class _Joined(Tensor):
    """Reads pieces as one tensor. Its spans are theirs, so threads fetch each piece only once."""

    __slots__ = ("_pieces", "_starts")

    def __init__(self, pieces: Sequence[Tensor]) -> None:
        self._pieces = pieces
        self._starts = [0, *accumulate(piece.size for piece in pieces)]
        super().__init__("uint8", [self._starts[-1]])

    def spans(self) -> Iterator[tuple[int, int]]:
        for offset, piece in zip(self._starts, self._pieces, strict=False):
            yield from ((offset + start, offset + stop) for start, stop in piece.spans())

    def read(self, start: int, stop: int) -> Array:
        parts = [np.empty(0, np.uint8)]
        for index in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop)):
            offset, piece = self._starts[index], self._pieces[index]
            parts.append(piece.read(max(0, start - offset), min(piece.size, stop - offset)))
        return np.concatenate(parts)
