"""`--quantize` beside ONNX Runtime's quantiser, judged on samples that neither has seen."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import files, measure
from benchmarks.bench import Bench, convert
from benchmarks.measure import JobError, Usage, job, zooport
from benchmarks.report import Target, has_vnni, number
from benchmarks.zoo import Model

OURS, OURS_WEIGHTS, PEER = "zooport", "zooport --weights", "ONNX Runtime"
MAX_CPU_SECONDS = 30
MAX_SIZES = {"int8": 0.30, "int4": 0.17}
MAX_INT4_WEIGHTS_TIMES = {"minilm": 0.8}  # of `--weights int4`
INT4_BUDGET = 0.5  # int4 needs one, and this is too loose to change any layer


class Goal(NamedTuple):
    """The most time and error, and the least top-1 agreement, that a result may have."""

    time: float  # on a processor with VNNI
    error: float
    agreement: float | None = None


GOALS = {
    ("resnet50", "int8"): Goal(0.40, 0.040, 0.9),
    ("minilm", "int8"): Goal(0.60, 0.040),
    ("distilbert-sst2", "int8"): Goal(0.45, 0.035),
    ("distilgpt2", "int8"): Goal(0.45, 0.015),
    ("dinov2-small", "int8"): Goal(0.65, 0.070),
    ("minilm", "int4"): Goal(1.0, 0.16),
    ("distilgpt2", "int4"): Goal(1.0, 0.03),
}


class Quantized(NamedTuple):
    path: Path
    usage: Usage


class Figures(NamedTuple):
    """One row of the table. The last two are what quantising itself used."""

    size: float
    time: float
    error: float
    agreement: float
    cpu_seconds: float
    megabytes: float


def samples_of(bench: Bench, model: Model, part: str) -> Path:
    return Path(bench.settings.samples, f"{model.stem}.{part}.npz")


def export(bench: Bench, model: Model, label: str, *flags: str) -> Quantized:
    """Convert `model` with `flags`, and export it to a folder named `label`."""
    store, folder = bench.scratch / "store", bench.scratch / label
    command = convert(model.files[0], store, *flags, workers=1)
    usage = bench.time(f"{model.stem}, {label}", command, writes=store, runs=1)
    measure.run(zooport("export", store, folder))
    return Quantized(folder / model.files[0].name, usage)


def quantize(bench: Bench, model: Model, kind: str) -> dict[str, Quantized]:
    """Return the result of each tool."""
    samples = samples_of(bench, model, "calibration")
    flags = [f"--quantize={kind}", f"--samples={samples}"]
    if kind == "int4":
        flags.append(f"--error-budget={INT4_BUDGET}")
    results = {OURS: export(bench, model, kind, *flags)}
    if kind == "int4" and model.stem in MAX_INT4_WEIGHTS_TIMES:
        flags = ["--weights=int4", f"--weights-budget={INT4_BUDGET}"]
        results[OURS_WEIGHTS] = export(bench, model, "weights", *flags)
    if not bench.wants(PEER, is_peer=True):
        return results
    # From older opsets the peer writes models that do not load, so it gets a migrated one.
    newer, path = bench.scratch / "newer" / model.files[0].name, bench.scratch / "peer.onnx"
    if not newer.exists():
        export(bench, model, "newer", "--target=onnx=21")
    try:
        command = job("peer_quantize", kind, newer, path, samples)
        results[PEER] = Quantized(path, measure.measure(command, bench.scratch))
    except JobError as error:
        print(error, file=sys.stderr)
    return results


def judge(bench: Bench, model: Model, results: dict[str, Quantized]) -> dict[str, Figures]:
    """Run the results beside the source on the evaluation samples."""
    paths = [result.path for result in results.values()]
    command = job("evaluate", samples_of(bench, model, "evaluation"), model.files[0], *paths)
    try:
        _, *evaluated = json.loads(measure.run(command))
    except JobError as error:
        if PEER not in results:
            raise
        bench.report.note(f"The peer's {model.stem} does not run.")
        print(error, file=sys.stderr)
        return judge(bench, model, {tool: results[tool] for tool in results if tool != PEER})
    return {
        tool: Figures(
            size=path.stat().st_size / model.size,
            cpu_seconds=usage.cpu,
            megabytes=usage.peak / 1e6,
            **figures,
        )
        for (tool, (path, usage)), figures in zip(results.items(), evaluated, strict=True)
    }


def targets(model: Model, kind: str, figures: dict[str, Figures]) -> Iterator[Target]:
    what, ours = f"{model.stem}, {kind}", figures[OURS]
    yield Target(f"{what}: size", "", ours.size, 1, MAX_SIZES[kind])
    yield Target(f"{what}: quantising", "s", ours.cpu_seconds, MAX_CPU_SECONDS)
    if goal := GOALS.get((model.stem, kind)):
        yield Target(f"{what}: time", "", ours.time, 1, goal.time)
        yield Target(f"{what}: error", "", ours.error, 1, goal.error)
        if goal.agreement:
            yield Target(f"{what}: agreement", "", ours.agreement, 1, at_least=goal.agreement)
    if weights := figures.get(OURS_WEIGHTS):
        most = MAX_INT4_WEIGHTS_TIMES[model.stem]
        yield Target(f"{model.stem}, --weights int4: time", "", weights.time, 1, most)


def run(bench: Bench) -> None:
    if not bench.settings.samples:
        bench.report.note("Not measured: this suite needs `--samples`.")
        return
    rows, goals = [], list[Target]()
    for model in reversed(bench.zoo.models):
        if not samples_of(bench, model, "evaluation").exists():
            continue
        kinds = ["int8", "int4"] if (model.stem, "int4") in GOALS else ["int8"]
        for kind in kinds:
            figures = judge(bench, model, quantize(bench, model, kind))
            print(f"  {model.stem}, {kind}: {figures}", file=sys.stderr)
            rows += [[model.stem, kind, tool, *map(number, own)] for tool, own in figures.items()]
            goals += targets(model, kind, figures)
        files.remove(bench.scratch / "newer")

    vnni = "VNNI" if has_vnni() else "no VNNI"
    bench.report.note(
        f"Sizes and times are shares of the source's. This processor has {vnni}; "
        "the time targets are stated for one that has it."
    )
    measures = ["Size", "Time", "Relative L2", "Top-1", "Quantising, CPU s", "Largest process, MB"]
    bench.report.table(["Model", "Type", "Tool", *measures], rows)
    bench.report.targets(*goals)
