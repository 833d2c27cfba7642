"""PyTorch checkpoints: named weights, with no nodes. See `docs/formats/pytorch.md`."""

from __future__ import annotations

import re
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import EncodeOptions, Files, Format
from zooport_codecs.formats.containers.zip_head import first_member
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Net

PICKLE_MEMBER = re.compile(r"[^/]+/data\.pkl")
# Before the zip form, a checkpoint began with a pickle of this number.
_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_LEGACY_HEAD_BYTES = 32


def _is_legacy(head: bytes) -> bool:
    return head.startswith(b"\x80") and _LEGACY_MAGIC in head[:_LEGACY_HEAD_BYTES]


class PyTorch(Format):
    name = "pytorch"
    suffixes = (".pt", ".pth", ".ckpt")  # a `.bin` may be anything, so only its content counts
    is_optional = True

    def recognises(self, name: str, head: bytes) -> bool:
        return _is_legacy(head) or bool(PICKLE_MEMBER.fullmatch(first_member(head)))

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.pytorch.decode import decode

        head = source.main.head(_LEGACY_HEAD_BYTES)
        if _is_legacy(head):
            raise ModelError(
                "it is a checkpoint in the form before PyTorch 1.6; only the zip form is read",
                kind=ErrorKind.UNKNOWN_VERSION,
            )
        if not head.startswith(b"PK"):
            raise ModelError("it is not a zip archive, as a PyTorch checkpoint is")
        return decode(source)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.containers.frame import rebuild

        return {name: rebuild(net)}

    def version(self, net: Net) -> str:
        return ""

    def facts(self, net: Net) -> dict[str, list[dict[str, Any]]]:
        return {"Imported by its pickle": [{"name": name} for name in net.extras["globals"]]}


FORMAT = PyTorch()
