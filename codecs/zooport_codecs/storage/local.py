"""Folders on a local or network disk.

These bypass fsspec, whose local writes are neither atomic nor flushed, and whose paths are globs.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path

from zooport_codecs.errors import StorageError
from zooport_codecs.storage.direct import write_new
from zooport_codecs.storage.folder import Folder, Parts, R, T, Writer, join, size_of
from zooport_codecs.storage.listing import TOOL_FOLDERS, Entry, Listing
from zooport_codecs.storage.mounts import is_networked

TEMPORARY_PREFIX = ".zooport-tmp-"
_LARGE_BYTES = 1 << 20  # flushed at once, so that the disk works while other threads compress
_WAITING_BYTES = 64 << 20  # the most that a batch leaves for `gc` if its process is killed
_BROKEN_LINK_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def temporary_name() -> str:
    return TEMPORARY_PREFIX + os.urandom(8).hex()


def _entry(status: os.stat_result) -> Entry:
    # The change time catches an edit whose modification time was set back.
    fingerprint = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"
    return Entry(status.st_size, fingerprint, status.st_mtime, bool(status.st_mode & stat.S_IXUSR))


def flush_path(path: str) -> None:
    """Make a file's content, or the names in a folder, survive a power cut."""
    if os.name != "posix" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class LocalFolder(Folder):
    concurrency = 6  # beyond the cores, to cover the waits for the disk to flush
    threaded_from = 12

    def __init__(self, root: str) -> None:
        super().__init__(root, scrub=str)

    def path_of(self, key: str) -> Path:
        return Path(self.url_of(key))

    def keys(self, prefix: str = "") -> Iterable[str]:
        keys = []
        for key, item in self._walk(prefix, hidden=True):
            if item.is_symlink():  # fail if it cannot be followed, since it may be a folder
                self._try("look up", key, partial(_status, item))
            keys.append(key)
        return keys

    def list(self, prefix: str = "", *, hidden: bool = True) -> dict[str, Entry]:
        return self._list(prefix, hidden)  # each step of the walk is retried by itself

    def scan(self, prefix: str = "", *, hidden: bool = False) -> Listing:
        listing = Listing()
        for key, item in self._walk(prefix, hidden, listing):
            try:
                self._add(listing, key, item)
            except StorageError as error:
                listing.unreadable[key] = error
        return listing

    def map_small_io(self, function: Callable[[T], R], items: Iterable[T]) -> tuple[R, ...]:
        if is_networked(self.url):
            return self.map_io(function, items)
        return tuple(map(function, items))  # threads would only fight for the GIL

    def _list(self, prefix: str, hidden: bool) -> dict[str, Entry]:
        listing = Listing()
        for key, item in self._walk(prefix, hidden):
            self._add(listing, key, item)
        return listing.files

    def _add(self, listing: Listing, key: str, item: os.DirEntry[str]) -> None:
        status = self._try("look up", key, partial(_status, item))
        if status is not None:
            if stat.S_ISREG(status.st_mode):
                listing.files[key] = _entry(status)
        elif item.is_symlink():  # listed, so that whoever reads it reports it by name
            listing.files[key] = Entry(0, None, 0.0)
            listing.broken_links.add(key)

    def _walk(
        self, prefix: str, hidden: bool, source: Listing | None = None
    ) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Yield everything below `prefix` that is not a folder, following links.

        When a `source` is being listed, its empty and unreadable folders are noted there.
        """
        # Each folder goes with the folders from which links were followed to reach it.
        pending: deque[tuple[str, tuple[str, ...]]] = deque([(prefix, ())])
        while pending:
            folder, links = pending.pop()
            try:
                items = self._try("list", folder, partial(_items, self.url_of(folder), hidden))
            except StorageError as error:
                if source is None or folder == prefix:
                    raise
                source.unreadable[folder] = error
                continue
            if source is not None:
                items = [item for item in items if not _is_tool_folder(item)]
                if not items and folder != prefix:
                    source.empty_folders.add(folder)
            for item in items:
                key = join(folder, item.name)
                if not _is_folder(item):
                    yield key, item
                elif not item.is_symlink():
                    pending.append((key, links))
                else:
                    visited = (*links, os.path.dirname(item.path))
                    if not _leads_back(item.path, visited):
                        pending.append((key, visited))

    def _children(self, prefix: str) -> set[str]:
        try:
            return set(os.listdir(self.url_of(prefix)))
        except FileNotFoundError:
            return set()

    def _stat(self, key: str) -> Entry | None:
        try:
            status = os.stat(self.url_of(key))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _entry(status) if stat.S_ISREG(status.st_mode) else None

    def _read(self, key: str, start: int, stop: int | None) -> bytes:
        with open(self.url_of(key), "rb") as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def _write(self, key: str, data: bytes) -> None:
        self._write_parts(key, [data])

    def _write_parts(self, key: str, parts: Parts, flush: bool = True) -> None:
        temporary = self._stage(key, parts)
        with _removed_on_error([temporary]):
            if flush:
                flush_path(temporary)
            os.replace(temporary, self.url_of(key))

    def write(self, key: str, data: bytes, *, durable: bool = True) -> None:
        if durable:
            super().write(key, data)
        else:
            self._try("write", key, lambda: self._write_parts(key, [data], flush=False))

    def _stage(self, key: str, parts: Parts) -> str:
        """Write a temporary file beside the place of `key`."""
        folder = os.path.dirname(self.url_of(key))
        temporary = os.path.join(folder, temporary_name())
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        with _removed_on_error([temporary]):
            write_new(temporary, parts)
        return temporary

    @contextlib.contextmanager
    def batch(self) -> Iterator[Writer]:
        """Yield a writer whose small files wait under temporary names, to be flushed together."""
        keys: list[str] = []
        waiting: dict[str, str] = {}
        room = _WAITING_BYTES

        def write(key: str, parts: Parts) -> None:
            nonlocal room
            keys.append(key)
            if (size := size_of(parts)) < min(room, _LARGE_BYTES):
                room -= size
                waiting[key] = self._try("write", key, lambda: self._stage(key, parts))
            else:
                self._try("write", key, lambda: self._write_parts(key, parts))

        with _removed_on_error(waiting.values()):
            yield write
            # Content before names: we may be replacing another writer's file that is in use.
            self._flush_paths(waiting.values())
            self.map_small_io(lambda key: self._put_in_place(key, waiting[key]), waiting)
            self._flush_paths(self._folders_above(keys))

    def _put_in_place(self, key: str, temporary: str) -> None:
        path, staged = self.url_of(key), self._try("write", key, lambda: os.stat(temporary))

        def rename() -> None:
            try:
                os.replace(temporary, path)
            except FileNotFoundError:  # a network disk may have done it, and lost its answer
                if not os.path.samestat(staged, os.stat(path)):
                    raise

        self._try("write", key, rename)

    def _move_in(self, key: str, path: Path) -> None:
        self.path_of(key).parent.mkdir(parents=True, exist_ok=True)
        os.replace(path, self.url_of(key))

    def _delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.url_of(key))

    def flush(self, keys: Iterable[str]) -> None:
        """Flush the folders above `keys`. `write` has flushed the files' content already."""
        self._flush_paths(self._folders_above([*keys]))

    def _folders_above(self, keys: Collection[str]) -> set[str]:
        if not keys:
            return set()
        folders = {key.rsplit("/", up)[0] for key in keys for up in range(1, key.count("/") + 1)}
        return {self.url, *map(self.url_of, folders)}

    def _flush_paths(self, paths: Collection[str]) -> None:
        try:
            self.map_io(flush_path, paths)
        except OSError as error:  # never retried, since a fault is reported only once
            raise self._failure("flush", "", error) from None

    def prune(self, prefix: str) -> None:
        for folder, _, files in os.walk(self.url_of(prefix), topdown=False):
            if not files and not folder.endswith("/"):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)


def _items(folder: str, hidden: bool) -> list[os.DirEntry[str]]:
    try:
        items = [item for item in os.scandir(folder) if item.name != "lost+found"]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [item for item in items if hidden or not item.name.startswith(".")]


def _status(item: os.DirEntry[str]) -> os.stat_result | None:
    """Return the status of what `item` leads to, or None if it is gone or is a broken link."""
    try:
        return item.stat()
    except OSError as error:
        if error.errno in _BROKEN_LINK_ERRNOS:
            return None
        raise


def _is_folder(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError:  # `_status` meets the same error, and reports it
        return False


def _is_tool_folder(item: os.DirEntry[str]) -> bool:
    return item.name in TOOL_FOLDERS and _is_folder(item)


def _leads_back(link: str, visited: Iterable[str]) -> bool:
    """Return whether following `link` would lead to one of the `visited` folders again."""
    target = Path(link).resolve()
    return any(Path(folder).resolve().is_relative_to(target) for folder in visited)


@contextlib.contextmanager
def _removed_on_error(paths: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for path in paths:
            with contextlib.suppress(OSError):
                os.unlink(path)
        raise
