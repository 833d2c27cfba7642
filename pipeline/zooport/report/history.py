"""This module finds and reads the records of runs."""

from __future__ import annotations

from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from zooport.results import RunResult
from zooport_codecs.errors import DamageError, NotFoundError, UsageError
from zooport_codecs.storage import Folder
from zooport_codecs.store import records

MAX_LOOK_BACK = 200  # records that are read in search of the run before

_REPORTED_COMMANDS = ("convert", "migrate")
_RECORD = TypeAdapter(RunResult)


def latest(folder: Folder) -> str:
    for run in reversed(records.run_ids(folder)):
        if records.command_of(run) in _REPORTED_COMMANDS:
            return run
    raise NotFoundError(f"{folder.url} has no record of a convert or migrate run")


def read(folder: Folder, run: str) -> RunResult:
    record = records.read_run(folder, run)
    if (command := records.command_of(run)) not in _REPORTED_COMMANDS:
        raise UsageError(f"{run} is a run of {command}; only convert and migrate have reports")
    try:
        return _RECORD.validate_python(record)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise DamageError(
            f"the record of the run {run} is damaged: {where}: {fault['msg']}"
        ) from None


def before(folder: Folder, run: RunResult) -> RunResult | None:
    """Return the last earlier run of the same command, source and prefix that can be read."""
    earlier = [
        other
        for other in records.run_ids(folder)
        if other < run.id and records.command_of(other) == run.command
    ]
    for other in reversed(earlier[-MAX_LOOK_BACK:]):
        with suppress(DamageError, NotFoundError):
            found = read(folder, other)
            if (found.source, found.prefix) == (run.source, run.prefix):
                return found
    return None
