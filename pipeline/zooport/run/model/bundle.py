"""A folder becomes one entry through a task for each changed member, and one that publishes."""

from __future__ import annotations

import json
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from zooport.results import ModelResult
from zooport.run.incremental.decide import Current
from zooport.run.model.convert import ConvertTask, Prepared, convert_model
from zooport.run.model.source import ModelSource
from zooport.run.model.write import Document
from zooport.run.task import Observed, Outcome, RunContext, Task
from zooport.stages.stage import Resources
from zooport.verify.reasons import TRANSIENT
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import EncodeOptions, get_format, output
from zooport_codecs.formats.bundle import BUNDLE, Contents, compose, contents_of
from zooport_codecs.formats.source import SourceChangedError
from zooport_codecs.graph import Net
from zooport_codecs.graph.clone import clone
from zooport_codecs.store import Store

_MOST_FAILURES = 3  # named in a bundle's error


@dataclass(frozen=True, kw_only=True)
class MemberTask(ConvertTask):
    """Converts one member. Its value is the member's document, or None if that is unchanged."""

    previous: Header | None  # as the bundle's current version has it

    def current(self, store: Store) -> Current | None:
        return Current(self.parent, self.previous) if self.parent and self.previous else None

    def hand_over(
        self, document: Document, prepared: Prepared, store: Store, run: RunContext
    ) -> Outcome:
        return Outcome(replace(prepared.result, status="converted"), value=document)


class BundleLayout(NamedTuple):
    """Describes a bundle's folder as the plan saw it."""

    members: list[str]  # these three are paths in the bundle
    executables: list[str]
    empty_folders: list[str]
    fingerprints: dict[str, str | None]  # of every file, by key
    side_files: dict[str, Sequence[str]]  # the keys that each member stands for, by its name


@dataclass(frozen=True, kw_only=True)
class BundleTask(ConvertTask):
    """Publishes the members as one version. Its value is each member task's outcome, by name."""

    stage = "publish"

    layout: BundleLayout

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        outcome = self._publish(run, resources, needed)
        add_members_costs(outcome.result, needed)
        outcome.value = {member.result.name: replace(member, value=None) for member in needed}
        return outcome

    def _publish(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        if any(member.has_failed for member in needed):
            return members_failure(self, needed)
        redone = [member.result for member in needed if member.result.status == "converted"]
        if run.dry_run and redone:
            path = redone[0].name.removeprefix(f"{self.name}/")
            reason = self.reason or f"{path}: {redone[0].reason}"
            return Outcome(replace(self.result("converted"), reason=reason))
        documents = {
            member.result.name.removeprefix(f"{self.name}/"): member.value
            for member in needed
            if member.value is not None
        }
        try:
            self._check_side_files(needed)
            source = _BundleSource(self, documents, Store(run.store))
            return convert_model(self, source, run, resources)
        except Exception as error:
            return self.failure_from(error, run)

    def _check_side_files(self, members: Sequence[Outcome]) -> None:
        """Raise if the plan took a file for part of a net that did not read it, and so lost it."""
        for member in members:
            read = member.observed.side_files if member.observed else []
            for key in self.layout.side_files[member.result.name]:
                if key in self.layout.fingerprints and key not in read:
                    raise SourceChangedError(key)


def add_members_costs(result: ModelResult, members: Sequence[Outcome]) -> None:
    """Add the time, the memory and the bytes of the members' tasks to their bundle's result."""
    for member in members:
        result.add_usage(member.result.cpu_seconds, member.result.peak_memory_bytes)
        result.bytes_written += member.result.bytes_written
        for stage, seconds in member.result.seconds.items():
            result.seconds[stage] = round(result.seconds.get(stage, 0.0) + seconds, 4)


def members_failure(task: Task, members: Sequence[Outcome]) -> Outcome:
    """Return the outcome of a bundle's task when some of its members have failed."""
    failed = [member for member in members if member.has_failed]
    errors = sorted(str(member.result.error) for member in failed)
    causes = [error.removeprefix(f"{task.name}/") for error in errors[:_MOST_FAILURES]]
    if len(errors) > _MOST_FAILURES:
        causes.append(f"and {len(errors) - _MOST_FAILURES} more members failed")
    is_repeatable = all(member.is_repeatable for member in failed)
    return task.failure("; ".join(causes), ErrorKind.MEMBER_FAILED, is_repeatable)


class _BundleSource(ModelSource):
    """Joins the new documents of some members with the others from the current version."""

    def __init__(self, task: BundleTask, documents: Mapping[str, Document], store: Store) -> None:
        self._task = task
        self._folder = task.source.location.open()
        self.url = self._folder.url_of(task.source.key)
        self._headers = {path: document.header for path, document in documents.items()}
        self._nets = {path: store.net_in(document.body) for path, document in documents.items()}
        if unchanged := [path for path in task.layout.members if path not in documents]:
            assert task.parent is not None
            loaded = store.load(task.parent)
            old_nets = contents_of(loaded.net).members
            for path in unchanged:
                self._headers[path], self._nets[path] = loaded.header.member(path), old_nets[path]
        self._headers = dict(sorted(self._headers.items()))

    def net(self) -> Net:
        _check_shared_files(self._nets, self._headers)
        layout = self._task.layout
        contents = Contents(self._nets, layout.executables, layout.empty_folders)
        return compose(contents, _data_files(self._headers))

    def path(self) -> Path:
        raise NotImplementedError("the members are verified, and the bundle itself never is")

    def initial_header(self, net: Net) -> Header:
        return bundle_header(self._headers)

    def looked_at(self) -> Observed:
        return Observed({})  # the plan has the fingerprints

    def digests(self) -> dict[str, str]:
        files = [header.source_files for header in self._headers.values()]
        return {url: digest for digests in files for url, digest in digests.items()}

    def observed(self) -> Observed:
        # Unlike a model's side files, a bundle's files have names that matter.
        layout = self._task.layout
        members = {path: header.source_digest for path, header in self._headers.items()}
        state = json.dumps([members, layout.executables, layout.empty_folders])
        return replace(super().observed(), digest=sha256(state.encode()))

    def check_unchanged(self) -> None:
        """Raise if a file has changed since the listing: members are read at different times."""
        planned = self._task.layout.fingerprints
        entries = self._folder.map_small_io(self._folder.stat, planned)
        for key, entry in zip(planned, entries, strict=True):
            if entry is None or entry.fingerprint != planned[key]:
                raise SourceChangedError(key)


def bundle_header(members: Mapping[str, Header], earlier: Header | None = None) -> Header:
    """Return the header that sums up a bundle's members, and keeps theirs.

    The fields that are not about the members come from `earlier`.
    """
    headers = members.values()
    rules: Counter[str] = Counter()
    dropped_rules: dict[str, str] = {}
    steps: list[str] = []
    warnings: list[str] = []
    for path, header in members.items():
        rules += Counter(header.rules)
        dropped_rules |= header.dropped_rules
        steps += [f"{path}: {step}" for step in header.steps]
        warnings += [f"{path}: {text}" for text in header.warnings]
    return replace(
        earlier or Header(format=BUNDLE),
        nodes_before=sum(header.nodes_before for header in headers),
        source_bytes=sum(header.source_bytes for header in headers),
        dims=sorted({dim for header in headers for dim in header.dims}),
        rules=dict(rules),
        dropped_rules=dropped_rules,
        steps=steps,
        warnings=warnings,
        verification=_weakest_verification(members),
        members={path: header.as_member() for path, header in members.items()},
    )


def _weakest_verification(members: Mapping[str, Header]) -> dict[str, Any]:
    """Return the verdict of a member that is unverified, or else the largest error of all."""
    unverified = [
        {**header.verification, "member": path}
        for path, header in members.items()
        if header.is_unverified
    ]
    # One that may pass another time comes first, so that the bundle is tried again.
    transient = [verdict for verdict in unverified if verdict.get("reason") in TRANSIENT]
    if unverified:
        return (transient or unverified)[0]
    verdicts = [header.verification for header in members.values()]
    errors = [v.get("max_error", 0.0) for v in verdicts if v["outcome"] == "passed"]
    return {"outcome": "passed", "max_error": max(errors)} if errors else {"outcome": "off"}


def _data_files(members: Mapping[str, Header]) -> dict[str, str]:
    """Return the name of the data file of each ONNX member that had one, and had it to itself.

    Some loaders find that file by its name and not through the model, so the export keeps it.
    """
    readers = Counter(url for header in members.values() for url in header.source_files)
    names = {}
    for path, header in members.items():
        if header.format == "onnx" and not header.source_format and len(header.source_files) == 2:
            main, data = header.source_files
            if readers[data] == 1:
                names[path] = data.removeprefix(main.rpartition("/")[0] + "/")
    return names


def _check_shared_files(nets: Mapping[str, Net], headers: Mapping[str, Header]) -> None:
    """Raise if two members would be exported with different content at one path."""

    def digest(member: str, file: str) -> str:
        folder, name = posixpath.split(member)
        net = nets[member]
        files = get_format(net.format).encode(clone(net), name, EncodeOptions())
        return output.sha256(files[posixpath.relpath(file, folder or ".")])

    owners: dict[str, str] = {}
    for member, header in headers.items():
        beside = (posixpath.join(posixpath.dirname(member), name) for name in header.side_files)
        for file in (member, *beside):
            other = owners.setdefault(file, member)
            if other != member and digest(other, file) != digest(member, file):
                message = f"{other} and {member} need different files at {file}; exclude one"
                raise ModelError(message, kind=ErrorKind.NAME_TAKEN)
