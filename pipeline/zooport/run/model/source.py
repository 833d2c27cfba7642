"""A task reads its net from the files of a source, or from a version in a store."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from zooport.run.task import Observed, SourceRef
from zooport_codecs import formats
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.formats import Source
from zooport_codecs.formats.bundle import contents_of
from zooport_codecs.graph import Net
from zooport_codecs.store import Store, Version

_HASHING_THREADS = 4
_SMALL_BYTES = 1 << 20  # hashed in less time than a thread takes to start


def open_source(ref: SourceRef, scratch: Path) -> ModelSource:
    if ref.stored is not None:
        return StoredSource(Store(ref.location), ref.stored, scratch)
    return FileSource(ref, scratch)


class ModelSource(ABC):
    """Gives a task access to one model."""

    url: str  # the same for every version of the model
    _dims: list[str] | None = None

    @abstractmethod
    def net(self) -> Net:
        """Return a fresh copy of the net."""

    @abstractmethod
    def path(self) -> Path:
        """Return the model's main file on the local disk, with its side files beside it."""

    @abstractmethod
    def initial_header(self, net: Net) -> Header:
        """Return the header for `net` before any stage has changed it."""

    @abstractmethod
    def looked_at(self) -> Observed:
        """Return what has been looked at so far, without digests."""

    @abstractmethod
    def digests(self) -> dict[str, str]:
        """Return the digest of each file that the net was read from, by URL, the main one first."""

    def start_hashing(self) -> None:  # noqa: B027 - a stored version has its digest
        """Compute `digests` in the background. Call this after `net`, which finds the files."""

    def check_unchanged(self) -> None:  # noqa: B027 - a stored version cannot change
        """Raise if what was read may be a mix of two states."""

    def observed(self) -> Observed:
        """Return what was read, with its digests, once it is certain that nothing has changed."""
        digests = self.digests()
        self.check_unchanged()
        return replace(self.looked_at(), digests=digests, digest=joint_digest(digests.values()))


class FileSource(ModelSource):
    """Reads a model from its files, in their own format."""

    def __init__(self, ref: SourceRef, scratch: Path) -> None:
        self._ref = ref
        self._folder = ref.location.open()
        self._source = Source(self._folder, ref.key, scratch / "source")
        self._hashes: dict[str, Callable[[], str]] = {}
        self.url = self._folder.url_of(ref.key)

    def net(self) -> Net:
        format = formats.get_format(self._ref.format)
        net = formats.decode(self._source, format, self._ref.format_version)
        self._dims = named_dims(net)
        return net

    def member_files(self) -> list[str]:
        """Return the keys of the side files that would otherwise be taken for models."""
        members = formats.get_format(self._ref.format).parts(self._source)
        return [self._source.key_of(name) for name in members]

    def path(self) -> Path:
        return self._source.local_path()

    def initial_header(self, net: Net) -> Header:
        return Header(
            format=net.format,
            nodes_before=count_nodes(net),
            source_bytes=sum(file.size for file in self._source.files.values()),
            dims=named_dims(net),
            warnings=list(dict.fromkeys(self._source.warnings)),
        )

    def looked_at(self) -> Observed:
        source = self._source
        return Observed(source.fingerprints(), source.searches(), source.side_files(), self._dims)

    def start_hashing(self) -> None:
        source, pool = self._source, ThreadPoolExecutor(_HASHING_THREADS)
        main_first = sorted(source.files, key=lambda name: (name != source.name, name))
        for name in main_first:
            file = source.files[name]
            if file.size < _SMALL_BYTES:
                self._hashes[source.key_of(name)] = cache(file.digest)
            else:
                self._hashes[source.key_of(name)] = pool.submit(file.digest).result
        pool.shutdown(wait=False)

    def digests(self) -> dict[str, str]:
        return {self._folder.url_of(key): digest() for key, digest in self._hashes.items()}

    def check_unchanged(self) -> None:
        self._source.check_unchanged()


class StoredSource(ModelSource):
    """Reads a stored version, or with `member` one member of a stored bundle."""

    def __init__(self, store: Store, version: Version, scratch: Path, member: str = "") -> None:
        self._store, self._version, self._member = store, version, member
        self._path = scratch / "source" / PurePosixPath(member or version.model).name
        self.url = store.folder.url_of(version.key.rpartition("/")[0])
        self._header: Header | None = None

    @property
    def header(self) -> Header:
        self._header = self._header or self._store.header(self._version)
        return self._header.member(self._member) if self._member else self._header

    def net(self) -> Net:
        loaded = self._store.load(self._version)
        net = contents_of(loaded.net).members[self._member] if self._member else loaded.net
        self._header, self._dims = loaded.header, named_dims(net)
        return net

    def path(self) -> Path:
        if not self._path.exists():
            formats.write_net(self.net(), self._path)
        return self._path

    def initial_header(self, net: Net) -> Header:
        return self.header

    def looked_at(self) -> Observed:
        return Observed({self._version.model: self._version.id}, dims=self._dims)

    def digests(self) -> dict[str, str]:
        return {self._store.folder.url_of(self._version.key): self.header.graph_digest}


def joint_digest(digests: Iterable[str]) -> str:
    """Return one digest for the content of several files, whatever their names."""
    digests = list(digests)
    return digests[0] if len(digests) == 1 else sha256(json.dumps(digests).encode())


def named_dims(net: Net) -> list[str]:
    return formats.get_format(net.format).dimension_names(net)


def count_nodes(net: Net) -> int:
    return sum(1 for _ in formats.get_format(net.format).operators(net))
