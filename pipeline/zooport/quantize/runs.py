"""The functions that run in the runtime's own process. Each holds one batch at a time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zooport.dialects.runtime import Program
from zooport.quantize.metrics import Metrics
from zooport.quantize.statistics import Observer, Statistics, pick_rows
from zooport.verify.inputs.recipes import Feed
from zooport.verify.onnx.inputs import made_up_inputs
from zooport.verify.runs import load, save

GATE = "zooport/gate"  # the input of a probe that says which group of layers is quantised

_TIMED_SECONDS = 0.5
_TIMED_RUNS = (3, 25)  # the least and the most


def _expected(batch: Path) -> Path:
    return batch.with_suffix(".expected")


def make_up_batches(program: Program, sets: Sequence[Sequence[Feed]], paths: list[Path]) -> None:
    """Save a batch of random inputs that the program accepts at each of `paths`."""
    for path, batch in zip(paths, made_up_inputs(program.open(), sets, len(paths)), strict=True):
        save(batch, path)


def record_outputs(program: Program, batches: Sequence[Path]) -> None:
    """Save beside each batch what the source gives for it."""
    runtime = program.open()
    for batch in batches:
        save(runtime.run(load(batch)), _expected(batch))


def measure_outputs(program: Program, batches: Sequence[Path]) -> Metrics:
    """Compare the program's outputs with those that `record_outputs` saved."""
    runtime, metrics = program.open(), Metrics()
    for batch in batches:
        metrics.add(load(_expected(batch)), runtime.run(load(batch)))
    return metrics


def calibrate(
    program: Program, batches: Sequence[Path], observers: Mapping[Observer, int], folder: Path
) -> dict[Observer, Statistics]:
    """Observe the program's outputs, and keep as many rows of each as `observers` says."""
    runtime, rng = program.open(), np.random.default_rng(0)
    files = {observer: folder / f"rows-{index}" for index, observer in enumerate(observers)}
    totals: dict[Observer, Statistics] = {}
    for done, batch in enumerate(batches):
        values = runtime.run(load(batch))
        for observer, rows in observers.items():
            array = values[observer.name].astype(np.float32, copy=False)
            of_batch = Statistics.of(array, observer.axis)
            totals[observer] = totals[observer] + of_batch if done else of_batch
            if rows:
                share = rows * (done + 1) // len(batches) - rows * done // len(batches)
                with files[observer].open("ab") as file:
                    pick_rows(array, observer, share, rng).tofile(file)
        del values  # before the next batch's are computed
    for observer, rows in observers.items():
        if rows:
            totals[observer] = replace(totals[observer], files=(files[observer],))
    return totals


def sum_outputs(program: Program, batches: Sequence[Path]) -> list[float]:
    """Return the total of each output of a program whose outputs are single numbers."""
    runtime = program.open()
    numbers = [[value.item() for value in runtime.run(load(batch)).values()] for batch in batches]
    return [sum(column) for column in zip(*numbers, strict=True)]


def probe(program: Program, batches: Sequence[Path], groups: int) -> list[float]:
    """Return the error that each group of layers causes when it alone is quantised."""
    runtime, by_group = program.open(), [Metrics() for _ in range(groups)]
    for batch in batches:
        inputs = load(batch)
        expected = runtime.run(inputs | {GATE: np.array(-1, np.int64)})
        for group, metrics in enumerate(by_group):
            metrics.add(expected, runtime.run(inputs | {GATE: np.array(group, np.int64)}))
    return [metrics.error for metrics in by_group]


def cpu_seconds(programs: Sequence[Program], batch: Path) -> list[float]:
    """Return the median time of a call to each program. They take turns, after one to warm up."""
    runtimes, inputs = [program.open() for program in programs], load(batch)
    times: list[list[float]] = [[] for _ in runtimes]
    least, most = _TIMED_RUNS
    for turn in range(most + 1):
        for runtime, own in zip(runtimes, times, strict=True):
            start = time.process_time()
            runtime.run(inputs)
            own.append(time.process_time() - start)
        if turn >= least and sum(map(sum, times)) > _TIMED_SECONDS:
            break
    return [statistics.median(own[1:]) for own in times]
