"""Slices, gathers and scatters."""

from __future__ import annotations

import numpy as np

from zooport.translate import layouts
from zooport.translate.layouts import position
from zooport.translate.onnx_builder import END, Indices, int64
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node, Value, dtypes


@TABLE.on("SLICE")
def slice_of(b: FromTflite, node: Node) -> None:
    source, begin, size = b.inputs(node, 3)
    x, layout = b.as_made(source)
    starts, lengths = b.indices(begin), b.indices(size)
    to_the_end = b.compute("Mul", b.compute("Min", lengths, 0), -(END // 2))  # where it is -1
    ends = b.compute("Add", b.compute("Add", starts, lengths), to_the_end)
    places = [int64(layouts.between(layout, None))] if layout else []
    b.put_real(node.output, b.op("Slice", x, starts, ends, *places), layout, like=source)


@TABLE.on("STRIDED_SLICE")
def strided_slice(b: FromTflite, node: Node) -> None:
    source, begin, end, strides = b.inputs(node, 4)
    steps = b.ints(strides, "strides")
    count = len(steps)

    def has(mask: str, entry: int) -> bool:
        return bool(node.attrs.get(f"{mask}_mask", 0) >> entry & 1)

    starts, ends = b.indices(begin), b.indices(end)
    if node.attrs.get("offset"):
        ends = b.compute("Add", starts, ends)
    # Each entry stands for an axis of the source, for a new axis, or for all the other axes.
    named = sum(not (has("new_axis", i) or has("ellipsis", i)) for i in range(count))
    if b.rank(source) or node.attrs.get("ellipsis_mask"):
        b.require(named <= b.rank(source), "it has more bounds than axes")
    cut: dict[int, int] = {}  # the entry for each axis
    dropped: dict[int, int] = {}
    added: list[int] = []
    axis = 0
    for entry, step in enumerate(steps):
        if has("ellipsis", entry):
            axis += b.rank(source) - named
        elif has("new_axis", entry):
            added.append(axis - len(dropped) + len(added))
        else:
            if has("shrink_axis", entry):
                dropped[axis] = entry
            elif not (has("begin", entry) and has("end", entry) and step == 1):
                cut[axis] = entry
            axis += 1

    x, layout = b.as_made(source)
    if cut:
        # A masked bound is one of the two extremes, which follow the given bounds.
        lowest, highest = count, count + 1
        first, last = [], []
        for entry in cut.values():
            open_start, open_end = (lowest, highest) if steps[entry] > 0 else (highest, lowest)
            first.append(open_start if has("begin", entry) else entry)
            last.append(open_end if has("end", entry) else entry)
        x = b.op(
            "Slice",
            x,
            b.take(b.join(starts, [0, END]), first),
            b.take(b.join(ends, [-END, END]), last),
            int64(layouts.positions(layout, cut)),
            int64([steps[entry] for entry in cut.values()]),
        )
    for axis, entry in reversed(dropped.items()):
        index = int64(0) if has("begin", entry) else b.take(starts, entry)
        x = b.op("Gather", x, index, axis=position(layout, axis))
        layout = layouts.without(layout, [axis])
    for axis in added:
        x, layout = b.op("Unsqueeze", x, int64([axis])), layouts.with_axis(layout, axis)
    if cut or dropped or added:
        b.put_real(node.output, x, layout, like=source)
    else:
        b.put_copy(node.output, source)


@TABLE.on("REVERSE_V2")
def reverse(b: FromTflite, node: Node) -> None:
    source, axes = b.inputs(node, 2)
    x, layout = b.as_made(source)
    for axis in b.ints(axes, "axes"):
        x = b.slice(x, position(layout, b.axis(axis, b.rank(source))), -1, -END, -1)
    b.put_real(node.output, x, layout, like=source)


@TABLE.on("REVERSE_SEQUENCE")
def reverse_sequence(b: FromTflite, node: Node) -> None:
    source, lengths = b.inputs(node, 2)
    rank = b.rank(source)
    batch, time = (b.axis(node.attrs.get(key, 0), rank) for key in ("batch_dim", "seq_dim"))
    b.require(batch != time, "the batch and the sequence have one axis")
    layout = (*sorted([batch, time]), *(axis for axis in range(rank) if axis not in (batch, time)))
    places = {"batch_axis": layout.index(batch), "time_axis": layout.index(time)}
    result = b.op("ReverseSequence", b.real(source, layout), b.indices(lengths), **places)
    b.put_real(node.output, result, layout, like=source)


@TABLE.on("GATHER")
def gather(b: FromTflite, node: Node) -> None:
    source, indices = b.inputs(node, 2)
    rank, index_rank = b.rank(source), b.rank(indices)
    axis, batch = b.axis(node.attrs.get("axis", 0), rank), node.attrs.get("batch_dims", 0)
    if batch < 0:
        batch += index_rank
    b.require(0 <= batch <= min(axis, index_rank), "batch_dims is out of range")
    if not batch:
        layout = b.layout(source) if index_rank == 1 else None
        x = b.real(source, layout)
        result = b.op("Gather", x, b.indices(indices), axis=position(layout, axis))
        b.put_real(node.output, result, layout, like=source)
        return
    # GatherND wants the indexed axis next to the batch, and leaves the indices' axes there.
    x = b.real(source, (*range(batch), axis, *range(batch, axis), *range(axis + 1, rank)))
    places = b.op("Unsqueeze", b.indices(indices), int64([-1]))
    after = axis + index_rank - batch
    result_rank = after + rank - axis - 1
    layout = (*range(batch), *range(axis, after), *range(batch, axis), *range(after, result_rank))
    b.put_real(node.output, b.op("GatherND", x, places, batch_dims=batch), layout, like=source)


@TABLE.on("GATHER_ND")
def gather_nd(b: FromTflite, node: Node) -> None:
    source, indices = b.inputs(node, 2)
    b.put_real(node.output, b.op("GatherND", b.real(source), b.indices(indices)), like=source)


@TABLE.on("SCATTER_ND")
def scatter_nd(b: FromTflite, node: Node) -> None:
    indices, updates, shape = b.inputs(node, 3)
    zeros = b.op("Expand", b.number(0, updates), b.indices(shape))
    result = b.op("ScatterND", zeros, b.indices(indices), b.real(updates), reduction="add")
    b.put_real(node.output, result, like=updates)


@TABLE.on("SPARSE_TO_DENSE")
def sparse_to_dense(b: FromTflite, node: Node) -> None:
    indices, shape, values, default = b.inputs(node, 4)
    places = b.op("Reshape", b.indices(indices), int64([-1, b.size(shape, 0)]))
    updates = b.op("Expand", b.stored(values), b.op("Shape", places, end=1))
    background = b.op("Expand", b.stored(default), b.indices(shape))
    b.put_stored(node.output, b.op("ScatterND", background, places, updates))


@TABLE.on("SEGMENT_SUM")
def segment_sum(b: FromTflite, node: Node) -> None:
    data, segments = b.inputs(node, 2)
    ids = b.indices(segments)
    count = b.compute("Add", b.op("ReduceMax", ids), 1)
    b.put(node.output, _segments(b, data, ids, 1, count, "add", 0))


@TABLE.on("|".join(f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN")))
def unsorted_segments(b: FromTflite, node: Node) -> None:
    data, segments, number = b.inputs(node, 3)
    limits = np.finfo(str(data.dtype)) if dtypes.is_float(data.dtype) else np.iinfo(str(data.dtype))
    reduction, start = {
        "SUM": ("add", 0),
        "PROD": ("mul", 1),
        "MAX": ("max", limits.min),
        "MIN": ("min", limits.max),
    }[node.op.removeprefix("UNSORTED_SEGMENT_")]
    # Negative ids are ignored: they go to one more segment, which is cut off.
    ids = b.compute("Max", b.indices(segments), -1)
    count = b.compute("Add", b.take(b.indices(number), [0]), 1)
    result = _segments(b, data, ids, b.rank(segments), count, reduction, float(start))
    b.put(node.output, b.slice(result, 0, 0, -1))


def _segments(
    b: FromTflite,
    data: Value,
    ids: Indices,
    id_rank: int,
    count: Indices,
    reduction: str,
    start: float,
) -> Value:
    """Reduce the rows of `data` into `count` segments, each of which begins as `start`."""
    sizes = b.join(count, b.sizes(data, range(id_rank, b.rank(data))))
    initial = b.op("Expand", b.number(start, data), sizes)
    places = b.op("Unsqueeze", ids, int64([-1]))
    return b.op("ScatterND", initial, places, b.get(data), reduction=reduction)


@TABLE.on("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: FromTflite, node: Node) -> None:
    source, update, start = b.inputs(node, 3)
    sizes = b.sizes(update)
    room = b.compute("Sub", b.sizes(source), sizes)
    before = b.compute("Min", b.compute("Max", b.indices(start), 0), room)
    pads = b.join(before, b.compute("Sub", room, before))
    inside = b.cast(b.op("Pad", b.op("Expand", np.uint8(1), sizes), pads), "bool")
    placed = b.op("Pad", b.real(update), pads)
    result = b.where(inside, placed, b.real(source), b.real_type(source))
    b.put_real(node.output, result, like=source)


@TABLE.on("ONE_HOT")
def one_hot(b: FromTflite, node: Node) -> None:
    """Compare with each class. OneHot would count a negative index from the end."""
    indices, depth, on, off = b.inputs(node, 4)
    rank = b.rank(indices) + 1
    axis = b.axis(node.attrs.get("axis", 0), rank)
    classes = b.op("Range", int64(0), b.take(b.indices(depth), 0), int64(1))
    classes = b.reshape(classes, [-1] + [1] * (rank - 1 - axis))
    is_on = b.op("Equal", b.op("Unsqueeze", b.indices(indices), int64([axis])), classes)
    b.put_real(node.output, b.where(is_on, b.real(on), b.real(off), b.real_type(node.output)))


@TABLE.on("MATRIX_DIAG|MATRIX_SET_DIAG")
def matrix_diagonal(b: FromTflite, node: Node) -> None:
    source, diagonal = b.inputs(node)[0], b.inputs(node)[-1]
    length = b.size(diagonal, -1)
    if node.op == "MATRIX_DIAG":
        rows, columns, others = length, length, b.const(b.number(0, source))
    else:
        rows, columns, others = b.size(source, -2), b.size(source, -1), b.real(source)
    # The diagonal is as long as the shorter side, and is repeated along the longer.
    spread = b.op("Unsqueeze", b.real(diagonal), int64([-1 if rows == length else -2]))
    is_diagonal = b.op("Equal", np.arange(rows)[:, None], np.arange(columns))
    b.put_real(node.output, b.where(is_diagonal, spread, others, b.real_type(source)), like=source)


@TABLE.on("WHERE")
def where(b: FromTflite, node: Node) -> None:
    (condition,) = b.inputs(node, 1)
    b.put(node.output, b.transpose(b.op("NonZero", b.cast(b.stored(condition), "bool")), [1, 0]))


@TABLE.on("UNIQUE")
def unique(b: FromTflite, node: Node) -> None:
    (source,), (values, places) = b.inputs(node, 1), b.outputs(node, 2)
    is_integer = not dtypes.is_float(source.dtype)
    x = b.cast(b.stored(source), "int64") if is_integer else b.get(source)
    found, _, inverse = b.multi("Unique", x, outputs=3, attrs={"sorted": 0})
    b.put_stored(values, b.cast(found, source.dtype))
    b.put(places, b.cast(inverse, places.dtype))
