"""The interface of a folder on any filesystem, with its retries."""

from __future__ import annotations

import errno
import random
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias, TypeVar

from zooport_codecs.errors import StorageError
from zooport_codecs.storage import failures
from zooport_codecs.storage.listing import TOOL_FOLDERS, Entry, Listing

T = TypeVar("T")
R = TypeVar("R")
Parts: TypeAlias = Sequence[bytes | memoryview]  # of one file, to spare a copy by joining
Writer: TypeAlias = Callable[[str, Parts], None]

BACKOFF_SECONDS = (0.1, 0.4, 1.5, 4.0)


class Folder(ABC):
    """Files under one root, named by relative keys with `/`.

    Transient faults are retried. A missing file is a FileNotFoundError to `read` and is nothing to
    `stat`, `list` and `delete`; every other failure is a StorageError.
    """

    concurrency: int  # how many requests are worth having under way at once
    threaded_from = 2  # fewer requests than this take less time than starting threads

    def __init__(self, url: str, scrub: Callable[[str], str]) -> None:
        self.url = url  # without credentials
        self._scrub = scrub
        # By key, the writes and deletions that were not refused outright, and so may still land.
        self.unanswered: Counter[str] = Counter()

    def url_of(self, key: str) -> str:
        return f"{self.url.removesuffix('/')}/{key}" if key else self.url

    def path_of(self, key: str) -> Path | None:
        """Return where the file is, if it is on this machine."""
        return None

    def latest_commit(self) -> str:
        """Return the commit that the folder's branch is at, or "" if it has no commits."""
        return ""

    def list(self, prefix: str = "", *, hidden: bool = True) -> dict[str, Entry]:
        """Return every file below the folder `prefix`, or fail if any part cannot be read.

        Without `hidden`, files and folders whose names start with a dot are left out.
        """
        return self._try("list", prefix, lambda: self._list(prefix, hidden))

    def scan(self, prefix: str = "", *, hidden: bool = False) -> Listing:
        """List a source. Unlike `list`, this notes a part that cannot be read, and goes on.

        With `hidden`, it gives hidden files too, but none in a folder `.git` or `.cache`.
        """
        listing = Listing()
        for key, entry in self.list(prefix, hidden=hidden).items():
            folders = key.removeprefix(prefix).split("/")[:-1]
            if not any(name in TOOL_FOLDERS for name in folders):
                listing.files[key] = entry
        return listing

    def keys(self, prefix: str = "") -> Iterable[str]:
        """Return the keys of `list`, which some filesystems give faster alone."""
        return self.list(prefix).keys()

    def children(self, prefix: str = "") -> set[str]:
        """Return the names of the files and folders directly in `prefix`."""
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

    def download(self, key: str, path: Path) -> None:
        """Copy a file to the local disk in one pass, for when it cannot be read by ranges."""
        self._try(f"fill {path} from", key, lambda: self._download(key, path))

    def write(self, key: str, data: bytes, *, durable: bool = True) -> None:
        """Write a file so that readers see the old one or the new one, never a part.

        One that is not `durable` does not wait for a busy disk, and a power cut may empty it.
        """
        self._try("write", key, lambda: self._write(key, data))

    @contextmanager
    def batch(self) -> Iterator[Writer]:
        """Yield a function that writes files from any thread. All are flushed by the end."""
        yield lambda key, parts: self.write(key, b"".join(parts))

    def move_in(self, key: str, path: Path) -> None:
        """Write the content of a local file, and remove that file."""
        self._try("write", key, lambda: self._move_in(key, path))

    def delete(self, key: str) -> None:
        self._try("delete", key, lambda: self._delete(key))

    def flush(self, keys: Iterable[str]) -> None:  # noqa: B027 - object stores need nothing
        """Make the writes and deletions of `keys` survive a power cut."""

    def prune(self, prefix: str) -> None:  # noqa: B027 - object stores have no folders
        """Remove the empty folders below `prefix`, and that one too unless it ends in `/`."""

    def map_io(self, function: Callable[[T], R], items: Iterable[T]) -> tuple[R, ...]:
        """Map `function`, with as many calls under way as suits this filesystem."""
        items = tuple(items)
        if len(items) < self.threaded_from:
            return tuple(map(function, items))
        with ThreadPoolExecutor(self.concurrency) as pool:
            return tuple(pool.map(function, items))

    def map_small_io(self, function: Callable[[T], R], items: Iterable[T]) -> tuple[R, ...]:
        """Do as `map_io`, for calls that move little data and wait only on distant storage."""
        return self.map_io(function, items)

    def _try(self, verb: str, key: str, operation: Callable[[], T]) -> T:
        """Run `operation` with retries, and turn its last error into a StorageError."""
        pauses = iter(BACKOFF_SECONDS)
        while True:
            try:
                return operation()
            except Exception as error:
                if verb == "read" and isinstance(error, FileNotFoundError):
                    raise FileNotFoundError(
                        errno.ENOENT, "no such file", self.url_of(key)
                    ) from None
                is_permanent = failures.is_permanent(error)
                if verb in ("write", "delete") and not is_permanent:
                    self.unanswered[key] += 1
                pause = None if is_permanent else next(pauses, None)
                if pause is None:
                    # The original error can quote credentials, so it is not chained.
                    raise self._failure(verb, key, error) from None
                self._prepare_retry(error)
            time.sleep(pause * random.uniform(0.5, 1.0))

    def _prepare_retry(self, error: Exception) -> None:  # noqa: B027 - few need to
        """Drop any state that would make the next try fail as this one did."""

    def _failure(self, verb: str, key: str, error: Exception) -> StorageError:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        message = self._scrub(f"cannot {verb} {self.url_of(key)}: {cause}")
        failure = StorageError(message, kind=failures.kind_of(error))
        failure.root = self.url
        return failure

    def _download(self, key: str, path: Path) -> None:
        path.write_bytes(self._read(key, 0, None))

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


def size_of(parts: Parts) -> int:
    return sum(map(len, parts))


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))


def is_hidden(key: str) -> bool:
    return key.startswith(".") or "/." in key
