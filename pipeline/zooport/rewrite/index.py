"""Finding the rules that could match a node, by its operator."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.rewrite.pattern import Operator
from zooport.rewrite.rule import Rule
from zooport_codecs.graph import Node


class Index:
    """A lookup of rules by the operator at the root of their pattern."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._roots = [(rule, root) for rule in rules for root in rule.pattern.roots()]
        self._by_op: dict[str, list[tuple[Rule, Operator]]] = {}

    def candidates(self, node: Node) -> Sequence[tuple[Rule, Operator]]:
        """Return the rules in their order, each with the root of its pattern to start from."""
        if node.op not in self._by_op:
            self._by_op[node.op] = [
                (rule, root)
                for rule, root in self._roots
                if root.ops is None or node.op in root.ops
            ]
        return self._by_op[node.op]
