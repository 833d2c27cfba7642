"""ONNX. `docs/formats/onnx.md` says how its messages map to the graph."""

from __future__ import annotations

from zooport_codecs.formats.base import EncodeOptions, Files, Format
from zooport_codecs.formats.onnx import wire
from zooport_codecs.formats.onnx.opsets import opset
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Net


class Onnx(Format):
    name = "onnx"
    suffixes = (".onnx",)
    constant_ops = frozenset({"Constant"})

    def recognises(self, name: str, head: bytes) -> bool:
        return wire.starts_like_a_model(head)

    def decode(self, source: Source, version: str | None = None) -> Net:
        from zooport_codecs.formats.onnx.files import read_model

        return read_model(source)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        from zooport_codecs.formats.onnx.files import write_model

        return write_model(net, name, options)

    def version(self, net: Net) -> str:
        return str(opset(net.extras) or "")


FORMAT = Onnx()
