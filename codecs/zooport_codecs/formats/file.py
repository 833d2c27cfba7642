"""Files that are not nets, kept byte for byte as a net with one constant."""

from __future__ import annotations

from zooport_codecs.formats.base import EncodeOptions, Files, Format
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Graph, Net, Value


class PlainFile(Format):
    name = "file"

    def recognises(self, name: str, head: bytes) -> bool:
        return False  # only `--files` chooses this format

    def decode(self, source: Source, version: str | None = None) -> Net:
        graph = Graph("file")
        content = source.main.span(0, source.main.size)
        graph.outputs = [graph.declare(Value.constant("content", content))]
        return Net(self.name, graph)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        return {name: [value.const for value in net.graph.outputs if value.const is not None]}

    def version(self, net: Net) -> str:
        return ""


PLAIN_FILE = PlainFile()
