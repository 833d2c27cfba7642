"""Finding what is missing or damaged in a store. This only reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from zooport_codecs.errors import DamageError, NotFoundError
from zooport_codecs.storage import Entry, Folder
from zooport_codecs.store import records
from zooport_codecs.store.arrays import StoredTensor, array_key
from zooport_codecs.store.layout import WEIGHTS
from zooport_codecs.store.store import Store
from zooport_codecs.store.versions import Version

_RECENT_RUNS = 20


@dataclass(frozen=True)
class Problem:
    message: str
    models: list[str]  # as MODEL@VERSION, with the path of a bundle's member in brackets


@dataclass
class CheckResult:
    versions: int = 0
    arrays: int = 0
    problems: list[Problem] = field(default_factory=list)
    # With `run`, these count distinct nets.
    ran: int = 0
    failed: list[Problem] = field(default_factory=list)
    not_run: list[Problem] = field(default_factory=list)  # for want of a runtime, inputs or memory

    @property
    def ok(self) -> bool:
        return not self.problems and not self.failed

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}


# Takes arrays, grouped by a model that uses them, and returns what `read_back` would.
Reader: TypeAlias = Callable[[Mapping[str, Sequence[StoredTensor]]], Mapping[str, str]]


def check(store: Store, read_data: bool = False, reader: Reader | None = None) -> CheckResult:
    """Check every graph, tag and array. With `read_data`, also hash all weights.

    `reader` does the hashing elsewhere, such as on a cluster.
    """
    # Tags and records are read before the listing, so that a run under way causes no false alarm.
    result = CheckResult()
    tagged = _tagged(store, result.problems)
    recorded = recorded_versions(store)
    history = store.history()
    versions = [version for versions in history.values() for version in versions]
    result.problems += missing_graphs(store, history, tagged, recorded)

    arrays: dict[str, StoredTensor] = {}
    users = defaultdict(list)

    def read_graph(version: Version) -> None:
        try:
            found = store.load(version).arrays
        except DamageError as error:
            result.problems.append(Problem(str(error), [str(version)]))
        except NotFoundError:  # removed since the listing
            pass
        else:
            for name, array in found.items():
                arrays.setdefault(name, array)
                users[name].append(version)

    store.folder.map_small_io(read_graph, versions)
    faults = _array_faults(store.folder, arrays, users, read_data, reader)
    for name, fault in faults.items():
        if affected := sorted(v for v in users[name] if store.folder.stat(v.key)):
            result.problems.append(Problem(fault, list(map(str, affected))))
    result.problems.sort(key=lambda problem: (problem.models, problem.message))
    result.versions, result.arrays = len(versions), len(arrays)
    return result


def _array_faults(
    folder: Folder,
    arrays: Mapping[str, StoredTensor],
    users: Mapping[str, list[Version]],
    read_data: bool,
    reader: Reader | None,
) -> dict[str, str]:
    """Return the fault of each missing or damaged array, by its name."""
    files = folder.list(WEIGHTS)
    declared = folder.map_io(StoredTensor.stored_bytes, arrays.values())
    faults, to_read = {}, defaultdict(list)
    for array, size in zip(arrays.values(), declared, strict=True):
        if size is None:
            faults[array.name] = f"{folder.url_of(array_key(array.name))} is missing or damaged"
        # Another build of Blosc may have written a chunk, so an odd size is only a reason to look.
        elif read_data or size != _listed_bytes(array, files):
            to_read[min(users[array.name]).model].append(array)
    if read_data and reader is not None:
        return faults | dict(reader(to_read))
    return faults | read_back(folder, [array for group in to_read.values() for array in group])


def read_back(folder: Folder, arrays: Sequence[StoredTensor]) -> dict[str, str]:
    """Read and hash `arrays`, and return the fault of each damaged one, by its name."""

    def fault(array: StoredTensor) -> str | None:
        try:
            array.verify()
        except DamageError as error:
            return str(error)
        return None

    found = zip(arrays, folder.map_io(fault, arrays), strict=True)
    return {array.name: message for array, message in found if message is not None}


def _listed_bytes(array: StoredTensor, files: Mapping[str, Entry]) -> int:
    keys = map(array.chunk_key, range(array.grid.count))
    return sum(files[key].size for key in keys if key in files)


def _tagged(store: Store, problems: list[Problem]) -> dict[Version, str]:
    """Return each tagged version with one of its tags, and add damaged tags to `problems`."""
    tagged: dict[Version, str] = {}
    for tag in store.tags.names():
        try:
            tagged |= dict.fromkeys(store.tags.read(tag).values(), tag)
        except DamageError as error:
            problems.append(Problem(str(error), []))
    return tagged


def recorded_versions(store: Store) -> list[Version]:
    """Return each model's version as recent runs last saw it. Only this shows a lost one."""
    last: dict[str, str | None] = {}
    for run in records.run_ids(store.folder)[-_RECENT_RUNS:]:
        command = records.command_of(run)
        if command not in ("convert", "migrate", "rollback", "rm"):
            continue
        try:
            models = records.read_run(store.folder, run).get("models", [])
        except (DamageError, NotFoundError):
            continue
        for model in models:
            last[model["name"]] = None if command == "rm" else model.get("version")
    return [Version(name, id) for name, id in last.items() if id]


def missing_graphs(
    store: Store,
    history: dict[str, list[Version]],
    tagged: Mapping[Version, str],
    recorded: list[Version],
) -> Iterator[Problem]:
    """Yield a problem for each version that a tag or a record names, and that has been lost."""
    for version, tag in tagged.items():
        if version not in history.get(version.model, ()):
            yield Problem(
                f"the graph {version.key} is missing, so move or delete its tag {tag}",
                [str(version)],
            )
    missing = []
    for version in recorded:
        # A model whose last version was lost starts again from 1, and a new record says so.
        newest = max(history.get(version.model, ()), default=None)
        if version not in tagged and (newest is None or newest < version):
            missing.append(version)
    if not missing:
        return
    # A run can record a version while `rm` removes it, so the order of their records says nothing.
    removed = records.was_removed(store.folder, [version.key for version in missing])
    for version in missing:
        if version.key not in removed:
            yield Problem(f"the graph {version.key} is missing", [str(version)])
