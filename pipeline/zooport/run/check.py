"""The `check` command. It needs only read access to the store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from zooport.run.model.check import ReadBackTask, TrialRunTask
from zooport.run.session import Session
from zooport.run.task import PART_BYTES, Job, Outcome, Task
from zooport.verify import Verdict
from zooport.verify.reasons import Reason
from zooport.verify.trial_run import INPUTS_FAIL
from zooport_codecs.document.header import Header
from zooport_codecs.errors import DamageError, ErrorKind, NotFoundError, ZooportError
from zooport_codecs.plugins import plugins
from zooport_codecs.store import Store, Version
from zooport_codecs.store import check as store_check
from zooport_codecs.store.arrays import StoredTensor
from zooport_codecs.store.check import CheckResult, Problem

_LIMITS = (ErrorKind.TIMEOUT, ErrorKind.OUT_OF_MEMORY, ErrorKind.DISK_FULL)


class _StoredNet(NamedTuple):
    version: Version
    member: str  # its path, if the version is a bundle
    header: Header

    def __str__(self) -> str:
        return f"{self.version} ({self.member})" if self.member else str(self.version)


def check(session: Session, read_data: bool, run: bool = False) -> CheckResult:
    """Check the store's graphs and metadata here. Tasks read its weights and run its nets."""
    result = store_check.check(session.store, read_data, partial(_read_in_tasks, session))
    if run:
        _run_nets(session, result)
    return result


def _run_nets(session: Session, result: CheckResult) -> None:
    """Run each distinct net once, and add the outcomes to `result`."""
    jobs, users = [], {}
    for nets in _nets_in_use(session.store, session.options.tag):
        version, member, header = nets[0]
        if header.format not in plugins("verifiers"):
            if header.nodes:  # other files and bare weights have nothing to run
                result.not_run.append(Problem(Reason.NO_RUNTIME.value, list(map(str, nets))))
            continue
        name = f"{version.model}/{member}" if member else version.model
        task = TrialRunTask(
            name=name,
            format=header.format,
            size=header.tensor_bytes,
            parent=version,
            member=member,
            options=session.settings.for_model(name),
        )
        jobs.append(Job(task))
        users[version, member] = nets

    def collect(task: TrialRunTask, outcome: Outcome) -> None:
        assert task.parent is not None
        nets = users[task.parent, task.member]
        if not outcome.has_failed and outcome.value.outcome == "passed":
            result.ran += 1
            return
        if outcome.has_failed:
            is_fault = outcome.result.error_kind not in _LIMITS
            message = str(outcome.result.error).removeprefix(f"{task.name}: ")
        else:
            is_fault, message = _interpret(outcome.value, nets[0].header)
        problems = result.failed if is_fault else result.not_run
        problems.append(Problem(message, list(map(str, nets))))

    session.execute(jobs, [], collect)
    result.failed.sort(key=lambda problem: problem.models)
    result.not_run.sort(key=lambda problem: problem.models)


def _nets_in_use(store: Store, tag: str | None) -> list[list[_StoredNet]]:
    """Return the nets of the tag, or else all current and tagged ones, with equal ones together."""
    versions = set(store.select(tag=tag).values())
    if tag is None:
        for name in store.tags.names():
            with suppress(DamageError, NotFoundError):  # the check has reported any damage
                versions.update(store.tags.read(name).values())
    ordered = sorted(versions)
    by_digest = defaultdict(list)
    for version, header in zip(ordered, store.headers(ordered), strict=True):
        if isinstance(header, Header):
            for member, own in header.by_member().items():
                by_digest[own.graph_digest].append(_StoredNet(version, member, own))
    return list(by_digest.values())


def _interpret(verdict: Verdict, header: Header) -> tuple[bool, str]:
    """Return whether a net that did not pass is at fault, and what to say of it."""
    if verdict.outcome == "skipped":
        return False, verdict.explanation
    if verdict.reason == Reason.RESULT_DOES_NOT_LOAD:
        return True, f"it does not load: {verdict.detail}"
    if header.verification.get("reason") in INPUTS_FAIL:
        return False, f"it loads, and like its source fails on the inputs tried: {verdict.detail}"
    advice = "if it needs particular ones, give `verify_inputs` or `verify_data` in --config"
    return True, f"it fails on the inputs tried: {verdict.detail}; {advice}"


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
