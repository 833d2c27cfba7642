"""Making local files and their names survive a power cut, in few requests to the disk."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache

from zooport_codecs.storage import mounts

MANY_PATHS = 32
MAX_UNWRITTEN_BYTES = 64 << 20
_TRUSTED = ("ext4", "xfs")  # on others, such as FUSE, `syncfs` may silently do nothing


def flush_path(path: str) -> None:
    """A file's content, or the names in a folder."""
    if os.name != "posix" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def whole_flusher(root: str) -> Iterator[Callable[[Collection[str]], bool]]:
    """A function that flushes many paths in one call, if that is safe and quick, and says so.

    That saves a hundred requests to the disk for each that it makes. Enter this before writing:
    only the faults from then on are reported.
    """
    if not _reports_faults() or not os.path.isdir(root):
        yield lambda paths: False
        return
    descriptor = os.open(root, os.O_RDONLY)

    def flush_all(paths: Collection[str]) -> bool:
        device = os.fstat(descriptor).st_dev
        if len(paths) < MANY_PATHS or not _can_flush_whole(device) or not _others_are_quiet():
            return False
        if not _are_on(device, paths):  # some may be behind a link or a mount
            return False
        _syncfs(descriptor)
        return True

    try:
        yield flush_all
    finally:
        os.close(descriptor)


def _are_on(device: int, paths: Collection[str]) -> bool:
    return all(os.stat(path).st_dev == device for path in paths)


def _syncfs(descriptor: int) -> None:
    import ctypes

    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(code := ctypes.get_errno(), os.strerror(code))


@cache
def _reports_faults() -> bool:
    release = re.findall(r"\d+", os.uname().release) if sys.platform == "linux" else []
    return [*map(int, release[:2])] >= [5, 8]


def _can_flush_whole(device: int) -> bool:
    return mounts.kind_of(device) in _TRUSTED


def _others_are_quiet() -> bool:
    """Otherwise we would wait for all that they have written, scratch files included."""
    unwritten = mounts.unwritten_bytes()
    return unwritten is not None and unwritten <= MAX_UNWRITTEN_BYTES
