"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zooport.translate.onnx_to_tflite import subgraphs
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.target import dims
from zooport_codecs.graph import Graph, Node, Value

_MAX_TRIPS = 2**31 - 1


def _inline(b: FromOnnx, graph: Graph, arguments: Sequence[Value] = ()) -> list[Value]:
    """Translate a nested graph with `b`, and return its results."""
    b.require(len(graph.inputs) == len(arguments), "its body takes other operands")
    for parameter, argument in zip(graph.inputs, arguments, strict=True):
        b.assume(parameter, argument.dtype, dims(argument))
        b.put(parameter, argument)
    stem = b.stem
    b.translate(graph.nodes)
    b.stem = stem
    b.require(b.shared.lost.isdisjoint(graph.outputs), "it holds unsupported operators")
    return [b.get(value) for value in graph.outputs]


@TABLE.on("If")
def branch(b: FromOnnx, node: Node) -> None:
    [condition] = b.inputs(node, 1)
    graphs = node.attrs["then_branch"], node.attrs["else_branch"]
    if (decided := b.number(condition)) is not None:
        b.put_outputs(node, *_inline(b, graphs[0 if decided else 1]))
        return
    sides = [b.nested(b.name_for(name)) for name in ("then", "else")]
    for side, graph in zip(sides, graphs, strict=True):
        subgraphs.set_outputs(side, _inline(side, graph))
    is_alike = subgraphs.have_same_form(sides[0].graph.outputs, sides[1].graph.outputs)
    b.require(is_alike, "its branches give different sizes")
    b.put_outputs(node, *subgraphs.branch(b, b.get(condition), *sides))


def _stays_true(b: FromOnnx, body: Graph) -> bool:
    """Return whether a loop's body never makes its condition false."""
    result = body.outputs[0]
    while result.producer and result.producer.op == "Identity":
        [result] = b.inputs(result.producer, 1)
    constant = b.shared.onnx.constant(result)
    return result is body.inputs[1] or bool(constant and constant.numpy().all())


@TABLE.on("Loop")
def loop(b: FromOnnx, node: Node) -> None:
    body, limit, condition = node.attrs["body"], node.input(0), node.input(1)
    initial = [b.get(value) for value in node.inputs[2:] if value]
    count: int | Value = _MAX_TRIPS
    if (fixed := b.number(limit)) is not None:
        count = min(max(int(fixed), 0), _MAX_TRIPS)
    elif limit is not None:
        count = b.cast(b.clip(b.reshape(b.get(limit), []), 0, _MAX_TRIPS), "int32")
    starts = b.reshape(b.get(condition), []) if condition else b.const(np.bool_(True))
    is_counted = (condition is None or b.number(condition)) and _stays_true(b, body)
    b.require(limit or not is_counted, "it never ends")

    def step(inner: FromOnnx, trip: Value, carried: list[Value]) -> tuple[list[Value], list[Value]]:
        counters = zip((inner.cast(trip, "int64"), carried[0]), body.inputs, strict=False)
        given = [inner.reshape(x, [1] * len(formal.shape or ())) for x, formal in counters]
        goes_on, *results = _inline(inner, body, [*given, *carried[1:]])
        return [inner.reshape(goes_on, []), *results[: len(initial)]], results[len(initial) :]

    carried, stacked = subgraphs.repeat(b, count, [starts, *initial], step, not is_counted)
    b.put_outputs(node, *carried[1:], *stacked)


@TABLE.on("Scan")
def scan(b: FromOnnx, node: Node) -> None:
    def settings(name: str, count: int) -> list[int]:
        return list(node.attrs.get(name) or [0] * count)

    operands, count = list(map(b.get, b.inputs(node))), node.attrs["num_scan_inputs"]
    initial, sequences = operands[:-count], []
    ways = settings("scan_input_axes", count), settings("scan_input_directions", count)
    for x, axis, is_reversed in zip(operands[-count:], *ways, strict=True):
        [axis] = b.axes([axis], len(dims(x)))
        sequences.append((b.reverse(x, axis) if is_reversed else x, axis))

    def step(inner: FromOnnx, trip: Value, carried: list[Value]) -> tuple[list[Value], list[Value]]:
        rows = [inner.take(x, trip, axis) for x, axis in sequences]
        results = _inline(inner, node.attrs["body"], [*carried, *rows])
        return results[: len(initial)], results[len(initial) :]

    first, axis = sequences[0]
    results, stacked = subgraphs.repeat(b, dims(first)[axis], initial, step)
    count = len(stacked)
    ways = settings("scan_output_axes", count), settings("scan_output_directions", count)
    for x, axis, is_reversed in zip(stacked, *ways, strict=True):
        order = list(range(1, len(dims(x))))
        order.insert(axis % len(dims(x)), 0)
        results.append(b.transpose(b.reverse(x, 0) if is_reversed else x, order))
    b.put_outputs(node, *results)
