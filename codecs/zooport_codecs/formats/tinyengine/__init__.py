"""TinyEngine training graphs. `docs/formats/tinyengine.md` says how they map to the graph."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

from zooport_codecs.formats.base import HEAD_BYTES, EncodeOptions, Files, Format
from zooport_codecs.formats.source import LFS_POINTER, Source
from zooport_codecs.graph import Net
from zooport_codecs.text import decode_text

_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
_TENSOR = re.compile(r'"var_type"\s*:\s*"(parameter|activation|constant)"')
_FIRST_OP = re.compile(r'"name"\s*:\s*"[^"]*@0"')


class TinyEngine(Format):
    name = "tinyengine"
    suffixes = ("-graph.json",)

    def recognises(self, name: str, head: bytes) -> bool:
        text = decode_text(head, "replace")
        return bool(_LIST_OF_OBJECTS.match(text) and _TENSOR.search(text) and '"inputs"' in text)

    def expects(self, name: str, head: bytes) -> bool:
        """Return whether the file looks like a broken graph. Other tools use the suffix too."""
        if not self.has_suffix(name):
            return False
        text = decode_text(head, "replace").strip()
        if not text or text.startswith(LFS_POINTER) or _FIRST_OP.search(text):
            return True
        return text.startswith("[") and len(head) < HEAD_BYTES and not _is_json(text)

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.tinyengine.files import read_model

        return read_model(source)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.tinyengine.files import write_model

        return write_model(net, name)

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        return [net.extras[key]["file"] for key in ("params", "scales") if key in net.extras]

    def version(self, net: Net) -> str:
        return ""

    def facts(self, net: Net) -> dict[str, list[dict[str, Any]]]:
        from zooport_codecs.formats.tinyengine.training import trainable_tensors

        return {"Trainable tensors": trainable_tensors(net)}


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


FORMAT = TinyEngine()
