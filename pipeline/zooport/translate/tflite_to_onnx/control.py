"""Operators that run other subgraphs. Variables pass through them as further operands."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.translate.tflite_to_onnx.builder import TABLE, TfliteBuilder
from zooport_codecs.graph import Node, Value
from zooport_codecs.graph.clone import clone_graph

MAX_DEPTH = 16
MAX_INLINED_NODES = 1 << 20  # subgraphs that each call the next twice would double at every level


def _inline(b: TfliteBuilder, index: int, arguments: Sequence[Value]) -> Sequence[Value]:
    """Translate a subgraph in place, and return the source values that are its results."""
    model = b.model
    b.require(0 <= index < len(model.subgraphs), f"there is no subgraph {index}")
    b.require(index not in model.open_subgraphs, "a subgraph calls itself")
    b.require(len(model.open_subgraphs) < MAX_DEPTH, f"subgraphs nest more than {MAX_DEPTH} deep")
    model.inlined_nodes += len(model.subgraphs[index].nodes)
    b.require(model.inlined_nodes <= MAX_INLINED_NODES, f"over {MAX_INLINED_NODES:,} inlined nodes")
    graph = clone_graph(model.subgraphs[index])  # each call has values of its own
    b.require(len(graph.inputs) == len(arguments), "its subgraph takes other operands")
    parameters, graph.inputs = graph.inputs, ()
    for parameter, argument in zip(parameters, arguments, strict=True):
        b.put_copy(parameter, argument)
    stem = b.stem
    model.open_subgraphs.append(index)
    b.translate(graph.nodes)
    model.open_subgraphs.pop()
    b.stem = stem
    return graph.outputs


def _paired(
    b: TfliteBuilder, values: Sequence[Value], others: Sequence[Value]
) -> list[tuple[Value, Value]]:
    b.require(len(values) == len(others), "its subgraph gives other results")
    return list(zip(values, others, strict=True))


def _tensors(values: Sequence[Value]) -> list[Value]:
    """Return the values other than handles, which are resolved while translating."""
    return [value for value in values if value.dtype != "resource"]


def _changing(b: TfliteBuilder) -> list[str]:
    """Return the variables that a subgraph may assign."""
    return [name for name in b.variables if name in b.model.state]


def _add_results(inner: TfliteBuilder, results: Sequence[Value]) -> None:
    for result in _tensors(results):
        inner.add_output(inner.stored(result), Value(result.name, result.dtype))
    for name in _changing(inner):
        inner.add_output(inner.variables[name], Value(name, inner.model.state[name].dtype))


def _put_results(b: TfliteBuilder, node: Node, results: Sequence[Value]) -> None:
    outputs = _tensors(b.outputs(node))
    for output, result in zip(outputs, results, strict=False):
        b.put_stored(output, result)
    b.variables.update(zip(_changing(b), results[len(outputs) :], strict=True))


@TABLE.on("STABLEHLO_COMPOSITE")
def composite(b: TfliteBuilder, node: Node) -> None:
    results = _inline(b, node.attrs.get("decomposition_subgraph_index", 0), b.inputs(node))
    for output, result in _paired(b, b.outputs(node), results):
        b.put_copy(output, result)


@TABLE.on("IF")
def branch(b: TfliteBuilder, node: Node) -> None:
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
def loop(b: TfliteBuilder, node: Node) -> None:
    def goes_on(builder: TfliteBuilder, values: Sequence[Value]) -> Value:
        results = _inline(builder, node.attrs.get("cond_subgraph_index", 0), values)
        b.require(len(results) == 1, "its condition is not one value")
        return builder.reshape(builder.get(results[0]), [])

    arguments = b.inputs(node)
    starts = goes_on(b, arguments)
    initial = [*map(b.stored, _tensors(arguments)), *(b.variables[name] for name in _changing(b))]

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
    for name in _changing(b):
        body.variables[name] = body.add_input(name, b.model.state[name].dtype)
    results = _inline(body, node.attrs.get("body_subgraph_index", 0), carried)
    body.add_output(goes_on(body, results), Value(b.name_for("goes_on"), "bool", ()))
    _add_results(body, results)

    attrs = {"body": body.graph}
    _put_results(
        b, node, b.multi("Loop", None, starts, *initial, outputs=len(initial), attrs=attrs)
    )
