"""Planning the conversion of one source for one variant."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from zooport.config import Settings
from zooport.results import ModelResult, Status
from zooport.run.incremental.cache import CacheEntry, PlanCache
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
from zooport.run.incremental.settings import SettingsResolver
from zooport.run.plan.bundle_plan import bundle_candidate, bundle_job, check_bundle
from zooport.run.plan.bundles import BundleFolder, find_bundles
from zooport.run.plan.candidate import Candidate
from zooport.run.plan.index import Inspect, SourceIndex, side_files_after
from zooport.run.plan.listing import SourceListing
from zooport.run.plan.names import Names, translated_name
from zooport.run.task import Job, Outcome
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ModelError, StorageError, ZooportError
from zooport_codecs.formats import all_formats
from zooport_codecs.storage import Location
from zooport_codecs.storage.folder import is_hidden
from zooport_codecs.store import Store, Version, layout

if TYPE_CHECKING:
    from zooport.run.model.convert import ConvertTask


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
        self._bundle_of: dict[str, BundleFolder] = {}  # by the key of each of its files
        self._headers: dict[str, Header | None] = {}
        self._resolver = SettingsResolver(settings, warn)
        self._options = settings.options
        self._limits = f"{self._options.memory} {self._options.timeout} {self._options.scheduler}"

    def select(self, names: Names) -> None:
        """Find the models, plain files and bundles to store, and say which names they want."""
        index, settings = self.index, self.settings
        bundles = find_bundles(self.listing, settings)
        self._bundle_of = {key: bundle for bundle in bundles for key in bundle.files}
        bundles = [bundle for bundle in bundles if settings.selects(bundle.name)]
        index.update(self._is_selected, self._stored_format)
        self.selected_models = [key for key in index.models if self._is_selected(key)]
        formats = {key: str(self.cache[key].format) for key in self.selected_models}

        maybe_files = [key for bundle in bundles for key in bundle.files]
        if settings.has_files:
            maybe_files += [key for key in index.keys if settings.selects_file(index.name(key))]
        index.find_side_files(key for key in maybe_files if self.cache[key].format is None)
        if maybe_files:
            formats |= dict.fromkeys(sorted(set(maybe_files) & set(index.other_files())), "file")

        alone = (key for key in formats if key not in self._bundle_of)
        self.candidates = [self._candidate(key, formats[key]) for key in alone]
        for bundle in bundles:
            self.candidates.append(bundle_candidate(bundle, index, self._resolver))
            if bundle.fingerprint and self.cache[bundle.key].files == _bundle_state(bundle):
                index.unchanged.add(bundle.key)
        for candidate in self.candidates:
            names.want(candidate.name, self._url(candidate), candidate.is_translation)

    def plan(self, names: Names) -> Iterator[Work | ModelResult]:
        """Yield the work for each candidate, or its result if it needs none."""
        decided: list[tuple[Candidate, Decision, Header | None]] = []
        doubtful = []
        yield from self._unreadable_folders()
        for candidate in self.candidates:
            version = self.stored.get(candidate.name)
            try:
                names.claim(candidate.name, self._url(candidate), candidate.is_translation)
                if candidate.bundle is not None:
                    check_bundle(candidate.bundle, candidate.members)
            except (ModelError, StorageError) as error:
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
        entry = self._entry_after(candidate.key, outcome)
        if candidate.bundle is not None:
            entry.files = _bundle_state(candidate.bundle)
            for member in candidate.members:
                if of_member := (outcome.value or {}).get(member.name):
                    self.cache[member.key] = self._entry_after(member.key, of_member)
        if outcome.repeats:
            entry = entry.with_result(outcome.result, candidate.settings.digest, self._limits)
        self._note(candidate.key, entry)

    def stored_keys(self) -> set[str]:
        """Return the keys of the files that are selected, alone or in a bundle."""
        keys = {candidate.key for candidate in self.candidates}
        return keys.union(*(c.bundle.files for c in self.candidates if c.bundle is not None))

    def probe(self, candidate: Candidate) -> tuple[Location, str]:
        """Return the source, with a file that a worker must be able to see there."""
        if self.listing.versions:
            return self.listing.location, layout.MARKER
        return self.listing.location, candidate.bundle.folder if candidate.bundle else candidate.key

    def superseded(self, names: Names) -> Iterator[str]:
        """Yield a warning for each stored entry whose file has since become part of a model."""
        for whole in self.candidates:
            parts = whole.bundle.files if whole.bundle else self.cache[whole.key].side_files
            for name in map(self.index.name, parts or ()):
                if name in self.stored and not names.is_wanted(name):
                    yield f"{name} is now part of {whole.name}; `zooport rm` removes its own entry"

    def passed_over(self) -> dict[str, str]:
        """Return the reason for each file that is not stored. Side files are known only by now."""
        stored = self.stored_keys()
        others = (key for key in self.index.other_files() if key not in stored)
        return {key: self.cache[key].why_passed_over or "it is not a model" for key in others}

    def header(self, name: str) -> Header | None:
        """Return the header of the store's current version, if there is one that can be read."""
        if name in self.stored and name not in self._headers:
            current = read_current(self.store, self.stored[name])
            self._headers[name] = current.header if current else None
        return self._headers.get(name)

    def _entry_after(self, key: str, outcome: Outcome) -> CacheEntry:
        old, observed = self.cache[key], outcome.observed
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
        return entry

    def _unreadable_folders(self) -> Iterator[ModelResult]:
        for key, error in self.listing.scan.unreadable.items():
            name = self.index.name(key)
            is_reported = any(error in c.bundle.unreadable for c in self.candidates if c.bundle)
            is_left_out = is_hidden(key) or self.settings.excludes(name)
            if self.listing.covers(key) and not (is_reported or is_left_out):
                result = ModelResult(name, "source", "failed")
                result.fail(str(error), error.kind)
                yield result

    def _is_selected(self, key: str) -> bool:
        if key in self._bundle_of:
            return self.settings.selects(self._bundle_of[key].name)
        name, entry = self.index.name(key), self.cache[key]
        if self.settings.selects(name):
            return True
        # `--files` took the files of optional formats before zooport could read them.
        return self.settings.selects_file(name) and _is_optional(entry.format)

    def _stored_format(self, key: str) -> str | None:
        if bundle := self._bundle_of.get(key):
            whole, path = self.header(bundle.name), bundle.path(key)
            header = whole.member(path) if whole and path in whole.members else None
        else:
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

    def _url(self, candidate: Candidate) -> str:
        return self.listing.url_of(candidate.bundle.folder if candidate.bundle else candidate.key)

    def _listed(self, candidate: Candidate) -> Listed:
        key = candidate.key
        return Listed(self._url(candidate), key in self.index.unchanged, self._known_digest(key))

    def _decide(self, candidate: Candidate, current: Current | None) -> Decision:
        cached = self.cache[candidate.key]
        return decide(cached, self._listed(candidate), current, self._request(candidate))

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
        nets = candidate.members or [candidate]
        self.dims_to_fix.update(dim for net in nets for dim in net.settings.options.dim)
        # A dry run tries translations, to find the operators that would stop them.
        if reason and self._options.dry_run and not any(net.is_translation for net in nets):
            result = self._result(candidate, "converted")
            result.reason, result.bytes_before = reason, self._size(candidate)
            return result
        return Work(self, candidate, self._job(candidate, reason))

    def _job(self, candidate: Candidate, reason: str) -> Job:
        # A night with nothing to do has no use for the stages and the runtimes that this imports.
        from zooport.run.model.parts import job_for

        can_spread = not self._options.dry_run and self._options.workers != 1
        task_for = partial(self._task, reason=reason)
        if candidate.bundle is None:
            return job_for(task_for(candidate), can_spread)
        version = self.stored.get(candidate.name)
        current = version and read_current(self.store, version, check_body=True)
        return bundle_job(candidate, current, task_for, self._listed, can_spread)

    def _task(self, candidate: Candidate, reason: str) -> ConvertTask:
        from zooport.run.model.convert import ConvertTask

        cached = self.cache[candidate.key]
        return ConvertTask(
            name=candidate.name,
            format=candidate.settings.format,
            size=self._size(candidate),
            reason=reason,
            parent=self.stored.get(candidate.name),
            source=self.index.source_of(candidate.key, candidate.source_format),
            settings=candidate.settings,
            request=self._request(candidate),
            cached=CacheEntry(adopted=cached.adopted, limits=cached.limits),
        )

    def _size(self, candidate: Candidate) -> int:
        if candidate.bundle is not None:
            return sum(entry.size for entry in candidate.bundle.files.values())
        return self.index.size(candidate.key)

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


def _bundle_state(bundle: BundleFolder) -> dict[str, str | None]:
    return {bundle.key: bundle.fingerprint}


def _is_optional(format: str | None) -> bool:
    return format in all_formats() and all_formats()[format].is_optional
