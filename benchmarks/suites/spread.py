"""One sharded checkpoint on a cluster: how its parts spread over the workers."""

from __future__ import annotations

import json
import statistics

from benchmarks import generate
from benchmarks.bench import Bench
from benchmarks.measure import job
from benchmarks.report import Target, number

SHARDS, SHARD_BYTES = 8, 512 << 20


def run(bench: Bench) -> None:
    source, store, result = (bench.scratch / name for name in ("source", "store", "result.json"))
    paths = generate.sharded_checkpoint(source, SHARDS, bench.scaled(SHARD_BYTES))
    seconds: dict[int, list[float]] = {1: [], 2: []}
    shares = []
    for _ in range(bench.settings.repeat):
        for workers in seconds:
            command = job("cluster", source, store, workers, result)
            bench.time(
                f"With the start of {workers} one-thread workers", command, paths, store, runs=1
            )
            run = json.loads(result.read_text())
            seconds[workers].append(run["seconds"])
        busy = run["busy_seconds"]
        shares.append(min(busy) / sum(busy))

    bench.report.note(f"{SHARDS} shards with {sum(p.stat().st_size for p in paths) / 1e6:,.0f} MB.")
    bench.report.jobs(bench.jobs)
    rows = [[str(workers), number(statistics.median(times))] for workers, times in seconds.items()]
    bench.report.table(["Workers", "Seconds for the run alone"], rows)
    bench.report.targets(
        Target("The smaller share of two workers", "", min(shares), 0.3, at_least=1)
    )
