"""The `migrate` command."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict

from zooport.options import ModelOptions
from zooport.results import ModelResult
from zooport.run.incremental.cache import CacheEntry, PlanCache
from zooport.run.incremental.decide import Current, Listed, Request, Skip, decide
from zooport.run.incremental.settings import check_versions
from zooport.run.model.migrate import MigrateBundleTask, MigrateTask
from zooport.run.plan.selection import select
from zooport.run.session import Session
from zooport.run.task import Job, Outcome, Task
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.errors import UsageError
from zooport_codecs.formats.bundle import BUNDLE
from zooport_codecs.store import Version


def migrate(session: Session) -> None:
    options, results = session.options, session.result.models
    versions, unreadable = select(session.store, session.settings)
    session.follow_earlier_runs()
    results += unreadable
    nets = {version: _nets(version, header) for version, header in versions.items()}
    given = {name: session.settings.for_model(name) for names in nets.values() for name in names}
    if not any(settings.target for settings in given.values()):
        raise UsageError("migrate needs a target, such as --target onnx=21")
    check_versions(given.values())
    cache = PlanCache(session.store.folder, "migrate", options.prefix)

    jobs, digests = [], {}
    for version, header in versions.items():
        wanted = {
            name: _for_migration(given[name], own.format)
            for name, own in nets[version].items()
            if given[name].target.get(own.format)
        }
        if not wanted:
            continue
        cached = cache[version.model]
        digests[version.model] = digest = _digest(wanted)
        request = Request(digest, force=options.force, retry_failed=options.retry_failed)
        # A version never changes, so the last result stands while the settings are the same.
        decision = decide(cached, Listed("", is_unchanged=True), Current(version), request)
        if isinstance(decision, Skip) and cached.result is not None:
            results.append(cached.result)
        elif job := _job(version, header, wanted):
            jobs.append(job)
        else:
            results.append(_unchanged(version, header))
    if not jobs and not results:
        session.warn("none of the selected models is of a format that has a target")

    def remember(task: Task, outcome: Outcome) -> None:
        if outcome.is_repeatable and not (outcome.result.published or options.dry_run):
            cache[task.name] = CacheEntry().with_result(outcome.result, digests[task.name], "")
            cache.save_if_due()

    session.execute(jobs, [], remember)
    cache.save()
    session.report_lost_races()


def _nets(version: Version, header: Header) -> dict[str, Header]:
    """Return the header of the model, or those of a bundle's members, by their full names."""
    if header.format != BUNDLE:
        return {version.model: header}
    return {f"{version.model}/{path}": header.member(path) for path in header.members}


def _job(version: Version, header: Header, wanted: Mapping[str, ModelOptions]) -> Job | None:
    """Return the job that takes the version's nets to their targets, unless all are there."""
    nets = _nets(version, header)
    tasks = [
        _task(name, version, nets[name], options)
        for name, options in wanted.items()
        if not _is_at_targets(nets[name], options)
    ]
    if not tasks:
        return None
    if header.format != BUNDLE:
        return Job(tasks[0])
    whole = MigrateBundleTask(
        name=version.model,
        format=BUNDLE,
        size=header.tensor_bytes,
        reason=f"{tasks[0].member}: {tasks[0].reason}",
        parent=version,
    )
    return Job(whole, [Job(task) for task in tasks])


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


def _digest(wanted: Mapping[str, ModelOptions]) -> str:
    settings = {name: asdict(options) for name, options in wanted.items()}
    return sha256(json.dumps(settings, sort_keys=True).encode())


def _is_at_targets(header: Header, options: ModelOptions) -> bool:
    reached = {header.format_version, *header.migrated_to} - {"runtime"}  # that one can move
    return set(options.target[header.format]) <= reached


def _unchanged(version: Version, header: Header) -> ModelResult:
    result = ModelResult(version.model, header.format, "unchanged", version=version.id)
    result.describe(header)
    result.previous_format_version = header.format_version
    return result


def _task(name: str, version: Version, header: Header, options: ModelOptions) -> MigrateTask:
    return MigrateTask(
        name=name,
        member=name.removeprefix(version.model).removeprefix("/"),
        format=header.format,
        size=header.tensor_bytes,
        reason=f"{header.format_version} is not {' and '.join(options.target[header.format])}",
        parent=version,
        options=options,
        format_version=header.format_version,
    )
