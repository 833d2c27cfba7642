"""Where a task's net comes from: the files of a source, or a version in a store."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from zooport_codecs import formats
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.formats import Source
from zooport_codecs.graph import Net
from zooport_codecs.storage import Location
from zooport_codecs.store import Store, Version

_HASHING_THREADS = 4
_SMALL_BYTES = 1 << 20  # hashed in less time than a thread takes to start


def named_dims(net: Net) -> list[str]:
    """The names of the interface's dimensions, and those inside formulas such as `past+seq`."""
    ends = (*net.graph.inputs, *net.graph.outputs)
    dims = {dim for value in ends for dim in value.shape or () if isinstance(dim, str)}
    formulas = [dim for dim in dims if re.search(r"[+*/(]| - ", dim)]
    return sorted(
        dims.union(*(re.findall(r"[A-Za-z_]\w*\b(?!\()", f) for f in formulas)) - {"", "?"}
    )


def count_nodes(net: Net) -> int:
    return sum(1 for _ in formats.get_format(net.format).operators(net))


class Origin(ABC):
    url: str  # the same for every version of the model

    @abstractmethod
    def net(self) -> Net:
        """A fresh copy each time."""

    @abstractmethod
    def path(self) -> Path:
        """The model in its own format, on the local disk."""

    @abstractmethod
    def past(self, net: Net) -> Header:
        """What is to be said of `net` before anything is done to it."""

    @abstractmethod
    def digests(self) -> dict[str, str]:
        """The digest of each file that the net was read from, by URL, the main one first."""

    @abstractmethod
    def inputs(self) -> dict[str, Any]:
        """What the driver must compare with its listing to know that nothing has changed."""

    def digest(self) -> str:
        """Of the content alone, so that it survives a move."""
        digests = list(self.digests().values())
        return digests[0] if len(digests) == 1 else sha256(json.dumps(digests).encode())

    def check_unchanged(self) -> None:  # noqa: B027 - stored versions cannot change
        """Raise if what was read may be a mix of two states."""


class FileOrigin(Origin):
    def __init__(
        self, location: Location, key: str, format: str, version: str | None, scratch: Path
    ) -> None:
        self._folder = location.open()
        self._source = Source(self._folder, key, scratch / "source")
        self._format, self._version = formats.get_format(format), version
        self._hashes: dict[str, Callable[[], str]] = {}
        self.url = self._folder.url_of(key)

    def decode(self) -> Net:
        return formats.decode(self._source, self._format, self._version)

    def net(self) -> Net:
        source, net = self._source, self.decode()
        if not self._hashes:  # large files are hashed while the passes run
            pool = ThreadPoolExecutor(_HASHING_THREADS)
            for name in sorted(source.files, key=lambda name: (name != source.name, name)):
                file = source.files[name]
                digest = (
                    file.digest if file.size < _SMALL_BYTES else pool.submit(file.digest).result
                )
                self._hashes[source.key_of(name)] = cache(digest)
            pool.shutdown(wait=False)
        return net

    def path(self) -> Path:
        return self._source.main.path

    def digests(self) -> dict[str, str]:
        return {self._folder.url_of(key): digest() for key, digest in self._hashes.items()}

    def inputs(self) -> dict[str, Any]:
        return self._source.inputs()

    def past(self, net: Net) -> Header:
        return Header(
            format=net.format,
            nodes_before=count_nodes(net),
            source_bytes=sum(file.size for file in self._source.files.values()),
            dims=named_dims(net),
            warnings=list(dict.fromkeys(self._source.warnings)),
        )

    def check_unchanged(self) -> None:
        self._source.check_unchanged()


class StoredOrigin(Origin):
    def __init__(self, store: Store, version: Version, scratch: Path) -> None:
        self._store, self._version = store, version
        self._path = scratch / "source" / PurePosixPath(version.model).name
        self.url = store.folder.url_of(version.key.rpartition("/")[0])

    def net(self) -> Net:
        self.header, net, _ = self._store.load(self._version)
        return net

    def past(self, net: Net) -> Header:
        return self.header

    def path(self) -> Path:
        if not self._path.exists():
            formats.write_net(self.net(), self._path)
        return self._path

    def digests(self) -> dict[str, str]:
        return {self._store.folder.url_of(self._version.key): self.header.graph_digest}

    def inputs(self) -> dict[str, Any]:
        return {"files": {self._version.model: self._version.id}}
