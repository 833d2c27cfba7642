"""A toy format for perceptrons. Its integers are little-endian uint32.

A file is `MLP1`, the input's width, and then its layers. A layer is `R` for a ReLU, or `D`, the
output's width, and a float32 matrix of shape [input, output].
"""

from __future__ import annotations

from collections.abc import Iterator

from zooport_codecs.errors import ModelError
from zooport_codecs.formats import EncodeOptions, Files, Format, Piece, Source
from zooport_codecs.graph import Graph, Net, Node, Value, inline_composites

MAGIC = b"MLP1"


class Mlp(Format):
    name = "mlp"
    suffixes = (".mlp",)

    def recognises(self, name: str, head: bytes) -> bool:
        return head.startswith(MAGIC)

    def decode(self, source: Source, version: str | None = None) -> Net:
        file, graph = source.main, Graph("main")  # `file` refuses reads past its end
        if file.head(4) != MAGIC:
            raise ModelError("not an MLP file")
        width, at = int.from_bytes(file.read(4, 4), "little"), 8
        x = Value("x", "float32", ["batch", width])
        graph.inputs = [x]
        while at < file.size:
            kind, at = file.read(at, 1), at + 1
            if kind == b"D":
                rows, width = width, int.from_bytes(file.read(at, 4), "little")
                matrix = file.tensor("float32", [rows, width], at + 4)  # lazy: nothing is read
                at += 4 + matrix.nbytes
                op, inputs = "Dense", [x, graph.declare(Value.constant(f"w{at}", matrix))]
            elif kind == b"R":
                op, inputs = "Relu", [x]
            else:
                raise ModelError(f"unknown layer {kind!r} at offset {at - 1}")
            x = Value(f"h{at}", "float32", ["batch", width])
            graph.add(Node(op, inputs, [x]))
        graph.outputs = [x]
        return Net(self.name, graph)

    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        inline_composites(net)
        return {name: _pieces(net.graph)}

    def version(self, net: Net) -> str:
        return "1"


def _pieces(graph: Graph) -> Iterator[Piece]:
    yield MAGIC + _width(graph.inputs[0])
    for node in graph.nodes:
        if (weights := node.input(1)) is not None and weights.const is not None:
            yield b"D" + _width(node.output)
            yield weights.const  # streamed
        else:
            yield b"R"


def _width(value: Value) -> bytes:
    assert value.shape is not None and isinstance(value.shape[1], int)
    return value.shape[1].to_bytes(4, "little")


FORMAT = Mlp()
