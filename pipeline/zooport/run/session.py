"""What `convert`, `migrate` and `export` share: lease, executor, progress and the run's record."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Self

from zooport.config import Settings
from zooport.results import ModelResult, RunResult
from zooport.run import metrics
from zooport.run.tasks import Context, Outcome, T
from zooport.terminal.progress import Progress
from zooport_codecs.errors import StorageError, ZooportError
from zooport_codecs.storage import Location
from zooport_codecs.store import Store, layout, records
from zooport_codecs.store.leases import Lease

if TYPE_CHECKING:
    from distributed import Client

    from zooport.run.executor import Executor


class Session:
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
        self._writes = command != "export" and not self.options.dry_run
        self._started = time.perf_counter()
        self._cleanup = ExitStack()
        self._lease: Lease | None = None
        self._executor: Executor | None = None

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

    def _record(self) -> None:
        try:
            if self._writes and (self._lease or (self.result.error is None and self._has_store())):
                records.write_run(self.store.folder, self.result.to_json())
        finally:
            if self.options.metrics and not self.options.dry_run:
                metrics.write(Location.of(self.options.metrics), self.result)

    def _has_store(self) -> bool:
        return self.result.command == "migrate" or layout.is_store(self.store.folder)

    def warn(self, message: str) -> None:
        """Say it once, however often it comes up."""
        if message not in self.result.warnings:
            self.result.warnings.append(message)
            self._progress.warn(message)

    def _context(self, other: Location | None) -> Context:
        options, lease = self.options, self._lease.key if self._lease else ""
        run = self.result
        return Context(
            run.id,
            run.started,
            self.store.location,
            other,
            lease,
            options.timeout,
            options.force,
            options.dry_run,
        )

    def execute(
        self, tasks: Sequence[T], other: Location | None = None, witness: str = ""
    ) -> Iterator[tuple[T, Outcome]]:
        """Run the tasks, adding each result to the run's. `witness` is a file that `other` has."""
        if not tasks:
            return
        if self._writes and self._lease is None:
            layout.create(self.store.folder)
            self._lease = self._cleanup.enter_context(Lease(self.store.folder, "write"))
        if self._executor is None:
            from zooport.run.executor import Executor

            check = self._lease.require if self._lease else lambda: None
            self._executor = Executor(self.options, self._client, check)
            self._cleanup.callback(self._executor.close)
        context = self._context(other)
        paths = {}
        for location, key in (
            (self.store.location, context.lease or layout.MARKER),
            (other, witness),
        ):
            if location is not None and location.is_local:
                paths[f"{location.url}/{key}"] = location.url
        self._progress.expect(len(tasks), sum(task.size for task in tasks))
        for task, outcome in self._executor.run(context, tasks, paths):
            self.result.models.append(outcome.result)
            self._progress.finished(outcome.result, task.size)
            if self.result.command != "export" and outcome.result.status == "converted":
                self._pass_on_warnings(outcome.result)
            yield task, outcome

    def _pass_on_warnings(self, model: ModelResult) -> None:
        dropped = [
            f"left out the rule {rule}, which {why}" for rule, why in model.dropped_rules.items()
        ]
        for warning in (*model.warnings, *dropped):
            self._progress.warn(f"{model.name}: {warning}")

    def report_lost_races(self) -> None:
        """Warn of versions that are not current because another writer took the same number."""
        published = [model for model in self.result.models if model.published]
        history = self.store.history(self.options.prefix) if published else {}
        for model in published:
            ours = str(model.version)
            for version in history.get(model.name, ()):
                if version.id[:8] == ours[:8] and version.id != ours:
                    winner, loser = max(version.id, ours), min(version.id, ours)
                    message = f"another run published at the same time; {winner} wins over {loser}"
                    model.warnings.append(message)
                    model.version = max(str(model.version), winner)
                    self._progress.warn(f"{model.name}: {message}")
