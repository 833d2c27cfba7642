"""Fourier transforms. A complex tensor becomes a real one with a last axis for its two parts."""

from __future__ import annotations

from zooport.translate.onnx_builder import int64
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node


@TABLE.on("RFFT2D")
def rfft2d(b: FromTflite, node: Node) -> None:
    source, operand = b.inputs(node, 2)
    lengths, rank = b.ints(operand, "lengths"), b.rank(source)
    b.require(len(lengths) == 2 and rank >= 2, "it needs two axes")
    x = b.op("Unsqueeze", b.get(source), int64([-1]))
    for axis, length in enumerate(lengths, rank - 2):  # each axis is cut or padded to its length
        size = b.size(source, axis)
        if size != length:
            x = b.pad(x, rank + 1, [axis], int64([0, length - size]))
    spectrum = b.op("DFT", x, None, int64(rank - 1), onesided=1)
    if lengths[0] > 1:
        spectrum = b.op("DFT", spectrum, None, int64(rank - 2))
    b.put(node.output, spectrum)


@TABLE.on("COMPLEX_ABS")
def complex_abs(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    b.put(node.output, b.op("ReduceL2", b.get(source), int64([-1]), keepdims=0))


@TABLE.on("REAL|IMAG")
def complex_part(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    part = int64(0 if node.op == "REAL" else 1)
    b.put(node.output, b.op("Gather", b.get(source), part, axis=-1))
