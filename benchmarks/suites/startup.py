"""How long the user waits when there is almost nothing to do."""

from __future__ import annotations

import sys

from benchmarks import generate, measure
from benchmarks.bench import Bench, convert, require_versions
from benchmarks.measure import zooport
from benchmarks.report import Target

RUNS = 5
LISTED_MODELS = 14
# What converting one small ONNX model cannot do without. It needs neither Dask nor zarr.
LIBRARIES = "click, fsspec, google_crc32c, ml_dtypes, numcodecs, numpy, onnx, psutil, yaml"


def run(bench: Bench) -> None:
    source, store, out = (bench.scratch / name for name in ("source", "store", "out"))
    model = generate.small_models(source, LISTED_MODELS)[0]
    measure.run(convert(source, store))
    require_versions(store, LISTED_MODELS)

    helped = bench.time("--help", zooport("--help"), runs=RUNS)
    listed = bench.time(f"ls, {LISTED_MODELS} models", zooport("ls", store), runs=RUNS)
    importing = [sys.executable, "-c", f"import {LIBRARIES}"]
    imports = bench.time("Importing the libraries", importing, runs=RUNS)
    command = convert(model, out, workers=None)
    one = bench.time("convert, one small model", command, [model], out, runs=RUNS)

    bench.report.note(f"Medians of {RUNS} runs. The libraries: {LIBRARIES}.")
    bench.report.jobs(bench.jobs)
    bench.report.targets(
        Target("--help", "s", helped.wall, 0.3),
        Target("ls", "s", listed.wall, 0.6),
        Target(
            "One small model, against the imports plus 0.5 s", "s", one.wall, imports.wall + 0.5
        ),
    )
