"""Run a model and its optimised forms in ONNX Runtime, and print how they compare, as JSON."""

from __future__ import annotations

import argparse
import json
import math
import random
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from zooport.options import InputSpec, ModelOptions
from zooport.verify.onnx.inputs import candidates
from zooport_codecs.formats import read_net

MIN_ROUNDS = 8  # fewer give no 95% interval for a median worth the name
ENOUGH_ROUNDS = 20
PRECISION = 0.015  # timing ends early once every interval is within this of its median
TOLERANCES = {"float16": 1e-2, "float32": 1e-3, "float64": 1e-6}  # of the largest magnitude


def load(path: Path, is_optimised: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # an idle session's pool would spin during the other's turn
    options.log_severity_level = 4
    if not is_optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def accepted_inputs(path: Path, session: Any, described: dict[str, Any]) -> dict[str, Any]:
    specs = {name: InputSpec(**spec) for name, spec in described.get("inputs", {}).items()}
    options = ModelOptions(verify_dims=described.get("dims", {}), verify_inputs=specs)
    *tries, last = candidates(read_net(path), options)[0]
    for feed in tries:
        try:
            session.run(None, inputs := feed.make())
        except Exception:  # the runtime's errors have no narrower base
            continue
        return inputs
    return last.make()


def agree(expected: Any, found: Any) -> bool:
    if isinstance(expected, list):
        return len(expected) == len(found) and all(map(agree, expected, found))
    expected, found = np.asarray(expected), np.asarray(found)
    if expected.shape != found.shape or expected.dtype.name not in TOLERANCES:
        return np.array_equal(expected, found)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(found, expected, 0, TOLERANCES[expected.dtype.name] * largest, True)


def interval(ratios: list[float]) -> tuple[float, float, float]:
    """Return the median, between the order statistics that enclose it 95 times in 100."""
    ratios, count = sorted(ratios), len(ratios)
    outside = max(0, math.floor((count - 1.96 * math.sqrt(count)) / 2) - 1)
    return ratios[outside], statistics.median(ratios), ratios[-1 - outside]


def race(sessions: list[Any], inputs: dict[str, Any], seconds: float) -> list[dict[str, Any]]:
    """Time each session against the first. They take turns, in a new order each round."""
    times: list[list[float]] = [[] for _ in sessions]
    deadline, shuffler = time.monotonic() + seconds, random.Random(0)
    while True:
        for index in shuffler.sample(range(len(sessions)), len(sessions)):
            start = time.perf_counter()
            sessions[index].run(None, inputs)
            times[index].append(time.perf_counter() - start)
        ratios = [interval([a / b for a, b in zip(own, times[0], strict=True)]) for own in times]
        rounds = len(times[0])
        is_precise = all(max(mid - low, high - mid) < PRECISION for low, mid, high in ratios)
        is_late = time.monotonic() > deadline
        if (is_precise and rounds >= ENOUGH_ROUNDS) or (is_late and rounds >= MIN_ROUNDS):
            return [
                {"seconds": statistics.median(own), "ratio": ratio, "rounds": rounds}
                for own, ratio in zip(times, ratios, strict=True)
            ]


def compare(paths: list[Path], described: dict[str, Any], seconds: float) -> list[dict[str, Any]]:
    """Compare and time the models. With no seconds, only compare them, without optimisations."""
    results: list[dict[str, Any]] = []
    source = load(paths[0], is_optimised=bool(seconds))
    inputs = accepted_inputs(paths[0], source, described)
    expected = source.run(None, inputs)
    is_steady = not described.get("chaotic") and agree(expected, source.run(None, inputs))
    results.append({"outcome": "match"})
    running = {0: source}
    for index, path in enumerate(paths[1:], 1):
        try:
            session = load(path, is_optimised=bool(seconds))
            outputs = session.run(None, inputs)
        except Exception:  # as above
            results.append({"outcome": "fails"})
            continue
        otherwise = "differs" if is_steady else "inconclusive"
        results.append({"outcome": "match" if agree(expected, outputs) else otherwise})
        if seconds:
            session.run(None, inputs)  # the second run still plans memory
            running[index] = session
    if seconds:
        for index, timing in zip(running, race([*running.values()], inputs, seconds), strict=True):
            results[index] |= timing
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="the source first")
    parser.add_argument("--inputs", type=json.loads, default={}, help="its entry in inputs.yaml")
    parser.add_argument("--seconds", type=float, default=0.0)
    given = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    print(json.dumps(compare(given.paths, given.inputs, given.seconds)))


if __name__ == "__main__":
    main()
