"""One model that is far larger than the memory allowed."""

from __future__ import annotations

import math

from benchmarks import files, generate
from benchmarks.bench import Bench, convert
from benchmarks.measure import JobError, job, zooport
from benchmarks.report import Target, cores

WIDTH = 8192  # gives 8 GiB, of which one tensor is 2 GiB
BUSY = 0.8  # the share of the cores that counts as all of them, given start-up and the disk


def run(bench: Bench) -> None:
    source, store, out = (bench.scratch / name for name in ("source", "store", "out"))
    sizes = generate.large_model(source, math.ceil(WIDTH * math.sqrt(bench.settings.scale)))
    # These show what the disk allows, which may be less than the cores do.
    limit = job("limit", out, *files.files_in(source), f"--threads={3 * cores()}", "--fsync")
    bench.time("The limit, with fsync", limit, [source], out)
    bench.time("cp -r", ["cp", "-r", source, out], [source], out)
    files.remove(out)
    converted = bench.time("convert", convert(source, store, workers=None), [source], store)
    files.remove(source)  # to leave room in the page cache
    exported = bench.time("export", zooport("export", store, out), [store], out)
    if files.size_of(out) < sum(sizes):
        raise JobError("the export is smaller than the model's weights")

    bench.report.note(f"{sum(sizes) / 1e6:,.0f} MB, with one tensor of {max(sizes) / 1e6:,.0f} MB.")
    bench.report.jobs(bench.jobs)
    targets = []
    for name, usage in (("convert", converted), ("export", exported)):
        targets += [
            Target(f"Largest process of {name}", "MB", usage.peak / 1e6, 400),
            Target(f"Cores that {name} uses", "", usage.cpu / usage.wall, cores(), at_least=BUSY),
        ]
    bench.report.targets(*targets)
