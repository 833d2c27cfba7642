"""One net with very many nodes."""

from __future__ import annotations

from benchmarks import generate
from benchmarks.bench import Bench, convert, require_versions
from benchmarks.report import Target

NODES = 10_000


def run(bench: Bench) -> None:
    model, store = bench.scratch / "deep.onnx", bench.scratch / "store"
    walls = []
    for wanted in (bench.scaled(NODES), 10 * bench.scaled(NODES)):
        nodes = generate.deep_model(model, wanted)
        command = convert(model, store, workers=None)
        walls.append(bench.time(f"convert, {nodes:,} nodes", command, [model], store).wall)
        require_versions(store, 1)
    bench.report.note("A narrow transformer with dynamic sizes, spelled out as exporters do.")
    bench.report.jobs(bench.jobs)
    bench.report.targets(Target("Ten times the nodes", "s", walls[1], walls[0], 12))
