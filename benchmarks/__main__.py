"""Measure zooport against its targets, and print Markdown tables."""

from __future__ import annotations

import argparse
import json
import sys
import sysconfig
import tempfile
import time
from importlib import import_module
from pathlib import Path

from benchmarks import files
from benchmarks.bench import Bench
from benchmarks.measure import JobError
from benchmarks.report import machine
from benchmarks.zoo import model_names

SUITES = (
    "startup",
    "zoo",
    "many",
    "deep",
    "large",
    "spread",
    "s3",
    "ranged",
    "nodes",
    "inference",
    "quantize",
    "translate",
)


def absolute(text: str) -> Path:
    return Path(text).absolute()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("zoo", type=absolute, metavar="ZOO", help="a folder of ONNX models")
    add("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; all by default")
    add("--repeat", type=int, default=3, metavar="N", help="report the medians of N runs")
    add("--scale", type=float, default=1.0, help="shrink every input, to try the suites out")
    add("--only", action="append", default=[], metavar="GLOB", help="use these models of the zoo")
    add("--no-peers", action="store_true", help="do not time the scripted jobs and the optimiser")
    add("--skip", action="append", default=[], metavar="GLOB", help="optional jobs to leave out")
    add("--release", type=absolute, metavar="PROGRAM", help="an earlier zooport, to run beside")
    add("--peer-counts", type=absolute, metavar="CSV", help="the peers' node counts")
    add("--run-peers", action="store_true", help="run the peers for node counts and inference")
    add("--inference-seconds", type=float, default=6.0, metavar="S", help="for each model")
    add("--samples", type=absolute, metavar="FOLDER", help="real inputs for the quantize suite")
    add("--nets", type=absolute, action="append", metavar="FOLDER", help="nets to translate")
    add("--net-sizes", type=absolute, metavar="CONFIG", help="fixes their sizes for TFLite")
    add("--peer-translations", type=absolute, metavar="CSV", help="the peers' results on them")
    add("--s3-mb", type=float, default=110.0, metavar="MB", help="how much of the zoo goes to S3")
    add("--weed", default="weed", metavar="PROGRAM", help="SeaweedFS, if it is not on PATH")
    add("--scratch", type=absolute, metavar="FOLDER", help="a folder on the disk to measure")
    add("--json", type=absolute, metavar="FILE", help="also write the results here")
    settings = parser.parse_intermixed_args()
    if unknown := set(settings.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(sorted(unknown))}; there are {', '.join(SUITES)}")
    if settings.repeat < 1 or settings.scale <= 0:
        parser.error("--repeat and --scale must be positive")
    if not model_names(settings.zoo, settings.only):
        parser.error(f"no .onnx file is selected in {settings.zoo}")
    for file in (settings.peer_counts, settings.peer_translations, settings.net_sizes):
        if file and not file.is_file():
            parser.error(f"there is no file {file}")
    for folder in settings.nets or ():
        if not folder.is_dir():
            parser.error(f"there is no folder {folder}")
    return settings


def run_suite(name: str, bench: Bench) -> bool:
    """Run a suite, and return whether it ran to its end. A missed target is no failure."""
    start = time.monotonic()
    bench.report.begin(name)
    bench.runs.clear()
    bench.scratch.mkdir()
    try:
        import_module(f"benchmarks.suites.{name}").run(bench)
    except JobError as error:
        bench.report.note(f"The suite failed: {error}")
        return False
    finally:
        files.remove(bench.scratch)
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


def main() -> int:
    settings = parse()
    heading = f"{machine()} Runs of each job: {settings.repeat}."
    if settings.scale != 1 or settings.only:
        heading += " **The inputs are not at full size, for which the targets are stated.**"
    print(heading, end="\n\n")
    files.warm([Path(sysconfig.get_path("purelib"))])  # or the first job would read them from disk
    if settings.scratch:
        settings.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="zooport-bench-", dir=settings.scratch) as scratch:
        bench = Bench(settings, Path(scratch))
        finished = [run_suite(name, bench) for name in settings.suites or SUITES]
    if settings.json:
        results = {"machine": heading, "settings": vars(settings), "suites": bench.report.suites}
        settings.json.write_text(json.dumps(results, indent=1, default=str) + "\n")
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
