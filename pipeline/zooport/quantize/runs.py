"""What happens in the runtime's own process. Each function holds one batch at a time."""

from __future__ import annotations

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zooport.dialects.runtime import Program
from zooport.quantize.loss import Loss
from zooport.quantize.statistics import Statistics, Watch, pick_rows
from zooport.verify.inputs.recipes import Feed
from zooport.verify.onnx.inputs import made_up_inputs
from zooport.verify.runs import load, save

GATE = "zooport/gate"  # the input of a probe that says which group of layers is quantised

_TIMED_SECONDS = 0.5
_TIMED_RUNS = (3, 25)


def _expected(batch: Path) -> Path:
    return batch.with_suffix(".expected")


def make_up_batches(program: Program, sets: Sequence[Sequence[Feed]], paths: list[Path]) -> None:
    for path, batch in zip(paths, made_up_inputs(program.open(), sets, len(paths)), strict=True):
        save(batch, path)


def record_outputs(program: Program, batches: Sequence[Path]) -> None:
    """Save beside each batch what the source gives for it."""
    runtime = program.open()
    for batch in batches:
        save(runtime.run(load(batch)), _expected(batch))


def measure_loss(program: Program, batches: Sequence[Path]) -> Loss:
    runtime, loss = program.open(), Loss()
    for batch in batches:
        loss.add(load(_expected(batch)), runtime.run(load(batch)))
    return loss


def calibrate(
    program: Program, batches: Sequence[Path], watches: Mapping[Watch, int], folder: Path
) -> dict[Watch, Statistics]:
    """Observe the program's outputs, and keep as many rows of each as `watches` says."""
    runtime, rng = program.open(), np.random.default_rng(0)
    files = {watch: folder / f"rows-{index}" for index, watch in enumerate(watches)}
    seen: dict[Watch, Statistics] = {}
    for done, batch in enumerate(batches):
        values = runtime.run(load(batch))
        for watch, rows in watches.items():
            array = values[watch.name].astype(np.float32, copy=False)
            now = Statistics.of(array, watch.axis)
            seen[watch] = seen[watch] + now if done else now
            if rows:
                share = rows * (done + 1) // len(batches) - rows * done // len(batches)
                with files[watch].open("ab") as file:
                    pick_rows(array, watch, share, rng).tofile(file)
        del values
    return {
        watch: replace(seen[watch], files=(files[watch],) if rows else ())
        for watch, rows in watches.items()
    }


def sum_outputs(program: Program, batches: Sequence[Path]) -> list[float]:
    """Return the total of each output of a program whose outputs are single numbers."""
    runtime = program.open()
    numbers = [[value.item() for value in runtime.run(load(batch)).values()] for batch in batches]
    return [sum(column) for column in zip(*numbers, strict=True)]


def probe(program: Program, batches: Sequence[Path], groups: int) -> list[float]:
    """Return the error that each group of layers causes when it alone is quantised."""
    runtime, losses = program.open(), [Loss() for _ in range(groups)]
    for batch in batches:
        inputs = load(batch)
        expected = runtime.run(inputs | {GATE: np.array(-1, np.int64)})
        for group, loss in enumerate(losses):
            loss.add(expected, runtime.run(inputs | {GATE: np.array(group, np.int64)}))
    return [loss.error for loss in losses]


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
