"""Files that are not nets, kept byte for byte as a net whose outputs are the file's pieces.

A small file is one piece, called `content`. Every release writes the outputs one after another, so
those that did not cut files still export them.
"""

from __future__ import annotations

from zooport_codecs.formats.base import EncodeOptions, Files, Format
from zooport_codecs.formats.containers.cutting import cut, join
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Graph, Net, Tensor, Value

CONTENT = "content"


class PlainFile(Format):
    name = "file"

    def recognises(self, name: str, head: bytes) -> bool:
        return False  # only `--files` chooses this format

    def decode(self, source: Source, version: str | None = None) -> Net:
        graph = Graph("file")
        pieces = cut(source.main.span(0, source.main.size))
        if len(pieces) == 1:
            names = [CONTENT]
        else:
            names = [f"{CONTENT}.{index}" for index in range(len(pieces))]
        graph.outputs = [graph.declare(value) for value in map(Value.constant, names, pieces)]
        return Net(self.name, graph)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        return {name: pieces_of(net)}

    def version(self, net: Net) -> str:
        return ""


def content_of(net: Net) -> Tensor:
    """Return all the bytes of a net of the format `file`, as one lazy tensor."""
    return join(pieces_of(net))


def pieces_of(net: Net) -> list[Tensor]:
    """Return the stored pieces of a net of the format `file`, in order."""
    return [value.const for value in net.graph.outputs if value.const is not None]


PLAIN_FILE = PlainFile()
