import numpy as np
import pytest

from tests.support.onnx_fusions import normal, optimised
from zooport.passes.onnx.fusions.weights import MAX_COPIED_BYTES

IMAGE = "float[n, 4, 6, 6] x"
LAYERS = {  # each has 6 channels in its result
    "conv": (IMAGE, "Conv(x, w, b)", (6, 4, 3, 3)),
    "grouped conv": (IMAGE, "Conv<group = 2>(x, w)", (6, 2, 1, 1)),
    "transposed conv": (IMAGE, "ConvTranspose<group = 2>(x, w, b)", (4, 3, 2, 2)),
    "gemm": ("float[n, 4] x", "Gemm<alpha = 0.5, beta = 3.0, transB = 1>(x, w, b)", (6, 4)),
    "matmul": ("float[n, 4] x", "MatMul(x, w)", (4, 6)),
}
STATISTICS = {name: 0.5 + np.abs(normal(6, seed=i)) for i, name in enumerate("ghmv")}


@pytest.mark.parametrize("layer", LAYERS)
def test_batch_norm_is_folded(layer):
    x, call, shape = LAYERS[layer]
    body = f"t = {call} y = BatchNormalization<epsilon = 0.1>(t, g, h, m, v)"
    outcome = optimised(x, body, w=normal(*shape), b=normal(6), **STATISTICS)
    assert len(outcome.ops) == outcome.journal.rules["fold_batch_norm"] == 1


def test_batch_norm_over_the_rows_of_a_matmul_stays():
    body = "t = MatMul(x, w) y = BatchNormalization(t, g, h, m, v)"
    outcome = optimised("float[n, 6, 4] x", body, w=normal(4, 6), **STATISTICS)
    assert outcome.declined("fold_batch_norm", "the channels are not the last axis")


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("step", ["Add(c, t)", "Sub(t, c)", "Sub(c, t)", "Mul(t, c)", "Div(t, c)"])
def test_arithmetic_after_a_layer_is_folded(layer, step):
    x, call, shape = LAYERS[layer]
    c = STATISTICS["g"].reshape(6, *[1] * (len(shape) - 2))
    assert len(optimised(x, f"t = {call} y = {step}", w=normal(*shape), b=normal(6), c=c).ops) == 1


@pytest.mark.parametrize(
    ("step", "c", "reason"),
    [
        ("Div(c, t)", normal(6, 1, 1), "the quotient is not linear"),
        ("Div(t, c)", np.float32(0), "the quotient is not linear"),
        ("Mul(t, c)", np.float32("inf"), "the constant is not finite"),
        ("Mul(t, c)", np.float32(3e38), "the new weights would not be finite"),
        ("Add(t, c)", normal(6), "the constant is not one for each channel"),
        ("Add(t, c)", normal(1, 1, 1, 1, 1), "the constant raises the rank"),
    ],
)
def test_other_arithmetic_stays(step, c, reason):
    outcome = optimised(IMAGE, f"t = Conv(x, w) y = {step}", w=normal(6, 4, 1, 1), c=c)
    assert outcome.declined("fold_after_layer", reason)


@pytest.mark.parametrize(
    ("view", "shape", "fires"),
    [
        ("Transpose<perm = [0, 2, 3, 1]>(t)", (6,), 1),
        ("Transpose<perm = [0, 2, 3, 1]>(t)", (6, 1, 1), 0),
        ("Squeeze(t, #[3])", (1, 6, 1), 1),
        ("Squeeze(t, #[3])", (6,), 0),
        ("Reshape(t, #[-1, 6, 1])", (6, 1), 0),
    ],
)
def test_a_bias_is_folded_through_a_change_of_layout(view, shape, fires):
    body = f"t = Conv(x, w) u = {view} y = Add(u, c)"
    outcome = optimised(IMAGE, body, w=normal(6, 4, 1, 6), c=normal(*shape))
    assert outcome.journal.rules["fold_after_layer"] == fires


def test_the_last_factor_of_a_gelu_stays_for_the_runtime_to_find():
    body = """a = Div(x, #1.4142135) e = Erf(a) g = Add(e, #1) p = Mul(x, g) h = Mul(p, #0.5)
        y = MatMul(h, w)"""
    outcome = optimised("float[n, 4] x", body, w=normal(4, 4))
    assert outcome.declined("fold_before_layer", "the step may end a norm or an activation")


def test_a_long_chain_of_scales_is_folded_without_recursion():
    chain = " ".join(f"t{i + 1} = Mul(t{i}, {'ab'[i % 2]})" for i in range(1200))
    body = f"s = Mul(x, a) t0 = MatMul(s, w) {chain} y = Neg(t1200)"
    a, b = np.float32([2, 4, 1, 8]), np.float32([-0.5, 0.25, 1, 0.125])
    assert optimised("float[n, 4] x", body, w=normal(4, 4), a=a, b=b).ops == ["MatMul", "Neg"]


def test_float16_weights_do_not_underflow():
    w = normal(4, 4, dtype=np.float16) / 100
    outcome = optimised("float16[n, 4] x", "t = MatMul(x, w) y = Mul(t, #1e-4)", w=w)
    assert outcome.declined("fold_after_layer", "the new weights would underflow")


def test_a_scale_is_folded_through_the_bias_of_a_matmul():
    body = "t = MatMul(x, w) u = Add(b, t) y = Mul(u, c)"
    outcome = optimised("float[n, 3, 4] x", body, w=normal(4, 6), b=normal(6), c=STATISTICS["g"])
    assert outcome.ops == ["MatMul", "Add"]


@pytest.mark.parametrize(("width", "folds"), [(8, 2), (MAX_COPIED_BYTES // 16 + 1, 0)])
def test_shared_weights_are_copied_only_if_small(width, folds):
    body = "t = MatMul(x, w) y = Mul(t, #2) u = MatMul(p, w) z = Mul(u, #3)"
    outcome = optimised("float[n, 4] x, float[n, 4] p", body, outputs="y z", w=normal(4, width))
    assert outcome.journal.rules["fold_after_layer"] == folds


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("step", ["Mul(c, p)", "Div(p, c)", "Sub(c, p)", "Add(p, c)"])
def test_arithmetic_before_a_layer_is_folded(layer, step):
    x, call, shape = LAYERS[layer]
    c = STATISTICS["g"][:4].reshape(4, *[1] * (len(shape) - 2))
    body = f"x = {step} y = {call}"
    outcome = optimised(x.replace(" x", " p"), body, w=normal(*shape), b=normal(6), c=c)
    if step[:3] in ("Sub", "Add") and layer in ("transposed conv", "matmul"):
        assert outcome.declined("fold_before_layer", "no bias can stand for the shift")
    else:
        assert len(outcome.ops) == 1


@pytest.mark.parametrize(
    ("x", "body", "reason"),
    [
        (
            IMAGE,
            "t = Add(x, #1) y = Conv<pads = [1, 1, 1, 1]>(t, w)",
            "the padding would be shifted too",
        ),
        (IMAGE, "t = Sub(x, #1e4) y = Conv(t, w)", "cancellation would cost precision"),
        ("float[n, 1, 6, 6] x", "t = Mul(x, c) y = Conv(t, w)", "the constant may enlarge x"),
    ],
)
def test_other_arithmetic_before_a_layer_stays(x, body, reason):
    outcome = optimised(x, body, w=normal(6, 4, 3, 3), c=normal(4, 1, 1))
    assert outcome.declined("fold_before_layer", reason)


PAD = "p = Pad(x, #[0, 0, 1, 0, 0, 0, 2, 1]"
WINDOW = "kernel_shape = [3, 3]"


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (17, f"{PAD}) y = Conv<pads = [1, 0, 0, 1]>(p, w)"),
        (9, 'p = Pad<pads = [0, 0, 1, 0, 0, 0, 2, 1]>(x) y = Conv<auto_pad = "VALID">(p, w)'),
        (18, "p = Pad(x, #[1, 2], #0, #[-1]) y = Conv(p, w)"),
        (17, f"{PAD}) y = AveragePool<{WINDOW}>(p)"),
        (17, f"{PAD}, #-inf) y = MaxPool<{WINDOW}>(p)"),
        (17, f"r = Relu(x) {PAD.replace('x', 'r')}) y = MaxPool<{WINDOW}>(p)"),
    ],
)
def test_a_pad_is_folded(opset, body):
    assert "Pad" not in optimised(IMAGE, body, opset, w=normal(6, 4, 3, 3)).ops


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (f'{PAD}) y = Conv<auto_pad = "SAME_UPPER">(p, w)', "the padding is automatic"),
        (f"{PAD}, #1) y = Conv(p, w)", "the fill is not zero"),
        ("p = Pad(x, #[0, 0, -1, 0, 0, 0, 1, 0]) y = Conv(p, w)", "the Pad crops"),
        (f"{PAD}) y = MaxPool<{WINDOW}>(p)", "the fill could be the maximum"),
        (f"{PAD}) y = AveragePool<kernel_shape = [2, 2]>(p)", "a window could miss the input"),
        (
            f"{PAD}) y = AveragePool<{WINDOW}, ceil_mode = 1, strides = [2, 2]>(p)",
            "ceil_mode treats padding and input differently",
        ),
    ],
)
def test_other_pads_stay(body, reason):
    assert optimised(IMAGE, body, w=normal(6, 4, 3, 3)).declined("fold_pad", reason)


MATRICES = "float[n, 4] a, float[4, 4] b, float[n, 4] c"


@pytest.mark.parametrize(
    "body",
    [
        "t = MatMul(a, b) y = Add(c, t)",
        "t = Gemm<beta = 0.0>(a, b) y = Add(t, c)",
        "t = Transpose(a) y = MatMul(t, c)",
        "t = Transpose(b) y = Gemm<transB = 1>(a, t, c)",
    ],
)
def test_gemm_takes_in_a_term_or_a_transpose(body):
    assert optimised(MATRICES, body).ops == ["Gemm"]


def test_gemm_cannot_grow_to_the_size_of_its_term():
    outcome = optimised(MATRICES.replace("[n, 4] a", "[1, 4] a"), "t = MatMul(a, b) y = Add(c, t)")
    assert outcome.declined("fuse_gemm", "the term may be larger")


def test_gemm_needs_a_bias_in_old_opsets():
    outcome = optimised(MATRICES, "t = Transpose(a) y = MatMul(t, c)", 9)
    assert outcome.declined("fold_transpose_into_gemm", "Gemm needs a bias before opset 11")


@pytest.mark.parametrize(("shape", "fires"), [("[2, 3, 6]", 1), ("[3, 2, 6]", 0)])
def test_a_flattened_gemm_becomes_a_matmul(shape, fires):
    body = f"t = Reshape(x, #[-1, 4]) u = Gemm(t, w, b) y = Reshape(u, #{shape})"
    outcome = optimised("float[2, 3, 4] x", body, w=normal(4, 6), b=normal(6))
    assert outcome.journal.rules["unflatten_gemm"] == fires


def siblings(x, body, opset=17, depth=128):
    weights = {f"w{i}": normal(depth, 4 + i) / 8 for i in range(3)}
    biases = {f"b{i}": normal(4 + i) for i in range(3)}
    return optimised(f"float[{x}, {depth}] x", body, opset, "q k v", **weights, **biases)


@pytest.mark.parametrize("opset", [11, 18])
def test_sibling_matmuls_are_merged_with_their_biases_and_scales(opset):
    body = """s = MatMul(x, w0) t = Add(s, b0) q = Mul(t, #0.125)
        k = MatMul(x, w1) u = MatMul(x, w2) v = Add(b2, u)"""
    assert siblings("n, 3", body, opset).ops == ["MatMul", "Add", "Split"]


def test_sibling_gemms_are_merged_only_with_their_like():
    body = "q = Gemm(x, w0, b0) k = Gemm(x, w1) v = Gemm<alpha = 1.0>(x, w2, b2)"
    assert siblings("n", body).ops == ["Gemm", "Split"]
    assert siblings("n", body.replace("1.0", "2.0")).ops == ["Gemm"] * 3


def test_shallow_siblings_stay():
    outcome = siblings("n", "q = MatMul(x, w0) k = MatMul(x, w1) v = MatMul(x, w2)", depth=8)
    assert outcome.declined("merge_sibling_layers", "the Split would cost too much")
