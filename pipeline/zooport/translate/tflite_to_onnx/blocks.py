"""Moving blocks of pixels between the spatial axes and the batch."""

from __future__ import annotations

from zooport.translate import layouts
from zooport.translate.onnx_builder import Indices, int64
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node, Value


def _blocks(b: FromTflite, node: Node) -> tuple[Value, list[int], Value, list[int]]:
    """Return the operands of a move between batch and space, and the order of its axes."""
    source, operand, margins = b.inputs(node, 3)
    blocks, rank = b.ints(operand, "block shape"), b.rank(source)
    b.require(0 < len(blocks) < rank and min(blocks) > 0, "the blocks do not fit the axes")
    layout = b.layout(source) if b.layout(source) == layouts.channels_first(rank) else None
    return source, blocks, margins, layouts.order(layout, rank)


def _margins(b: FromTflite, margins: Value, count: int) -> list[Indices]:
    """Return what is padded or cropped before, and after, each of `count` spatial axes."""
    pairs = b.indices(margins)
    return [b.take(pairs, range(side, 2 * count, 2)) for side in (0, 1)]


@TABLE.on("SPACE_TO_BATCH_ND")
def space_to_batch(b: FromTflite, node: Node) -> None:
    source, blocks, paddings, order = _blocks(b, node)
    rank, spatial = len(order), range(1, len(blocks) + 1)
    before, after = _margins(b, paddings, len(blocks))
    places = [order.index(axis) for axis in spatial]
    x = b.pad(b.real(source, tuple(order)), rank, places, b.join(before, after))
    padded = b.compute("Add", b.sizes(source, spatial), b.compute("Add", before, after))
    rest = b.sizes(source, range(len(blocks) + 1, rank))
    # The sizes by axis, and after them those of the blocks' axes.
    sizes = b.join([-1], b.compute("Div", padded, blocks), rest, blocks)
    split = _with_block_axes(order, len(blocks))
    moved = [*range(rank, rank + len(blocks)), *order]
    x = b.transpose(b.reshape(x, b.take(sizes, split)), [split.index(axis) for axis in moved])
    b.put_real(node.output, b.reshape(x, b.take(sizes, order)), tuple(order), like=source)


@TABLE.on("BATCH_TO_SPACE_ND")
def batch_to_space(b: FromTflite, node: Node) -> None:
    source, blocks, crops, order = _blocks(b, node)
    rank, spatial = len(order), range(1, len(blocks) + 1)
    before, after = _margins(b, crops, len(blocks))
    small, rest = b.sizes(source, spatial), b.sizes(source, range(len(blocks) + 1, rank))
    split = [*range(rank, rank + len(blocks)), *order]
    x = b.reshape(b.real(source, tuple(order)), b.take(b.join([-1], small, rest, blocks), split))
    x = b.transpose(x, [split.index(axis) for axis in _with_block_axes(order, len(blocks))])
    large = b.compute("Mul", small, blocks)
    x = b.reshape(x, b.take(b.join([-1], large, rest), order))
    places = int64([order.index(axis) for axis in spatial])
    result = b.op("Slice", x, before, b.compute("Sub", large, after), places)
    b.put_real(node.output, result, tuple(order), like=source)


def _with_block_axes(order: list[int], count: int) -> list[int]:
    """Return `order` with each of `count` spatial axes followed by the axis within its blocks."""
    axes = []
    for axis in order:
        axes += [axis, len(order) + axis - 1] if 1 <= axis <= count else [axis]
    return axes
