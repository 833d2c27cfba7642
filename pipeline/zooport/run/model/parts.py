"""These tasks spread a large model over workers: they prepare it, write its parts and publish it.

Lazy tensors cannot be sent between processes. But building a net is cheap and deterministic once
the dropped rules are known, so each part builds it again and writes its share of the tensors.
"""

from __future__ import annotations

import heapq
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from zooport.run.model.convert import ConvertTask, Prepared, finish, prepare
from zooport.run.model.source import ModelSource
from zooport.run.model.write import Weights, write_weights
from zooport.run.task import PART_BYTES, Job, Outcome, RunContext, Task
from zooport.stages.run import repeat_stages
from zooport.stages.stage import Resources
from zooport.stages.stopwatch import Stopwatch
from zooport_codecs.document.write import outline_body
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.formats.source import SourceChangedError
from zooport_codecs.graph import Tensor
from zooport_codecs.storage import Location
from zooport_codecs.store import Store

LARGE_BYTES = 1 << 30
MOST_PARTS = 64
MOST_PARTS_WITH_STAGES = 8  # each of them runs the stages again


def job_for(task: ConvertTask, can_spread: bool) -> Job:
    """Return one task, or for a large model the tasks that prepare, write and publish it."""
    if not can_spread or task.size <= LARGE_BYTES:
        return Job(task)
    stages = task.stages
    if not all(stage.is_cheap_to_repeat for stage in stages):
        return Job(task)
    count = min(math.ceil(task.size / PART_BYTES), MOST_PARTS_WITH_STAGES if stages else MOST_PARTS)
    common: dict[str, Any] = {"whole": task, "name": task.name, "format": task.format}
    common |= {"reason": task.reason, "parent": task.parent}
    preparation = Job(PrepareTask(**common, size=task.size))
    parts = [
        Job(WriteTask(**common, size=task.size // count, index=index, count=count), [preparation])
        for index in range(count)
    ]
    return Job(PublishTask(**common, size=task.size), [preparation, *parts])


@dataclass(frozen=True, kw_only=True)
class _Step(Task):
    whole: ConvertTask

    @property
    def modules(self) -> list[str]:
        return [__name__, *self.whole.modules]

    @property
    def source_location(self) -> Location:
        return self.whole.source_location


@dataclass(frozen=True, kw_only=True)
class PrepareTask(_Step):
    """Runs and verifies the stages. Its value is a `Prepared`, if there is something to write."""

    stage = "prepare"

    @property
    def runs_the_model(self) -> bool:
        return self.whole.runs_the_model

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        return self.whole.with_source(self._prepare, run, resources)

    def _prepare(
        self, task: ConvertTask, source: ModelSource, run: RunContext, resources: Resources
    ) -> Outcome:
        prepared = prepare(task, source, Store(run.store), run, resources, Stopwatch())
        if isinstance(prepared, Outcome):
            return prepared
        value = replace(prepared, tensors=())
        return Outcome(self.result("unchanged"), observed=source.observed(), value=value)


@dataclass(frozen=True)
class _Part:
    places: list[int]  # of its tensors among those of the document
    weights: Weights


@dataclass(frozen=True, kw_only=True)
class WriteTask(_Step):
    """Writes one of `count` shares of the weights."""

    stage = "write"

    index: int
    count: int

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        (preparation,) = needed
        if not isinstance(preparation.value, Prepared):
            return Outcome(self.result("unchanged"))

        def write(task: ConvertTask, source: ModelSource, *_: object) -> Outcome:
            started = time.perf_counter()
            tensors = _build_again(task, source, preparation, resources)
            places = share_out(tensors, self.count)[self.index]
            own = [tensors[place] for place in places]
            weights = write_weights(Store(run.store), own, run, resources)
            source.check_unchanged()
            result = self.result("unchanged")
            result.seconds["write"] = time.perf_counter() - started
            return Outcome(result, value=_Part(places, weights))

        return self.whole.with_source(write, run, resources)


@dataclass(frozen=True, kw_only=True)
class PublishTask(_Step):
    """Joins the parts. Its outcome stands for the whole model."""

    stage = "publish"

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        preparation, *writes = needed
        prepared = preparation.value
        ended = next((outcome for outcome in needed if outcome.has_failed), preparation)
        if ended.has_failed or not isinstance(prepared, Prepared):
            outcome = replace(ended, result=replace(ended.result, cpu_seconds=0.0))
        else:
            assert preparation.observed is not None
            seconds = prepared.result.seconds
            spent = sum(write.result.seconds["write"] for write in writes)
            seconds["write"] = round(seconds["write"] + spent, 4)
            weights = _joined([write.value for write in writes])
            store = Store(run.store)
            outcome = finish(self.whole, prepared, weights, preparation.observed, store, run)
        for earlier in needed:
            outcome.result.add_usage(earlier.result.cpu_seconds, earlier.result.peak_memory_bytes)
        return outcome


def share_out(tensors: Sequence[Tensor], count: int) -> list[list[int]]:
    """Return the places of the tensors in `count` shares of about equal size."""
    places: dict[Tensor, list[int]] = {}
    for place, tensor in enumerate(tensors):
        places.setdefault(tensor, []).append(place)
    shares: list[list[int]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]
    for tensor in sorted(places, key=lambda tensor: -tensor.nbytes):
        load, index = loads[0]
        heapq.heapreplace(loads, (load + tensor.nbytes, index))
        shares[index] += places[tensor]
    return shares


def _build_again(
    task: ConvertTask, source: ModelSource, preparation: Outcome, resources: Resources
) -> list[Tensor]:
    """Return the tensors of the prepared net, having made sure that it is that very net."""
    prepared: Prepared = preparation.value
    net = source.net()
    if preparation.observed is None or source.looked_at().files != preparation.observed.files:
        raise SourceChangedError(task.source.key)
    options = task.settings.options
    options = replace(options, skip_rule=(*options.skip_rule, *prepared.dropped_rules))
    outline, tensors = outline_body(repeat_stages(net, task.stages, options, resources))
    if outline != prepared.draft.outline:
        message = "two workers made different graphs of it; give all workers the same libraries"
        raise ZooportError(message, kind=ErrorKind.MISMATCH)
    return tensors


def _joined(parts: Sequence[_Part]) -> Weights:
    addresses: dict[int, str] = {}
    stored_bytes: dict[str, int] = {}
    for part in parts:
        addresses.update(zip(part.places, part.weights.addresses, strict=True))
        stored_bytes.update(part.weights.stored_bytes)
    in_order = [addresses[place] for place in range(len(addresses))]
    return Weights(in_order, stored_bytes, sum(part.weights.written_bytes for part in parts))
