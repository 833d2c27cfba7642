"""The index offers each node the rules for its operator, in their order."""

import pytest

from zooport.rewrite import Dialect, Rewriter, RuleError, const, either, op, rule
from zooport.rewrite.index import Index
from zooport_codecs.graph import Graph, Net, Node, Value


def idle(name, pattern):
    return rule(pattern, name)(lambda m: None)


def test_rules_for_any_operator_keep_their_place_among_the_others():
    patterns = {"a": op("A"), "any": op("*"), "ab": either(op("B"), op("A|C"))}
    index = Index([idle(name, pattern) for name, pattern in patterns.items()])
    offered = {kind: [rule.name for rule, _ in index.candidates(Node(kind))] for kind in "ABD"}
    assert offered == {"A": ["a", "any", "ab"], "B": ["any", "ab"], "D": ["any"]}


def test_a_constant_that_cannot_be_read_is_blamed_on_the_rule_that_wants_it():
    class Faulty(Dialect):
        def constant(self, value):
            raise ValueError("it is malformed")

    graph = Graph()
    graph.inputs = [Value("x")]
    graph.outputs = [graph.add(Node("A", graph.inputs, [Value()])).output]
    harmless, curious = idle("harmless", op("A", "x")), idle("curious", op("A", const()))
    assert Rewriter(Faulty(Net("any", graph))).run([harmless]) == 0
    with pytest.raises(RuleError, match="the rule curious failed"):
        Rewriter(Faulty(Net("any", graph))).run([harmless, curious])
