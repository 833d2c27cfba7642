"""Models as ONNX Runtime's own tools write them: its operators, and static quantisation."""

# ruff: noqa: E501 (a case to a line)

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

from tests.support.onnx_migration import (
    assert_migrates,
    assert_migrates_at_every_size,
    feeds_for,
    migrated,
)
from tests.support.onnx_models import assert_same_outputs, parse

OPERATORS = [
    (14, "y = LayerNormalization<axis=-1, epsilon=0.001>(x, s, s)"),
    (11, "a, mean = LayerNormalization<axis=3, stash_type=1>(x, s) y = Add(a, mean)"),
    (14, "a = SimplifiedLayerNormalization<epsilon=0.001>(x, s) y = Softmax<axis=1>(a)"),
    (21, "a, inverse = SimplifiedLayerNormalization(x, s) y = Mul(a, inverse)"),
    (13, "a = MemcpyFromHost(x) y = MemcpyToHost(a)"),
    (8, "y = ThresholdedRelu<alpha=0.3>(x)"),
    (8, "y = MeanVarianceNormalization(x)"),
    (8, "y = MeanVarianceNormalization<across_channels=1, normalize_variance=0>(x)"),
    (8, "y = Affine<alpha=2.0, beta=-1.0>(x)"),
    (8, "y = Scale<scale=3.0>(x)"),
    (8, "y = ScaledTanh<alpha=2.0, beta=0.5>(x)"),
    (8, "y = ParametricSoftplus<alpha=2.0, beta=-90.0>(x)"),
    (8, "y = ImageScaler<scale=0.5, bias=[1.0, 2.0]>(x)"),
    (8, "y = Crop<border=[1,2,0,1]>(x)"),
    (8, "y = Crop<border=[1,0,0,0], scale=[2,3]>(x)"),
    (9, "y = DynamicSlice(x, one, three, three)"),
]  # fmt: skip


@pytest.mark.parametrize("target", [7, 12, 17, 23])
@pytest.mark.parametrize(("opset", "body"), OPERATORS)
def test_the_runtimes_operators_migrate(opset, body, target):
    constants = "int64[1] one = {1}, int64[1] three = {3}"
    text = f"g (float[N,2,H,4] x, float[4] s) => (float[?,?,?,?] y) <{constants}> {{ {body} }}"
    result = assert_migrates_at_every_size(parse(text, opset), target)
    if target == 23 and "inverse" not in body:
        onnx.checker.check_model(result, full_check=True)


def run_optimised(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return session.run(None, feeds)[0]


PAIR = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)"
AFTER_DEQUANTISATION = [
    f"{PAIR} t = Transpose<perm=[0,2,1]>(d) y = Softmax(t)",
    f"{PAIR} y = Transpose<perm=[0,2,1]>(d)",
    f"{PAIR} t = Transpose<perm=[0,2,1]>(d) u = Unsqueeze(t, one) v = Squeeze(u, one) y = Tanh(v)",
    f"{PAIR} i = Identity(d) c = Cast<to=1>(i) t = Slice(c, one, two, two) y = Tanh(t)",
    f"{PAIR} t = MaxPool<kernel_shape=[2]>(d) y = Tanh(t)",
    f"{PAIR} h = Shape(d) t = Reshape(d, h) r = QuantizeLinear(t, s, z) e = DequantizeLinear(r, s, z) a = Tanh(t) y = Add(a, e)",
    f"{PAIR} m = MatMul(d, w) y = Add(m, b)",
    f"{PAIR} a = Gather<axis=1>(d, first) c = Gather<axis=1>(d, second) e = Add(a, c) y = Unsqueeze(e, one)",
    f"{PAIR} m = Mul(d, unit) t = Transpose<perm=[0,2,1]>(m) y = Softmax(t)",
    f"{PAIR} e = Expand(d, one) t = Transpose<perm=[0,2,1]>(e) y = Tanh(t)",
    f"{PAIR} t = Softmax<axis=1>(d) y = Tanh(t)",
    "q = Cast<to=3>(x) d = DequantizeLinear(q, s, z) m = MatMul(d, w) y = Add(m, b)",
    "q = Cast<to=3>(x) d = DequantizeLinear(q, s, z) t = Transpose<perm=[0,2,1]>(d) y = Tanh(t)",
]  # fmt: skip


@pytest.mark.parametrize("zero", [0, -7])
@pytest.mark.parametrize("body", AFTER_DEQUANTISATION)
def test_int8_models_load_with_the_runtime_optimising(body, zero):
    constants = f"""float s = {{0.05}}, int8 z = {{{zero}}}, int64[1] one = {{1}}, int64[1] two = {{2}},
        int64 first = {{0}}, int64 second = {{1}}, float unit = {{1}}"""
    weights = {"w": np.eye(3, dtype=np.float32), "b": np.ones(3, np.float32)}
    source = parse(
        f"g (float[4,2,3] x) => (float[?,?,?] y) <{constants}> {{ {body} }}", 13, **weights
    )
    feeds = feeds_for(source)
    for target in (19, 21, 23, 27):
        result = assert_migrates(source, target, feeds)
        assert_same_outputs(
            {"y": run_optimised(result, feeds)}, {"y": run_optimised(source, feeds)}
        )


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.feeds = iter([feeds_for(model, seed) for seed in range(3)])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("only", [None, ["Conv", "MatMul"]])
@pytest.mark.parametrize("form", list(quantization.QuantFormat))
def test_what_the_runtimes_quantiser_writes_migrates(tmp_path, form, only):
    text = """g (float[1,2,6,6] x) => (float[1,4,3] y) <int64[3] flat = {1,3,4}> {
        c = Conv(x, k) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c) r = Reshape(p, flat)
        m = MatMul(r, w) t = Transpose<perm=[0,2,1]>(m) y = Softmax(t) }"""
    rng = np.random.default_rng(0)
    weights = {"k": rng.normal(size=(3, 2, 3, 3)), "w": rng.normal(size=(4, 4))}
    plain = parse(text, 13, **{name: array.astype(np.float32) for name, array in weights.items()})
    path = tmp_path / "int8.onnx"
    quantization.quantize_static(plain, path, Samples(plain), form, op_types_to_quantize=only)
    source, feeds = onnx.load(path), feeds_for(plain)
    for target in (12, 21, 23, 27):
        actual = run_optimised(migrated(source, target), feeds)
        np.testing.assert_allclose(actual, run_optimised(source, feeds), atol=1e-6)
