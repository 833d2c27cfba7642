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

from zooport.catalog.weight import Weights
from zooport_codecs.document.header import Header
from zooport_codecs.errors import NotFoundError, UsageError, did_you_mean
from zooport_codecs.formats import EncodeOptions, get_format, write_net
from zooport_codecs.formats.bundle import BUNDLE, complete_folder, contents_of
from zooport_codecs.formats.file import CONTENT, PLAIN_FILE, content_of
from zooport_codecs.formats.output import DISK_THREADS, write_files
from zooport_codecs.graph import Graph, Net, Node, Tensor
from zooport_codecs.graph.clone import clone
from zooport_codecs.graph.names import Namer
from zooport_codecs.storage.swap import swap_in
from zooport_codecs.store import Version


@dataclass(frozen=True)
class ModelInfo:
    """A version's name, header and tags, which are known without reading its graph."""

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
    """Return constants by their values' names, and tensors in attributes as `<node>.<attribute>`.

    A plain file is the one tensor `content`, however it was cut. In a bundle, each name starts
    with its member's path and a slash.
    """
    if net.format == PLAIN_FILE.name:
        return {CONTENT: content_of(net)}
    if net.format == BUNDLE:
        return {
            f"{path}/{name}": tensor
            for path, member in contents_of(net).members.items()
            for name, tensor in named_tensors(member).items()
        }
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
    elif isinstance(data, dict):
        for key, item in data.items():
            yield from _tensors_in(item, f"{path}.{key}")
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from _tensors_in(item, f"{path}.{index}")


def member_of(name: str, header: Header, net: Net, path: str) -> tuple[Header, Net]:
    """Return the header and the net of the member at `path` in the bundle `name`."""
    if net.format != BUNDLE:
        raise UsageError(f"{name} is not a bundle, so it has no members")
    members = contents_of(net).members
    if path not in members:
        raise NotFoundError(f"{name} has no member {path!r}{did_you_mean(path, members)}")
    return header.member(path), members[path]


class Model:
    """One version of a model. Its graph is in memory, and its weights are read on demand."""

    def __init__(
        self,
        info: ModelInfo,
        net: Net,
        find_tags: Callable[[], list[str]] | None = None,
        threads: int = DISK_THREADS,
    ) -> None:
        self._info = info
        self._net = net
        self._find_tags = find_tags
        self._threads = threads  # that read its weights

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
        """Yield the main graph, functions, branches and fused nodes' bodies, outer ones first."""
        return self._net.walk()

    def nodes(self) -> Iterator[Node]:
        """Yield the nodes of all `graphs`."""
        return (node for graph in self.graphs() for node in graph.nodes)

    @cached_property
    def weights(self) -> Weights:
        return Weights(named_tensors(self._net), self._threads)

    @cached_property
    def members(self) -> Mapping[str, Model]:
        """A bundle's nets and files, by their paths in it. Any other model has none."""
        if self._net.format != BUNDLE:
            return {}
        bundle, members = self._info, {}
        for path, net in contents_of(self._net).members.items():
            info = replace(bundle, name=f"{bundle.name}/{path}", header=bundle.header.member(path))
            members[path] = Model(info, net, self._find_tags, self._threads)
        return members

    def save(self, path: str | os.PathLike[str], *, external_data: bool = False) -> list[Path]:
        """Write the model in its own format to a local file, and return that and its side files.

        For a bundle, `path` is a folder. It gets all the files or none, and keeps its other ones.
        """
        net, options = clone(self._net), EncodeOptions(external_data)
        if net.format != BUNDLE:
            return write_net(net, path, options, self._threads)
        files, folder = get_format(BUNDLE).encode(net, "", options), Path(path).resolve()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".zooport-", dir=folder.parent) as staging:
            new = Path(staging, "new")
            write_files({new / name: pieces for name, pieces in files.items()}, self._threads)
            complete_folder(net, new)
            swap_in(new, folder)
        return [Path(path, name) for name in files]

    def session(self, *args: Any, **options: Any) -> Any:
        """Return an `onnxruntime.InferenceSession`, which gets any further arguments."""
        if self._net.format == BUNDLE:
            raise UsageError(f"{self._info.name} is a bundle; use `members[path].session()`")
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
