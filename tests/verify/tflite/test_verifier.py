import numpy as np
import pytest

from tests.support.shared import zoo_files
from tests.support.tflite_models import Builder, quant, tfl, weights, write_sample
from zooport.options import InputSpec, ModelOptions
from zooport.passes.tflite import PASSES
from zooport.verify import VerifyContext
from zooport.verify.tflite import TfliteVerifier
from zooport_codecs.errors import UsageError
from zooport_codecs.formats import read_net
from zooport_codecs.graph import ArrayTensor


@pytest.fixture
def verify(tmp_path):
    def verify(path, change=PASSES.apply, **options):
        (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
        context = VerifyContext(
            lambda: read_net(path), lambda: path, ModelOptions(**options), scratch, 2 << 30, 120
        )
        change(net := read_net(path))
        return TfliteVerifier(context).check(net)

    return verify


def alter(name, function):
    def change(net):
        (value,) = (v for graph in net.walk() for v in graph.values() if v.name == name)
        value.const = ArrayTensor(function(value.const.numpy().copy()))

    return change


def test_a_sound_pass_passes(verify, tmp_path):
    verdict = verify(write_sample(tmp_path))
    assert (verdict.outcome, verdict.facts) == ("passed", {"kernels": "default", "runs": 2})


def test_a_small_mistake_in_any_signature_is_found(verify, tmp_path):
    b = Builder()
    for key in ("first", "second"):
        if key == "second":
            b.subgraph(key)
        x = b.input([-1, 8])
        y = b.op("MUL", [x, b.const(weights(8), name=key)], [-1, 8])
        b.signature(key, {"x": x}, {"y": y})
    verdict = verify(b.save(tmp_path / "m.tflite"), alter("second", lambda w: w * 1.001))
    assert verdict.outcome == "mismatch" and verdict.detail.startswith("signature 'second': 'y'")


def test_dequantised_outputs_must_be_identical(verify, tmp_path):
    b = Builder()
    fields = {"dtype": "int16", "quantization": quant(1e-3)}
    codes = b.const(np.full(64, 30000, np.int16), name="c", quantization=quant(1e-3))
    y = b.op("MAXIMUM", [b.input([64], **fields), codes], [64], **fields)
    path = b.save(tmp_path / "m.tflite", b.op("DEQUANTIZE", [y], [64]))
    verdict = verify(path, alter("c", lambda codes: codes + np.int16(1)))
    assert verdict.outcome == "mismatch" and "must be identical" in verdict.detail


def test_a_changed_scale_of_an_output_is_a_mismatch(verify, tmp_path):
    b = Builder()
    x = b.input([2], "int8", quantization=quant(1))
    y = b.op("RESHAPE", [x, b.const(np.int32([2, 1]))], [2, 1], None, "int8", quantization=quant(1))
    path = b.save(tmp_path / "m.tflite", y)
    verdict = verify(path, lambda net: net.graph.outputs[0].quant.update(scale=[2.0]))
    assert (verdict.outcome, verdict.reason) == ("mismatch", "the interface changed")


def test_a_result_that_does_not_run_is_a_mismatch(verify, tmp_path):
    verdict = verify(write_sample(tmp_path), lambda net: setattr(net.graph.nodes[0], "version", 99))
    assert (verdict.outcome, verdict.reason) == ("mismatch", "the result does not run")


def test_a_source_that_does_not_run_is_skipped(verify, tmp_path):
    b = Builder()
    b.operator("CUSTOM", [b.input([2])], [b.tensor([2])], custom="Mine")
    verdict = verify(b.save(tmp_path / "m.tflite", 1))
    assert verdict.outcome == "skipped" and "Mine" in verdict.detail


def test_random_outputs_are_skipped(verify, tmp_path):
    b = Builder()
    y = b.op("RANDOM_UNIFORM", [b.const(np.int32([16]))], [16], tfl.RandomOptionsT())
    assert verify(b.save(tmp_path / "m.tflite", y)).reason == "the source's outputs are random"


def test_token_ids_reach_the_whole_table(verify, tmp_path):
    b = Builder()
    ids = b.op("RESHAPE", [b.input([1, -1], "int32"), b.const(np.int32([-1]))], [-1], None, "int32")
    y = b.op("GATHER", [b.const(weights(5, 4), name="table"), ids], [-1, 4], tfl.GatherOptionsT())
    path = b.save(tmp_path / "m.tflite", y)
    assert verify(path).outcome == "passed"
    last_row = alter("table", lambda table: table * np.float32([[1], [1], [1], [1], [2]]))
    assert verify(path, last_row).outcome == "mismatch"


def test_outputs_that_are_all_nan_are_no_evidence(verify, tmp_path):
    b = Builder()
    logs = b.op("LOG", [b.input([1, 64])], [1, 64])
    path = b.save(tmp_path / "m.tflite", b.dense(logs, [1, 4]))
    assert verify(path, alter("t2", lambda w: w * 2)).outcome == "mismatch"


@pytest.fixture
def clamp(tmp_path):
    """A model in which only inputs above 50 show the constant `top`."""
    b = Builder()
    x = b.input([-1], name="raw")
    y = b.op("MINIMUM", [x, b.const(np.float32(50), name="top")], [-1])
    b.signature("s", {"x": x}, {"y": y})
    return b.save(tmp_path / "m.tflite")


def test_the_user_can_say_what_inputs_to_try(verify, clamp, tmp_path):
    change = alter("top", lambda top: top + 1)
    np.savez(data := tmp_path / "inputs.npz", x=np.float32([1, 99]))
    assert verify(clamp, change).outcome == "passed"
    for options in (
        {"verify_inputs": {"x": InputSpec(range=(60, 70))}},
        {"verify_inputs": {"raw": InputSpec(shape=(2,), value=(0, 80))}},
        {"verify_data": str(data)},
    ):
        assert verify(clamp, change, **options).outcome == "mismatch"


def test_unusable_data_is_reported(verify, clamp, tmp_path):
    np.savez(data := tmp_path / "inputs.npz", other=np.float32([1]))
    assert "none of the model's inputs" in verify(clamp, verify_data=str(data)).reason
    with pytest.raises(UsageError, match=r"not an \.npz"):
        verify(clamp, verify_data=str(clamp))


@pytest.mark.parametrize(
    ("dims", "shapes"),
    [({}, [(1, 5, 3), (2, 9, 3)]), ({"batch": 4, "x[1]": 7}, [(4, 7, 3), (4, 7, 3)])],
)
def test_dynamic_sizes_differ_between_the_calls_unless_they_are_given(tmp_path, dims, shapes):
    b = Builder()
    path = b.save(tmp_path / "m.tflite", b.op("NEG", [b.input([-1, -1, 3], name="x")], [-1, -1, 3]))
    options = ModelOptions(verify_dims=dims)
    context = VerifyContext(lambda: read_net(path), lambda: path, options, tmp_path, 2 << 30, 120)
    cases = TfliteVerifier(context).baseline.cases
    assert [case.feed.make()["x"].shape for case in cases] == shapes


@pytest.mark.parametrize("options", [{"dim": {"batch": 3}}, {"input_shapes": {"x": (3, 4)}}])
def test_the_source_is_resized_to_the_sizes_that_were_asked_for(verify, tmp_path, options):
    def resize(net):
        for value in (*net.graph.inputs, *net.graph.outputs):
            value.shape = (3, 4)

    b = Builder()
    path = b.save(tmp_path / "m.tflite", b.dense(b.input([1, 4], name="x"), [1, 4]))
    assert verify(path, resize, **options).outcome == "passed"
    assert verify(path, resize).reason == "the interface changed"


@pytest.mark.slow
@pytest.mark.parametrize("path", zoo_files("tflite/*.tflite"))
def test_real_files(verify, path):
    runs = path.stem not in ("person_detect_i8", "audio_preprocessor_custom")
    verdict = verify(path)
    assert verdict.outcome == ("passed" if runs else "skipped"), verdict
