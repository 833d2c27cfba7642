"""This module adapts a worker to a `distributed` cluster."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import distributed

from zooport.run.execute.local import usable_memory
from zooport.run.execute.sandboxes import SandboxPool
from zooport.run.execute.worker import Limits, Worker, worker_of_plugin
from zooport.run.task import Outcome, RunContext, Task
from zooport_codecs.errors import ErrorKind

_THREADS = 2  # a task's own, so that it computes while it waits for storage
_POLL_SECONDS = 5.0


class ClusterWorker(Worker):
    """Shares out the memory limit of `dask_worker`, and passes on the tasks that need more."""

    def __init__(
        self,
        dask_worker: distributed.Worker,
        name: str,
        timeout: float,
        task_memory: int | None,
        most_at_once: int | None,
    ) -> None:
        memory = dask_worker.memory_manager.memory_limit or usable_memory()
        limits = Limits(memory, dask_worker.state.nthreads, _THREADS, timeout, task_memory)
        super().__init__(limits, SandboxPool())
        self._name = name
        self._most_at_once = most_at_once

    @property
    def is_one_of_many(self) -> bool:
        return True

    def slot(self) -> AbstractContextManager[object]:
        if self._most_at_once is None:
            return super().slot()
        semaphore: AbstractContextManager[object]
        semaphore = distributed.Semaphore(self._most_at_once, self._name)
        return semaphore

    def retry(
        self, task: Task, run: RunContext, needed: Sequence[Outcome], first: Outcome
    ) -> Outcome:
        if first.result.error_kind == ErrorKind.OUT_OF_MEMORY:
            client = distributed.get_client()
            while larger := self._larger_workers(client):
                if outcome := self._run_on(client, larger, task, run, needed):
                    return outcome
        return self.run_alone(task, run, needed)

    def close(self) -> None:
        assert self.sandboxes is not None
        self.sandboxes.close()

    def _larger_workers(self, client: distributed.Client) -> list[str]:
        """Return the workers with the most memory, if a task could have more there than here."""
        workers = client.scheduler_info(n_workers=-1)["workers"]
        limits = {address: info["memory_limit"] or 0 for address, info in workers.items()}
        most = max(limits.values(), default=0)
        if min(most, self.limits.task_memory or most) <= self.limits.memory:
            return []
        return [address for address, limit in limits.items() if limit == most]

    def _run_on(
        self,
        client: distributed.Client,
        workers: list[str],
        task: Task,
        run: RunContext,
        needed: Sequence[Outcome],
    ) -> Outcome | None:
        """Run the task on one of `workers`. Return None if they all leave before it is done."""
        key = (f"retry-{self._name}", task.name, id(task))
        future = client.submit(_run_alone_here, task, run, list(needed), key=key, workers=workers)
        distributed.secede()  # this worker can do other tasks meanwhile
        try:
            while not set(workers).isdisjoint(client.scheduler_info(n_workers=-1)["workers"]):
                with suppress(TimeoutError):
                    outcome: Outcome = future.result(timeout=_POLL_SECONDS)
                    return outcome
            return None
        finally:
            future.cancel()
            distributed.rejoin()


def _run_alone_here(task: Task, run: RunContext, needed: Sequence[Outcome]) -> Any:
    return worker_of_plugin(run).run_alone(task, run, needed)
