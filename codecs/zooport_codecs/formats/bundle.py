"""A bundle is a folder as one net, which holds its members' graphs side by side.

Since it is one document, it is published, tagged, copied and collected as any other version is, and
always whole.
"""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import EncodeOptions, Files, Format
from zooport_codecs.formats.source import Source, contained
from zooport_codecs.graph import Graph, Net, Node

BUNDLE = "bundle"


class Contents(NamedTuple):
    """Lists what a bundle holds. All paths are relative to its folder."""

    members: Mapping[str, Net]  # by the path of the main file
    executables: list[str]
    empty_folders: list[str]


def compose(contents: Contents, data_files: Mapping[str, str]) -> Net:
    """Return the bundle's net, which takes over the members' graphs.

    `data_files` names, for some ONNX members, the file beside them that is to hold their weights.
    """
    graphs: list[Graph] = []
    members = {}
    for path, net in sorted(contents.members.items()):
        own = [net.graph, *net.others]
        members[path] = {"format": net.format, "graphs": len(own), "extras": net.extras}
        if path in data_files:
            members[path]["data_file"] = data_files[path]
        graphs += own
    extras = {
        "members": members,
        "executables": sorted(contents.executables),
        "empty_folders": sorted(contents.empty_folders),
    }
    return Net(BUNDLE, Graph(BUNDLE), graphs, extras)


def contents_of(bundle: Net) -> Contents:
    """Return what `compose` was given. The members share their graphs with `bundle`."""
    members, start = {}, 0
    for path, member in bundle.extras["members"].items():
        main, *others = bundle.others[start : start + member["graphs"]]
        members[contained(path)] = Net(member["format"], main, others, member["extras"])
        start += member["graphs"]
    executables = list(map(contained, bundle.extras["executables"]))
    return Contents(members, executables, list(map(contained, bundle.extras["empty_folders"])))


def data_files_of(bundle: Net) -> dict[str, str]:
    """Return the `data_files` that `compose` was given."""
    return {
        contained(path): contained(member["data_file"])
        for path, member in bundle.extras["members"].items()
        if "data_file" in member
    }


def complete_folder(bundle: Net, folder: Path) -> None:
    """Add the executable bits and the empty folders to a new folder with the bundle's files."""
    contents = contents_of(bundle)
    for path in contents.executables:
        if (folder / path).is_file():  # a translated member has another name
            mode = (folder / path).stat().st_mode
            (folder / path).chmod(mode | (mode & 0o444) >> 2)  # for whoever may read it
    for path in contents.empty_folders:
        (folder / path).mkdir(parents=True, exist_ok=True)


class Bundle(Format):
    """Encodes a bundle. The `name` is its folder's, so every file lies below that."""

    name = BUNDLE

    def __init__(self, get_format: Callable[[str], Format]) -> None:
        self._get_format = get_format

    def recognises(self, name: str, head: bytes) -> bool:
        return False  # only `--bundle` chooses this format

    def decode(self, source: Source, version: str | None = None) -> Net:
        raise NotImplementedError("a bundle is composed of members that are decoded one by one")

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        files: Files = {}
        data_files = data_files_of(net)
        members = contents_of(net).members
        for path, member in members.items():
            folder, own_name = posixpath.split(path)
            format, own_options = self._get_format(member.format), options
            if path in data_files:
                own_options = replace(options, external_data=True, data_file=data_files[path])
            for relative, pieces in format.encode(member, own_name, own_options).items():
                key = posixpath.join(name, folder, contained(relative))
                is_weights = member.format == "onnx" and relative != own_name
                if is_weights and posixpath.join(folder, relative) in members:
                    message = f"the weights of {path} would replace its member {relative}"
                    raise ModelError(message, kind=ErrorKind.NAME_TAKEN)
                files[key] = pieces
        return files

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        paths: set[str] = set()
        for path, member in contents_of(net).members.items():
            folder, own_name = posixpath.split(path)
            beside = self._get_format(member.format).side_files(member, own_name)
            paths.update(posixpath.join(name, folder, file) for file in (own_name, *beside))
        for path, file in data_files_of(net).items():
            paths.add(posixpath.join(name, posixpath.dirname(path), file))
        return paths

    def version(self, net: Net) -> str:
        return ""

    def operators(self, net: Net) -> Iterator[Node]:
        for member in contents_of(net).members.values():
            yield from self._get_format(member.format).operators(member)
