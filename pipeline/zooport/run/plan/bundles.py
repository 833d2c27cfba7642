"""Finding the folders that `--bundle` names, and all that they hold."""

from __future__ import annotations

import json
import posixpath
from dataclasses import dataclass, field
from functools import cache

from zooport.config import Settings
from zooport.run.plan.listing import SourceListing
from zooport_codecs.document.header import sha256
from zooport_codecs.errors import StorageError
from zooport_codecs.storage import Entry
from zooport_codecs.storage.folder import is_hidden, join


@dataclass
class BundleFolder:
    """One folder of a source. Its files go by their keys below the source."""

    folder: str  # "" for SOURCE itself
    name: str  # in the store
    files: dict[str, Entry] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    unreadable: list[StorageError] = field(default_factory=list)

    @property
    def key(self) -> str:
        """Its key in the cache, which no file can have."""
        return f"{self.folder}/"

    def path(self, key: str) -> str:
        """Return the path of a file inside the bundle."""
        return key.removeprefix(self.key)

    @property
    def fingerprint(self) -> str | None:
        """A digest that changes whenever the folder may have, or None if nothing tells."""
        if any(entry.fingerprint is None for entry in self.files.values()):
            return None
        files = {key: [entry.fingerprint, entry.executable] for key, entry in self.files.items()}
        return sha256(json.dumps([files, sorted(self.empty_folders)], sort_keys=True).encode())


def find_bundles(listing: SourceListing, settings: Settings) -> list[BundleFolder]:
    """Return the outermost folders that match, without the files that `--exclude` leaves out."""
    globs = [glob for glob in settings.bundle_globs if glob.rstrip("/") != "."]
    bundles: dict[str, BundleFolder] = {}

    @cache
    def enclosing(folder: str) -> BundleFolder | None:
        if not folder:
            if len(globs) == len(settings.bundle_globs):
                return None
            return bundles.setdefault("", BundleFolder("", _name_of_source(listing, settings)))
        outer, name = enclosing(posixpath.dirname(folder)), join(settings.prefix, folder)
        if outer is None and not is_hidden(folder) and settings.matches(globs, name):
            return bundles.setdefault(folder, BundleFolder(folder, name))
        return outer

    def bundle_with(key: str, folder: str) -> BundleFolder | None:
        bundle = enclosing(folder) if listing.covers(key) else None
        if bundle and key != bundle.folder and settings.excludes(join(settings.prefix, key)):
            return None
        return bundle

    if settings.bundle_globs:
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
    return [bundle for bundle in bundles.values() if bundle.files or bundle.unreadable]


def _name_of_source(listing: SourceListing, settings: Settings) -> str:
    """Return the name for SOURCE itself: the prefix that it was given, or else its folder's."""
    if settings.source_prefix or (settings.options.prefix and not settings.is_of_a_job):
        return settings.prefix
    return join(settings.prefix, listing.location.split()[1].partition("@")[0])
