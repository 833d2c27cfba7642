"""Run a model and its lossy forms on samples, and print their errors and times as JSON.

They take turns on each sample, at batch 1 on one thread, and are timed in CPU seconds.
"""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.jobs.infer import load


def evaluate(paths: list[Path], samples: dict[str, Any]) -> list[dict[str, float]]:
    """Return the figures of each model's first output, against those of the first model."""
    sessions = [load(path, is_optimised=True) for path in paths]
    count = len(next(iter(samples.values())))
    outputs: list[list[Any]] = [[] for _ in sessions]
    seconds = np.zeros((len(sessions), count))
    for index in range(count):
        inputs = {name: array[index : index + 1] for name, array in samples.items()}
        for place, session in enumerate(sessions):
            start = time.process_time()
            outputs[place].append(session.run(None, inputs)[0])
            seconds[place, index] = time.process_time() - start

    results = [np.concatenate(own).astype(np.float64) for own in outputs]
    mask = samples.get("attention_mask")
    if mask is not None and results[0].shape[:-1] == mask.shape:
        results = [result[mask > 0] for result in results]  # nobody reads the padding
    want = results[0]
    return [
        {
            "time": float(np.median(own / seconds[0])),
            "error": float(np.linalg.norm(got - want) / np.linalg.norm(want)),
            "agreement": float(np.mean(got.argmax(-1) == want.argmax(-1))),
        }
        for got, own in zip(results, seconds, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("paths", type=Path, nargs="+", help="the source first")
    given = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    print(json.dumps(evaluate(given.paths, dict(np.load(given.samples)))))


if __name__ == "__main__":
    main()
