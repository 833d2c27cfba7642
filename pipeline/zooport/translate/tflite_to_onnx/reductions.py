"""Operators that work along axes, in whichever layout their operand has."""

from __future__ import annotations

from zooport.translate import layouts
from zooport.translate.layouts import position
from zooport.translate.onnx_builder import int64
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node

_REDUCTIONS = {
    "MEAN": "ReduceMean",
    "REDUCE_ALL": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_PROD": "ReduceProd",
    "SUM": "ReduceSum",
}
_L2_EPSILON = 1e-6  # LiteRT's


@TABLE.on("|".join(_REDUCTIONS))
def reduce(b: FromTflite, node: Node) -> None:
    source, operand = b.inputs(node, 2)
    op, keeps = _REDUCTIONS[node.op], int(node.attrs.get("keep_dims", 0))
    if not b.constant(operand):
        axes = b.op("Reshape", b.indices(operand), int64([-1]))
        result = b.op(op, b.real(source), axes, keepdims=keeps, noop_with_empty_axes=1)
        b.put_real(node.output, result)
        return
    rank = b.rank(source)
    reduced = {b.axis(axis, rank) for axis in b.ints(operand, "axes")}
    x, layout = b.as_made(source)
    places = sorted(layouts.positions(layout, reduced))
    if not places:
        result = b.op("Identity", x)
    elif op == "ReduceMean" and b.quantisation(source) and places == list(range(2, rank)):
        result = b.op("GlobalAveragePool", x)  # has an integer kernel, which ReduceMean lacks
        if not keeps:
            result = b.op("Squeeze", b.rounded(result, node.output), int64(places))
    else:
        result = b.op(op, x, int64(places), keepdims=keeps)
    b.put_real(node.output, result, layout if keeps else layouts.without(layout, reduced))


@TABLE.on("ARG_MAX|ARG_MIN")
def arg_extreme(b: FromTflite, node: Node) -> None:
    source, operand = b.inputs(node, 2)
    axis = b.axis(b.integer(operand, "axis"), b.rank(source))
    x, layout = b.as_made(source)
    if source.dtype == "bool":
        x = b.cast(x, "int32")
    op = "ArgMax" if node.op == "ARG_MAX" else "ArgMin"
    found = b.op(op, x, axis=position(layout, axis), keepdims=0)
    b.put(node.output, b.cast(found, node.output.dtype), layouts.without(layout, [axis]))


@TABLE.on("SOFTMAX|LOG_SOFTMAX")
def softmax(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    x, layout = b.as_made(source)
    if node.op == "SOFTMAX" and (beta := node.attrs.get("beta", 0.0)) != 1:
        x = b.op("Mul", x, b.number(beta, source))
    op = "Softmax" if node.op == "SOFTMAX" else "LogSoftmax"
    b.put_real(node.output, b.op(op, x, axis=position(layout, b.rank(source) - 1)), layout)


@TABLE.on("L2_NORMALIZATION")
def l2_normalization(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    x, layout = b.as_made(source)
    norm = b.op("ReduceL2", x, int64([position(layout, b.rank(source) - 1)]))
    b.put_activated(node, b.op("Div", x, b.op("Max", norm, b.number(_L2_EPSILON, source))), layout)


@TABLE.on("CUMSUM")
def cumulative_sum(b: FromTflite, node: Node) -> None:
    source, operand = b.inputs(node, 2)
    axis = b.axis(b.integer(operand, "axis"), b.rank(source))
    x, layout = b.as_made(source)
    options = {key: int(node.attrs.get(key, 0)) for key in ("exclusive", "reverse")}
    b.put_real(node.output, b.op("CumSum", x, int64(position(layout, axis)), **options), layout)


@TABLE.on("TOPK_V2")
def top_k(b: FromTflite, node: Node) -> None:
    (source, k), (values, indices) = b.inputs(node, 2), b.outputs(node, 2)
    x, layout = b.as_made(source)
    attrs = {"axis": position(layout, b.rank(source) - 1)}
    largest, places = b.multi("TopK", x, b.take(b.indices(k), [0]), outputs=2, attrs=attrs)
    b.put_real(values, largest, layout, like=source)
    b.put(indices, b.cast(places, indices.dtype), layout)
