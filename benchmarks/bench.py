"""A suite gets the settings, the zoo, a scratch folder and a fair way to time jobs from here."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from benchmarks import files
from benchmarks.measure import Command, JobError, Usage, measure, median, zooport
from benchmarks.report import Report
from benchmarks.zoo import Zoo

WORKERS = 2  # the targets are stated for two


class Bench:
    def __init__(self, settings: Namespace, scratch: Path) -> None:
        self.settings = settings
        self.shared = scratch  # lasts for the whole run
        self.scratch = scratch / "suite"  # is emptied after each suite
        self.report = Report()
        self.runs: dict[str, list[Usage]] = {}  # of the current suite

    @property
    def jobs(self) -> dict[str, Usage]:
        return {name: median(usages) for name, usages in self.runs.items()}

    @cached_property
    def zoo(self) -> Zoo:
        zoo = Zoo.read(self.settings.zoo, self.settings.only)
        return zoo.smallest(zoo.size * self.settings.scale)

    def scaled(self, count: int) -> int:
        return max(1, round(count * float(self.settings.scale)))

    def time(
        self,
        name: str,
        command: Command,
        reads: Sequence[Path] = (),
        writes: Path | None = None,
        reset: Callable[[], object] = lambda: None,
        runs: int | None = None,
    ) -> Usage:
        """Time the command, and return the medians of all runs under `name`. Its output stays."""
        usages = self.runs.setdefault(name, [])
        for _ in range(runs or self.settings.repeat):
            if writes:
                files.remove(writes)
            reset()
            os.sync()
            files.warm(reads)
            usages.append(measure(command, self.scratch))
        print(f"  {name}:", *(f"{usage.wall:.2f} s" for usage in usages), file=sys.stderr)
        return self.jobs[name]

    def wants(self, name: str, is_peer: bool = False) -> bool:
        """Return whether to run a job that no other depends on."""
        skipped = any(fnmatch(name, glob) for glob in self.settings.skip)
        return not skipped and not (is_peer and self.settings.no_peers)

    def by_release(self, command: Command) -> Command:
        """Return one of zooport's commands as the earlier release of `--release` would run it."""
        return [self.settings.release, *command[1:]]

    def wall(self, name: str) -> float | None:
        return self.jobs[name].wall if name in self.jobs else None

    def time_quiet_night(self, name: str, command: Command, store: Path) -> Usage:
        before = versions_in(store)
        usage = self.time(name, command)
        if versions_in(store) != before:
            raise JobError(f"{name}: the night wrote versions, so it was not quiet")
        return usage


def convert(
    source: object,
    store: object,
    *flags: object,
    verify: str = "off",
    workers: int | None = WORKERS,
) -> Command:
    """Return the command that converts. With `workers=None`, zooport chooses."""
    chosen = [f"--workers={workers}"] if workers else []
    return zooport("convert", source, store, f"--verify={verify}", *chosen, *flags)


def versions_in(store: Path) -> int:
    return len(files.files_in(store / "models"))


def require_versions(store: Path, count: int) -> None:
    if (found := versions_in(store)) != count:
        raise JobError(f"the store has {found} versions, not {count}")
