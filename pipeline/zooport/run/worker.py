"""A worker's side of a run.

Each worker thread drives a process of its own, which does the tasks. So a crash, a hang or a leak
is pinned on exactly one model, and never takes down a Dask worker or its other work.
"""

from __future__ import annotations

import gc
import shutil
import threading
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from zooport.isolation import CrashError, Sandbox
from zooport.run.scratch import clear_abandoned, scratch_folder
from zooport.run.tasks import Context, Means, Outcome, Task
from zooport_codecs import __version__
from zooport_codecs.errors import ModelError, StorageError, ZooportError
from zooport_codecs.storage.secrets import scrub
from zooport_codecs.store.leases import LeaseLapsedError


@dataclass(frozen=True)
class Batch:
    context: Context
    tasks: Sequence[Task]
    memory: int
    threads: int
    isolated: bool = True  # not if the storage exists only in this process
    version: str = __version__


@dataclass(frozen=True)
class Crash:
    """A task that ended without an outcome."""

    cause: str


def run_batch(batch: Batch) -> list[Outcome | Crash]:
    if batch.version != __version__:
        raise ZooportError(f"a worker has zooport {__version__}, but the driver {batch.version}")
    outcomes: list[Outcome | Crash] = []
    with _pool.lend(batch.context.run) as sandbox, scratch_folder() as scratch:
        for index, task in enumerate(batch.tasks):
            if _pool.has_ended(batch.context.run):
                break
            means = Means(scratch / f"{scratch.name}-{index}", batch.memory, batch.threads)
            outcomes.append(_attempt(task, batch, means, sandbox))
            shutil.rmtree(means.scratch, ignore_errors=True)
    return outcomes


def _attempt(task: Task, batch: Batch, means: Means, sandbox: Sandbox) -> Outcome | Crash:
    context = batch.context
    if not batch.isolated:
        return run_task(task, context, means)
    try:
        return sandbox.call(
            _run_without_gc, task, context, means, timeout=context.timeout, memory=means.memory
        )
    except CrashError as error:
        return Crash(f"its process {error}")


def _run_without_gc(task: Task, context: Context, means: Means) -> Outcome:
    """Graphs are many small objects that all stay alive, which the collector would scan in vain."""
    gc.disable()
    try:
        return run_task(task, context, means)
    finally:
        gc.collect(0)
        gc.enable()


def run_task(task: Task, context: Context, means: Means) -> Outcome:
    """Raises only what must stop the whole run."""
    outcome = task.outcome()
    try:
        task.run(context, means, outcome)
    except LeaseLapsedError:
        raise
    except ZooportError as error:
        # A source file that cannot be read costs one model. Nothing can go on without the store.
        if isinstance(error, StorageError) and not task.is_source(error.root, context):
            raise
        _fail(outcome, context, str(error), repeats=isinstance(error, ModelError))
    except MemoryError:
        _fail(outcome, context, "it ran out of memory", repeats=False)
    except OSError as error:
        _fail(outcome, context, str(error), repeats=False)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}, line {frame.lineno}"
        _fail(outcome, context, f"zooport failed on it with {error!r} ({place})", repeats=True)
    return outcome


def _fail(outcome: Outcome, context: Context, cause: str, repeats: bool) -> None:
    for place in filter(None, [context.store, context.other]):
        cause = scrub(cause, place.url, place.options)
    result = outcome.result
    result.status, result.error = "failed", f"{result.name}: {cause}"
    outcome.memo["repeats"] = repeats


class _Pool:
    """The processes of each run on this worker."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: dict[str, list[Sandbox]] = defaultdict(list)
        self._idle: dict[str, list[Sandbox]] = defaultdict(list)
        self._ended: set[str] = set()

    @contextmanager
    def lend(self, run: str) -> Iterator[Sandbox]:
        with self._lock:
            if not self._idle[run]:
                clear_abandoned()
                self._all[run].append(Sandbox())
                self._idle[run].append(self._all[run][-1])
            sandbox = self._idle[run].pop()
        try:
            yield sandbox
        finally:
            with self._lock:
                if run in self._ended:
                    sandbox.close()
                else:
                    self._idle[run].append(sandbox)

    def warm_up(self, run: str, count: int, modules: Sequence[str]) -> None:
        clear_abandoned()
        with self._lock:
            while len(self._all[run]) < count:
                self._all[run].append(Sandbox(modules))
                self._idle[run].append(self._all[run][-1])
                self._all[run][-1].start()

    def has_ended(self, run: str) -> bool:
        return run in self._ended

    def end(self, run: str) -> None:
        with self._lock:
            self._ended.add(run)
            self._idle.pop(run, None)
            sandboxes = self._all.pop(run, [])
        for sandbox in sandboxes:
            sandbox.close()


_pool = _Pool()


def end_run(run: str) -> None:
    """Stop whatever this worker is doing for `run`."""
    _pool.end(run)


def warm_up(run: str, count: int, modules: Sequence[str]) -> None:
    """Start processes that import what their tasks will need, while the driver starts Dask."""
    _pool.warm_up(run, count, modules)
