"""TOSA flatbuffers. `docs/formats/tosa.md` says how they map to the graph."""

from __future__ import annotations

from collections.abc import Iterable

from zooport_codecs.formats.base import EncodeOptions, Files, Format
from zooport_codecs.formats.source import Source
from zooport_codecs.formats.tosa.versions import describe
from zooport_codecs.graph import Net


class Tosa(Format):
    name = "tosa"
    suffixes = (".tosa",)
    constant_ops = frozenset({"CONST", "CONST_SHAPE"})

    def recognises(self, name: str, head: bytes) -> bool:
        # The offset of the root comes first, and tells a flatbuffer from text such as "The TOSA".
        return head[4:8] == b"TOSA" and head[3] == 0

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.tosa.decode import read_model

        return read_model(source, version)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.tosa.encode import write_model

        return write_model(net, name)

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        from zooport_codecs.formats.tosa.npy import file_names

        return dict.fromkeys(file_names(net, name).values())

    def version(self, net: Net) -> str:
        return describe(net.extras["layouts"])


FORMAT = Tosa()
