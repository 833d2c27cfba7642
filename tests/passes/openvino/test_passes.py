import numpy as np
import pytest

from tests.support.nets import through_document
from tests.support.openvino_models import (
    Ir,
    branching,
    contents,
    infer,
    looping,
    needs_openvino,
    normal,
    ops,
    read,
)
from tests.support.shared import ZOO, needs_zoo
from zooport.passes.openvino import PASSES
from zooport_codecs.formats import read_net, write_net

pytestmark = needs_openvino


@pytest.fixture
def apply(tmp_path):
    """Gives the net after the passes and their journal, having checked its outputs."""

    def apply(ir, *feeds, error=1e-6):
        path = ir.write(tmp_path) if isinstance(ir, Ir) else ir
        net = read_net(path)
        journal = PASSES.apply(net)
        out = write_net(through_document(net), tmp_path / "out.xml")[0]
        for want, got in zip(infer(path, *feeds), infer(out, *feeds), strict=True):
            np.testing.assert_allclose(got, want, rtol=0, atol=error * abs(want).max())
        assert [end.names for end in read(out).outputs] == [end.names for end in read(path).outputs]
        return net, journal

    return apply


def declined(ir, tmp_path):
    path = ir.write(tmp_path)
    net = read_net(path)
    journal = PASSES.apply(net)
    assert contents(write_net(net, tmp_path / "out.xml")[0]) == contents(path)
    return [reason for _, reason in journal.declined]


def quantised(ranges, levels=255, weights=None, dtype=np.float32, convert=False, **attrs):
    """The output is the weights themselves, so that no error in them can hide."""
    ir = Ir(version=10)
    arrays = [normal(3, 101) if weights is None else weights, *ranges]
    inputs = [ir.const(array, dtype) for array in arrays]
    inputs = [ir.convert(x, "f32") for x in inputs] if convert else inputs
    return ir.output(ir.op("FakeQuantize", *inputs, levels=levels, name="w", **attrs))


LOW, HIGH = [[-1.0], [-0.3], [0.2]], [[2.0], [0.9], [1.1]]
WITH_ZERO_POINT = ["Convert", "Subtract", "Multiply"]


@pytest.mark.parametrize(
    ("ranges", "levels", "dtype", "chain"),
    [
        ((-2, 2, -2, 2), 255, "int8", ["Convert", "Multiply"]),
        ((-2, 2, -2, 2), 256, "int8", WITH_ZERO_POINT),
        ((-128 / 127, 1, -128 / 127, 1), 256, "int8", ["Convert", "Multiply"]),
        ((LOW, HIGH, LOW, HIGH), 17, "int8", WITH_ZERO_POINT),
        ((LOW, HIGH, -5, 3), 16, "int4", WITH_ZERO_POINT),
        ((-1, 1, LOW, HIGH), 3, "int4", WITH_ZERO_POINT),
        ((HIGH, LOW, HIGH, LOW), 256, "int8", WITH_ZERO_POINT),
        ((0.1, 0.1, LOW, HIGH), 256, "int8", WITH_ZERO_POINT),
    ],
)
def test_fake_quantize_becomes_integers(ranges, levels, dtype, chain, apply):
    net, journal = apply(quantised(ranges, levels))
    assert journal.rules == {"compress_fake_quantize": 1}
    assert ops(net) == chain
    assert net.graph.nodes[0].inputs[0].dtype == dtype


@pytest.mark.parametrize("levels", [16, 255])
def test_a_channel_without_a_range_keeps_its_constant(levels, apply, tmp_path):
    apply(quantised((-1, 1, [[0], [0.5], [-1]], [[0], [0.5], [2]]), levels))
    [weights] = infer(tmp_path / "out.xml")
    assert set(weights[0]) == {0} and set(weights[1]) == {0.5}


def test_ties_round_to_even(apply, tmp_path):
    apply(quantised((0, 4, 0, 4), 5, weights=[0.5, 1.5, 2.5, 3.5, np.inf, -np.inf]))
    assert infer(tmp_path / "out.xml")[0].tolist() == [0, 2, 2, 4, 4, 0]


def test_constants_are_seen_through_a_convert(apply):
    net, _ = apply(quantised((LOW, HIGH, LOW, HIGH), dtype=np.float16, convert=True))
    assert ops(net) == WITH_ZERO_POINT
    assert len(net.graph.declared) == 3


def test_float16_weights_get_an_exact_scale(apply):
    net, _ = apply(quantised((LOW, HIGH, LOW, HIGH), dtype=np.float16), error=2**-11)
    assert [node.output.dtype for node in net.graph.nodes] == [*["float32"] * 3, "float16"]


@pytest.mark.parametrize(
    ("ir", "reason"),
    [
        (quantised((-1, 1, -1, 1), 2), "the levels do not suit int4 or int8"),
        (quantised((-1, 1, -1, 1), 257), "the levels do not suit int4 or int8"),
        (quantised((-1, 1, -np.inf, 1)), "a range is not finite"),
        (quantised((-1, 1, 0, 1e-38)), "the scale is out of range"),
        (quantised((-1, 1, -1, 1), weights=[np.nan]), "a weight is NaN"),
        (quantised((LOW, 1, -1, 1), weights=[[1]]), "a range does not broadcast to the weights"),
        (
            quantised((-1, 1, -1, 1), auto_broadcast="pdpd"),
            "a range does not broadcast to the weights",
        ),
    ],
)
def test_fake_quantize_near_misses(ir, reason, tmp_path):
    assert declined(ir, tmp_path) == [reason]


def quantised_matmul(levels, activations):
    ir = Ir()
    zero, one, low, high, w = (ir.const(x, np.float32) for x in (0, 1, -2, 2, normal(8, 64)))
    x = ir.input("x", (64, 4))
    x = ir.op("FakeQuantize", x, zero, one, zero, one, levels=256) if activations else x
    x = ir.op("Transpose", x, ir.const([1, 0]), shape=(4, 64))
    w = ir.op("FakeQuantize", w, low, high, low, high, levels=levels)
    return ir.output(ir.op("MatMul", x, w, shape=(4, 8), transpose_a="false", transpose_b="true"))


def test_an_integer_matmul_gets_no_fractional_zero_point(apply, tmp_path):
    reasons = declined(quantised_matmul(256, activations=True), tmp_path)
    assert reasons == ["the runtime's integer MatMul would round the zero point"]
    for ir in (quantised_matmul(255, activations=True), quantised_matmul(256, activations=False)):
        assert apply(ir)[1].rules["compress_fake_quantize"] == 1


@pytest.mark.parametrize("levels", [15, 16])
def test_int4_weights_move_a_quantised_activation_only_at_a_tie(levels, tmp_path):
    def snapped(x, low, high, count):
        step = (high - low) / (count - 1)
        return np.rint((np.clip(x.astype(float), low, high) - low) / step) * step + low

    def fake(value, low, high, count):
        low, high = ir.const(low, np.float32), ir.const(high, np.float32)
        return ir.op("FakeQuantize", value, low, high, low, high, levels=count)

    ir, x, w = Ir(), normal(1, 32, 16, 16, seed=3), normal(32, 32, 1, 1)
    y = ir.conv(fake(ir.input("x", x.shape), 0, 2.55, 256), fake(ir.const(w), -1.3, 2.1, levels))
    net = read_net(ir.output(fake(y, 0, 5.1, 256)).write(tmp_path))
    assert PASSES.apply(net).rules["compress_fake_quantize"] == 1
    (got,) = infer(write_net(net, tmp_path / "out.xml")[0], x)
    exact = np.einsum("nihw,oiab->nohw", snapped(x, 0, 2.55, 256), snapped(w, -1.3, 2.1, levels))
    assert abs(got - exact.clip(0, 5.1)).max() < 0.501 * 5.1 / 255  # half a level is a tie


def test_activations_narrowed_constants_and_extensions_are_left(tmp_path):
    ir = Ir()
    low, high, w = (ir.const(x, np.float32) for x in (-1, 1, [0.3]))
    narrowed = ir.convert(ir.const([0.3], np.float64), "f32")
    for x, version in ((ir.input("x", [1]), "opset1"), (narrowed, "opset1"), (w, "extension")):
        ir.output(ir.op("FakeQuantize", x, low, high, low, high, levels=255, version=version))
    assert declined(ir, tmp_path) == []


@needs_zoo
@pytest.mark.parametrize("name", ["made_fq_weights_f32", "made_fq_weights_f16"])
def test_the_samples_keep_their_outputs(name, apply):
    _, journal = apply(ZOO / "openvino" / f"{name}.xml")
    assert journal.rules == {"compress_fake_quantize": 4}


def scaled(ir, x, factor, weights=(4, 2, 1, 1), op="Convolution", swap=False, dtype=np.float32):
    y = ir.conv(x, ir.const(normal(*weights), dtype), op)
    factor = ir.const(normal(*factor, seed=1), dtype)
    return ir.op("Multiply", *((factor, y) if swap else (y, factor)), shape=y.shape, name="y")


def scaled_net(*args, type="f32", **kwargs):
    ir = Ir(version=10)
    return ir.output(scaled(ir, ir.input("x", (1, 2, 4, 4), type), *args, **kwargs))


@pytest.mark.parametrize(
    "ir",
    [
        scaled_net((1, 4, 1, 1)),
        scaled_net((4, 1, 1), (4, 2, 3, 3), swap=True),
        scaled_net(()),
        scaled_net((1, 6, 1, 1), (2, 3, 1, 2, 2), "GroupConvolution"),
    ],
)
def test_a_factor_folds_into_the_weights(ir, apply):
    net, journal = apply(ir)
    assert journal.rules == {"fold_multiply_into_convolution": 1}
    assert [node.name for node in net.graph.nodes] == ["y"]


@pytest.mark.parametrize(
    ("ir", "reason"),
    [
        (scaled_net((4,)), "not a factor per channel"),
        (scaled_net((1, 1, 4, 1)), "not a factor per channel"),
        (scaled_net((1, 1, 4, 1, 1)), "not a factor per channel"),
        (scaled_net((4, 1, 1), (1, 2, 1, 1)), "not a factor per channel"),
        (scaled_net((), type="f16", dtype=np.float16), "the scaled weights would be rounded"),
    ],
)
def test_factor_near_misses(ir, reason, tmp_path):
    assert declined(ir, tmp_path) == [reason]


@pytest.mark.parametrize(("number", "fault"), [(1e20, "not be finite"), (1e-25, "underflow")])
def test_weights_are_not_scaled_out_of_range(number, fault, tmp_path):
    ir = Ir()
    y = ir.conv(ir.input("x", (1, 2, 4, 4)), ir.const(np.full((4, 2, 1, 1), number), np.float32))
    ir.output(ir.op("Multiply", y, ir.const(number, np.float32)))
    assert declined(ir, tmp_path) == [f"the new weights would {fault}"]


def test_shared_weights_and_results_are_not_scaled(tmp_path):
    ir = Ir()
    x, w, two = ir.input("x", (1, 2, 4, 4)), ir.const(normal(4, 2, 1, 1)), ir.const(2, np.float32)
    first, second = ir.conv(x, w), ir.conv(x, w)
    ir.output(ir.op("Multiply", first, two), ir.op("Multiply", second, two), second)
    assert declined(ir, tmp_path) == ["the weights are shared", "an inner value is an output"]


def test_rules_reach_into_bodies(apply):
    ir = branching(lambda body, x: scaled(body, x, (2, 1, 1), (2, 2, 1, 1)))
    net, _ = apply(ir, np.array(True), normal(1, 2, 4, 4))
    assert ops(net) == ["If", "Convolution", "Abs"]


def test_dead_code_in_a_body(apply):
    assert apply(looping())[1].rules == {"dead_code": 1}


def test_dead_code_spares_state_extensions_and_inputs(apply, tmp_path):
    ir = Ir()
    x, _ = ir.input("x", [2]), ir.input("unused", [1])
    total = ir.op("Add", x, ir.op("ReadValue", x, version="opset3", variable_id="v"))
    ir.op("Assign", ir.op("Abs", total), version="opset3", variable_id="v")
    ir.op("Multiply", ir.op("ReLU", x), ir.const([1, 2], np.float32))
    net, journal = apply(ir.output(total))
    assert (ops(net), journal.rules) == (["ReadValue", "Add", "Abs", "Assign"], {"dead_code": 3})
    assert len(net.graph.inputs) == 2 and contents(tmp_path / "out.xml")[1] == b""

    ir = Ir()
    ir.op("Log", x := ir.input("x", [2]), version="extension")
    assert declined(ir.output(x), tmp_path) == []
