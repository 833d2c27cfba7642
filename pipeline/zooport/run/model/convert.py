"""This module decodes one model, runs its stages, writes its weights and publishes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from zooport.results import ModelResult
from zooport.run.incremental.cache import CacheEntry
from zooport.run.incremental.current import read_current
from zooport.run.incremental.decide import (
    Current,
    Listed,
    Redo,
    Refuse,
    Request,
    decide,
    source_to_record,
)
from zooport.run.incremental.settings import ResolvedSettings
from zooport.run.model.publish import publish
from zooport.run.model.source import ModelSource, open_source
from zooport.run.model.write import Document, Draft, Weights, draft_document, write_weights
from zooport.run.task import Observed, Outcome, RunContext, SourceRef, Task
from zooport.stages.order import stages_for
from zooport.stages.run import run_stages
from zooport.stages.stage import Passes, Resources, Stage, Translation
from zooport.stages.stopwatch import Stopwatch
from zooport.verify.reasons import Reason
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.graph import Net, Tensor
from zooport_codecs.storage import Location
from zooport_codecs.store import Store

_FOR_LACK_OF_MEMORY = (Reason.OUT_OF_MEMORY, Reason.OVER_LIMIT, Reason.KILLED)


def convert_model(
    task: ConvertTask, source: ModelSource, run: RunContext, resources: Resources
) -> Outcome:
    """Take one model from its source to the store."""
    store, stopwatch = Store(run.store), Stopwatch()
    prepared = prepare(task, source, store, run, resources, stopwatch)
    if isinstance(prepared, Outcome):  # there is nothing to write
        return prepared
    with stopwatch("write"):
        weights = write_weights(store, prepared.tensors, run, resources)
        return finish(task, prepared, weights, source.observed(), store, run)


def prepare(
    task: ConvertTask,
    source: ModelSource,
    store: Store,
    run: RunContext,
    resources: Resources,
    stopwatch: Stopwatch,
) -> Prepared | Outcome:
    """Decode the model and run its stages, unless its content shows that there is nothing to do."""
    with stopwatch("decode"):
        net = source.net()
    source.start_hashing()
    # The plan could go only by names, sizes and times, so decide again with the content's digest.
    current = task.current(store)
    digest = source.observed().digest if current else None
    decision = decide(task.cached, Listed(source.url, digest=digest), current, task.request)
    if isinstance(decision, Refuse):
        raise decision.error
    result = replace(task.result("unchanged"), reason="", seconds=stopwatch.seconds)
    if not isinstance(decision, Redo):
        assert current is not None and current.header is not None
        result.describe(current.header)
        return Outcome(result, observed=source.observed())
    result.reason = decision.reason
    if run.dry_run:
        _try_translation(task, source, net, resources, stopwatch)
        result.status = "converted"
        return Outcome(result)

    initial = source.initial_header(net)
    staged = run_stages(source, net, task.stages, task.settings.options, resources, stopwatch)
    ask_for_more_memory(staged.verification, resources)
    with stopwatch("write"):
        draft, tensors = draft_document(task.name, staged, initial, run)
    result.steps = staged.journal.steps
    return Prepared(draft, tensors, current, source.url, result, tuple(staged.dropped_rules))


@dataclass(frozen=True)
class Prepared:
    """Holds a model whose stages are done, and whose weights are still to be written."""

    draft: Draft
    tensors: Sequence[Tensor]
    current: Current | None
    source_url: str
    result: ModelResult
    dropped_rules: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ConvertTask(Task):
    """Converts one model, or one plain file."""

    stage = "convert"

    source: SourceRef
    settings: ResolvedSettings
    request: Request
    cached: CacheEntry

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        return self.with_source(convert_model, run, resources)

    def with_source(
        self,
        work: Callable[[ConvertTask, ModelSource, RunContext, Resources], Outcome],
        run: RunContext,
        resources: Resources,
    ) -> Outcome:
        """Open the source for `work`. A failure says what was looked at, for the cache."""
        source = open_source(self.source, resources.scratch)
        try:
            try:
                return work(self, source, run, resources)
            except Exception:
                source.check_unchanged()  # a file that was being written is not a bad model
                raise
        except Exception as error:
            return replace(self.failure_from(error, run), observed=source.looked_at())

    def current(self, store: Store) -> Current | None:
        """Return the stored version to compare with."""
        return read_current(store, self.parent, check_body=True) if self.parent else None

    def hand_over(
        self, document: Document, prepared: Prepared, store: Store, run: RunContext
    ) -> Outcome:
        """Publish the finished document. A bundle's member passes it on to its bundle instead."""
        result = prepared.result
        return publish(self.name, self.parent, document, prepared.current, result, store, run)

    @property
    def stages(self) -> list[Stage]:
        return stages_for(self.source.format, self.settings.options)

    @property
    def runs_the_model(self) -> bool:
        is_costly = any(not stage.is_cheap_to_repeat for stage in self.stages)
        return self.settings.options.verify != "off" or is_costly

    @property
    def modules(self) -> list[str]:
        passes = [stage for stage in self.stages if isinstance(stage, Passes)]
        points = [point for stage in passes for point in stage.entry_points(self.source.format)]
        return [*super().modules, *(point.module for point in points)]

    @property
    def source_location(self) -> Location:
        return self.source.location


def finish(
    task: ConvertTask,
    prepared: Prepared,
    weights: Weights,
    observed: Observed,
    store: Store,
    run: RunContext,
) -> Outcome:
    """Complete the document with the addresses of its weights and its origin, and hand it over."""
    header, body = prepared.draft.document(weights)
    previous = prepared.current.header if prepared.current else None
    header = replace(
        header,
        source=source_to_record(prepared.source_url, previous, task.cached, task.request),
        source_files=observed.digests,
        source_digest=str(observed.digest),
        settings=task.settings.record,
        source_revision=task.source.location.revision,
        labels=header.labels | task.settings.options.label,
        settings_digest=task.settings.digest,
        converted_digest=header.graph_digest,
    )
    prepared.result.bytes_written = weights.written_bytes
    return replace(task.hand_over(Document(header, body), prepared, store, run), observed=observed)


def ask_for_more_memory(verification: dict[str, object], resources: Resources) -> None:
    """Raise if the check was skipped for lack of memory, and a retry could have more."""
    if resources.can_have_more_memory and verification.get("reason") in _FOR_LACK_OF_MEMORY:
        raise ZooportError("its verification needs more memory", kind=ErrorKind.OUT_OF_MEMORY)


def _try_translation(
    task: ConvertTask, source: ModelSource, net: Net, resources: Resources, stopwatch: Stopwatch
) -> None:
    """Raise what a translation would, so that a dry run lists the unsupported operators."""
    stages = [stage for stage in task.stages if not stage.is_lossy]
    while stages and not isinstance(stages[-1], Translation):
        stages.pop()
    if stages:
        options = replace(task.settings.options, verify="off")
        run_stages(source, net, stages, options, resources, stopwatch)
