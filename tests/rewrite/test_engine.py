import numpy as np
import pytest

from tests.support.onnx_models import assert_same_outputs, parse, run, to_model
from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.options import ModelOptions
from zooport.passes import PassSet
from zooport.rewrite import RuleError, const, dead_code, either, op, optional, rule
from zooport_codecs.formats.onnx.decode import from_proto

X = {"x": np.array([-1.0, 2.0], np.float32)}


@rule(op("Neg", op("Neg", "x")))
def double_negation(m, x):
    """Cancel two negations."""
    return x


@rule(op("Add", "x", op("Neg", "y"), commutes=True))
def subtract(m, x, y):
    return m.node("Sub", x, y)


def rewritten(body, *rules, outputs="float[2] y", options=None, **weights):
    """The operators that are left and the journal, after checking that the outputs are the same."""
    model = parse(f"g (float[2] x) => ({outputs}) {{ {body} }}", **weights)
    net = from_proto(model)
    journal = PassSet(rules, OnnxDialect).apply(net, options)
    ops = [node.op for graph in net.walk() for node in graph.nodes]
    assert_same_outputs(run(to_model(net), X), run(model, X))
    return ops, journal


def test_one_rewrite_clears_the_way_for_the_next_and_is_counted():
    ops, journal = rewritten(
        "a = Neg(x) b = Neg(a) c = Neg(b) d = Add(c, x) y = Abs(d)", double_negation, subtract
    )
    assert ops == ["Sub", "Abs"]
    assert journal.rules == {"double_negation": 1, "subtract": 1}


@pytest.mark.parametrize(
    ("rest", "outputs", "reason"),
    [
        ("z = Abs(a)", "float[2] y, float[2] z", "an inner value has another consumer"),
        ("", "float[2] y, float[2] a", "an inner value is an output"),
        (
            "z = If(yes) <then_branch = t () => (float[2] p) { p = Abs(a) },"
            " else_branch = e () => (float[2] q) { q = Abs(x) }>",
            "float[2] y, float[2] z",
            "an inner value has another consumer",
        ),
    ],
)
def test_a_match_whose_inner_value_escapes_is_refused(rest, outputs, reason):
    _, journal = rewritten(f"a = Neg(x) y = Add(x, a) {rest}", subtract, outputs=outputs, yes=True)
    assert not journal.rules
    assert list(journal.declined) == [("subtract", reason)]


def test_an_output_keeps_its_name():
    assert rewritten("a = Abs(x) b = Neg(a) y = Neg(b)", double_negation)[0] == ["Abs"]
    assert rewritten("b = Neg(x) y = Neg(b)", double_negation)[0] == ["Identity"]


def test_rules_apply_inside_nested_graphs():
    branch = "t () => (float[2] p) { a = Neg(x) p = Add(a, x) }"
    body = f"y = If(yes) <then_branch = {branch}, else_branch = {branch}>"
    assert rewritten(body, subtract, yes=True)[0] == ["If", "Sub", "Sub"]


def test_a_guard_that_fails_leaves_no_trace():
    @rule(op("Mul", "x", const("k")))
    def halfway(m, x, k):
        m.node("Add", x, m.const(k))
        m.require(k.size == 1, "not a scalar")

    ops, journal = rewritten("y = Mul(x, k)", halfway, k=np.ones(2, np.float32))
    assert (ops, journal.declined) == (["Mul"], {("halfway", "not a scalar"): 1})


def test_choices_optional_inputs_and_repeated_names():
    seen = []

    @rule(either(op("Clip", "x", optional(const("low"))), op("Mul", "x", "x")))
    def note(m, x, low):
        seen.append((m.root.output.name, low is not None))

    body = "a = Clip(x) b = Clip(a, k) c = Clip(b, k, k) d = Mul(c, c) y = Mul(d, x)"
    rewritten(body, note, k=np.float32(0.5))
    assert seen == [("a", False), ("b", True), ("d", False)]


def test_a_skipped_rule_does_not_run():
    options = ModelOptions(skip_rule=("dead_code", "subtract"))
    body = "a = Neg(x) y = Add(x, a) unused = Abs(x)"
    assert len(rewritten(body, dead_code, subtract, options=options)[0]) == 3
    assert rewritten(body, dead_code, subtract)[0] == ["Sub"]


def test_a_rule_that_never_stops_is_named():
    @rule(op("Add", "a", "b"))
    def swap(m, a, b):
        return m.node("Add", b, a)

    with pytest.raises(RuleError, match="the rule swap does not settle"):
        rewritten("y = Add(x, x)", swap)


def test_work_grows_linearly():
    calls = []

    @rule(op("Neg", "x"))
    def count(m, x):
        calls.append(1)

    body = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(2000))
    ops, _ = rewritten(f"v0 = Abs(x) {body} y = Abs(v2000)", count, double_negation)
    assert ops == ["Abs", "Abs"]
    assert len(calls) <= 2 * 2000
