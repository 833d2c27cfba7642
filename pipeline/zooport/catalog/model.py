"""One version of a stored model."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from zooport.catalog.weight import Weight
from zooport_codecs.document.header import Header
from zooport_codecs.errors import UsageError
from zooport_codecs.graph import Graph, Net, Node, Tensor
from zooport_codecs.graph.clone import clone
from zooport_codecs.graph.names import Namer
from zooport_codecs.store import Version


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a version without reading its graph."""

    name: str
    version: str
    number: int
    kind: str  # the command that published it
    header: Header
    tags: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, version: Version, header: Header, tags: list[str] | None = None) -> ModelInfo:
        return cls(version.model, version.id, version.number, version.kind, header, tags or [])

    def to_json(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if key != "header"}
        return own | vars(self.header)


def named_tensors(net: Net) -> dict[str, Tensor]:
    """Constants by their values' names, and tensors in attributes as `<node>.<attribute>`."""
    namer, found = Namer(separator="#"), {}
    for graph in net.walk():
        for value in graph.values():
            if value.const is not None:
                found[namer.claim(value.name)] = value.const
        for node in graph.nodes:
            owner = node.name or next((value.name for value in node.outputs if value), node.op)
            for key, tensor in _tensors_in(node.attrs, owner):
                found[namer.claim(key)] = tensor
    return found


def _tensors_in(data: Any, path: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(data, Tensor):
        yield path, data
    elif isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _tensors_in(item, f"{path}.{key}")


class Model:
    """Its graph is in memory, and its weights are read when they are asked for."""

    def __init__(
        self, info: ModelInfo, net: Net, find_tags: Callable[[], list[str]] | None = None
    ) -> None:
        self._info = info
        self._net = net
        self._find_tags = find_tags

    @cached_property
    def info(self) -> ModelInfo:
        """The version's name, header and tags. The tags are looked up on first use."""
        if self._find_tags is None:
            return self._info
        return replace(self._info, tags=self._find_tags())

    @property
    def graph(self) -> Graph:
        return self._net.graph

    def graphs(self) -> Iterator[Graph]:
        """The main graph, functions, branches and the bodies of fused nodes, outer ones first."""
        return self._net.walk()

    def nodes(self) -> Iterator[Node]:
        """The nodes of all `graphs`."""
        return (node for graph in self.graphs() for node in graph.nodes)

    @cached_property
    def weights(self) -> Mapping[str, Weight]:
        if self._net.format == "file":  # which is stored in pieces
            from zooport_codecs.formats.file import CONTENT, content_of

            return {CONTENT: Weight(content_of(self._net))}
        return {name: Weight(tensor) for name, tensor in named_tensors(self._net).items()}

    def save(self, path: str | os.PathLike[str], *, external_data: bool = False) -> list[Path]:
        """Write the model in its own format to a local file; returns that and its side files."""
        from zooport_codecs.formats import EncodeOptions, write_net

        return write_net(clone(self._net), path, EncodeOptions(external_data))

    def session(self, *args: Any, **options: Any) -> Any:
        """An `onnxruntime.InferenceSession`, which gets any further arguments."""
        if self._net.format != "onnx":
            raise UsageError(f"{self._info.name} is a {self._net.format} model, not an ONNX one")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        folder = tempfile.mkdtemp(prefix="zooport_")
        try:
            path = Path(folder, PurePosixPath(self._info.name).stem + ".onnx")
            self.save(path, external_data=True)
            session = onnxruntime.InferenceSession(path, *args, **options)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        weakref.finalize(session, shutil.rmtree, folder, ignore_errors=True)  # it maps the weights
        return session

    def __repr__(self) -> str:
        return f"<Model {self._info.name}@{self._info.number}>"
