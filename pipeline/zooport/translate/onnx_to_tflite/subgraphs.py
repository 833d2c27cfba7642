"""Finishing graphs, and building the subgraphs of IF and WHILE."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from zooport.translate.onnx_to_tflite import integers, operators
from zooport.translate.onnx_to_tflite.builder import FromOnnx
from zooport.translate.onnx_to_tflite.target import dims, int32, narrow_weight
from zooport_codecs.graph import ArrayTensor, Graph, Value
from zooport_codecs.graph.names import make_names_unique

_LISTED_SCALES = 8  # the codec holds more than this as a tensor

# From a builder, the number of the trip and the carried values, to the carried values and the
# values of this trip that are to be stacked.
Step: TypeAlias = Callable[[FromOnnx, Value, list[Value]], tuple[list[Value], list[Value]]]


def like(value: Value) -> Value:
    """Return a new value with the name, type, shape and quantisation of `value`."""
    return Value(value.name, value.dtype, value.shape, quant=value.quant)


def set_outputs(b: FromOnnx, results: Sequence[Value]) -> None:
    """Make `results` the outputs, each a tensor of its own, and remove what they do not need."""
    outputs: list[Value] = []
    for result in results:
        is_own = result.producer and result.graph is b.graph and not narrow_weight(result)
        outputs.append(result if is_own and result not in outputs else b.copy(result))
    graph = b.graph
    graph.outputs = outputs
    for node in reversed(graph.nodes):
        if not node.is_used:
            graph.remove(node)
        elif (weight := narrow_weight(node.output)) and weight.dtype == "int32":
            # The bias of a layer that stayed in floats. DEQUANTIZE does not take int32.
            node.output.const = ArrayTensor(np.float32(integers.real_constant(node.output)))
            graph.remove(node)
            graph.declare(node.output)
    for value in graph.declared:
        if not value.is_used:
            graph.undeclare(value)


def finish(graph: Graph) -> None:
    """Give a graph the form in which the codec holds it."""
    for node in graph.nodes:
        node.version = operators.version(node)
    for value in graph.values():
        if value.quant is not None:
            value.quant = dict(value.quant)
            for key, dtype in (("scale", np.float32), ("zero_point", np.int64)):
                if len(value.quant[key]) > _LISTED_SCALES:
                    value.quant[key] = ArrayTensor(np.array(value.quant[key], dtype))
    graph.extras["usual"] = ["has_rank", "buffer_zero"]
    make_names_unique(graph)


def _captured(graphs: Sequence[Graph]) -> list[Value]:
    """Return the computed values that `graphs` read from outside, and must be handed."""
    read = (value for graph in graphs for value in graph.captures())
    return [value for value in dict.fromkeys(read) if value.const is None]


def _close(inner: FromOnnx, handed: Sequence[Value]) -> int:
    """Make `handed` further inputs of a subgraph, copy constants into it, and return its index."""
    graph = inner.graph
    twins = {value: like(value) for value in handed}
    graph.inputs = [*graph.inputs, *twins.values()]
    for value in graph.captures():
        if value not in twins:
            twins[value] = graph.declare(like(value))
            twins[value].const = value.const
    for node in graph.nodes:
        node.set_inputs([value and twins.get(value, value) for value in node.inputs])
    inner.shared.subgraphs.append(graph)
    return len(inner.shared.subgraphs)


def branch(b: FromOnnx, condition: Value, then: FromOnnx, otherwise: FromOnnx) -> list[Value]:
    """Add an IF over two graphs whose outputs are set."""
    handed = _captured([then.graph, otherwise.graph])
    attrs = {
        "then_subgraph_index": _close(then, handed),
        "else_subgraph_index": _close(otherwise, handed),
    }
    results = list(map(like, then.graph.outputs))
    b.emit("IF", [b.reshape(condition, [1]), *handed], results, attrs)
    return results


def have_same_form(values: Sequence[Value], others: Sequence[Value]) -> bool:
    """Return whether both lists have the same types, shapes and quantisations."""
    forms = [[(x.dtype, x.shape, x.quant) for x in side] for side in (values, others)]
    return forms[0] == forms[1]


def repeat(
    b: FromOnnx, count: int | Value, initial: list[Value], step: Step, is_conditional: bool = False
) -> tuple[list[Value], list[Value]]:
    """Add a WHILE that makes `count` trips, and return the carried and the stacked values.

    If it `is_conditional`, it also stops once the first carried value is false.
    """
    if count == 1 and not is_conditional:
        carried, rows = step(b, b.value(0, "int32"), initial)
        return carried, [b.reshape(row, [1, *dims(row)]) for row in rows]

    start = [b.const(int32(0)), *initial]
    body = b.nested(b.name_for("body"))
    trip, *taken = map(like, start)
    body.graph.inputs = [trip, *taken]
    carried, rows = step(body, trip, taken)
    b.require(have_same_form(carried, taken), "what it carries changes its sizes")
    updated = []
    for row in rows:
        if not isinstance(count, int) or is_conditional:
            b.decline("the number of results that it stacks depends on the data")
        start.append(b.zeros([count, *dims(row)], row.dtype))
        stack = like(start[-1])
        body.graph.inputs = [*body.graph.inputs, stack]
        place = body.pad(body.reshape(trip, [1]), [(0, len(dims(row)))])
        row = body.reshape(row, [1, *dims(row)])
        updated.append(body.op("DYNAMIC_UPDATE_SLICE", stack, row, place))
    set_outputs(body, [body.op("ADD", trip, 1), *carried, *updated])

    test = b.nested(b.name_for("condition"))
    test.graph.inputs = list(map(like, start))
    goes_on = test.op("LESS", test.graph.inputs[0], count)
    if is_conditional:
        goes_on = test.op("LOGICAL_AND", goes_on, test.graph.inputs[1])
    set_outputs(test, [goes_on])

    handed = _captured([test.graph, body.graph])
    attrs = {
        "cond_subgraph_index": _close(test, handed),
        "body_subgraph_index": _close(body, handed),
    }
    body.graph.outputs = [*body.graph.outputs, *body.graph.inputs[len(start) :]]
    results = list(map(like, [*start, *handed]))
    b.emit("WHILE", [*start, *handed], results, attrs)
    return results[1 : 1 + len(initial)], results[1 + len(initial) : len(start)]
