"""safetensors: weights and metadata, with no nodes. See `docs/formats/safetensors.md`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import HEAD_BYTES, EncodeOptions, Files, Format
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Net
from zooport_codecs.text import decode_text

_HEADER = re.compile(rb'\s*\{\s*"(?:__metadata__"\s*:|.*"data_offsets"\s*:)', re.DOTALL)
_INDEX = re.compile(r'\s*\{.*"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*"[^"]*\.safetensors"', re.DOTALL)
_INDEX_NAME = re.compile(r"\.safetensors\.index(\.\w+)?\.json$")  # as in .index.fp16.json


def _is_index(name: str, head: bytes) -> bool:
    if _INDEX_NAME.search(name.lower()):
        return True
    return name.lower().endswith(".json") and bool(_INDEX.match(decode_text(head, "replace")))


class Safetensors(Format):
    name = "safetensors"
    suffixes = (".safetensors", ".safetensors.index.json")

    def recognises(self, name: str, head: bytes) -> bool:
        has_header = head[4:8] == bytes(4) and _HEADER.match(head, 8) is not None
        return has_header or _is_index(name, head)

    def has_parts(self, name: str, head: bytes) -> bool:
        return _is_index(name, head)

    def parts(self, source: Source) -> Iterable[str]:
        from zooport_codecs.formats.safetensors.shards import read_index, shard_names

        if not _is_index(source.name, source.main.head(HEAD_BYTES)):
            return ()
        try:
            return shard_names(read_index(source.main)[0])
        except ModelError:  # `decode` reports it
            return ()

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.safetensors import file, shards

        if _is_index(source.name, source.main.head(HEAD_BYTES)):
            return shards.decode(source)
        return Net(self.name, file.decode(source.main))

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.safetensors import file, shards

        if "index" in net.extras:
            return shards.encode(net, name)
        return {name: file.encode(net.graph)}

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        return [graph.name for graph in net.walk()] if "index" in net.extras else ()

    def version(self, net: Net) -> str:
        return ""


FORMAT = Safetensors()
