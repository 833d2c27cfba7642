"""Folders on fsspec filesystems."""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import fsspec

from zooport_codecs.errors import StorageError, UsageError, import_extra
from zooport_codecs.storage.folder import Entry, Folder, is_hidden
from zooport_codecs.storage.secrets import redact, scrub, split_query

_EXTRAS = {
    **dict.fromkeys(("s3", "s3a"), ("s3fs", "s3")),
    **dict.fromkeys(("gs", "gcs"), ("gcsfs", "gcs")),
    **dict.fromkeys(("az", "abfs", "abfss"), ("adlfs", "azure")),
    "hf": ("huggingface_hub", "hf"),
}
_CONTENT_MARKS = ("ETag", "etag", "generation", "blob_id", "sha", "md5Hash")
_TIMES = ("LastModified", "last_modified", "updated", "mtime", "created")


def _entry(info: Mapping[str, Any]) -> Entry:
    time = next((info[key] for key in _TIMES if info.get(key)), None)
    if isinstance(time, str):
        try:
            time = datetime.fromisoformat(time)
        except ValueError:
            time = None
    seconds = time.timestamp() if isinstance(time, datetime) else float(time or 0)
    mark = next((str(info[key]).strip('"') for key in _CONTENT_MARKS if info.get(key)), seconds)
    size = int(info.get("size") or 0)
    return Entry(size, f"{size}-{mark}" if mark else None, seconds)


def _connect(url: str, library: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    """The filesystem, and the path of `url` in it."""
    options = {"use_listings_cache": False, **options}  # a cache hides what others write
    if library == "adlfs":
        from zooport_codecs.storage.azure import AzureFileSystem

        filesystem = AzureFileSystem(**AzureFileSystem._get_kwargs_from_urls(url) | options)
        return filesystem, filesystem._strip_protocol(url)
    if library == "gcsfs":
        from zooport_codecs.storage.gcs import GcsFileSystem

        return GcsFileSystem(**options), GcsFileSystem._strip_protocol(url)
    if library == "s3fs":
        # Or s3fs sends a HEAD before each GET, to plan parallel ranges that we plan ourselves.
        options.setdefault("max_concurrency", 1)
        if not {"AWS_MAX_ATTEMPTS", "AWS_RETRY_MODE"} & os.environ.keys():
            # These tries multiply ours, but spare a multipart upload from starting again.
            retries = {"retries": {"mode": "standard", "total_max_attempts": 2}}
            options["config_kwargs"] = retries | (options.get("config_kwargs") or {})
    return fsspec.core.url_to_fs(url, **options)  # type: ignore[no-any-return]


def _one_line(text: str, url: str, options: Mapping[str, Any]) -> str:
    """Services follow their message with request numbers and XML."""
    message = re.split(r"\n(?:RequestId|ErrorCode|Content):", scrub(text, url, options))[0]
    return " ".join(filter(None, map(str.strip, message.splitlines())))


class RemoteFolder(Folder):
    concurrency = 16

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(redact(url), partial(_one_line, url=url, options=options))
        protocol = url.partition("://")[0]
        library, extra = _EXTRAS.get(protocol, ("", ""))
        if library and self.url != url:  # they would be taken for a part of the path
            raise UsageError(
                f"{self.url}: credentials go in the storage options or the environment, "
                "not in the URL"
            )
        if library == "huggingface_hub":
            os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        if library:
            import_extra(library, extra, f"{protocol}://")
        self._has_buckets = library in ("s3fs", "gcsfs", "adlfs")
        url, self._query = split_query(url)
        try:
            self._fs, root = _connect(url, library, options)
        except ImportError as error:
            raise UsageError(f"cannot open {self.url}: {error}") from None
        except Exception as error:
            raise StorageError(self._scrub(f"cannot open {self.url}: {error}")) from None
        self._root: str = root.rstrip("/")

    def _path(self, key: str) -> str:
        return (f"{self._root}/{key}" if key else self._root) + self._query

    def _list(self, prefix: str, hidden: bool) -> dict[str, Entry]:
        try:
            infos = self._fs.find(self._path(prefix), detail=True)
        except FileNotFoundError:
            return {}
        if not isinstance(infos, dict):  # adlfs's answer if the path is a file's
            return {}
        root = f"{self._root}/".lstrip("/")
        below = f"{root}{prefix}/" if prefix else root
        found = {}
        for name, info in infos.items():
            path = name.lstrip("/")
            if path.startswith(below) and info["type"] == "file" and not path.endswith("/"):
                key = path.removeprefix(root)
                if hidden or not is_hidden(path.removeprefix(below)):
                    found[key] = _entry(info)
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

    def _write(self, key: str, data: bytes) -> None:
        # Unlike a file opened for writing, this commits nothing when it fails midway.
        self._upload(partial(self._fs.pipe_file, self._path(key), data))

    def _move_in(self, key: str, path: Path) -> None:
        self._upload(partial(self._fs.put_file, str(path), self._path(key)))
        path.unlink()

    def _upload(self, send: Callable[[], object]) -> None:
        try:
            send()
        except FileNotFoundError:
            if self._has_buckets:  # gcsfs gives only the address of its request
                raise FileNotFoundError(errno.ENOENT, "the bucket does not exist") from None
            raise

    def _delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fs.rm_file(self._path(key))
