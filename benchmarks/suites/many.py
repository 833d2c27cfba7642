"""Thousands of small models: the cost of each, and of a night on which none has changed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from benchmarks import generate, measure
from benchmarks.bench import Bench, convert, require_versions
from benchmarks.report import Target, number
from zooport_codecs.document.header import read_header, write_header
from zooport_codecs.storage import Location
from zooport_codecs.store import Store, Version

MODELS = 1_000
VERSIONS = 3
RELEASE = "The release's convert, of the larger number"
LINEAR = 12  # ten times the work may take this many times as long


def add_history(store: Path) -> None:
    """Repeat each model's document as later versions, which is cheaper than more conversions."""
    for version in Store.open(Location.of(store)).current().values():
        data = (store / version.key).read_bytes()
        header, _, body_start = read_header(data)
        for _ in range(VERSIONS - 1):
            text, checksum = write_header(replace(header, parent=version.id))
            version = Version.after(version.model, version, "convert", checksum)
            (store / version.key).write_bytes(text + data[body_start:])


def run(bench: Bench) -> None:
    source, store = bench.scratch / "source", bench.scratch / "store"
    few, many = bench.scaled(MODELS), 10 * bench.scaled(MODELS)
    command, usages = convert(source, store), {}
    for count in (few, many):
        paths = generate.small_models(source, count)
        for _ in range(bench.settings.repeat):
            if bench.settings.release and count == many:
                bench.time(RELEASE, bench.by_release(command), paths, store, runs=1)
            usages[count] = bench.time(f"convert, {count:,} models", command, paths, store, runs=1)
        require_versions(store, count)

    add_history(store)
    measure.run(command)  # this night learns of the new versions
    require_versions(store, VERSIONS * many)
    name = f"convert, {many:,} models of {VERSIONS} versions, nothing changed"
    quiet = bench.time_quiet_night(name, command, store)

    size = paths[0].stat().st_size
    bench.report.note(
        f"Each model is a convolutional net of {size / 1e3:.0f} kB, unlike any other."
    )
    bench.report.jobs(bench.jobs)
    small, large = usages.values()
    costs = {f"{count:,}": (count, usage.cpu, usage.driver_cpu) for count, usage in usages.items()}
    more = (many - few, large.cpu - small.cpu, large.driver_cpu - small.driver_cpu)
    bench.report.table(
        ["Models", "CPU ms a model", "Of which the driver and the scheduler"],
        (
            [label, number(1e3 * cpu / count), number(1e3 * driver / count)]
            for label, (count, cpu, driver) in (costs | {"Each further one": more}).items()
        ),
    )
    bench.report.targets(
        Target("Models a second", "", many / large.wall, 100, at_least=1),
        Target("Time, against the release", "s", large.wall, bench.wall(RELEASE), 1 / 0.8),
        Target("The driver's memory", "MB", large.driver_peak / 1e6, 500),
        Target(f"{many:,} models, against {few:,}", "s", large.wall, small.wall, LINEAR),
        Target("A quiet night", "s", quiet.wall, 5),
    )
