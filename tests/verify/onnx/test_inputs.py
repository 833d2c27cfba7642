import io

import fsspec
import numpy as np
import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_verify import check, saved
from zooport.dialects.onnx.runtime import OnnxProgram
from zooport.options import InputSpec, ModelOptions
from zooport.verify.onnx.inputs import candidates, made_up_inputs
from zooport_codecs.errors import UsageError
from zooport_codecs.formats import read_net

TABLE = np.arange(28, dtype=np.float32).reshape(7, 4)


def first_choices(model, folder, **options):
    sets = candidates(read_net(saved(model, folder)), ModelOptions(**options))
    return [feeds[0].make() for feeds in sets]


def unused(inputs):
    return parse(f"g ({inputs}) => (float[7,4] y) {{ y = Identity(table) }}", table=TABLE)


def test_ids_fit_the_table_that_they_index_whatever_their_name(tmp_path):
    model = parse(
        """g (int32[B,500] x) => (float[B,500,4] y) {
            a = Cast <to = 7> (x) b = Identity(a) y = Gather(table, b) }""",
        table=TABLE,
    )
    for feed in first_choices(model, tmp_path):
        assert feed["x"].dtype == np.int32
        assert set(feed["x"].ravel()) == set(range(7))


def test_masks_are_full_in_one_set_and_padded_on_either_side_in_the_other(tmp_path):
    one, two = first_choices(unused("int64[B,T] attention_mask, bool[1,T] mask"), tmp_path)
    assert one["attention_mask"].tolist() == [[1] * 5]
    assert two["attention_mask"].tolist() == [[0] * 3 + [1] * 6, [1] * 6 + [0] * 3]
    assert two["mask"].tolist() == [[False] * 3 + [True] * 3 + [False] * 3]


def test_masks_and_lengths_are_known_by_their_use(tmp_path):
    model = parse(
        """g (int64[B,T] m, int64[B] n) => (float[B,T] y, bool[B,9] z) {
            f = Cast <to = 1> (m) y = Sub(one, f)
            r = Range(zero, nine, step) u = Unsqueeze(n, axes) z = Less(r, u) }""",
        one=np.float32(1),
        zero=0,
        nine=9,
        step=1,
        axes=[1],
    )
    _, two = first_choices(model, tmp_path)
    assert two["m"].sum(1).tolist() == [6, 6]
    assert two["n"].tolist() == [9, 6]


@pytest.mark.parametrize("total", ["total", '"past + 1"', '"past + seq"'])
def test_a_decoder_with_a_past(tmp_path, total):
    model = unused(
        f"int64[batch,seq] input_ids, int64[batch,{total}] attention_mask,"
        "int64[batch,seq] position_ids, float[batch,2,past,8] past_key_0, bool[1] use_cache_branch"
    )
    one, two, first_step = first_choices(model, tmp_path)
    assert first_step["past_key_0"].shape == (1, 2, 0, 8)
    assert first_step["attention_mask"].shape == first_step["input_ids"].shape
    assert two["past_key_0"].shape == (2, 2, 4, 8)
    assert two["input_ids"].shape == (2, 9)
    assert two["attention_mask"].shape == (2, 13)
    assert two["position_ids"].tolist() == [list(range(4, 13))] * 2
    assert (one["use_cache_branch"][0], two["use_cache_branch"][0]) == (True, False)


def test_a_result_that_fails_on_an_empty_past_is_a_mismatch(tmp_path):
    text = "g (float[B,2,P,8] past) => (float[?,?,?] y) {{ {} y = Reshape {} (past, to) }}"
    sizes = "s = Shape <end = 1> (past) p = Shape <start = 2, end = 3> (past)"
    measured = f"{sizes} to = Concat <axis = 0> (s, p, width)"
    source = parse(text.format(measured, "<allowzero = 1>"), width=[16])
    assert check(source, source, tmp_path).outcome == "passed"
    assert (
        check(source, parse(text.format(measured, ""), width=[16]), tmp_path).outcome == "mismatch"
    )


def test_made_up_inputs_are_bounded_from_the_first_try(tmp_path):
    axes = ",".join(f"a{axis}" for axis in range(9))
    model = parse(f"g (float[{axes}] x) => (float[{axes}] y) {{ y = Relu(x) }}")
    assert max(feed["x"].size for feed in first_choices(model, tmp_path)) < 1 << 20
    assert check(model, model, tmp_path, memory=500 << 20).outcome == "passed"


def test_an_input_that_is_declared_too_large_is_not_made(tmp_path):
    model = parse("g (float[1000000,1000000] x) => (float[?,?] y) { y = Relu(x) }")
    verdict = check(model, model, tmp_path)
    assert (verdict.outcome, verdict.reason) == ("skipped", "no valid input could be made")


def test_many_different_inputs_that_the_model_accepts(tmp_path):
    path = saved(parse("g (float[N,8] x) => (float[N,8] y) { y = Sqrt(x) }"), tmp_path)
    sets = candidates(read_net(path), ModelOptions())
    arrays = [feed["x"] for feed in made_up_inputs(OnnxProgram(path).open(), sets, 5)]
    assert len({array.tobytes() for array in arrays}) == 5
    assert min(array.min() for array in arrays) >= 0


def test_a_recurrent_state_has_the_batch_in_the_middle(tmp_path):
    _, two = first_choices(unused("float[?,?] x, float[3,?,16] state"), tmp_path)
    assert (two["x"].shape, two["state"].shape) == ((2, 9), (3, 2, 16))


def test_settings(tmp_path):
    one, two = first_choices(unused("int64 sr, float[1] speed, float x"), tmp_path)
    assert (one["sr"], two["sr"]) == (16000, 8000)
    assert all(1 <= feed["speed"] < 1.5 for feed in (one, two))
    assert one["x"] > 0 > two["x"]


def test_different_names_get_different_sizes_and_expressions_follow(tmp_path):
    model = unused('float[B,S] a, float[B,T] b, float[B,"2*S + 1"] c, float[B,3,H,W] image')
    one, _ = first_choices(model, tmp_path)
    assert [array.shape for array in one.values()] == [(1, 5), (1, 6), (1, 11), (1, 3, 32, 64)]


def test_weights_give_the_sizes_that_the_model_leaves_open(tmp_path):
    model = parse(
        """g (float[?,?,?,?] x, float[?,?] v) => (float[?,?,?,?] y, float[?,4] z) {
            y = Conv <group = 2> (x, w) z = MatMul(v, table) }""",
        w=np.ones((2, 3, 1, 1), np.float32),
        table=TABLE,
    )
    one, _ = first_choices(model, tmp_path)
    assert (one["x"].shape[1], one["v"].shape[1]) == (6, 7)


def test_inputs_are_the_same_every_time(tmp_path):
    model = unused("float[B,T] x, int64[B,T] ids")
    np.testing.assert_equal(first_choices(model, tmp_path), first_choices(model, tmp_path))


@pytest.mark.parametrize(
    ("signature", "body", "sizes"),
    [
        ("float[B,S] x, float[C,T] z", "y = Add(x, z)", {"B": 2, "S": 16, "C": 2, "T": 16}),
        ("float[B,1,T] x", "a = Conv(x, w) y = Flatten(a)", {"B": 2, "T": 512}),
        ("float[B,T] x", "a = Squeeze(x, zero) y = Unsqueeze(a, zero)", {"B": 1, "T": 9}),
    ],
    ids=["tied", "long", "unbatched"],
)
def test_other_sizes_are_tried_when_the_source_refuses(tmp_path, signature, body, sizes):
    text = f"g ({signature}) => (float[?,?] y) {{ {body} }}"
    model = parse(text, w=np.ones((1, 1, 400), np.float32), zero=[0])
    verdict = check(model, model, tmp_path)
    assert (verdict.outcome, verdict.facts["input_sets"][1]) == ("passed", sizes)


def test_inputs_that_give_nan_are_replaced_by_ones_that_show_something(tmp_path):
    text = "g (float[N,64] x) => (float y) {{ a = Sqrt(x) y = {} <keepdims = 0> (a) }}"
    source, wrong = parse(text.format("ReduceMean")), parse(text.format("ReduceSum"))
    assert check(source, wrong, tmp_path).outcome == "mismatch"


@pytest.mark.parametrize("options", [{"dim": {"B": 3}}, {"input_shapes": {"x": (3, 4)}}])
def test_fixed_sizes_hold_in_every_set(tmp_path, options):
    text = "g (float[B,4] x, float[B,T] z) => (float[?,?] y) { y = Concat <axis = 1> (x, z) }"
    verdict = check(parse(text), parse(text.replace("B", "3")), tmp_path, **options)
    assert verdict.outcome == "passed"
    assert [sizes["T"] for sizes in verdict.facts["input_sets"]] == [5, 9]


def test_the_config_gives_sizes_ranges_and_values(tmp_path):
    specs = {
        "a": InputSpec(range=(3, 5)),
        "b": InputSpec(shape=(6, 2), value=(0.5, 2.0)),
        "absent": InputSpec(value=1),
    }
    model = unused("int64[B,T] a, float[B,K] b")
    for feed in first_choices(model, tmp_path, verify_dims={"T": 40}, verify_inputs=specs):
        assert (feed["a"].shape, set(feed["a"].ravel())) == ((6, 40), {3, 4})
        assert feed["b"].tolist() == [[0.5, 2.0]] * 6


RESHAPE = parse("g (float[N] x, int64[2] to) => (float[?,?] y) { y = Reshape(x, to) }")


def test_a_value_that_does_not_fit_its_input_is_explained(tmp_path):
    verdict = check(RESHAPE, RESHAPE, tmp_path, verify_inputs={"to": InputSpec(value=(1, 2, 3))})
    assert verdict.outcome == "skipped"
    assert "verify_inputs" in verdict.detail and "'to'" in verdict.detail


@pytest.mark.parametrize("remote", [False, True])
def test_inputs_from_a_file(tmp_path, remote):
    url = f"memory://{tmp_path.name}/in.npz" if remote else str(tmp_path / "in.npz")
    data = io.BytesIO()
    np.savez(data, x=np.arange(77.0), to=[7, 11])
    with fsspec.open(url, "wb") as file:
        file.write(data.getvalue())
    verdict = check(RESHAPE, RESHAPE, tmp_path, verify_data=url)
    assert (verdict.outcome, len(verdict.facts["input_sets"])) == ("passed", 1)


def test_a_file_of_inputs_that_is_no_use(tmp_path):
    path = tmp_path / "in.npz"
    with pytest.raises(UsageError, match=r"in\.npz does not exist"):
        check(RESHAPE, RESHAPE, tmp_path, verify_data=str(path))
    path.write_text("not a zip")
    with pytest.raises(UsageError, match=r"in\.npz is not an \.npz"):
        check(RESHAPE, RESHAPE, tmp_path, verify_data=str(path))
    np.savez(path, other=[1])
    verdict = check(RESHAPE, RESHAPE, tmp_path, verify_data=str(path))
    assert verdict.reason == "verify_data has none of the model's inputs"
