import numpy as np
import pytest

from tests.support.onnx_fusions import normal, optimised

LOWEST = np.finfo(np.float32).min
QKV = "float[2, 4, 3, 8] q, float[2, 4, 5, 8] k, float[2, 4, 5, 6] v"
SCORES = "t = Transpose<perm = [0, 1, 3, 2]>(k) r = MatMul(q, t) s = Div(r, #3)"
PLAIN = "p = Softmax(s) y = MatMul(p, v)"
MASKED = "u = Add(s, mask) p = Softmax(u) y = MatMul(p, v)"
GUARDED = "u = Add(s, mask) o = Softmax(u) n = IsNaN(o) p = Where(n, #0, o) y = MatMul(p, v)"


@pytest.mark.parametrize(
    "scores",
    [
        SCORES,
        "t = Transpose<perm = [0, 1, 3, 2]>(k) a = Mul(q, #0.5) b = Mul(#0.5, t) s = MatMul(a, b)",
        """a = Reshape(k, #[8, 5, 8]) b = Transpose<perm = [0, 2, 1]>(a)
        t = Reshape(b, #[2, 4, 8, 5]) s = MatMul(q, t)""",
    ],
)
def test_attention_is_fused_from_opset_23(scores):
    assert optimised(QKV, f"{scores} {PLAIN}", 23).ops == ["Attention"]
    assert "Attention" not in optimised(QKV, f"{scores} {PLAIN}", 22).ops


@pytest.mark.parametrize("rest", [MASKED, GUARDED])
@pytest.mark.parametrize("shape", [(2, 1, 3, 5), (2, 1, 1, 5), (3, 5), (3, 1), (5,)])
@pytest.mark.parametrize(
    "row",
    [
        [LOWEST] * 5,
        [-np.inf] * 5,
        [LOWEST, -np.inf, LOWEST, -np.inf, -np.inf],
        [LOWEST, LOWEST, 0, 0, 0],
        [0, 0, 0, -np.inf, -np.inf],
    ],
)
def test_masked_rows_keep_their_result(rest, shape, row):
    mask = normal(*shape)
    mask.reshape(-1, shape[-1])[0] = row[: shape[-1]]
    inputs = f"{QKV}, float{list(shape)} mask"
    assert "Attention" in optimised(inputs, f"{SCORES} {rest}", 23, feeds={"mask": mask}).ops


PROJECTED = "q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)"
PROJECTIONS = {f"w{name}": normal(8, 8, seed=seed) for seed, name in enumerate("qkv")}
FILLED = "u = Where(hidden, fill, s) p = Softmax(u) y = MatMul(p, v)"


def spoilt(number, *shape):
    array = normal(*shape)
    array.flat[9] = number
    return array


@pytest.mark.parametrize("number", [1, np.nan])
@pytest.mark.parametrize(("fill", "fires"), [(LOWEST, 1), (-10, 0)])
def test_a_fill_is_a_mask_if_it_would_absorb_the_scores(fill, fires, number):
    hidden = np.array([[1, 1, 1], [1, 1, 0], [0, 0, 0]], bool)
    inputs = "float[2, 4, 3, 8] x, bool[3, 3] hidden"
    feeds = {"hidden": hidden, "x": spoilt(number, 2, 4, 3, 8)}
    body, weights = f"{PROJECTED} {SCORES} {FILLED}", {"fill": np.float32(fill), **PROJECTIONS}
    assert optimised(inputs, body, 23, feeds=feeds, **weights).ops.count("Attention") == fires


def test_a_fill_that_may_hide_a_nan_stays():
    feeds = {"hidden": np.arange(5) == 1, "k": spoilt(np.nan, 2, 4, 5, 8)}
    outcome = optimised(
        f"{QKV}, bool[5] hidden", f"{SCORES} {FILLED}", 23, feeds=feeds, fill=LOWEST
    )
    assert outcome.declined("fuse_attention", "the fill could hide a NaN in the scores")


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("names", ["q", "k", "v", "mask", "q v"])
def test_the_guard_hides_the_same_nans(names, number):
    shapes = {"q": (2, 4, 3, 8), "k": (2, 4, 5, 8), "v": (2, 4, 5, 6), "mask": (3, 5)}
    feeds = {name: spoilt(number, *shapes[name]) for name in names.split()}
    outcome = optimised(f"{QKV}, float[3, 5] mask", f"{SCORES} {GUARDED}", 23, feeds=feeds)
    assert "Attention" in outcome.ops


@pytest.mark.parametrize("number", [np.nan, np.inf])
@pytest.mark.parametrize(("name", "shape"), [("x", (2, 4, 4, 8)), ("mask", (4, 4))])
def test_self_attention_needs_no_guard(name, shape, number):
    inputs, body = "float[2, 4, 4, 8] x, float[4, 4] mask", f"{PROJECTED} {SCORES} {GUARDED}"
    outcome = optimised(inputs, body, 23, feeds={name: spoilt(number, *shape)}, **PROJECTIONS)
    assert outcome.ops[-1] == "Attention"


def test_attention_with_its_heads_in_the_batch():
    inputs = "float[n, s, 8] q, float[n, 3, 8] k, float[n, 3, 8] v, float[n, 1, 3] mask"
    body = f"t = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, t) {MASKED}"
    assert "Attention" in optimised(inputs, body, 23).ops


@pytest.mark.parametrize(
    ("inputs", "body", "reason"),
    [
        (
            QKV,
            f"{SCORES} {PLAIN}".replace("Softmax", "Softmax<axis = 2>"),
            "the Softmax is not over the keys",
        ),
        (QKV, f"{SCORES} {PLAIN}".replace("#3", "#-3"), "the scale is not positive"),
        (QKV.replace("float", "float16"), f"{SCORES} {PLAIN}", "the type is not float32"),
        (QKV.replace("2, 4, 3", "1, 4, 3"), f"{SCORES} {PLAIN}", "the batches may differ"),
        (QKV.replace("2, 4, 3", "2, 1, 3"), f"{SCORES} {PLAIN}", "the heads may differ"),
        (
            QKV.replace("[2", "[1") + ", float[n, 1, 3, 5] mask",
            f"{SCORES} {MASKED}",
            "the mask may be larger than the scores",
        ),
    ],
)
def test_other_products_stay(inputs, body, reason):
    assert optimised(inputs, body, 23).declined("fuse_attention", reason)


@pytest.mark.parametrize(("axis", "fires"), [(2, 1), (1, 0)])
def test_heads_are_grouped_if_each_is_repeated_in_turn(axis, fires):
    inputs = "float[2, 4, 3, 8] q, float[2, 2, 5, 8] k0, float[2, 2, 5, 8] v0"
    repeat = "{0}1 = Unsqueeze({0}0, #[{1}]) {0}2 = Expand({0}1, #[2, 2, 2, 5, 8])"
    repeat += " {0} = Reshape({0}2, #[2, 4, 5, 8])"
    body = f"{repeat.format('k', axis)} {repeat.format('v', axis)} {SCORES} {PLAIN}"
    outcome = optimised(inputs, body, 23)
    assert outcome.journal.rules["group_attention_heads"] == fires
    assert (outcome.ops == ["Attention"]) == fires


def on_heads(target, perm="[0, 2, 1, 3]"):
    split = "{0}1 = Reshape({0}0, #[0, 0, 2, 4]) {0} = Transpose<perm = [0, 2, 1, 3]>({0}1)"
    body = f"""{" ".join(map(split.format, "qkv"))} {SCORES} p = Softmax(s) o = MatMul(p, v)
        j = Transpose<perm = {perm}>(o) y = Reshape(j, #{target})"""
    return optimised("float[n, t, 8] q0, float[n, t, 8] k0, float[n, t, 8] v0", body, 23)


def test_attention_splits_and_merges_its_heads():
    assert on_heads("[0, 0, 8]").ops == ["Attention"]
    assert on_heads("[-1, 8]").ops == ["Attention", "Reshape"]


def test_heads_that_are_merged_in_another_way_stay():
    rule = "merge_attention_heads"
    assert on_heads("[0, 0, 8]", "[0, 2, 3, 1]").declined(rule, "other axes are swapped")
    assert on_heads("[0, 0, 0, 2, 2]").declined(rule, "the heads are not merged")


HALVES = "lo = Slice(x, #[0], #[4], #[3]) hi = Slice(x, #[4], #[99], #[-1])"
ANGLES = "f = Concat<axis = -1>(a, a) cos = Cos(f) sin = Sin(f)"
ROTATE = "n = Neg(hi) r = Concat<axis = 3>(n, lo) p = Mul(x, cos) q = Mul(r, sin) y = Add(p, q)"
BY_HALVES = """cos = Cos(a) sin = Sin(a) p = Mul(lo, cos) q = Mul(hi, sin) r = Mul(hi, cos)
    s = Mul(lo, sin) u = Sub(p, q) v = Add(r, s) y = Concat<axis = -1>(u, v)"""


def rotated(body, angles="t, 4", **weights):
    return optimised(f"float[n, 2, t, 8] x, float[{angles}] a", body, 23, **weights)


@pytest.mark.parametrize("angles", ["t, 4", "1, 1, t, 4", "n, 1, t, 4", "4"])
@pytest.mark.parametrize("halves", [HALVES, "lo, hi = Split<axis = 3, num_outputs = 2>(x)"])
@pytest.mark.parametrize("rest", [f"{ANGLES} {ROTATE}", BY_HALVES])
def test_rotary_embedding_is_fused_for_any_batch(angles, halves, rest):
    assert "RotaryEmbedding" in rotated(f"{halves} {rest}", angles).ops


@pytest.mark.parametrize(("table", "fires"), [(np.tile(normal(9, 4), 2), 1), (normal(9, 8), 0)])
def test_stored_angles_must_have_equal_halves(table, fires):
    body = f"{HALVES} cos = Gather(table, positions) sin = Sin(cos) {ROTATE}"
    inputs, feeds = "float[n, 2, 3, 8] x, int64[3] positions", {"positions": np.array([8, 0, 4])}
    outcome = optimised(inputs, body, 23, feeds=feeds, table=table)
    assert outcome.journal.rules["fuse_rotary_embedding"] == fires


@pytest.mark.parametrize(
    ("old", "new", "angles", "reason"),
    [
        ("(a, a)", "(a, b)", "t, 4", "the halves may turn by different angles"),
        ("#[4], #[99]", "#[3], #[7]", "t, 4", "the parts are not the halves of a head"),
        ("", "", "2, t, 4", "the angles vary by head, or enlarge x"),
    ],
)
def test_other_rotations_stay(old, new, angles, reason):
    outcome = rotated(f"b = Neg(a) {HALVES} {ANGLES} {ROTATE}".replace(old, new), angles)
    assert outcome.declined("fuse_rotary_embedding", reason)
