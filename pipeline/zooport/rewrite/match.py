"""The object that a rule receives: the matched nodes, guards, and a builder for the replacement.

Nothing here changes the graph. The engine applies or discards what the rule returns.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from zooport.rewrite.dialect import Dialect
from zooport.rewrite.editor import Editor
from zooport_codecs.graph import Graph, Node, Tensor, Value
from zooport_codecs.graph.clone import clone_graph
from zooport_codecs.graph.composite import can_fuse

D = TypeVar("D", bound=Dialect, covariant=True)


@dataclass(frozen=True)
class Fusion:
    """A request to replace `nodes` by one composite."""

    nodes: Sequence[Node]
    op: str
    attrs: dict[str, Any]


# A rule returns a replacement for the root's output, one for each output, a Fusion, or None to
# decline.
Replacement: TypeAlias = Value | Tensor | Sequence[Value | Tensor | None] | Fusion | None


class Match(Editor, Generic[D]):
    """An editor that holds back what a rule builds until the engine accepts the rewrite."""

    def __init__(self, root: Node, nodes: Sequence[Node], dialect: D) -> None:
        assert root.graph is not None
        # The stem is cut short, since the results of one rule are the roots of the next.
        stem = next((value.name for value in root.outputs if value), root.op)[:120]
        super().__init__(root.graph, stem, at=root)
        self.root = root
        self.nodes = nodes  # all that the pattern matched
        self.dialect = dialect
        self.new_nodes: list[Node] = []
        self.new_values: list[Value] = []
        self.also_replaced: list[tuple[Value, Value | Tensor]] = []

    def add(self, node: Node) -> Node:
        for result in filter(None, node.outputs):
            result.producer = node
        self.new_nodes.append(node)
        return node

    def declare(self, value: Value) -> Value:
        self.new_values.append(value)
        return value

    def inline(self, graph: Graph, inputs: Iterable[Value] = ()) -> list[Value]:
        """Copy the nodes of `graph`, bind its inputs to `inputs`, and return the copy's outputs."""
        copy = clone_graph(graph)
        bound = dict(zip(copy.inputs, inputs, strict=True))
        for formal, actual in bound.items():
            formal.redirect(actual)
        outputs = [bound.get(value, value) for value in copy.outputs]
        copy.outputs = ()
        self.new_values += [value for value in copy.declared if value not in bound]
        for node in copy.nodes:
            copy.detach(node)
            self.new_nodes.append(node)
        return outputs

    def replace(self, old: Value, new: Value | Tensor) -> None:
        """Also replace a result of a node other than the root, in the root's graph."""
        self.also_replaced.append((old, new))

    def fuse(
        self, op: str, attrs: dict[str, Any] | None = None, nodes: Iterable[Node] | None = None
    ) -> Fusion:
        """Return a request to fuse the matched nodes, or `nodes`, into one composite.

        The composite outputs every value of the group that is used outside it.
        """
        group = list(self.nodes if nodes is None else nodes)
        self.require(can_fuse(group), "the nodes cannot run as one")
        return Fusion(group, op, attrs or {})
