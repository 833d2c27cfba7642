"""This module sorts the files of a source into models, their side files and other files."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from zooport.config import Settings
from zooport.run.incremental.cache import CacheEntry, PlanCache
from zooport.run.plan.listing import SourceListing
from zooport.run.task import Outcome, SourceRef, Task
from zooport_codecs.formats import all_formats
from zooport_codecs.storage.folder import join

Inspect: TypeAlias = Callable[[Sequence[Task]], list[Outcome]]


class SourceIndex:
    """Sorts the files of a source, by their keys. `update` gives each an entry in the cache.

    The driver itself reads only the first bytes of a changed file. Where the plan needs more, as
    the names in an index of shards, it has `inspect` run a task.
    """

    def __init__(
        self, listing: SourceListing, cache: PlanCache, settings: Settings, inspect: Inspect
    ) -> None:
        self.listing, self.cache = listing, cache
        self._settings = settings
        self._inspect = inspect
        self._inspected: set[str] = set()
        self.keys = [key for key in listing.sorted_keys if listing.covers(key)]
        self.unchanged: set[str] = set()  # since their cache entries were made
        self.models: list[str] = []

    def update(
        self, is_selected: Callable[[str], bool], stored_format: Callable[[str], str | None]
    ) -> None:
        """Find the models. `stored_format` gives the format that a key was last converted from."""
        listing, cache = self.listing, self.cache
        self.unchanged = {key for key in self.keys if listing.is_unchanged(cache[key])}
        changed = [key for key in self.keys if key not in self.unchanged]

        def recognise(key: str) -> CacheEntry:
            entry, old = listing.recognise(key).entry, cache[key]
            return replace(
                entry,
                # A model that has turned into garbage must fail, and keep its side files.
                format=entry.format or stored_format(key),
                side_files=old.side_files if entry.side_files is None else entry.side_files,
                are_side_files_stale=entry.side_files is None and old.side_files is not None,
                adopted=old.adopted,
            )

        entries = listing.folder.map_small_io(recognise, changed)
        for key, entry in zip(changed, entries, strict=True):
            cache[key] = entry
        self._read_indexes([key for key in changed if listing.recognise(key).is_index])
        members = {member for key in self.keys for member in cache[key].members}
        candidates = [key for key in self.keys if cache[key].format and key not in members]

        optional = {name for name, format in all_formats().items() if format.is_optional}
        untried = [k for k in candidates if cache[k].format in optional and cache[k].dims is None]
        self._try_optional([key for key in untried if is_selected(key) and not stored_format(key)])
        self.models = [key for key in candidates if cache[key].format]

    def source_of(self, key: str, format: str) -> SourceRef:
        version = self._settings.for_model(self.name(key)).source_version.get(format)
        listing = self.listing
        return SourceRef(listing.location, key, format, version, listing.versions.get(key))

    def name(self, key: str) -> str:
        """Return the file's name in the store, which a translation gives another suffix."""
        return join(self._settings.prefix, key)

    def size(self, key: str) -> int:
        entry = self.cache[key]
        if entry.format is None:
            return (self.listing.entries.get(key) or self.listing.scan.files[key]).size
        return entry.size or self.listing.likely_size(key, entry.side_files or entry.members)

    def other_files(self) -> list[str]:
        """Return the files that are neither models nor, as far as is known, parts of one."""
        taken = set(self.models)
        for key in self.models:
            taken.update(self.cache[key].members, self.cache[key].side_files or ())
        return [key for key in self.keys if key not in taken]

    def find_side_files(self, files: Iterable[str]) -> None:
        """Look inside the models that might have one of `files` as a side file."""
        folders = set()
        for key in files:
            while key:
                key = posixpath.dirname(key)
                folders.add(key)
        nearby = [key for key in self.models if posixpath.dirname(key) in folders]
        self.look_inside([key for key in nearby if not self.cache[key].knows_side_files])

    def look_inside(self, keys: Sequence[str]) -> dict[str, Outcome]:
        """Learn the side files and the dimensions of models that no task has decoded yet."""
        keys = [key for key in keys if key not in self._inspected and not self.listing.versions]
        self._inspected.update(keys)
        outcomes = dict(zip(keys, self._run(keys, index_only=False), strict=True))
        for key, outcome in outcomes.items():
            entry, observed = self.cache[key], outcome.observed
            self.cache[key] = replace(
                entry,
                side_files=side_files_after(entry, outcome),
                are_side_files_stale=outcome.has_failed and not outcome.is_repeatable,
                dims=observed.dims if observed else None,
            )
        return outcomes

    def _read_indexes(self, keys: Sequence[str]) -> None:
        for key, outcome in zip(keys, self._run(keys, index_only=True), strict=True):
            entry = replace(self.cache[key], members=outcome.value or [])
            self.cache[key] = entry if outcome.is_repeatable else replace(entry, files={})

    def _try_optional(self, keys: Sequence[str]) -> None:
        """Take the files that their optional format cannot read for ordinary files."""
        for key, outcome in self.look_inside(keys).items():
            if outcome.has_failed:
                entry = self.cache[key]
                self.cache[key] = CacheEntry(
                    files=entry.files if outcome.is_repeatable else {},
                    why_passed_over=outcome.result.cause,
                    adopted=entry.adopted,
                )

    def _run(self, keys: Sequence[str], index_only: bool) -> list[Outcome]:
        if not keys:
            return []
        from zooport.run.model.inspect import InspectTask

        tasks = []
        for key in keys:
            source = self.source_of(key, str(self.cache[key].format))
            name, size = self.name(key), self.listing.entries[key].size
            task = InspectTask(
                name=name, format=source.format, size=size, source=source, index_only=index_only
            )
            tasks.append(task)
        return self._inspect(tasks)


def side_files_after(entry: CacheEntry, outcome: Outcome) -> list[str]:
    """Return a model's side files. A task that failed may not have got to all of them."""
    seen = outcome.observed.side_files if outcome.observed else []
    return sorted({*seen, *(entry.side_files or ())}) if outcome.has_failed else seen
