"""A folder of ONNX models, as seen by the `onnx` library rather than by zooport."""

from __future__ import annotations

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

import onnx


@dataclass(frozen=True)
class Model:
    name: str  # its path in the zoo
    files: tuple[Path, ...]
    nodes: int  # without Constants, with those of nested graphs
    is_random: bool

    @classmethod
    def read(cls, root: Path, name: str) -> Model:
        path = root / name
        graphs = list(graphs_in(onnx.load(path, "protobuf", load_external_data=False).graph))
        operators = [node.op_type for graph in graphs for node in graph.node]
        data = {
            path.parent / entry.value
            for graph in graphs
            for tensor in graph.initializer
            for entry in tensor.external_data
            if entry.key == "location"
        }
        nodes = len(operators) - operators.count("Constant")
        is_random = any(operator.startswith("Random") for operator in operators)
        return cls(name, (path, *sorted(data)), nodes, is_random)

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


@dataclass(frozen=True)
class Zoo:
    root: Path
    models: tuple[Model, ...]  # largest first, which is the best order for every job
    is_whole: bool

    @classmethod
    def read(cls, root: Path, only: Sequence[str]) -> Zoo:
        names = model_names(root, ())
        models = [Model.read(root, name) for name in model_names(root, only)]
        models.sort(key=lambda model: -model.size)
        return cls(root, tuple(models), len(models) == len(names))

    def smallest(self, size: float) -> Zoo:
        """Return the smallest models that fit in `size` bytes together, and at least one."""
        models = self.models
        while len(models) > 1 and sum(model.size for model in models) > size:
            models = models[1:]
        return replace(self, models=models, is_whole=self.is_whole and models == self.models)

    @property
    def names(self) -> list[str]:
        return [model.name for model in self.models]

    @property
    def files(self) -> list[Path]:
        return [file for model in self.models for file in model.files]

    @property
    def size(self) -> int:
        return sum(model.size for model in self.models)

    @property
    def selection(self) -> list[str]:
        """The flags that make zooport take just these models."""
        return [] if self.is_whole else [f"--include={glob.escape(name)}" for name in self.names]

    def __str__(self) -> str:
        count = len(self.models)
        return f"{count} model{'s' * (count > 1)}, {self.size / 1e6:,.0f} MB"


def model_names(root: Path, only: Sequence[str]) -> list[str]:
    names = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.[oO][nN][nN][xX]"))
    return [name for name in names if not only or any(fnmatch(name, each) for each in only)]


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            bodies = [attribute.g] if attribute.HasField("g") else attribute.graphs
            for body in bodies:
                yield from graphs_in(body)
