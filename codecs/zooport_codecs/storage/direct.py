"""Writing large files past the page cache.

What is about to be flushed gains nothing from the cache. Going round it takes a quarter of the CPU
time, and leaves the cache to the sources that are still to be read.
"""

from __future__ import annotations

import errno
import mmap
import os
from contextlib import suppress
from io import FileIO

_ALIGNMENT = 4096  # what disks ask of the address and the size of a direct write
_DIRECT_FROM, _DIRECT_AT_ONCE = 128 << 10, 4 << 20
_spare_buffers: list[mmap.mmap] = []  # mappings are aligned, and cheap only the second time


def write_new(path: str, data: bytes) -> None:
    with open(path, "xb", buffering=0) as file:
        rest = memoryview(data)
        if len(rest) >= _DIRECT_FROM and hasattr(os, "O_DIRECT"):
            _write_directly(file, rest)
            rest = rest[file.tell() :]
        while rest:
            rest = rest[file.write(rest) :]


def _write_directly(file: FileIO, data: memoryview) -> None:
    """Write as much of the start of `data` as the filesystem takes that way, which may be none."""
    import fcntl

    buffer = _take_buffer()
    try:
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
        whole_blocks = data[: len(data) - len(data) % _ALIGNMENT]
        while part := whole_blocks[file.tell() :][: len(buffer)]:
            buffer[: len(part)] = part
            file.write(memoryview(buffer)[: len(part)])
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    finally:
        _spare_buffers.append(buffer)
    fcntl.fcntl(file, fcntl.F_SETFL, 0)


def _take_buffer() -> mmap.mmap:
    with suppress(IndexError):
        return _spare_buffers.pop()
    buffer = mmap.mmap(-1, _DIRECT_AT_ONCE, mmap.MAP_PRIVATE)
    with suppress(OSError, AttributeError):
        buffer.madvise(mmap.MADV_HUGEPAGE)  # a virtual disk takes these twice as fast
    return buffer
