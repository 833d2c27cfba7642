"""The `migrate` command."""

from __future__ import annotations

import json
from dataclasses import asdict

from zooport.options import ModelOptions
from zooport.results import ModelResult
from zooport.run import effective
from zooport.run.memory import Memory, recalled, remembered
from zooport.run.migrate_one import MigrateTask
from zooport.run.selection import select
from zooport.run.session import Session
from zooport.run.tasks import describe
from zooport_codecs.document.header import sha256
from zooport_codecs.errors import UsageError
from zooport_codecs.store import Version


def migrate(session: Session) -> None:
    store, options, results = session.store, session.options, session.result.models
    versions = select(session)
    given = {version.model: session.settings.for_model(version.model) for version in versions}
    if not any(settings.target for settings in given.values()):
        raise UsageError("migrate needs a target, such as --target onnx=21")
    effective.check_versions(given.values())
    memory = Memory(store.folder, "migrate", options.prefix)

    tasks = []
    for version, header in versions.items():
        settings = _for_migration(given[version.model], header.format, options.dry_run)
        memo, targets = memory.memos.get(version.model, {}), settings.target.get(header.format)
        if not targets:
            continue
        if memo.get("of") == _subject(version, settings) and not options.force:
            result = recalled(version.model, memo)
            if not (result.error and options.retry_failed):
                results.append(result)
                continue
        if set(targets) <= {header.format_version, *header.migrated_to} - {"runtime"}:
            results.append(ModelResult(version.model, header.format, "unchanged"))
            describe(results[-1], header)
            results[-1].version = version.id
            results[-1].previous_format_version = header.format_version
            continue
        reason = f"{header.format_version} is not {' and '.join(targets)}"
        tasks.append(
            MigrateTask(
                name=version.model,
                format=header.format,
                size=header.tensor_bytes,
                reason=reason,
                parent=version,
                options=settings,
            )
        )
    if not tasks and not results:
        session.warn("none of the selected models is of a format that has a target")

    for task, outcome in session.execute(tasks):
        assert task.parent is not None
        result = outcome.result
        if (
            not options.dry_run
            and not result.published
            and outcome.memo.get("repeats", result.error is None)
        ):
            memo = {"of": _subject(task.parent, task.options), "result": remembered(result)}
            memory.note(task.name, memo)
            memory.save(only_if_due=True)
    memory.save()
    session.report_lost_races()


def _for_migration(options: ModelOptions, format: str, dry_run: bool) -> ModelOptions:
    """A migration changes nothing but the version, whatever else a shared config asks for."""
    return ModelOptions(
        passes="none",
        target={format: options.target.get(format, ())},
        source_version=options.source_version,
        verify="off" if dry_run else options.verify,
        verify_dims=options.verify_dims,
        verify_inputs=options.verify_inputs,
        verify_data=options.verify_data,
    )


def _subject(version: Version, options: ModelOptions) -> str:
    return sha256(json.dumps([version.id, asdict(options)], sort_keys=True).encode())
