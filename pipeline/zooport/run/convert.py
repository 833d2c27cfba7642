"""The `convert` command plans every source and variant, runs one graph, and caches the results."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from zooport.options import SourceSpec
from zooport.results import ModelResult
from zooport.run.incremental.cache import PlanCache
from zooport.run.plan.departed import departed, prune_cache
from zooport.run.plan.inventory import Inventory
from zooport.run.plan.listing import list_source
from zooport.run.plan.names import Names
from zooport.run.plan.source_plan import SourcePlan, Work
from zooport.run.plan.usage import (
    check_options,
    nothing_found,
    warn_of_empty_selections,
    warn_of_idle_options,
)
from zooport.run.session import Session
from zooport.run.task import Outcome, Task
from zooport_codecs.errors import StorageError, UsageError, ZooportError
from zooport_codecs.storage import Location
from zooport_codecs.store import layout


def convert(session: Session, sources: Sequence[SourceSpec]) -> None:
    """Convert what is new or has changed in `sources`, and fill in the session's result."""
    _Conversion(session).run(sources)


class _Conversion:
    """Holds the state of one `convert` on the driver."""

    def __init__(self, session: Session) -> None:
        self._session, self._result = session, session.result
        self._had_store = layout.require_store_or_room(session.store.folder)
        if self._had_store:
            session.follow_earlier_runs()
        self._stored = session.store.current()
        self._names = Names(self._stored)
        self._inventories: list[Inventory] = []  # one for each source and variant
        # Sources in one folder, such as two of its files, have one file in the store's `cache/`.
        self._caches: dict[tuple[str, str], PlanCache] = {}

    def run(self, sources: Sequence[SourceSpec]) -> None:
        try:
            self._select_all(sources)
            self._execute(self._plan())
            self._report_departed()
            self._report_passed_over()
        except BaseException:
            with suppress(StorageError):  # the first error is the one to show
                self._save_caches()
            raise
        self._save_caches()

    def _select_all(self, sources: Sequence[SourceSpec]) -> None:
        """Take the inventories. Of several sources, one that cannot be listed fails alone."""
        session, result = self._session, self._result
        shared = session.options.source_options
        locations = [Location.of(source.url, shared | source.source_options) for source in sources]
        result.sources = [repr(location) for location in locations]
        result.source = ", ".join(result.sources)
        result.variants = list(session.options.variants)
        store_url = session.store.folder.url
        for source, location in zip(sources, locations, strict=True):
            try:
                self._inventories += self._select(source, location)
            except ZooportError as error:
                has_store_failed = isinstance(error, StorageError) and error.root == store_url
                if len(sources) == 1 or has_store_failed or isinstance(error, UsageError):
                    raise
                failure = ModelResult(repr(location), "source", "failed")
                failure.fail(str(error), error.kind)
                result.models.append(failure)
        if not result.failed:  # or else the missing models may be in the source that failed
            warn_of_empty_selections(self._inventories, session.warn)
            warn_of_idle_options(self._inventories, session.warn)

    def _select(self, source: SourceSpec, location: Location) -> list[Inventory]:
        """List one source, and return its inventory for each variant."""
        session, store = self._session, self._session.store
        variants = session.settings.for_source(source)
        has_bundles = any(settings.bundle_globs for settings in variants)
        listing = list_source(location.pinned(), store.location, hidden=has_bundles)
        inventories = []
        for settings in variants:
            cache = self._cache(listing.folder.url, settings.prefix)
            inventory = Inventory(
                listing, settings, cache, store, self._stored, session.inspect, session.warn
            )
            inventory.select(self._names)
            inventories.append(inventory)
        if not any(inventory.candidates for inventory in inventories):
            # In a job of several sources, the variants may well have no use for one of them.
            if len(self._result.sources) == 1 or not inventories[0].index.models:
                raise nothing_found(inventories, repr(location))
            session.warn(f"no model of {location!r} is selected")
        return inventories

    def _cache(self, url: str, prefix: str) -> PlanCache:
        if (url, prefix) not in self._caches:
            self._caches[url, prefix] = PlanCache(self._session.store.folder, url, prefix)
        return self._caches[url, prefix]

    def _plan(self) -> list[Work]:
        """Return the work to do. A model that needs none gets its result here."""
        work, results, dims = [], [], set[str]()
        for inventory in self._inventories:
            plan = SourcePlan(inventory)
            for item in plan.plan(self._names):
                if isinstance(item, Work):
                    work.append(item)
                else:
                    item.variant = inventory.settings.variant
                    results.append(item)
            dims |= plan.dims_to_fix
        if work or any(result.status == "converted" for result in results):
            check_options(self._inventories, dims, self._names, self._session.warn)
        self._result.models += results
        return work

    def _execute(self, work: Sequence[Work]) -> None:
        """Run the work, and note each outcome in the cache as it arrives."""
        session = self._session
        by_task = {id(item.job.task): item for item in work}

        def remember(task: Task, outcome: Outcome) -> None:
            item = by_task[id(task)]
            outcome.result.variant = item.plan.inventory.settings.variant
            if not session.options.dry_run:
                item.plan.remember(item.candidate, outcome)
                item.plan.inventory.cache.save_if_due()

        # A cluster's workers must see each source, and any one of its files shows whether they do.
        examples = {item.plan.inventory: item.candidate for item in work}
        probes = [inventory.probe(candidate) for inventory, candidate in examples.items()]
        session.execute([item.job for item in work], probes, remember)
        session.report_lost_races()

    def _report_departed(self) -> None:
        """Report the stored models that their source no longer has, or has as part of another."""
        names = set()
        for inventory in self._inventories:
            prune_cache(inventory)
            names.update(departed(inventory, self._names))
            for warning in inventory.superseded(self._names):
                self._session.warn(warning)
        self._result.left_source = sorted(names)

    def _report_passed_over(self) -> None:
        """Report the files that no variant stores."""
        by_source: dict[int, list[Inventory]] = {}
        for inventory in self._inventories:
            by_source.setdefault(id(inventory.listing), []).append(inventory)
        reasons = self._result.passed_over_files
        for first, *others in by_source.values():
            stored_by_others = {key for inventory in others for key in inventory.stored_keys()}
            for key, reason in first.passed_over().items():
                if key not in stored_by_others:
                    reasons[first.settings.name_without_variant(key)] = reason
        self._result.passed_over = len(reasons)

    def _save_caches(self) -> None:
        session = self._session
        if not session.options.dry_run and (self._had_store or session.has_written):
            for cache in self._caches.values():
                cache.save()
