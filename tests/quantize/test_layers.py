"""Each kind of layer, quantised and then run by ONNX Runtime on inputs that it has not seen."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.onnx_models import parse, run
from tests.support.quantizing import (
    deployed,
    embedder,
    error,
    images,
    kernels,
    mlp,
    normal,
    quantized,
    relative,
    resnet,
    rows,
    tokens,
    weight,
)
from zooport.quantize import equalization, matrix_rounding


def stored(model, dtype):
    arrays = map(onnx.numpy_helper.to_array, model.graph.initializer)
    return [array for array in arrays if array.dtype.name == dtype and array.ndim > 1]


@pytest.mark.parametrize(("opset", "after"), [(11, 13), (17, 17), (21, 21)])
def test_products_run_in_integer_kernels(tmp_path, opset, after):
    source = mlp(opset)
    result = quantized(source, rows())
    assert result.precisions == dict.fromkeys(["up", "middle", "down"], "int8")
    assert result.model.opset_import[0].version == after
    assert {node.domain for node in result.model.graph.node} == {""}
    assert kernels(result.model, tmp_path)["MatMulIntegerToFloat"] == 3
    assert result.model.ByteSize() < 0.3 * source.ByteSize()
    assert 0.005 < error(result.model, source, rows(seed=2)) < 0.03


def test_a_result_does_not_depend_on_its_batch():
    session = deployed(quantized(mlp(), rows()).model)
    x = rows(4, seed=2)["x"] * np.array([1, 1000, 0, 0.001], np.float32)[:, None, None]
    [together] = session.run(None, {"x": x})
    for one, expected in zip(x, together, strict=True):
        np.testing.assert_allclose(session.run(None, {"x": one[None]})[0][0], expected, atol=1e-6)


def test_large_channels_do_not_drown_the_others():
    sizes = np.ones(128, np.float32)
    sizes[[3, 50]], sizes[60:90] = 1000, 20
    text = "g (float[N,6,128] x) => (float[N,6,64] y) { y = MatMul(x, w) }"
    source = parse(text, w=weight(128, 64) / sizes[:, None])
    result = quantized(source, {"x": rows()["x"] * sizes})
    assert result.precisions == {"y": "int8"}
    assert error(result.model, source, {"x": rows(seed=2)["x"] * sizes}) < 0.02


@given(st.integers(1, 9), st.integers(0, 99), st.sampled_from([0, 3, -100]))
def test_no_two_neighbours_can_saturate(depth, seed, offset):
    matrix = normal(depth, 12, seed=seed) + np.float32(offset)
    scales = matrix_rounding.int8_scales(matrix)
    correlated = normal(50, 1, seed=seed) + normal(50, depth) / 10
    for levels in (
        np.rint(matrix / scales),
        matrix_rounding.int8_levels(matrix, scales, correlated),
    ):
        assert np.abs(levels).max() <= 127
        assert np.abs(levels[0:-1:2] + levels[1::2]).max(initial=0) <= 128


@pytest.mark.parametrize(
    ("node", "shape", "w"),
    [
        ("a = MatMul(x, w)", "N,6,128", 1 + weight(128, 64)),
        ("b = Conv(x, w) a = Conv(b, v)", "N,3,8,8", 1 + weight(16, 3, 3, 3)),
        ("b = Conv(x, w) a = Conv(b, v)", "N,32,8,8", 1 + weight(16, 32, 5, 5)),
    ],
)
def test_integer_kernels_agree_with_exact_arithmetic_on_the_worst_inputs(node, shape, w):
    """Without VNNI, equal weights and inputs at the top of their range would saturate."""
    text = f"g (float[{shape}] x) => (float[?,?] y) {{ {node} y = Flatten(a) }}"
    source = parse(text, w=w, **({"v": weight(4, 16, 1, 1)} if "v" in node[-3:] else {}))
    x = {"x": 1 + normal(16, *map(int, shape.split(",")[1:])) / 100}
    result = quantized(source, x, error_budget=10)
    assert set(result.precisions.values()) == {"int8"}
    assert error(result.model, result.model, x) < 0.02
    for levels in stored(result.model, "int8"):
        summed = levels if levels.ndim == 2 else levels.transpose(2, 3, 1, 0)
        summed = summed.reshape(-1, summed.shape[-1]).astype(int)
        assert np.abs(summed[0:-1:2] + summed[1::2]).max() <= 128


def test_convolutions_pass_integers_to_each_other(tmp_path):
    result = quantized(resnet(), images())
    fused = kernels(result.model, tmp_path)
    assert (fused["QLinearConv"], fused["QLinearAdd"], fused["Conv"]) == (5, 1, 0)
    assert error(result.model, resnet(), images(seed=2)) < 0.03


@pytest.mark.parametrize(
    "settings",
    [
        'mode = "cubic"',
        'coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = -1.0',
    ],
)
def test_a_resize_that_leaves_the_range_of_its_input_is_not_clipped(settings):
    source = parse(
        f"""g (float[N,3,16,16] x) => (float[N,8,?,?] y) {{
            a = Conv(x, w) b = Relu(a) c = Resize <{settings}> (b, roi, scales)
            y = Conv(c, v) }}""",
        w=weight(16, 3, 3, 3),
        v=weight(8, 16, 3, 3),
        roi=np.float32([0, 0, -0.1, 0, 1, 1, 1, 1]),
        scales=np.float32([1, 1, 2, 2]),
    )
    result = quantized(source, images(), error_budget=9)
    assert set(result.precisions.values()) == {"int8"}
    assert error(result.model, source, images(seed=2)) < 0.03


def test_equalisation_keeps_the_function_and_lowers_the_error(monkeypatch):
    def layer_errors():
        return {k: x["error"] for k, x in quantized(resnet(), images()).details["layers"].items()}

    evened = layer_errors()
    nearly_exact = quantized(resnet(), images(), error_budget=1e-3)
    assert error(nearly_exact.model, resnet(), images(seed=2)) < 2e-3
    monkeypatch.setattr(equalization, "_POWERS", (0.0,))
    assert evened["expand"] < 0.5 * layer_errors()["expand"]


def test_without_samples_convolutions_keep_float_activations():
    result = quantized(resnet())
    assert result.precisions["stem"] == result.precisions["last"] == "int8 weights"
    assert result.details["inputs"] == "made up"
    assert "made-up inputs, and its convolutions keep float" in result.journal.warnings[0]
    assert error(result.model, resnet(), images()) < 0.05


def test_a_large_bias_beside_tiny_weights_does_not_overflow():
    text = "g (float[N,4,8,8] x) => (float[N,8,8,8] y) { y = Conv(x, w, b) }"
    source = parse(text, w=normal(8, 4, 1, 1) * np.float32(1e-9), b=10 * normal(8))
    x = {"x": normal(8, 4, 8, 8)}
    result = quantized(source, x)
    assert result.precisions == {"y": "int8"}
    assert error(result.model, source, x) < 0.02


def test_for_tflite_everything_is_static_int8():
    result = quantized(resnet(), images(), to="tflite")
    assert set(result.precisions.values()) == {"int8"}
    nodes = result.model.graph.node
    makers = {name: node.op_type for node in nodes for name in node.output}
    for node in nodes:
        if not node.op_type.endswith("uantizeLinear"):
            assert {makers[name] for name in node.input} == {"DequantizeLinear"}
    assert onnx.TensorProto.UINT8 not in {x.data_type for x in result.model.graph.initializer}
    assert error(result.model, resnet(), images(seed=2)) < 0.05


@pytest.mark.parametrize(("kind", "most", "size"), [("int8", 0.02, 0.3), ("int4", 0.09, 0.22)])
def test_tables_are_gathered_as_integers(kind, most, size):
    result = quantized(embedder(), tokens(), kind, error_budget=0.5)
    assert result.precisions["words"] == f"{kind} weights"
    tables = {tensor.name for tensor in result.model.graph.initializer if tensor.dims[:1] == [500]}
    assert {node.op_type for node in result.model.graph.node if tables & {*node.input}} == {
        "Gather"
    }
    assert result.model.ByteSize() < size * embedder().ByteSize()
    assert error(result.model, embedder(), tokens(seed=2)) < most


def test_int4_makes_up_for_its_errors_where_inputs_go_together(tmp_path):
    def inputs(seed):
        return {"x": normal(64, 6, 16, seed=seed) @ normal(16, 128)}

    text = "g (float[N,6,128] x) => (float[N,6,256] y) { y = MatMul(x, w) }"
    source = parse(text, w=weight(128, 256))
    result = quantized(source, inputs(1), "int4", error_budget=0.5)
    assert kernels(result.model, tmp_path)["MatMulNBits"] == 1
    assert result.model.ByteSize() < 0.17 * source.ByteSize()
    assert error(result.model, source, inputs(2)) < 0.05  # plain rounding gives 0.09


def test_int4_convolutions_are_widened_as_the_model_loads(tmp_path):
    result = quantized(resnet(), images(), "int4", error_budget=0.5)
    assert result.precisions["last"] == "int4 weights"
    assert result.precisions["depthwise"] == "int8 weights"
    assert not kernels(result.model, tmp_path)["BitShift"]
    assert error(result.model, resnet(), images(seed=2)) < 0.15


LAYERS = {  # the nodes, the shape of `w`, and the kind of layer that they are
    "gemm": ("y = Gemm(x, w, b)", (64, 64), "matrix product"),
    "gemm_transposed": ("y = Gemm <transB = 1> (x, w, b)", (64, 64), "matrix product"),
    "gemm_scaled": ("y = Gemm <alpha = 2.0, beta = 0.5> (x, w, b)", (64, 64), "weight"),
    "gemm_residual": ("y = Gemm(x, w, x)", (64, 64), "weight"),
    "shared": ("a = MatMul(x, w) c = Add(b, a) y = MatMul(c, w)", (64, 64), "matrix product"),
    "tied": ("t = Transpose(w) a = MatMul(x, w) y = MatMul(a, t)", (64, 48), "weight"),
    "left": ("t = Transpose(x) y = MatMul(w, t)", (48, 64), "weight"),
    "batched": ("a = MatMul(x, w) y = Flatten(a)", (3, 64, 16), "weight"),
}


@pytest.mark.parametrize("dtype", ["float", "float16", "double"])
@pytest.mark.parametrize("layer", LAYERS)
def test_other_spellings_and_types(layer, dtype):
    nodes, shape, kind = LAYERS[layer]
    numpy_type = {"float": np.float32}.get(dtype, dtype)
    arrays = {"w": weight(*shape, depth=64).astype(numpy_type), "b": normal(64).astype(numpy_type)}
    source = parse(f"g ({dtype}[N,64] x) => ({dtype}[?,?] y) {{ {nodes} }}", **arrays)
    result = quantized(source, {"x": normal(32, 64)})
    assert [each["kind"] for each in result.details["layers"].values()] == [kind]
    assert [array.size for array in stored(result.model, "int8")] == [arrays["w"].size]
    assert 0 < error(result.model, source, {"x": normal(9, 64).astype(numpy_type)}) < 0.03


def test_recurrent_and_transposed_layers_get_int8_weights():
    source = parse(
        """g (float[N,32,5] x) => (float[?,1,?,16] y) {
            a = ConvTranspose(x, k) p = Add(a, positions) b = Transpose <perm = [2, 0, 1]> (p)
            y = LSTM <hidden_size = 16> (b, w, r) }""",
        k=weight(32, 160, 3, depth=96),
        positions=normal(160, 7),
        w=weight(1, 64, 160, depth=160),
        r=weight(1, 64, 16, depth=16),
    )
    result = quantized(source, {"x": normal(8, 32, 5)})
    expected = dict.fromkeys("kwr", "int8 weights") | {"positions": "float16 weights"}
    assert result.precisions == expected
    assert error(result.model, source, {"x": normal(3, 32, 5)}) < 0.03


def test_weights_that_are_stored_in_float16_and_cast():
    text = "g (float[N,64] x) => (float[N,32] y) { w = Cast <to = 1> (half) y = MatMul(x, w) }"
    source = parse(text, half=weight(64, 32).astype(np.float16))
    result = quantized(source, {"x": normal(8, 64)})
    assert result.precisions == {"y": "int8"}
    assert not stored(result.model, "float16")
    assert error(result.model, source, {"x": normal(3, 64)}) < 0.02
    assert not quantized(source, weights_exclude=("half",)).journal.changed


def test_zeros_stay_zeros():
    text = (
        "g (float[N,64] x) => (float[N,32] y, float[N,32] z) { y = MatMul(x, w) z = MatMul(x, v) }"
    )
    source = parse(text, w=weight(64, 32), v=np.zeros((64, 32), np.float32))
    for kind in ("int8", "int4"):
        result = quantized(source, {"x": normal(8, 64)}, kind, error_budget=0.5)
        outputs = run(result.model, {"x": normal(3, 64)})
        assert not outputs["z"].any()
        assert relative(outputs["y"], normal(3, 64) @ weight(64, 32)) < 0.2
