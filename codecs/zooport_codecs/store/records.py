"""The JSON files of a store: a record of each run, and caches that may vanish at any time."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from zooport_codecs.errors import DamageError, NotFoundError, did_you_mean
from zooport_codecs.storage import Folder
from zooport_codecs.store.layout import CACHE, RUNS, short_digest
from zooport_codecs.store.versions import Version

_TIME = re.compile(r"(?:\.started-)?(\d{8}T\d{6}(?:\.\d+)?Z)-")
_STARTED, _REMOVED = ".started-", ".removed-"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def new_run_id(command: str, folder: Folder | None = None) -> str:
    """Return an id that sorts after those of all earlier runs on the store in `folder`.

    It starts with this machine's time, or just after the latest run's if that is later. So a wrong
    clock can make ids look odd, but cannot change their order.
    """
    time = datetime.now(UTC)
    names = folder.children(RUNS) if folder else ()
    earlier = [match[1] for match in map(_TIME.match, names) if match]
    if earlier:
        with suppress(ValueError, OverflowError):  # somebody else's file
            time = max(time, datetime.fromisoformat(max(earlier)) + timedelta(microseconds=1))
    return f"{time.strftime('%Y%m%dT%H%M%S.%f')}Z-{command}-{os.urandom(3).hex()}"


def mark_start(folder: Folder, run: str) -> None:
    """Make later runs sort after this one, even if it publishes and then leaves no record."""
    folder.write(f"{RUNS}/{_STARTED}{run}", b"", durable=False)


def unmark_start(folder: Folder, run: str) -> None:
    """Undo `mark_start`, once the run has a record or has published nothing."""
    folder.delete(f"{RUNS}/{_STARTED}{run}")


def mark_removed(folder: Folder, keys: Iterable[str]) -> None:
    """Note that `rm` removes these versions, in empty files, on a disk too full for its record."""
    for key in keys:
        folder.write(f"{RUNS}/{_REMOVED}{short_digest(key)}", b"")


def was_removed(folder: Folder, keys: Iterable[str]) -> set[str]:
    """Return those of the versions' `keys` that some `rm` has set out to remove."""
    names = folder.children(RUNS)
    recorded = set()
    for run in _ids(names):
        if command_of(run) == "rm":
            with suppress(DamageError, NotFoundError):
                rows = read_run(folder, run).get("models", [])
                recorded |= {Version(row["name"], row["version"]).key for row in rows}
    return {key for key in keys if key in recorded or _REMOVED + short_digest(key) in names}


def permanent_files(keys: Iterable[str]) -> set[str]:
    """Return the files of `runs/` that never expire: the latest run's, and what `rm` has left."""
    runs = {key: key.removeprefix(f"{RUNS}/").removeprefix(_STARTED) for key in keys}
    permanent = {key for key, run in runs.items() if command_of(run) == "rm" or _REMOVED in key}
    dated = [(run, key) for key, run in runs.items() if _TIME.match(run)]
    if dated:
        _, latest = max(dated)
        permanent.add(latest)
    return permanent


def command_of(run: str) -> str:
    """Return the command in a run's id, or "" if it is no id."""
    return run.partition("-")[2].partition("-")[0]


def run_ids(folder: Folder) -> list[str]:
    """Return the ids of the runs that have a record, earliest first."""
    return _ids(folder.children(RUNS))


def _ids(names: Iterable[str]) -> list[str]:
    return sorted(name.removesuffix(".json") for name in names if name.endswith(".json"))


def write_run(folder: Folder, record: dict[str, Any]) -> None:
    folder.write(f"{RUNS}/{record['id']}.json", json.dumps(record).encode())


def read_run(folder: Folder, run: str) -> dict[str, Any]:
    data = None if "/" in run else folder.read_if_present(f"{RUNS}/{run}.json")
    if data is None:
        raise NotFoundError(f"{folder.url} has no run {run!r}{did_you_mean(run, run_ids(folder))}")
    record = _mapping(data)
    if "id" not in record:
        raise DamageError(f"the record of the run {run} is damaged")
    return record


def read_cache(folder: Folder, name: str) -> dict[str, Any]:
    """Return the cache's content, which is empty if it is missing or damaged."""
    return _mapping(folder.read_if_present(f"{CACHE}/{name}.json") or b"")


def write_cache(folder: Folder, name: str, data: dict[str, Any]) -> None:
    folder.write(f"{CACHE}/{name}.json", json.dumps(data).encode())


def _mapping(data: bytes) -> dict[str, Any]:
    try:
        found = json.loads(data)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
