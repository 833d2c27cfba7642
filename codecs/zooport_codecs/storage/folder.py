"""The few operations that everything else needs of a filesystem."""

from __future__ import annotations

import errno
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from zooport_codecs.errors import StorageError

T = TypeVar("T")
R = TypeVar("R")
Parts: TypeAlias = Sequence[bytes | memoryview]  # of one file, to spare a copy by joining
Writer: TypeAlias = Callable[[str, Parts], None]

BACKOFF_SECONDS = (0.1, 0.4, 1.5, 4.0)
_LASTING_ERRNOS = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.ENAMETOOLONG, errno.ELOOP),
    *(errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EEXIST),
}
_LASTING_STATUSES = {400, 401, 403, 404, 507}
_LASTING_NAMES = ("Credential", "Authentication", "Validation", "NotFound", "Permission")


class Entry(NamedTuple):
    size: int
    fingerprint: str | None  # changes whenever the content may have; None if nothing tells
    modified: float  # by the storage's clock


class Folder(ABC):
    """Files under one root, named by relative keys with `/`.

    Passing faults are retried. A missing file is a FileNotFoundError to `read` and is nothing to
    `stat`, `list` and `delete`; every other failure is a StorageError.
    """

    concurrency: int  # how many requests are worth having under way at once
    threaded_from = 2  # fewer requests than this take less time than starting threads

    def __init__(self, url: str, scrub: Callable[[str], str]) -> None:
        self.url = url  # without credentials
        self._scrub = scrub

    def url_of(self, key: str) -> str:
        return f"{self.url.removesuffix('/')}/{key}" if key else self.url

    def path_of(self, key: str) -> Path | None:
        """Where the file is, if it is on this machine."""
        return None

    def list(self, prefix: str = "", *, hidden: bool = True) -> dict[str, Entry]:
        """Every file below the folder `prefix`; without `hidden`, none with a part like `.git`."""
        return self._try("list", prefix, lambda: self._list(prefix, hidden))

    def keys(self, prefix: str = "") -> Iterable[str]:
        """The keys of `list`, which some filesystems give faster alone."""
        return self.list(prefix).keys()

    def children(self, prefix: str = "") -> set[str]:
        """The names of the files and folders directly in `prefix`."""
        return self._try("list", prefix, lambda: self._children(prefix))

    def stat(self, key: str) -> Entry | None:
        return self._try("look up", key, lambda: self._stat(key))

    def read(self, key: str, start: int = 0, stop: int | None = None) -> bytes:
        return self._try("read", key, lambda: self._read(key, start, stop))

    def read_if_present(self, key: str) -> bytes | None:
        try:
            return self.read(key)
        except FileNotFoundError:
            return None

    def write(self, key: str, data: bytes) -> None:
        """Readers see the old file or the new one, never a part."""
        self._try("write", key, lambda: self._write(key, data))

    def jot(self, key: str, data: bytes) -> None:
        """`write`, for a file that a power cut may empty. It need not wait for a busy disk."""
        self.write(key, data)

    @contextmanager
    def batch(self) -> Iterator[Writer]:
        """A way to write many files, from any thread. They are there, and flushed, by the end."""
        yield lambda key, parts: self.write(key, b"".join(parts))

    def move_in(self, key: str, path: Path) -> None:
        """Like `write`, with the content of a local file, which is used up."""
        self._try("write", key, lambda: self._move_in(key, path))

    def delete(self, key: str) -> None:
        self._try("delete", key, lambda: self._delete(key))

    def flush(self, keys: Iterable[str]) -> None:  # noqa: B027 - object stores need nothing
        """Make the writes and deletions of `keys` survive a power cut."""

    def prune(self, prefix: str) -> None:  # noqa: B027 - object stores have no folders
        """Remove the empty folders below `prefix`, and that one too unless it ends in `/`."""

    def map_io(self, function: Callable[[T], R], items: Iterable[T]) -> tuple[R, ...]:
        """`map`, with as many calls under way as suits this filesystem."""
        items = tuple(items)
        if len(items) < self.threaded_from:
            return tuple(map(function, items))
        with ThreadPoolExecutor(self.concurrency) as pool:
            return tuple(pool.map(function, items))

    def map_small_io(self, function: Callable[[T], R], items: Iterable[T]) -> tuple[R, ...]:
        """`map_io`, for calls that move little data, and so wait only where storage is distant."""
        return self.map_io(function, items)

    def _try(self, verb: str, key: str, operation: Callable[[], T]) -> T:
        pauses = iter(BACKOFF_SECONDS)
        while True:
            try:
                return operation()
            except Exception as error:
                if verb == "read" and isinstance(error, FileNotFoundError):
                    raise FileNotFoundError(
                        errno.ENOENT, "no such file", self.url_of(key)
                    ) from None
                pause = None if _lasts(error) else next(pauses, None)
                if pause is None:
                    # The original error can quote credentials, so it is not chained.
                    raise self._failure(verb, key, error) from None
            time.sleep(pause * random.uniform(0.5, 1.0))

    def _failure(self, verb: str, key: str, error: Exception) -> StorageError:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        failure = StorageError(self._scrub(f"cannot {verb} {self.url_of(key)}: {cause}"))
        failure.root = self.url
        return failure

    @abstractmethod
    def _list(self, prefix: str, hidden: bool) -> dict[str, Entry]: ...

    @abstractmethod
    def _children(self, prefix: str) -> set[str]: ...

    @abstractmethod
    def _stat(self, key: str) -> Entry | None: ...

    @abstractmethod
    def _read(self, key: str, start: int, stop: int | None) -> bytes: ...

    @abstractmethod
    def _write(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def _move_in(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def _delete(self, key: str) -> None: ...


def _lasts(error: Exception) -> bool:
    """Whether trying again is pointless. Each cloud library has its own errors, hence the names."""
    status = getattr(error, "status_code", None) or getattr(error, "status", None)
    return (
        isinstance(error, TypeError | ValueError | NotImplementedError)
        or (isinstance(error, OSError) and error.errno in _LASTING_ERRNOS)
        or (isinstance(status, int) and status in _LASTING_STATUSES)
        or any(name in type(error).__name__ for name in _LASTING_NAMES)
    )


def size_of(parts: Parts) -> int:
    return sum(map(len, parts))


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))


def is_hidden(key: str) -> bool:
    return key.startswith(".") or "/." in key
