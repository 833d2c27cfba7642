"""Simplifying If and Loop nodes whose conditions or trip counts are known."""

from __future__ import annotations

from itertools import islice

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect, OnnxMatch
from zooport.passes.onnx.simplify.opset_forms import maker, shape_of, with_axes
from zooport.rewrite import Replacement, const, op, rule, sweep
from zooport_codecs.graph import Graph, Node, Tensor, Value
from zooport_codecs.graph.clone import clone_graph

MAX_SIBLING_IFS = 16  # the readers of a condition that one match looks at
MAX_SEARCHED_NODES = 1000  # after an If, for another that depends on it

_BRANCHES = ("then_branch", "else_branch")


def _truth(onnx: OnnxDialect, condition: Value, node: Node) -> bool | None:
    """Return the value of `condition` at `node`, if it is constant or an enclosing If tests it."""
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
    name = "then_branch" if truth else "else_branch"
    branch = m.root.attrs.get(name)
    m.require(isinstance(branch, Graph) and not branch.inputs, "the branch is malformed")
    return m.inline(m.root.attrs[name])


@rule(op("If", op("Not", "condition", shared=True)))
def swap_negated_if(m: OnnxMatch, condition: Value) -> Replacement:
    """Swap the branches of an If instead of negating its condition."""
    m.require(len(m.root.graphs) == 2, "a branch is missing")
    attrs = dict(zip(_BRANCHES, (m.root.attrs[name] for name in _BRANCHES[::-1]), strict=True))
    return m.multi("If", condition, outputs=len(m.root.outputs), attrs=attrs, like=m.root)


_RANK = op("Size", op("Shape", "x", name="measure", shared=True), shared=True)


@rule(op("If", op("Equal", _RANK, const("rank"), commutes=True, shared=True)))
def reuse_condition_for_rank(m: OnnxMatch, x: Value, measure: Node, rank: Tensor) -> Replacement:
    """Test the condition of the If that chose a tensor's rank, instead of measuring that rank."""
    m.require(not measure.attrs and rank.size == 1, "it is not a test of the rank")
    chooser = m.known(maker(m, x, "If"), "no If chose the rank")
    m.require(len(chooser.graphs) == len(m.root.graphs) == 2, "a branch is missing")
    index, wanted = chooser.outputs.index(x), rank.numpy().item()
    results = [chooser.attrs[name].outputs[index] for name in _BRANCHES]
    has_rank = [len(shape_of(m, result)) == wanted for result in results]
    m.require(has_rank[0] != has_rank[1], "the test does not tell the branches apart")
    names = _BRANCHES if has_rank[0] else _BRANCHES[::-1]
    attrs = dict(zip(_BRANCHES, (m.root.attrs[name] for name in names), strict=True))
    return m.multi("If", chooser.input(0), outputs=len(m.root.outputs), attrs=attrs, like=m.root)


@rule(op("If", "condition"))
def merge_ifs(m: OnnxMatch, condition: Value) -> Replacement:
    """Make one If of two that test the same condition and do not depend on each other."""
    root = m.root
    readers = [node for node, _ in islice(condition.uses, MAX_SIBLING_IFS)]
    others = [node for node in readers if node is not root and node.graph is root.graph]
    if not others or not _is_plain_if(m, root):
        return None
    for other in others:
        if _is_plain_if(m, other) and not _may_feed(root, other) and not _may_feed(other, root):
            break
    else:
        m.decline("the Ifs depend on each other")
    attrs = {name: _side_by_side(root.attrs[name], other.attrs[name]) for name in _BRANCHES}
    count = len(root.outputs)
    results = m.multi("If", condition, outputs=count + len(other.outputs), attrs=attrs, like=root)
    for old, new in zip(other.outputs, results[count:], strict=True):
        if old is not None:
            m.replace(old, new)
    return results[:count]


def _is_plain_if(m: OnnxMatch, node: Node) -> bool:
    """Return whether `node` is an If whose branches hold nothing that merging would lose."""
    if node.op != "If" or m.dialect.domain(node) or set(node.attrs) != set(_BRANCHES):
        return False
    return len(node.graphs) == 2 and all(
        len(graph.outputs) == len(node.outputs) and graph.extras.keys() <= {"value_info"}
        for graph in node.graphs
    )


def _may_feed(source: Node, target: Node) -> bool:
    """Return whether `target`, in the same graph, may depend on `source`.

    A search that reaches its limit counts as a dependency.
    """
    pending, seen = [source], {source}
    while pending and len(seen) <= MAX_SEARCHED_NODES:
        for value in filter(None, pending.pop().outputs):
            for reader in value.consumers:
                while reader.graph is not source.graph and reader.graph and reader.graph.parent:
                    reader = reader.graph.parent
                if reader not in seen:
                    seen.add(reader)
                    pending.append(reader)
    return bool(pending) or target in seen


def _side_by_side(first: Graph, second: Graph) -> Graph:
    """Return a graph that yields the results of `first` and then those of `second`."""
    merged, rest = clone_graph(first), clone_graph(second)
    outputs, rest.outputs = rest.outputs, ()
    for value in rest.declared:
        merged.declare(value)
    for node in rest.nodes:
        rest.detach(node)
        merged.add(node)
    merged.outputs = [*merged.outputs, *outputs]
    return merged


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
    """Return the input of the Identity that produces `value`, or else `value` itself."""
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


RULES = [
    inline_decided_if,
    swap_negated_if,
    reuse_condition_for_rank,
    merge_ifs,
    inline_single_trip,
]
