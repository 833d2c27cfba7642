"""Padding, around a tensor or between its elements."""

from __future__ import annotations

from zooport.translate import layouts
from zooport.translate.layouts import Layout, position
from zooport.translate.onnx_builder import Indices, int64
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node, Value


def _pads(b: FromTflite, paddings: Value, layout: Layout, rank: int) -> Indices:
    """Return pairs of paddings as ONNX lists them: all that go before, then all that go after."""
    rank = rank or b.size(paddings, 0)
    axes = layouts.order(layout, rank)
    b.require(b.shape(paddings) in [(rank, 2), (None, 2)], "the paddings do not fit the axes")
    return b.take(b.indices(paddings), [2 * axis + side for side in (0, 1) for axis in axes])


@TABLE.on("PAD|PADV2")
def pad(b: FromTflite, node: Node) -> None:
    source, paddings = b.inputs(node, 2)
    x, layout = b.as_made(source)
    operands = [x, _pads(b, paddings, layout, b.rank(source))]
    if filler := node.input(2):
        operands.append(b.reshape(b.real(filler), []))
    b.put_real(node.output, b.op("Pad", *operands), layout, like=source)


@TABLE.on("MIRROR_PAD")
def mirror_pad(b: FromTflite, node: Node) -> None:
    source, paddings = b.inputs(node, 2)
    x, layout = b.as_made(source)
    if node.attrs.get("mode") == "SYMMETRIC":
        for axis, (before, after) in enumerate(b.array(paddings, "paddings").tolist()):
            x = b.pad_symmetric(x, position(layout, axis), before, after)
        x = b.op("Identity", x)  # in case nothing is padded
    else:
        x = b.op("Pad", x, _pads(b, paddings, layout, b.rank(source)), mode="reflect")
    b.put_real(node.output, x, layout, like=source)


def _spaced(b: FromTflite, source: Value, gaps: list[int], filler: Value) -> Value:
    """Return `source` with as many fillers between its elements as `gaps` gives for each axis."""
    b.require(len(gaps) == b.rank(source) and min(gaps, default=0) >= 0, "the gaps do not fit")
    x, sizes = b.real(source), b.sizes(source)
    for axis, gap in enumerate(gaps):
        if gap:
            rows = b.op("Unsqueeze", x, int64([axis + 1]))
            rows = b.pad(rows, len(gaps) + 1, [axis + 1], int64([0, gap]), filler)
            is_axis = int64([other == axis for other in range(len(gaps))])
            sizes = b.compute("Mul", sizes, 1 + gap * is_axis)
            x = b.slice(b.reshape(rows, sizes), axis, 0, -gap)
            sizes = b.compute("Sub", sizes, gap * is_axis)
    return x


@TABLE.on("DILATE")
def dilate(b: FromTflite, node: Node) -> None:
    source, dilations, filler = b.inputs(node, 3)
    gaps = [dilation - 1 for dilation in b.ints(dilations, "dilations")]
    x = _spaced(b, source, gaps, b.reshape(b.real(filler), []))
    b.put_real(node.output, b.op("Identity", x), like=source)


@TABLE.on("STABLEHLO_PAD")
def stablehlo_pad(b: FromTflite, node: Node) -> None:
    source, operand = b.inputs(node, 2)
    filler = b.reshape(b.real(operand), [])
    x = _spaced(b, source, node.attrs.get("interior_padding", []), filler)
    pads = b.join(node.attrs.get("edge_padding_low", []), node.attrs.get("edge_padding_high", []))
    b.put_real(node.output, b.op("Pad", x, pads, filler), like=source)
