"""What a rule is handed: its match, its guards, and the means to describe a replacement.

Nothing here touches the graph. The engine applies what the rule returns, or forgets it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

import numpy as np

from zooport.rewrite.dialect import Dialect
from zooport_codecs.graph import Array, ArrayTensor, Graph, Node, Tensor, Value
from zooport_codecs.graph.clone import clone_graph
from zooport_codecs.graph.composite import can_fuse

D = TypeVar("D", bound=Dialect, covariant=True)
T = TypeVar("T")

Operand: TypeAlias = Value | Tensor | Array | np.generic | None


@dataclass(frozen=True)
class Fusion:
    nodes: Sequence[Node]
    op: str
    attrs: dict[str, Any]


# What stands for the root's output, or for each of them; a composite; or None to decline.
Replacement: TypeAlias = Value | Tensor | Sequence[Value | Tensor | None] | Fusion | None


class Declined(Exception):
    """A guard did not hold."""


class Match(Generic[D]):
    def __init__(self, root: Node, nodes: Sequence[Node], dialect: D) -> None:
        self.root = root
        self.nodes = nodes  # all that the pattern matched
        self.dialect = dialect
        self.new_nodes: list[Node] = []
        self.new_values: list[Value] = []
        self.also_replaced: list[tuple[Value, Value | Tensor]] = []

    def require(self, condition: object, reason: str) -> None:
        if not condition:
            raise Declined(reason)

    def known(self, thing: T | None, reason: str) -> T:
        """`thing`, which is required not to be None."""
        if thing is None:
            raise Declined(reason)
        return thing

    def decline(self, reason: str) -> NoReturn:
        raise Declined(reason)

    def const(self, data: Tensor | Array | np.generic, name: str = "") -> Value:
        """A new constant."""
        tensor = data if isinstance(data, Tensor) else ArrayTensor(data)
        self.new_values.append(Value.constant(name or f"{self._stem}_const", tensor))
        return self.new_values[-1]

    def node(
        self,
        op: str,
        *inputs: Operand,
        attrs: dict[str, Any] | None = None,
        like: Node | None = None,
    ) -> Value:
        """The result of a new node. Tensors and arrays among the inputs become constants.

        With `like`, the node has that one's name, domain, version and extras, and its attributes
        unless `attrs` is given.
        """
        return self.multi(op, *inputs, outputs=1, attrs=attrs, like=like)[0]

    def multi(
        self,
        op: str,
        *inputs: Operand,
        outputs: int,
        attrs: dict[str, Any] | None = None,
        like: Node | None = None,
    ) -> list[Value]:
        """Like `node`, for an operator with several results."""
        operands = [x if x is None or isinstance(x, Value) else self.const(x) for x in inputs]
        results = [Value(f"{self._stem}_{op}") for _ in range(outputs)]
        like = like or Node(op)
        node = Node(
            op,
            operands,
            results,
            dict(like.attrs) if attrs is None else attrs,
            name=like.name,
            domain=like.domain,
            version=like.version,
            extras=dict(like.extras),
        )
        for result in results:
            result.producer = node
        self.new_nodes.append(node)
        return results

    def inline(self, graph: Graph, inputs: Iterable[Value] = ()) -> list[Value]:
        """The outputs of a copy of `graph`'s nodes, which read `inputs` for the graph's own."""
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
        """A composite of the matched nodes, or of `nodes`. It yields all that others read."""
        group = list(self.nodes if nodes is None else nodes)
        self.require(can_fuse(group), "the nodes cannot run as one")
        return Fusion(group, op, attrs or {})

    @property
    def _stem(self) -> str:
        # Cut short, since the results of one rule are the roots of the next.
        return next((value.name for value in self.root.outputs if value), self.root.op)[:120]
