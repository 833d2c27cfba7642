"""A worker shares out its memory among tasks, and runs each of them in a sandbox.

Dask can neither time out nor stop a running task, so each of its threads drives a process of its
own. A crash, a hang or a leak is then pinned on one model, and never costs a Dask worker.
"""

from __future__ import annotations

import gc
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from zooport.isolation import CrashError, MemoryLimitError, TimeLimitError
from zooport.run.execute.sandboxes import SandboxPool
from zooport.run.scratch import scratch_name
from zooport.run.task import Outcome, RunContext, Task
from zooport.stages.stage import Resources
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.threads import Budget

BASE_BYTES = 512 << 20  # a task streams its weights, so it needs little whatever their size
RUNTIME_FACTOR = 3  # a runtime holds the weights, a packed copy of them, and its activations

_WORTH_A_RETRY = {ErrorKind.CRASH, ErrorKind.TIMEOUT, ErrorKind.OUT_OF_MEMORY}
_PLUGIN_SECONDS = 60.0


class ClusterError(ZooportError):
    """The Dask cluster cannot do the run."""


@dataclass(frozen=True)
class Limits:
    """Holds the memory, the slots and the time that one worker has to share out."""

    memory: int
    slots: int  # how many tasks Dask gives it at once
    threads: int  # for each task
    timeout: float
    task_memory: int | None = None  # a bound on each task, besides `memory` on all together

    @property
    def largest_share(self) -> int:
        return min(self.memory, self.task_memory or self.memory)

    def share(self, task: Task) -> int:
        """Return the memory for a first try: an equal share, or more if the model needs it."""
        need = BASE_BYTES + (RUNTIME_FACTOR * task.size if task.runs_the_model else 0)
        return min(self.largest_share, max(need, self.memory // self.slots))


class Worker:
    """Runs the tasks of one run. Without `sandboxes`, it runs them in this process."""

    def __init__(self, limits: Limits, sandboxes: SandboxPool | None) -> None:
        self.limits = limits
        self.sandboxes = sandboxes
        self._memory = Budget(limits.memory)
        self._queue = threading.Lock()

    def run(self, task: Task, run: RunContext, needed: Sequence[Outcome]) -> Outcome:
        """Run `task`. After a crash, or if it hits a limit, try it once more alone."""
        share = self.limits.share(task)
        if self.sandboxes is None:
            return self._attempt(task, run, needed, share, can_have_more=False)
        can_have_more = share < self.limits.largest_share or self.is_one_of_many
        outcome = self._attempt(task, run, needed, share, can_have_more)
        if outcome.result.error_kind not in _WORTH_A_RETRY or _passes_on_a_failure(needed):
            return outcome
        retry = self.retry(task, run, needed, outcome)
        retry.result.add_usage(outcome.result.cpu_seconds, outcome.result.peak_memory_bytes)
        return retry

    def retry(
        self, task: Task, run: RunContext, needed: Sequence[Outcome], first: Outcome
    ) -> Outcome:
        """Run `task` again after its `first` try has failed."""
        return self.run_alone(task, run, needed)

    def run_alone(self, task: Task, run: RunContext, needed: Sequence[Outcome]) -> Outcome:
        """Run `task` with all of this worker's memory, as its last try."""
        outcome = self._attempt(task, run, needed, self.limits.largest_share, can_have_more=False)
        if outcome.result.error_kind in _WORTH_A_RETRY:
            outcome.result.error = f"{outcome.result.error}, also when it was tried again alone"
        return outcome

    @property
    def is_one_of_many(self) -> bool:
        """Return whether there may be other workers, with more memory."""
        return False

    def slot(self) -> AbstractContextManager[object]:
        """Return what a batch holds while it runs."""
        return nullcontext()

    def _attempt(
        self,
        task: Task,
        run: RunContext,
        needed: Sequence[Outcome],
        memory: int,
        can_have_more: bool,
    ) -> Outcome:
        scratch = Path(tempfile.gettempdir(), scratch_name())
        limits = self.limits
        resources = Resources(scratch, memory, limits.threads, limits.timeout, can_have_more)
        with self._admission(memory):
            try:
                scratch.mkdir(mode=0o700)
            except OSError as error:
                return task.failure_from(error, run)
            try:
                if self.sandboxes is None:
                    return run_task(task, run, resources, needed)
                return _run_in_sandbox(self.sandboxes, task, run, resources, needed)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    @contextmanager
    def _admission(self, memory: int) -> Iterator[None]:
        """Wait until `memory` is free. Tasks wait in line, so that large ones do not starve."""
        with ExitStack() as held:
            with self._queue:
                held.enter_context(self._memory.hold(memory))
            yield


def _passes_on_a_failure(needed: Sequence[Outcome]) -> bool:
    return any(outcome.has_failed for outcome in needed)


def _run_in_sandbox(
    sandboxes: SandboxPool,
    task: Task,
    run: RunContext,
    resources: Resources,
    needed: Sequence[Outcome],
) -> Outcome:
    with sandboxes.lend() as sandbox:
        try:
            outcome = sandbox.call(
                _run_without_gc,
                *(task, run, resources, needed),
                timeout=resources.timeout,
                memory=resources.memory,
            )
        except CrashError as error:
            kinds = {TimeLimitError: ErrorKind.TIMEOUT, MemoryLimitError: ErrorKind.OUT_OF_MEMORY}
            outcome = task.failure(f"its process {error}", kinds.get(type(error), ErrorKind.CRASH))
        outcome.result.add_usage(*sandbox.usage)
    return outcome


def _run_without_gc(
    task: Task, run: RunContext, resources: Resources, needed: Sequence[Outcome]
) -> Outcome:
    """Run the task with the collector off: a net is many small objects that all stay alive."""
    gc.disable()
    try:
        return run_task(task, run, resources, needed)
    finally:
        gc.collect(0)
        gc.enable()


def run_task(
    task: Task, run: RunContext, resources: Resources, needed: Sequence[Outcome]
) -> Outcome:
    """Run the task, and raise only what must stop the whole run."""
    try:
        return task.run(run, resources, needed)
    except Exception as error:
        return task.failure_from(error, run)


_this_thread = threading.local()


def bind_thread(worker: Worker) -> None:
    """Make `worker` run the batches that Dask's local scheduler gives to this thread."""
    _this_thread.worker = worker


def run_batch(run: RunContext, tasks: Sequence[Task], *needed: list[Outcome]) -> list[Outcome]:
    """Run one node of the graph. This is the only function that Dask calls."""
    worker: Worker = getattr(_this_thread, "worker", None) or worker_of_plugin(run)
    outcomes = [outcome for batch in needed for outcome in batch]
    with worker.slot():
        return [worker.run(task, run, outcomes) for task in tasks]


def plugin_name(run: str) -> str:
    return f"zooport-{run}"


def worker_of_plugin(run: RunContext) -> Worker:
    """Return the worker that the run's plug-in has made, which a task may arrive just before."""
    import distributed

    plugins: Mapping[str, Any] = distributed.get_worker().plugins
    deadline = time.monotonic() + _PLUGIN_SECONDS
    while time.monotonic() < deadline:
        plugin = plugins.get(plugin_name(run.id))
        if plugin is not None and plugin.problems:
            raise ClusterError("\n".join(plugin.problems))
        if plugin is not None and plugin.problems is not None:
            return cast(Worker, plugin.worker)
        time.sleep(0.05)
    raise ClusterError("a worker was given a task of a run that it does not know")
