"""This module runs a graph on this machine, with Dask's threaded scheduler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.system
import dask.threaded

from zooport.options import Options
from zooport.run.execute.graph import BATCH_BYTES, Graph, Key
from zooport.run.execute.worker import BASE_BYTES, Limits, Worker, bind_thread
from zooport.run.task import Outcome, Task

TINY_TASKS, TINY_BYTES = 8, 16 << 20  # one process does this much sooner than a second starts
MANY_TASKS = 200  # enough to pay for starting more processes than there are cores
MAX_THREADS = 12


def local_limits(options: Options, tasks: Sequence[Task], is_store_local: bool) -> Limits:
    """Return how this machine is shared out among `tasks`."""
    cores, memory = dask.system.cpu_count(), options.memory_bytes or usable_memory()
    if options.workers:
        slots = options.workers
    elif len(tasks) <= TINY_TASKS and sum(task.size for task in tasks) <= TINY_BYTES:
        slots = 1
    else:
        # Small models, and those in a remote store, spend much of their time waiting for storage.
        many_small = sum(task.size <= BATCH_BYTES for task in tasks) > MANY_TASKS
        per_core = 2 if many_small or not is_store_local else 1
        slots = max(1, min(per_core * cores, memory // BASE_BYTES))
    slots = min(slots, len(tasks))
    return Limits(memory, slots, min(cores // slots + 1, MAX_THREADS), options.timeout)


def usable_memory() -> int:
    """Return three quarters of what the machine, its container or its batch system allows."""
    import distributed.system

    return int(distributed.system.memory_limit()) * 3 // 4


def run_locally(
    graph: Graph, worker: Worker, deliver: Callable[[Key, list[Outcome]], None]
) -> None:
    """Run `graph`, and call `deliver` in this thread for each of its final nodes."""

    def apply_priorities(_: object, state: dict[str, Any]) -> None:
        # The local schedulers ignore annotations, and take the ready tasks from the end.
        state["ready"].sort(key=graph.priorities.__getitem__)

    def finished(key: Key, outcomes: list[Outcome], *_: object) -> None:
        if key in graph.finals:
            deliver(key, outcomes)

    # Dask's own pools outlive a call, and their threads would be missing after a fork.
    pool = ThreadPoolExecutor(worker.limits.slots, initializer=bind_thread, initargs=(worker,))
    # Dask's hooks are start, start_state, pretask, posttask and finish.
    callbacks = [(None, apply_priorities, None, finished, None)]
    try:
        dask.threaded.get(graph.nodes, list(graph.finals), pool=pool, callbacks=callbacks)
    except BaseException:
        if worker.sandboxes is not None:
            worker.sandboxes.close()  # so that the running tasks end now
        raise
    finally:
        pool.shutdown(cancel_futures=True)
