import math

import ml_dtypes
import numpy as np
import pytest

from zooport.verify.compare import compare, relative_error

X = np.random.default_rng(0).standard_normal((16, 64))


def verdict(want, got, precision=None):
    return compare([("y", np.asarray(want))], [("y", np.asarray(got))], precision)


def gelu(x, root):
    return 0.5 * x * (1 + np.vectorize(math.erf)(x / root))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ml_dtypes.bfloat16])
def test_a_difference_of_an_ulp_passes_and_is_reported(dtype):
    want = X.astype(dtype)
    got = want.copy()
    got[::3] = np.nextafter(want[::3], dtype(9))
    result = verdict(want, got)
    assert result.outcome == "passed"
    assert result.max_error == np.abs(got.astype(float) - want.astype(float)).max() > 0


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f2", 1), ("f4", 1), ("f4", 1e-30), ("f4", 1e30), ("f8", 1e-200)]
)
def test_a_wrong_gelu_fails_at_any_scale(dtype, scale):
    want, got = ((gelu(X, root) * scale).astype(dtype) for root in (2**0.5, 1.4))
    assert verdict(want, got).outcome == "mismatch"


@pytest.mark.parametrize("small", [np.s_[3], np.s_[:, 5]])
def test_a_small_row_or_channel_is_not_hidden_by_the_others(small):
    want = X.astype(np.float32)
    want[small] *= 1e-3
    got = want.copy()
    got[small] *= 1.005
    assert verdict(want, got).outcome == "mismatch"


@pytest.mark.parametrize(("count", "mask"), [(8, -3e38), (50, -3e38), (50, -1e4)])
def test_masked_elements_do_not_hide_the_others(count, mask):
    want = X.astype(np.float32)
    want[np.random.default_rng(1).random(X.shape) < count / 64] = mask
    assert verdict(want, want + np.float32(0.01)).outcome == "mismatch"


def test_a_sum_that_cancels_may_be_as_inexact_as_its_terms():
    want = X.astype(np.float32)
    got = want.copy()
    want[0, 0], got[0, 0] = 1e-7, -2e-6
    assert verdict(want, got).outcome == "passed"


def test_an_inner_channel_may_be_all_rounding_error():
    want = X.astype(np.float32)
    got = want.copy()
    want[3], got[3] = 5e-6, 0  # as when a constant channel is normalised
    assert compare([("y", want)], [("y", got)], inner=True).outcome == "passed"
    assert verdict(want, got).outcome == "mismatch"


def test_a_slight_error_everywhere_fails():
    want = X.astype(np.float32)
    assert "relative L2" in verdict(want, want * np.float32(1.0002)).detail


def test_precision_gives_the_tolerance_of_a_narrower_inside():
    want = X.astype(np.float32)
    got = want.astype(np.float16).astype(np.float32)
    assert verdict(want, got).outcome == "mismatch"
    assert verdict(want, got, "float16").outcome == "passed"


@pytest.mark.parametrize(
    ("want", "got"),
    [
        (2**60, 2**60 + 1),
        ([True], [False]),
        (["a", "b"], ["a", "c"]),
        ([1.0, np.nan], [1.0, 2.0]),
        ([np.inf], [-np.inf]),
        ([np.inf], [np.nan]),
        ([0.0], [1e-30]),
        ([1.0], [[1.0]]),
        (np.float32(1), np.float64(1)),
        ([1 + 1j], [1 - 1j]),
    ],
)
def test_what_must_be_exact(want, got):
    assert verdict(want, got).outcome == "mismatch"
    assert verdict(want, want).outcome == "passed"


def test_names_and_their_order_matter():
    one = np.ones(1)
    assert compare([("a", one), ("b", one)], [("b", one), ("a", one)]).outcome == "mismatch"


def test_the_detail_names_the_worst_element():
    detail = verdict([[1, 2], [3, 4]], [[1, 3], [9, 4]]).detail
    assert detail == "'y' differs in 2 of 4 elements: 9 for 3 at [1, 0]"


def test_relative_error():
    assert relative_error(np.array([3.0, 4.0]), np.array([3.0, 3.0])) == pytest.approx(0.2)
    assert relative_error(np.array([3e200, 4e200]), np.array([3e200, 3e200])) == pytest.approx(0.2)
    assert relative_error(np.array([np.nan, 2.0]), np.array([np.nan, 1.0])) == 0.5
    assert relative_error(np.zeros(2), np.zeros(2)) == 0
    assert relative_error(np.ones(2), np.array([1, np.nan])) == math.inf
    assert relative_error(np.ones(2), np.ones(3)) == math.inf
