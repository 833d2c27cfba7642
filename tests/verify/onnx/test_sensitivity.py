"""Models whose outputs are random, or move a long way for a rounding error."""

import numpy as np
import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_verify import check, saved, verifier_for
from zooport_codecs.formats import read_net

NUMBERS = {"three": 3, "third": 1 / 3, "nearly": 0.334, "big": 1e6, "two": 2, "k": 2.001}
CONSTANTS = {name: np.float32(number) for name, number in NUMBERS.items()}
SPELLED, ROUNDED, WRONG = "Div(x, three)", "Mul(x, third)", "Mul(x, nearly)"
SINE = "b = Mul(a, big) c = Sin(b)"
STAIRS = "b = Mul(a, big) f = Floor(b) c = Sub(b, f)"
LOOP = """c = Loop(turns, "", a) <body = b (int64 i, bool go, float[N,256] p)
    => (bool on, float[N,256] r) { on = Identity(go) q = Mul(p, three) s = SCALE r = Sin(s) }>"""


def model(first, middle=SINE, last="Mul(c, two)"):
    text = f"g (float[N,256] x) => (float[N,256] y) {{ a = {first} {middle} y = {last} }}"
    return parse(text, turns=np.int64(60), **CONSTANTS)


@pytest.mark.parametrize("middle", [SINE, STAIRS])
def test_a_right_rewrite_of_a_chaotic_model_passes_piece_by_piece(tmp_path, middle):
    verdict = check(model(SPELLED, middle), model(ROUNDED, middle, "Add(c, c)"), tmp_path)
    assert verdict.outcome == "passed"
    assert 0 < verdict.max_error < 1e-6
    assert verdict.facts["compared"] == "every rewritten value, then the outputs"
    assert verdict.facts["values"] == 2
    assert verdict.facts["source_shaken_by_ulps"] == 1
    assert verdict.facts["source_moved_by"] > 1e-3


@pytest.mark.parametrize("middle", [SINE, STAIRS])
def test_chaos_hides_no_fault_before_or_after_it(tmp_path, middle):
    source = model(SPELLED, middle)
    before = check(source, model(WRONG, middle), tmp_path)
    assert before.outcome == "mismatch"
    assert "earlier, 'a' differs" in before.detail
    assert check(source, model(ROUNDED, middle, "Mul(c, k)"), tmp_path).outcome == "mismatch"


def test_chaos_hides_no_fault_in_wiring(tmp_path):
    source = model(SPELLED, last="Concat <axis = 0> (c, a)")
    assert check(source, model(ROUNDED, last="Concat <axis = 0> (a, c)"), tmp_path).reason == (
        "the outputs differ"
    )


def test_a_stable_model_is_not_excused_by_pieces_that_are_each_nearly_right(tmp_path):
    def chain(factor):
        steps = " ".join(f"v{i + 1} = Mul(v{i}, f)" for i in range(8))
        text = f"g (float[N,64] v0) => (float[N,64] v8) {{ {steps} }}"
        return parse(text, f=np.float32(factor))

    assert check(chain(1.5), chain(1.50003), tmp_path).outcome == "mismatch"


def test_dynamic_quantisation_after_a_rewrite(tmp_path):
    def quantised(first):
        return parse(
            f"""g (float[N,100000] x) => (float[N,100000] y) {{ a = {first}
                q, s, z = DynamicQuantizeLinear(a) y = DequantizeLinear(q, s, z) }}""",
            **CONSTANTS,
        )

    assert check(quantised(SPELLED), quantised(ROUNDED), tmp_path).outcome == "passed"
    assert check(quantised(SPELLED), quantised(WRONG), tmp_path).outcome == "mismatch"


def test_a_chaotic_loop_cannot_be_judged(tmp_path):
    source = model("Tanh(x)", LOOP.replace("SCALE", "Identity(q)"))
    result = model("Tanh(x)", LOOP.replace("SCALE", "Div(p, third)"))
    verdict = check(source, result, tmp_path)
    assert verdict.outcome == "skipped"
    assert verdict.reason == "the source is chaotic and could not be judged"


def test_a_stable_loop_is_judged_even_in_a_chaotic_model(tmp_path):
    def stable(scale):
        loop = LOOP.replace("SCALE", scale)
        return model("Tanh(x)", f"{loop} d = Mul(a, big) e = Sin(d)", "Add(c, e)")

    assert check(stable("Div(q, two)"), stable("Div(q, k)"), tmp_path).outcome == "mismatch"


def test_lossy_weights_cannot_be_measured_on_a_chaotic_model(tmp_path):
    sine = "b = Mul(a, big) d = Mul(b, big) c = Sin(d)"
    lossy = read_net(saved(model(WRONG, sine), tmp_path))
    assert verifier_for(model(SPELLED, sine), tmp_path).measure(lossy).outcome == "skipped"


def test_a_float16_branch_loosens_only_what_depends_on_it(tmp_path):
    def branches(narrow, wide):
        return parse(
            f"""g (float[N,256] x) => (float[N,256] y, float[N,256] z) {{
                a = {narrow} h = Cast <to = 10> (a) y = Cast <to = 1> (h) z = {wide} }}""",
            close=np.float32(0.3334),
            **CONSTANTS,
        )

    source = branches(SPELLED, SPELLED)
    assert check(source, branches("Mul(x, close)", SPELLED), tmp_path).outcome == "passed"
    assert check(source, branches(SPELLED, "Mul(x, close)"), tmp_path).outcome == "mismatch"


def test_blank_outputs_hide_no_fault(tmp_path):
    def detector(first):
        return model(first, "b = Sub(a, big) c = Relu(b)")

    right = check(detector(SPELLED), detector(ROUNDED), tmp_path)
    assert (right.outcome, right.facts["blank_outputs"]) == ("passed", True)
    assert check(detector(SPELLED), detector(WRONG), tmp_path).reason == "an inner value differs"


def noisy(body):
    return parse(f"g (float[N,256] x) => (float[N,256] y) {{ {body} }}", **CONSTANTS)


TWO_DRAWS = "p = RandomNormalLike(x) q = RandomNormalLike(x) d = Add(p, p) y = Sub(d, q)"


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("q = RandomNormalLike(x) p = RandomNormalLike(x) d = Mul(p, two) y = Sub(d, q)", "passed"),
        ("q = RandomNormalLike(x) n = RandomNormalLike(x) d = Mul(n, two) y = Sub(d, q)", "passed"),
        ("p = RandomNormalLike(x) q = RandomNormalLike(x) d = Mul(p, k) y = Sub(d, q)", "mismatch"),
        ("p = RandomNormalLike(x) d = Add(p, p) y = Sub(d, p)", "mismatch"),
        (f"r = RandomNormalLike(x) {TWO_DRAWS.replace('p, p', 'p, r')}", "mismatch"),
    ],
    ids=["reordered", "renamed", "wrong", "merged", "doubled"],
)
def test_random_operators_draw_alike(tmp_path, body, outcome):
    verdict = check(noisy(TWO_DRAWS), noisy(body), tmp_path)
    assert (verdict.outcome, verdict.facts["seeded_operators"]) == (outcome, 2)


def test_a_random_operator_in_another_form_cannot_be_judged(tmp_path):
    source = noisy("y = Bernoulli(x)")
    result = noisy("u = RandomUniformLike(x) g = Greater(u, x) y = Cast <to = 1> (g)")
    verdict = check(source, result, tmp_path)
    assert verdict.reason == "the random operators cannot be seeded alike"


@pytest.mark.parametrize("seed", ["", "<seed = 5.0>"])
def test_inputs_that_were_refused_do_not_use_up_random_numbers(tmp_path, seed):
    picky = noisy(f"n = RandomNormalLike {seed} (x) r = Sqrt(x) y = Add(n, r)")
    assert check(picky, picky, tmp_path).outcome == "passed"
