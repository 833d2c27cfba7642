"""A bound on constants that lie in the same bytes of a file.

Each is read, hashed and stored by itself, so a few megabytes could otherwise stand for terabytes.
"""

from __future__ import annotations

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.source import SourceFile

MAX_OVERLAP_FACTOR = 16
MAX_OVERLAP_BYTES = 256 << 20


class Overlap:
    """Adds up the bytes of the constants that a decoder takes from `file`."""

    def __init__(self, file: SourceFile) -> None:
        self._limit = MAX_OVERLAP_FACTOR * file.size + MAX_OVERLAP_BYTES
        self._total = 0

    def count(self, size: int) -> None:
        self._total += size
        if self._total > self._limit:
            raise ModelError(
                f"overlapping constants add up to more than {self._limit:,} bytes",
                kind=ErrorKind.OVER_LIMIT,
            )
