"""Gathering and scattering. Indices into several axes become indices into one."""

from __future__ import annotations

import math

import numpy as np

from zooport.translate import layouts
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.elementwise import in_result_type, narrowed, where
from zooport.translate.onnx_to_tflite.target import Dims, dims, int32, replaced
from zooport_codecs.graph import Array, Node, Value, derived

# For each reduction: the operators that combine the updates of a row, and apply them.
_REDUCTIONS = {
    "add": ("UNSORTED_SEGMENT_SUM", "ADD"),
    "mul": ("UNSORTED_SEGMENT_PROD", "MUL"),
    "max": ("UNSORTED_SEGMENT_MAX", "MAXIMUM"),
    "min": ("UNSORTED_SEGMENT_MIN", "MINIMUM"),
}


def _indices(b: FromOnnx, source: Value, sizes: Array) -> Value:
    """Return indices as int32, with the negative ones counted from the ends at `sizes`."""
    if (tensor := b.constant(source)) is not None:
        return b.const(derived.elementwise(lambda i: i + sizes * (i < 0), "int32", tensor))
    indices = b.cast(b.get(source), "int32")
    return where(b, b.op("LESS", indices, 0), b.op("ADD", indices, sizes), indices)


def _strides(shape: Dims) -> Array:
    return int32([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


@TABLE.on("Gather")
def gather(b: FromOnnx, node: Node) -> None:
    (source, indices), axis = b.inputs(node, 2), b.axis(node)
    layout = b.layout(source) if b.rank(indices) <= 1 else None
    x, place, size = b.get(source, layout), layouts.position(layout, axis), b.shape(source)[axis]
    if (index := b.number(indices)) is not None and -size <= index < size:
        row = b.slice(x, {place: range(int(index) % size, int(index) % size + 1)})
        result = b.reshape(row, replaced(dims(x), place, *b.shape(indices)))
    else:
        result = b.take(x, _indices(b, indices, int32(size)), place)
    b.put(node.output, result, layout if b.rank(indices) else layouts.without(layout, [axis]))


def _element_rows(b: FromOnnx, node: Node) -> tuple[Value, Value]:
    """Return the data as a vector, and the places in it that the indices name along one axis."""
    (source, indices), axis = b.inputs(node, 2), b.axis(node)
    shape, strides = b.shape(source), _strides(b.shape(source))
    rows = b.scaled(_indices(b, indices, int32(shape[axis])), int(strides[axis]))
    for other, positions in enumerate(np.indices(b.shape(indices), np.int32, sparse=True)):
        if other != axis and positions.size > 1:
            rows = b.op("ADD", rows, positions * strides[other])
    return b.reshape(b.get(source), [-1]), rows


def _tuple_rows(b: FromOnnx, node: Node) -> tuple[Value, Value]:
    """Return the data with its indexed axes merged, and the rows that tuples of indices name."""
    source, indices = b.inputs(node, 2)
    shape, first = b.shape(source), node.attrs.get("batch_dims", 0)
    *outer, length = b.shape(indices)
    indexed = shape[first : first + length]
    terms = b.op("MUL", _indices(b, indices, int32(indexed)), _strides(indexed))
    rows = b.reduce("SUM", terms, [len(outer)], keep=False)
    if first:
        starts = int32(range(math.prod(shape[:first]))) * math.prod(indexed)
        rows = b.op("ADD", rows, starts.reshape(*shape[:first], *[1] * (len(outer) - first)))
    return b.reshape(b.get(source), [-1, *shape[first + length :]]), rows


@TABLE.on("GatherElements|GatherND")
def gather_rows(b: FromOnnx, node: Node) -> None:
    data, rows = _tuple_rows(b, node) if node.op == "GatherND" else _element_rows(b, node)
    b.put(node.output, b.take(data, rows, 0))


@TABLE.on("ScatterElements|ScatterND")
def scatter(b: FromOnnx, node: Node) -> None:
    source, _, updates = b.inputs(node, 3)
    if 0 in b.shape(updates):
        b.put(node.output, *b.as_made(node))
        return
    data, rows = _tuple_rows(b, node) if node.op == "ScatterND" else _element_rows(b, node)
    rows, count = b.reshape(rows, [-1]), dims(data)[0]
    new = b.reshape(b.get(updates), [-1, *dims(data)[1:]])
    reduction = node.attrs.get("reduction", "none")
    if reduction == "none":  # each row is taken from its last update, or else from the data
        numbers = b.const(int32(range(count, count + dims(rows)[0])))
        last = b.op("UNSORTED_SEGMENT_MAX", numbers, rows, int32([count]), shape=[count])
        result = b.take(b.concat([data, new], 0), b.op("MAXIMUM", last, int32(range(count))), 0)
    else:
        b.require(reduction in _REDUCTIONS and data.dtype != "bool", f"the reduction {reduction}")
        collect, combine = _REDUCTIONS[reduction]
        collected = b.op(collect, narrowed(b, node, new), rows, int32([count]), shape=dims(data))
        result = in_result_type(b, node, b.op(combine, narrowed(b, node, data), collected))
    b.put(node.output, b.reshape(result, b.shape(source)))


@TABLE.on("OneHot")
def one_hot(b: FromOnnx, node: Node) -> None:
    indices, depth, values = b.inputs(node, 3)
    count, rank = int(b.array(depth, "depth").item()), b.rank(indices) + 1
    [axis] = b.axes([node.attrs.get("axis", -1)], rank)
    shape = b.shape(indices)
    chosen = b.reshape(_indices(b, indices, int32(count)), [*shape[:axis], 1, *shape[axis:]])
    is_hot = b.op("EQUAL", chosen, b.along(b.const(int32(range(count))), axis, rank))
    off, on = b.split(b.get(values), 0, 2)
    b.put(node.output, where(b, is_hot, on, off))


@TABLE.on("Range")
def range_(b: FromOnnx, node: Node) -> None:
    start, _, step = (b.reshape(b.get(x), []) for x in b.inputs(node, 3))
    counts = np.arange(b.shape(node.output)[0], dtype=start.dtype)
    b.put(node.output, b.op("ADD", b.op("MUL", step, counts), start))
