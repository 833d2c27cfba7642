"""The `export` command. It needs only read access to the store."""

from __future__ import annotations

import json
import posixpath
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from zooport.results import ModelResult
from zooport.run.export_one import STAGING, ExportTask, encode
from zooport.run.scratch import clear_abandoned, scratch_name
from zooport.run.selection import select
from zooport.run.session import Session
from zooport.run.tasks import describe
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.errors import StorageError, ZooportError
from zooport_codecs.formats import EncodeOptions, output
from zooport_codecs.storage import Location
from zooport_codecs.store import Version

MANIFEST = ".zooport-export.json"


class Exporter:
    def __init__(self, dest: Location, session: Session) -> None:
        self.location, self.dest, self.session = dest, dest.open(), session
        self.encoding = EncodeOptions(session.options.external_data, session.options.functions)
        self.staging = f"{STAGING}/{scratch_name()}"
        session.result.dest = self.dest.url
        if f"{dest.url}/".startswith(f"{session.store.location.url}/"):
            raise ZooportError(f"{self.dest.url} is inside the store; export to another folder")
        # For each model in DEST: what it was made from, and the fingerprint of each of its files.
        self.manifest: dict[str, dict[str, Any]] = {}
        with suppress(ValueError, LookupError, TypeError):
            self.manifest = dict(json.loads(self.dest.read_if_present(MANIFEST) or b"")["models"])

    def run(self, references: Sequence[str]) -> None:
        session = self.session
        headers = select(session, references, session.options.tag)
        listing = None if self.location.is_local else self.dest.list()
        tasks = []
        for version, header in headers.items():
            if session.options.force or not self._has(version.model, header, listing):
                tasks.append(self._task(version, header))
            else:
                self._report(
                    version, header, ModelResult(version.model, header.format, "unchanged")
                )
        tasks = self._without_clashes(self._sparing_sources(tasks, headers), headers)
        options = session.options
        if not (references or options.include or options.exclude or options.prefix):
            self._warn_of_leftovers(tasks)
        if session.options.dry_run:
            for task in tasks:
                assert task.parent is not None
                result = ModelResult(task.name, task.format, "exported", reason=task.reason)
                self._report(task.parent, headers[task.parent], result)
        elif tasks:
            self._export(tasks, headers)

    def _warn_of_leftovers(self, tasks: list[ExportTask]) -> None:
        wanted = {model.name for model in self.session.result.models} | {t.name for t in tasks}
        for name in sorted(self.manifest.keys() - wanted):
            if self.dest.stat(name):
                self.session.warn(f"{name} is no longer among the models, but stays in DEST")

    def _recipe(self, header: Header) -> list[Any]:
        return [header.graph_digest, asdict(self.encoding) if header.format == "onnx" else None]

    def _has(self, name: str, header: Header, listing: dict[str, Any] | None) -> bool:
        known = self.manifest.get(name)
        if known is None or known["recipe"] != self._recipe(header):
            return False
        look_up = self.dest.stat if listing is None else listing.get
        entries = {key: look_up(key) for key in known["files"]}
        return all(
            e and e.fingerprint and e.fingerprint == known["files"][k] for k, e in entries.items()
        )

    def _task(self, version: Version, header: Header) -> ExportTask:
        return ExportTask(
            name=version.model,
            format=header.format,
            size=header.tensor_bytes,
            reason="DEST has something else" if version.model in self.manifest else "new",
            parent=version,
            options=self.encoding,
            staging=self.staging,
        )

    def _report(self, version: Version, header: Header, result: ModelResult) -> None:
        describe(result, header)
        result.version = version.id
        self.session.result.models.append(result)

    def _sparing_sources(
        self, tasks: list[ExportTask], headers: dict[Version, Header]
    ) -> list[ExportTask]:
        """The store does not hold the original of a model that passes have changed."""
        if self.session.options.force:
            return tasks
        sources = {version.model: header.source_files for version, header in headers.items()}
        in_place = [
            task.name for task in tasks if self.dest.url_of(task.name) in sources[task.name]
        ]
        error = "this would overwrite its source; choose another DEST, or give --force"
        return self._without(tasks, {name: error for name in in_place if self.dest.stat(name)})

    def _without(self, tasks: list[ExportTask], errors: dict[str, str]) -> list[ExportTask]:
        failed = [task.outcome(errors[task.name]).result for task in tasks if task.name in errors]
        self.session.result.models += failed
        return [task for task in tasks if task.name not in errors]

    def _without_clashes(
        self, tasks: list[ExportTask], headers: dict[Version, Header]
    ) -> list[ExportTask]:
        """Fail the models that would put different content at a path that another model has."""
        owners: dict[str, dict[str, Version | None]] = defaultdict(dict)
        for name in self.manifest.keys() - {version.model for version in headers}:
            for key in self.manifest[name]["files"]:
                owners[key][name] = None  # exported earlier, and staying as it is
        for version, header in headers.items():
            folder = posixpath.dirname(version.model)
            for key in (version.model, *(posixpath.join(folder, s) for s in header.side_files)):
                owners[key][version.model] = version
        pending, errors = {task.name for task in tasks}, {}
        for key, users in owners.items():
            if len(users) > 1 and pending & users.keys():
                contents = {self._content(key, version) for version in users.values()} - {None}
                for name in users if len(contents) > 1 else ():
                    others = ", ".join(sorted(users.keys() - {name}))
                    errors[name] = f"{others} has a different file at {key}; export them apart"
        return self._without(tasks, errors)

    def _content(self, key: str, version: Version | None) -> str | None:
        if version is None:
            data = self.dest.read_if_present(key)
            return None if data is None else sha256(data)
        with suppress(ZooportError):  # its task will say what is wrong
            return output.sha256(encode(self.session.store, version, self.encoding)[key])
        return None

    def _export(self, tasks: list[ExportTask], headers: dict[Version, Header]) -> None:
        staging = self.dest.path_of(self.staging)
        if staging is not None:
            clear_abandoned(staging.parent)
            self.dest.write(f"{self.staging}/witness", b"", durable=False)
        owners = Counter(key for known in self.manifest.values() for key in known["files"])
        try:
            for task, outcome in self.session.execute(tasks, self.location, self.staging):
                if outcome.result.error is None and task.parent is not None:
                    self._note(task.name, headers[task.parent], outcome.memo["files"], owners)
        finally:
            if staging is not None:
                shutil.rmtree(staging, ignore_errors=True)
                with suppress(OSError):
                    staging.parent.rmdir()
            self._save(owners)

    def _note(self, name: str, header: Header, files: dict[str, str], owners: Counter[str]) -> None:
        """Record the model's files, and remove those of its last export that no model has now."""
        old = self.manifest.get(name, {}).get("files", {})
        self.manifest[name] = {"recipe": self._recipe(header), "files": files}
        owners.update(files.keys())
        owners.subtract(old.keys())
        for key, fingerprint in old.items():
            entry = None if owners[key] else self.dest.stat(key)
            if entry is not None and entry.fingerprint == fingerprint:
                self.dest.delete(key)

    def _save(self, owners: Counter[str]) -> None:
        # Writing a file that models share has changed its fingerprint for all of them.
        with suppress(StorageError):  # without the manifest, the next export only does more
            shared = {key: self.dest.stat(key) for key, count in owners.items() if count > 1}
            for known in self.manifest.values():
                for key in known["files"].keys() & shared.keys():
                    known["files"][key] = (entry := shared[key]) and entry.fingerprint
            self.dest.write(MANIFEST, json.dumps({"models": self.manifest}).encode(), durable=False)
