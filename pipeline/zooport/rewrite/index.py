"""Finding the few rules that could match a node, from a glance at it and its first inputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from zooport.rewrite.dialect import Dialect
from zooport.rewrite.pattern import Glance, Operator
from zooport.rewrite.rule import Rule
from zooport_codecs.graph import Node

_INPUTS_SEEN = 3


class Index:
    def __init__(self, rules: Sequence[Rule]) -> None:
        # Rules for any operator are under None, and also in order among those of each operator.
        self._by_op: dict[str | None, list[tuple[Rule, Operator]]] = {None: []}
        for rule in rules:
            for root in rule.pattern.roots():
                for op in list(self._by_op) if root.ops is None else root.ops:
                    self._by_op.setdefault(op, list(self._by_op[None])).append((rule, root))
        self._admitted = lru_cache(maxsize=4096)(self._admit)

    def candidates(self, node: Node, dialect: Dialect) -> Sequence[tuple[Rule, Operator]]:
        """The rules in their order, each with the root of its pattern to start from."""
        op = node.op if node.op in self._by_op else None
        if not self._by_op[op]:
            return ()
        try:
            inputs = [  # as plain tuples, which are much quicker to make
                x and (x.producer and x.producer.op, dialect.constant(x) is not None)
                for x in node.inputs[:_INPUTS_SEEN]
            ]
        except Exception:  # the rule that looks at this value will meet the fault, and be named
            return self._by_op[op]
        return self._admitted(op, *inputs)

    def _admit(
        self, op: str | None, *seen: tuple[str | None, bool] | None
    ) -> list[tuple[Rule, Operator]]:
        inputs = [item and Glance(*item) for item in seen] + [None] * (_INPUTS_SEEN - len(seen))
        return [(rule, root) for rule, root in self._by_op[op] if root.admits_inputs(inputs)]


index_of = lru_cache(maxsize=64)(Index)
