"""Operators that only move elements. Most keep the layout of their operand."""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from zooport.dialects.onnx.shapes import layout as rules
from zooport.translate import layouts
from zooport.translate.layouts import channels_last
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.elementwise import where
from zooport.translate.onnx_to_tflite.target import dims, int32, replaced
from zooport_codecs.graph import Node, Value


@TABLE.on("Reshape|Flatten|Squeeze|Unsqueeze")
def reshape(b: FromOnnx, node: Node) -> None:
    [source] = b.inputs(node, 1)
    old, new = b.shape(source), b.shape(node.output)
    before, after = layouts.long_axes(old), layouts.long_axes(new)
    if [old[axis] for axis in before] != [new[axis] for axis in after]:
        b.put(node.output, b.reshape(b.get(source), new))
        return
    # Only axes of size 1 come and go, so the others can stay in their order.
    x, layout = b.as_made(node)
    order = list(range(len(new)))
    for place, axis in zip(after, layouts.long_axes(old, layout), strict=True):
        order[place] = after[before.index(axis)]
    b.put(node.output, b.reshape(x, [new[axis] for axis in order]), tuple(order))


@TABLE.on("Transpose")
def transpose(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    b.shape(node.output)  # declines an invalid permutation
    axes = rules.permutation(b.call(node))
    b.put(node.output, x, tuple(axes.index(axis) for axis in layouts.order(layout, len(axes))))


@TABLE.on("Concat")
def concat(b: FromOnnx, node: Node) -> None:
    parts, layout = b.aligned([x for x in b.inputs(node) if 0 not in b.shape(x)])
    [axis] = b.axes([node.attrs["axis"]], b.rank(node.output))
    b.put(node.output, b.concat(parts, layouts.position(layout, axis)), layout)


@TABLE.on("Split")
def split(b: FromOnnx, node: Node) -> None:
    (x, layout), axis = b.as_made(node), b.axis(node)
    outputs = [b.known(output, "an output is missing") for output in node.outputs]
    ends = list(accumulate(b.shape(output)[axis] for output in outputs))
    for output, start, end in zip(outputs, [0, *ends], ends, strict=False):
        if start < end:
            b.put(output, b.slice(x, {layouts.position(layout, axis): range(start, end)}), layout)


@TABLE.on("Slice")
def slice_(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    b.shape(node.output)  # declines bounds that depend on the data
    cuts = {}
    for cut in rules.cuts(b.call(node)):
        place = layouts.position(layout, cut.axis)
        cuts[place] = rules.indices(cut, dims(x)[place])
    b.put(node.output, b.slice(x, cuts), layout)


@TABLE.on("Pad")
def pad(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    b.shape(node.output)  # declines margins that depend on the data
    listed = int32(rules.margins(b.call(node))).reshape(-1, 2)
    margins, mode = listed[layouts.order(layout, len(listed))], node.attrs.get("mode", "constant")
    if mode == "constant":
        fill = b.optional(node, 2) if b.number(node.input(2)) != 0 else None
        fill = b.reshape(fill, []) if fill and 0 not in dims(fill) else None
        b.put(node.output, b.pad(x, margins.tolist(), fill), layout)
        return
    b.require(mode in ("reflect", "edge", "wrap"), f"the mode {mode}")
    x, margins = b.pad(x, margins.clip(max=0).tolist()), margins.clip(0)
    if mode == "reflect" and x.dtype == "float32" and (margins.max(1) < dims(x)).all():
        shape = (margins.sum(1) + dims(x)).tolist()
        x = b.op("MIRROR_PAD", x, margins, shape=shape, mode="REFLECT")
    else:
        for axis in np.flatnonzero(margins.any(1)).tolist():
            x = b.take(x, int32(np.pad(np.arange(dims(x)[axis]), margins[axis], mode)), axis)
    b.put(node.output, x, layout)


@TABLE.on("Expand")
def expand(b: FromOnnx, node: Node) -> None:
    [source], shape = b.inputs(node, 1), b.shape(node.output)
    layout = b.layout(source) if b.rank(source) == len(shape) else None
    held = [shape[axis] for axis in layouts.order(layout, len(shape))]
    b.put(node.output, b.broadcast(b.get(source, layout), held), layout)


@TABLE.on("ConstantOfShape")
def constant_of_shape(b: FromOnnx, node: Node) -> None:
    number = node.attrs["value"].numpy().reshape(()) if "value" in node.attrs else np.float32(0)
    fill = b.const(number.astype(np.float32) if number.dtype.kind == "f" else number)
    b.put(node.output, b.broadcast(fill, b.shape(node.output)))


@TABLE.on("Tile")
def tile(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    shape = [b.shape(node.output)[axis] for axis in layouts.order(layout, len(dims(x)))]
    b.put(node.output, b.op("TILE", x, int32(shape) // int32(dims(x)), shape=shape), layout)


@TABLE.on("DepthToSpace")
def depth_to_space(b: FromOnnx, node: Node) -> None:
    layout, block = channels_last(4), node.attrs["blocksize"]
    x = b.get(b.inputs(node, 1)[0], layout)
    count, channels, height, width = b.shape(node.output)
    if node.attrs.get("mode", "DCR") == "CRD":
        x = b.reshape(b.transpose(b.reshape(x, [-1, channels, block * block]), [0, 2, 1]), dims(x))
    shape = count, height, width, channels
    b.put(node.output, b.op("DEPTH_TO_SPACE", x, shape=shape, block_size=block), layout)


@TABLE.on("SpaceToDepth")
def space_to_depth(b: FromOnnx, node: Node) -> None:
    layout, block = channels_last(4), node.attrs["blocksize"]
    x = b.get(b.inputs(node, 1)[0], layout)
    count, channels, height, width = b.shape(node.output)
    x = b.op("SPACE_TO_DEPTH", x, shape=(count, height, width, channels), block_size=block)
    if node.attrs.get("mode", "DCR") == "CRD":
        by_block = b.reshape(x, [count * height * width, block * block, -1])
        x = b.reshape(b.transpose(by_block, [0, 2, 1]), dims(x))
    b.put(node.output, x, layout)


@TABLE.on("Trilu")
def triangle(b: FromOnnx, node: Node) -> None:
    x = b.get(b.inputs(node, 1)[0])
    offset = b.cast(b.reshape(b.optional(node, 1) or b.value(0, "int64"), []), "int32")
    rows, columns = (int32(range(size)) for size in dims(x)[-2:])
    diagonal = b.op("ADD", offset, rows[:, None])
    kept = b.op("GREATER_EQUAL" if node.attrs.get("upper", 1) else "LESS_EQUAL", columns, diagonal)
    b.put(node.output, where(b, kept, x, 0))


@TABLE.on("EyeLike")
def eye_like(b: FromOnnx, node: Node) -> None:
    rows, columns = (int32(range(size)) for size in b.shape(b.inputs(node, 1)[0]))
    is_diagonal = b.op("EQUAL", columns, rows[:, None] + node.attrs.get("k", 0))
    b.put(node.output, b.cast(is_diagonal, b.dtype(node.output)))


@TABLE.on("ReverseSequence")
def reverse_sequence(b: FromOnnx, node: Node) -> None:
    source, lengths = b.inputs(node, 2)
    order = [node.attrs.get("time_axis", 0), node.attrs.get("batch_axis", 1)]
    layout = (*order, *range(2, b.rank(source)))
    x = b.get(source, layout)
    b.put(node.output, reversed_sequences(b, x, b.cast(b.get(lengths), "int32")), layout)


def reversed_sequences(b: FromOnnx, x: Value, lengths: Value) -> Value:
    """Reverse the first `lengths` steps of each sequence. The axes are the step and the batch."""
    steps, batch = dims(x)[:2]
    time = int32(range(steps))[:, None]
    mirrored = where(b, b.op("LESS", time, lengths), b.op("SUB", lengths, time + 1), time)
    rows = b.op("ADD", b.op("MUL", mirrored, batch), int32(range(batch)))
    return b.take(b.reshape(x, replaced(dims(x)[1:], 0, steps * batch)), rows, 0)


@TABLE.on("Constant|Shape|Size")
def known_already(b: FromOnnx, node: Node) -> None:
    """Decline. With fixed sizes these are constants, which the builder does not translate."""
    b.decline("its result is not a dense constant")
