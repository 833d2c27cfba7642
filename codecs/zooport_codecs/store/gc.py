"""Removing old versions, and the arrays and leftovers that nothing refers to."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from zooport_codecs.errors import DamageError, NotFoundError
from zooport_codecs.storage import Entry
from zooport_codecs.storage.local import TEMPORARY_PREFIX
from zooport_codecs.store.check import missing_graphs, recorded_versions
from zooport_codecs.store.layout import CACHE, LEASES, MODELS, RUNS, WEIGHTS, ZARR_JSON
from zooport_codecs.store.leases import Lease
from zooport_codecs.store.store import Store
from zooport_codecs.store.versions import Version

_DAY = 86400
_CACHE_DAYS = 60  # a source in a dated folder leaves a new cache every night
_ADDRESS = re.compile(rb'array: "([0-9a-f]{64})"')
_ARRAY_FILE = re.compile(rf"{re.escape(WEIGHTS)}/([0-9a-f]{{64}})/")


@dataclass(frozen=True)
class Retention:
    """An old version stays if either limit keeps it, and always if there is no limit."""

    last: int | None = None
    days: float | None = None

    def keeps(self, newer_versions: int, age: float) -> bool:
        by_count = self.last is not None and newer_versions < self.last
        by_age = self.days is not None and age < self.days * _DAY
        return by_count or by_age or self == Retention()


@dataclass
class Garbage:
    versions: list[Version] = field(default_factory=list)
    arrays: int = 0
    files: dict[str, int] = field(default_factory=dict)  # all of it, with sizes


def collect(store: Store, retention: Retention, dry_run: bool = False) -> Garbage:
    if dry_run:
        return _find(store, retention, time.time())
    with Lease(store.folder, "gc") as lease:
        garbage = _find(store, retention, lease.storage_time)

        def delete(key: str) -> None:
            lease.require()
            store.folder.delete(key)

        # In this order, whatever is still visible is still whole, wherever we are stopped.
        graphs = {version.key for version in garbage.versions}
        marks = {key for key in garbage.files if key.endswith(f"/{ZARR_JSON}")}
        for keys in (graphs, marks, garbage.files.keys() - graphs - marks):
            store.folder.map_io(delete, sorted(keys))
            store.folder.flush(keys)
        lease.require()
        store.folder.prune(f"{WEIGHTS}/")
        store.folder.prune(f"{MODELS}/")
    return garbage


def _find(store: Store, retention: Retention, now: float) -> Garbage:
    files = store.folder.list()
    history = Version.grouped(files)
    try:
        tagged = {version: tags[0] for version, tags in store.tags.by_version().items()}
        for problem in missing_graphs(history, tagged, recorded_versions(store)):
            raise NotFoundError(problem.message)
        versions = [version for versions in history.values() for version in versions]
        addresses = store.folder.map_small_io(lambda version: _addresses(store, version), versions)
    except (DamageError, NotFoundError) as error:
        raise DamageError(f"nothing was removed, because {error}") from None

    garbage = Garbage()
    for *old, current in history.values():
        for index, (version, successor) in enumerate(pairwise([*old, current])):
            # Not its own age: a version that served for a year must outlast tonight's change.
            age = now - files[successor.key].modified
            if version not in tagged and not retention.keeps(len(old) - index, age):
                garbage.versions.append(version)
    doomed = set(garbage.versions)
    needed = set[bytes]().union(
        *(a for v, a in zip(versions, addresses, strict=True) if v not in doomed)
    )
    matches = filter(None, map(_ARRAY_FILE.match, files))
    unused = {match.string: match[1] for match in matches if match[1].encode() not in needed}
    garbage.arrays = len(set(unused.values()))
    keys = [*(version.key for version in garbage.versions), *unused]
    garbage.files = {key: files[key].size for key in [*keys, *_leftovers(files, retention, now)]}
    return garbage


def _addresses(store: Store, version: Version) -> set[bytes]:
    """The text has passed its checksum, and searching it is far quicker than parsing it."""
    return set(_ADDRESS.findall(store.document(version)[1]))


def _leftovers(files: dict[str, Entry], retention: Retention, now: float) -> Iterable[str]:
    latest_run = max((key for key in files if key.startswith(f"{RUNS}/")), default="")
    for key, entry in files.items():
        top, days = key.partition("/")[0], (now - entry.modified) / _DAY
        if key.rpartition("/")[2].startswith(TEMPORARY_PREFIX):
            # Leases, records and caches are written without a lease, perhaps at this moment.
            stale = top in (MODELS, WEIGHTS) or days > 1
        elif top == RUNS:
            stale = retention.days is not None and days > retention.days and key != latest_run
        else:
            stale = top in (CACHE, LEASES) and days > _CACHE_DAYS
        if stale:
            yield key
