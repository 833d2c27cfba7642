"""The `check` command. It needs only read access to the store."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from zooport.run.model.check import ReadBackTask
from zooport.run.session import Session
from zooport.run.task import PART_BYTES, Job, Outcome, Task
from zooport_codecs.errors import ZooportError
from zooport_codecs.store import check as store_check
from zooport_codecs.store.arrays import StoredTensor


def check(session: Session, read_data: bool) -> store_check.CheckResult:
    """Check the store's graphs and metadata here, and with `read_data` its weights in tasks."""
    return store_check.check(session.store, read_data, partial(_read_in_tasks, session))


def _read_in_tasks(
    session: Session, by_model: Mapping[str, Sequence[StoredTensor]]
) -> dict[str, str]:
    faults: dict[str, str] = {}

    def collect(task: Task, outcome: Outcome) -> None:
        if outcome.has_failed:  # which says nothing about the store
            raise ZooportError(f"the check is incomplete: {outcome.result.error}")
        faults.update(outcome.value)

    jobs = []
    for model, arrays in by_model.items():
        for part in _parts(arrays):
            size = sum(array.nbytes for array in part)
            described = [(array.name, array.dtype, array.shape) for array in part]
            jobs.append(Job(ReadBackTask(name=model, format="", size=size, arrays=described)))
    session.execute(jobs, [], collect)
    return faults


def _parts(arrays: Sequence[StoredTensor]) -> Iterator[list[StoredTensor]]:
    """Yield the arrays in runs of about `PART_BYTES`, so that a large model spreads."""
    part: list[StoredTensor] = []
    size = 0
    for array in arrays:
        part.append(array)
        size += array.nbytes
        if size >= PART_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part
