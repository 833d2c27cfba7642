"""This module finds the folders that `--bundle` names, and all that they hold."""

from __future__ import annotations

import json
import posixpath
import re
from dataclasses import dataclass, field
from functools import cache

from zooport.config import Settings
from zooport.config.globs import matches
from zooport.run.plan.listing import SourceListing
from zooport_codecs.document.header import sha256
from zooport_codecs.errors import StorageError
from zooport_codecs.storage import Entry, Location
from zooport_codecs.storage.folder import is_hidden, join
from zooport_codecs.storage.secrets import redact

_HUB_REVISION = re.compile(r"@(refs/\w+/)?[^/]+")


@dataclass
class BundleFolder:
    """Describes one folder of a source. Its files go by their keys below the source."""

    folder: str  # "" for SOURCE itself
    name: str  # in the store
    files: dict[str, Entry] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    unreadable: list[StorageError] = field(default_factory=list)
    globs: set[str] = field(default_factory=set)  # those that match it, or a folder in it

    @property
    def key(self) -> str:
        """Return the bundle's key in the cache, which no file can have."""
        return f"{self.folder}/"

    def path(self, key: str) -> str:
        """Return the path of a file inside the bundle."""
        return key.removeprefix(self.key)

    @property
    def fingerprint(self) -> str | None:
        """Return a digest that changes whenever the folder may have, or None if nothing tells."""
        if any(entry.fingerprint is None for entry in self.files.values()):
            return None
        files = {key: [entry.fingerprint, entry.executable] for key, entry in self.files.items()}
        return sha256(json.dumps([files, sorted(self.empty_folders)], sort_keys=True).encode())

    @property
    def state(self) -> dict[str, str | None]:
        """Return the fingerprint in the form of a cache entry's `files`."""
        return {self.key: self.fingerprint}


def find_bundles(listing: SourceListing, settings: Settings) -> list[BundleFolder]:
    """Return the outermost folders that match, without the files that `--exclude` leaves out."""
    if not settings.bundle_globs:
        return []
    bundles: list[BundleFolder] = []

    @cache
    def bundle_around(folder: str) -> BundleFolder | None:
        bundle = bundle_around(posixpath.dirname(folder)) if folder else None
        globs = {glob for glob in settings.bundle_globs if _matches(glob, folder, settings)}
        if bundle is None and globs:
            name = join(settings.prefix, folder) if folder else _name_of_source(listing, settings)
            bundle = BundleFolder(folder, name)
            bundles.append(bundle)
        if bundle is not None:
            bundle.globs |= globs
        return bundle

    def bundle_with(key: str, folder: str) -> BundleFolder | None:
        bundle = bundle_around(folder) if listing.covers(key) else None
        if bundle and key != bundle.folder and settings.excludes(join(settings.prefix, key)):
            return None
        return bundle

    scan = listing.scan
    for key in sorted(scan.files):
        if bundle := bundle_with(key, posixpath.dirname(key)):
            bundle.files[key] = scan.files[key]
    for key in sorted(scan.empty_folders):
        if bundle := bundle_with(key, posixpath.dirname(key)):
            bundle.empty_folders.append(key)
    for key, error in scan.unreadable.items():
        if bundle := bundle_with(key, key):
            bundle.unreadable.append(error)
    return [bundle for bundle in bundles if bundle.files or bundle.unreadable]


def _matches(glob: str, folder: str, settings: Settings) -> bool:
    """Return whether a glob of `--bundle` matches a folder of the source."""
    if not folder:
        return glob.rstrip("/") == "."
    if is_hidden(folder):
        return False
    # A wildcard must not stand for the prefix, or `*/*` would match one level too high.
    first, _, rest = glob.removeprefix("./").partition("/")
    if rest and first in settings.prefix.split("/"):
        return settings.matches([glob], join(settings.prefix, folder))
    return matches([glob], folder)


def _name_of_source(listing: SourceListing, settings: Settings) -> str:
    """Return the name for SOURCE itself: the prefix that it was given, or else its folder's."""
    if settings.source_prefix or (settings.options.prefix and not settings.shares_prefix):
        return settings.prefix
    return join(settings.prefix, folder_name(listing.location))


def folder_name(location: Location) -> str:
    """Return the last part of a folder's path, without a URL's login or a Hub revision."""
    url = redact(location.url)
    if url.startswith("hf://"):
        url = _HUB_REVISION.sub("", url)
    return url.rpartition("/")[2]
