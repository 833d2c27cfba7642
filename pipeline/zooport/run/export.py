"""This module runs the `export` command, which needs only read access to the store."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from zooport.results import ModelResult
from zooport.run.incremental.manifest import Manifest
from zooport.run.model import places
from zooport.run.model.export import OVERWRITES_SOURCE, STAGING, ExportTask, recipe
from zooport.run.model.places import Place
from zooport.run.plan import conflicts
from zooport.run.plan.selection import select
from zooport.run.session import Session
from zooport.run.task import Job, Outcome
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ErrorKind, ModelError, ZooportError
from zooport_codecs.formats import EncodeOptions
from zooport_codecs.machine import has_ended, this_process
from zooport_codecs.storage import Location
from zooport_codecs.store import Version
from zooport_codecs.store.versions import check_name


class Exporter:
    """Writes the selected versions that DEST lacks, and removes leftovers if asked to."""

    def __init__(self, dest: Location, session: Session) -> None:
        self.location, self.dest = dest, dest.open()
        self.session, self.options, self.results = session, session.options, session.result.models
        self.encoding = EncodeOptions(self.options.external_data, self.options.functions)
        self.staging = f"{STAGING}{this_process()}-{os.urandom(4).hex()}"
        self.is_serving = self.options.layout == "serving"
        session.result.dest = self.dest.url
        if f"{dest.url}/".startswith(f"{session.store.location.url}/"):
            raise ZooportError(f"{self.dest.url} is inside the store; export to another folder")
        self.manifest = Manifest(self.dest)
        self.superseded_by: dict[str, str] = {}  # the model that each left-out entry is part of
        # In a bucket, one listing is cheaper than a request for each file.
        self.look_up = self.dest.stat if dest.is_local else self.dest.list().get

    def run(self, references: Sequence[str]) -> None:
        session, options = self.session, self.options
        headers, unreadable = select(session.store, session.settings, references, options.tag)
        self.results += unreadable
        self._leave_out_superseded(headers)
        if self.is_serving:
            self._fail_bad_serving_names(headers)
        found = self.dest.map_small_io(lambda item: self._place(*item), headers.items())
        wanted = dict(zip(headers, found, strict=True))
        tasks = self._without_conflicts(self._missing(headers, wanted), headers)
        if self.is_serving:
            self._warn_of_takeovers(tasks.values())
        if options.dry_run:
            for version, task in tasks.items():
                self.results.append(task.result("exported"))
                self.results[-1].describe(headers[version])
        elif tasks:
            self._export(tasks.values())
        if options.delete:
            self._delete(self._leftovers(wanted))
        elif not (references or options.include or options.exclude or options.prefix):
            self._warn_of_leftovers(wanted)

    def _leave_out_superseded(self, headers: dict[Version, Header]) -> None:
        """Drop the entries that have become part of others, which take over their files in DEST."""
        for part, whole in list(conflicts.superseded(headers)):
            self.session.warn(f"{part.model} is left out, since it is now part of {whole.model}")
            headers.pop(part, None)
            self.superseded_by[part.model] = whole.model
        if self.is_serving:
            return
        wholes = dict(self.superseded_by)
        selected = {version.model for version in headers}
        for version, header in headers.items():
            for path in header.members:  # whose own entries may have been removed from the store
                if (name := f"{version.model}/{path}") not in selected:
                    wholes[name] = version.model
        for name, whole_name in wholes.items():
            self.manifest.absorb(name, whole_name)

    def _fail_bad_serving_names(self, headers: dict[Version, Header]) -> None:
        """Fail and drop each model whose flattened name no folder can have."""
        for version, header in list(headers.items()):
            try:
                check_name(self._serving_name(version, header))
            except ModelError as error:
                result = ModelResult(version.model, header.format, "failed", version=version.id)
                cause = f"it cannot be served: with each `/` made `_`, {error}"
                result.fail(cause, ErrorKind.BAD_NAME)
                self.results.append(result)
                del headers[version]

    def _place(self, version: Version, header: Header) -> Place:
        """Return the place where DEST has the version, or else where it is to be written."""
        name, format = version.model, header.format
        if not self.is_serving:
            return places.tree_place(name, format)
        folder = self._serving_name(version, header)
        highest = 0
        if not self.dest.stat(folder):  # a file in the way fails that model's task
            highest = places.highest_number(self.dest.children(folder))
        latest = places.serving_place(name, format, folder, highest)
        if self._has(latest, header):
            return latest
        # A server loads the highest number, and may be reading any that exists.
        return places.serving_place(name, format, folder, max(version.number, highest + 1))

    def _serving_name(self, version: Version, header: Header) -> str:
        return places.serving_name(version.model, header.format, self.session.settings.prefix)

    def _has(self, place: Place, header: Header) -> bool:
        """Return whether DEST has this version at `place`, so that it need not be written."""
        if self.options.force:
            return False
        return self.manifest.is_current(place.key, recipe(header, self.encoding), self.look_up)

    def _missing(
        self, headers: Mapping[Version, Header], wanted: Mapping[Version, Place]
    ) -> dict[Version, ExportTask]:
        """Return a task for each version that DEST lacks. The others get their results here."""
        names = {model.name for model in self.manifest.models.values()}
        tasks = {}
        for version, header in headers.items():
            place = wanted[version]
            task = ExportTask(
                name=version.model,
                format=header.format,
                size=header.tensor_bytes,
                reason="DEST has something else" if version.model in names else "new",
                parent=version,
                dest=self.location,
                place=place,
                options=self.encoding,
                staging=self.staging,
                previous=self.manifest.at(place.key),
            )
            if self._has(place, header):
                result = task.result("unchanged")
                result.reason = ""
                result.describe(header)
                self.results.append(result)
            else:
                tasks[version] = task
        return tasks

    def _without_conflicts(
        self, tasks: dict[Version, ExportTask], headers: Mapping[Version, Header]
    ) -> dict[Version, ExportTask]:
        """Return the tasks that are safe to run. The others get their failures here."""
        if not tasks:
            return tasks
        if self.is_serving:
            names = {v.model: self._serving_name(v, header) for v, header in headers.items()}
            errors, kind = conflicts.rival_serving_names(names), ErrorKind.NAME_TAKEN
        else:
            pending = {version.model for version in tasks}
            errors, kind = self._tree_conflicts(headers, pending), ErrorKind.WOULD_OVERWRITE
        safe = {}
        for version, task in tasks.items():
            if task.name in errors:
                self.results.append(task.failure(errors[task.name], kind).result)
            else:
                safe[version] = task
        return safe

    def _tree_conflicts(
        self, headers: Mapping[Version, Header], pending: set[str]
    ) -> dict[str, str]:
        """Return an error, by name, for each model that would overwrite what it must not."""
        store, staying = self.session.store, {}
        if not self.options.delete:
            others = self.manifest.models.keys() - {version.model for version in headers}
            staying = {key: self.manifest.at(key) for key in others}
        errors = conflicts.clashes(store, self.dest, staying, headers, pending, self.encoding)
        for part, bundle in conflicts.inside_bundles(headers):
            errors[part.model] = f"it lies in the bundle {bundle.model}; export them apart"
        if not self.options.force:
            for name in conflicts.overwriting_sources(self.dest, headers):
                errors[name] = OVERWRITES_SOURCE
        return errors

    def _warn_of_takeovers(self, tasks: Iterable[ExportTask]) -> None:
        """Warn of each model that becomes the next number in the folder of another model."""
        served = {}  # the manifest keeps the order of writing, so the last in a folder is served
        for key, model in self.manifest.models.items():
            served[places.server_folder(key)] = model.name
        for task in tasks:
            folder = places.server_folder(task.place.key)
            if (other := served.get(folder, task.name)) != task.name:
                self.session.warn(f"{task.name} replaces {other} as the server's model {folder}")

    def _export(self, tasks: Iterable[ExportTask]) -> None:
        def record(task: ExportTask, outcome: Outcome) -> None:
            if not outcome.has_failed:
                self._warn_of_changed(self.manifest.replace(task.place.key, outcome.value))

        jobs = [Job(task) for task in tasks]
        try:
            with self._tidy_staging():
                self.session.execute(jobs, [(self.location, self.staging)], record)
        finally:
            self.manifest.save()

    @contextmanager
    def _tidy_staging(self) -> Iterator[None]:
        """Remove what killed exports have staged in a local DEST, and in the end our own."""
        root = self.dest.path_of("")
        if root is None:
            yield
            return
        for path in root.glob(f"{STAGING}*"):
            if has_ended(path.name.removeprefix(STAGING).partition("-")[0]):
                _remove(path)
        self.dest.write(self.staging, b"", durable=False)  # which workers must be able to see
        try:
            yield
        finally:
            for path in root.glob(f"{self.staging}*"):
                _remove(path)

    def _leftovers(self, wanted: Mapping[Version, Place]) -> list[str]:
        """Return the places of earlier exports that are not selected. A failed model has none."""
        failed = {result.name for result in self.session.result.failed}
        failed |= {part for part, whole in self.superseded_by.items() if whole in failed}
        keys = {place.key for place in wanted.values()}
        # A server knows a model by its folder, which a model of another name may have filled.
        failed_folders = set()
        if self.is_serving:
            failed_places = [place for version, place in wanted.items() if version.model in failed]
            failed_folders = {places.server_folder(place.key) for place in failed_places}
        return [
            key
            for key, model in sorted(self.manifest.models.items())
            if key not in keys
            and model.name not in failed
            and places.server_folder(key) not in failed_folders
        ]

    def _delete(self, leftovers: list[str]) -> None:
        self.session.result.deleted = leftovers
        if self.options.dry_run or not leftovers:
            return
        try:
            for key in leftovers:
                self._warn_of_changed(self.manifest.remove(key))
        finally:
            self.manifest.save()

    def _warn_of_leftovers(self, wanted: Mapping[Version, Place]) -> None:
        selected = {version.model for version in wanted}
        for model in map(self.manifest.at, self._leftovers(wanted)):
            if model.name not in selected and any(map(self.look_up, model.files)):
                self.session.warn(f"{model.name} is no longer among the models, but stays in DEST")

    def _warn_of_changed(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.session.warn(f"{key} is no longer needed, but stays in DEST, since it was changed")


def _remove(path: Path) -> None:
    """Remove a file or a folder, as far as that is possible."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
