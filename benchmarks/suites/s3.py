"""A store on S3, where each request takes a while."""

from __future__ import annotations

import json
import math
import shutil
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks import generate
from benchmarks.bench import WORKERS, Bench, convert
from benchmarks.delay import Proxy, delayed
from benchmarks.jobs.read import read
from benchmarks.measure import Command, JobError, job, zooport
from benchmarks.measure import run as run_command
from benchmarks.report import Target, number
from benchmarks.zoo import Zoo
from tests.support.round_trips import round_trips
from tests.support.servers import Server, seaweedfs

DELAY_SECONDS = 0.02
SMALL_MODELS = 100
PAGE = 1000  # objects in one answer to a listing
SCRIPTED = "Scripted, with ONNX Runtime"
MOST_ROUND_TRIPS = 12  # for the zoo's mean model
MOST_READING_MB = 300
READERS = {
    "save": "save() or session()",
    "export": "export of one model",
    "bulk": "weights.numpy()",
    "ranges": "One file, by ranges",
}


class StoreUrl:
    """Moves on for each cold run, since SeaweedFS keeps listing the folders of deleted objects."""

    def __init__(self, bucket: str) -> None:
        self.bucket, self.number = bucket, 0

    def __str__(self) -> str:
        return f"{self.bucket}/store-{self.number}"


class Remote:
    """Times jobs on S3 and keeps count of their requests."""

    def __init__(self, bench: Bench, proxy: Proxy, server: Server) -> None:
        self.bench, self.proxy, self.direct = bench, proxy, server.filesystem()
        bucket = server.new_bucket()
        self.direct.pipe_file(f"{bucket}/ready", bytes(1 << 20))  # allots the bucket's volumes
        self.source, self.store = f"{bucket}/source", StoreUrl(bucket)
        self.options = replace(server, port=proxy.server_address[1]).options
        self.requests: dict[str, tuple[int, Counter[str]]] = {}

    def flags(self, role: str) -> list[str]:
        return [f"--{role}-option={key}={value}" for key, value in self.options.items()]

    def time(
        self,
        name: str,
        command: Command,
        models: int,
        reads: Sequence[Path] = (),
        writes: Path | None = None,
        is_cold: bool = False,
    ) -> int:
        """Time the command, and return the number of requests in its last run."""

        def reset() -> None:
            if is_cold:
                self.store.number += 1
            self.proxy.take_counts()

        self.bench.time(name, command, reads, writes, reset)
        self.requests[name] = (models, self.proxy.take_counts())
        return self.requests[name][1].total()

    def rows(self) -> list[list[str]]:
        return [
            [
                *(name, number(counts.total()), number(counts.total() / models)),
                ", ".join(f"{count:,} {method}" for method, count in counts.most_common()),
            ]
            for name, (models, counts) in self.requests.items()
        ]


def count_round_trips(bench: Bench) -> list[Target]:
    """Count the serial round trips that reading each model takes, from a store's opening on."""
    zoo, store = bench.zoo, bench.scratch / "gated"
    run_command(convert(zoo.root, store, *zoo.selection))
    rows, targets = [], []
    for reader, title in READERS.items():
        url = f"gated://{zoo.root.resolve() if reader == 'ranges' else store}"
        models = []
        for name in zoo.names:
            with round_trips() as rounds:
                read(reader, url, name, {})
            models.append(rounds)
        mean = statistics.fmean(map(len, models))
        figures = (statistics.fmean(map(sum, models)), max(map(max, models)), mean)
        rows.append([title, *map(number, figures), number(mean * DELAY_SECONDS, "s")])
        if reader != "ranges":
            targets.append(Target(f"Round trips of {title}", "", mean, MOST_ROUND_TRIPS))
    shutil.rmtree(store)
    bench.report.note(f"Reading the mean model of {zoo}. These counts need no server.")
    bench.report.table(["Reader", "Requests", "Most in flight", "Round trips", "Waiting"], rows)
    return targets


def time_reading(bench: Bench, remote: Remote, zoo: Zoo) -> Target:
    """Time reading the models one by one from the store that `time_zoo` has filled."""
    files = f"{remote.source}-files"
    for name in zoo.names:
        remote.direct.put_file(str(zoo.root / name), f"{files}/{name}")
    for reader in ("save", "bulk", "ranges"):
        url, options = str(remote.store), remote.options
        if reader == "ranges":  # set up as zooport's own client is
            url = files
            options = options | {
                "max_concurrency": 1,
                "config_kwargs": {"max_pool_connections": 64},
            }
        command = job("read", reader, url, *zoo.names, f"--storage={json.dumps(options)}")
        remote.time(READERS[reader], command, len(zoo.models))
    peak = bench.jobs[READERS["save"]].peak / 1e6
    return Target("Memory of save()", "MB", peak, MOST_READING_MB)


def time_zoo(bench: Bench, remote: Remote, zoo: Zoo) -> Target:
    models, workers, out = len(zoo.models), f"--workers={WORKERS}", bench.scratch / "out"
    bench.report.note(
        f"{zoo} ({', '.join(zoo.names)}), from the local disk. The small models are read from S3. "
        f"Each request is delayed by {DELAY_SECONDS * 1e3:g} ms."
    )
    if bench.wants(SCRIPTED, is_peer=True):
        storage = f"--storage={json.dumps(remote.options)}"
        script = job(
            "scripted", "onnxruntime", zoo.root, remote.store, *zoo.names, workers, storage
        )
        remote.time(SCRIPTED, script, models, zoo.files, is_cold=True)
    command = convert(zoo.root, remote.store, *zoo.selection, *remote.flags("store"))
    remote.time("convert", command, models, zoo.files, is_cold=True)
    remote.time("convert, nothing changed", command, models)
    export = zooport("export", remote.store, out, workers, *remote.flags("store"))
    remote.time("export", export, models, writes=out)
    ours, theirs = bench.wall("convert"), bench.wall(SCRIPTED)
    return Target("convert, against the scripted job", "s", ours, theirs, 1 / 5)


def time_small_models(bench: Bench, remote: Remote) -> Target:
    """Time small models. A quiet night may make more requests only for more pages of listings."""
    command = convert(remote.source, remote.store, *remote.flags("source"), *remote.flags("store"))
    many, quiet = 1 + bench.scaled(SMALL_MODELS - 1), []
    for count in (1, many):
        paths = generate.small_models(bench.scratch / "small", count)
        remote.direct.pipe({f"{remote.source}/{path.name}": path.read_bytes() for path in paths})
        label = f"convert, {count} small model{'s' * (count > 1)}"
        remote.time(label, command, count, is_cold=True)
        quiet.append(remote.time(f"{label}, nothing changed", command, count))
        if len(remote.direct.find(f"{remote.store}/models")) != count:
            raise JobError(f"{label}: the store does not have one version of each")
    allowed = quiet[0] + 2 * (math.ceil(many / PAGE) - 1)
    return Target(f"Requests of a quiet night: {many} models, against one", "", quiet[1], allowed)


def run(bench: Bench) -> None:
    targets = count_round_trips(bench)
    if shutil.which(bench.settings.weed) is None:
        bench.report.note("Not measured: SeaweedFS was not found. Name its program with `--weed`.")
        bench.report.targets(*targets)
        return
    with (
        seaweedfs(bench.settings.weed, bench.scratch) as server,
        delayed(server.port, DELAY_SECONDS) as proxy,
    ):
        remote = Remote(bench, proxy, server)
        zoo = bench.zoo.smallest(bench.settings.s3_mb * 1e6)
        targets.append(time_zoo(bench, remote, zoo))
        targets.append(time_reading(bench, remote, zoo))
        targets.append(time_small_models(bench, remote))
    bench.report.jobs(bench.jobs)
    bench.report.table(["Job", "Requests", "For each model", "By method"], remote.rows())
    bench.report.targets(*targets)
