"""Operators that run other subgraphs. Variables pass through them as further operands."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.translate.builder import MAX_INLINED_NODES
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node, Value
from zooport_codecs.graph.clone import clone_graph

MAX_DEPTH = 16


def _inline(b: FromTflite, index: int, arguments: Sequence[Value]) -> Sequence[Value]:
    """Translate a subgraph in place, and return the source values that are its results."""
    shared = b.shared
    b.require(0 <= index < len(shared.subgraphs), f"there is no subgraph {index}")
    b.require(index not in shared.open_subgraphs, "a subgraph calls itself")
    b.require(len(shared.open_subgraphs) < MAX_DEPTH, f"subgraphs nest more than {MAX_DEPTH} deep")
    shared.inlined_nodes += len(shared.subgraphs[index].nodes)
    if shared.inlined_nodes > MAX_INLINED_NODES:
        b.decline(f"over {MAX_INLINED_NODES:,} inlined nodes")
    graph = clone_graph(shared.subgraphs[index])  # each call has values of its own
    b.require(len(graph.inputs) == len(arguments), "its subgraph takes other operands")
    parameters, graph.inputs = graph.inputs, ()
    for parameter, argument in zip(parameters, arguments, strict=True):
        b.put_copy(parameter, argument)
    stem = b.stem
    shared.open_subgraphs.append(index)
    b.translate(graph.nodes)
    shared.open_subgraphs.pop()
    b.stem = stem
    return graph.outputs


def _paired(
    b: FromTflite, values: Sequence[Value], others: Sequence[Value]
) -> list[tuple[Value, Value]]:
    b.require(len(values) == len(others), "its subgraph gives other results")
    return list(zip(values, others, strict=True))


def _tensors(values: Sequence[Value]) -> list[Value]:
    """Return the values other than handles, which are resolved while translating."""
    return [value for value in values if value.dtype != "resource"]


def _state_variables(b: FromTflite) -> list[str]:
    """Return the variables that a subgraph may assign."""
    return [name for name in b.variables if name in b.shared.state]


def _add_results(inner: FromTflite, results: Sequence[Value]) -> None:
    for result in _tensors(results):
        inner.add_output(inner.stored(result), Value(result.name, result.dtype))
    for name in _state_variables(inner):
        inner.add_output(inner.variables[name], Value(name, inner.shared.state[name].dtype))


def _put_results(b: FromTflite, node: Node, results: Sequence[Value]) -> None:
    outputs = _tensors(b.outputs(node))
    for output, result in zip(outputs, results, strict=False):
        b.put_stored(output, result)
    b.variables.update(zip(_state_variables(b), results[len(outputs) :], strict=True))


@TABLE.on("STABLEHLO_COMPOSITE")
def composite(b: FromTflite, node: Node) -> None:
    results = _inline(b, node.attrs.get("decomposition_subgraph_index", 0), b.inputs(node))
    for output, result in _paired(b, b.outputs(node), results):
        b.put_copy(output, result)


@TABLE.on("IF")
def branch(b: FromTflite, node: Node) -> None:
    condition, *arguments = b.inputs(node)
    attrs = {}
    for side in ("then", "else"):
        inner = b.nested(b.name_for(side))
        results = _inline(inner, node.attrs.get(f"{side}_subgraph_index", 0), arguments)
        _paired(b, b.outputs(node), results)
        _add_results(inner, results)
        attrs[f"{side}_branch"] = inner.graph
    if count := len(inner.graph.outputs):
        _put_results(b, node, b.multi("If", b.get(condition), outputs=count, attrs=attrs))


@TABLE.on("WHILE")
def loop(b: FromTflite, node: Node) -> None:
    def goes_on(builder: FromTflite, values: Sequence[Value]) -> Value:
        results = _inline(builder, node.attrs.get("cond_subgraph_index", 0), values)
        b.require(len(results) == 1, "its condition is not one value")
        return builder.reshape(builder.get(results[0]), [])

    arguments = b.inputs(node)
    starts = goes_on(b, arguments)
    initial = [b.stored(argument) for argument in _tensors(arguments)]
    initial += [b.variables[name] for name in _state_variables(b)]

    body = b.nested(b.name_for("body"))
    body.add_input(b.name_for("iteration"), "int64", ())
    body.add_input(b.name_for("condition"), "bool", ())
    carried = []
    for argument, output in _paired(b, arguments, b.outputs(node)):
        if argument.dtype == "resource":
            b.put_copy(output, argument)
            carried.append(argument)
        else:
            free = (None,) * b.rank(argument)  # sizes may change from one round to the next
            carried.append(Value(argument.name, argument.dtype, free))
            body.put(carried[-1], body.add_input(b.name_for("carried"), argument.dtype, free))
    for name in _state_variables(b):
        body.variables[name] = body.add_input(name, b.shared.state[name].dtype)
    results = _inline(body, node.attrs.get("body_subgraph_index", 0), carried)
    body.add_output(goes_on(body, results), Value(b.name_for("goes_on"), "bool", ()))
    _add_results(body, results)

    attrs = {"body": body.graph}
    finals = b.multi("Loop", None, starts, *initial, outputs=len(initial), attrs=attrs)
    _put_results(b, node, finals)
