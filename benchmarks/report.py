"""The results: Markdown, printed as it comes, and the same as data."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.measure import Usage

_LIBRARIES = ("zooport", "onnx", "onnxruntime", "onnxsim", "onnxslim", "dask", "zarr", "numpy")


class Target(NamedTuple):
    """`measured` against `reference`. Their ratio must keep within the bound."""

    what: str
    unit: str
    measured: float | None  # None if the job was skipped
    reference: float | None
    at_most: float = 1.0
    at_least: float | None = None  # replaces `at_most`

    @property
    def ratio(self) -> float | None:
        if self.measured is None or self.reference is None:
            return None
        return self.measured / self.reference

    @property
    def result(self) -> str:
        if (ratio := self.ratio) is None:
            return "not measured"
        is_met = ratio <= self.at_most if self.at_least is None else ratio >= self.at_least
        return "met" if is_met else "missed"

    def row(self) -> list[str]:
        figures = [number(value, self.unit) for value in (self.measured, self.reference)]
        bound = f"≤ {self.at_most:g}" if self.at_least is None else f"≥ {self.at_least:g}"
        return [self.what, *figures, number(self.ratio), bound, self.result]


class Report:
    def __init__(self) -> None:
        self.suites: dict[str, dict[str, Any]] = {}
        self._suite: dict[str, Any] = {}

    def begin(self, suite: str) -> None:
        self._suite = self.suites[suite] = {"jobs": {}, "notes": [], "tables": [], "targets": []}
        print(f"### {suite}\n", flush=True)

    def note(self, text: str) -> None:
        self._suite["notes"].append(text)
        print(text, end="\n\n", flush=True)

    def table(self, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        rows = list(rows)
        self._suite["tables"].append([dict(zip(head, row, strict=True)) for row in rows])
        _print_table(head, rows)

    def jobs(self, usages: Mapping[str, Usage]) -> None:
        self._suite["jobs"] |= {name: usage._asdict() for name, usage in usages.items()}
        rows = [
            [
                *(name, number(usage.wall), ", ".join(map(number, usage.walls))),
                *(number(usage.cpu), number(usage.peak / 1e6)),
            ]
            for name, usage in usages.items()
        ]
        _print_table(["Job", "Wall s", "Each run", "CPU s", "Largest process, MB"], rows)

    def targets(self, *targets: Target) -> None:
        self._suite["targets"] += [
            target._asdict() | {"ratio": target.ratio, "result": target.result}
            for target in targets
        ]
        head = ["Target", "Measured", "Against", "Ratio", "Wanted", "Result"]
        _print_table(head, map(Target.row, targets))


def number(value: float | None, unit: str = "") -> str:
    if value is None:
        return "-"
    is_whole = abs(value) >= 100 or isinstance(value, int)
    return f"{value:{',.0f' if is_whole else '#.3g'}} {unit}".strip()


def cores() -> int:
    return len(os.sched_getaffinity(0))


def has_vnni() -> bool:
    return "vnni" in Path("/proc/cpuinfo").read_text()


def machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _LIBRARIES if name in installed)
    return (
        f"{cores()} cores of {found[1] if found else platform.machine()}, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, load {os.getloadavg()[0]:.1f} at the "
        f"start; Linux, Python {platform.python_version()}, {versions}."
    )


def _print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(cell.replace("|", r"\|") for cell in row), "|")
    print(flush=True)
