"""The `convert` command: plan every source and variant, run one graph, and remember the results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from zooport.options import SourceSpec
from zooport.results import ModelResult
from zooport.run.plan.departed import departed
from zooport.run.plan.listing import list_source
from zooport.run.plan.names import Names
from zooport.run.plan.source_plan import SourcePlan, Work
from zooport.run.plan.usage import check_options, nothing_found
from zooport.run.session import Session
from zooport.run.task import Outcome, Task
from zooport_codecs.errors import StorageError, UsageError, ZooportError
from zooport_codecs.storage import Location
from zooport_codecs.store import Version, layout


def convert(session: Session, sources: Sequence[SourceSpec]) -> None:
    store, result = session.store, session.result
    locations = [_location(session, source) for source in sources]
    result.sources, result.variants = list(map(repr, locations)), list(session.options.variants)
    result.source = ", ".join(result.sources)
    has_store = layout.require_store_or_room(store.folder)
    if has_store:
        session.follow_earlier_runs()
    stored = store.current()
    names, plans = Names(stored), list[SourcePlan]()
    try:
        for source, location in zip(sources, locations, strict=True):
            try:
                plans += _select(session, source, location, stored, names)
            except ZooportError as error:
                is_the_stores = isinstance(error, StorageError) and error.root == store.folder.url
                if len(sources) == 1 or is_the_stores or isinstance(error, UsageError):
                    raise
                failure = ModelResult(repr(location), "source", "failed")
                failure.fail(str(error), error.kind)
                result.models.append(failure)
        _execute(session, _plan(session, plans, names))
        _report_the_rest(session, plans, names)
    except BaseException:
        with suppress(StorageError):  # the first error is the one to show
            _save_caches(session, plans, has_store)
        raise
    _save_caches(session, plans, has_store)


def _location(session: Session, source: SourceSpec) -> Location:
    return Location.of(source.url, session.options.source_options | source.source_options)


def _select(
    session: Session,
    source: SourceSpec,
    location: Location,
    stored: Mapping[str, Version],
    names: Names,
) -> list[SourcePlan]:
    """List one source, and return its plan for each variant."""
    variants = session.settings.for_source(source)
    has_bundles = any(settings.bundle_globs for settings in variants)
    listing = list_source(location.pinned(), session.store.location, hidden=has_bundles)
    plans = []
    for settings in variants:
        plan = SourcePlan(listing, settings, session.store, stored, session.inspect, session.warn)
        plan.select(names)
        plans.append(plan)
    if not any(plan.candidates for plan in plans):
        # In a job of several sources, the variants may well have no use for one of them.
        if len(session.result.sources) == 1 or not plans[0].index.models:
            raise nothing_found(plans, repr(location))
        session.warn(f"no model of {location!r} is selected")
    return plans


def _plan(session: Session, plans: Sequence[SourcePlan], names: Names) -> list[Work]:
    """Return the work to do. What needs none gets its result here."""
    work, results = [], []
    for plan in plans:
        for item in plan.plan(names):
            if isinstance(item, Work):
                work.append(item)
            else:
                item.variant = plan.settings.variant
                results.append(item)
    if work or any(result.status == "converted" for result in results):
        dims = {dim for plan in plans for dim in plan.dims_to_fix}
        check_options(plans, dims, names, session.warn)
    session.result.models += results
    return work


def _execute(session: Session, work: Sequence[Work]) -> None:
    by_task = {id(item.job.task): item for item in work}

    def remember(task: Task, outcome: Outcome) -> None:
        item = by_task[id(task)]
        outcome.result.variant = item.plan.settings.variant
        if not session.options.dry_run:
            item.plan.remember(item.candidate, outcome)
            item.plan.cache.save_if_due()

    probes = {item.plan: item.plan.probe(item.candidate) for item in work}
    session.execute([item.job for item in work], list(probes.values()), remember)
    session.report_lost_races()


def _report_the_rest(session: Session, plans: Sequence[SourcePlan], names: Names) -> None:
    """Add the files that were passed over and the models that have left their source."""
    result = session.result
    by_source: dict[int, list[SourcePlan]] = {}
    for plan in plans:
        by_source.setdefault(id(plan.listing), []).append(plan)
        result.left_source += departed(plan, names)
        for warning in plan.superseded(names):
            session.warn(warning)
    for first, *others in by_source.values():
        stored_by_others = {key for plan in others for key in plan.stored_keys()}
        for key, reason in first.passed_over().items():
            if key not in stored_by_others:
                result.passed_over_files[first.settings.name_without_variant(key)] = reason
    result.left_source = sorted(set(result.left_source))
    result.passed_over = len(result.passed_over_files)


def _save_caches(session: Session, plans: Sequence[SourcePlan], had_store: bool) -> None:
    if not session.options.dry_run and (had_store or session.has_written):
        for plan in plans:
            plan.cache.save()
