"""The zoo as zooport and the peers optimise it. Each form is made once in a run, untimed."""

from __future__ import annotations

import csv
import glob
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from benchmarks import files, measure
from benchmarks.bench import WORKERS, Bench, convert
from benchmarks.jobs.optimise import OPTIMISERS
from benchmarks.measure import JobError, job, zooport
from benchmarks.zoo import Model

DEFAULT, NEWER = "default", "opset 23"
ACCEPTED = ("match", "inconclusive")


class PeerResult(NamedTuple):
    nodes: int
    peer: str
    keeps_opset: bool
    path: Path | None = None


@cache
def exports(bench: Bench) -> dict[str, Path]:
    """Return the folders of zooport's results."""
    zoo, config = bench.zoo, bench.shared / "newer.yaml"
    # ONNX Runtime has no kernels for the random operators after opset 21.
    older = {glob.escape(m.name): {"target": {"onnx": 21}} for m in zoo.models if m.is_random}
    config.write_text(yaml.safe_dump({"target": {"onnx": 23}, "overrides": older}))
    return {DEFAULT: export(bench, DEFAULT), NEWER: export(bench, NEWER, f"--config={config}")}


def export(bench: Bench, label: str, *flags: str) -> Path:
    """Convert the zoo with `flags`, and return the folder that it is exported to."""
    zoo, store, folder = bench.zoo, bench.shared / "store", bench.shared / label
    measure.run(convert(zoo.root, store, *zoo.selection, *flags))
    measure.run(zooport("export", store, folder))
    files.remove(store)
    return folder


def compare(bench: Bench, model: Model, paths: list[Path], seconds: float = 0) -> list[Any]:
    """Return what `jobs.infer` finds for the source, and then for each of `paths`."""
    listing = bench.zoo.root / "inputs.yaml"
    described = yaml.safe_load(listing.read_text()) or {} if listing.exists() else {}
    inputs = f"--inputs={json.dumps(described.get(model.stem, {}))}"
    command = job("infer", model.files[0], *paths, inputs, f"--seconds={seconds}")
    return list(json.loads(measure.run(command)))


@cache
def peer_results(bench: Bench) -> dict[Model, list[PeerResult]]:
    """Return the results that are right, or could not be judged, the fewest nodes first."""
    results: dict[Model, list[PeerResult]] = {model: [] for model in bench.zoo.models}
    if bench.settings.peer_counts:
        with bench.settings.peer_counts.open(newline="") as stream:
            rows = list(csv.DictReader(stream))
        for model in results:
            results[model] += _recorded(model, rows)
    if bench.settings.run_peers:
        with ThreadPoolExecutor(WORKERS) as pool:
            runs = {model: pool.submit(_run_peers, bench, model) for model in results}
        for model, run in runs.items():
            results[model] += run.result()
    return {model: sorted(found, key=lambda r: r.nodes) for model, found in results.items()}


def _recorded(model: Model, rows: list[dict[str, str]]) -> list[PeerResult]:
    def is_accepted(row: dict[str, str]) -> bool:
        return any(name.startswith("outputs") and row[name] in ACCEPTED for name in row)

    try:
        return [
            PeerResult(
                int(row["nodes_after_excl_constant"]),
                row["peer"],
                row["opset_after"] == row["opset_before"],
            )
            for row in rows
            # Another export of a model of the same name is another model.
            if (row["model"], int(row["nodes_before_excl_constant"])) == (model.stem, model.nodes)
            and is_accepted(row)
        ]
    except (KeyError, ValueError) as error:
        raise JobError(f"--peer-counts lacks a column or has a bad number: {error}") from None


def _run_peers(bench: Bench, model: Model) -> list[PeerResult]:
    results = []
    for peer in OPTIMISERS:
        folder = bench.shared / "peers" / peer
        path = folder / model.name
        with suppress(JobError):  # a peer that fails has no result
            measure.run(job("optimise", peer, model.files[0], path))
            if compare(bench, model, [path])[1]["outcome"] in ACCEPTED:
                nodes = Model.read(folder, model.name).nodes
                results.append(PeerResult(nodes, peer, not peer.endswith("-23"), path))
    return results
