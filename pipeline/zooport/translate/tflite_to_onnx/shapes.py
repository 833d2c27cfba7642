"""Operators that move elements, or make tensors of a given shape. Most work in any layout."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from zooport.translate import layouts
from zooport.translate.builder import FIX_SIZES
from zooport.translate.layouts import Layout, position
from zooport.translate.onnx_builder import Indices, int64, reshape_target
from zooport.translate.qdq import Constant
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node, Shape, Value, derived


def _put_reshaped(b: FromTflite, node: Node, source: Value, target: Indices) -> None:
    """Reshape `source`. If only axes of size 1 come and go, the others keep their layout."""
    if str(source.dtype).startswith("complex"):
        b.put(node.output, b.reshape(b.get(source), b.join(target, [2])))
        return
    before, after = b.shape(source), b.shape(node.output)
    constant = b.constant(source)
    if constant and not isinstance(target, Value) and _can_reshape(constant, after):
        tensor = derived.reshaped(constant.tensor, reshape_target(after) or ())
        b.shared.constants[node.output] = replace(constant, tensor=tensor)
        return
    have, layout = b.layout(source), None
    old, new = layouts.long_axes(before), layouts.long_axes(after)
    if layouts.long_axes(before, have) != old:
        is_plain = [before[axis] for axis in old] == [after[axis] for axis in new]
        if is_plain and reshape_target(after):
            moved = [new[old.index(axis)] for axis in layouts.long_axes(before, have)]
            layout = _layout_with(after, moved)
            target = b.take(target, layouts.order(layout, len(after)))
        else:
            have = None
    b.put_real(node.output, b.reshape(b.real(source, have), target), layout, like=source)


def _can_reshape(constant: Constant, shape: Shape) -> bool:
    has_axis = constant.quantisation is not None and constant.quantisation.axis is not None
    return not has_axis and math.prod(reshape_target(shape) or [-1]) == constant.tensor.size


def _layout_with(shape: Shape, long_axes: list[int]) -> Layout:
    """Return a layout that has the axes longer than 1 in this order, channels first if it can."""
    layout = layouts.channels_first(len(shape))
    if layouts.long_axes(shape, layout) == long_axes:
        return layout
    rest = iter(long_axes)
    return layouts.normal([axis if size == 1 else next(rest) for axis, size in enumerate(shape)])


@TABLE.on("RESHAPE")
def reshape(b: FromTflite, node: Node) -> None:
    (source,), operand = b.inputs(node, 1), node.input(1)
    stated = b.shape(node.output)
    if operand is None or (b.rank(operand) != 1 and "new_shape" in node.attrs):
        sizes = node.attrs.get("new_shape", [])
        target: Indices = int64([] if sizes == [0] else sizes)  # old files write a scalar so
    elif b.rank(operand) != 1 or (not b.constant(operand) and _is_stated(b, source, stated)):
        target = int64(b.known(reshape_target(stated), "the new shape is no vector"))
    else:
        target = b.indices(operand)
    _put_reshaped(b, node, source, target)


def _is_stated(b: FromTflite, source: Value, stated: Shape) -> bool:
    """Return whether the result's shape can be trusted. Old files state 1 for a free size."""
    if not stated or reshape_target(stated) is None:
        return False
    if None in stated:
        return True
    before = reshape_target(b.shape(source)) or [-1]
    return math.prod(before) == math.prod(reshape_target(stated) or ())


@TABLE.on("SQUEEZE")
def squeeze(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    shape = b.shape(source)
    axes = {b.axis(axis, len(shape)) for axis in node.attrs.get("squeeze_dims", ())}
    if not axes:
        axes = {axis for axis, size in enumerate(shape) if size == 1}
        b.require(
            len(shape) - len(axes) == b.rank(node.output) or None not in shape,
            f"it squeezes free sizes; {FIX_SIZES}",
        )
    x, layout = b.as_made(source)
    places = int64(layouts.positions(layout, sorted(axes)))
    result = b.op("Squeeze", x, places) if axes else b.op("Identity", x)
    b.put_real(node.output, result, layouts.without(layout, axes), like=source)


@TABLE.on("EXPAND_DIMS")
def expand_dims(b: FromTflite, node: Node) -> None:
    source, operand = b.inputs(node, 2)
    rank = b.rank(source) + 1
    axis = b.new_axis(b.integer(operand, "axis"), source)
    x, have = b.as_made(source)
    layout = layouts.channels_first(rank)
    if have is None or layouts.without(layout, [axis]) != have:
        layout = layouts.with_axis(have, axis)
    result = b.op("Unsqueeze", x, int64([position(layout, axis)]))
    b.put_real(node.output, result, layout, like=source)


@TABLE.on("TRANSPOSE")
def transpose(b: FromTflite, node: Node) -> None:
    source, operand = b.inputs(node, 2)
    given = b.ints(operand, "permutation")
    rank = b.rank(source) or len(given)
    axes = [b.axis(axis, rank) for axis in given]
    b.require(sorted(axes) == list(range(rank)), "the axes are no permutation")
    if constant := b.constant(source):
        b.shared.constants[node.output] = constant.in_layout(layouts.normal(axes))
        return
    # A transpose that leads to or from a convolution only renames the axes.
    have = b.layout(source)
    layout = layouts.normal([axes.index(axis) for axis in layouts.order(have, rank)])
    if layout not in (None, layouts.channels_first(rank)):
        have, layout = tuple(axes), None
    b.put(node.output, b.op("Identity", b.get(source, have)), layout)


@TABLE.on("CONCATENATION")
def concatenation(b: FromTflite, node: Node) -> None:
    sources = b.inputs(node)
    axis = b.axis(node.attrs.get("axis", 0), b.rank(sources[0]))
    parts, layout = b.aligned(sources)
    b.put_activated(node, b.op("Concat", *parts, axis=position(layout, axis)), layout)


@TABLE.on("PACK")
def pack(b: FromTflite, node: Node) -> None:
    sources = b.inputs(node)
    axis = b.new_axis(node.attrs.get("axis", 0), sources[0])
    parts, layout = b.aligned(sources)
    slabs = [b.op("Unsqueeze", part, int64([axis])) for part in parts]
    b.put_real(node.output, b.op("Concat", *slabs, axis=axis), layouts.with_axis(layout, axis))


@TABLE.on("UNPACK")
def unpack(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    axis = b.axis(node.attrs.get("axis", 0), b.rank(source))
    x, layout = b.as_made(source)
    for index, output in enumerate(b.outputs(node)):
        part = b.op("Gather", x, int64(index), axis=position(layout, axis))
        b.put_real(output, part, layouts.without(layout, [axis]), like=source)


@TABLE.on("SPLIT|SPLIT_V")
def split(b: FromTflite, node: Node) -> None:
    outputs = b.outputs(node)
    if node.op == "SPLIT":
        (operand, source), lengths = b.inputs(node, 2), None
    else:
        source, lengths, operand = b.inputs(node, 3)
    axis = b.axis(b.integer(operand, "axis"), b.rank(source))
    x, layout = b.as_made(source)
    attrs = {"axis": position(layout, axis)}
    if lengths is None:
        operands: list[Indices] = [x]
        attrs["num_outputs"] = len(outputs)
    else:
        sizes = b.indices(lengths)
        if isinstance(sizes, Value) or -1 in sizes:
            sizes = b.split_sizes(sizes, b.sizes(source, [axis]))
        operands = [x, sizes]
    parts = b.multi("Split", *operands, outputs=len(outputs), attrs=attrs)
    for output, part in zip(outputs, parts, strict=True):
        b.put_real(output, part, layout, like=source)


@TABLE.on("TILE")
def tile(b: FromTflite, node: Node) -> None:
    source, multiples = b.inputs(node, 2)
    x, layout = b.as_made(source)
    repeats = b.take(b.indices(multiples), layout) if layout else b.indices(multiples)
    b.put_real(node.output, b.op("Tile", x, repeats), layout, like=source)


@TABLE.on("BROADCAST_TO")
def broadcast_to(b: FromTflite, node: Node) -> None:
    source, shape = b.inputs(node, 2)
    layout = b.layout(source) if b.rank(source) == b.rank(node.output) else None
    sizes = b.take(b.indices(shape), layout) if layout else b.indices(shape)
    b.put_real(node.output, b.op("Expand", b.real(source, layout), sizes), layout, like=source)


@TABLE.on("BROADCAST_ARGS")
def broadcast_args(b: FromTflite, node: Node) -> None:
    first, second = map(b.indices, b.inputs(node, 2))
    both = b.op("Expand", b.op("Expand", np.uint8(0), first), second)
    b.put(node.output, b.cast(b.op("Shape", both), node.output.dtype))


@TABLE.on("SHAPE")
def shape_of(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    layout = b.layout(source)
    sizes = b.op("Shape", b.get(source, layout))
    if layout:
        sizes = b.op("Gather", sizes, int64(layouts.between(layout, None)))
    b.put(node.output, b.cast(sizes, node.output.dtype))


@TABLE.on("RANK")
def rank_of(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    sizes = b.op("Shape", b.get(source, b.layout(source)))
    b.put(node.output, b.cast(b.op("Size", sizes), node.output.dtype))


@TABLE.on("FILL")
def fill(b: FromTflite, node: Node) -> None:
    shape, source = b.inputs(node, 2)
    b.put_real(node.output, b.op("Expand", b.real(source), b.indices(shape)), like=source)


@TABLE.on("ZEROS_LIKE")
def zeros_like(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    layout = b.layout(source)
    sizes = b.op("Shape", b.get(source, layout))
    b.put_real(node.output, b.op("Expand", b.number(0, node.output), sizes), layout)


@TABLE.on("RANGE")
def range_of(b: FromTflite, node: Node) -> None:
    bounds = [b.reshape(b.get(source), []) for source in b.inputs(node, 3)]
    b.put(node.output, b.op("Range", *bounds))
