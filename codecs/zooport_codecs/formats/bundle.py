"""A folder as one net: its members' graphs side by side, in one document.

So a bundle is published, tagged, copied and collected as any other version is, and always whole.
"""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from zooport_codecs.formats.base import EncodeOptions, Files, Format
from zooport_codecs.formats.source import Source, contained
from zooport_codecs.graph import Graph, Net, Node

BUNDLE = "bundle"


class Contents(NamedTuple):
    """What a bundle holds. All paths are relative to its folder."""

    members: Mapping[str, Net]  # by the path of the main file
    executables: list[str]
    empty_folders: list[str]


def compose(contents: Contents) -> Net:
    """Return the bundle's net, which takes over the members' graphs."""
    graphs: list[Graph] = []
    members = {}
    for path, net in sorted(contents.members.items()):
        own = [net.graph, *net.others]
        members[path] = {"format": net.format, "graphs": len(own), "extras": net.extras}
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


class Bundle(Format):
    """A bundle's `name` is its folder's, so every file that `encode` gives lies below that."""

    name = BUNDLE

    def __init__(self, get_format: Callable[[str], Format]) -> None:
        self._get_format = get_format

    def recognises(self, name: str, head: bytes) -> bool:
        return False  # only `--bundle` chooses this format

    def decode(self, source: Source, version: str | None = None) -> Net:
        raise NotImplementedError("a bundle is composed of members that are decoded one by one")

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        files: Files = {}
        for path, member in contents_of(net).members.items():
            folder, own_name = posixpath.split(path)
            encoded = self._get_format(member.format).encode(member, own_name, options)
            for relative, pieces in encoded.items():
                files[posixpath.join(name, folder, contained(relative))] = pieces
        return files

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        paths = set()
        for path, member in contents_of(net).members.items():
            folder, own_name = posixpath.split(path)
            beside = self._get_format(member.format).side_files(member, own_name)
            paths.update(posixpath.join(name, folder, file) for file in (own_name, *beside))
        return paths

    def version(self, net: Net) -> str:
        return ""

    def operators(self, net: Net) -> Iterator[Node]:
        for member in contents_of(net).members.values():
            yield from self._get_format(member.format).operators(member)
