"""The main job: convert the zoo, leave it for a night, export it and migrate it."""

from __future__ import annotations

import shutil
from pathlib import Path

from benchmarks import files, measure
from benchmarks.bench import WORKERS, Bench, convert, require_versions
from benchmarks.measure import job, zooport
from benchmarks.report import Target, number

LIMIT, FLUSHED_LIMIT = "The limit", "The limit, with fsync"
OPTIMISER = "ONNX Runtime's optimiser alone"
SCRIPTED, SCRIPTED_ONNXSIM = "Scripted, with ONNX Runtime", "Scripted, with onnxsim"
ONE_WORKER, VERIFIED = "convert, 1 worker", "convert --verify auto"
RELEASE, RELEASE_VERIFIED = "The release's convert", "The release's convert --verify auto"
QUIET, RELEASE_QUIET = "convert, nothing changed", "The release's convert, nothing changed"
MIGRATE = "migrate --target onnx=21"


def time_conversions(bench: Bench, store: Path) -> None:
    """Time the jobs in turns, since a shared machine's speed drifts. `convert` leaves `store`."""
    zoo = bench.zoo
    limit = job("limit", store, *zoo.files, f"--threads={WORKERS}")
    script = [zoo.root, store, *zoo.names, f"--workers={WORKERS}"]
    peers = {
        SCRIPTED_ONNXSIM: job("scripted", "onnxsim", *script),
        SCRIPTED: job("scripted", "onnxruntime", *script),
        OPTIMISER: job("scripted", "onnxruntime", *script, "--onnx-only"),
    }
    others = {
        VERIFIED: convert(zoo.root, store, *zoo.selection, verify="auto"),
        ONE_WORKER: convert(zoo.root, store, *zoo.selection, workers=1),
        **peers,
        LIMIT: limit,
        FLUSHED_LIMIT: [*limit, "--fsync"],
    }
    if bench.settings.release:
        others[RELEASE_VERIFIED] = bench.by_release(others[VERIFIED])
        others[RELEASE] = bench.by_release(convert(zoo.root, store, *zoo.selection))
    jobs = {name: others[name] for name in others if bench.wants(name, is_peer=name in peers)}
    jobs["convert"] = convert(zoo.root, store, *zoo.selection)
    written = {}
    for _ in range(bench.settings.repeat):
        for name, command in jobs.items():
            bench.time(name, command, zoo.files, store, runs=1)
            written[name] = f"{name}: {files.size_of(store) / zoo.size:.3f}"
        jobs.pop(SCRIPTED_ONNXSIM, None)  # it takes minutes
    bench.report.note(f"Bytes written for each of the source. {'; '.join(written.values())}.")


def run(bench: Bench) -> None:
    zoo, store, out = bench.zoo, bench.scratch / "store", bench.scratch / "out"
    bench.report.note(f"{zoo}. {WORKERS} workers and `--verify off`, unless stated.")
    time_conversions(bench, store)
    require_versions(store, len(zoo.models))
    cold, stored = bench.jobs["convert"], files.size_of(store)
    command = convert(zoo.root, store, *zoo.selection)
    nights = {QUIET: (command, store)}
    if bench.settings.release:
        nights[RELEASE_QUIET] = (bench.by_release(convert(zoo.root, out, *zoo.selection)), out)
        measure.run(nights[RELEASE_QUIET][0])
    for _ in range(3):
        for name, night in nights.items():
            bench.time_quiet_night(name, *night)
    quiet = bench.jobs[QUIET]

    workers, sources = f"--workers={WORKERS}", [zoo.root] if zoo.is_whole else zoo.files
    flushing = ["sh", "-c", 'cp -r "$@" && sync', "sh", *sources, out]
    flushed_copy = bench.time("cp -r, then sync", flushing, sources, out, out.mkdir)
    for _ in range(3 * bench.settings.repeat):  # these are short, and vary the most
        export = bench.time("export", zooport("export", store, out, workers), [store], out, runs=1)
        copy = bench.time("cp -r", ["cp", "-r", *sources, out], sources, out, out.mkdir, runs=1)

    added = None
    if bench.wants(MIGRATE):
        migrate = zooport("migrate", out, "--target=onnx=21", "--verify=off", workers)
        bench.time(MIGRATE, migrate, [out], out, lambda: shutil.copytree(store, out))
        added = (files.size_of(out) - stored) / 1e6

    wall = bench.wall
    bench.report.jobs(bench.jobs)
    if alone := wall(ONE_WORKER):
        bench.report.note(f"Two workers are {number(alone / cold.wall)} times as fast as one.")
    bench.report.targets(
        Target("convert, against the scripted job", "s", cold.wall, wall(SCRIPTED), 1 / 5),
        Target("convert, against the optimiser alone", "s", cold.wall, wall(OPTIMISER)),
        Target("convert, against the limit (an aim)", "s", cold.wall, wall(LIMIT), 1.5),
        Target("The same, with fsync", "s", cold.wall, wall(FLUSHED_LIMIT), 1.5),
        Target("--verify auto, against the scripted job", "s", wall(VERIFIED), wall(SCRIPTED)),
        Target("convert, against the release", "s", cold.wall, wall(RELEASE), 1.1),
        Target("The same, verified", "s", wall(VERIFIED), wall(RELEASE_VERIFIED), 1.1),
        Target("A quiet night, against the release", "s", quiet.wall, wall(RELEASE_QUIET)),
        Target("Stored bytes, against the source", "MB", stored / 1e6, zoo.size / 1e6, 0.7),
        Target("Largest process of convert", "MB", cold.peak / 1e6, 300),
        Target("Largest process of export", "MB", export.peak / 1e6, 300),
        Target("A quiet night", "s", quiet.wall, 1.5),
        Target("export, against cp -r", "s", export.wall, copy.wall, 2),
        Target("The same, with sync", "s", export.wall, flushed_copy.wall, 2),
        Target("Bytes that migrate adds, against the store", "MB", added, stored / 1e6, 0.02),
    )
