"""What ordinary models seldom meet: bad nodes, sizes of 0, negative zeros, NaN and overflow."""

import numpy as np
import onnx
import pytest

from tests.support.onnx_fusions import normal, optimised
from tests.support.onnx_models import parse
from tests.support.onnx_simplify import operators, optimise


@pytest.mark.parametrize("length", [0, 3])
def test_a_computed_size_of_zero_copies_an_axis(length):
    body = """s = Shape(z) t = Concat<axis = 0>(s, #[-1]) r = Reshape(x, t)
        u = Shape(r) y = Cast<to = 1>(u)"""
    feeds = {"x": normal(2, 6), "z": normal(length)}
    assert "Reshape" in optimised("float[a, 6] x, float[b] z", body, feeds=feeds).ops


@pytest.mark.parametrize(
    ("rest", "stays"),
    [
        ("y = Div(#1, a)", True),
        ("b = Neg(a) c = Unsqueeze(b, #[0]) y = Reciprocal(c)", True),
        ("y = Pow(a, #-1)", True),
        ("y = Div(a, #3)", False),
    ],
)
def test_adding_zero_stays_before_a_division(rest, stays):
    feeds = {"x": np.float32([-0.0, 0.0, 2])}
    assert ("Add" in optimised("float[3] x", f"a = Add(#0, x) {rest}", feeds=feeds).ops) == stays


def test_the_largest_of_numbers_and_nan_is_left_to_the_runtime():
    body = "a = ReduceMax(c) y = Add(x, a)"
    assert "ReduceMax" in optimised("float[1] x", body, c=np.float32([1, np.nan, 2])).ops


def test_a_product_of_data_may_wrap_round():
    body = "a = Mul(x, #4294967296) b = Mul(a, #2) y = Div(b, #2)"
    assert "Div" in optimised("int64[1] x", body, feeds={"x": np.int64([2**30 + 1])}).ops


@pytest.mark.parametrize(("declared", "left"), [("[2]", "Gather"), ("[2, 1]", "SequenceAt")])
def test_unbinding_does_not_expose_a_wrongly_declared_rank(declared, left):
    text = f"""g (float[2, 3] x) => (float{declared} y) {{
        parts = SplitToSequence<axis = 1, keepdims = 0>(x, one) y = SequenceAt(parts, one) }}"""
    result, _ = optimise(parse(text, one=np.int64(1)))
    assert left in operators(result.graph)
    onnx.checker.check_model(result, full_check=True)


ATTEND = "t = Transpose<perm = [0, 2, 1]>(x) r = MatMul(x, t) {} p = Softmax(s) y = MatMul(p, x)"


@pytest.mark.parametrize(
    "body",
    [
        ATTEND.format("s = Add(r)"),
        ATTEND.format("s = Mul(r)"),
        ATTEND.format("s = Where(r, c)"),
        "a = Conv(x, w, three) y = Mul(a, c)",
        "a = Mul(x, c) y = Conv<group = -2>(a, w)",
        "a = Conv<group = 3>(x, w) y = Add(a, c)",
    ],
)
def test_malformed_nodes_are_left_as_they_are(body):
    weights = {"w": normal(2, 2, 1), "three": normal(3), "c": np.float32(2)}
    source = parse(f"g (float[1, 2, 4] x) => (float[] y) {{ {body} }}", 23, **weights)
    assert operators(optimise(source)[0].graph) == operators(source.graph)
