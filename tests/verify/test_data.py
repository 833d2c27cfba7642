import numpy as np
import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_verify import check
from zooport.dialects.runtime import Port
from zooport.options import ModelOptions
from zooport.verify.data import SamplesError, batches
from zooport.verify.reasons import Reason

ROWS = np.arange(10).reshape(5, 2)


def first_column(shape, rows=1, **options):
    cut = batches({"x": ROWS}, [Port("x", "float32", shape)], ModelOptions(**options), rows)
    assert all(batch["x"].dtype == np.float32 for batch in cut)
    return [batch["x"][..., 0].tolist() for batch in cut]


def test_samples_are_cut_to_the_size_that_the_model_takes():
    assert first_column(("N", 2), rows=2) == [[0, 2], [4, 6], [8]]
    assert first_column(("N", 2), rows=None) == [[0, 2, 4, 6, 8]]
    assert first_column((5, 2)) == [[0, 2, 4, 6, 8]]
    assert first_column((2,)) == [0, 2, 4, 6, 8]
    assert first_column(("seq", 2)) == [[0, 2, 4, 6, 8]]


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 2), {}),
        (("N", 2), {"dim": {"N": 3}}),
        ((None, 2), {"dim": {"batch": 3}}),
        (("N", 2), {"input_shapes": {"x": (3, 2)}}),
    ],
)
def test_a_last_batch_of_a_fixed_size_is_filled_up(shape, options):
    assert first_column(shape, **options) == [[0, 2, 4], [6, 8, 0]]


def test_a_setting_goes_into_every_batch():
    ports = [Port("x", "int64", (1, 2)), Port("scales", "int64", (3,), aliases=("other",))]
    cut = batches({"x": ROWS, "other": np.arange(3), "spare": ROWS}, ports, ModelOptions())
    assert [batch["scales"].tolist() for batch in cut] == [[0, 1, 2]] * 5


def test_samples_that_cannot_fit_are_named():
    with pytest.raises(SamplesError, match=r"'x' takes \[\?, 3\], not \[1, 2\]"):
        first_column(("N", 3))


@pytest.fixture
def samples(tmp_path):
    """Only the last of these rows is above 50."""
    rows = np.random.default_rng(0).standard_normal((500, 4))
    rows[-1] = 99
    np.savez(tmp_path / "samples.npz", x=rows)
    return str(tmp_path / "samples.npz")


def clamp(size, top=100):
    text = f"g (float[{size},4] x) => (float[{size},4] y) {{ y = Min(x, top) }}"
    return parse(text, top=np.float32(top))


def test_every_sample_is_compared_after_the_batch_is_fixed(tmp_path, samples):
    options = {"verify_data": samples, "dim": {"batch": 1}}
    verdict = check(clamp("batch"), clamp(1), tmp_path, **options)
    assert (verdict.outcome, verdict.facts["batches"]) == ("passed", 500)
    assert check(clamp("batch"), clamp(1, top=50), tmp_path, **options).outcome == "mismatch"


def test_a_model_that_only_claims_a_free_batch_gets_one_sample_at_a_time(tmp_path, samples):
    model = parse("g (float[N,4] x) => (float[2,2] y) { y = Reshape(x, to) }", to=[2, 2])
    assert check(model, model, tmp_path, verify_data=samples).facts["batches"] == 500


def test_samples_of_another_size_do_not_blame_the_model(tmp_path, samples):
    text = "g (float[N,{0}] x) => (float[N,{0}] y) {{ y = Neg(x) }}"
    source, result = parse(text.format("width")), parse(text.format(8))
    verdict = check(source, result, tmp_path, verify_data=samples, dim={"width": 8})
    assert (verdict.outcome, verdict.reason) == ("skipped", Reason.DATA_HAS_OTHER_SHAPE)
