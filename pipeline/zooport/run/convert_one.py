"""Converting one model: decode, transform, write the weights, publish."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from zooport.passes import stages
from zooport.run import publish
from zooport.run.effective import Effective
from zooport.run.origins import FileOrigin, Origin, StoredOrigin
from zooport.run.tasks import Context, Means, Outcome, Stopwatch, Task, describe
from zooport.run.transform import Transformer
from zooport_codecs import __version__
from zooport_codecs.document.header import Header
from zooport_codecs.errors import DamageError, NotFoundError, ZooportError
from zooport_codecs.graph import Net
from zooport_codecs.store import Store, Version

NEW = "new"
NEW_CONVERTER = "zooport has changed"


@dataclass(frozen=True, kw_only=True)
class ConvertTask(Task):
    key: str  # the main file below the source
    stored: Version | None = None  # the version to read instead, if the source is a store
    effective: Effective
    adopt: bool = False

    @property
    def runs_the_model(self) -> bool:
        return self.effective.options.verify != "off"

    @property
    def modules(self) -> list[str]:
        enabled = [s for s in stages.STAGES if stages.is_enabled(s, self.effective.options)]
        return [*super().modules, *(m for s in enabled for m in stages.modules(self.format, s))]

    def is_source(self, url: str, context: Context) -> bool:
        return url == repr(context.other)

    def origin(self, context: Context, means: Means) -> Origin:
        assert context.other is not None
        if self.stored is not None:
            return StoredOrigin(Store(context.other), self.stored, means.scratch)
        version = self.effective.options.source_version.get(self.format)
        return FileOrigin(context.other, self.key, self.format, version, means.scratch)

    def run(self, context: Context, means: Means, outcome: Outcome) -> None:
        origin = self.origin(context, means)
        try:
            _Conversion(self, context, means, origin, outcome).run()
        except Exception:
            origin.check_unchanged()  # a file that was being written is not a bad model
            raise
        finally:
            outcome.memo.update(origin.inputs())


def reason_to_redo(
    current: Version, header: Header, source_digest: str, settings_digest: str
) -> str | None:
    if header.source_digest != source_digest:
        return "its content has changed"
    if header.settings_digest != settings_digest:
        return "its settings have changed"
    if header.converter != __version__ and current.kind == "convert":
        return NEW_CONVERTER
    return None


def named_dims(net: Net) -> list[str]:
    """The names of the interface's dimensions, and those inside formulas such as `past+seq`."""
    ends = (*net.graph.inputs, *net.graph.outputs)
    dims = {dim for value in ends for dim in value.shape or () if isinstance(dim, str)}
    formulas = [dim for dim in dims if re.search(r"[+*/(]| - ", dim)]
    return sorted(
        dims.union(*(re.findall(r"[A-Za-z_]\w*\b(?!\()", f) for f in formulas)) - {"", "?"}
    )


class _Conversion:
    def __init__(
        self, task: ConvertTask, context: Context, means: Means, origin: Origin, outcome: Outcome
    ) -> None:
        self.task, self.context, self.means, self.origin = task, context, means, origin
        self.result, self.memo = outcome.result, outcome.memo
        self.store = Store(context.store)
        self.stopwatch = Stopwatch(self.result.seconds)
        self.previous: Header | None = None
        self.previous_is_damaged = False

    def run(self) -> None:
        self._read_previous()
        with self.stopwatch("decode"):
            net = self.origin.net()
        self.memo["dims"] = named_dims(net)
        reason = self._reason()
        self.result.reason = reason or ""
        if reason is None:
            assert self.previous is not None
            self.origin.check_unchanged()
            describe(self.result, self.previous)
        elif not self.context.dry_run:
            self._convert(net)
        self.memo["source_digest"] = self.origin.digest()
        same = reason is None or (reason == NEW_CONVERTER and not self.result.published)
        self.result.status = "unchanged" if same else "converted"

    def _read_previous(self) -> None:
        if self.task.parent is None:
            return
        try:
            self.previous = self.store.header(self.task.parent)
            self.store.document(self.task.parent)
        except DamageError:
            self.previous_is_damaged = True
        except NotFoundError:  # removed since the run was planned
            pass

    def _reason(self) -> str | None:
        task, previous = self.task, self.previous
        if task.parent is None or previous is None:
            return "its stored graph is damaged" if self.previous_is_damaged else NEW
        digest = self.origin.digest()
        if (
            previous.source != self.origin.url
            and previous.source_digest != digest
            and not task.adopt
        ):
            raise ZooportError(
                f"the store's model of this name came from {previous.source}, and this one is "
                "different; use --prefix to keep both, or --adopt to replace it"
            )
        reason = reason_to_redo(task.parent, previous, digest, task.effective.digest)
        if self.previous_is_damaged:
            return "its stored graph is damaged"
        return "--force" if self.context.force and reason in (None, NEW_CONVERTER) else reason

    def _convert(self, net: Net) -> None:
        task, origin = self.task, self.origin
        nodes_before = publish.count_nodes(net)
        trial = origin.trial(task.effective.options, self.means, self.context.timeout)
        result = Transformer(trial, task.format, self.stopwatch).run(net)
        header = Header(
            format=task.format,
            nodes_before=nodes_before,
            source_bytes=origin.size,
            dims=self.memo["dims"],
            rules=dict(sorted(result.journal.rules.items())),
            dropped_rules=result.dropped_rules,
            warnings=origin.warnings(),
            settings=task.effective.record,
            source=self.previous.source if self.previous and not task.adopt else origin.url,
            settings_digest=task.effective.digest,
        )
        with self.stopwatch("write"):
            header, body, self.result.bytes_written = publish.draft(
                self.store, task.name, result, header, self.context, self.means
            )
            header = replace(header, source_files=origin.digests(), source_digest=origin.digest())
            origin.check_unchanged()
            self._publish(header, body)
        describe(self.result, header)
        self.result.steps = header.steps
        self.result.warnings = [*header.warnings, *self._undone_migration(header)]

    def _publish(self, header: Header, body: bytes) -> None:
        parent, previous = self.task.parent, self.previous
        lost = self.previous_is_damaged
        if parent and previous and previous.graph_digest == header.graph_digest:
            if lost:
                self.store.restore(parent, previous, body)
                lost = False
            basis = (header.source_digest, header.settings_digest)
            if basis == (previous.source_digest, previous.settings_digest):
                return
        version = self.store.publish(
            self.task.name, parent, "convert", header, body, self.context.lease
        )
        self.result.version, self.result.published = version.id, True
        if parent and lost:
            self.store.set_aside(parent)

    def _undone_migration(self, header: Header) -> list[str]:
        previous = self.previous
        if previous is None:
            return []
        wanted = self.task.effective.options.target.get(header.format, ())
        lost = [target for target in previous.migrated_to if target not in wanted]
        overtaken = _numbers(header.format_version) > _numbers(previous.format_version)
        if not lost or overtaken:
            return []
        targets = ", ".join(f'"{target}"' for target in previous.migrated_to)
        targets = f"[{targets}]" if len(previous.migrated_to) > 1 else targets
        return [
            f"it had been migrated to {', '.join(lost)}, and is now back at its source's version; "
            f"to prevent that, put `target: {{{header.format}: {targets}}}` in the config"
        ]


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)))
