"""Migrating one stored model, or the members of a bundle as one new version."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from zooport.options import ModelOptions
from zooport.results import ModelResult, Status
from zooport.rewrite.journal import Journal
from zooport.run.model.bundle import add_members_costs, bundle_header, members_failure
from zooport.run.model.convert import ask_for_more_memory
from zooport.run.model.source import StoredSource, count_nodes
from zooport.run.model.write import Document, draft_document, write_weights
from zooport.run.task import Outcome, RunContext, Task
from zooport.stages.leg import Result
from zooport.stages.order import stages_for
from zooport.stages.run import run_stages
from zooport.stages.stage import Resources
from zooport.stages.stopwatch import Stopwatch
from zooport_codecs.document.header import Header
from zooport_codecs.formats import get_format
from zooport_codecs.formats.bundle import compose, contents_of, data_files_of
from zooport_codecs.graph import Net
from zooport_codecs.store import Store


@dataclass(frozen=True, kw_only=True)
class MigrateTask(Task):
    """Migrates one net. That of a member is not published: its document is the task's value."""

    stage = "migrate"

    options: ModelOptions
    format_version: str  # before the migration
    member: str = ""  # its path, if `parent` is a bundle

    @property
    def runs_the_model(self) -> bool:
        return self.options.verify != "off"

    def result(self, status: Status) -> ModelResult:
        result = super().result(status)
        result.format_version = result.previous_format_version = self.format_version
        return result

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        assert self.parent is not None
        stopwatch = Stopwatch()
        source = StoredSource(Store(run.store), self.parent, resources.scratch, self.member)
        with stopwatch("decode"):
            net = source.net()
        old, stages = source.header, stages_for(self.format, self.options)
        result = run_stages(source, net, stages, self.options, resources, stopwatch)
        ask_for_more_memory(result.verification, resources)

        journal = result.journal
        report = self.result("converted" if journal.steps else "unchanged")
        report.describe(old)
        report.steps, report.warnings = journal.steps, list(journal.warnings)
        document = None
        if journal.steps and not run.dry_run:
            targets = _targets(old.migrated_to, self.options.target[self.format])
            with stopwatch("write"):
                initial = replace(old, migrated_to=targets)
                document = _write(self, result, initial, report, run, resources)
                if not self.member:
                    _publish(self, document, old, report, run)
        _describe_change(report, old, result.net)
        report.seconds = stopwatch.seconds
        return Outcome(report, value=document if self.member else None)


@dataclass(frozen=True, kw_only=True)
class MigrateBundleTask(Task):
    """Publishes a bundle with the members that its needed tasks have migrated, or fails whole."""

    stage = "publish"

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        if any(member.has_failed for member in needed):
            outcome = members_failure(self, needed)
        else:
            outcome = Outcome(self._combine(run, resources, needed))
        add_members_costs(outcome.result, needed)
        return outcome

    def _combine(
        self, run: RunContext, resources: Resources, needed: Sequence[Outcome]
    ) -> ModelResult:
        assert self.parent is not None
        store = Store(run.store)
        old, net, _ = store.load(self.parent)
        contents = contents_of(net)
        nets, headers = dict(contents.members), {path: old.member(path) for path in old.members}
        report = self.result("unchanged")
        report.describe(old)
        for member in sorted(needed, key=lambda member: member.result.name):
            path = member.result.name.removeprefix(f"{self.name}/")
            report.steps += [f"{path}: {step}" for step in member.result.steps]
            report.warnings += [f"{path}: {warning}" for warning in member.result.warnings]
            if member.value is not None:
                headers[path], nets[path] = member.value.header, store.net_in(member.value.body)
        net = compose(contents._replace(members=nets), data_files_of(net))
        if report.steps:
            report.status = "converted"
        if report.steps and not run.dry_run:
            initial = bundle_header(headers, old)
            document = _write(self, Result(net, Journal()), initial, report, run, resources)
            _publish(self, document, old, report, run)
        _describe_change(report, old, net)
        return report


def _write(
    task: Task,
    result: Result,
    initial: Header,
    report: ModelResult,
    run: RunContext,
    resources: Resources,
) -> Document:
    """Write the arrays that the result needs, and return its document."""
    draft, tensors = draft_document(task.name, result, initial, run)
    weights = write_weights(Store(run.store), tensors, run, resources)
    report.bytes_written = weights.written_bytes
    return draft.document(weights)


def _publish(task: Task, new: Document, old: Header, report: ModelResult, run: RunContext) -> None:
    version = Store(run.store).publish(task.name, task.parent, "migrate", *new, run.lease)
    report.describe(new.header)
    report.version, report.published = version.id, True
    if old.restores:
        report.warnings.append("this follows a rollback, and may undo it")


def _describe_change(report: ModelResult, old: Header, net: Net) -> None:
    """Make `report` compare with the version before, and not with the model's source."""
    report.format_version = get_format(net.format).version(net)
    report.nodes_before, report.nodes_after = old.nodes, count_nodes(net)
    report.bytes_before, report.rules = old.stored_bytes, {}


def _targets(earlier: list[str], now: tuple[str, ...]) -> list[str]:
    """Return the latest target of each kind: `11` replaces `10`, but not `opset14`."""

    def kind(target: str) -> str:
        return target.rstrip("0123456789.") if target[-1:].isdigit() else ""

    return list({kind(target): target for target in [*earlier, *now]}.values())
