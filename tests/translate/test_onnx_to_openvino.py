"""ONNX to OpenVINO IR, by OpenVINO's converter."""

import numpy as np
import onnx
import pytest

from tests.support.onnx_models import parse, run
from tests.support.openvino_cases import translate_file, weights
from tests.support.openvino_models import contents, infer, needs_openvino
from tests.support.tflite_cases import context_in
from tests.support.zoos import cli_json
from zooport.dialects.openvino.runtime import OpenVinoProgram
from zooport.dialects.runtime import RunError
from zooport.translate.onnx_to_openvino import TRANSLATOR
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import read_net, write_net

pytestmark = needs_openvino

DENSE = """net (float[n, 8] x) => (float[n, 8] y) {
    product = MatMul(x, w)
    y = LayerNormalization(product, gain)
}"""
POOL = """net (float[n, 1, h, w] x) => (float[n, 1, ?, ?] y) {
    small = MaxPool<kernel_shape = [32, 32], strides = [32, 32]>(x)
    y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(small)
}"""


def translate(model, folder):
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "source.onnx")
    context = context_in(folder / "scratch")
    write_net(TRANSLATOR.translate(read_net(folder / "source.onnx"), context), folder / "net.xml")
    return folder / "net.xml", context.journal


def test_a_round_trip_keeps_float32_and_equal_input_gives_equal_files(tmp_path):
    model, x = parse(DENSE, w=weights(8, 8), gain=weights(8)), weights(3, 8)
    (path, _), (again, _) = (translate(model, tmp_path / name) for name in ("first", "second"))
    assert contents(path) == contents(again)
    expected, back = (run(net, {"x": x})["y"] for net in (model, translate_file(path)[0]))
    np.testing.assert_allclose(infer(path, x)[0], expected, atol=2e-6)
    np.testing.assert_allclose(back, expected, atol=2e-6)


@pytest.mark.parametrize(
    ("opset", "call"),
    [
        (20, "DFT(x)"),
        (20, 'DFT<inverse = 1>(x, "", zero)'),
        (20, "DFT<onesided = 1>(x)"),
        (20, 'DFT<onesided = 1>(x, "", zero)'),
        (17, "DFT<onesided = 1>(x)"),
        (17, "DFT<onesided = 1, axis = 2>(x, six)"),
    ],
)
def test_a_fourier_transform_keeps_its_axis_and_its_side(opset, call, tmp_path):
    graph = f"net (float[4, 5, 4, 1] x) => (float[?, ?, ?, 2] y) {{ y = {call} }}"
    model, x = parse(graph, opset, zero=np.int64(0), six=np.int64(6)), weights(4, 5, 4, 1)
    path, _ = translate(model, tmp_path)
    np.testing.assert_allclose(infer(path, x)[0], run(model, {"x": x})["y"], atol=1e-5)


INT16 = """net (int16[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) {
    real = DequantizeLinear(x, coarse, zero)
    codes = QuantizeLinear(real, coarse, zero)
    image = DequantizeLinear(codes, coarse, zero)
    sums = Conv(image, kernel)
    saturated = QuantizeLinear(sums, fine, zero)
    features = DequantizeLinear(saturated, fine, zero)
    y = Conv(features, kernel)
}"""


def test_16_bit_values_saturate(tmp_path):
    numbers = {"coarse": np.float32(1e-3), "fine": np.float32(1e-4), "zero": np.int16(0)}
    model = parse(INT16, 21, kernel=weights(2, 2, 1, 1), **numbers)
    x = weights(1, 2, 4, 4, dtype="int16", low=-32_000, high=32_000)
    path, _ = translate(model, tmp_path)
    np.testing.assert_allclose(infer(path, x)[0], run(model, {"x": x})["y"], atol=1e-3)


def test_a_scan_may_read_values_that_are_computed_outside_it(tmp_path):
    graph = """net (float[5, 2] x, float[2] gain) => (float[2] last, float[5, 2] all) {
        doubled = Add(gain, gain)
        last, all = Scan<num_scan_inputs = 1, body = step (float[2] sum, float[2] row)
                => (float[2] next, float[2] copy) {
            scaled = Mul(row, doubled)
            moved = Add(scaled, gain)
            next = Add(sum, moved)
            copy = Identity(next)
        }>(start, x)
    }"""
    model, feeds = parse(graph, start=weights(2)), {"x": weights(5, 2), "gain": weights(2)}
    path, _ = translate(model, tmp_path)
    for got, want in zip(infer(path, *feeds.values()), run(model, feeds).values(), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_all_unsupported_operators_are_listed(tmp_path):
    graph = "net (float[2] x) => (float[2] y) { a = mine.First(x)  y = mine.Second(a) }"
    model = parse(graph)
    model.opset_import.add(domain="mine", version=1)
    with pytest.raises(ModelError, match=r"mine\.First.*mine\.Second.*without --to$") as caught:
        translate(model, tmp_path)
    assert caught.value.kind == ErrorKind.TRANSLATION


def test_state_stays_an_input_and_other_defaults_are_frozen(tmp_path):
    graph = """net (float[2] x, float[2] sum, float[2] gain) => (float[2] sum_next) {
        scaled = Mul(x, gain)
        sum_next = Add(scaled, sum)
    }"""
    path, journal = translate(parse(graph, sum=weights(2), gain=weights(2)), tmp_path)
    assert [port.name for port in read_net(path).graph.inputs] == ["x", "sum"]
    assert [text.split("these ")[1] for text in journal.warnings] == [
        "must be given in every call: 'sum'",
        "became constants: 'gain'",
    ]


def test_an_image_smaller_than_a_window_is_refused_and_a_larger_one_verifies(tmp_path, in_process):
    onnx.save(parse(POOL), tmp_path / "net.onnx")
    runtime = OpenVinoProgram(translate(parse(POOL), tmp_path / "direct")[0]).open()
    with pytest.raises(RunError):
        runtime.run({"x": weights(1, 1, 32, 32)})
    args = "convert", tmp_path / "net.onnx", tmp_path / "store", "--to=openvino"
    [model] = cli_json(*args)["models"]
    assert (model["name"], model["verification"]) == ("net.xml", "passed")
