"""Results are judged with the runtime's optimisations on, and loaded even if they cannot be run."""

import numpy as np
import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_verify import check
from zooport.verify.reasons import Reason

# The optimiser trusts the declared size of `a`, and folds its Shape into a constant.
STALE = """g (float[N,8] x) => (float[N,8] y) <float[{size},8] a> {{
    a = Relu(x) s = Shape <end = 1> (a) n = Cast <to = 1> (s) y = Mul(a, n) }}"""


def test_a_result_that_differs_only_when_optimised_is_a_mismatch(tmp_path):
    verdict = check(parse(STALE.format(size="N")), parse(STALE.format(size=1)), tmp_path)
    assert (verdict.outcome, verdict.reason) == ("mismatch", Reason.OPTIMISED_RESULT_DIFFERS)


def test_a_result_is_not_blamed_for_what_the_optimiser_does_to_its_source(tmp_path):
    stale = parse(STALE.format(size=1))
    assert check(stale, stale, tmp_path).outcome == "passed"


def test_each_output_is_held_to_what_the_source_does_for_it(tmp_path):
    text = """g (float[N,8] x) => (float[N,8] y, float[N,8] z) <float[1,8] a, float[{},8] b> {{
        a = Relu(x) s = Shape <end = 1> (a) n = Cast <to = 1> (s) y = Mul(a, n)
        b = Abs(x) t = Shape <end = 1> (b) m = Cast <to = 1> (t) z = Mul(b, m) }}"""
    verdict = check(parse(text.format("N")), parse(text.format(1)), tmp_path)
    assert verdict.reason == Reason.OPTIMISED_RESULT_DIFFERS and verdict.detail.startswith("'z'")


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        ("a = Reshape(x, odd)", {}, Reason.SOURCE_REFUSES_INPUTS),
        ("d = Sub(x, x) a = Div(d, d)", {}, Reason.SOURCE_GIVES_NAN),
        ("a = Neg(x)", {"verify_dims": {"N": 1 << 40}}, Reason.NO_INPUT),
    ],
)
def test_the_result_must_load_though_the_source_cannot_be_run(tmp_path, body, options, reason):
    def model(op):
        text = f"g (float[N,8] x) => (float[?,?] y) {{ {body} y = {op}(a) }}"
        return parse(text, odd=np.int64([1009, 3]))

    assert check(model("Relu"), model("Relu"), tmp_path, **options).reason == reason
    verdict = check(model("Relu"), model("Unheard"), tmp_path, **options)
    assert (verdict.outcome, verdict.reason) == ("mismatch", Reason.RESULT_DOES_NOT_LOAD)
