"""SiMa's `.sima` nets. `docs/formats/sima.md` says how they map to the graph."""

from __future__ import annotations

import re
from collections.abc import Iterable

from zooport_codecs.formats.base import BATCH, EncodeOptions, Files, Format
from zooport_codecs.formats.containers.zip_head import ZIP_MAGIC, first_member
from zooport_codecs.formats.source import LFS_POINTER, Source
from zooport_codecs.graph import Net
from zooport_codecs.text import decode_text

_FIRST_MEMBER = re.compile(r"[^\0]*\.sima\.(yaml|npz)")
_ENVELOPE = re.compile(r"""^[-\[ ]+["']?This YAML document contains a serialized""", re.MULTILINE)


def is_loose(name: str) -> bool:
    """Return whether `name` is a YAML file with its arrays beside it, and not an archive."""
    return name.lower().endswith((".yaml", ".yml"))


def arrays_name(name: str) -> str:
    """Return the `.npz` file that goes with a YAML file."""
    return f"{name.rpartition('.')[0]}.npz"


class Sima(Format):
    name = "sima"
    suffixes = (".sima", ".sima.yaml")
    implied_dimensions = (BATCH,)
    constant_ops = frozenset({"constant"})

    def recognises(self, name: str, head: bytes) -> bool:
        if head.startswith(ZIP_MAGIC):
            return self.has_suffix(name) or bool(_FIRST_MEMBER.fullmatch(first_member(head)))
        return is_loose(name) and bool(_ENVELOPE.search(decode_text(head, "replace")))

    def expects(self, name: str, head: bytes) -> bool:
        """Return whether the file is a broken net. Text in a `.sima` file is a build script."""
        if not self.has_suffix(name):
            return False
        text = decode_text(head, "replace")
        is_broken = ZIP_MAGIC.startswith(head) or text.startswith(LFS_POINTER)
        return is_loose(name) or is_broken or "\0" in text

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.sima.files import read_model

        return read_model(source, arrays_name(source.name))

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.sima.files import write_archive, write_pair

        if is_loose(name):
            return write_pair(net, name, arrays_name(name))
        return write_archive(net, name)

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        return [arrays_name(name)] if is_loose(name) else []

    def version(self, net: Net) -> str:
        return "1"


FORMAT = Sima()
