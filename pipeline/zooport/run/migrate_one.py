"""Migrating one stored model."""

from __future__ import annotations

from dataclasses import dataclass, replace

from zooport.options import ModelOptions
from zooport.run import publish
from zooport.run.origins import StoredOrigin, count_nodes
from zooport.run.tasks import Context, Means, Outcome, Task, describe
from zooport.stages.order import stages_for
from zooport.stages.run import run_stages
from zooport.stages.stage import Resources
from zooport.stages.stopwatch import Stopwatch
from zooport_codecs.formats import get_format
from zooport_codecs.store import Store


@dataclass(frozen=True, kw_only=True)
class MigrateTask(Task):
    options: ModelOptions

    @property
    def runs_the_model(self) -> bool:
        return self.options.verify != "off"

    def run(self, context: Context, means: Means, outcome: Outcome) -> None:
        assert self.parent is not None
        store, report = Store(context.store), outcome.result
        stopwatch = Stopwatch()
        report.seconds = stopwatch.seconds
        origin = StoredOrigin(store, self.parent, means.scratch)
        with stopwatch("decode"):
            net = origin.net()
        old = origin.header
        describe(report, old)
        report.previous_format_version = old.format_version
        resources = Resources(means.scratch, means.memory, means.threads, context.timeout)
        result = run_stages(
            origin, net, stages_for(self.format, self.options), self.options, resources, stopwatch
        )
        report.steps, report.warnings = result.journal.steps, result.journal.warnings
        if report.steps and not context.dry_run:
            targets = _targets(old.migrated_to, self.options.target[self.format])
            with stopwatch("write"):
                header, body, report.bytes_written = publish.draft(
                    store, self.name, result, replace(old, migrated_to=targets), context, means
                )
                version = store.publish(
                    self.name, self.parent, "migrate", header, body, context.lease
                )
            describe(report, header)
            report.version, report.published = version.id, True
            if old.restores:
                report.warnings = [*report.warnings, "this follows a rollback, and may undo it"]
        report.format_version = get_format(self.format).version(result.net)
        report.nodes_before, report.nodes_after = old.nodes, count_nodes(result.net)
        report.bytes_before, report.rules = old.stored_bytes, {}
        report.status = "converted" if report.steps else "unchanged"


def _targets(earlier: list[str], now: tuple[str, ...]) -> list[str]:
    """A target replaces an earlier one of its kind: `11` replaces `10`, but not `opset14`."""

    def kind(target: str) -> str:
        return target.rstrip("0123456789.") if target[-1:].isdigit() else ""

    return list({kind(target): target for target in [*earlier, *now]}.values())
