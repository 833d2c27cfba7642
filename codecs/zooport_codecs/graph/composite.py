"""Composites: fused nodes whose body is the nodes that they replaced.

A body reads nothing but its inputs, which are bound to the composite's by position.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter
from typing import Any

from zooport_codecs.graph.net import Graph, Net, Node, Value

COMPOSITE = "zooport"  # the domain of every composite; its body is `attrs["body"]`


def _twin(value: Value) -> Value:
    return Value(value.name, value.dtype, value.shape)


def can_fuse(nodes: Iterable[Node]) -> bool:
    """Return whether the nodes are in one graph, and no path leaves them and comes back."""
    group = set(nodes)
    graphs = {node.graph for node in group}
    if len(graphs) != 1 or any(node.graphs and node.domain != COMPOSITE for node in group):
        return False
    if _can_run_early(group):
        return True
    last = max(node.position for node in group)
    seen: set[Node] = set()
    frontier = [user for node in group for user in _successors(node) if user not in group]
    while frontier:
        node = frontier.pop()
        if node in group:
            return False
        if node not in seen and node.position <= last:
            seen.add(node)
            frontier += _successors(node)
    return True


def _can_run_early(group: Collection[Node]) -> bool:
    """Return whether every outside input of the group is produced before its first node."""
    first = min(group, key=attrgetter("position"))
    makers = {value.producer for node in group for value in node.inputs if value} - {*group}
    return all(n.position < first.position for n in makers if n and n.graph is first.graph)


def _successors(node: Node) -> Iterator[Node]:
    """Yield the readers of `node`'s outputs, or for a nested one the node that encloses it."""
    for value in filter(None, node.outputs):
        for user, _ in value.uses:
            while user.graph is not node.graph and user.graph and user.graph.parent:
                user = user.graph.parent
            yield user


def fuse(nodes: Iterable[Node], op: str, attrs: dict[str, Any] | None = None) -> Node:
    """Replace `nodes` by one composite, which outputs their values that are used outside.

    The caller must have checked `can_fuse(nodes)`.
    """
    group = sorted(dict.fromkeys(nodes), key=attrgetter("position"))
    graph = group[0].graph
    assert graph is not None
    early = _can_run_early(group)
    for node in group:
        graph.detach(node)
    made = [value for node in group for value in node.outputs if value is not None]
    inside = set(made)
    read = [value for node in group for value in node.inputs if value and value not in inside]
    inputs = {value: _twin(value) for value in read}
    outputs = {value: _twin(value) for value in made if value.is_used}

    body, twins = Graph(op), inputs | outputs
    body.inputs = tuple(inputs.values())
    composite = Node(op, inputs, outputs, {**(attrs or {}), "body": body}, domain=COMPOSITE)
    graph.add(composite, at=group[0] if early else group[-1])
    for node in group:
        node.inputs = [value and twins.get(value, value) for value in node.inputs]
        node.outputs = [value and twins.get(value, value) for value in node.outputs]
        body.add(node)
    body.outputs = tuple(outputs.values())
    if len(outputs) > 1 and not early:
        # Readers of an early output now stand before the composite; `can_fuse` needs them after.
        _push_back(composite)
    return composite


def _push_back(node: Node) -> None:
    """Move every node that depends on `node` to a position that is not before it."""
    frontier = [node]
    while frontier:
        for user in _successors(frontier.pop()):
            if user.position < node.position:
                user.position = node.position
                frontier.append(user)


def inline(composite: Node) -> None:
    """Put the body of `composite` in its place."""
    graph, body = composite.graph, composite.attrs["body"]
    assert graph is not None
    outer = dict(zip(body.inputs, composite.inputs, strict=True))
    outer.update(zip(body.outputs, composite.outputs, strict=True))
    graph.detach(composite)
    for value in body.declared:
        graph.declare(value)
    for node in body.nodes:
        body.detach(node)
        node.inputs = [outer.get(value, value) for value in node.inputs]
        node.outputs = [outer.get(value, value) for value in node.outputs]
        graph.add(node, at=composite)


def inline_composites(net: Net) -> None:
    for graph in reversed(list(net.walk())):  # inner graphs first
        for node in graph.nodes:
            if node.domain == COMPOSITE and "body" in node.attrs:
                inline(node)


def outer_nodes(graph: Graph) -> Iterator[Node]:
    """Yield the nodes of `graph` and its nested graphs, except those inside composites."""
    for node in graph.nodes:
        yield node
        if node.domain != COMPOSITE:
            for nested in node.graphs:
                yield from outer_nodes(nested)
