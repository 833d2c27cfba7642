"""A session keeps the lease, the progress and the record of one run of a command."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from zooport.config import Settings
from zooport.results import ModelResult, RunResult
from zooport.run import metrics
from zooport.run.task import Job, Outcome, RunContext, Task
from zooport.terminal.progress import Progress
from zooport_codecs.errors import StorageError, ZooportError
from zooport_codecs.storage import Location
from zooport_codecs.store import Store, layout, records
from zooport_codecs.store.leases import Lease

if TYPE_CHECKING:
    from distributed import Client

    from zooport.run.execute.executor import Executor


class Session:
    """Manages one run. Leaving its `with` block writes the record, however the run ends."""

    def __init__(
        self,
        command: str,
        store: Store,
        settings: Settings,
        client: Client | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.store, self.settings, self.options = store, settings, settings.options
        self.result = RunResult(
            records.new_run_id(command),
            command,
            records.now(),
            store.folder.url,
            prefix=self.options.prefix,
            dry_run=self.options.dry_run,
        )
        self._client = client
        self._progress = progress or Progress()
        self._writes = command in ("convert", "migrate") and not self.options.dry_run
        self._started = time.perf_counter()
        self._cleanup = ExitStack()
        self._lease: Lease | None = None
        self._has_store = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._cleanup.close()
        finally:
            self._progress.close()
        result = self.result
        result.models.sort(key=lambda model: model.name)
        result.seconds = round(time.perf_counter() - self._started, 3)
        if error is None:
            self._record()
            return
        expected = isinstance(error, ZooportError)
        result.error = str(error) if expected else f"stopped by {type(error).__name__}"
        with suppress(StorageError):  # the first error is the one to show
            self._record()

    def follow_earlier_runs(self) -> None:
        """Give the run an id that sorts after the store's others. Call it if the store exists."""
        self._has_store = True
        if self._writes:
            self.result.id = records.new_run_id(self.result.command, self.store.folder)

    def warn(self, message: str) -> None:
        """Show and record a warning once, however often it comes up."""
        if message not in self.result.warnings:
            self.result.warnings.append(message)
            self._progress.warn(message)

    def execute(
        self,
        jobs: Sequence[Job],
        probes: Sequence[tuple[Location, str]],
        on_outcome: Callable[[Any, Outcome], None],
    ) -> None:
        """Run the jobs as one graph, and add each one's result to the run's.

        `probes` are the locations besides the store that tasks use, each with one of its files.
        """
        if not jobs:
            return
        executor = self.executor
        if self._writes:
            layout.create(self.store.folder)
            self._lease = self._cleanup.enter_context(Lease(self.store.folder, "write"))
            self._cleanup.callback(executor.close)  # no task may outlive the lease
            records.mark_start(self.store.folder, self.result.id)
        run = self._context()

        def on_finished(task: Task, outcome: Outcome) -> None:
            on_outcome(task, outcome)
            self.result.models.append(outcome.result)
            self._progress.finished(outcome.result, task.size)
            if outcome.result.status == "converted":
                self._pass_on_warnings(outcome.result)
            if self._lease is not None:
                self._lease.require()

        self._progress.expect(len(jobs), sum(job.task.size for job in jobs))
        if self._writes or layout.is_store(self.store.folder):  # a dry run may have no store yet
            probes = [(self.store.location, run.lease or layout.MARKER), *probes]
        executor.run(run, jobs, probes, on_finished)

    def inspect(self, tasks: Sequence[Task]) -> list[Outcome]:
        """Run tasks whose outcomes the plan needs, on this machine and within the usual limits."""
        outcomes: dict[int, Outcome] = {}
        if tasks:
            sources = filter(None, (task.source_location for task in tasks))
            self.executor.run_locally(
                self._context(),
                [Job(task) for task in tasks],
                lambda task, outcome: outcomes.update({id(task): outcome}),
                in_process=any(location.is_process_local for location in sources),
            )
        return [outcomes[id(task)] for task in tasks]

    def report_lost_races(self) -> None:
        """Warn of versions that are not current because another writer took the same number."""
        published = [model for model in self.result.models if model.published]
        history = self.store.history(self.options.prefix) if published else {}
        for model in published:
            ours = str(model.version)
            number = int(ours.partition("-")[0])
            for version in history.get(model.name, ()):
                if version.number == number and version.id != ours:
                    winner, loser = max(version.id, ours), min(version.id, ours)
                    message = f"another run published at the same time; {winner} wins over {loser}"
                    model.warnings.append(message)
                    model.version = max(str(model.version), winner)
                    self._progress.warn(f"{model.name}: {message}")

    @property
    def has_written(self) -> bool:
        """Return whether the run has taken its lease, and so has made sure of a store."""
        return self._lease is not None

    @cached_property
    def executor(self) -> Executor:
        from zooport.run.execute.executor import Executor

        executor = Executor(self.options, self._client, self.warn)
        self._cleanup.callback(executor.close)
        return executor

    def _context(self) -> RunContext:
        run, options = self.result, self.options
        lease = self._lease.key if self._lease else ""
        location = self.store.location
        return RunContext(run.id, run.started, location, lease, options.force, options.dry_run)

    def _pass_on_warnings(self, model: ModelResult) -> None:
        for warning in model.warnings:
            self._progress.warn(f"{model.name}: {warning}")
        for rule, fault in model.dropped_rules.items():
            self._progress.warn(f"{model.name}: left out the rule {rule}, which {fault}")

    def _record(self) -> None:
        """Write the run's record to the store, and its totals to `--metrics`."""
        try:
            # A run with nothing to do is recorded too, but not one that failed before its work.
            has_ended_well = self._has_store and self.result.error is None
            if self._writes and (self.has_written or has_ended_well):
                records.write_run(self.store.folder, self.result.to_json())
            if self._lease:
                records.unmark_start(self.store.folder, self.result.id)
        finally:
            has_totals = self.result.command != "check" and not self.options.dry_run
            if self.options.metrics and has_totals:
                metrics.write(Location.of(self.options.metrics), self.result)
