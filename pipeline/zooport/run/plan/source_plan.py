"""Planning the conversion of one source for one variant."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from zooport.config import Settings
from zooport.results import ModelResult, Status
from zooport.run.plan.cache import CacheEntry, PlanCache
from zooport.run.plan.current import read_current
from zooport.run.plan.decide import (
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
from zooport.run.plan.index import Inspect, SourceIndex, side_files_after
from zooport.run.plan.listing import SourceListing
from zooport.run.plan.names import Names, translated_name
from zooport.run.plan.settings import ResolvedSettings, SettingsResolver
from zooport.run.task import Job, Outcome
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ModelError, ZooportError
from zooport_codecs.formats import all_formats
from zooport_codecs.storage import Location
from zooport_codecs.storage.folder import is_hidden
from zooport_codecs.store import Store, Version, layout


class Candidate(NamedTuple):
    """A model or a plain file that the run has selected."""

    key: str
    name: str  # in the store
    source_format: str
    settings: ResolvedSettings

    @property
    def is_translation(self) -> bool:
        return self.source_format != self.settings.format


@dataclass(frozen=True)
class Work:
    """A job, with what the driver needs to remember its outcome."""

    plan: SourcePlan
    candidate: Candidate
    job: Job


class SourcePlan:
    """Call `select` on all plans of a run, and then `plan` on each."""

    def __init__(
        self,
        listing: SourceListing,
        settings: Settings,
        store: Store,
        stored: Mapping[str, Version],
        inspect: Inspect,
        warn: Callable[[str], None],
    ) -> None:
        self.listing, self.settings = listing, settings
        self.store, self.stored = store, stored
        self.cache = PlanCache(store.folder, listing.folder.url, settings.prefix)
        self.index = SourceIndex(listing, self.cache, settings, inspect)
        self.candidates: list[Candidate] = []
        self.selected_models: list[str] = []  # by key
        self.dims_to_fix: set[str] = set()  # by the work that has been planned
        self._resolver = SettingsResolver(settings, warn)
        self._options = settings.options
        self._limits = f"{self._options.memory} {self._options.timeout} {self._options.scheduler}"

    def select(self, names: Names) -> None:
        """Find the models and the plain files to store, and say which names they want."""
        index, selects_file = self.index, self.settings.selects_file
        index.update(self._is_selected, self._stored_format)
        self.selected_models = models = [key for key in index.models if self._is_selected(key)]
        self.candidates = [self._candidate(key, str(self.cache[key].format)) for key in models]
        if self.settings.has_files:
            others = (key for key in index.keys if self.cache[key].format is None)
            index.find_side_files(key for key in others if selects_file(index.name(key)))
            files = [key for key in index.other_files() if selects_file(index.name(key))]
            self.candidates += [self._candidate(key, "file") for key in files]
        for candidate in self.candidates:
            names.want(candidate.name, self.listing.url_of(candidate.key), candidate.is_translation)

    def plan(self, names: Names) -> Iterator[Work | ModelResult]:
        """Yield the work for each candidate, or its result if it needs none."""
        decided: list[tuple[Candidate, Decision, Header | None]] = []
        doubtful = []
        yield from self._unreadable_folders()
        for candidate in self.candidates:
            url, version = self.listing.url_of(candidate.key), self.stored.get(candidate.name)
            try:
                names.claim(candidate.name, url, candidate.is_translation)
            except ModelError as error:
                yield self._failure(candidate, error)
                continue
            decision = self._decide(candidate, version and Current(version))
            if isinstance(decision, Compare) and self._known_digest(candidate.key):
                doubtful.append(candidate)
            else:
                decided.append((candidate, decision, None))
        decided += self.store.folder.map_small_io(self._decide_by_header, doubtful)
        for candidate, decision, header in decided:
            yield self._act(candidate, decision, header)

    def remember(self, candidate: Candidate, outcome: Outcome) -> None:
        """Note in the cache what a task saw, and its result if another try would give the same."""
        old, observed = self.cache[candidate.key], outcome.observed
        entry = CacheEntry(
            format=old.format,
            why_passed_over=old.why_passed_over,
            members=old.members,
            side_files=side_files_after(old, outcome),
            size=old.size,
            adopted=old.adopted,
        )
        if observed is not None:
            entry.files, entry.searches = observed.files, observed.searches
            entry.dims, entry.source_digest = observed.dims, observed.digest
        if outcome.repeats:
            entry = entry.with_result(outcome.result, candidate.settings.digest, self._limits)
        self._note(candidate.key, entry)

    def probe(self, candidate: Candidate) -> tuple[Location, str]:
        """Return the source, with a file that a worker must be able to see there."""
        return self.listing.location, layout.MARKER if self.listing.versions else candidate.key

    def superseded(self, names: Names) -> Iterator[str]:
        """Yield a warning for each stored entry whose file has since become part of a model."""
        for key in self.selected_models:
            entry = self.cache[key]
            for part in entry.side_files or ():
                name = self.index.name(part)
                if name in self.stored and not names.is_wanted(name):
                    whole = self.index.name(key)
                    yield f"{name} is now part of {whole}; `zooport rm` removes its own entry"

    def passed_over(self) -> dict[str, str]:
        """Return the reason for each file that is not stored. Side files are known only by now."""
        stored = {candidate.key for candidate in self.candidates}
        others = (key for key in self.index.other_files() if key not in stored)
        return {key: self.cache[key].why_passed_over or "it is not a model" for key in others}

    def header(self, name: str) -> Header | None:
        version = self.stored.get(name)
        current = version and read_current(self.store, version)
        return current.header if current else None

    def _unreadable_folders(self) -> Iterator[ModelResult]:
        for key, error in self.listing.scan.unreadable.items():
            name = self.index.name(key)
            if self.listing.covers(key) and not (is_hidden(key) or self.settings.excludes(name)):
                result = ModelResult(name, "source", "failed")
                result.fail(str(error), error.kind)
                yield result

    def _is_selected(self, key: str) -> bool:
        name, entry = self.index.name(key), self.cache[key]
        if self.settings.selects(name):
            return True
        # `--files` took the files of optional formats before zooport could read them.
        return self.settings.selects_file(name) and _is_optional(entry.format)

    def _stored_format(self, key: str) -> str | None:
        header = self.header(self.index.name(key))
        if header and header.format != "file" and header.source == self.listing.url_of(key):
            return header.format
        return None

    def _candidate(self, key: str, format: str) -> Candidate:
        name = self.index.name(key)
        settings = self._resolver.resolve(name, format)
        if settings.format != format:
            name = translated_name(name, settings.format)
        return Candidate(key, name, format, settings)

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
        return self.cache[key].source_digest if key in self.index.unchanged else None

    def _decide(self, candidate: Candidate, current: Current | None) -> Decision:
        key = candidate.key
        is_unchanged = key in self.index.unchanged
        listed = Listed(self.listing.url_of(key), is_unchanged, self._known_digest(key))
        return decide(self.cache[key], listed, current, self._request(candidate))

    def _decide_by_header(self, candidate: Candidate) -> tuple[Candidate, Decision, Header | None]:
        current = read_current(self.store, self.stored[candidate.name])
        return candidate, self._decide(candidate, current), current.header if current else None

    def _act(
        self, candidate: Candidate, decision: Decision, header: Header | None
    ) -> Work | ModelResult:
        entry = self.cache[candidate.key]
        if isinstance(decision, Refuse):
            return self._failure(candidate, decision.error)
        if isinstance(decision, Skip):
            if header is not None:
                result = self._result(candidate, "unchanged")
                result.describe(header)
                entry = entry.with_result(result, candidate.settings.digest, self._limits)
            assert entry.result is not None
            self._note(candidate.key, entry)
            return entry.result
        reason = decision.reason if isinstance(decision, Redo) else ""
        self.dims_to_fix.update(candidate.settings.options.dim)
        if reason and self._options.dry_run and not candidate.is_translation:
            result = self._result(candidate, "converted")
            result.reason, result.bytes_before = reason, self.index.size(candidate.key)
            return result
        return Work(self, candidate, self._job(candidate, reason))

    def _job(self, candidate: Candidate, reason: str) -> Job:
        # A night with nothing to do has no use for the stages and the runtimes that these import.
        from zooport.run.model.convert import ConvertTask
        from zooport.run.model.parts import job_for

        key = candidate.key
        task = ConvertTask(
            name=candidate.name,
            format=candidate.settings.format,
            size=self.index.size(key),
            reason=reason,
            parent=self.stored.get(candidate.name),
            source=self.index.source_of(key, candidate.source_format),
            settings=candidate.settings,
            request=self._request(candidate),
            cached=CacheEntry(adopted=self.cache[key].adopted, limits=self.cache[key].limits),
        )
        return job_for(task, can_spread=not self._options.dry_run and self._options.workers != 1)

    def _note(self, key: str, entry: CacheEntry) -> None:
        # If the content was the same, no new version says that it has been adopted.
        if self._options.adopt:
            entry = replace(entry, adopted=entry.source_digest)
        self.cache[key] = entry

    def _result(self, candidate: Candidate, status: Status) -> ModelResult:
        version = self.stored.get(candidate.name)
        result = ModelResult(candidate.name, candidate.settings.format, status)
        result.version = version.id if version else None
        return result

    def _failure(self, candidate: Candidate, error: ZooportError) -> ModelResult:
        result = self._result(candidate, "failed")
        result.fail(str(error), error.kind)
        return result


def _is_optional(format: str | None) -> bool:
    return format in all_formats() and all_formats()[format].is_optional
