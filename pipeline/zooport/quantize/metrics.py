"""Comparing the outputs of a quantised net with those of its source, over many batches."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zooport.verify.runs import named_arrays
from zooport_codecs.graph import Array


@dataclass
class OutputMetrics:
    """Running sums for one output. A row is its numbers along the last axis."""

    squared_error: float = 0.0
    energy: float = 0.0
    changed_shape: bool = False
    holds_labels: bool = False
    rank: int = 0  # without the axes of size 1, other than the first
    rows: int = 0
    agreeing_rows: int = 0
    row_total: Array | None = None  # of the source's rows, while they are all equally long

    def add(self, want: Array, got: Array) -> None:
        if want.shape != got.shape:
            self.changed_shape = True
        elif want.dtype.kind == "f":
            self._add_numbers(want.astype(np.float64), got.astype(np.float64))
        else:  # labels and indices have no distance, so the error is the share that differs
            self.squared_error += int(np.count_nonzero(want != got))
            self.energy += want.size
            self.holds_labels = True

    def _add_numbers(self, want: Array, got: Array) -> None:
        if want.size == 0:
            return
        sizes = [size for size in want.shape[1:] if size != 1]
        self.rank = 1 + len(sizes)
        width = sizes[-1] if sizes else 1
        want, got = want.reshape(-1, width), got.reshape(-1, width)
        self.agreeing_rows += int(np.count_nonzero(want.argmax(1) == got.argmax(1)))

        is_special = ~np.isfinite(want)
        if not np.array_equal(want[is_special], got[is_special], equal_nan=True):
            self.squared_error = math.inf
        want[is_special] = got[is_special] = 0
        self.squared_error += float(np.square(got - want).sum())
        self.energy += float(np.square(want).sum())
        if self.rows == 0:
            self.row_total = want.sum(0)
        elif self.row_total is not None and len(self.row_total) == width:
            self.row_total += want.sum(0)
        else:
            self.row_total = None
        self.rows += len(want)

    @property
    def error(self) -> float:
        """Return the relative L2 error, or the share of labels that differ."""
        if self.changed_shape or math.isnan(self.squared_error):
            return math.inf
        if not self.energy:
            return math.inf if self.squared_error else 0.0
        ratio = self.squared_error / self.energy
        return ratio if self.holds_labels else math.sqrt(ratio)

    @property
    def centred_error(self) -> float | None:
        """Return the relative L2 error with the mean row removed, which an offset cannot hide."""
        if self.row_total is None:
            return None
        spread = self.energy - float(self.row_total @ self.row_total) / self.rows
        return math.sqrt(self.squared_error / spread) if spread > 1e-12 * self.energy else None

    @property
    def agreement(self) -> float | None:
        """Return the share of rows whose largest number is in the same place."""
        if self.row_total is None or len(self.row_total) < 2:
            return None
        return self.agreeing_rows / self.rows


@dataclass
class Metrics:
    """The metrics of each output of a net."""

    outputs: dict[str, OutputMetrics] = field(default_factory=dict)

    def add(self, expected: Mapping[str, Any], actual: Mapping[str, Any]) -> None:
        for name, value in expected.items():
            pairs = zip(named_arrays(name, value), named_arrays(name, actual[name]), strict=False)
            for (label, want), (_, got) in pairs:
                self.outputs.setdefault(label, OutputMetrics()).add(want, got)

    @property
    def error(self) -> float:
        """Return the error of the worst output."""
        return max((output.error for output in self.outputs.values()), default=0.0)

    @property
    def changed_shape(self) -> bool:
        return any(output.changed_shape for output in self.outputs.values())

    @property
    def is_blank(self) -> bool:
        """Return whether the source gave nothing that an error could be relative to."""
        return not any(output.energy or output.changed_shape for output in self.outputs.values())
