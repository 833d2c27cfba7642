"""What `--weights` costs and saves: the tables of docs/weights.md.

    python benchmarks/weights.py ZOO [--only GLOB]... [--runs N]

Each model gets the default passes, then each type of weights. The error is the one that
verification holds to the budget. Times are medians in ONNX Runtime at its default optimisation
level, on one thread, counted in CPU seconds, with the types taking turns.
"""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple, get_args

from zooport.isolation import NO_TELEMETRY
from zooport.options import ModelOptions, Weights
from zooport.passes.onnx import default, weights
from zooport.verify import Verdict, VerifyContext
from zooport.verify.onnx import OnnxVerifier
from zooport.verify.onnx.inputs import candidates
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.graph.clone import clone

TYPES: tuple[Weights, ...] = get_args(Weights)


class Result(NamedTuple):
    """The cells of one model and type, one for each table."""

    size: str
    error: str
    time: str


def session(path: Path) -> Any:
    os.environ.update(NO_TELEMETRY)
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def median_seconds(paths: dict[str, Path], inputs: dict[str, Any], runs: int) -> dict[str, float]:
    sessions = {kind: session(path) for kind, path in paths.items()}
    times: dict[str, list[float]] = {kind: [] for kind in paths}
    for _ in range(runs + 1):
        for kind, model in sessions.items():
            start = time.process_time()
            model.run(None, inputs)
            times[kind].append(time.process_time() - start)
    return {kind: statistics.median(seconds[1:]) for kind, seconds in times.items()}


def error_of(verdict: Verdict) -> str:
    if verdict.outcome != "passed":
        return "chaotic" if "chaotic" in verdict.reason else verdict.reason
    return "other shape" if verdict.detail else f"{verdict.max_error:.2g}"


def measure(source: Path, scratch: Path, runs: int) -> tuple[Result, list[Result]]:
    """Return the figures for the model with its own weights, and for each type."""
    context = VerifyContext(
        lambda: read_net(source), lambda: source, ModelOptions(), scratch, 8 << 30, 600
    )
    verifier, exact = OnnxVerifier(context), read_net(source)
    size = sum(file.stat().st_size for file in source.parent.glob(f"{source.name}*"))
    default.PASSES.apply(exact)
    paths = {"exact": write_net(clone(exact), scratch / "exact.onnx")[0]}
    results = {}
    for kind in TYPES:
        net = clone(exact)
        try:
            changed = weights.PASSES.apply(net, ModelOptions(weights=kind)).changed
        except ModelError:
            results[kind] = Result("refused", "-", "-")
            continue
        if changed:
            files = write_net(net, scratch / f"{kind}.onnx")
            share = sum(file.stat().st_size for file in files) / size
            verdict = verifier.measure(read_net(files[0]))
            results[kind] = Result(f"{share:.3f}", error_of(verdict), "-")
            if verdict.outcome != "mismatch":
                paths[kind] = files[0]

    inputs = candidates(exact, ModelOptions())[-1][0].make()
    seconds = median_seconds(paths, inputs, runs)
    for kind in paths.keys() & results.keys():
        results[kind] = results[kind]._replace(time=f"{seconds[kind] / seconds['exact']:.2f}")
    own = Result(f"{size / 1e6:.0f}", "", f"{seconds['exact'] * 1000:.0f}")
    return own, [results.get(kind, Result("-", "-", "-")) for kind in TYPES]


def print_table(title: str, head: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}:\n")
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("zoo", type=Path, help="a folder of .onnx files")
    parser.add_argument("--only", action="append", metavar="GLOB", help="the models to measure")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each model and type")
    args = parser.parse_args()

    sources = {path for glob in args.only or ["*"] for path in args.zoo.glob(f"{glob}.onnx")}
    sizes, errors, times = [], [], []
    for source in sorted(sources):
        with tempfile.TemporaryDirectory() as scratch:
            own, results = measure(source, Path(scratch), args.runs)
        sizes.append([source.stem, own.size, *(result.size for result in results)])
        errors.append([source.stem, *(result.error for result in results)])
        times.append([source.stem, own.time, *(result.time for result in results)])
    print_table("size", ["Model", "Source, MB", *TYPES], sizes)
    print_table("error", ["Model", *TYPES], errors)
    print_table("time", ["Model", "Own weights, ms", *TYPES], times)


if __name__ == "__main__":
    main()
