"""Where a folder is, in a form that can travel to another process."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from zooport_codecs.errors import UsageError
from zooport_codecs.storage.backends import open_remote
from zooport_codecs.storage.folder import Folder
from zooport_codecs.storage.local import LocalFolder
from zooport_codecs.storage.secrets import redact, split_query

PathOrUrl: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path or an fsspec URL, with its options. It never prints its credentials."""

    url: str
    options: Mapping[str, Any] = field(default_factory=dict)
    query: str = ""  # of a web address, kept apart since it is neither a name nor a glob
    revision: str = ""  # the one commit that is read, if `pinned` found one

    @classmethod
    def of(cls, where: PathOrUrl, options: Mapping[str, Any] | None = None) -> Location:
        url = os.fspath(where).removeprefix("file://").removeprefix("local://")
        if not url:  # most likely a shell variable that is not set
            raise UsageError("a path is empty; write . for the current folder")
        if "://" not in url:
            return cls(os.path.abspath(os.path.expanduser(url)).replace(os.sep, "/"))
        url, query = split_query(url)
        if not url.endswith("://"):
            url = url.rstrip("/")
        return cls(url, dict(options or {}), query)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_process_local(self) -> bool:
        """Return whether only this process sees it, in memory or by a protocol added here."""
        if self.is_local:
            return False
        from fsspec.registry import known_implementations

        protocols = [part.partition("://")[0] for part in self.url.split("::")]
        return any(name == "memory" or name not in known_implementations for name in protocols)

    def split(self) -> tuple[Location, str]:
        """Return the folder above, and the last part of the path."""
        folder, _, name = self.url.rpartition("/")
        if not folder or folder.endswith(":/"):  # a root keeps its slash
            folder += "/"
        return replace(self, url=folder), name

    def open(self) -> Folder:
        if self.is_local:
            return LocalFolder(self.url)
        return open_remote(self.url + self.query, self.options, self.revision)

    def read(self) -> bytes:
        """Return the content of the small file at this location, or raise FileNotFoundError."""
        folder, name = self.split()
        return folder.open().read(name)

    def blocks(self, size: int = 8 << 20) -> Iterator[bytes]:
        """Yield the content of a file that may be large, or raise FileNotFoundError."""
        location, name = self.split()
        folder = location.open()
        if (entry := folder.stat(name)) is None:
            raise FileNotFoundError(name)
        for start in range(0, entry.size, size):
            yield folder.read(name, start, min(start + size, entry.size))

    def pinned(self) -> Location:
        """Return this location at its current commit, if it has commits, or else itself.

        The URL stays as it is, so that what is recorded of a source does not change with each push.
        """
        if self.revision or not self.url.startswith("hf://"):
            return self
        return replace(self, revision=self.open().latest_commit())

    def __repr__(self) -> str:
        return redact(self.url)
