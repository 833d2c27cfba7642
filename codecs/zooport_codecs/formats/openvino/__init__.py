"""OpenVINO IR, versions 10 and 11. `docs/formats/openvino.md` says how it maps to the graph."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from zooport_codecs.formats.base import BATCH, HEAD_BYTES, EncodeOptions, Files, Format
from zooport_codecs.formats.source import LFS_POINTER, Source
from zooport_codecs.graph import Net
from zooport_codecs.text import decode_text

_PROLOG = re.compile(r"(?:\s|<\?.*?\?>|<!--.*?-->)*", re.DOTALL)
# Road and Petri nets have a <net> root too, but no layers and no whole number as their version.
_ROOT = re.compile(r"""<net(?:\s[^<]*\bversion\s*=\s*["']\d+["']|\b[^<]*<layers\b)""")
_UNFINISHED = re.compile(r"(?:<(?:\?[^>]*|n|ne|net(?:\s[^>]*)?)?)?")


def weights_name(name: str) -> str:
    """Return the name of the .bin that goes with the XML file `name`."""
    return posixpath.splitext(name)[0] + ".bin"


def _after_prolog(head: bytes) -> str:
    """Return the text that follows the XML declaration and any comments."""
    text = decode_text(head, errors="ignore")
    prolog = _PROLOG.match(text)
    return text[prolog.end() if prolog else 0 :]


class OpenVino(Format):
    name = "openvino"
    suffixes = (".xml",)
    implied_dimensions = (BATCH,)

    def recognises(self, name: str, head: bytes) -> bool:
        text = _after_prolog(head)
        if text.startswith("<!DOCTYPE"):  # ours to refuse
            return bool(re.match(r"<!DOCTYPE\s+net\b", text) or _ROOT.search(text))
        return bool(_ROOT.match(text))

    def expects(self, name: str, head: bytes) -> bool:
        """Return whether the file ends before its root tag. Other XML is passed over."""
        if not self.has_suffix(name):
            return False
        cut_short = len(head) < HEAD_BYTES and _UNFINISHED.fullmatch(_after_prolog(head))
        return bool(cut_short) or head.startswith(LFS_POINTER.encode())

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.openvino.decode import read_model

        return read_model(source, weights_name(source.name))

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.openvino.encode import write_model

        return write_model(net, name, weights_name(name))

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        return [weights_name(name)]

    def dimension_names(self, net: Net) -> list[str]:
        from zooport_codecs.formats.openvino.parameters import layout_of

        names = {name for value in net.graph.inputs for name in layout_of(value)}
        return sorted(names.union(self.implied_dimensions) - {"?", "..."})

    def version(self, net: Net) -> str:
        return str(net.extras["version"])


FORMAT = OpenVino()
