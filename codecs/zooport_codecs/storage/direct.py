"""Writing chunks past the page cache, with O_DIRECT.

A file that is about to be flushed gains nothing from the cache, and filling the cache costs the
kernel much time. docs/performance.md gives the gain.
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
_spare_buffers: list[mmap.mmap] = []  # a mapping is aligned, and is slow on its first use


def write_new(path: str, parts: Parts) -> None:
    """Create the file `path` from `parts`. One of a chunk's size bypasses the page cache."""
    if not (_SMALLEST <= size_of(parts) <= _LARGEST and hasattr(os, "O_DIRECT")):
        with open(path, "xb") as buffered:
            buffered.writelines(parts)
        return
    with open(path, "xb", buffering=0) as file, _aligned_copy(parts) as data:
        whole_blocks = len(data) - len(data) % _ALIGNMENT
        _write_directly(file, data[:whole_blocks])
        while rest := data[file.tell() :]:
            file.write(rest)


def _write_directly(file: FileIO, data: memoryview) -> None:
    """Write as much of `data` as the filesystem accepts with O_DIRECT, which may be nothing."""
    import fcntl

    try:
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
        file.write(data)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    fcntl.fcntl(file, fcntl.F_SETFL, 0)


@contextmanager
def _aligned_copy(parts: Parts) -> Iterator[memoryview]:
    """Yield the joined `parts` in a buffer that starts on a page."""
    try:
        buffer = _spare_buffers.pop()
    except IndexError:
        buffer = mmap.mmap(-1, _LARGEST, mmap.MAP_PRIVATE)
        with suppress(OSError, AttributeError):
            buffer.madvise(mmap.MADV_HUGEPAGE)  # a virtual disk writes huge pages twice as fast
    try:
        buffer.seek(0)
        for part in parts:
            buffer.write(part)
        yield memoryview(buffer)[: buffer.tell()]
    finally:
        _spare_buffers.append(buffer)
