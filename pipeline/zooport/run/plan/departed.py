"""This module finds the stored models that their source no longer has."""

from __future__ import annotations

import posixpath
from bisect import bisect_left
from collections.abc import Iterator

from zooport.run.incremental.cache import CacheEntry
from zooport.run.plan.inventory import Inventory
from zooport.run.plan.listing import SourceListing
from zooport.run.plan.names import Names


def departed(inventory: Inventory, names: Names) -> list[str]:
    """Return the models that came from the inventory's source, and that it no longer has."""
    cache, listing = inventory.cache, inventory.listing

    def source_key(key: str) -> str | None:
        """Return the key in this source that the stored model was made from, if it was."""
        name, entry = inventory.index.name(key), cache[key]
        if entry.result is not None and entry.result.name == name:
            return key
        version = inventory.stored[name].id
        if entry.departed is None or entry.departed[0] != version:
            header, root = inventory.header(name), listing.url_of("x").removesuffix("x")
            origin = header.source.removeprefix(root) if header else ""
            is_ours = posixpath.splitext(origin)[0] == posixpath.splitext(key)[0]
            cache[key] = entry = CacheEntry(departed=[version, origin if is_ours else None])
        assert entry.departed is not None
        found: str | None = entry.departed[1]
        return found

    absent = list(absent_keys(inventory, names))
    origins = inventory.store.folder.map_small_io(source_key, absent)
    return [
        inventory.index.name(key)
        for key, origin in zip(absent, origins, strict=True)
        if origin and listing.covers(origin) and not _has(listing, origin)
    ]


def prune_cache(inventory: Inventory) -> None:
    """Forget the files and the bundles that neither the source nor the store has any longer."""
    cache, listing = inventory.cache, inventory.listing
    for key in cache.entries.keys() - listing.entries.keys() - inventory.stored_keys():
        path = key.removesuffix("/")  # a bundle's key ends with a slash, and is only that for `.`
        is_in_source = not path or _has(listing, path)
        is_in_store = inventory.index.name(path) in inventory.stored
        if listing.covers(key) and not (is_in_source or is_in_store):
            del cache[key]


def _has(listing: SourceListing, key: str) -> bool:
    """Return whether the source has a file, or a folder that was a bundle, at `key`."""
    following = bisect_left(listing.sorted_keys, f"{key}/")
    first = listing.sorted_keys[following : following + 1]
    return key in listing.entries or any(other.startswith(f"{key}/") for other in first)


def absent_keys(inventory: Inventory, names: Names) -> Iterator[str]:
    """Yield the keys of the selected, stored models for which the source has no file."""
    listing, prefix = inventory.listing, inventory.settings.prefix
    below = f"{prefix}/" if prefix else ""
    may_be_translated = any(candidate.is_translation for candidate in inventory.candidates)
    for name in inventory.stored:
        key = name.removeprefix(below)
        if not name.startswith(below) or key in listing.entries or names.is_wanted(name):
            continue
        if listing.scan.may_hide(key):
            continue
        if (may_be_translated or listing.covers(key)) and inventory.settings.selects(name):
            yield key
