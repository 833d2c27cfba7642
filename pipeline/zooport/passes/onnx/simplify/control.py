"""Branches and loops whose course is known."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect, OnnxMatch
from zooport.passes.onnx.simplify.opset_forms import with_axes
from zooport.rewrite import Replacement, op, rule, sweep
from zooport_codecs.graph import Graph, Node, Value

_BRANCHES = ("then_branch", "else_branch")


def _truth(onnx: OnnxDialect, condition: Value, node: Node) -> bool | None:
    """What `condition` is where `node` stands: a constant, or tested by an enclosing If."""
    items = onnx.facts(condition).items
    if items and len(items) == 1 and isinstance(items[0], int):
        return bool(items[0])
    graph = node.graph
    while graph and (outer := graph.parent):
        if outer.op == "If" and outer.input(0) is condition:
            return graph is outer.attrs.get("then_branch")
        graph = outer.graph
    return None


@rule(op("If", "condition"))
def inline_decided_if(m: OnnxMatch, condition: Value) -> Replacement:
    """Replace an If by the branch that it always takes."""
    truth = m.known(_truth(m.dialect, condition, m.root), "the condition varies")
    branch = m.root.attrs.get(_BRANCHES[not truth])
    m.require(isinstance(branch, Graph) and not branch.inputs, "the branch is malformed")
    return m.inline(m.root.attrs[_BRANCHES[not truth]])


@rule(op("If", op("Not", "condition", shared=True)))
def swap_negated_if(m: OnnxMatch, condition: Value) -> Replacement:
    """Swap the branches of an If instead of negating its condition."""
    m.require(len(m.root.graphs) == 2, "a branch is missing")
    attrs = dict(zip(_BRANCHES, (m.root.attrs[name] for name in _BRANCHES[::-1]), strict=True))
    return m.multi("If", condition, outputs=len(m.root.outputs), attrs=attrs, like=m.root)


@rule(op("Loop", "trips", ...))
def inline_single_trip(m: OnnxMatch, trips: Value) -> Replacement:
    """Replace a Loop that runs once by its body, and one that never runs by its inputs."""
    onnx, going = m.dialect, m.root.input(1)
    body = m.known(m.root.attrs.get("body"), "the body is missing")
    m.require(len(body.inputs) == len(m.root.inputs), "the body takes other inputs")
    starts = [m.known(value, "an input is missing") for value in m.root.inputs[2:]]
    enters, count = going is None or _truth(onnx, going, m.root), onnx.facts(trips).items
    if count == (0,) or enters is False:
        return starts
    m.require(count == (1,) and enters, "the number of trips is not 0 or 1")
    m.require(all(onnx.shape(value) == () for value in body.inputs[:2]), "a counter is no scalar")
    _, *results = m.inline(body, [m.const(np.int64(0)), m.const(np.True_), *starts])
    stacked = [with_axes(m, "Unsqueeze", value, [0]) for value in results[len(starts) :]]
    return [*results[: len(starts)], *stacked]


def _origin(value: Value) -> Value:
    """What a nested graph passes on as `value`."""
    node = value.producer
    return (node.input(0) if node and node.op == "Identity" and not node.domain else None) or value


def _keep_outputs(graph: Graph, kept: list[int]) -> None:
    graph.outputs = [graph.outputs[index] for index in kept]
    if declared := graph.extras.pop("output", None):
        graph.extras["output"] = {
            new: declared[old] for new, old in enumerate(kept) if old in declared
        }


@sweep
def prune_control_flow(onnx: OnnxDialect) -> int:
    """Take out of an If or a Loop the results that are unused, or that it only passes through."""
    count = 0
    for graph in onnx.graphs():
        for node in graph.nodes:
            if node.op == "If" and len(node.graphs) == 2 and not onnx.domain(node):
                count += _prune_if(node)
            elif node.op == "Loop" and len(node.graphs) == 1 and not onnx.domain(node):
                count += _prune_loop(node)
    return count


def _prune_if(node: Node) -> bool:
    if any(len(graph.outputs) != len(node.outputs) for graph in node.graphs):
        return False
    for result, a, b in zip(node.outputs, *(graph.outputs for graph in node.graphs), strict=True):
        if result and _origin(a) is _origin(b):
            result.redirect(_origin(a))
    kept = [index for index, value in enumerate(node.outputs) if value and value.is_used]
    if len(kept) in (0, len(node.outputs)):
        return False
    for graph in node.graphs:
        _keep_outputs(graph, kept)
    node.outputs = [node.outputs[index] for index in kept]
    return True


def _prune_loop(node: Node) -> bool:
    [body], carried = node.graphs, len(node.inputs) - 2
    if (
        len(body.inputs) != len(node.inputs)
        or not 0 <= carried <= len(node.outputs) == len(body.outputs) - 1
    ):
        return False
    kept = []
    for index, result in enumerate(node.outputs):
        inner = body.inputs[index + 2] if index < carried else None
        start = node.input(index + 2)
        if (
            inner
            and start
            and _origin(body.outputs[index + 1]) is inner
            and not (result and result.is_exposed)
        ):
            inner.redirect(start)
            if result:
                result.redirect(start)
        if (result and result.is_used) or (inner and inner.is_used):
            kept.append(index)
    if len(kept) in (0, len(node.outputs)):
        return False
    inputs = [0, 1, *(index + 2 for index in kept if index < carried)]
    node.set_inputs([node.inputs[index] for index in inputs])
    body.inputs = [body.inputs[index] for index in inputs]
    _keep_outputs(body, [0, *(index + 1 for index in kept)])
    node.outputs = [node.outputs[index] for index in kept]
    return True


RULES = [inline_decided_if, swap_negated_if, inline_single_trip]
