"""This module lists a SOURCE, once for all variants."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from zooport.run.incremental.cache import CacheEntry
from zooport_codecs import formats
from zooport_codecs.errors import DamageError, NotFoundError, StorageError, ZooportError
from zooport_codecs.formats.base import HEAD_BYTES
from zooport_codecs.formats.source import matching
from zooport_codecs.storage import Entry, Folder, Location
from zooport_codecs.storage.folder import is_hidden
from zooport_codecs.storage.listing import Listing
from zooport_codecs.store import Store, Version, layout

_WILDCARD = re.compile(r"[*?\[]")
_MOST_ALIKE = 16  # files with a model's stem that count towards its likely size
_STORE_MARK = f"{layout.WEIGHTS}/{layout.ZARR_JSON}"
_HUB_BLOB = re.compile(r"(.*/|)blobs/[0-9a-f]{40}([0-9a-f]{24})?(\.incomplete)?")


@dataclass(frozen=True)
class Recognised:
    """Holds what the first bytes of a file tell."""

    entry: CacheEntry
    is_index: bool = False  # whether it names files that would otherwise be taken for models


@dataclass
class SourceListing:
    """Holds the files below `location`, of which SOURCE names those that `covers` accepts."""

    location: Location
    folder: Folder
    entries: dict[str, Entry]
    covers: Callable[[str], object] = lambda key: True
    is_complete: bool = True  # whether `entries` has all files but hidden ones
    versions: dict[str, Version] = field(default_factory=dict)  # if SOURCE is a store
    scan: Listing = field(default_factory=Listing)  # with hidden files, if they were asked for
    _recognised: dict[str, Recognised] = field(default_factory=dict)  # shared by the variants

    def url_of(self, key: str) -> str:
        return self.folder.url_of(f"{layout.MODELS}/{key}" if self.versions else key)

    def is_unchanged(self, cached: CacheEntry) -> bool:
        """Return whether all that the cache entry rests on is still the same."""
        for key, fingerprint in cached.files.items():
            entry = self.entries.get(key)
            if entry is None and (not self.is_complete or is_hidden(key)):
                entry = self.folder.stat(key)
            if fingerprint != (entry and (entry.fingerprint or "unknown")):
                return False
        for folder, glob, found in cached.searches:
            if matching(self._children(folder), glob) != found:
                return False
        return bool(cached.files)

    def likely_size(self, key: str, side_files: Iterable[str]) -> int:
        """Return a model's size, guessing by their names at side files that are not yet known."""
        stem = f"{posixpath.splitext(key)[0]}."
        start = bisect_left(self.sorted_keys, stem)
        following = self.sorted_keys[start : start + _MOST_ALIKE]
        alike = takewhile(lambda other: other.startswith(stem), following)
        keys = {key, *(side_files or alike)}
        return sum(self.entries[other].size for other in keys if other in self.entries)

    def recognise(self, key: str) -> Recognised:
        """Tell whether a file is a model, from one small read."""
        if key not in self._recognised:
            recognise = self._recognise_version if self.versions else self._recognise_file
            self._recognised[key] = recognise(key)
        return self._recognised[key]

    @cached_property
    def sorted_keys(self) -> list[str]:
        return sorted(self.entries)

    def _recognise_file(self, key: str) -> Recognised:
        entry = self.entries[key]
        files = {key: entry.fingerprint}
        try:
            head = self.folder.read(key, 0, min(entry.size, HEAD_BYTES)) if entry.size else b""
        except (FileNotFoundError, StorageError):
            head, files = b"", {}  # if its suffix is a model's, its task will say what is wrong
        format = formats.detect(key, head)
        if format is None:
            return Recognised(CacheEntry(files))
        return Recognised(CacheEntry(files, format=format.name), format.has_parts(key, head))

    def _recognise_version(self, key: str) -> Recognised:
        try:
            header = Store(self.location).header(self.versions[key])
        except (DamageError, NotFoundError):  # its task will say so
            return Recognised(CacheEntry(format="unknown"))
        entry = CacheEntry({key: self.entries[key].fingerprint}, format=header.format)
        return Recognised(replace(entry, side_files=[], dims=header.dims, size=header.tensor_bytes))

    def _children(self, folder: str) -> Iterable[str]:
        return self._by_folder[folder] if self.is_complete else self.folder.children(folder)

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key in self.entries:
            folder, name = posixpath.split(key)
            found[folder].append(name)
        return found


def list_source(source: Location, store: Location, hidden: bool = False) -> SourceListing:
    """List SOURCE, which is a file, a folder, a glob or a store. `store` is no part of it.

    With `hidden`, the listing's `scan` has hidden files too.
    """
    listing = _one_file(source) or _folder(source, hidden) or _glob(source, hidden)
    if listing is None:
        raise NotFoundError(f"there are no models in {source!r}: it is empty or does not exist")
    if store.url == source.url:
        raise ZooportError(f"{store!r} cannot be both the source and the store")
    if store.url.startswith(inside := f"{listing.location.url.removesuffix('/')}/"):
        own = f"{store.url.removeprefix(inside)}/"
        listing.entries = {
            k: entry for k, entry in listing.entries.items() if not k.startswith(own)
        }
    return listing


def _one_file(source: Location) -> SourceListing | None:
    location, name = source.split()
    if location.url.endswith("://") and not source.is_process_local:  # a bucket
        return None
    try:
        folder = location.open()
        entry = folder.stat(name)
    except StorageError:  # a user may be allowed to list a folder, but not to look above it
        return None
    if entry is None:
        return None
    return SourceListing(
        location, folder, {name: entry}, covers=lambda key: key == name, is_complete=False
    )


def _folder(source: Location, hidden: bool) -> SourceListing | None:
    folder = source.open()
    # On a disk, reading a folder of that name is an error. In a bucket, `stat` costs two requests.
    may_be_a_store = not source.is_local or folder.stat(layout.MARKER) is not None
    if may_be_a_store and layout.is_store(folder):
        versions = Store(source).current()
        entries = {name: Entry(0, version.id, 0.0) for name, version in versions.items()}
        return SourceListing(source, folder, entries, versions=versions)
    scan = folder.scan(hidden=hidden)
    others = _not_part_of_the_zoo(scan.files)
    if others:
        scan.files = {k: entry for k, entry in scan.files.items() if not k.startswith(others)}
        scan.empty_folders = {key for key in scan.empty_folders if not key.startswith(others)}
    entries = {key: entry for key, entry in scan.files.items() if not (hidden and is_hidden(key))}
    is_empty = not (scan.files or scan.unreadable)
    return None if is_empty else SourceListing(source, folder, entries, scan=scan)


def _not_part_of_the_zoo(keys: Iterable[str]) -> tuple[str, ...]:
    """Return the folders that are stores, or hold what the snapshots of a Hub cache link to."""
    stores, hub_repositories, with_snapshots = set(), set(), set()
    for key in keys:
        if key.endswith(f"/{_STORE_MARK}"):
            stores.add(key.removesuffix(_STORE_MARK))
        elif "blobs/" in key and (blob := _HUB_BLOB.fullmatch(key)):
            hub_repositories.add(blob[1])
        elif "snapshots/" in key:
            with_snapshots.add(key.partition("snapshots/")[0])
    return (*stores, *(f"{folder}blobs/" for folder in hub_repositories & with_snapshots))


def _glob(source: Location, hidden: bool) -> SourceListing | None:
    """List the last folder before the first wildcard, to which names are then relative."""
    root, parts = source, list[str]()
    while _WILDCARD.search(root.url) and not (root.is_local and Path(root.url).is_dir()):
        root, name = root.split()
        parts.insert(0, name)
    listing = _folder(root, hidden) if parts else None
    if listing is None:
        return None
    from fsspec.utils import glob_translate

    glob = "/".join(parts)
    patterns = [re.compile(glob_translate(glob)), re.compile(glob_translate(f"{glob}/**"))]
    return replace(listing, covers=lambda key: any(pattern.match(key) for pattern in patterns))
