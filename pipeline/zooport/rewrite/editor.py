"""Building nodes. Rules, migration steps, translators and the quantiser all use this editor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np

from zooport_codecs.graph import Array, ArrayTensor, Graph, Node, Tensor, Value

T = TypeVar("T")

Operand: TypeAlias = Value | Tensor | Array | np.generic | None


class Declined(Exception):
    """A guard did not hold, and the message says why.

    A rule that declines is skipped. A step or a translation that declines fails the model.
    """


class Editor:
    """A builder that adds constants and nodes to `graph`, at the node `at` or else at the end.

    The names of new values start with `stem`. A subclass overrides `add` and `declare` to track
    what is added, or to delay adding it.
    """

    def __init__(self, graph: Graph, stem: str, at: Node | None = None) -> None:
        self.graph = graph
        self.stem = stem
        self.at = at

    def require(self, condition: object, reason: str) -> None:
        """Decline unless `condition` holds."""
        if not condition:
            raise Declined(reason)

    def known(self, thing: T | None, reason: str) -> T:
        """Return `thing`, or decline if it is None."""
        if thing is None:
            raise Declined(reason)
        return thing

    def decline(self, reason: str) -> NoReturn:
        raise Declined(reason)

    def name_for(self, role: str) -> str:
        """Return the name of a new value that plays `role`."""
        return f"{self.stem}_{role}"

    def const(
        self, data: Tensor | Array | np.generic, name: str = "", role: str = "const"
    ) -> Value:
        """Add a constant. Without a `name`, it is named after its `role`."""
        tensor = data if isinstance(data, Tensor) else ArrayTensor(data)
        return self.declare(Value.constant(name or self.name_for(role), tensor))

    def node(
        self,
        op: str,
        *inputs: Operand,
        attrs: dict[str, Any] | None = None,
        like: Node | None = None,
    ) -> Value:
        """Add a node and return its result. Tensors and arrays among the inputs become constants.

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
        """Add a node with several results, as `node` does."""
        operands = [x if x is None or isinstance(x, Value) else self.const(x) for x in inputs]
        results = [Value(self.name_for(op)) for _ in range(outputs)]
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
        self.add(node)
        return results

    def add(self, node: Node) -> Node:
        """Put a finished node into the graph."""
        return self.graph.add(node, at=self.at)

    def declare(self, value: Value) -> Value:
        """Put a finished constant into the graph."""
        return self.graph.declare(value)

    def set_inputs(self, node: Node, values: Iterable[Value | None]) -> None:
        """Change what `node` reads, and remove the constants that only it needed."""
        old = list(node.inputs)
        node.set_inputs(values)
        undeclare_unused(old)


def undeclare_unused(values: Iterable[Value | None]) -> None:
    """Remove the constants among `values` that nothing reads any more."""
    for value in values:
        if value and value.graph and not (value.is_used or value.is_input):
            value.graph.undeclare(value)
