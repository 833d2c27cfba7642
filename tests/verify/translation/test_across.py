"""Pairs of nets in two formats, both written out here, so that no translator is involved."""

import numpy as np
import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_verify import saved
from tests.support.openvino_models import Ir, needs_openvino
from tests.support.tflite_models import Builder, quant, tfl
from zooport.rewrite.journal import Correspondence, Counterpart
from zooport.verify.reasons import TRANSIENT, Reason
from zooport_codecs.formats import read_net


def onnx_net(folder, text, **weights):
    return read_net(saved(parse(text, **weights), folder))


def places(path, **counterparts):
    """The correspondence that pairs the source's named values with `counterparts`."""
    values = enumerate(read_net(path).graph.values())
    return Correspondence(
        values={i: Counterpart(counterparts[v.name]) for i, v in values if v.name in counterparts}
    )


@pytest.fixture
def difference(tmp_path):
    b = Builder()
    operands = [b.input([-1, 8], name=name) for name in "ab"]
    y = b.op("SUB", operands, [-1, 8], tfl.SubOptionsT(), name="y")
    return b.save(tmp_path / "model.tflite", y)


@pytest.mark.parametrize(
    ("inputs", "output", "reason"),
    [
        ("float[N,8] a, float[N,8] b", "y", ""),
        ("float[N,8] b, float[N,8] a", "y", Reason.INTERFACE_CHANGED),
        ("float[N,8] a, float[N,8] b", "z", Reason.INTERFACE_CHANGED),
        ("float[1,8] a, float[1,8] b", "y", Reason.INTERFACE_CHANGED),
        ("double[N,8] a, double[N,8] b", "y", Reason.INTERFACE_CHANGED),
        ("float[N,8] a, float[N,8] b, float[1] c", "y", Reason.INTERFACE_CHANGED),
    ],
    ids=["same", "order", "name", "size", "type", "count"],
)
def test_the_interface_must_stay(across, difference, tmp_path, inputs, output, reason):
    text = f"g ({inputs}) => (float[N,8] {output}) {{ {output} = Sub(a, b) }}"
    assert across(difference, onnx_net(tmp_path, text)).reason == reason


@pytest.mark.parametrize(("factor", "outcome"), [(1.00002, "passed"), (1.0005, "mismatch")])
def test_the_tolerance_of_floats(across, difference, tmp_path, factor, outcome):
    text = "g (float[N,8] a, float[N,8] b) => (float[N,8] y) { d = Sub(a, b) y = Mul(d, k) }"
    net = onnx_net(tmp_path, text, k=np.float32(factor))
    assert across(difference, net).outcome == outcome


@pytest.mark.parametrize(("limit", "outcome"), [(32_768, "passed"), (20_000, "mismatch")])
def test_int16_inputs_reach_their_extremes(across, tmp_path, limit, outcome):
    text = "g (int16[64] x) => (float[64] y) {{ real = Cast <to = 1> (x) y = {} }}"
    source = saved(parse(text.format("Identity(real)")), tmp_path)
    (tmp_path / "result").mkdir()
    net = onnx_net(tmp_path / "result", text.format("Min(real, limit)"), limit=np.float32(limit))
    assert across(source, net).outcome == outcome


def test_a_result_that_does_not_load_or_run(across, difference, tmp_path):
    text = "g (float[N,8] a, float[N,8] b) => (float[N,8] y) {{ {} }}"
    unknown = onnx_net(tmp_path, text.format("y = Unheard(a, b)"))
    assert across(difference, unknown).reason == Reason.RESULT_DOES_NOT_LOAD
    frozen = onnx_net(tmp_path, text.format("d = Sub(a, b) y = Reshape(d, to)"), to=[1, 8])
    assert across(difference, frozen).reason == Reason.RESULT_DOES_NOT_RUN


def test_a_result_that_the_optimiser_gets_wrong(across, difference, tmp_path):
    # It trusts the declared size of `d`, and folds its Shape into a constant.
    text = """g (float[N,8] a, float[N,8] b) => (float[N,8] y) <float[1,8] d> {
        d = Sub(a, b) s = Shape <end = 1> (d) t = Shape <end = 1> (a) n = Sub(t, s)
        zero = Cast <to = 1> (n) y = Add(d, zero) }"""
    assert across(difference, onnx_net(tmp_path, text)).reason == Reason.OPTIMISED_RESULT_DIFFERS


def test_a_limit_is_no_mismatch(across, difference, tmp_path):
    body = (
        "d = Expand(a, big) e = Sin(d) f = ReduceMax <axes = [0], keepdims = 0> (e) y = Sub(f, b)"
    )
    text = f"g (float[N,8] a, float[N,8] b) => (float[N,8] y) {{ {body} }}"
    verdict = across(difference, onnx_net(tmp_path, text, big=[1 << 24, 1, 1]), memory=400 << 20)
    assert verdict.outcome == "skipped" and verdict.reason in TRANSIENT


def test_a_source_that_does_not_run_is_skipped_if_the_result_loads(across, tmp_path):
    b = Builder()
    b.operator("CUSTOM", [b.input([2], name="x")], [b.tensor([2], name="y")], custom="Mine")
    path, text = b.save(tmp_path / "m.tflite", 1), "g (float[2] x) => (float[2] y) {{ y = {}(x) }}"
    assert across(path, onnx_net(tmp_path, text.format("Neg"))).outcome == "skipped"
    assert across(path, onnx_net(tmp_path, text.format("Unheard"))).outcome == "mismatch"


QDQ = """g (float[4,16] x) => (float[4,16] y) {
    xq = QuantizeLinear(x, fine, zero) xd = DequantizeLinear(xq, fine, zero) r = Relu(xd)
    rq = QuantizeLinear(r, coarse, zero) y = DequantizeLinear(rq, coarse, zero) }"""


@pytest.mark.parametrize(("op", "outcome"), [("RELU", "passed"), ("ABS", "mismatch")])
@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(128)], ids=["int8", "uint8"])
def test_qdq_against_int8_tflite(across, tmp_path, zero, op, outcome):
    scales = {"fine": np.float32(0.03), "coarse": np.float32(0.05)}
    source = saved(parse(QDQ, zero=zero, **scales), tmp_path)
    b = Builder()
    x = b.input([4, 16], name="x")
    q = b.op("QUANTIZE", [x], [4, 16], dtype="int8", quantization=quant(0.03), name="q")
    r = b.op(op, [q], [4, 16], dtype="int8", quantization=quant(0.05), name="r")
    net = read_net(b.save(tmp_path / "m.tflite", b.op("DEQUANTIZE", [r], [4, 16], name="y")))
    verdict = across(source, net, places(source, xq="q", xd="q", r="r", rq="r"))
    assert verdict.outcome == outcome
    assert "QuantizeLinear node 'rq'" in verdict.detail or verdict.facts["values"] == 2


@needs_openvino
@pytest.mark.parametrize(("scale", "outcome"), [(0.02, "passed"), (0.015, "mismatch")])
def test_fake_quantize_against_qdq(across, tmp_path, scale, outcome):
    ir = Ir()
    limits = [ir.const(limit, np.float32) for limit in (-2.56, 2.54, -2.56, 2.54)]
    rounded = ir.op("FakeQuantize", ir.input("x", [4, 16], names="x"), *limits, levels=256)
    path = ir.output(ir.op("Abs", rounded)).write(tmp_path / "source")
    source = read_net(path).graph
    text = f"""g (float[4,16] x) => (float[4,16] "{source.outputs[0].name}") {{
        q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero)
        "{source.outputs[0].name}" = Abs(d) }}"""
    net = onnx_net(tmp_path, text, scale=np.float32(scale), zero=np.int8(0))
    verdict = across(path, net, places(path, **{source.nodes[0].output.name: "d"}))
    assert verdict.outcome == outcome
    assert "FakeQuantize" in verdict.detail or verdict.facts["values"] == 1


def converted(source, folder):
    """The net that OpenVINO's own converter makes, which keeps the names of inner values."""
    from zooport.dialects.openvino.runtime import load_openvino

    openvino = load_openvino()
    path = folder / f"{source.parent.name}.xml"
    openvino.save_model(openvino.Core().read_model(source), path, compress_to_fp16=False)
    return read_net(path)


@needs_openvino
@pytest.mark.parametrize(
    ("body", "wrong"),
    [
        ("a = Neg(x) b = Add(a, low) y = Sigmoid(b)", "Abs"),
        ("n = RandomNormalLike(x) a = Neg(x) y = Add(a, n)", "Abs"),
        ("a = Neg(x) q, s, z = DynamicQuantizeLinear(a) y = Cast <to = 1> (q)", "Abs"),
    ],
    ids=["saturated", "random", "dynamic"],
)
def test_inner_values_are_paired_by_name_if_no_list_is_given(across, tmp_path, body, wrong):
    text = f"g (float[4,16] x) => (float[4,16] y) {{ {body} }}"
    source = saved(parse(text, low=np.float32(-30)), tmp_path)
    damaged = saved(parse(text.replace("Neg", wrong), low=np.float32(-30)), tmp_path)
    right = across(source, converted(source, tmp_path))
    assert (right.outcome, right.facts["compared"]) == ("passed", "every layer, then the outputs")
    assert across(source, converted(damaged, tmp_path)).outcome == "mismatch"
