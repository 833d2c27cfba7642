"""Bringing an ONNX net into the form that the table takes."""

from __future__ import annotations

from zooport.rewrite import Journal
from zooport.translate.builder import MAX_INLINED_NODES
from zooport.translate.ports import remove_defaults
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.onnx.opsets import opset
from zooport_codecs.graph import Graph, Net, Node, Value, inline_composites
from zooport_codecs.graph.clone import clone_graph

OLDEST_OPSET = 11  # the table reads this one and all later ones


def prepare(net: Net, journal: Journal) -> None:
    """Remove the defaults, composites, functions and old opset of `net`, in place."""
    inline_composites(net)
    remove_defaults(net, "TFLite", journal)
    own = opset(net.extras) or OLDEST_OPSET
    if own < OLDEST_OPSET or net.others:
        from zooport.migrations.onnx.convert import convert  # importing onnx takes a second

        convert(net, max(own, OLDEST_OPSET), Journal())
    if net.others:
        _inline_functions(net)


def _inline_functions(net: Net) -> None:
    from zooport.migrations.onnx.functions import Calls, all_nodes

    calls, count = Calls(net), 0
    for graph in (*calls.callees_first(), net.graph):
        for node in [node for node in all_nodes(graph) if node in calls.callee]:
            count += sum(1 for _ in all_nodes(calls.callee[node]))
            if count > MAX_INLINED_NODES:
                message = f"its functions inline to over {MAX_INLINED_NODES:,} nodes"
                raise ModelError(message, kind=ErrorKind.OVER_LIMIT)
            _inline(node, calls.callee[node])
    net.others = []


def _inline(call: Node, function: Graph) -> None:
    from zooport.migrations.onnx.functions import all_nodes, bind, parameter_defaults, reference

    graph, body = call.graph, clone_graph(function)
    assert graph is not None
    named = (reference(x) for node in all_nodes(body) for x in node.attrs.values())
    bind(body, {**dict.fromkeys(filter(None, named)), **parameter_defaults(function), **call.attrs})
    arguments: dict[Value, Value | None] = {x: call.input(i) for i, x in enumerate(body.inputs)}
    for formal, actual in arguments.items():
        for reader, index in list(formal.uses):
            reader.set_input(index, actual)
    results, body.outputs = body.outputs, ()
    graph.detach(call)
    for node in body.nodes:
        body.detach(node)
        graph.add(node, at=call)
    for value in body.declared:
        graph.declare(value)
    for result, output in zip(results, call.outputs, strict=False):
        if output is not None:
            graph.add(Node("Identity", [arguments.get(result, result)], [output]), at=call)
