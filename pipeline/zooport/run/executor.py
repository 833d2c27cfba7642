"""Running tasks: largest first, within a memory budget, and with one retry alone after a crash."""

from __future__ import annotations

import queue
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

from zooport.options import Options
from zooport.run import cluster, resources, worker
from zooport.run.tasks import Context, Outcome, T, Task
from zooport.run.worker import Batch, Crash
from zooport_codecs.errors import UsageError

if TYPE_CHECKING:
    from distributed import Client

BASE_BYTES = 512 << 20  # a task streams its weights, so it needs little whatever their size
RUNTIME_FACTOR = 3  # a runtime holds the weights, a packed copy of them, and its activations
TINY_TASKS, TINY_BYTES = 8, 16 << 20  # no more than this is done sooner than Dask starts
BATCH_TASKS, BATCH_BYTES = 32, 8 << 20  # Dask costs milliseconds a task, as a small model does
MANY_TASKS = 200  # enough to pay for starting more processes
MAX_THREADS = 12


class Executor:
    """Starts nothing until there is a task."""

    def __init__(self, options: Options, client: Client | None, check: Callable[[], None]) -> None:
        self._options = options
        self._client = client
        self._check = check  # raises if the run must stop
        self._cluster: cluster.Cluster | None = None
        self._isolated = True
        self._budget = 0

    def run(
        self, context: Context, tasks: Sequence[T], paths: Mapping[str, str]
    ) -> Iterator[tuple[T, Outcome]]:
        """Each task with its outcome, as they finish. Other machines must see `paths` too."""
        if self._cluster is None:
            self._cluster = self._start(context, tasks, paths)
        crashed = []
        for task, outcome in self._fan_out(context, tasks, alone=False):
            if isinstance(outcome, Crash):
                crashed.append(task)
            else:
                yield task, outcome
        for task, outcome in self._fan_out(context, crashed, alone=True):
            if isinstance(outcome, Crash):
                outcome = task.outcome(f"{outcome.cause}, also when it was tried again alone")
            yield task, outcome

    def close(self) -> None:
        if self._cluster is not None:
            self._cluster.close()

    def _start(
        self, context: Context, tasks: Sequence[Task], paths: Mapping[str, str]
    ) -> cluster.Cluster:
        options = self._options
        self._budget = resources.memory() * 3 // 4
        if options.memory:
            from zooport.config.validate import parse_size

            self._budget = parse_size(options.memory) or self._budget
        private = [
            place for place in (context.store, context.other) if place and place.is_process_local
        ]
        self._isolated = not private
        if private and options.scheduler:
            raise UsageError(f"the workers of another process cannot see {private[0]!r}")
        if private:
            return cluster.Direct(context.run, 1)
        if existing := self._client or options.scheduler or cluster.configured_scheduler():
            return cluster.Existing(context.run, existing, paths)
        slots = min(options.workers or self._usual_slots(context, tasks), len(tasks))
        small = len(tasks) <= TINY_TASKS and sum(task.size for task in tasks) <= TINY_BYTES
        if (small or slots == 1) and not options.workers:
            return cluster.Direct(context.run, 1)
        worker.warm_up(context.run, slots, max(tasks, key=lambda task: task.size).modules)
        # An export or a dry run, which has no lease, is too short to pay for starting Dask.
        needs_dask = context.lease and len(tasks) > slots
        return (cluster.Local if needs_dask else cluster.Direct)(context.run, slots)

    def _usual_slots(self, context: Context, tasks: Sequence[Task]) -> int:
        """One for each core, or two where tasks spend much of their time waiting for storage."""
        many_small = sum(task.size <= BATCH_BYTES for task in tasks) > MANY_TASKS
        per_core = 2 if many_small or not context.store.is_local else 1
        return max(1, min(per_core * resources.cores(), self._budget // BASE_BYTES))

    def _fan_out(
        self, context: Context, tasks: Sequence[T], alone: bool
    ) -> Iterator[tuple[T, Outcome | Crash]]:
        place = self._cluster
        assert place is not None
        waiting = deque(sorted(tasks, key=lambda task: (-task.size, task.name)))
        running: dict[int, Batch] = {}
        finished = queue.SimpleQueue[tuple[Batch, cluster.Finished]]()
        while waiting or running:
            self._check()
            while waiting and (batch := self._next(context, waiting, [*running.values()], alone)):
                running[id(batch)] = batch
                place.submit(batch, partial(_report, finished, batch))
            try:
                batch, outcomes = finished.get(timeout=1.0)
            except queue.Empty:
                place.slots()  # raises once the cluster is gone for good
                continue
            del running[id(batch)]
            yield from zip(cast("Sequence[T]", batch.tasks), outcomes(), strict=True)

    def _next(
        self, context: Context, waiting: deque[T], running: list[Batch], alone: bool
    ) -> Batch | None:
        """The next batch, taken from `waiting`, if there is room for it now."""
        assert self._cluster is not None
        slots, own_memory = self._cluster.slots(), self._cluster.memory_per_slot()
        slots = max(1, min(slots, self._options.workers or slots))
        if own_memory is None:
            first = waiting[0]
            need = BASE_BYTES + RUNTIME_FACTOR * first.size * first.runs_the_model
            memory = min(self._budget, self._budget if alone else max(need, self._budget // slots))
            if sum(batch.memory for batch in running) + memory > self._budget:
                return None
            threads = resources.cores() // min(slots, len(running) + len(waiting))
        else:
            memory = min(own_memory, self._budget) if self._options.memory else own_memory
            threads = 1
        if len(running) >= slots:
            return None
        # Batches shrink towards the end, so that all workers finish together.
        most = 1 if alone else min(BATCH_TASKS, len(waiting) // (4 * slots))
        chosen = [waiting.popleft()]
        while len(chosen) < most and (len(chosen) + 1) * chosen[0].size <= BATCH_BYTES:
            chosen.append(waiting.popleft())
        return Batch(context, chosen, memory, min(threads + 1, MAX_THREADS), self._isolated)


def _report(
    finished: queue.SimpleQueue[tuple[Batch, cluster.Finished]],
    batch: Batch,
    outcomes: cluster.Finished,
) -> None:
    finished.put((batch, outcomes))
