"""TFLite (LiteRT) flatbuffers. `docs/formats/tflite.md` says how they map to the graph."""

from __future__ import annotations

from collections.abc import Iterable

from zooport_codecs.formats.base import BATCH, EncodeOptions, Files, Format
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Net

IDENTIFIER = b"TFL3"
CUSTOM = "custom"  # the domain of custom operators


class Tflite(Format):
    name = "tflite"
    suffixes = (".tflite",)
    implied_dimensions = (BATCH,)

    def recognises(self, name: str, head: bytes) -> bool:
        return head[4:8] == IDENTIFIER

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.tflite.decode import decode

        return decode(source)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.tflite.encode import encode

        return encode(net, name)

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        return list(net.extras.get("external_files", ()))

    def version(self, net: Net) -> str:
        return ""  # the schema only grows; what has versions is each operator


FORMAT = Tflite()
