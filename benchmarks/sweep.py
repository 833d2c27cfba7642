"""Convert a folder of ONNX models in three ways, and list what goes wrong.

Run it as `make sweep DIR=folder`. The exports are judged by ONNX Runtime and ONNX's checker, and
not by zooport's own verification, so that the sweep also finds what verification misses.
"""

from __future__ import annotations

import argparse
import glob
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import zooport
from benchmarks.jobs.observe import (
    LEVELS,
    Feed,
    Observation,
    agree,
    make_feeds,
    observe,
    tolerance_for,
)
from zooport.isolation import CrashError, Sandbox
from zooport.results import ModelResult

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "opset 23": {"target": {"onnx": 23}},
    "kernels": {"passes": "kernels"},
}
KINDS = ("refused", "differs", "stops loading", "loses a rule")
SECONDS = 60
EXPORT_SECONDS = 5 * SECONDS  # so that an export as slow as its source is not blamed for it
MEMORY_BYTES = 2 << 30


class Finding(NamedTuple):
    kind: str
    detail: str


class Source(NamedTuple):
    path: Path
    feeds: list[Feed]
    observed: Observation


class Variant(NamedTuple):
    results: dict[str, ModelResult]
    exports: Path


def convert(folder: Path, names: list[str], options: dict[str, Any], work: Path) -> Variant:
    """Convert and export the models, on one core."""
    store, exports = work / "store", work / "exports"
    include = [glob.escape(name) for name in names] or ["*.onnx"]
    run = zooport.convert(folder, store, include=include, workers=1, timeout=SECONDS, **options)
    if len(run.failed) < len(run.models):
        zooport.export(store, exports, workers=1)
    return Variant({model.name: model for model in run.models}, exports)


def read_source(sandbox: Sandbox, path: Path) -> Source | None:
    """Return what the source does, or None if ONNX Runtime does not load it."""
    try:
        feeds = sandbox.call(make_feeds, path, timeout=SECONDS)
    except CrashError:
        return None
    # A source that crashes on made-up inputs can still be loaded, and so must its results.
    for tried in (feeds, feeds[:1], []):
        try:
            observed = sandbox.call(observe, path, tried, timeout=SECONDS, memory=MEMORY_BYTES)
        except CrashError:
            continue
        return None if observed.load_errors["off"] else Source(path, tried, observed)
    return None


def judge(sandbox: Sandbox, source: Source, result: ModelResult, export: Path) -> Iterator[Finding]:
    """Yield what is wrong with one conversion."""
    if result.status == "failed":
        yield Finding("refused", result.error or "")
        return
    for rule, reason in result.dropped_rules.items():
        yield Finding("loses a rule", f"{rule}: {reason}")
    if not export.exists():
        yield Finding("refused", "it cannot be exported")
    elif export.read_bytes() != source.path.read_bytes():
        try:
            seen = sandbox.call(
                observe, export, source.feeds, timeout=EXPORT_SECONDS, memory=MEMORY_BYTES
            )
        except CrashError as error:
            yield Finding("differs", f"the runtime {error}")
            return
        if finding := compare(source.observed, seen, source.feeds):
            yield finding


def compare(source: Observation, result: Observation, feeds: list[Feed]) -> Finding | None:
    """Return the first way in which `result` does worse than `source`."""
    levels = [level for level in LEVELS if not source.load_errors[level]]
    for level in levels:
        if error := result.load_errors[level]:
            return Finding("stops loading", f"optimisations {level}: {error}")
    if result.checker_error and not source.checker_error:
        return Finding("stops loading", f"the checker: {result.checker_error}")
    for level in levels:
        runs = zip(source.runs["off"], source.runs[level], result.runs[level], strict=True)
        for number, (expected, own, actual) in enumerate(runs):
            if isinstance(expected, str) or not agree(expected, own):
                continue  # the source fails, is random, or disagrees with itself at this level
            if not agree(expected, actual, tolerance_for(feeds[number])):
                detail = actual if isinstance(actual, str) else "the outputs differ"
                return Finding("differs", f"optimisations {level}, input {number}: {detail}")
    return None


def sweep(folder: Path, names: list[str], work: Path) -> Counter[tuple[str, str]]:
    """Print each finding and the totals. Return how many models there are by variant and kind."""
    variants = {
        label: convert(folder, names, options, work / label) for label, options in VARIANTS.items()
    }
    names = names or sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.onnx"))
    totals: Counter[tuple[str, str]] = Counter()
    sandbox, loaded = Sandbox(), 0
    try:
        for name in names:
            source = read_source(sandbox, folder / name)
            if source is None:
                continue
            loaded += 1
            for label, variant in variants.items():
                missing = ModelResult(name, "onnx", "failed", "it was not taken for a model")
                result = variant.results.get(name, missing)
                findings = list(judge(sandbox, source, result, variant.exports / name))
                totals.update({(label, finding.kind) for finding in findings})
                for kind, detail in findings:
                    print(name, label, kind, ascii(detail)[1:-1], sep="\t", flush=True)
    finally:
        sandbox.close()
    print(f"\n{len(names)} models, of which ONNX Runtime loads {loaded}", file=sys.stderr)
    for label in VARIANTS:
        counts = ", ".join(f"{kind} {totals[label, kind]}" for kind in KINDS)
        print(f"{label}: {counts}", file=sys.stderr)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models, by their paths in the folder")
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    logging.getLogger("zooport").setLevel(logging.ERROR)  # its warnings come again as findings
    with tempfile.TemporaryDirectory(prefix="zooport-sweep-") as work:
        totals = sweep(arguments.folder, arguments.names, Path(work))
    sys.exit(1 if totals else 0)


if __name__ == "__main__":
    main()
