"""Folders on fsspec filesystems."""

from __future__ import annotations

import contextlib
import errno
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import fsspec

from zooport_codecs.errors import UsageError
from zooport_codecs.storage.folder import Folder, Parts, R, T, Writer, is_hidden, join, size_of
from zooport_codecs.storage.listing import Entry
from zooport_codecs.storage.secrets import redact, scrub, split_query
from zooport_codecs.threads import Budget

SMALL_REQUESTS_AT_ONCE = 32
UPLOAD_BYTES = 24 << 20  # the most that a batch has under way, since each upload is copied twice
_CONTENT_TAGS = ("ETag", "etag", "generation", "blob_id", "sha", "md5Hash")
_TIMES = ("LastModified", "last_modified", "updated", "mtime", "created")


def _entry(info: Mapping[str, Any]) -> Entry:
    size, seconds = int(info.get("size") or 0), _modified(info)
    tags = (str(info[key]).strip('"') for key in _CONTENT_TAGS if info.get(key))
    tag = next(tags, seconds)
    if not tag:  # nothing would show a change between two ranges
        return Entry(size, None, seconds, has_ranges=False)
    return Entry(size, f"{size}-{tag}", seconds)


def _modified(info: Mapping[str, Any]) -> float:
    """Return the file's time in seconds since 1970, or 0 if the filesystem gives none."""
    time = next((info[key] for key in _TIMES if info.get(key)), 0)
    if isinstance(time, str):
        try:
            time = datetime.fromisoformat(time)
        except ValueError:
            return 0.0
    return time.timestamp() if isinstance(time, datetime) else float(time)


def _one_line(text: str, url: str, options: Mapping[str, Any]) -> str:
    """Return a service's message without secrets, and without its request numbers and XML."""
    message = re.split(r"\n(?:RequestId|ErrorCode|Content):", scrub(text, url, options))[0]
    return " ".join(filter(None, map(str.strip, message.splitlines())))


class RemoteFolder(Folder):
    """A folder on any fsspec filesystem. Subclasses adapt it to one service."""

    concurrency = 12  # each may hold a chunk, both plain and compressed

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(redact(url), partial(_one_line, url=url, options=options))
        self._address, self._query = split_query(url)
        self._options = options
        self._open()

    def _open(self) -> None:
        options = {"use_listings_cache": False, **self._options}  # it hides what others write
        try:
            self._fs, root = self._connect(self._address, options)
        except ImportError as error:
            raise UsageError(f"cannot open {self.url}: {error}") from None
        except Exception as error:
            raise self._failure("open", "", error) from None
        self._root: str = root.rstrip("/")

    def _connect(self, url: str, options: dict[str, Any]) -> tuple[Any, str]:
        """Return the filesystem, and the path of `url` in it."""
        return fsspec.core.url_to_fs(url, **options)  # type: ignore[no-any-return]

    def map_small_io(self, function: Callable[[T], R], items: Iterable[T]) -> tuple[R, ...]:
        with ThreadPoolExecutor(SMALL_REQUESTS_AT_ONCE) as pool:
            return tuple(pool.map(function, items))

    @contextlib.contextmanager
    def batch(self) -> Iterator[Writer]:
        under_way = Budget(UPLOAD_BYTES)

        def write(key: str, parts: Parts) -> None:
            with under_way.hold(size_of(parts)):
                self.write(key, b"".join(parts))

        yield write

    def _name(self, key: str) -> str:
        """Return what the filesystem's listings call `key`."""
        return f"{self._root}/{key}" if key else self._root

    def _path(self, key: str) -> str:
        return self._name(key) + self._query

    def _list(self, prefix: str, hidden: bool) -> dict[str, Entry]:
        try:
            infos = self._fs.find(self._path(prefix), detail=True)
        except FileNotFoundError:
            return {}
        if not isinstance(infos, dict):  # adlfs's answer if the path is a file's
            return {}
        below = f"{self._name(prefix)}/".lstrip("/")
        found = {}
        for name, info in infos.items():
            path = name.lstrip("/")
            if path.startswith(below) and info["type"] == "file" and not path.endswith("/"):
                relative = path.removeprefix(below)
                if hidden or not is_hidden(relative):
                    found[join(prefix, relative)] = _entry(info)
        return found

    def _children(self, prefix: str) -> set[str]:
        folder = self._path(prefix)
        try:
            paths = [path.strip("/") for path in self._fs.ls(folder, detail=False)]
        except FileNotFoundError:
            return set()
        return {path.rpartition("/")[2] for path in paths if path != folder.strip("/")}

    def _stat(self, key: str) -> Entry | None:
        try:
            info = self._fs.info(self._path(key))
        except FileNotFoundError:
            return None
        return _entry(info) if info["type"] == "file" else None

    def _read(self, key: str, start: int, stop: int | None) -> bytes:
        span = {} if (start, stop) == (0, None) else {"start": start, "end": stop}
        return bytes(self._fs.cat_file(self._path(key), **span))

    def _download(self, key: str, path: Path) -> None:
        with self._fs.open(self._path(key), "rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)

    def _write(self, key: str, data: bytes) -> None:
        # Unlike a file opened for writing, this commits nothing when it fails midway.
        self._upload(partial(self._fs.pipe_file, self._path(key), data))

    def _move_in(self, key: str, path: Path) -> None:
        self._upload(partial(self._put_file, path, self._path(key)))
        path.unlink()

    def _put_file(self, path: Path, target: str) -> None:
        self._fs.put_file(str(path), target)

    def _upload(self, send: Callable[[], object]) -> None:
        send()

    def _delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fs.rm_file(self._path(key))


class BucketFolder(RemoteFolder):
    """A folder in an object store, where an upload can only find the bucket missing."""

    def _upload(self, send: Callable[[], object]) -> None:
        try:
            send()
        except FileNotFoundError:  # gcsfs gives only the address of its request
            raise FileNotFoundError(errno.ENOENT, "the bucket does not exist") from None
