"""Removing old versions, and the arrays and leftovers that nothing refers to."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from zooport_codecs.errors import DamageError, NotFoundError
from zooport_codecs.storage import Entry
from zooport_codecs.storage.local import TEMPORARY_PREFIX
from zooport_codecs.store import intents, records
from zooport_codecs.store.arrays import ARRAY_NAME, array_folder, array_names
from zooport_codecs.store.check import missing_graphs, recorded_versions
from zooport_codecs.store.deleting import delete_files
from zooport_codecs.store.intents import Traces
from zooport_codecs.store.layout import CACHE, LEASES, MODELS, RUNS, WEIGHTS
from zooport_codecs.store.leases import Lease
from zooport_codecs.store.store import Store
from zooport_codecs.store.tag_index import INDEX
from zooport_codecs.store.versions import Version

_DAY = 86400
_CACHE_DAYS = 60  # a source in a dated folder leaves a new cache every night
_ARRAY_FILE = re.compile(rf"{re.escape(WEIGHTS)}/({ARRAY_NAME.pattern})/[^/]+")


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
    """What `gc` removes."""

    versions: list[Version]
    array_files: list[str]
    leftovers: list[str]  # temporary files, and expired records, caches and leases
    files: dict[str, int] = field(default_factory=dict)  # the size of each of the above
    traces: list[str] = field(default_factory=list)  # the processes whose intents stand

    @property
    def arrays(self) -> int:
        return len(set(map(intents.subject_of, self.array_files)))


def collect(
    store: Store, retention: Retention, dry_run: bool = False, forget: Collection[str] = ()
) -> Garbage:
    """Remove the garbage and return it. First clear the traces of the processes in `forget`."""
    if dry_run:
        return _find(store, retention, time.time())
    folder = store.folder
    with Lease(folder, "gc") as lease:
        intents.tidy(folder, forget)
        garbage = _find(store, retention, lease.storage_time)
        # Versions go before their arrays, so that every version that is left has all its chunks.
        delete_files(folder, lease, [version.key for version in garbage.versions])
        delete_files(folder, lease, garbage.array_files)
        folder.map_io(folder.delete, garbage.leftovers)
        lease.require()
        folder.prune(f"{WEIGHTS}/")
        folder.prune(f"{MODELS}/")
        store.tags.update_index()
    return garbage


def _find(store: Store, retention: Retention, now: float) -> Garbage:
    """Return the garbage. Raise if any document or tag is unreadable, since it may need arrays."""
    traces = Traces.read(store.folder)
    files = store.folder.list()
    history = Version.grouped(files)
    try:
        since = None if retention.days is None else now - retention.days * _DAY
        tagged, earlier = store.tags.protected(since)
        if lost := next(missing_graphs(store, history, tagged, recorded_versions(store)), None):
            raise NotFoundError(lost.message)
        doomed = [
            version
            for versions in history.values()
            for version in _expired(versions, files, retention, now, traces)
            if version not in tagged and version not in earlier and not traces.keeper(version.key)
        ]
        needed = _needed_arrays(store, history, set(doomed), traces)
    except (DamageError, NotFoundError) as error:
        raise DamageError(f"nothing was removed, because {error}") from None

    unused = [
        match.string
        for match in map(_ARRAY_FILE.fullmatch, files)
        if match and match[1] not in needed and not traces.keeper(array_folder(match[1]))
    ]
    leftovers = sorted(set(_leftovers(files, retention, now)) - set(unused))
    sizes = {key: files[key].size for key in [*(v.key for v in doomed), *unused, *leftovers]}
    return Garbage(doomed, unused, leftovers, sizes, traces.holders())


def _expired(
    versions: Sequence[Version],
    files: Mapping[str, Entry],
    retention: Retention,
    now: float,
    traces: Traces,
) -> Iterable[Version]:
    """Yield the versions of one model that `retention` does not keep."""
    versions = list(versions)
    # If a late request deletes the current version, the one before it becomes current.
    while versions and traces.deleter(versions[-1].key):
        versions.pop()
    for index, (version, successor) in enumerate(pairwise(versions)):
        # Not its own age: a version that served for a year must outlast tonight's change.
        age = now - files[successor.key].modified
        if not retention.keeps(len(versions) - 1 - index, age):
            yield version


def _needed_arrays(
    store: Store, history: dict[str, list[Version]], doomed: set[Version], traces: Traces
) -> set[str]:
    """Return the arrays of the versions that stay. Every document must be readable."""
    needed: set[str] = set()

    def read(version: Version) -> None:
        try:
            body = store.document(version)[1]
        except NotFoundError:
            if traces.deleter(version.key):  # a late request has just deleted it
                return
            raise
        if version not in doomed:
            needed.update(array_names(body))

    store.folder.map_small_io(read, [v for versions in history.values() for v in versions])
    return needed


def _leftovers(files: dict[str, Entry], retention: Retention, now: float) -> Iterable[str]:
    """Yield the temporary files, records, caches and leases that are too old to be needed."""
    permanent = records.permanent_files(key for key in files if key.startswith(f"{RUNS}/"))
    for key, entry in files.items():
        top, days = key.partition("/")[0], (now - entry.modified) / _DAY
        if key.rpartition("/")[2].startswith(TEMPORARY_PREFIX):
            # Leases, records and caches are written without a lease, perhaps at this moment.
            stale = top in (MODELS, WEIGHTS) or days > 1
        elif top == RUNS:
            stale = retention.days is not None and days > retention.days and key not in permanent
        elif top == LEASES:
            stale = days > _CACHE_DAYS and not intents.is_trace(key, files)
        else:
            stale = top == CACHE and days > _CACHE_DAYS and key != INDEX
        if stale:
            yield key
