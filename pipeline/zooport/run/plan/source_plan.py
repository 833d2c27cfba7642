"""This module plans the conversion of one source for one variant."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from zooport.results import ModelResult, Status
from zooport.run.incremental.cache import CacheEntry
from zooport.run.incremental.current import read_current
from zooport.run.incremental.decide import (
    Compare,
    Current,
    Decision,
    Listed,
    Redo,
    Refuse,
    Request,
    Skip,
    decide,
)
from zooport.run.plan.bundle_plan import bundle_job, check_bundle
from zooport.run.plan.candidate import Candidate
from zooport.run.plan.index import side_files_after
from zooport.run.plan.inventory import Inventory
from zooport.run.plan.names import Names
from zooport.run.task import Job, Outcome
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ModelError, StorageError, ZooportError
from zooport_codecs.storage.secrets import redact

if TYPE_CHECKING:
    from zooport.run.model.convert import ConvertTask


@dataclass(frozen=True)
class Work:
    """Holds a job, and what the driver needs to remember its outcome."""

    plan: SourcePlan
    candidate: Candidate
    job: Job


class SourcePlan:
    """Decides what to do about each candidate of an inventory, and remembers what came of it."""

    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.dims_to_fix: set[str] = set()  # by the work that has been planned
        self._store, self._stored = inventory.store, inventory.stored
        self._index, self._cache = inventory.index, inventory.cache
        self._options = options = inventory.settings.options
        # A check that was skipped for lack of memory or time is tried again when this changes.
        self._limits = redact(f"{options.memory} {options.timeout} {options.scheduler}")

    def plan(self, names: Names) -> Iterator[Work | ModelResult]:
        """Yield the work for each candidate, or its result if it needs none."""
        decided: list[tuple[Candidate, Decision, Header | None]] = []
        need_header: list[Candidate] = []
        yield from self.inventory.unreadable_folders()
        for candidate in self.inventory.candidates:
            version = self._stored.get(candidate.name)
            try:
                names.claim(candidate.name, self.inventory.url(candidate), candidate.is_translation)
                if candidate.bundle is not None:
                    check_bundle(candidate.bundle, candidate.members)
            except (ModelError, StorageError) as error:
                yield self._failure(candidate, error)
                continue
            decision = self._decide(candidate, Current(version) if version else None)
            if isinstance(decision, Compare) and self._known_digest(candidate.key):
                need_header.append(candidate)
            else:
                decided.append((candidate, decision, None))
        decided += self._store.folder.map_small_io(self._decide_by_header, need_header)
        for candidate, decision, header in decided:
            yield self._work_or_result(candidate, decision, header)

    def remember(self, candidate: Candidate, outcome: Outcome) -> None:
        """Note in the cache what a task saw, and its result if another try would give the same."""
        entry = self._entry_after(candidate.key, outcome)
        if candidate.bundle is not None:
            entry.files = candidate.bundle.state
            outcomes = outcome.value or {}  # of the members that had tasks, by name
            for member in candidate.members:
                if member.name in outcomes:
                    self._cache[member.key] = self._entry_after(member.key, outcomes[member.name])
        if outcome.is_repeatable:
            entry = entry.with_result(outcome.result, candidate.settings.digest, self._limits)
        self._update_cache(candidate.key, entry)

    def _entry_after(self, key: str, outcome: Outcome) -> CacheEntry:
        """Return the cache entry of `key` with what its task saw, and without a result."""
        old, observed = self._cache[key], outcome.observed
        entry = CacheEntry(
            format=old.format,
            why_passed_over=old.why_passed_over,
            members=old.members,
            side_files=side_files_after(old, outcome),
            are_side_files_stale=outcome.has_failed and not outcome.is_repeatable,
            size=old.size,
            adopted=old.adopted,
        )
        if observed is not None:
            entry.files, entry.searches = observed.files, observed.searches
            entry.dims, entry.source_digest = observed.dims, observed.digest
        return entry

    def _request(self, candidate: Candidate) -> Request:
        options = self._options
        return Request(
            candidate.settings.digest,
            self._limits,
            options.force,
            options.adopt,
            options.retry_failed,
        )

    def _known_digest(self, key: str) -> str | None:
        """Return the cached digest of the model's content, unless its files have changed."""
        return self._cache[key].source_digest if key in self._index.unchanged else None

    def _listed(self, candidate: Candidate) -> Listed:
        key = candidate.key
        return Listed(
            self.inventory.url(candidate), key in self._index.unchanged, self._known_digest(key)
        )

    def _decide(self, candidate: Candidate, current: Current | None) -> Decision:
        cached = self._cache[candidate.key]
        return decide(cached, self._listed(candidate), current, self._request(candidate))

    def _decide_by_header(self, candidate: Candidate) -> tuple[Candidate, Decision, Header | None]:
        current = read_current(self._store, self._stored[candidate.name])
        return candidate, self._decide(candidate, current), current.header if current else None

    def _work_or_result(
        self, candidate: Candidate, decision: Decision, header: Header | None
    ) -> Work | ModelResult:
        entry = self._cache[candidate.key]
        if isinstance(decision, Refuse):
            return self._failure(candidate, decision.error)
        if isinstance(decision, Skip):
            if header is not None:
                result = self._result(candidate, "unchanged")
                result.describe(header)
                entry = entry.with_result(result, candidate.settings.digest, self._limits)
            assert entry.result is not None
            self._update_cache(candidate.key, entry)
            return entry.result
        # After `Compare` there is no reason yet: the task reads the model, and decides again.
        reason = decision.reason if isinstance(decision, Redo) else ""
        nets = candidate.members or [candidate]
        self.dims_to_fix.update(dim for net in nets for dim in net.settings.options.dim)
        # A dry run tries translations, to find the operators that would stop them.
        if reason and self._options.dry_run and not any(net.is_translation for net in nets):
            result = self._result(candidate, "converted")
            result.reason, result.bytes_before = reason, self._size(candidate)
            return result
        return Work(self, candidate, self._job(candidate, reason))

    def _job(self, candidate: Candidate, reason: str) -> Job:
        """Return one task, or the several tasks of a large model or of a bundle."""
        # A night with nothing to do has no use for the stages and the runtimes that this imports.
        from zooport.run.model.parts import job_for

        can_spread = not self._options.dry_run and self._options.workers != 1
        task_for = partial(self._task, reason=reason)
        if candidate.bundle is None:
            return job_for(task_for(candidate), can_spread)
        version = self._stored.get(candidate.name)
        current = read_current(self._store, version, check_body=True) if version else None
        return bundle_job(candidate, current, task_for, self._listed, can_spread)

    def _task(self, candidate: Candidate, reason: str) -> ConvertTask:
        from zooport.run.model.convert import ConvertTask

        cached = self._cache[candidate.key]
        return ConvertTask(
            name=candidate.name,
            format=candidate.settings.format,
            size=self._size(candidate),
            reason=reason,
            parent=self._stored.get(candidate.name),
            source=self._index.source_of(candidate.key, candidate.source_format),
            settings=candidate.settings,
            request=self._request(candidate),
            cached=CacheEntry(adopted=cached.adopted, limits=cached.limits),
        )

    def _size(self, candidate: Candidate) -> int:
        if candidate.bundle is not None:
            return sum(entry.size for entry in candidate.bundle.files.values())
        return self._index.size(candidate.key)

    def _update_cache(self, key: str, entry: CacheEntry) -> None:
        # If the content was the same, no new version says that it has been adopted.
        if self._options.adopt:
            entry = replace(entry, adopted=entry.source_digest)
        self._cache[key] = entry

    def _result(self, candidate: Candidate, status: Status) -> ModelResult:
        version = self._stored.get(candidate.name)
        result = ModelResult(candidate.name, candidate.settings.format, status)
        result.version = version.id if version else None
        return result

    def _failure(self, candidate: Candidate, error: ZooportError) -> ModelResult:
        result = self._result(candidate, "failed")
        result.fail(str(error), error.kind)
        return result
