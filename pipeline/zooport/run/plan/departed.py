"""Finding the stored models that their source no longer has."""

from __future__ import annotations

import posixpath
from bisect import bisect_left
from collections.abc import Iterator

from zooport.run.incremental.cache import CacheEntry
from zooport.run.plan.listing import SourceListing
from zooport.run.plan.names import Names
from zooport.run.plan.source_plan import SourcePlan


def departed(plan: SourcePlan, names: Names) -> list[str]:
    """Return the models that came from the plan's source, and that it no longer has."""
    cache, listing = plan.cache, plan.listing
    for key in cache.entries.keys() - listing.entries.keys() - plan.stored_keys():
        if listing.covers(key) and plan.index.name(key) not in plan.stored:
            del cache[key]

    def source_key(key: str) -> str | None:
        """Return the key in this source that the stored model was made from, if it was."""
        name, entry = plan.index.name(key), cache[key]
        if entry.result is not None and entry.result.name == name:
            return key
        version = plan.stored[name].id
        if entry.departed is None or entry.departed[0] != version:
            header, root = plan.header(name), listing.url_of("x").removesuffix("x")
            origin = header.source.removeprefix(root) if header else ""
            is_ours = posixpath.splitext(origin)[0] == posixpath.splitext(key)[0]
            cache[key] = entry = CacheEntry(departed=[version, origin if is_ours else None])
        assert entry.departed is not None
        found: str | None = entry.departed[1]
        return found

    absent = list(absent_keys(plan, names))
    origins = plan.store.folder.map_small_io(source_key, absent)
    return [
        plan.index.name(key)
        for key, origin in zip(absent, origins, strict=True)
        if origin and listing.covers(origin) and not _has(listing, origin)
    ]


def _has(listing: SourceListing, key: str) -> bool:
    """Return whether the source has a file, or a folder that was a bundle, at `key`."""
    following = bisect_left(listing.sorted_keys, f"{key}/")
    first = listing.sorted_keys[following : following + 1]
    return key in listing.entries or any(other.startswith(f"{key}/") for other in first)


def absent_keys(plan: SourcePlan, names: Names) -> Iterator[str]:
    """Yield the keys of the selected models in the store for which the source has no file."""
    prefix = plan.settings.prefix
    below = f"{prefix}/" if prefix else ""
    may_be_translated = any(candidate.is_translation for candidate in plan.candidates)
    for name in plan.stored:
        key = name.removeprefix(below)
        if not name.startswith(below) or key in plan.listing.entries or names.is_wanted(name):
            continue
        if plan.listing.scan.may_hide(key):
            continue
        if (may_be_translated or plan.listing.covers(key)) and plan.settings.selects(name):
            yield key
