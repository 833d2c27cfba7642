"""Declared shapes are claims: they do not spread, and a result passes the checker."""

import numpy as np
import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_simplify import check_strictly, operators

CONSTANTS = {"first": np.array([0]), "rest": np.array([-1, 4]), "pairs": np.array([0, 2, 2])}
COUNT = "s = Shape(h)  n = Gather(s, first)  c = Cast<to=1>(n)  z = Div(h, c)"
RESHAPED = "s = Shape(x)  n = Gather(s, first)  t = Concat<axis=0>(n, rest)"
SIZES = [{"n": 1}, {"n": 3}]


def dims(value):
    return [dim.dim_param or dim.dim_value or None for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    "body",
    [
        "h = Relu(x)  y = Identity(h)",
        "y = Relu(x)  h = Relu(x)",
        "h = Relu(x)  y = Cast<to=1>(h)",
        "h = Concat<axis=0>(x, x)  y = Identity(h)",
        "h = Compress<axis=0>(x, all)  y = Identity(h)",
    ],
)
def test_an_output_that_is_declared_too_narrowly_gains_no_readers(body):
    text = f"g (float[n,4] x) => (float[1,4] y, float[?,?] z) {{ {body}  {COUNT} }}"
    result, _ = check_strictly(parse(text, 13, all=np.ones(3, bool), **CONSTANTS), SIZES)
    assert dims(result.graph.output[0]) == [1, 4]
    assert not any("y" in node.input for node in result.graph.node)


def test_an_output_that_is_declared_rightly_needs_no_copy():
    text = f"""g (float[n,4] x) => (float[n,4] y, float[?,?] z) {{
        h = Relu(x)  y = Identity(h)  {COUNT} }}"""
    result, _ = check_strictly(parse(text, 13, **CONSTANTS), SIZES)
    assert "Identity" not in operators(result.graph)


def test_an_inner_claim_does_not_spread_to_an_equal_node():
    text = f"""g (float[n,4] x) => (float[?,?] y, float[?,?] z) <float[1,4] u> {{
        u = Compress<axis=0>(x, all)  y = Neg(u)  h = Compress<axis=0>(x, all)  {COUNT} }}"""
    check_strictly(parse(text, 13, all=np.ones(3, bool), **CONSTANTS), SIZES)


def test_proven_claims_and_their_denotations_stay():
    text = """g (float[n,4] x) => (float[?,?] y) <float[twice,4] u, float[n,4] v> {
        u = Concat<axis=0>(x, x)  v = Relu(u)  k = Identity(v)  y = Neg(k) }"""
    source = parse(text)
    source.graph.value_info[1].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    result, _ = check_strictly(source, SIZES)
    assert [dims(value) for value in result.graph.value_info] == [["twice", 4], [None, 4]]
    assert result.graph.value_info[1].type.tensor_type.shape.dim[0].denotation == "DATA_BATCH"


@pytest.mark.parametrize(
    ("declared", "expected"),
    [("2,-1,4", [2, 2, 4]), ("2,7,4", [2, 2, 4]), ("b,?,4", ["b", None, 4])],
)
def test_an_output_that_no_run_bears_out_is_corrected(declared, expected):
    text = f"g (float[2,8] x) => (float[{declared}] y) {{ {RESHAPED}  y = Reshape(x, t) }}"
    result, _ = check_strictly(parse(text, 13, **CONSTANTS), [{}])
    assert dims(result.graph.output[0]) == expected


@pytest.mark.parametrize("declared", ["2,-1,4", "2,7,4", "16"])
def test_a_wrong_inner_claim_does_not_meet_the_checker(declared):
    text = f"""g (float[2,8] x) => (float[] y) <float[{declared}] r> {{
        {RESHAPED}  r = Reshape(x, t)  y = ReduceSum<keepdims=0>(r) }}"""
    source = parse(text, 13, **CONSTANTS)
    source.graph.output[0].type.tensor_type.shape.SetInParent()
    check_strictly(source, [{}])


def test_the_checker_does_not_compute_with_an_input_of_minus_one():
    text = """g (float[-1,8] x) => (float[-1,4] y, float[-1,8] z) {
        t = Identity(rest)  y = Reshape(x, t)  z = Relu(x) }"""
    result, _ = check_strictly(parse(text, 13, **CONSTANTS), [{"x": np.ones((3, 8), np.float32)}])
    assert [dims(value) for value in result.graph.output] == [[None, 4], [-1, 8]]


def test_onnx_learns_the_width_of_a_fused_attention():
    text = """g (float[n,t,2,2] x, float[n,t,4] q) => (float[n,t,4] y) {
        v = Reshape(x, merged)  f = Transpose<perm=[0,2,1]>(q)  e = MatMul(q, f)  p = Softmax(e)
        y = MatMul(p, v) }"""
    source = parse(text, 23, merged=[0, 0, -1])
    result, rules = check_strictly(source, [{"n": 2, "t": 3}])
    assert rules["fuse_attention"]
    assert [dims(value) for value in result.graph.value_info] == [[None, None, 4]]


def test_a_reshape_that_can_only_fail_does_not_make_the_checker_fail():
    text = """g (float[2,3] x) => (float[2,3] y) {
        s = Shape(x)  t = Concat<axis=0>(s, five)  y = Reshape(x, t) }"""
    result, _ = check_strictly(parse(text, 12, five=[5]), [])
    assert dims(result.graph.output[0]) == [None] * 3
