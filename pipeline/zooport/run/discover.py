"""What a SOURCE holds, from one listing."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from zooport.run.scratch import scratch_folder
from zooport_codecs import formats
from zooport_codecs.errors import DamageError, NotFoundError, StorageError, ZooportError
from zooport_codecs.formats import Format, Source
from zooport_codecs.formats.base import HEAD_BYTES
from zooport_codecs.formats.source import matching
from zooport_codecs.storage import Entry, Folder, Location
from zooport_codecs.store import Store, Version, layout

_MAGIC = re.compile(r"[*?\[]")


@dataclass
class Zoo:
    """The files below `location`, of which SOURCE names those that `covers` accepts."""

    location: Location
    folder: Folder
    entries: dict[str, Entry]
    covers: Callable[[str], object] = lambda key: True
    complete: bool = True  # whether `entries` has all files but hidden ones
    versions: dict[str, Version] = field(default_factory=dict)  # if SOURCE is a store

    def url_of(self, key: str) -> str:
        return self.folder.url_of(f"{layout.MODELS}/{key}" if self.versions else key)

    def is_unchanged(self, inputs: Mapping[str, Any]) -> bool:
        """Whether all that was looked at, as `Source.inputs` gives it, is still the same."""
        files: dict[str, str | None] = inputs.get("files", {})
        for key, fingerprint in files.items():
            entry = self.entries.get(key)
            if entry is None and (not self.complete or "/." in f"/{key}"):
                entry = self.folder.stat(key)
            if fingerprint != (entry and (entry.fingerprint or "unknown")):
                return False
        searches = inputs.get("searches", ())
        return bool(files) and all(
            matching(self._children(folder), glob) == found for folder, glob, found in searches
        )

    def _children(self, folder: str) -> Iterable[str]:
        return self._by_folder[folder] if self.complete else self.folder.children(folder)

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key in self.entries:
            folder, name = posixpath.split(key)
            found[folder].append(name)
        return found

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self.entries)

    def likely_size(self, key: str, parts: Iterable[str]) -> int:
        """With the known side files, or else those whose names differ only after the stem."""
        stem = f"{posixpath.splitext(key)[0]}."
        start = bisect_left(self._sorted, stem)
        alike = takewhile(lambda other: other.startswith(stem), self._sorted[start : start + 16])
        keys = {key, *(parts or alike)}
        return sum(self.entries[other].size for other in keys if other in self.entries)

    def sniff(self, key: str) -> dict[str, Any]:
        """The file's format, if it is a model, and the files that would be mistaken for others."""
        entry = self.entries[key]
        memo: dict[str, Any] = {"files": {key: entry.fingerprint}}
        if self.versions:
            try:
                header = Store(self.location).header(self.versions[key])
            except (DamageError, NotFoundError):  # its task will say so
                return {"format": "unknown"}
            return memo | {
                "format": header.format,
                "size": header.tensor_bytes,
                "dims": header.dims,
            }
        try:
            head = self.folder.read(key, 0, min(entry.size, HEAD_BYTES)) if entry.size else b""
        except (FileNotFoundError, StorageError):
            head, memo = b"", {}  # by its suffix, a model that its task will report
        format = formats.detect(key, head)
        if format is None:
            return memo
        return memo | {"format": format.name, "claims": self._claims(key, format)}

    def _claims(self, key: str, format: Format) -> list[str]:
        if type(format).parts is Format.parts:
            return []
        with scratch_folder() as scratch:
            source = Source(self.folder, key, scratch)
            try:
                return [source.key_of(part) for part in format.parts(source)]
            except (ZooportError, OSError):  # its task will say so
                return []


def discover(source: Location, store: Location) -> Zoo:
    zoo = _one_file(source) or _folder(source) or _glob(source)
    if zoo is None:
        raise NotFoundError(f"there are no models in {source!r}: it is empty or does not exist")
    if store.url == source.url:
        raise ZooportError(f"{store!r} cannot be both the source and the store")
    if store.url.startswith(inside := f"{zoo.location.url.removesuffix('/')}/"):
        own = f"{store.url.removeprefix(inside)}/"
        zoo.entries = {key: entry for key, entry in zoo.entries.items() if not key.startswith(own)}
    return zoo


def _one_file(source: Location) -> Zoo | None:
    location, name = source.split()
    if location.url.endswith("://") and not source.is_process_local:  # a bucket
        return None
    try:
        folder = location.open()
        entry = folder.stat(name)
    except StorageError:  # a user may be allowed to list a folder, but not to look above it
        return None
    return entry and Zoo(location, folder, {name: entry}, name.__eq__, complete=False)


def _folder(source: Location) -> Zoo | None:
    folder = source.open()
    if folder.stat(layout.MARKER) and layout.is_store(folder):
        versions = Store(source).current()
        entries = {name: Entry(0, version.id, 0.0) for name, version in versions.items()}
        return Zoo(source, folder, entries, versions=versions)
    entries = folder.list(hidden=False)
    # Stores that lie inside are not part of the zoo.
    marks = [key for key in entries if key.endswith(f"/{layout.WEIGHTS}/{layout.ZARR_JSON}")]
    stores = tuple(key.removesuffix(f"{layout.WEIGHTS}/{layout.ZARR_JSON}") for key in marks)
    entries = {key: entry for key, entry in entries.items() if not key.startswith(stores)}
    return Zoo(source, folder, entries) if entries else None


def _glob(source: Location) -> Zoo | None:
    """Names are relative to the last folder before the first wildcard."""
    root, parts = source, list[str]()
    while _MAGIC.search(root.url) and not (root.is_local and Path(root.url).is_dir()):
        root, name = root.split()
        parts.insert(0, name)
    zoo = _folder(root) if parts else None
    if zoo is None:
        return None
    from fsspec.utils import glob_translate

    glob = "/".join(parts)
    patterns = [re.compile(glob_translate(glob)), re.compile(glob_translate(f"{glob}/**"))]
    return replace(zoo, covers=lambda key: any(pattern.match(key) for pattern in patterns))
