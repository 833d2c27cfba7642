"""Converting one model: decode, transform, write the weights, publish."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from zooport.run import publish
from zooport.run.effective import Effective
from zooport.run.origins import FileOrigin, Origin, StoredOrigin, named_dims
from zooport.run.tasks import Context, Means, Outcome, Task, describe
from zooport.stages.order import stages_for
from zooport.stages.run import run_stages
from zooport.stages.stage import Passes, Resources
from zooport.stages.stopwatch import Stopwatch
from zooport_codecs import __version__
from zooport_codecs.document.header import Header
from zooport_codecs.errors import DamageError, NotFoundError, ZooportError
from zooport_codecs.graph import Net
from zooport_codecs.store import Store, Version

NEW = "new"
DAMAGED = "its stored graph is damaged"


@dataclass(frozen=True, kw_only=True)
class ConvertTask(Task):
    key: str  # the main file below the source
    stored: Version | None = None  # the version to read instead, if the source is a store
    effective: Effective
    adopt: bool = False
    adopted: str | None = None  # the digest of the content that an earlier run adopted

    @property
    def runs_the_model(self) -> bool:
        return self.effective.options.verify != "off"

    @property
    def modules(self) -> list[str]:
        enabled = [
            s for s in stages_for(self.format, self.effective.options) if isinstance(s, Passes)
        ]
        return [*super().modules, *(p.module for s in enabled for p in s.entry_points(self.format))]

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
        return "zooport has changed"
    return None


class _Conversion:
    def __init__(
        self, task: ConvertTask, context: Context, means: Means, origin: Origin, outcome: Outcome
    ) -> None:
        self.task, self.context, self.means, self.origin = task, context, means, origin
        self.result, self.memo = outcome.result, outcome.memo
        self.store = Store(context.store)
        self.stopwatch = Stopwatch()
        self.result.seconds = self.stopwatch.seconds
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
        asked = self.context.force or self.context.dry_run
        self.result.status = (
            "converted" if self.result.published or (reason and asked) else "unchanged"
        )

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

    @property
    def _adopts(self) -> bool:
        task, previous = self.task, self.previous
        return task.adopt or previous is None or previous.source_digest == task.adopted

    def _reason(self) -> str | None:
        task, previous = self.task, self.previous
        if task.parent is None or previous is None:
            return DAMAGED if self.previous_is_damaged else NEW
        digest = self.origin.digest()
        if (
            previous.source != self.origin.url
            and previous.source_digest != digest
            and not self._adopts
        ):
            raise ZooportError(
                f"the store's model of this name came from {previous.source}, and this one is "
                "different; use --prefix to keep both, or --adopt to replace it"
            )
        if self.previous_is_damaged:
            return DAMAGED
        reason = reason_to_redo(task.parent, previous, digest, task.effective.digest)
        return reason or ("--force was given" if self.context.force else None)

    def _convert(self, net: Net) -> None:
        task, origin = self.task, self.origin
        header = origin.past(net)
        means, options = self.means, task.effective.options
        resources = Resources(means.scratch, means.memory, means.threads, self.context.timeout)
        result = run_stages(
            origin, net, stages_for(task.format, options), options, resources, self.stopwatch
        )
        with self.stopwatch("write"):
            header, body, self.result.bytes_written = publish.draft(
                self.store, task.name, result, header, self.context, self.means
            )
            header = replace(
                header,
                source=self.previous.source if self.previous and not self._adopts else origin.url,
                source_files=origin.digests(),
                source_digest=origin.digest(),
                settings=task.effective.record,
                settings_digest=task.effective.digest,
                converted_digest=header.graph_digest,
            )
            origin.check_unchanged()
            if not self._is_news(header, body):
                assert self.previous is not None
                describe(self.result, self.previous)
                return
            self._publish(header, body)
        describe(self.result, header)
        self.result.steps = result.journal.steps
        self.result.warnings = [*header.warnings, *self._displaced(header)]

    def _is_news(self, header: Header, body: bytes) -> bool:
        """Whether the result needs a version of its own. If it can mend the last one, it does."""
        parent, previous = self.task.parent, self.previous
        if parent is None or previous is None:
            return True
        if self.previous_is_damaged and previous.graph_digest == header.graph_digest:
            self.store.restore(parent, previous, body)
            self.previous_is_damaged = False
        same = ("source_digest", "converted_digest")
        if self.previous_is_damaged or any(
            getattr(header, k) != getattr(previous, k) for k in same
        ):
            return True
        # Someone rolled back or migrated this very result, and another way to it changes nothing.
        return parent.kind == "convert" and header.settings_digest != previous.settings_digest

    def _publish(self, header: Header, body: bytes) -> None:
        parent = self.task.parent
        version = self.store.publish(
            self.task.name, parent, "convert", header, body, self.context.lease
        )
        self.result.version, self.result.published = version.id, True
        if parent and self.previous_is_damaged:
            self.store.set_aside(parent)

    def _displaced(self, header: Header) -> Iterator[str]:
        previous = self.previous
        if previous is None:
            return
        if previous.restores and previous.source_digest == header.source_digest:
            yield f"this undoes its rollback, because {self.result.reason}"
        wanted = self.task.effective.options.target.get(header.format, ())
        lost = [t for t in previous.migrated_to if t not in (*wanted, *header.migrated_to)]
        if lost and _numbers(header.format_version) <= _numbers(previous.format_version):
            targets = ", ".join(f'"{target}"' for target in previous.migrated_to)
            targets = f"[{targets}]" if len(previous.migrated_to) > 1 else targets
            yield (
                f"it had been migrated to {', '.join(lost)}, and is back at its source's version; "
                f"to prevent that, put `target: {{{header.format}: {targets}}}` in the config"
            )


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)))
