"""Putting a rule's replacement into the graph.

Where possible, a replaced value is kept and given a new producer. It then keeps its name, type and
quantisation, and the graph's outputs stay the same.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from zooport.rewrite.dialect import Dialect
from zooport.rewrite.editor import Declined, undeclare_unused
from zooport.rewrite.match import Fusion, Match, Replacement
from zooport_codecs.graph import Graph, Node, Tensor, Value, fuse


def apply(match: Match[Dialect], replacement: Replacement) -> list[Node]:
    """Edit the graph and return the nodes to revisit, or raise Declined without any edit."""
    if isinstance(replacement, Fusion):
        composite = fuse(replacement.nodes, replacement.op, replacement.attrs)
        match.dialect.added(composite)
        return [composite, *_readers(composite.outputs)]
    results = replacement if isinstance(replacement, Sequence) else [replacement]
    pairs = list(match.also_replaced)
    for index, old in enumerate(match.root.outputs):
        new = results[index] if index < len(results) else None
        if old is not None and new is not None:
            pairs.append((old, new))
        elif old is not None and old.is_used:
            raise Declined("another output is in use")
    return _Edit(match).run(pairs)


def discard(match: Match[Dialect]) -> None:
    """Drop a declined rewrite's nodes, so that their nested graphs stop using outer values."""
    scrap = Graph()
    for node in match.new_nodes:
        if any(graph.parent not in match.nodes for graph in node.graphs):
            scrap.remove(scrap.add(node))


class _Edit:
    """The state of one replacement while it is applied."""

    def __init__(self, match: Match[Dialect]) -> None:
        assert match.root.graph is not None
        self.match = match
        self.graph = match.root.graph
        self.dialect = match.dialect
        self.added = list(match.new_nodes)
        self.fresh = {value for node in self.added for value in node.outputs if value}
        self.moved: dict[Value, Value] = {}  # maps a new result to the old value in its place

    def run(self, pairs: list[tuple[Value, Value | Tensor]]) -> list[Node]:
        self._check(pairs)
        root = self.match.root
        obsolete = list(dict.fromkeys([root, *(old.producer for old, _ in pairs if old.producer)]))
        for value in self.match.new_values:
            self.graph.declare(value)
        for node in self.added:
            self.graph.add(node, at=root)
        readers = _readers(old for old, _ in pairs)
        for old, new in pairs:
            self._replace(old, new)
        lost_reader = self._remove_unused(obsolete)
        added = [node for node in self.added if node.graph is not None]
        for node in added:
            self.dialect.added(node)
        # A value with one reader left can now be an inner value of a match, so that reader is
        # revisited. Revisiting the readers of every value would cost too much.
        single_use = [value for value in lost_reader if len(value.uses) == 1]
        return [*added, *readers, *_readers(single_use)]

    def _check(self, pairs: list[tuple[Value, Value | Tensor]]) -> None:
        """Decline if a replacement changes nothing, or if an output would lose its name."""
        taken: set[Value] = set()
        for old, new in pairs:
            if old is new:
                raise Declined("nothing changes")
            if isinstance(new, Tensor):
                needs_copy = not self.dialect.can_be_constant(old)
            else:
                needs_copy = old.is_exposed and (new in taken or not self._can_yield(new))
                taken.add(new)
            is_copy = not self.added and self.match.root.op == self.dialect.copy_op
            if needs_copy and (self.dialect.copy_op is None or is_copy):
                raise Declined("an output must keep its name")

    def _can_yield(self, new: Value) -> bool:
        """Return whether the producer of `new` could yield another value in its place."""
        local = new.producer is not None and new.graph is self.graph
        return new in self.fresh or (local and not new.is_exposed)

    def _replace(self, old: Value, new: Value | Tensor) -> None:
        if isinstance(new, Tensor):
            if self.dialect.can_be_constant(old):
                _release(old)
                old.const, old.dtype, old.shape = new, new.dtype, new.shape
                self.graph.declare(old)
                return
            new = self.graph.declare(Value.constant(f"{old.name}_const", new))
        new = self.moved.get(new, new)
        if new in self.fresh or (old.is_exposed and self._can_yield(new)):
            producer = new.producer
            assert producer is not None
            _release(old)
            producer.set_output(producer.outputs.index(new), old)
            new.redirect(old)
            self.moved[new] = old
        elif old.is_exposed:
            assert self.dialect.copy_op is not None
            _release(old)
            self.added.append(Node(self.dialect.copy_op, [new], [old]))
            self.graph.add(self.added[-1], at=self.match.root)
        else:
            old.redirect(new)

    def _remove_unused(self, nodes: list[Node]) -> list[Value]:
        """Remove the nodes that are now unused, and return the values that lost a reader."""
        lost_reader: list[Value] = list(self.match.new_values)
        pending = [*self.added, *nodes]
        while pending:
            node = pending.pop()
            if node.graph is None or node.is_used:
                continue
            if node in self.match.nodes or self.dialect.is_removable(node):
                values = node.reads()
                node.graph.remove(node)
                lost_reader += values
                pending += [value.producer for value in values if value.producer]
        undeclare_unused(lost_reader)
        return lost_reader


def _release(value: Value) -> None:
    """Detach `value` from its producer, which gets an unused result in its place."""
    if value.producer is not None:
        spare = Value(f"{value.name}_unused", value.dtype, value.shape)
        value.producer.set_output(value.producer.outputs.index(value), spare)


def _readers(values: Iterable[Value | None]) -> list[Node]:
    return [node for value in values if value is not None for node, _ in value.uses]
