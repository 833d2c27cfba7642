"""`--to` in each direction that has a table of our own, beside the best peer's recorded results."""

from __future__ import annotations

import csv
import glob
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx

from benchmarks import files, measure
from benchmarks.bench import Bench, convert, require_versions
from benchmarks.measure import Command, job, zooport
from benchmarks.report import Target, number
from benchmarks.zoo import graphs_in

MAX_CPU_SHARE = 0.1
SOME_MODELS_FAILED = 3  # the exit status
SUFFIXES = {"onnx": ".onnx", "openvino": ".xml", "tflite": ".tflite"}


class Direction(NamedTuple):
    source: str
    target: str
    peer: str  # as the CSV names it
    may_add_transposes: bool = True

    def __str__(self) -> str:
        return f"{self.source} to {self.target}"


DIRECTIONS = (
    Direction("tflite", "onnx", "tf2onnx", may_add_transposes=False),
    Direction("openvino", "onnx", "openvino2onnx"),
    Direction("onnx", "tflite", "onnx2tf flatbuffer_direct, fixed sizes"),
)


class PeerResult(NamedTuple):
    transposes: int
    cpu_seconds: float


def read_peer(table: Path, direction: Direction) -> dict[str, PeerResult | None]:
    """Return the peer's result for each net's stem, or None where it was not right."""
    wanted = (f"{direction.source}>{direction.target}", direction.peer)
    results: dict[str, PeerResult | None] = {}
    with table.open(newline="") as stream:
        for row in csv.DictReader(stream):
            if (row["direction"], row["peer"]) != wanted:
                continue
            if row["right"] == "yes":
                results[row["model"]] = PeerResult(int(row["transposes"]), float(row["cpu_s"]))
            else:
                results[row["model"]] = None
    return results


def copy_net(name: str, folders: list[Path], destination: Path) -> bool:
    """Copy the net from the first of `folders` that has it, and return whether one does."""
    for folder in folders:
        path = folder / name
        if path.is_file():
            shutil.copy(path, destination)
            if path.suffix == SUFFIXES["openvino"]:
                shutil.copy(path.with_suffix(".bin"), destination)
            return True
    return False


def count_transposes(path: Path) -> int:
    """Count with the format's own library, in nested graphs too."""
    if path.suffix == SUFFIXES["onnx"]:
        graphs = graphs_in(onnx.load(path, load_external_data=False).graph)
        return sum(node.op_type == "Transpose" for graph in graphs for node in graph.node)
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    codes = [code.builtinCode for code in model.operatorCodes]
    operators = [operator for graph in model.subgraphs for operator in graph.operators or ()]
    return sum(codes[op.opcodeIndex] == schema.BuiltinOperator.TRANSPOSE for op in operators)


class Trial:
    """Measures one direction, on those of the peer's nets that the folders of `--nets` hold."""

    def __init__(self, bench: Bench, direction: Direction) -> None:
        self.bench, self.direction = bench, direction
        self.source, self.store, self.out = (bench.scratch / x for x in ("source", "store", "out"))
        self.config = bench.settings.net_sizes if direction.target == "tflite" else None
        files.remove(self.source, self.store, self.out)
        self.source.mkdir()
        self.peer = {
            stem: result
            for stem, result in read_peer(bench.settings.peer_translations, direction).items()
            if copy_net(self.name(stem), bench.settings.nets, self.source)
        }
        self.peer_successes = {stem: result for stem, result in self.peer.items() if result}

    def name(self, stem: str) -> str:
        return stem + SUFFIXES[self.direction.source]

    def command(self, *flags: str, verify: str, workers: int | None) -> Command:
        options = [f"--to={self.direction.target}", *flags]
        if self.config:
            options.append(f"--config={self.config}")
        return convert(self.source, self.store, *options, verify=verify, workers=workers)

    def verified_transposes(self) -> dict[str, int]:
        """Translate every net, and count the Transposes of those that pass verification."""
        command = self.command("--json", verify="require", workers=None)
        models = json.loads(measure.run(command, also_fine=SOME_MODELS_FAILED))["models"]
        for model in models:
            if model["error"]:
                self.bench.report.note(f"{model['name']} failed: {model['error']}")
        right = [self.out / model["name"] for model in models if not model["error"]]
        if right:
            measure.run(zooport("export", self.store, self.out))
        return {path.stem: count_transposes(path) for path in right}

    def cpu_seconds(self) -> dict[str, float]:
        """Time the peer's successes without verification, in both ways."""
        names = [self.name(stem) for stem in self.peer_successes]
        paths = [self.source / name for name in names]
        direct = job("translate", self.direction.target, self.config or "", self.out, *paths)
        selection = [f"--include={glob.escape(name)}" for name in names]
        whole = self.command(*selection, verify="off", workers=1)
        seconds = {}
        for how, command, output in (
            ("from file to file", direct, self.out),
            ("into a store", whole, self.store),
        ):
            usage = self.bench.time(f"{self.direction}, {how}", command, [self.source], output)
            seconds[how] = usage.cpu
        require_versions(self.store, len(names))
        return seconds

    def targets(self, transposes: dict[str, int]) -> Iterator[Target]:
        direction, successes = self.direction, self.peer_successes
        yield Target(f"{direction}: nets right", "", len(transposes), len(self.peer), at_least=1)
        if not successes or not successes.keys() <= transposes.keys():
            self.bench.report.note(
                f"{direction}: no times, which need all of the peer's successes."
            )
            return
        if not direction.may_add_transposes:
            ours = sum(transposes[stem] for stem in successes)
            theirs = sum(result.transposes for result in successes.values())
            yield Target(f"{direction}: Transposes", "", ours, theirs or None)
        peer_seconds = sum(result.cpu_seconds for result in successes.values())
        for how, seconds in self.cpu_seconds().items():
            yield Target(f"{direction}: CPU, {how}", "s", seconds, peer_seconds, MAX_CPU_SHARE)

    def row(self, transposes: dict[str, int]) -> list[str]:
        both = self.peer_successes.keys() & transposes.keys()
        counts = [
            len(self.peer),
            len(transposes),
            len(self.peer_successes),
            sum(transposes[stem] for stem in both),
            sum(self.peer_successes[stem].transposes for stem in both),
        ]
        return [str(self.direction), self.direction.peer, *map(number, counts)]


def run(bench: Bench) -> None:
    if not (bench.settings.nets and bench.settings.peer_translations):
        bench.report.note("Not measured: this suite needs `--nets` and `--peer-translations`.")
        return
    rows, targets = [], list[Target]()
    for direction in DIRECTIONS:
        trial = Trial(bench, direction)
        if not trial.peer:
            bench.report.note(f"{direction}: not measured, since `--nets` has none of its nets.")
            continue
        transposes = trial.verified_transposes()
        rows.append(trial.row(transposes))
        targets += trial.targets(transposes)

    bench.report.note(
        "A net is right if it passes `--verify require`. Transposes are counted in the nets that "
        "both get right. The peers' CPU times are those of the CSV; ours include the imports."
    )
    counts = ["Nets", "Right", "The peer's right", "Transposes", "The peer's Transposes"]
    bench.report.table(["Direction", "Peer", *counts], rows)
    bench.report.jobs(bench.jobs)
    bench.report.targets(*targets)
