"""Migrating one stored model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from zooport.options import ModelOptions
from zooport.results import ModelResult, Status
from zooport.run.model.convert import ask_for_more_memory
from zooport.run.model.source import StoredSource, count_nodes
from zooport.run.model.write import draft_document, write_weights
from zooport.run.task import Outcome, RunContext, Task
from zooport.stages.order import stages_for
from zooport.stages.run import run_stages
from zooport.stages.stage import Resources
from zooport.stages.stopwatch import Stopwatch
from zooport_codecs.formats import get_format
from zooport_codecs.store import Store


@dataclass(frozen=True, kw_only=True)
class MigrateTask(Task):
    stage = "migrate"

    options: ModelOptions
    format_version: str  # before the migration

    @property
    def runs_the_model(self) -> bool:
        return self.options.verify != "off"

    def result(self, status: Status) -> ModelResult:
        result = super().result(status)
        result.format_version = result.previous_format_version = self.format_version
        return result

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        assert self.parent is not None
        store, stopwatch = Store(run.store), Stopwatch()
        source = StoredSource(store, self.parent, resources.scratch)
        with stopwatch("decode"):
            net = source.net()
        old, stages = source.header, stages_for(self.format, self.options)
        result = run_stages(source, net, stages, self.options, resources, stopwatch)
        ask_for_more_memory(result.verification, resources)

        journal = result.journal
        report = self.result("converted" if journal.steps else "unchanged")
        report.describe(old)
        report.steps, report.warnings = journal.steps, journal.warnings
        if journal.steps and not run.dry_run:
            targets = _targets(old.migrated_to, self.options.target[self.format])
            with stopwatch("write"):
                initial = replace(old, migrated_to=targets)
                draft, tensors = draft_document(self.name, result, initial, run)
                weights = write_weights(store, tensors, run, resources)
                header, body = draft.document(weights)
                version = store.publish(self.name, self.parent, "migrate", header, body, run.lease)
            report.describe(header)
            report.version, report.published = version.id, True
            report.bytes_written = weights.written_bytes
            if old.restores:
                report.warnings = [*report.warnings, "this follows a rollback, and may undo it"]
        report.format_version = get_format(self.format).version(result.net)
        report.nodes_before, report.nodes_after = old.nodes, count_nodes(result.net)
        report.bytes_before, report.rules = old.stored_bytes, {}
        report.seconds = stopwatch.seconds
        return Outcome(report)


def _targets(earlier: list[str], now: tuple[str, ...]) -> list[str]:
    """Return the latest target of each kind: `11` replaces `10`, but not `opset14`."""

    def kind(target: str) -> str:
        return target.rstrip("0123456789.") if target[-1:].isdigit() else ""

    return list({kind(target): target for target in [*earlier, *now]}.values())
