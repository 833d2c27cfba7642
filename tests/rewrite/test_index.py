"""The index may spare the engine a match that would fail, and never one that would succeed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zooport.rewrite import Dialect, Rewriter, RuleError, const, either, op, optional, rule
from zooport.rewrite.index import Index
from zooport_codecs.graph import ArrayTensor, Graph, Net, Node, Value

OPS = st.sampled_from(["A", "B", "A|B", "*"])


def operators(inputs):
    def build(ops, patterns, more, commutes):
        return op(ops, *patterns, *[...] * more, commutes=commutes and len(patterns) > 1)

    return st.builds(build, OPS, st.lists(inputs, max_size=4), st.booleans(), st.booleans())


INPUTS = st.recursive(
    st.sampled_from(["x", "y", const()]),
    lambda inner: operators(inner) | st.builds(optional, inner) | st.builds(either, inner, inner),
    max_leaves=5,
)


def random_net():
    rng, graph = np.random.default_rng(0), Graph()
    graph.inputs = [Value("x")]
    constant = graph.declare(Value.constant("c", ArrayTensor(np.float32(1))))
    results = []
    for _ in range(150):
        values = [None, constant, *graph.inputs, *results[-3:]]
        inputs = [values[i] for i in rng.integers(len(values), size=rng.integers(5))]
        results.append(graph.add(Node(str(rng.choice([*"ABC"])), inputs, [Value()])).output)
    return Net("any", graph)


NET = random_net()


def offered(pattern, node):
    return Index([rule(pattern)(lambda m: None)]).candidates(node, Dialect(NET))


@given(operators(INPUTS))
def test_every_rule_that_matches_is_a_candidate(pattern):
    for node in NET.graph.nodes:
        is_root = pattern.ops is None or node.op in pattern.ops
        if is_root and list(pattern.match_node(node, {}, Dialect(NET))):
            assert offered(pattern, node)


def test_a_rule_whose_inputs_cannot_fit_is_left_out():
    x, constant = NET.graph.inputs[0], NET.graph.declared[0]
    pattern = op("A", "x", const(), commutes=True)
    assert offered(pattern, Node("A", [constant, x]))
    assert not offered(pattern, Node("A", [x, x]))
    assert not offered(op("A", op("B")), Node("A", [x]))


def test_a_constant_that_cannot_be_read_is_blamed_on_the_rule_that_wants_it():
    class Faulty(Dialect):
        def constant(self, value):
            raise ValueError("it is malformed")

    harmless = rule(op("A", "x", ...), "harmless")(lambda m: None)
    assert Rewriter(Faulty(NET)).run([harmless]) == 0
    with pytest.raises(RuleError, match="the rule curious failed"):
        Rewriter(Faulty(NET)).run(
            [harmless, rule(op("A", const(), ...), "curious")(lambda m: None)]
        )
