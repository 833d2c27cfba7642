"""The cache keeps what earlier runs learnt about each file, in the store's `cache/`."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from typing import Any

from zooport.results import ModelResult
from zooport_codecs import __version__
from zooport_codecs.document.header import sha256
from zooport_codecs.formats import all_formats
from zooport_codecs.storage import Folder
from zooport_codecs.store import records

_SAVE_SECONDS = 30.0  # the most that a killed run forgets


@dataclass
class CacheEntry:
    """Holds what is known of one file of a source. All but `adopted` can be found out again."""

    # The entry holds while these fingerprints, and the results of these searches, stay the same.
    files: dict[str, str | None] = field(default_factory=dict)
    searches: list[Any] = field(default_factory=list)

    format: str | None = None  # None if the file is no model
    why_passed_over: str | None = None  # if it looks like a model of an optional format
    members: list[str] = field(default_factory=list)  # the files that it names, if it is an index
    side_files: list[str] | None = None  # these two are None until the model has been decoded
    dims: list[str] | None = None
    are_side_files_stale: bool = False  # whether they date from before the file last changed
    size: int | None = None  # of a model in a store
    source_digest: str | None = None

    # The last result, and the digest of the settings and the limits that it was reached with.
    result: ModelResult | None = None
    settings: str | None = None
    limits: str | None = None

    adopted: str | None = None  # the digest of the content that a run with `--adopt` took over
    # For a stored model that the source lacks: its version, and the key that it came from, if any.
    departed: list[Any] | None = None

    @property
    def knows_side_files(self) -> bool:
        return self.side_files is not None and not self.are_side_files_stale

    def with_result(self, result: ModelResult, settings: str, limits: str) -> CacheEntry:
        return replace(self, result=result.as_remembered(), settings=settings, limits=limits)


EMPTY = CacheEntry()
_EMPTY_RESULT = vars(ModelResult("", "", "unchanged"))


class PlanCache:
    """Holds the entries of one subject, such as a source and a prefix, by key."""

    def __init__(self, folder: Folder, *subject: str) -> None:
        self._folder = folder
        self._name = sha256("\n".join(subject).encode(errors="replace"))[:32]
        self._converter = [__version__, *all_formats()]
        try:
            self.entries = self._load()
        except (TypeError, AttributeError):  # it is only a cache
            self.entries = {}
        self._is_saved = True
        self._saved_at = time.monotonic()

    def __getitem__(self, key: str) -> CacheEntry:
        return self.entries.get(key, EMPTY)

    def __setitem__(self, key: str, entry: CacheEntry) -> None:
        if self.entries.get(key) != entry:
            self.entries[key] = entry
            self._is_saved = False

    def __delitem__(self, key: str) -> None:
        del self.entries[key]
        self._is_saved = False

    def save(self) -> None:
        if not self._is_saved:
            entries = {key: _to_json(entry) for key, entry in self.entries.items()}
            data = {"converter": self._converter, "memos": entries}
            records.write_cache(self._folder, self._name, data)
            self._is_saved, self._saved_at = True, time.monotonic()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self.save()

    def _load(self) -> dict[str, CacheEntry]:
        data = records.read_cache(self._folder, self._name)
        stored = data.get("memos", {}).items()
        if data.get("converter") == self._converter:
            return {key: _from_json(fields) for key, fields in stored}
        # Another converter may judge otherwise, so only the user's own decisions carry over.
        return {key: CacheEntry(adopted=old["adopted"]) for key, old in stored if "adopted" in old}


def _to_json(entry: CacheEntry) -> dict[str, Any]:
    data = _without_defaults(vars(entry), vars(EMPTY))
    if entry.result is not None:
        data["result"] = _without_defaults(vars(entry.result), _EMPTY_RESULT)
    return data


def _from_json(data: dict[str, Any]) -> CacheEntry:
    entry = CacheEntry(**data)
    if "result" in data:
        entry.result = ModelResult(**{"status": "unchanged", **data["result"]})
    return entry


def _without_defaults(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value != defaults[name]}
