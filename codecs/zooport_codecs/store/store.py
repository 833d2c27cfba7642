"""Listing, loading and publishing the versions of models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from zooport_codecs.document.header import BODY_START, Header, read_header, sha256, write_header
from zooport_codecs.document.read import read_body
from zooport_codecs.errors import DamageError, NotFoundError, ZooportError, did_you_mean
from zooport_codecs.graph import Net
from zooport_codecs.storage import Location
from zooport_codecs.storage.folder import join
from zooport_codecs.store import layout, leases
from zooport_codecs.store.arrays import StoredTensor, array_folder, array_names
from zooport_codecs.store.intents import Intent
from zooport_codecs.store.tags import Tags
from zooport_codecs.store.versions import Kind, Version, is_below

_USUAL_HEADER_BYTES = 16 << 10


class Loaded(NamedTuple):
    header: Header
    net: Net
    arrays: dict[str, StoredTensor]  # by name


class Store:
    """A store of models. The constructor sends no request; `open` checks that the store exists."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.folder = location.open()
        self.tags = Tags(self.folder)

    @classmethod
    def open(cls, location: Location) -> Store:
        store = cls(location)
        layout.require_store(store.folder)
        return store

    def history(self, prefix: str = "") -> dict[str, list[Version]]:
        """Return the versions of each model at or below `prefix`, oldest first, in one listing."""
        return Version.grouped(self.folder.keys(join(layout.MODELS, prefix)))

    def current(self, prefix: str = "") -> dict[str, Version]:
        return {name: versions[-1] for name, versions in self.history(prefix).items()}

    def select(self, prefix: str = "", tag: str | None = None) -> dict[str, Version]:
        """Return the current or the tagged version of each model at or below `prefix`."""
        prefix = prefix.strip("/")
        if tag is None:
            return self.current(prefix)
        tagged = self.tags.read(tag).items()
        return {name: version for name, version in tagged if is_below(name, prefix)}

    def has(self, name: str) -> bool:
        return bool(self._versions(name))

    def versions(self, name: str) -> list[Version]:
        """Return the model's versions, oldest first, or raise NotFoundError."""
        versions = self._versions(name)
        if not versions:
            raise self.no_such_model(name)
        return versions

    def _versions(self, name: str) -> list[Version]:
        if not name or ".." in name.split("/"):
            return []
        return self.history(name).get(name, [])

    def no_such_model(self, name: str) -> NotFoundError:
        """Return the error for an unknown model, with a similar name as a hint."""
        names = list(self.history())
        longer = [other for other in names if name and name.casefold() in other.casefold()]
        hint = did_you_mean(name, longer, cutoff=0) or did_you_mean(name, names)
        return NotFoundError(f"{self.folder.url} has no model {name!r}{hint}")

    def resolve(self, reference: str) -> Version:
        """Return the version that `MODEL`, `MODEL@NUMBER`, `MODEL@ID` or `MODEL@TAG` names."""
        if versions := self._versions(reference):  # a model's own name may hold an @
            return versions[-1]
        name, at, wanted = reference.rpartition("@")
        if not at:
            raise self.no_such_model(reference)
        versions = self.versions(name)
        if wanted[:1].isalpha():
            tagged = self.tags.read(wanted).get(name)
            if tagged is None:
                raise NotFoundError(f"the tag {wanted!r} does not include {name}")
            return tagged
        version_id, number = wanted.removesuffix(".yaml"), wanted.lstrip("0")
        for version in reversed(versions):
            if version.id == version_id or str(version.number) == number:
                return version
        numbers = ", ".join(str(version.number) for version in versions)
        raise NotFoundError(f"{name} has no version {wanted!r}; it has {numbers}")

    def header(self, version: Version) -> Header:
        """Return the version's header, without reading all of a large document."""
        with self._reading(version):
            data = self.folder.read(version.key, 0, _USUAL_HEADER_BYTES)
            if BODY_START not in data:
                data = self.folder.read(version.key)
            return _checked_header(version, data)[0]

    def headers(self, versions: Sequence[Version]) -> Sequence[Header | ZooportError]:
        """Return each version's header, or the error for one that is damaged or missing."""

        def read(version: Version) -> Header | ZooportError:
            try:
                return self.header(version)
            except (DamageError, NotFoundError) as error:
                return error

        return self.folder.map_small_io(read, versions)

    def document(self, version: Version) -> tuple[Header, bytes]:
        """Return the header and the text of the body, both checked against their checksums."""
        with self._reading(version):
            return _checked_document(version, self.folder.read(version.key))

    def text_and_arrays(self, version: Version) -> tuple[bytes, list[StoredTensor]]:
        """Return the document's whole text, checked, and the arrays that it refers to."""
        arrays: dict[str, StoredTensor] = {}
        with self._reading(version):
            text = self.folder.read(version.key)
            read_body(_checked_document(version, text)[1], partial(self._array, arrays))
        return text, list(arrays.values())

    def load(self, version: Version) -> Loaded:
        """Return the version's header and net, whose weights are read when they are asked for."""
        header, body = self.document(version)
        arrays: dict[str, StoredTensor] = {}
        with self._reading(version):
            return Loaded(header, read_body(body, partial(self._array, arrays)), arrays)

    def net_in(self, body: bytes) -> Net:
        """Return the net of a body that is not published, but whose arrays are in this store."""
        return read_body(body, partial(self._array, {}))

    def _array(
        self, arrays: dict[str, StoredTensor], name: str, dtype: str, shape: list[int]
    ) -> StoredTensor:
        if name not in arrays:
            arrays[name] = StoredTensor(self.folder, name, dtype, shape)
        return arrays[name]

    def publish(
        self, name: str, parent: Version | None, kind: Kind, header: Header, body: bytes, lease: str
    ) -> Version:
        """Make a version visible. Its arrays were written, or found, under the same `lease`."""
        header = replace(header, parent=parent.id if parent else None, graph_digest=sha256(body))
        head, checksum = write_header(header)
        version = Version.after(name, parent, kind, checksum)
        self.write_document(version, head + body, lease)
        return version

    def restore(self, version: Version, header: Header, body: bytes, lease: str) -> None:
        """Write a document again, as it was before its graph was damaged."""
        self.write_document(version, write_header(header)[0] + body, lease)

    def write_document(self, version: Version, text: bytes, lease: str) -> None:
        """Write a whole document. Its arrays were written, or found, under the same `lease`."""
        header = read_header(text)[0]
        if header.members or header.labels or header.source_format:
            # Release 0.1.0 would drop these fields from a version that it rolls back or migrates.
            layout.enable(self.folder, layout.Feature.BUNDLES_LABELS_AND_TRANSLATIONS)
        with Intent(self.folder, lease, "keep", map(array_folder, array_names(text))) as intent:
            intent.write(version.key, text)
        if leases.was_broken_by_first_release(self.folder, lease):
            self.folder.delete(version.key)  # that collector may have missed it
            raise leases.LeaseLapsedError
        self.folder.flush([version.key])

    def set_aside(self, version: Version, lease: str) -> None:
        """Rename a damaged document to `*.damaged`, so that it is kept but is no version."""
        data = self.folder.read_if_present(version.key)
        if data is not None:
            self.folder.write(f"{version.key}.damaged", data)
            with Intent(self.folder, lease, "delete", [version.key]) as intent:
                intent.delete(version.key)

    @contextmanager
    def _reading(self, version: Version) -> Iterator[None]:
        """Turn the errors of reading a document into ones that name its file."""
        url = self.folder.url_of(version.key)
        try:
            yield
        except FileNotFoundError:
            raise NotFoundError(f"the graph {url} is missing") from None
        except (ValueError, LookupError, TypeError) as error:
            raise DamageError(f"the graph {url} is damaged: {error}") from None


def _checked_document(version: Version, data: bytes) -> tuple[Header, bytes]:
    header, start = _checked_header(version, data)
    if sha256(body := data[start:]) != header.graph_digest:
        raise ValueError("its graph does not match its checksum")
    return header, body


def _checked_header(version: Version, data: bytes) -> tuple[Header, int]:
    header, checksum, start = read_header(data)
    if not checksum.startswith(version.digest):
        raise ValueError("its checksum is not the one in its name")
    return header, start
