"""The `export` command. It needs only read access to the store."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from zooport.run.model.export import OVERWRITES_SOURCE, STAGING, ExportTask
from zooport.run.plan import conflicts
from zooport.run.plan.manifest import Exported, Manifest
from zooport.run.plan.selection import select
from zooport.run.scratch import clear_abandoned, scratch_name
from zooport.run.session import Session
from zooport.run.task import Job, Outcome
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.formats import EncodeOptions
from zooport_codecs.storage import Location
from zooport_codecs.store import Version


class Exporter:
    def __init__(self, dest: Location, session: Session) -> None:
        self.location, self.dest = dest, dest.open()
        self.session, self.options, self.results = session, session.options, session.result.models
        self.encoding = EncodeOptions(self.options.external_data, self.options.functions)
        self.staging = f"{STAGING}/{scratch_name()}"
        session.result.dest = self.dest.url
        if f"{dest.url}/".startswith(f"{session.store.location.url}/"):
            raise ZooportError(f"{self.dest.url} is inside the store; export to another folder")
        self.manifest = Manifest(self.dest)

    def run(self, references: Sequence[str]) -> None:
        session, options = self.session, self.options
        headers, unreadable = select(session.store, session.settings, references, options.tag)
        self.results += unreadable
        for part, whole in list(conflicts.superseded(headers)):
            session.warn(f"{part.model} is left out, since it is now part of {whole.model}")
            headers.pop(part, None)
            self.manifest.models.pop(part.model, None)
        tasks = self._without_conflicts(self._missing(headers), headers)
        if not (references or options.include or options.exclude or options.prefix):
            self._warn_of_leftovers({version.model for version in headers})
        if options.dry_run:
            for version, task in tasks.items():
                self.results.append(task.result("exported"))
                self.results[-1].describe(headers[version])
        elif tasks:
            self._export(tasks, headers)

    def _missing(self, headers: Mapping[Version, Header]) -> dict[Version, ExportTask]:
        """Return a task for each version that DEST lacks. The others get their results here."""
        look_up = self.dest.stat if self.location.is_local else self.dest.list().get
        tasks = {}
        for version, header in headers.items():
            task = self._task(version, header)
            recipe = self._recipe(header)
            if self.options.force or not self.manifest.is_current(version.model, recipe, look_up):
                tasks[version] = task
            else:
                result = task.result("unchanged")
                result.reason = ""
                result.describe(header)
                self.results.append(result)
        return tasks

    def _without_conflicts(
        self, tasks: dict[Version, ExportTask], headers: Mapping[Version, Header]
    ) -> dict[Version, ExportTask]:
        """Return the tasks that are safe to run. The others get their failures here."""
        if not tasks:
            return tasks
        pending = {task.name for task in tasks.values()}
        store = self.session.store
        errors = conflicts.clashes(store, self.dest, self.manifest, headers, pending, self.encoding)
        if not self.options.force:
            for name in conflicts.overwriting_sources(self.dest, headers):
                errors[name] = OVERWRITES_SOURCE
        safe = {}
        for version, task in tasks.items():
            if task.name in errors:
                self.results.append(
                    task.failure(errors[task.name], ErrorKind.WOULD_OVERWRITE).result
                )
            else:
                safe[version] = task
        return safe

    def _warn_of_leftovers(self, selected: set[str]) -> None:
        failed = {result.name for result in self.results}
        for name in sorted(self.manifest.models.keys() - selected - failed):
            if self.dest.stat(name):
                self.session.warn(f"{name} is no longer among the models, but stays in DEST")

    def _export(
        self, tasks: Mapping[Version, ExportTask], headers: Mapping[Version, Header]
    ) -> None:
        def record(task: ExportTask, outcome: Outcome) -> None:
            if task.parent is not None and not outcome.has_failed:
                recipe = self._recipe(headers[task.parent])
                self.manifest.replace(task.name, Exported(recipe, outcome.value))

        jobs = [Job(task) for task in tasks.values()]
        try:
            with self._staging_folder():
                self.session.execute(jobs, [(self.location, self.staging)], record)
        finally:
            self.manifest.save()

    @contextmanager
    def _staging_folder(self) -> Iterator[None]:
        staging = self.dest.path_of(self.staging)
        if staging is None:
            yield
            return
        clear_abandoned(staging.parent)
        self.dest.write(f"{self.staging}/probe", b"", durable=False)
        try:
            yield
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):  # another export is using it
                staging.parent.rmdir()

    def _recipe(self, header: Header) -> list[Any]:
        return [header.graph_digest, asdict(self.encoding) if header.format == "onnx" else None]

    def _task(self, version: Version, header: Header) -> ExportTask:
        return ExportTask(
            name=version.model,
            format=header.format,
            size=header.tensor_bytes,
            reason="DEST has something else" if version.model in self.manifest.models else "new",
            parent=version,
            dest=self.location,
            options=self.encoding,
            staging=self.staging,
            exported=self.manifest.files_of(version.model),
        )
