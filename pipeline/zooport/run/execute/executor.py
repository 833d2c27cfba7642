"""This module chooses where a graph runs. It imports Dask only once there is something to do."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from zooport.options import Options
from zooport.run.execute.sandboxes import SandboxPool
from zooport.run.execute.worker import Worker
from zooport.run.task import Job, Outcome, RunContext, Task
from zooport_codecs.errors import UsageError
from zooport_codecs.storage import Location

if TYPE_CHECKING:
    from distributed import Client

    from zooport.run.execute.graph import Graph, Key

Deliver: TypeAlias = Callable[[Task, Outcome], None]

LEAST_CLUSTER_SLOTS = 8  # an adaptive cluster may have no workers yet, and should get work to share


class Executor:
    """Runs jobs on the cluster that the user has named, or else on this machine."""

    def __init__(
        self, options: Options, client: Client | None, warn: Callable[[str], None]
    ) -> None:
        self._options = options
        self._client = client
        self._warn = warn
        self._sandboxes = SandboxPool()

    def run(
        self,
        run: RunContext,
        jobs: Sequence[Job],
        probes: Sequence[tuple[Location, str]],
        deliver: Deliver,
    ) -> None:
        """Run `jobs` as one graph, and deliver each one's outcome as it finishes.

        `probes` are the locations that tasks use, each with a file that workers must see there.
        """
        in_memory = [location for location, _ in probes if location.is_process_local]
        if in_memory and self._options.scheduler:
            raise UsageError(f"the workers of another process cannot see {in_memory[0]!r}")
        if in_memory or self.scheduler is None:
            self.run_locally(run, jobs, deliver, in_process=bool(in_memory))
        else:
            paths = {
                f"{location.url}/{key}": location.url
                for location, key in probes
                if location.is_local
            }
            self._run_on_cluster(run, jobs, paths, deliver)

    def run_locally(
        self, run: RunContext, jobs: Sequence[Job], deliver: Deliver, in_process: bool
    ) -> None:
        """Run `jobs` on this machine, in sandboxes unless only this process sees their files."""
        tasks = [job.task for job in dict.fromkeys(_parallel_jobs(jobs))]
        modules = []
        if not in_process:
            modules = [Worker.__module__, *max(tasks, key=lambda task: task.size).modules]
            self._sandboxes.start(1, modules)  # it imports its modules while we import Dask
        from zooport.run.execute import local
        from zooport.run.execute.graph import build_graph

        limits = local.local_limits(self._options, tasks, run.store.is_local)
        if in_process:
            worker = Worker(replace(limits, slots=1), None)
        else:
            self._sandboxes.start(limits.slots, modules)
            worker = Worker(limits, self._sandboxes)
        graph = build_graph(run, jobs, worker.limits.slots)
        local.run_locally(graph, worker, _by_task(graph, deliver))

    def close(self) -> None:
        self._sandboxes.close()

    @cached_property
    def scheduler(self) -> Client | str | None:
        """Return the cluster that an argument, an option, a live client or Dask's config names."""
        if self._client or self._options.scheduler:
            return self._client or self._options.scheduler
        if "distributed" in sys.modules:
            with suppress(ValueError):
                current: Client = sys.modules["distributed"].default_client()
                return current
        import dask.config

        return dask.config.get("scheduler-address", None) or None

    def _run_on_cluster(
        self, run: RunContext, jobs: Sequence[Job], paths: Mapping[str, str], deliver: Deliver
    ) -> None:
        from zooport.run.execute.cluster import Cluster
        from zooport.run.execute.graph import build_graph

        assert self.scheduler is not None
        cluster = Cluster(self.scheduler, run.id, self._options, self._warn)
        try:
            cluster.set_up(paths)
            graph = build_graph(run, jobs, max(cluster.threads(), LEAST_CLUSTER_SLOTS))
            cluster.run(graph, _by_task(graph, deliver))
        finally:
            cluster.close()


def _parallel_jobs(jobs: Sequence[Job]) -> Iterator[Job]:
    """Yield the jobs that could run side by side, in place of those that only join them."""
    for job in jobs:
        if len(job.needs) > 1 or any(len(needed.needs) > 1 for needed in job.needs):
            yield from _parallel_jobs(job.needs)
        else:
            yield job


def _by_task(graph: Graph, deliver: Deliver) -> Callable[[Key, list[Outcome]], None]:
    """Return a callback that delivers the outcomes of a node one task at a time."""

    def deliver_each(key: Key, outcomes: list[Outcome]) -> None:
        for task, outcome in zip(graph.finals[key], outcomes, strict=True):
            deliver(task, outcome)

    return deliver_each
