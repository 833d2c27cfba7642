"""What the engine must know of a format's operators."""

from __future__ import annotations

from zooport_codecs.graph import Net, Node, Tensor, Value


class Dialect:
    """Made once for a net. A format's subclass also holds whatever its rules share."""

    copy_op: str | None = None  # passes a value through, so that an output can keep its name

    def __init__(self, net: Net) -> None:
        self.net = net

    def domain(self, node: Node) -> str:
        """The domain that patterns see."""
        return node.domain

    def constant(self, value: Value) -> Tensor | None:
        """What `value` always is, if that is known. A default that callers can override is not."""
        return None if value.is_input else value.const

    def is_removable(self, node: Node) -> bool:
        """Whether `node` may go once nothing reads its outputs."""
        return bool(node.outputs)

    def can_be_constant(self, value: Value) -> bool:
        """Whether `value` may lose its producer and hold a tensor instead."""
        return not value.is_exposed

    def added(self, node: Node) -> None:
        """Called for each node that a rule adds, in order, once the rewrite is complete."""

    def finish(self) -> None:
        """Restore the format's invariants, after a set of rules has changed the net."""
