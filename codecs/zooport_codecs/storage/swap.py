"""Replacing a folder on a local disk in one step. No link inside either folder is followed."""

from __future__ import annotations

import ctypes
import errno
import os
import shutil
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from zooport_codecs.errors import ErrorKind, ZooportError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h
_ASIDE_PREFIX = ".zooport-old-"


def swap_in(new: Path, target: Path, obsolete: Collection[str] = ()) -> None:
    """Make the folder `new` the folder `target`, which keeps all that `new` does not replace.

    The exceptions are the files and empty folders in `obsolete`, by their paths in `target`. The
    caller removes whatever is left at `new`.
    """
    aside = target.with_name(_ASIDE_PREFIX + target.name)
    if aside.is_dir() and not os.path.lexists(target):  # a process was killed between two renames
        aside.rename(target)
    if not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        new.rename(target)
        return
    if target.is_symlink() or not target.is_dir():
        raise in_the_way(target)
    if os.path.samefile(os.curdir, target):
        message = f"{target} is the working directory, which cannot be replaced as a whole"
        raise ZooportError(message, kind=ErrorKind.WOULD_OVERWRITE)
    _carry_over(target, new, obsolete)
    shutil.copymode(target, new)
    if not _exchange(new, target):
        shutil.rmtree(aside, ignore_errors=True)
        target.rename(aside)
        try:
            new.rename(target)
        except BaseException:
            aside.rename(target)
            raise
        aside.rename(new)
    _carry_over(new, target, obsolete)  # what somebody has added in the meantime


def in_the_way(path: Path) -> ZooportError:
    """Return the error for a `path` that cannot be replaced."""
    message = f"a file, folder or link of another kind is in the way of {path}"
    return ZooportError(message, kind=ErrorKind.WOULD_OVERWRITE)


def _carry_over(old: Path, new: Path, obsolete: Collection[str]) -> None:
    """Give `new` the files, links and empty folders of `old` that it has no successor for."""
    for source in _leaves(old):
        relative = source.relative_to(old)
        if relative.as_posix() in obsolete:
            continue
        for parent in reversed(relative.parents[:-1]):
            _make_folder(old / parent, new / parent)
        twin = new / relative
        if _is_folder(source):
            _make_folder(source, twin)
        elif _is_folder(twin):
            raise in_the_way(source)
        elif not os.path.lexists(twin):
            try:
                os.link(source, twin, follow_symlinks=False)
            except OSError as error:
                if error.errno == errno.EXDEV:  # a mount, which would be emptied with `old`
                    raise in_the_way(source) from None
                # It is another user's file, or the disk has no hard links.
                shutil.copy2(source, twin, follow_symlinks=False)


def _make_folder(source: Path, twin: Path) -> None:
    if not os.path.lexists(twin):
        twin.mkdir(mode=source.stat().st_mode | 0o700)
    elif not _is_folder(twin):
        raise in_the_way(source)


def _leaves(folder: Path) -> Iterator[Path]:
    """Yield the files, links and empty folders below `folder`."""
    for path in folder.iterdir():
        if _is_folder(path) and os.listdir(path):
            yield from _leaves(path)
        else:
            yield path


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders atomically, and return whether the system and the disk could."""
    if sys.platform != "linux":
        return False
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is None:
        return False
    return bool(rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0)
