import pytest

from tests.support.onnx_fusions import normal, optimised

X = "float[n, 3, 8] x"
ERF = "a = Div(x, #1.41421356) e = Erf(a) g = Add(e, #1)"
TANH = "e = Tanh(a) g = Add(#1, e)"
PRODUCT = "p = Mul(x, g) y = Mul(p, #0.5)"
GELUS = [
    f"{ERF} {PRODUCT}",
    f"{ERF} h = Mul(#0.5, g) y = Mul(x, h)",
    f"{ERF} h = Div(x, #2) y = Mul(h, g)",
    f"n = Neg(x) a = Mul(n, #0.70710678) e = Erf(a) g = Sub(#1, e) {PRODUCT}",
    f"c = Pow(x, #3) d = Mul(c, #0.044715) s = Add(x, d) a = Mul(s, #0.79788456) {TANH} {PRODUCT}",
    f"""c = Mul(x, #0.044715) d = Mul(c, x) s = Add(d, #1) k = Mul(x, #0.79788456) a = Mul(k, s)
    {TANH} {PRODUCT}""",
]


@pytest.mark.parametrize("body", GELUS)
def test_gelu_is_fused_from_opset_20(body):
    assert optimised(X, body, 20).ops == ["Gelu"]
    assert "Gelu" not in optimised(X, body, 19).ops


def test_gelu_with_constants_rounded_to_float16():
    assert optimised("float16[n, 8] x", GELUS[0], 20).ops == ["Gelu"]


@pytest.mark.parametrize(
    "body", [GELUS[0].replace("1.41421356", "1.414"), GELUS[4].replace("#3", "#2")]
)
def test_other_curves_are_not_gelu(body):
    assert optimised(X, body, 20).declined("fuse_gelu", "the argument is not that of Gelu")


def test_a_constant_that_adds_axes_prevents_a_fusion():
    half = normal(1, 1, 1, 1) * 0 + 0.5
    outcome = optimised(X, GELUS[0].replace("#0.5", "half"), 20, half=half)
    assert outcome.declined("fuse_gelu", "a constant raises the rank")


RAMP = "a = Add(x, #3) r = Clip(a, #0, #6)"


@pytest.mark.parametrize(
    ("opset", "body", "ops"),
    [
        (13, f"{RAMP} y = Div(r, #6)", ["HardSigmoid"]),
        (9, "r = Clip<min = 0.0, max = 6.0>(x) y = Mul(r, #0.16666667)", ["HardSigmoid"]),
        (13, "a = Add(x, #3) b = Relu(a) r = Min(b, #6) y = Div(r, #6)", ["HardSigmoid"]),
        (13, "a = Mul(x, #0.7) b = Add(a, #0.5) y = Clip(b, #0, #1)", ["HardSigmoid"]),
        (13, f"{RAMP} p = Mul(x, r) y = Div(p, #6)", ["HardSigmoid", "Mul"]),
        (14, f"{RAMP} p = Mul(x, r) y = Div(p, #6)", ["HardSwish"]),
        (14, f"{RAMP} p = Div(x, #6) y = Mul(p, r)", ["HardSwish"]),
        (14, f"{RAMP} p = Div(r, #6) y = Mul(p, x)", ["HardSwish"]),
        (14, "g = HardSigmoid(x) y = Mul(x, g)", ["HardSigmoid", "Mul"]),
        (14, f"{RAMP} y = Div(r, #5)", ["Add", "Clip", "Div"]),
        (14, "r = Clip(x, #-1, #6) y = Div(r, #6)", ["Clip", "Div"]),
    ],
)
def test_hard_sigmoid_and_hard_swish(opset, body, ops):
    assert optimised(X, body, opset).ops == ops


def spread(axes):
    return f"""m = ReduceMean<axes = {axes}>(x) d = Sub(x, m) p = Pow(d, #2)
        v = ReduceMean<axes = {axes}>(p) e = Add(v, #0.01) s = Sqrt(e)"""


AFFINE = "u = Mul(t, g) y = Add(b, u)"
NORMS = [
    f"t = Div(d, s) {AFFINE}",
    f"r = Reciprocal(s) t = Mul(d, r) {AFFINE}",
    f"r = Pow(e, #-0.5) t = Mul(r, d) {AFFINE}",
    "r = Reciprocal(s) k = Mul(r, g) u = Mul(x, k) o = Mul(m, k) c = Sub(b, o) y = Add(u, c)",
    "r = Reciprocal(s) u = Mul(x, r) n = Neg(m) o = Mul(n, r) y = Add(u, o)",
]


@pytest.mark.parametrize("rest", NORMS)
@pytest.mark.parametrize(
    ("x", "axes", "shape", "opset", "fused"),
    [
        (X, [-1], (8,), 17, "LayerNormalization"),
        (X, [1, 2], (3, 8), 17, "LayerNormalization"),
        ("float[n, 3, 4, 4] x", [2, 3], (1, 3, 1, 1), 11, "InstanceNormalization"),
    ],
)
def test_a_norm_is_fused_with_its_scale_and_shift(rest, x, axes, shape, opset, fused):
    weights = {"g": normal(*shape), "b": normal(*shape, seed=1)}
    assert optimised(x, f"{spread(axes)} {rest}", opset, **weights).ops == [fused]


def test_a_norm_takes_a_scale_and_a_shift_that_are_inputs():
    outcome = optimised(f"{X}, float[8] g, float[8] b", f"{spread([2])} {NORMS[0]}")
    assert outcome.ops == ["LayerNormalization"]


@pytest.mark.parametrize(
    ("x", "axes", "opset", "reason"),
    [
        (X, [1], 17, "the axes are not the last ones"),
        (X, [2], 16, "LayerNormalization needs opset 17"),
        ("double[n, 3, 8] x", [2], 17, "the type is not float16 or float32"),
    ],
)
def test_other_norms_stay(x, axes, opset, reason):
    outcome = optimised(x, f"{spread(axes)} y = Div(d, s)", opset)
    assert outcome.declined("fuse_layer_norm", reason)


def test_a_scale_across_the_rows_stays_outside_a_norm():
    outcome = optimised(
        X, "t = LayerNormalization(x, g) y = Mul(t, c)", g=normal(8), c=normal(3, 1)
    )
    assert outcome.declined("fold_into_norm", "the constant varies along other axes")


def test_a_scale_and_a_shift_are_folded_into_a_batch_norm():
    body = "t = BatchNormalization(x, p, p, p, p) u = Div(t, g) y = Sub(b, u)"
    outcome = optimised(X, body, p=abs(normal(3)), g=normal(3, 1), b=normal(1))
    assert outcome.ops == ["BatchNormalization"]


RMS = "p = Mul(x, x) v = ReduceMean(p, #[-1]) e = Add(v, #0.01) s = Sqrt(e)"


@pytest.mark.parametrize("rest", ["t = Div(x, s)", "r = Div(#1, s) t = Mul(x, r)"])
def test_rms_norm_is_fused_from_opset_23(rest):
    body, weights = f"{RMS} {rest} {AFFINE}", {"g": normal(8), "b": normal(8, seed=1)}
    assert optimised(X, body, 23, **weights).ops == ["RMSNormalization", "Add"]
    assert "RMSNormalization" not in optimised(X, body, 22, **weights).ops


def test_the_spread_of_another_tensor_is_no_rms_norm():
    assert "Div" in optimised(f"{X}, float[n, 3, 8] z", f"{RMS} y = Div(z, s)", 23).ops
