"""Fewer nodes must not mean slower: each result's time in ONNX Runtime, against its source's."""

from __future__ import annotations

import sys
from typing import Any

from benchmarks.bench import Bench
from benchmarks.measure import JobError
from benchmarks.optimised import ACCEPTED, compare, export, exports, peer_results
from benchmarks.report import Target, number

SLOWEST = 1.05
PEER = "best peer"
RUNTIME = "runtime"


def is_unresolved(result: dict[str, Any]) -> bool:
    low, _, high = result["ratio"]
    return bool(low <= SLOWEST < high)


def describe(result: dict[str, Any] | None) -> str:
    if result is None or "ratio" not in result:
        return "fails" if result else "-"
    low, ratio, high = result["ratio"]
    remarks = ", unresolved" * is_unresolved(result)
    remarks += ", other outputs" * (result["outcome"] not in ACCEPTED)
    return f"{ratio:.3f} ({low:.2f} to {high:.2f}){remarks}"


def run(bench: Bench) -> None:
    folders = {**exports(bench), RUNTIME: export(bench, RUNTIME, "--target=onnx=runtime")}
    rows = []
    labels = [*folders, *[PEER] * bench.settings.run_peers]
    seconds = bench.settings.inference_seconds * bench.settings.repeat
    timed: dict[str, dict[str, Any]] = {label: {} for label in labels}
    for model in sorted(bench.zoo.models, key=lambda model: model.name):
        paths = [folder / model.name for folder in folders.values()]
        paths += [r.path for r in peer_results(bench)[model] if r.path and r.keeps_opset][:1]
        try:
            source, *results = compare(bench, model, paths, seconds)
        except JobError as error:
            print(error, file=sys.stderr)
            rows.append([model.stem, "could not be run", "-", *["-"] * len(labels)])
            continue
        for label, result in zip(labels, results, strict=False):
            timed[label][model.stem] = result
        cells = [describe(timed[label].get(model.stem)) for label in labels]
        rows.append([model.stem, number(source["seconds"] * 1e3), number(source["rounds"]), *cells])

    bench.report.note(
        "Time over the source's, at the default optimisation level on one thread: the median of "
        f"the rounds, with its 95% interval. It is unresolved if that spans {SLOWEST}."
    )
    bench.report.table(["Model", "Source, ms", "Rounds", *map(str.capitalize, labels)], rows)
    targets = []
    for label in folders:
        ran = {name: result for name, result in timed[label].items() if "ratio" in result}
        targets.append(Target(f"Models that run, {label}", "", len(ran), len(rows), at_least=1))
        if ran:
            name, worst = max(ran.items(), key=lambda item: item[1]["ratio"][1])
            what = f"The slowest against its source, {label}: {name}"
            what += " (unresolved)" * is_unresolved(worst)
            targets.append(Target(what, "", worst["ratio"][1], 1, SLOWEST))
    bench.report.targets(*targets)
