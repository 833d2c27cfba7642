"""The `migrate` command."""

from __future__ import annotations

import json
from dataclasses import asdict

from zooport.options import ModelOptions
from zooport.results import ModelResult
from zooport.run.incremental.cache import CacheEntry, PlanCache
from zooport.run.incremental.decide import Current, Listed, Request, Skip, decide
from zooport.run.incremental.settings import check_versions
from zooport.run.model.migrate import MigrateTask
from zooport.run.plan.selection import select
from zooport.run.session import Session
from zooport.run.task import Job, Outcome
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.errors import UsageError
from zooport_codecs.store import Version


def migrate(session: Session) -> None:
    options, results = session.options, session.result.models
    versions, unreadable = select(session.store, session.settings)
    session.follow_earlier_runs()
    results += unreadable
    given = {version.model: session.settings.for_model(version.model) for version in versions}
    if not any(settings.target for settings in given.values()):
        raise UsageError("migrate needs a target, such as --target onnx=21")
    check_versions(given.values())
    cache = PlanCache(session.store.folder, "migrate", options.prefix)

    jobs = []
    for version, header in versions.items():
        settings = _for_migration(given[version.model], header.format)
        if not settings.target[header.format]:
            continue
        cached = cache[version.model]
        request = Request(_digest(settings), force=options.force, retry_failed=options.retry_failed)
        # A version never changes, so the last result stands while the settings are the same.
        decision = decide(cached, Listed("", is_unchanged=True), Current(version), request)
        if isinstance(decision, Skip) and cached.result is not None:
            results.append(cached.result)
        elif _is_at_targets(header, settings):
            results.append(_unchanged(version, header))
        else:
            jobs.append(Job(_task(version, header, settings)))
    if not jobs and not results:
        session.warn("none of the selected models is of a format that has a target")

    def remember(task: MigrateTask, outcome: Outcome) -> None:
        if outcome.repeats and not (outcome.result.published or options.dry_run):
            cache[task.name] = CacheEntry().with_result(outcome.result, _digest(task.options), "")
            cache.save_if_due()

    session.execute(jobs, [], remember)
    cache.save()
    session.report_lost_races()


def _for_migration(options: ModelOptions, format: str) -> ModelOptions:
    """Return only the options of a migration, whatever else a shared config asks for."""
    return ModelOptions(
        passes="none",
        target={format: options.target.get(format, ())},
        source_version=options.source_version,
        verify=options.verify,
        verify_dims=options.verify_dims,
        verify_inputs=options.verify_inputs,
        verify_data=options.verify_data,
    )


def _digest(options: ModelOptions) -> str:
    return sha256(json.dumps(asdict(options), sort_keys=True).encode())


def _is_at_targets(header: Header, options: ModelOptions) -> bool:
    reached = {header.format_version, *header.migrated_to} - {"runtime"}  # that one can move
    return set(options.target[header.format]) <= reached


def _unchanged(version: Version, header: Header) -> ModelResult:
    result = ModelResult(version.model, header.format, "unchanged", version=version.id)
    result.describe(header)
    result.previous_format_version = header.format_version
    return result


def _task(version: Version, header: Header, options: ModelOptions) -> MigrateTask:
    return MigrateTask(
        name=version.model,
        format=header.format,
        size=header.tensor_bytes,
        reason=f"{header.format_version} is not {' and '.join(options.target[header.format])}",
        parent=version,
        options=options,
        format_version=header.format_version,
    )
