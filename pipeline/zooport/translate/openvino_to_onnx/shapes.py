"""Operators that make, measure or rearrange a tensor."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import Indices, int64
from zooport.translate.openvino_to_onnx.builder import HALF_FLOATS, TABLE, FromOpenVino
from zooport_codecs.graph import Node, Value, dtypes


@TABLE.on("ShapeOf")
def shape_of(b: FromOpenVino, node: Node) -> None:
    shape = b.op("Shape", *b.operands(node, 1))
    b.put_outputs(node, b.as_type(shape, b.element_type(node, "output_type", "i64")))


@TABLE.on("Reshape")
def reshape(b: FromOpenVino, node: Node) -> None:
    x, shape = b.operands(node, 2)
    sizes = b.indices(shape)
    if not isinstance(sizes, Value) and sizes.all():
        b.put_outputs(node, b.reshaped(x, sizes.tolist()))
    elif b.flag(node, "special_zero"):
        b.put_outputs(node, b.op("Reshape", x, sizes))
    else:
        b.put_outputs(node, b.reshape(x, sizes))


@TABLE.on("Squeeze")
def squeeze(b: FromOpenVino, node: Node) -> None:
    [x], listed = b.operands(node, 1), b.optional(node, 1)
    if listed is None or b.shape(listed) == [0]:
        b.put_outputs(node, b.op("Squeeze", x))
    elif b.peek(listed) is None or b.shape(x) is None:
        b.put_outputs(node, b.op("Squeeze", x, b.indices(listed)))
    else:
        axes, sizes = sorted(set(b.axes(listed, x))), b.sizes(x)
        if b.flag(node, "allow_axis_skip"):
            b.require(None not in [sizes[axis] for axis in axes], "its rank depends on a free size")
        b.put_outputs(node, b.squeeze(x, *(axis for axis in axes if sizes[axis] in (1, None))))


@TABLE.on("Unsqueeze")
def unsqueeze(b: FromOpenVino, node: Node) -> None:
    x, axes = b.operands(node, 2)
    places, weights = b.indices(axes), b.weights.get(x)
    if weights is None or weights.tensor.dtype not in HALF_FLOATS or isinstance(places, Value):
        b.put_outputs(node, b.op("Unsqueeze", x, places))
    else:  # they stay weights, which a later Transpose can move as they are stored
        template = np.broadcast_to(0, weights.tensor.shape)
        b.put_outputs(node, b.reshaped(x, np.expand_dims(template, places.tolist()).shape))


@TABLE.on("Transpose")
def transpose(b: FromOpenVino, node: Node) -> None:
    x, listed = b.operands(node, 2)
    order = b.axes(listed, x)
    b.put_outputs(node, b.transposed(x, order) if order else b.op("Transpose", x))


@TABLE.on("Concat")
def concat(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, b.op("Concat", *b.operands(node), axis=b.integer(node, "axis")))


@TABLE.on("Split")
def split(b: FromOpenVino, node: Node) -> None:
    x, axis = b.operands(node, 2)
    count = len(node.outputs)
    attrs = {"axis": b.axis(axis), "num_outputs": count}
    b.put_outputs(node, *b.multi("Split", x, outputs=count, attrs=attrs))


@TABLE.on("VariadicSplit")
def variadic_split(b: FromOpenVino, node: Node) -> None:
    x, listed, stated = b.operands(node, 3)
    axis, lengths = b.axis(listed), b.indices(stated)
    if isinstance(lengths, Value) or -1 in lengths:  # -1 stands for the rest
        lengths = b.split_sizes(lengths, b.dims(x, [axis]))
    parts = b.multi("Split", x, lengths, outputs=len(node.outputs), attrs={"axis": axis})
    b.put_outputs(node, *parts)


@TABLE.on("Broadcast")
def broadcast(b: FromOpenVino, node: Node) -> None:
    x, shape = b.operands(node, 2)
    mode = b.text(node, "mode", "numpy")
    b.require(mode != "pdpd", "pdpd broadcasting")
    if mode in ("explicit", "none"):
        kept = b.array(b.operands(node, 3)[2], "mapping of axes").ravel().tolist()
        x = b.unsqueeze(x, *(axis for axis in range(b.size(shape, 0)) if axis not in kept))
    b.put_outputs(node, b.op("Expand", x, b.indices(shape)))


@TABLE.on("Tile")
def tile(b: FromOpenVino, node: Node) -> None:
    x, repeats = b.operands(node, 2)
    extra = b.size(repeats, 0) - b.rank(x)
    all_repeats = b.join([1] * -extra, b.indices(repeats))
    b.put_outputs(node, b.op("Tile", b.unsqueeze(x, *range(extra)), all_repeats))


@TABLE.on("Range")
def range_(b: FromOpenVino, node: Node) -> None:
    bounds = b.operands(node, 3)
    dtype = b.element_type(node, "output_type") if b.version(node) > 1 else b.dtype(bounds[0])
    held = dtype if dtypes.is_float(dtype) or dtype == "int32" else "int64"
    numbers = b.op("Range", *(b.scalar(b.as_type(bound, held)) for bound in bounds))
    b.put_outputs(node, b.as_type(numbers, dtype))


@TABLE.on("Eye")
def eye(b: FromOpenVino, node: Node) -> None:
    height, width, diagonal = map(b.indices, b.operands(node, 3))
    columns = b.op("Add", b.unsqueeze(b.count_to(height), 1), diagonal)
    ones = b.cast(b.op("Equal", columns, b.count_to(width)), b.element_type(node, "output_type"))
    if batch := b.optional(node, 3):
        ones = b.op("Expand", ones, b.join(b.indices(batch), [1, 1]))
    b.put_outputs(node, ones)


@TABLE.on("Pad")
def pad(b: FromOpenVino, node: Node) -> None:
    x, before, after = b.operands(node, 3)
    mode, filler = b.text(node, "pad_mode"), b.optional(node, 3)
    pads = b.join(b.indices(before), b.indices(after))
    if mode == "symmetric":
        b.put_outputs(node, _mirrored(b, x, b.array(before, "padding"), b.array(after, "padding")))
    elif mode == "constant":
        operands = [x, pads, b.scalar(filler)] if filler else [x, pads]
        b.put_outputs(node, b.op("Pad", *operands))
    elif isinstance(pads, Value) or (pads < 0).any():  # ONNX would crop before it reflects
        padded = b.op("Pad", x, b.compute("Max", pads, 0), mode=mode)
        b.put_outputs(node, b.op("Pad", padded, b.compute("Min", pads, 0)))
    else:
        b.put_outputs(node, b.op("Pad", x, pads, mode=mode))


def _mirrored(b: FromOpenVino, x: Value, before: Indices, after: Indices) -> Value:
    """Pad with a mirror image that repeats the edge. A negative padding then crops."""
    pads = np.array([before, after])
    for axis, (first, last) in enumerate(pads.clip(0).T.tolist()):
        x = b.pad_symmetric(x, axis, first, last)
    return b.op("Pad", x, int64(pads.clip(max=0).ravel())) if (pads < 0).any() else x


@TABLE.on("ShuffleChannels")
def shuffle_channels(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    axis, groups = b.integer(node, "axis", 1), b.integer(node, "group", 1)
    order = b.transpose(b.reshape(b.count_to(b.dims(x, [axis])), [groups, -1]), [1, 0])
    b.put_outputs(node, b.op("Gather", x, b.reshape(order, [-1]), axis=axis))


def _interleaved(*sequences: range) -> list[int]:
    return [item for items in zip(*sequences, strict=True) for item in items]


def _spread_blocks(b: FromOpenVino, x: Value, sizes: Indices, blocks: list[int]) -> Value:
    """Reshape to `[batch, size // block, block, ...]` for each further axis and its block."""
    rank = len(blocks)
    both = b.join(b.compute("Div", sizes, blocks), blocks)
    pairs = b.take(both, _interleaved(range(rank), range(rank, 2 * rank)))
    return b.reshape(x, b.join(b.dims(x, [0]), pairs))


@TABLE.on("DepthToSpace")
def depth_to_space(b: FromOpenVino, node: Node) -> None:
    [x], block = b.operands(node, 1), b.integer(node, "block_size", 1)
    is_blocks_first, count = b.text(node, "mode") == "blocks_first", b.rank(x) - 2
    if count == 2:
        mode = "DCR" if is_blocks_first else "CRD"
        b.put_outputs(node, b.op("DepthToSpace", x, blocksize=block, mode=mode))
        return
    batch, image = b.dims(x, [0]), b.dims(x, range(2, count + 2))
    depth = [*[block] * count, -1] if is_blocks_first else [-1, *[block] * count]
    channel, first = (count + 1, 1) if is_blocks_first else (1, 2)
    pairs = _interleaved(range(count + 2, 2 * count + 2), range(first, first + count))
    y = b.transpose(b.reshape(x, b.join(batch, depth, image)), [0, channel, *pairs])
    b.put_outputs(node, b.reshape(y, b.join(batch, [-1], b.compute("Mul", image, block))))


@TABLE.on("SpaceToDepth")
def space_to_depth(b: FromOpenVino, node: Node) -> None:
    [x], block = b.operands(node, 1), b.integer(node, "block_size", 1)
    is_blocks_first, rank = b.text(node, "mode") == "blocks_first", b.rank(x)
    sizes = b.dims(x, range(1, rank))
    y = _spread_blocks(b, x, sizes, [1, *[block] * (rank - 2)])
    offsets = range(2, 2 * rank - 1, 2)
    depth = [*offsets, 1] if is_blocks_first else [1, *offsets]
    y = b.transpose(y, [0, *depth, *range(3, 2 * rank - 1, 2)])
    image = b.compute("Div", b.dims(x, range(2, rank)), block)
    b.put_outputs(node, b.reshape(y, b.join(b.dims(x, [0]), [-1], image)))


@TABLE.on("SpaceToBatch")
def space_to_batch(b: FromOpenVino, node: Node) -> None:
    x, block_shape, before, after = b.operands(node, 4)
    blocks, rank = b.array(block_shape, "block shape").tolist()[1:], b.rank(x)
    x = b.op("Pad", x, b.join(b.indices(before), b.indices(after)))
    sizes = b.dims(x, range(1, rank))
    y = _spread_blocks(b, x, sizes, blocks)
    y = b.transpose(y, [*range(2, 2 * rank - 1, 2), 0, *range(1, 2 * rank - 1, 2)])
    b.put_outputs(node, b.reshape(y, b.join([-1], b.compute("Div", sizes, blocks))))


@TABLE.on("BatchToSpace")
def batch_to_space(b: FromOpenVino, node: Node) -> None:
    x, block_shape, before, after = b.operands(node, 4)
    blocks, rank = b.array(block_shape, "block shape").tolist()[1:], b.rank(x)
    sizes = b.dims(x, range(1, rank))
    y = b.reshape(x, b.join(blocks, [-1], sizes))
    y = b.transpose(y, [rank - 1, *_interleaved(range(rank, 2 * rank - 1), range(rank - 1))])
    y = b.reshape(y, b.join([-1], b.compute("Mul", sizes, blocks)))
    crops = b.join(b.indices(before), b.indices(after))
    b.put_outputs(node, b.op("Pad", y, b.compute("Mul", crops, -1)))
