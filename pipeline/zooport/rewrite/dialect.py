"""The interface through which the engine learns about a format's operators."""

from __future__ import annotations

from zooport_codecs.graph import Net, Node, Tensor, Value


class Dialect:
    """The facts about one net's operators. A format's subclass also holds what its rules share."""

    copy_op: str | None = None  # passes a value through, so that an output can keep its name

    def __init__(self, net: Net) -> None:
        self.net = net

    def domain(self, node: Node) -> str:
        """Return the domain that patterns see."""
        return node.domain

    def constant(self, value: Value) -> Tensor | None:
        """Return the constant tensor of `value`, or None.

        An input's default does not count, since callers can override it.
        """
        return None if value.is_input else value.const

    def is_removable(self, node: Node) -> bool:
        """Return whether `node` may be removed once nothing reads its outputs."""
        return bool(node.outputs)

    def can_be_constant(self, value: Value) -> bool:
        """Return whether `value` may lose its producer and hold a tensor instead."""
        return not value.is_exposed

    def added(self, node: Node) -> None:
        """Take note of a node that a rule added. The engine calls this after the rewrite."""

    def finish(self) -> None:
        """Restore the format's invariants, after a set of rules has changed the net."""
