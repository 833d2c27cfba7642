"""Simplifying branches and loops, and inside them."""

import numpy as np
import pytest

from tests.support.onnx_models import assert_same_outputs, parse, run
from tests.support.onnx_simplify import check, operators, optimise

CONSTANTS = {"i0": 0, "i1": 1, "i2": 2, "i4": 4, "yes": True}


def branch(condition, then, otherwise, results="y"):
    """An If whose branches are (body, outputs)."""
    graphs = (
        f"{name}_branch = {name}_graph () => ({outputs}) {{ {body} }}"
        for name, (body, outputs) in (("then", then), ("else", otherwise))
    )
    return f"{results} = If({condition}) <{', '.join(graphs)}>"


def loop(trips, body, results="y", starts="x"):
    carried = ", ".join(f"float[] in{i}" for i in range(starts.count(",") + 1))
    outputs = ", ".join(f"float[] out{i}" for i in range(results.count(",") + 1))
    return f"""{results} = Loop({trips}, yes, {starts})
        <body = body (int64 i, bool go, {carried}) => (bool on, {outputs}) {{
            on = Identity(go)  {body} }}>"""


def check_body(body, left):
    return check(f"g (float[a,b,4] x, bool p) => (y) {{ {body} }}", left, **CONSTANTS)


RELU, TANH = ("r = Relu(x)", "r"), ("t = Tanh(x)", "t")


@pytest.mark.parametrize(
    ("condition", "left"),
    [
        ("n = Size(s)  q = Equal(n, i2)", "Tanh"),
        ("n = Gather(s, i2)  q = Equal(n, i4)", "Relu"),
        ("n = Gather(s, i0)  q = GreaterOrEqual(n, i0)", "Relu"),
        ("n = Gather(s, i0)  q = Greater(n, i0)", "Shape Gather Greater If Relu Tanh"),
        ("n = Gather(s, i1)  q = Equal(n, i1)", "Shape Gather Equal If Relu Tanh"),
        ("q = Not(p)", "If Relu Tanh"),
    ],
)
def test_conditions(condition, left):
    check_body(f"s = Shape(x)  {condition}  {branch('q', RELU, TANH)}", left)


def test_one_decided_if_decides_the_next():
    first = branch("yes", ("k = ReduceSum<keepdims=0>(x)", "k"), TANH, "u")
    second = branch("q", ("m = Neg(u)", "m"), RELU)
    check_body(f"{first}  s = Shape(u)  n = Size(s)  q = Equal(n, i0)  {second}", "ReduceSum Neg")


def test_a_branch_knows_its_own_condition():
    inner = branch("p", ("m = Neg(x)", "m"), TANH, "u")
    check_body(branch("p", RELU, (inner, "u")), "If Relu Tanh")


def test_results_that_are_unused_or_alike_leave_an_if():
    then = ("r = Relu(x)  k = Neg(x)  j = Identity(x)", "r, k, j")
    otherwise = ("t = Tanh(x)  m = Abs(x)  n = Identity(x)", "t, m, n")
    check_body(f"{branch('p', then, otherwise, 'u, v, w')}  y = Sub(u, w)", "If Relu Tanh Sub")


def test_branches_share_with_the_outside_but_not_with_each_other():
    then = ("r = Relu(x)  k = Sin(r)  j = Cos(k)", "j")
    otherwise = ("t = Relu(x)  m = Sin(t)  n = Abs(m)", "n")
    body = f"u = Relu(x)  {branch('p', then, otherwise, 'v')}  y = Sub(u, v)"
    check_body(body, "Relu If Sin Cos Sin Abs Sub")


def test_equal_constants_of_two_branches_are_kept_once():
    then = ("k = Constant<value_float=3.0>()  r = Mul(x, k)", "r")
    otherwise = ("j = Constant<value_float=3.0>()  t = Add(x, j)", "t")
    assert "merge_equal_constants" in check_body(branch("p", then, otherwise), "If Mul Add")


@pytest.mark.parametrize(("trips", "left"), [(0, "Identity"), (1, "Sin"), (2, "Loop Identity Sin")])
def test_trips(trips, left):
    check_body(loop(f"i{trips}", "out0 = Sin(in0)"), left)


def test_a_single_trip_stacks_its_results():
    check_body(loop("i1", "out0 = Sin(in0)  out1 = Cos(in0)", "u, y"), "Cos Unsqueeze")


def test_a_loop_stops_carrying_what_it_does_not_change():
    body = "out0 = Add(in0, in1)  out1 = Identity(in1)  out2 = Cos(in0)"
    check_body(loop("i2", body, "y, u, v", "x, x"), "Loop Identity Add")


def test_a_carried_shape_is_not_taken_for_the_first():
    body = """s = Shape(in0)  n = Gather(s, i2)  k = Cast<to=1>(n)  m = Mul(in0, k)
        out0 = Concat<axis=2>(m, m)"""
    check_body(loop("i2", body), "Loop Identity Shape Gather Cast Mul Concat")


def choice(results, condition, then, otherwise):
    branches = []
    for name, steps in (("then", then), ("else", otherwise)):
        outputs = [f"{result}_{name}" for result in results.split(", ")]
        body = " ".join(f"{output} = {step}" for output, step in zip(outputs, steps, strict=True))
        branches.append(
            f"{name}_branch = g () => (float[] {', float[] '.join(outputs)}) {{ {body} }}"
        )
    return f"{results} = If({condition}) <{', '.join(branches)}>"


def both_ways(body):
    text = f"g (float[2,a] x, bool p) => (float[] y, float[] z) {{ {body} }}"
    source = parse(text, last=np.array([-1]), two=np.int64(2), three=np.int64(3), five=np.int64(5))
    result, rules = optimise(source)
    for truth in (True, False):
        feeds = {"x": np.float32([[1, -2, 3], [4, 5, -6]]), "p": np.array(truth)}
        assert_same_outputs(run(result, feeds, optimise=True), run(source, feeds))
    return operators(result.graph), rules


@pytest.mark.parametrize(("read", "left"), [("x", 1), ("y", 2), ("later", 2)])
def test_ifs_on_one_condition_merge_unless_one_needs_the_other(read, left):
    first = choice("y", "p", ["Relu(x)"], ["Neg(x)"])
    second = choice("z", "p", ["Tanh(x)"], [f"Abs({read})"])
    assert both_ways(f"{first}  later = Sin(y)  {second}")[0]["If"] == left


@pytest.mark.parametrize(("rank", "fires"), [("two", 1), ("three", 1), ("five", 0)])
def test_a_rank_that_an_if_chose_is_not_measured(rank, fires):
    first = choice("u", "p", ["Unsqueeze(x, last)"], ["Neg(x)"])
    second = choice("z", "test", ["Tanh(u)"], ["Abs(u)"])
    test = f"s = Shape(u)  n = Size(s)  test = Equal(n, {rank})"
    found, rules = both_ways(f"{first}  {test}  {second}  y = Relu(x)")
    assert rules["reuse_condition_for_rank"] == fires
    assert found["Shape"] == 1 - fires
