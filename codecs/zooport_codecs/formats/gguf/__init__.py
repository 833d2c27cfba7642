"""GGUF: named weights and metadata, with no nodes. See `docs/formats/gguf.md`."""

from __future__ import annotations

from zooport_codecs.formats.base import EncodeOptions, Files, Format
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Net

MAGIC = b"GGUF"


class Gguf(Format):
    name = "gguf"
    suffixes = (".gguf",)
    is_optional = True

    def recognises(self, name: str, head: bytes) -> bool:
        # The version follows, and tells such a file from a text that starts with the word.
        return head.startswith(MAGIC) and head[5:7] == bytes(2)

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.gguf.decode import decode

        return decode(source.main)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.containers.frame import rebuild

        return {name: rebuild(net)}

    def version(self, net: Net) -> str:
        return str(net.extras["version"])


FORMAT = Gguf()
