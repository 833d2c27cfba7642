"""Meeting the budget, and what is recorded."""

import json

import numpy as np
import pytest

from tests.support.memory import lower_of_two_peaks
from tests.support.onnx_models import parse, run, to_model
from tests.support.quantizing import (
    error,
    images,
    mlp,
    normal,
    quantized,
    relative,
    resnet,
    rows,
    weight,
)
from zooport.quantize import runs, sensitivity
from zooport.quantize.metrics import Metrics
from zooport.quantize.samples import Split
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.onnx.decode import from_proto

MATMUL = "g (float[N,64] x) => (float[N,32] y) { [layer] y = MatMul(x, w) }"


@pytest.mark.parametrize(
    ("source", "samples", "kind", "budget"),
    [
        (mlp, rows, "int8", 0.012),
        (mlp, rows, "int8", 0.001),
        (mlp, rows, "int4", 0.08),
        (resnet, images, "int8", 0.002),
        (resnet, images, "int4", 0.015),
    ],
)
def test_the_budget_is_met_on_the_held_back_samples(source, samples, kind, budget):
    assert quantized(source(), samples(), kind, error_budget=9).details["error"] > budget
    result = quantized(source(), samples(), kind, error_budget=budget)
    held_back = {"x": samples()["x"][Split.of(range(32)).held_back]}
    measured = error(result.model, source(), held_back)
    assert measured == pytest.approx(result.details["error"], rel=0.02)
    assert 0 < measured <= budget
    json.dumps(result.details, allow_nan=False)


def branches():
    """Four layers that lose the same, of which one counts thirty times as much."""
    return parse(
        """g (float[N,6,128] x) => (float[N,6,64] y) {
            a = MatMul(x, w1) b = MatMul(x, w2) loud = MatMul(x, w3) d = MatMul(x, w4)
            c = Mul(loud, factor) y = Sum(a, b, c, d) }""",
        factor=np.float32(30),
        **{f"w{seed}": weight(128, 64, seed=seed) for seed in (1, 2, 3, 4)},
    )


def test_only_the_sensitive_layer_gets_more_precision():
    result = quantized(branches(), rows(), error_budget=0.003)
    assert result.precisions == dict.fromkeys("abd", "int8") | {"loud": "float16 weights"}
    layers = result.details["layers"]
    assert layers["loud"]["sensitivity"] == pytest.approx(30 * layers["a"]["sensitivity"], rel=0.2)
    assert layers["loud"]["error"] < 0.1 * layers["a"]["error"]


def test_a_large_net_is_probed_in_groups(monkeypatch):
    monkeypatch.setattr(sensitivity, "_GROUPS", (2, 2))
    result = quantized(branches(), rows(), error_budget=0.003)
    assert result.details["error"] <= 0.003
    assert result.precisions["a"] == result.precisions["b"] == "int8"


def test_a_budget_that_nothing_meets_fails():
    with pytest.raises(ModelError, match=r"within the budget of 1e-07: the least error") as caught:
        quantized(mlp(), rows(), error_budget=1e-7)
    assert caught.value.kind == ErrorKind.OVER_BUDGET


def test_blank_outputs_cannot_be_measured():
    with pytest.raises(ModelError, match="cannot be measured") as caught:
        quantized(parse(MATMUL, w=np.zeros((64, 32), np.float32)), {"x": normal(8, 64)})
    assert caught.value.kind == ErrorKind.UNMEASURABLE


def test_layers_that_decide_a_shape_stay_exact():
    source = parse(
        """g (float[1,64] x) => (float[?,32] y) {
            [duration] a = MatMul(x, w) b = Abs(a) c = ReduceSum(b) d = Mul(c, scale)
            e = Cast <to = 7> (d) f = Reshape(e, one) repeats = Concat <axis = 0> (f, one)
            [sound] h = MatMul(x, v) y = Tile(h, repeats) }""",
        w=weight(64, 32),
        v=weight(64, 32, seed=1),
        scale=np.float32(200),
        one=np.array([1]),
    )
    result = quantized(source, {"x": normal(16, 64)})
    assert result.precisions == {"duration": "float", "sound": "int8"}
    assert error(result.model, source, {"x": normal(1, 64)}) < 0.03


def test_random_numbers_are_no_error_and_stay_random():
    text = MATMUL.replace(
        "y = MatMul(x, w)", "a = MatMul(x, w) n = RandomNormalLike(a) y = Add(a, n)"
    )
    result = quantized(parse(text, w=weight(64, 32)), {"x": normal(16, 64)}, error_budget=0.005)
    assert 0 < result.details["error"] <= 0.005
    [random] = [node for node in result.model.graph.node if node.op_type == "RandomNormalLike"]
    assert not random.attribute


def test_the_figures_of_an_output():
    want = normal(6, 5, 7) + 10 * normal(7)
    got = want + normal(6, 5, 7, seed=1) * 3
    metrics = Metrics()
    for batch in range(6):
        metrics.add({"y": want[batch : batch + 1]}, {"y": got[batch : batch + 1]})
    mean, output = want.mean((0, 1)), metrics.outputs["y"]
    assert output.error == pytest.approx(relative(got, want))
    assert output.centred_error == pytest.approx(relative(got - mean, want - mean), rel=1e-4)
    assert output.agreement == (got.argmax(-1) == want.argmax(-1)).mean() < 1


@pytest.mark.parametrize(
    ("want", "got", "expected"),
    [
        ([1.0, -np.inf], [1.5, -np.inf], 0.5),
        ([1.0, -np.inf], [1.0, 0.0], np.inf),
        ([1.0, 2.0], [1.0, np.nan], np.inf),
        ([1.0, 2.0], [1.0], np.inf),
        ([5, 900, 2, 2], [5, 3, 2, 2], 0.25),
    ],
)
def test_special_numbers_shapes_and_labels(want, got, expected):
    metrics = Metrics()
    metrics.add({"y": np.array(want)}, {"y": np.array(got)})
    assert metrics.error == expected


def test_low_agreement_is_a_warning_though_the_error_is_small():
    common = weight(64, 1)
    source = parse(MATMUL, w=common + weight(64, 32) * np.linspace(1e-3, 2e-3, 32, dtype="f4"))
    result = quantized(source, {"x": normal(64, 64)}, "int4", error_budget=0.5)
    assert result.details["outputs"]["y"]["top1_agreement"] < 0.5
    assert any("the top-1 choice of 'y' agrees" in text for text in result.journal.warnings)


@pytest.mark.parametrize(
    ("seconds", "is_slower"), [([0.002, 0.003], True), ([0.002, 0.001], False)]
)
def test_a_slower_result_is_a_warning(monkeypatch, seconds, is_slower):
    monkeypatch.setattr(runs, "cpu_seconds", lambda *_: seconds)
    result = quantized(mlp(), rows())
    assert result.details["milliseconds"] == {"source": 2, "result": seconds[1] * 1000}
    assert any("slower" in text for text in result.journal.warnings) == is_slower


def test_equal_input_gives_an_equal_graph():
    first, second = (quantized(resnet(), images(), error_budget=0.002).model for _ in range(2))
    assert first.SerializeToString() == second.SerializeToString()


def test_a_quantised_model_is_left_alone():
    once = quantized(mlp(), rows()).model
    twice = quantized(once, rows())
    assert not twice.journal.changed
    assert twice.journal.warnings == [
        "the model is already quantised, so --quantize leaves it alone"
    ]
    assert twice.model.SerializeToString() == to_model(from_proto(once)).SerializeToString()


def test_excluded_layers_keep_their_weights():
    result = quantized(resnet(), images(), weights_exclude=("proj*", "missing"))
    assert result.details["left_alone"] == {"k4": "excluded by 'proj*'"}
    assert "weights_exclude: 'missing' matches no large weight or layer" in result.journal.warnings
    before, after = (
        {x.name: x.raw_data for x in m.graph.initializer} for m in (resnet(), result.model)
    )
    assert after["k4"] == before["k4"]
    assert error(result.model, resnet(), images(seed=2)) < 0.05


def test_nested_graphs_and_unfit_weights_are_listed():
    source = parse(
        """g (float[N,64] x, bool c) => (float[N,32] y, float[N,32] z) {
            [outer] a = MatMul(x, w) z = MatMul(x, broken)
            y = If(c) <then_branch = t () => (float[N,32] p) { p = MatMul(a, inner) },
                       else_branch = e () => (float[N,32] q) { q = MatMul(x, inner) }> }""",
        w=weight(64, 64),
        inner=weight(64, 32),
        broken=np.full((64, 32), np.nan, np.float32),
    )
    result = quantized(source, {"x": normal(16, 64), "c": np.array(True)})
    assert result.precisions == {"outer": "int8"}
    assert result.details["left_alone"] == {
        "inner": "a nested graph or a function reads it",
        "broken": "it holds NaN or infinity",
    }
    feeds = {"x": normal(3, 64), "c": np.array(False)}
    np.testing.assert_array_equal(run(result.model, feeds)["y"], run(source, feeds)["y"])


def test_a_model_without_layers_is_unchanged():
    result = quantized(parse("g (float[N] x) => (float[N] y) { y = Neg(x) }", opset=11))
    assert (result.journal.changed, result.journal.warnings) == (
        False,
        ["no layer could be quantised"],
    )


def test_memory_does_not_grow_with_the_samples(tmp_path):
    source = parse(MATMUL.replace("N,", "N,512,"), w=weight(64, 32))

    def peak(count):
        path = tmp_path / f"{count}.npz"
        np.savez_compressed(path, x=np.broadcast_to(normal(1, 1, 64), (count, 512, 64)))
        return lower_of_two_peaks(lambda: quantized(source, samples_file=path))

    few = peak(8)
    assert peak(200) < few + (2 << 20)  # these samples take 26 MB, and their outputs 13 MB
