"""Comparing a net whose fixed batch was changed with its source, one row at a time.

The source cannot simply be resized for this, since it would then mix the rows as the result does.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache

import numpy as np

from zooport.dialects.runtime import Port, Program
from zooport.dialects.sizes import batch_axes
from zooport.verify import compare, runs
from zooport_codecs.graph import Array

MAX_ROWS = 4  # spread from the first to the last; each loads the source anew, for its state


@dataclass(frozen=True)
class Rebatching:
    """How the batch of one entry point was changed."""

    old: int
    new: int
    axes: Mapping[str, int]  # of the inputs that hold it
    pooled: Collection[str]  # the outputs that list the findings of all rows together

    @classmethod
    def of(
        cls, before: Sequence[Port], after: Sequence[Port], pooled: Collection[str]
    ) -> Rebatching | None:
        """Return the change between these inputs, if it is from one fixed batch to another."""
        axes = batch_axes(before)
        for was, now in zip(before, after, strict=True):
            if was.name in axes and was.shape and now.shape:
                old, new = was.shape[axes[was.name]], now.shape[axes[was.name]]
                if isinstance(old, int) and isinstance(new, int) and old != new:
                    return cls(old, new, axes, pooled)
        return None

    def row_of(self, name: str, feed: Array, place: float) -> Array:
        """Return an input for the source, whose whole batch is one row of `feed`."""
        axis = self.axes.get(name)
        if axis is None or feed.shape[axis] != self.new:
            return feed
        return np.take(feed, [self.row_at(place)] * self.old, axis)

    def row_at(self, place: float) -> int:
        """Return the index of the row at `place`, which is 0 for the first and 1 for the last."""
        return round(place * (self.new - 1))

    def fault(self, name: str, alone: Array, together: Array, place: float) -> str:
        """Return how a row of the result's output differs from what the source gives for it."""
        sizes = zip(alone.shape, together.shape, strict=False)
        for axis, (was, now) in enumerate(sizes):
            if was != now and was * self.new == now * self.old and not was % self.old:
                alone = np.split(alone, self.old, axis)[0]
                together = np.split(together, self.new, axis)[self.row_at(place)]
                break
        verdict = compare.compare([(name, alone)], [(name, together)])
        if verdict.outcome == "passed":
            return ""
        return f"row {self.row_at(place)} of the batch, run alone in the source: {verdict.detail}"


def first_fault(
    source: Program, cases: Sequence[runs.Case], changes: Mapping[str | None, Rebatching]
) -> str:
    """Return the first row of the saved outputs that the source does not give for that row."""
    count = min(MAX_ROWS, max(change.new for change in changes.values()))
    for place in np.linspace(0, 1, count).tolist():
        runtime = cache(copy(source).open)
        for case in cases:
            if (change := changes.get(case.feed.entry)) is None:
                continue
            row = {name: change.row_of(name, x, place) for name, x in case.feed.make().items()}
            alone, together = runtime(case.feed.entry).run(row), runs.load(case.path)
            for name in sorted(alone.keys() - change.pooled):
                if fault := change.fault(name, alone[name], together[name], place):
                    return fault
    return ""
