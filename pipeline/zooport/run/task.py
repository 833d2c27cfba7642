"""Tasks and outcomes carry locations, settings and small results between driver and workers."""

from __future__ import annotations

import errno
import tempfile
import traceback
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from zooport.results import ModelResult, Status
from zooport.stages.stage import Resources
from zooport_codecs.errors import ErrorKind, ModelError, StorageError, ZooportError
from zooport_codecs.storage import Location
from zooport_codecs.storage.secrets import scrub
from zooport_codecs.store import Version
from zooport_codecs.store.leases import LeaseLapsedError

PART_BYTES = 512 << 20  # the weights of one task, where a model is spread over several


@dataclass(frozen=True)
class RunContext:
    """Holds what all tasks of a run share."""

    id: str
    started: str
    store: Location
    lease: str = ""  # the key of the driver's lease, if the run writes to the store
    force: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class SourceRef:
    """Names one model of a SOURCE."""

    location: Location
    key: str  # the main file below it
    format: str
    format_version: str | None = None  # from `--source-version`
    stored: Version | None = None  # the version to read, if SOURCE is a store


@dataclass(frozen=True)
class Observed:
    """Holds what a task saw of its source, for the header and for the next run's plan."""

    files: dict[str, str | None]  # the fingerprint of each key looked up; None if it was absent
    searches: list[Any] = field(default_factory=list)  # each a folder, a glob and what matched
    side_files: list[str] = field(default_factory=list)
    dims: list[str] | None = None  # None if the model could not be decoded
    digests: dict[str, str] = field(default_factory=dict)  # of each file read, by URL
    digest: str | None = None  # of all the content, so that it survives a move


@dataclass
class Outcome:
    """Holds what a task gives back, whether it succeeded or failed."""

    result: ModelResult
    is_repeatable: bool = True  # whether the same source and settings would give the same again
    observed: Observed | None = None
    value: Any = None  # for the tasks that need this one, or for the driver

    @property
    def has_failed(self) -> bool:
        return self.result.error is not None


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """Does some work on one model. It may run twice, and must then have the same effect."""

    stage: ClassVar[str]  # with the name, the task's key in the graph

    name: str
    format: str
    size: int  # the bytes that it handles, as far as the plan knows
    reason: str = ""
    parent: Version | None = None  # the version that was current when the run was planned

    @abstractmethod
    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        """Do the work. `needed` holds the outcomes of the jobs that this one waits for."""

    @property
    def runs_the_model(self) -> bool:
        """Return whether a runtime loads the model, which takes memory by its size."""
        return False

    @property
    def modules(self) -> list[str]:
        """Return the modules that a process can import while it waits for this task."""
        return [type(self).__module__]

    @property
    def source_location(self) -> Location | None:
        """Return the folder that the task reads its model from, unless that is the run's store."""
        return None

    def result(self, status: Status) -> ModelResult:
        """Return a result that says only what the plan knew."""
        version = self.parent.id if self.parent else None
        return ModelResult(self.name, self.format, status, reason=self.reason, version=version)

    def failure(self, cause: str, kind: ErrorKind, is_repeatable: bool = False) -> Outcome:
        result = self.result("failed")
        result.fail(cause, kind)
        return Outcome(result, is_repeatable)

    def failure_from(self, error: Exception, run: RunContext) -> Outcome:
        """Return the outcome for an error that costs one model. Raise one that stops the run."""
        source = self.source_location
        if isinstance(error, LeaseLapsedError):
            raise error
        if isinstance(error, StorageError) and not (source and error.root == repr(source)):
            raise error  # nothing can go on without the store or the destination
        cause, kind, is_repeatable = _explain(error)
        for location in filter(None, [run.store, source]):
            cause = scrub(cause, location.url + location.query, location.options)
        return self.failure(cause, kind, is_repeatable)


@dataclass(frozen=True, eq=False)
class Job:
    """Pairs a task with the jobs whose outcomes it needs."""

    task: Task
    needs: Sequence[Job] = ()


def _explain(error: Exception) -> tuple[str, ErrorKind, bool]:
    """Return the cause, its kind, and whether another try would end the same way."""
    if isinstance(error, ZooportError):
        return str(error), error.kind, isinstance(error, ModelError)
    if isinstance(error, MemoryError):
        return "it ran out of memory", ErrorKind.OUT_OF_MEMORY, False
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        # Writes to a store or a destination raise StorageError, so this was a scratch file.
        where = f"in the temporary folder {tempfile.gettempdir()}, which TMPDIR can move"
        return f"{error.strerror} {where}", ErrorKind.DISK_FULL, False
    if isinstance(error, OSError):
        kind = ErrorKind.PERMISSION if isinstance(error, PermissionError) else ErrorKind.STORAGE
        return str(error), kind, False
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"zooport failed on it with {error!r} ({where})", ErrorKind.BUG, True
