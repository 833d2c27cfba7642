"""Reductions, softmax, running sums and TopK."""

from __future__ import annotations

import math

from zooport.dialects.onnx.shapes.operators import reduced_axes
from zooport.translate import layouts
from zooport.translate.layouts import Layout
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.elementwise import (
    absolute,
    in_result_type,
    narrowed,
    widened,
)
from zooport.translate.onnx_to_tflite.target import LARGEST_FLOAT, dims, int32
from zooport_codecs.graph import Node, Value

_DIRECT = {
    "ReduceMax": "REDUCE_MAX",
    "ReduceMean": "MEAN",
    "ReduceMin": "REDUCE_MIN",
    "ReduceProd": "REDUCE_PROD",
    "ReduceSum": "SUM",
}


def _reduced(b: FromOnnx, op: str, x: Value, axes: list[int], keep: bool) -> Value:
    if op in _DIRECT:
        return b.reduce(_DIRECT[op], b.cast(x, "int32") if x.dtype == "bool" else x, axes, keep)
    if op == "ReduceL1":
        return b.reduce("SUM", absolute(b, x), axes, keep)
    if op == "ReduceSumSquare":
        return b.reduce("SUM", b.op("MUL", x, x), axes, keep)
    x = b.cast(x, "float32")
    if op == "ReduceL2":
        return b.op("SQRT", b.reduce("SUM", b.op("SQUARE", x), axes, keep))
    if op == "ReduceLogSum":
        return b.op("LOG", b.reduce("SUM", x, axes, keep))
    peak = b.clip(b.reduce("REDUCE_MAX", x, axes), -LARGEST_FLOAT, LARGEST_FLOAT)
    total = b.reduce("SUM", b.op("EXP", b.op("SUB", x, peak)), axes, keep)
    return b.op("ADD", b.op("LOG", total), b.reshape(peak, dims(total)))


@TABLE.on("|".join(_DIRECT) + "|ReduceL1|ReduceL2|ReduceLogSum|ReduceLogSumExp|ReduceSumSquare")
def reduce(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    b.shape(node.output)  # declines axes that are invalid
    axes, keep = reduced_axes(b.call(node)), bool(node.attrs.get("keepdims", 1))
    places = layouts.positions(layout, axes)
    result = in_result_type(b, node, _reduced(b, node.op, widened(b, x), places, keep))
    b.put(node.output, result, layout if keep else layouts.without(layout, axes))


@TABLE.on("GlobalAveragePool|GlobalMaxPool|GlobalLpPool")
def global_pool(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    places = layouts.positions(layout, range(2, len(dims(x))))
    if node.op == "GlobalLpPool":
        p = node.attrs.get("p", 2)
        result = b.op("POW", b.reduce("SUM", b.op("POW", b.op("ABS", x), p), places), 1 / p)
    else:
        result = b.reduce("MEAN" if node.op == "GlobalAveragePool" else "REDUCE_MAX", x, places)
    b.put(node.output, result, layout)


def _first_extreme(b: FromOnnx, op: str, x: Value, axis: int) -> Value:
    shape = [size for other, size in enumerate(dims(x)) if other != axis]
    return b.op(op, x, int32([axis]), shape=shape, dtype="int64", output_type="INT64")


@TABLE.on("ArgMax|ArgMin")
def arg_extreme(b: FromOnnx, node: Node) -> None:
    (x, layout), axis = b.as_made(node), b.axis(node)
    x, place = narrowed(b, node, x), layouts.position(layout, axis)
    op = "ARG_MAX" if node.op == "ArgMax" else "ARG_MIN"
    if node.attrs.get("select_last_index"):
        found = _first_extreme(b, op, b.reverse(x, place), place)
        found = b.op("SUB", dims(x)[place] - 1, found)
    else:
        found = _first_extreme(b, op, x, place)
    if node.attrs.get("keepdims", 1):
        shape = [1 if other == place else size for other, size in enumerate(dims(x))]
        b.put(node.output, b.reshape(found, shape), layout)
    else:
        b.put(node.output, found, layouts.without(layout, [axis]))


def _with_axis_last(b: FromOnnx, source: Value, axis: int) -> tuple[Value, Layout]:
    order = layouts.order(b.layout(source), b.rank(source))
    layout = layouts.normal([*(other for other in order if other != axis), axis])
    return b.get(source, layout), layout


@TABLE.on("Softmax|LogSoftmax|Hardmax")
def softmax(b: FromOnnx, node: Node) -> None:
    [source] = b.inputs(node, 1)
    axis, shape = b.axis(node, -1 if b.opset >= 13 else 1), b.shape(source)
    if b.opset >= 13 or math.prod(shape[axis + 1 :]) == 1:
        x, layout = _with_axis_last(b, source, axis)
        rows = x
    else:  # older opsets take all the axes from `axis` on as one
        x, layout = b.get(source), None
        rows = b.reshape(x, [-1, math.prod(shape[axis:])])
    if node.op == "Softmax":
        result = b.op("SOFTMAX", rows, beta=1.0)
    elif node.op == "LogSoftmax":
        result = b.op("LOG_SOFTMAX", rows)
    else:
        rows = b.reshape(rows, [-1, dims(rows)[-1]])
        found = b.reshape(b.cast(_first_extreme(b, "ARG_MAX", rows, 1), "int32"), [-1, 1])
        result = b.cast(b.op("EQUAL", found, int32(range(dims(rows)[1]))), "float32")
    b.put(node.output, b.reshape(result, dims(x)), layout)


@TABLE.on("CumSum")
def cumulative_sum(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    [axis] = b.axes([b.array(b.inputs(node, 2)[1], "axis").item()], len(dims(x)))
    exclusive, reverse = bool(node.attrs.get("exclusive")), bool(node.attrs.get("reverse"))
    position = int32(layouts.position(layout, axis))
    result = b.op("CUMSUM", widened(b, x), position, exclusive=exclusive, reverse=reverse)
    b.put(node.output, in_result_type(b, node, result), layout)


@TABLE.on("TopK")
def top_k(b: FromOnnx, node: Node) -> None:
    (source, k), axis = b.inputs(node, 2), b.axis(node, -1)
    x, layout = _with_axis_last(b, source, axis)
    count, is_largest = b.array(k, "k").item(), node.attrs.get("largest", 1)
    x, shape = widened(b, x), (*dims(x)[:-1], count)
    values = Value(b.name_for("values"), x.dtype, shape)
    indices = Value(b.name_for("indices"), "int32", shape)
    operands = [x if is_largest else b.op("NEG", x), b.const(int32(count))]
    b.emit("TOPK_V2", operands, [values, indices], {})
    if not is_largest:
        values = b.op("NEG", values)
    b.put(node.output, in_result_type(b, node, values), layout)
    for output in filter(None, node.outputs[1:]):
        b.put(output, b.cast(indices, "int64"), layout)
