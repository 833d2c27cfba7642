"""Writing chunk-sized files past the page cache.

What is about to be flushed gains nothing from the cache. Going round it takes a quarter of the CPU
time, and leaves the cache to the sources that are still to be read.
"""

from __future__ import annotations

import errno
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO

from zooport_codecs.storage.folder import Parts, size_of

_ALIGNMENT = 4096  # what disks ask of the address and the size of a direct write
_SMALLEST, _LARGEST = 128 << 10, 6 << 20
_spare_buffers: list[mmap.mmap] = []  # mappings are aligned, and cheap only the second time


def write_new(path: str, parts: Parts) -> None:
    with open(path, "xb", buffering=0) as file:
        if not (_SMALLEST <= size_of(parts) <= _LARGEST and hasattr(os, "O_DIRECT")):
            _write_rest(file, memoryview(b"".join(parts)))
            return
        with _aligned(parts) as data:
            _write_directly(file, data[: len(data) - len(data) % _ALIGNMENT])
            _write_rest(file, data)


def _write_rest(file: FileIO, data: memoryview) -> None:
    while rest := data[file.tell() :]:
        file.write(rest)


def _write_directly(file: FileIO, data: memoryview) -> None:
    """Write as much of `data` as the filesystem takes that way, which may be none."""
    import fcntl

    try:
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
        file.write(data)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    fcntl.fcntl(file, fcntl.F_SETFL, 0)


@contextmanager
def _aligned(parts: Parts) -> Iterator[memoryview]:
    try:
        buffer = _spare_buffers.pop()
    except IndexError:
        buffer = mmap.mmap(-1, _LARGEST, mmap.MAP_PRIVATE)
        with suppress(OSError, AttributeError):
            buffer.madvise(mmap.MADV_HUGEPAGE)  # a virtual disk takes these twice as fast
    try:
        buffer.seek(0)
        yield memoryview(buffer)[: sum(map(buffer.write, parts))]
    finally:
        _spare_buffers.append(buffer)
