"""Slicing, gathering, scattering and sorting."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import END, Indices, int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Node, Value

_REDUCTIONS = {"none": "none", "sum": "add", "prod": "mul", "min": "min", "max": "max"}


def _slice_operands(b: FromOpenVino, operands: list[Value]) -> list[Indices]:
    """Return the start, stop, step and axes of a slice in the order that ONNX takes them."""
    start, stop, step, *axes = map(b.indices, operands)
    return [start, stop, axes[0] if axes else int64(range(b.size(operands[0], 0))), step]


@TABLE.on("Slice")
def slice_(b: FromOpenVino, node: Node) -> None:
    x, *bounds = b.operands(node)
    b.put_outputs(node, b.op("Slice", x, *_slice_operands(b, bounds)))


@TABLE.on("SliceScatter")
def slice_scatter(b: FromOpenVino, node: Node) -> None:
    x, updates, *bounds = b.operands(node)
    shape = b.op("Shape", x)
    places = b.reshape(b.count_to(b.op("Size", x)), shape)
    places = b.op("Slice", places, *_slice_operands(b, bounds))
    flat = [b.reshape(value, [-1]) for value in (x, places, updates)]
    b.put_outputs(node, b.reshape(b.op("ScatterElements", *flat), shape))


@TABLE.on("StridedSlice")
def strided_slice(b: FromOpenVino, node: Node) -> None:
    x, first, last = b.operands(node, 3)
    begin, end, count = b.indices(first), b.indices(last), b.size(first, 0)
    stride = b.optional(node, 3)
    steps = b.array(stride, "stride").tolist() if stride else [1] * count
    open_begin, open_end, new, shrunk, ellipsis = (
        {place for place, bit in enumerate(b.ints(node, f"{name}_mask")[:count]) if bit}
        for name in ("begin", "end", "new_axis", "shrink_axis", "ellipsis")
    )
    sliced: dict[int, int] = {}  # for each axis, its place in the operands
    picked: dict[int, int] = {}
    added: list[int] = []
    axis = 0
    for place in range(count):
        if place in ellipsis:
            axis = b.rank(x) - len(set(range(place + 1, count)) - new)
        elif place in new:
            added.append(axis - len(picked) + len(added))
        else:
            if place in shrunk:
                picked[axis] = place
            else:
                sliced[axis] = place
            axis += 1

    def bounds(given: Indices, is_open: set[int], forwards: int, backwards: int) -> Indices:
        """Return `given` with each masked bound replaced, by the direction of its step."""
        ends = [forwards if step > 0 else backwards for step in steps]
        places = [count + place if place in is_open else place for place in range(count)]
        return b.take(b.join(given, ends), places) if is_open else given

    begin, end = bounds(begin, open_begin, 0, -1), bounds(end, open_end, END, -END)
    if places := list(sliced.values()):
        starts, stops = b.take(begin, places), b.take(end, places)
        x = b.op("Slice", x, starts, stops, int64(list(sliced)), int64(steps)[places])
    for axis, place in reversed(picked.items()):
        x = b.op("Gather", x, b.take(begin, place), axis=axis)
    b.put_outputs(node, b.unsqueeze(x, *added))


@TABLE.on("Gather")
def gather(b: FromOpenVino, node: Node) -> None:
    x, indices, listed = b.operands(node, 3)
    batch = b.integer(node, "batch_dims", 0)
    if b.dtype(indices) != "int32" or batch:
        indices = b.as_type(indices, "int64")
    if not batch:
        b.put_outputs(node, b.op("Gather", x, indices, axis=b.axis(listed)))
        return
    [axis], rank, index_rank = b.axes(listed, x), b.rank(x), b.rank(indices)
    batch = batch + index_rank if batch < 0 else batch
    x = b.transpose(x, [*range(batch), axis, *range(batch, axis), *range(axis + 1, rank)])
    y = b.op("GatherND", x, b.unsqueeze(indices, -1), batch_dims=batch)
    after = index_rank + axis - batch  # the axes that `axis` jumped over end here
    order = [*range(batch), *range(index_rank, after), *range(batch, index_rank)]
    b.put_outputs(node, b.transpose(y, [*order, *range(after, after + rank - axis - 1)]))


@TABLE.on("GatherElements")
def gather_elements(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, b.op("GatherElements", *b.operands(node, 2), axis=b.integer(node, "axis")))


@TABLE.on("GatherND")
def gather_nd(b: FromOpenVino, node: Node) -> None:
    x, indices = b.operands(node, 2)
    batch = b.integer(node, "batch_dims", 0)
    y = b.op("GatherND", x, b.as_type(indices, "int64"), batch_dims=batch)
    if b.version(node) < 8 and batch > 1:
        y = b.reshape(y, b.join([-1], b.op("Shape", y, start=batch)))
    b.put_outputs(node, y)


@TABLE.on("ScatterNDUpdate")
def scatter_nd(b: FromOpenVino, node: Node) -> None:
    x, indices, updates = b.operands(node, 3)
    kind = b.text(node, "reduction", "none")
    if kind == "sub":
        kind, updates = "sum", b.op("Neg", updates)
    reduction = b.known(_REDUCTIONS.get(kind), f"the reduction {kind}")
    places = b.as_type(indices, "int64")
    b.put_outputs(node, b.op("ScatterND", x, places, updates, reduction=reduction))


@TABLE.on("ScatterUpdate")
def scatter_update(b: FromOpenVino, node: Node) -> None:
    x, indices, updates, listed = b.operands(node, 4)
    [axis] = b.axes(listed, x)
    places = b.reshape(b.as_type(indices, "int64"), [-1, *[1] * (b.rank(x) - axis - 1)])
    before, after = b.op("Shape", x, end=axis), b.op("Shape", x, start=axis + 1)
    shape = b.join(before, b.dims(places, [0]), after)
    everywhere = b.op("Expand", places, shape)
    updates = b.reshape(updates, shape)
    b.put_outputs(node, b.op("ScatterElements", x, everywhere, updates, axis=axis))


@TABLE.on("ScatterElementsUpdate")
def scatter_elements(b: FromOpenVino, node: Node) -> None:
    x, indices, updates, listed = b.operands(node, 4)
    kind, keeps = b.text(node, "reduction", "none"), b.flag(node, "use_init_val", True)
    axis = b.axis(listed)

    def scatter(into: Value, numbers: Value, reduction: str) -> Value:
        return b.op("ScatterElements", into, indices, numbers, axis=axis, reduction=reduction)

    def filled(like: Value, number: int) -> Value:
        return b.op("Expand", b.like(x, number), b.op("Shape", like))

    start = x
    if not keeps and kind != "none":  # start from what changes no result
        neutral = updates if kind in ("min", "max") else filled(updates, int(kind == "prod"))
        start = scatter(x, neutral, "none")
    if kind == "mean":
        b.require(b.dtype(x).startswith("float"), "the mean of integers")
        counts = scatter(filled(x, int(keeps)), filled(updates, 1), "add")
        total = scatter(start, updates, "add")
        b.put_outputs(node, b.op("Div", total, b.op("Max", counts, b.like(x, 1))))
    else:
        reduction = b.known(_REDUCTIONS.get(kind), f"the reduction {kind}")
        b.put_outputs(node, scatter(start, updates, reduction))


@TABLE.on("OneHot")
def one_hot(b: FromOpenVino, node: Node) -> None:
    indices, depth, on, off = b.operands(node, 4)
    rank, indices, count = b.rank(indices) + 1, b.as_type(indices, "int64"), b.indices(depth)
    axis = b.integer(node, "axis") % rank
    if b.text(node, "negative_indices_mode", "") == "normalize":
        is_negative = b.cast(b.op("Less", indices, int64(0)), "int64")
        indices = b.op("Add", indices, b.op("Mul", is_negative, b.scalar(count)))
    classes = b.reshape(b.count_to(count), [-1, *[1] * (rank - 1 - axis)])
    is_on = b.cast(b.op("Equal", b.unsqueeze(indices, axis), classes), "int32")
    choices = b.op("Concat", b.reshape(off, [1]), b.reshape(on, [1]), axis=0)
    b.put_outputs(node, b.op("Gather", choices, is_on))


@TABLE.on("TopK")
def top_k(b: FromOpenVino, node: Node) -> None:
    x, wanted = b.operands(node, 2)
    axis = b.integer(node, "axis")
    count = b.compute("Min", b.indices(wanted), b.dims(x, [axis]))
    attrs = {"axis": axis, "largest": int(b.text(node, "mode") == "max")}
    values, indices = b.multi("TopK", x, count, outputs=2, attrs=attrs)
    if b.text(node, "sort", "value") == "index":
        indices, _ = b.multi("TopK", indices, count, outputs=2, attrs=attrs | {"largest": 0})
        values = b.op("GatherElements", x, indices, axis=axis)
    index_type = b.element_type(node, "index_element_type", "i32")
    b.put_outputs(node, values, b.as_type(indices, index_type))


@TABLE.on("NonZero")
def non_zero(b: FromOpenVino, node: Node) -> None:
    places = b.op("NonZero", b.as_type(b.operands(node, 1)[0], "bool"))
    b.put_outputs(node, b.as_type(places, b.element_type(node, "output_type", "i64")))


@TABLE.on("Unique")
def unique(b: FromOpenVino, node: Node) -> None:
    [x], axis = b.operands(node, 1), b.optional(node, 1)
    attrs = {"sorted": int(b.flag(node, "sorted", True))}
    if axis is not None:
        attrs["axis"] = b.axis(axis)
    dtype = b.dtype(x)
    held = b.as_type(x, "int64" if "int" in dtype else dtype)  # for ONNX Runtime
    values, *integers = b.multi("Unique", held, outputs=4, attrs=attrs)
    index_type = b.element_type(node, "index_element_type", "i64")
    types = [index_type, index_type, b.element_type(node, "count_element_type", "i64")]
    b.put_outputs(node, b.as_type(values, dtype), *map(b.as_type, integers, types))


@TABLE.on("Reverse")
def reverse(b: FromOpenVino, node: Node) -> None:
    x, listed = b.operands(node, 2)
    axes = b.array(listed, "axis")
    if b.text(node, "mode") == "mask":
        axes = np.flatnonzero(axes)
    for axis in np.unique(axes):
        x = b.slice(x, int(axis), -1, -END, -1)
    b.put_outputs(node, x)


@TABLE.on("ReverseSequence")
def reverse_sequence(b: FromOpenVino, node: Node) -> None:
    x, lengths = b.operands(node, 2)
    rank = b.rank(x)
    leading = [b.integer(node, "batch_axis", 0) % rank, b.integer(node, "seq_axis", 1) % rank]
    order = [*leading, *(axis for axis in range(rank) if axis not in leading)]
    lengths = b.as_type(lengths, "int64")
    y = b.op("ReverseSequence", b.transpose(x, order), lengths, batch_axis=0, time_axis=1)
    b.put_outputs(node, b.transpose(y, np.argsort(order).tolist()))


@TABLE.on("Roll")
def roll(b: FromOpenVino, node: Node) -> None:
    x, shifts, listed = b.operands(node, 3)
    for place, axis in enumerate(b.axes(listed, x)):
        shift = b.take(b.indices(shifts), [0 if b.shape(shifts) in ([], [1]) else place])
        size = b.dims(x, [axis])
        cut = b.compute("Sub", size, b.compute("Mod", shift, size))
        tail = b.op("Slice", x, cut, int64([END]), int64([axis]))
        x = b.op("Concat", tail, b.op("Slice", x, int64([0]), cut, int64([axis])), axis=axis)
    b.put_outputs(node, x)


@TABLE.on("EmbeddingBagPackedSum|EmbeddingBagPacked")
def embedding_bag(b: FromOpenVino, node: Node) -> None:
    table, indices = b.operands(node, 2)
    rows = b.op("Gather", table, indices)
    if weights := b.optional(node, 2):
        rows = b.op("Mul", rows, b.unsqueeze(weights, *range(2, b.rank(table) + 1)))
    op = "ReduceMean" if b.text(node, "reduction", "sum") == "mean" else "ReduceSum"
    b.put_outputs(node, b.op(op, rows, int64([1]), keepdims=0))
