"""This module builds the Dask graph of a run.

A node is a task, or a batch of small ones, and gives a list of outcomes. Its key is the stage and
the name of its first model, such as `("convert-1a2b3c4d", "vision/a.onnx")`; the suffix keeps the
runs on one cluster apart, and Dask's dashboard leaves it out.
"""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from dask import task_spec

from zooport.run.execute.worker import run_batch
from zooport.run.task import Job, RunContext, Task

Key: TypeAlias = tuple[str, str] | tuple[str, str, int]

# A node costs `distributed` about 5 ms, which is as much as a small model does.
BATCH_TASKS, BATCH_BYTES = 32, 8 << 20


@dataclass
class Graph:
    """Holds the nodes that Dask runs, and what the driver needs to know of them."""

    nodes: dict[Key, task_spec.Task] = field(default_factory=dict)
    priorities: dict[Key, int] = field(default_factory=dict)  # the highest runs first
    # The nodes whose outcomes the driver wants, each with its tasks.
    finals: dict[Key, list[Task]] = field(default_factory=dict)


def build_graph(run: RunContext, jobs: Sequence[Job], slots: int) -> Graph:
    """Return the graph for `jobs`, of which about `slots` will run at once."""
    graph, suffix = Graph(), os.urandom(4).hex()
    keys: dict[Job, Key] = {}
    uses: Counter[Key] = Counter()  # the parts of one model have the same stage and name

    def add(batch: Sequence[Job], priority: int) -> Key:
        """Add the node of `batch` after those that it needs, and return its key."""
        first = batch[0]
        if first in keys:  # the parts of a model all need the one task that prepares it
            return keys[first]
        needed = [add(inner, priority) for inner in batches(first.needs, slots)]
        key: Key = (f"{first.task.stage}-{suffix}", first.task.name)
        uses[key] += 1
        if uses[key] > 1:
            key = (key[0], key[1], uses[key])
        tasks = [job.task for job in batch]
        references = map(task_spec.TaskRef, needed)
        graph.nodes[key] = task_spec.Task(key, run_batch, run, tasks, *references)
        graph.priorities[key] = priority
        keys[first] = key
        return key

    # Largest first, so that no large model is left to run alone at the end.
    for rank, batch in enumerate(batches(jobs, slots)):
        graph.finals[add(batch, -rank)] = [job.task for job in batch]
    return graph


def batches(jobs: Sequence[Job], slots: int) -> Iterator[list[Job]]:
    """Yield the jobs from the largest down, with small ones that need no others in batches."""
    waiting = deque(sorted(jobs, key=lambda job: (-job.task.size, job.task.name)))
    while waiting:
        # Batches shrink towards the end, so that all workers finish together.
        most = min(BATCH_TASKS, len(waiting) // (4 * slots))
        batch = [waiting.popleft()]
        most = min(most, BATCH_BYTES // max(1, batch[0].task.size))
        while len(batch) < most and not (batch[0].needs or waiting[0].needs):
            batch.append(waiting.popleft())
        yield batch
