"""Cutting bytes by their content, so that an insertion changes only the piece that it falls in."""

from __future__ import annotations

from collections.abc import Sequence

from zooport_codecs.formats.containers.byte_ranges import TensorFile, Window
from zooport_codecs.graph import Tensor, derived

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
    return pieces[0] if len(pieces) == 1 else derived.concatenated(pieces, 0)
