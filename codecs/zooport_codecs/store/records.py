"""The JSON files of a store: a record of each run, and caches that may vanish at any time."""

from __future__ import annotations

import json
import os
from datetime import UTC, datetime
from typing import Any

from zooport_codecs.errors import DamageError, NotFoundError, did_you_mean
from zooport_codecs.storage import Folder
from zooport_codecs.store.layout import CACHE, RUNS


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def new_run_id(command: str) -> str:
    """Ids sort by the time at which their runs started."""
    started = datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f")
    return f"{started}Z-{command}-{os.urandom(3).hex()}"


def command_of(run: str) -> str:
    return [*run.split("-"), ""][1]


def run_ids(folder: Folder) -> list[str]:
    names = folder.children(RUNS)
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
    return _mapping(folder.read_if_present(f"{CACHE}/{name}.json") or b"")


def write_cache(folder: Folder, name: str, data: dict[str, Any]) -> None:
    folder.write(f"{CACHE}/{name}.json", json.dumps(data).encode())


def _mapping(data: bytes) -> dict[str, Any]:
    try:
        found = json.loads(data)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
