"""Each step against ONNX Runtime, and each refusal by its reason."""

# ruff: noqa: E501 (a case to a line)

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support.onnx_migration import (
    assert_migrates,
    assert_migrates_at_every_size,
    feeds_for,
    migrated,
)
from tests.support.onnx_models import assert_same_outputs, parse, run
from zooport_codecs.errors import ModelError

X = "float[N,4,H,W] x"
Y = "float[?,?,?,?] y"


def model(opset, body, inputs=X, outputs=Y, constants=""):
    constants = f"<{constants}>" if constants else ""
    return parse(f"g ({inputs}) => ({outputs}) {constants} {{ {body} }}", opset, ir_version=8)


def resize(mode, scales):
    body = f'y = Resize<mode="{mode}">(x, s)'
    return model(10, body, "float[1,1,7,7] x", constants=f"float[4] s = {{1, 1, {scales}}}")


THERE_AND_BACK = {
    "softmax": (model(7, "y = Softmax(x)"), 21),
    "log_softmax_before_allowzero": (model(11, "y = LogSoftmax<axis=2>(x)"), 13),
    "hardmax": (model(11, "y = Hardmax<axis=-3>(x)"), 13),
    "axes": (model(7, "a = ReduceSum<axes=[1]>(x) b = Squeeze<axes=[1]>(a) c = Unsqueeze<axes=[0]>(b) y = ReduceMax<axes=[2]>(c)"), 21),
    "reduce_all": (model(7, "y = ReduceMean(x)"), 18),
    "split": (model(7, "a, b = Split<axis=1>(x) c, d = Split<axis=1, split=[1,3]>(x) y = Concat<axis=1>(b, d, a, c)"), 18),
    "slice": (model(7, "y = Slice<starts=[1], ends=[-1], axes=[2]>(x)"), 21),
    "top_k": (model(7, "y, i = TopK<k=2, axis=1>(x)"), 21),
    "clip": (model(7, "a = Clip<min=-0.3>(x) y = Clip<max=0.1>(a)"), 21),
    "pad": (model(7, "y = Pad<pads=[0,0,1,2,0,1,0,1], value=1.5>(x)"), 21),
    "dropout": (model(7, "y, mask = Dropout<ratio=0.2>(x)"), 21),
    "batch_norm": (model(7, "y = BatchNormalization<spatial=1>(x, v, v, v, v)", constants="float[4] v = {1,2,3,4}"), 21),
    "upsample_nearest": (model(7, "y = Upsample<scales=[1.0,1.0,1.7,2.5]>(x)"), 21),
    "upsample_linear": (model(7, 'y = Upsample<mode="linear", scales=[1.0,1.0,2.0,2.0]>(x)'), 19),
    "upsample_to_10": (model(7, "y = Upsample<scales=[1.0,1.0,1.7,2.5]>(x)"), 10),
    "resize_enlarges": (resize("nearest", "1.7, 2.5"), 19),
    "resize_shrinks": (resize("nearest", "0.6, 0.8"), 19),
    "resize_linear": (resize("linear", "0.6, 1.8"), 19),
    "scatter": (model(9, "y = Scatter<axis=1>(x, i, u)", constants="int64[1,1,1,2] i = {3,1}, float[1,1,1,2] u = {7,8}"), 18),
    "roi_align": (model(10, "y = RoiAlign<output_height=2, output_width=2>(x, r, b)", constants="float[1,4] r = {0.5,0.5,3,3}, int64[1] b = {1}"), 16),
    "grid_sample": (model(16, 'y = GridSample<mode="bicubic">(x, g)', f"{X}, float[N,2,2,2] g"), 20),
    "dft": (model(17, "y = DFT(x)", "float[2,4,8,1] x"), 20),
    "pool_ceil": (model(12, "y = MaxPool<ceil_mode=1, kernel_shape=[3,3], strides=[2,2]>(x)"), 22),
    "attention_with_whole_mask": (model(23, "y = Attention(x, x, x, m)", "float[1,2,3,4] x, float[3,3] m"), 24),
}  # fmt: skip

ONE_WAY = {
    "batch_norm_per_activation": (model(7, "y = BatchNormalization<spatial=0, epsilon=0.5>(x, a, b, a, v)", "float[N,2,1,2] x", constants="float[2,1,2] a = {1,-2,3,4}, float[2,1,2] b = {5,6,7,8}, float[2,1,2] v = {1,2,0,4}"), 13),
    "output_dtype": (model(21, "q = QuantizeLinear<output_dtype=3>(x, s) y = Cast<to=1>(q)", constants="float s = {0.1}"), 10),
    "output_dtype_by_axis": (model(21, "q = QuantizeLinear<output_dtype=3>(x, s) y = Cast<to=1>(q)", constants="float[4] s = {0.1, 0.2, 0.3, 0.4}"), 13),
    "output_dtype_of_the_zero_point": (model(21, "q = QuantizeLinear<output_dtype=3>(x, s, z) y = Cast<to=1>(q)", constants="float s = {0.1}, int8 z = {3}"), 19),
    "resize_both_ways": (resize("nearest", "0.6, 2.5"), 19),
    "softmax_of_nothing": (model(11, "y = Softmax<axis=2>(x)", "float[2,0,3,4] x"), 21),
    "softmax_over_all_axes": (model(11, "y = Softmax<axis=0>(x)", "float[N,2,3,4] x"), 13),
    "softmax_of_a_batch": (model(11, "y = Softmax<axis=2>(x)", "float[N,2,3,4] x"), 13),
    "keras_upsampling_to_upsample": (model(11, 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, e, s)', constants="float[0] e = {}, float[4] s = {1,1,2,3}"), 9),
    "keras_upsampling": (model(11, 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, e, s)', constants="float[0] e = {}, float[4] s = {1,1,2,1.5}"), 21),
    "keras_resizing": (model(11, 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, e, s)', constants="float[0] e = {}, float[4] s = {1,1,1.7,1.2}"), 21),
    "whole_scales_to_upsample": (model(13, 'y = Resize(x, "", s)', constants="float[4] s = {1,1,2,3}"), 9),
    "clip_half": (model(10, "y = Clip<min=-0.5, max=1e30>(x)", "float16[5] x", "float16[5] y"), 21),
    "scan": (
        model(
            8,
            """s, y = Scan<num_scan_inputs=1, directions=[1], body=b (float[2] a, float[2] e)
                => (float[2] o, float[2] p) { o = Add(a, e) p = Identity(o) }>("", z, x)""",
            "float[3,2] z, float[3,5,2] x",
            "float[3,2] s, float[3,5,2] y",
        ),
        21,
    ),
    "softmax_middle_axis": (model(13, "y = Softmax<axis=-3>(x)"), 7),
    "negative_axes": (model(13, "a = Concat<axis=-1>(x, x) b = ReduceMax<axes=[-2], keepdims=0>(a) y = Unsqueeze(b, m)", constants="int64[1] m = {-1}"), 7),
    "negative_indices": (model(13, "y = Gather<axis=-2>(x, i)", f"{X}, int32[9] i"), 7),
    "constant_negative_indices": (model(13, "y = Gather<axis=1>(x, i)", constants="int64[2] i = {-1, 0}"), 10),
    "uneven_split": (model(18, "a, b, y = Split<axis=3, num_outputs=3>(x)"), 13),
    "uneven_split_of_known_size": (model(18, "a, y = Split<axis=3, num_outputs=2>(x)", "float[1,1,1,5] x"), 7),
    "no_reduction": (model(18, "y = ReduceMean<noop_with_empty_axes=1>(x)"), 17),
    "pad_axes": (model(18, 'y = Pad(x, p, "", a)', constants="int64[4] p = {1,2,3,4}, int64[2] a = {-1,1}"), 7),
    "computed_operand": (model(13, "a = Neg(m) y = ReduceSum(x, a)", constants="int64[1] m = {-2}"), 11),
    "shape_slice": (model(15, "y = Shape<start=1, end=-1>(x)", outputs="int64[2] y"), 7),
    "literals": (model(13, "s = Constant<value_ints=[0,2,2,-1]>() y = Reshape(x, s)"), 7),
    "gemm_without_addend": (model(13, "y = Gemm(x, x)", "float[3,3] x", "float[3,3] y"), 7),
    "integer_extremes": (model(13, "c = Max(a, b) d = Neg(b) y = Min(c, d)", "int64[9] a, int64[9,1] b", "int64[9,9] y"), 9),
    "crossed_clip": (model(13, "y = Clip(x, a, b)", constants="float a = {2}, float b = {1}"), 7),
    "layer_norm": (model(17, "y = LayerNormalization(x, s)", f"{X}, float[W] s"), 11),
    "gelu": (model(20, 'y = Gelu<approximate="tanh">(x)'), 9),
    "rms_norm": (model(23, "y = RMSNormalization<axis=-2>(x, s)", f"{X}, float[H,W] s"), 13),
    "attention": (model(23, "y = Attention<is_causal=1>(x, x, x)"), 17),
    "group_norm": (model(21, "y = GroupNormalization<num_groups=2>(x, s, s)", f"{X}, float[4] s"), 18),
}  # fmt: skip

REFUSED = [
    (model(7, "y, a, b, c, d = BatchNormalization<spatial=0>(x, x, x, x, x)"), 9, "spatial=0"),
    (model(21, "y = QuantizeLinear<output_dtype=5>(x, s)", outputs="int16[] y", constants="float s = {2}"), 19, "output_dtype"),
    (model(9, "y, a, b, c, d = BatchNormalization(x, x, x, x, x)"), 14, "training mode"),
    (model(7, "a, y = Dropout(x)"), 10, "mask is in use"),
    (model(12, "y, m = Dropout(x)", outputs="bool[] m"), 11, "mask is in use"),
    (model(15, "y = Bernoulli(x)"), 14, "no such operator"),
    (model(9, "y = Erf(x)", "int32[2] x", "int32[2] y"), 13, r"does not take tensor\(int32\)"),
    (model(11, 'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", mode="linear">(x, x, x)'), 13, "tf_half"),
    (model(19, "y = MaxPool<ceil_mode=1, kernel_shape=[1,1], strides=[2,2]>(x)", "float[1,1,2,2] x"), 22, "last window"),
    (model(21, "y = Cast<to=18>(x)"), 24, "infinities"),
    (model(13, "y = Invented(x)"), 14, "not a standard operator of opset 13"),
    (model(5, "y = Add<broadcast=1>(x, x)"), 13, "does not know what changed in 6"),
    (model(13, "y = ReduceSum(x, a)", f"{X}, int64[1] a"), 12, "'axes' is not a constant"),
    (model(13, "y = ReduceSum(x, a)", f"{X}, int64[1] a = {{1}}"), 12, "'axes' is not a constant"),
    (model(14, "y = Add(x, x)", "int8[2] x", "int8[2] y"), 13, r"does not take tensor\(int8\)"),
    (model(13, "y = Pow(x, p)", f"{X}, double p"), 11, "does not take both"),
    (model(14, "y = Trilu(x)"), 13, "has no such operator"),
    (model(12, "y = ArgMax<select_last_index=1>(x)", outputs="int64[] y"), 11, "no attribute 'select_last_index'"),
    (model(19, 'y = Pad<mode="wrap">(x, p)', f"{X}, int64[8] p"), 18, "no mode 'wrap'"),
    (model(18, 'y = ScatterND<reduction="max">(x, i, x)', f"{X}, int64[1,1] i"), 16, "no reduction 'max'"),
    (model(16, "y = RoiAlign(x, x, i)", f"{X}, int64[1] i"), 15, "'half_pixel' coordinates"),
    (model(13, "y = DequantizeLinear(q, s)", "int8[2,2] q, float[2] s"), 12, "one scale"),
    (model(8, "y = Sum(x, b)", f"{X}, float[1] b"), 7, "does not broadcast"),
    (model(11, "y = Clip(x, a, a)", "double[2] x", "double[2] y", "double a = {0.1}"), 10, "float32 cannot hold"),
    (model(28, "y = Mod(x, x)"), 27, "fmod=1"),
    (model(20, "y = Gelu(x)"), 8, "it needs Erf, which cannot go to opset 8"),
]  # fmt: skip


@pytest.mark.parametrize("name", THERE_AND_BACK)
def test_outputs_stay_on_the_way_up_and_down_again(name):
    source, target = THERE_AND_BACK[name]
    newer = assert_migrates(source, target)
    if "softmax" in name or name == "hardmax":  # a Reshape that may be empty needs CumSum
        assert_migrates(newer, 11)
        return
    assert_migrates(newer, source.opset_import[0].version)


@pytest.mark.parametrize("name", ONE_WAY)
def test_outputs_stay(name):
    assert_migrates(*ONE_WAY[name])


@pytest.mark.parametrize("name", [*THERE_AND_BACK, *ONE_WAY])
def test_outputs_stay_where_an_axis_is_empty_or_single(name):
    assert_migrates_at_every_size(*(THERE_AND_BACK | ONE_WAY)[name])


@pytest.mark.parametrize("shape", [[0, 5], [5, 0], [0, 3, 0], [2, 0, 0, 7], [-1, 4]])
def test_a_zero_in_a_shape_stays_a_zero(shape):
    source = model(14, "y = Reshape<allowzero=1>(x, s)", "float[N,M] x, int64[R] s", "float[?,?] y")
    feeds = {"x": np.zeros((4, 0), np.float32), "s": np.array(shape)}
    assert run(migrated(source, 11), feeds)["y"].shape == run(source, feeds)["y"].shape


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
def test_keras_upsampling_picks_the_same_pixels(rounding):
    node = f'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="{rounding}">'
    by_sizes = model(
        11, f"{node}(x, e, e, s)", "float[1,1,H,W] x, int64[4] s", constants="float[0] e = {}"
    )
    by_scales = model(
        11, f"{node}(x, e, s)", "float[1,1,H,W] x, float[4] s", constants="float[0] e = {}"
    )
    for side in (1, 2, 7, 10, 26):
        x = np.arange(side * 6, dtype=np.float32).reshape(1, 1, side, 6)
        for height, width in ((1, 6), (13, 9), (20, 3), (39, 4), (side, 15)):
            assert_migrates(by_sizes, 21, {"x": x, "s": np.array([1, 1, height, width])})
        for scales in ((2, 2), (3, 0.5), (1.5, 1.7)):
            assert_migrates(by_scales, 21, {"x": x, "s": np.float32([1, 1, *scales])})


@pytest.mark.parametrize(("source", "target", "reason"), REFUSED, ids=[r for *_, r in REFUSED])
def test_a_refusal_names_the_node_and_the_reason(source, target, reason):
    source.graph.node[0].name = "culprit"
    with pytest.raises(ModelError, match=f"node 'culprit' .*{reason}"):
        migrated(source, target)


@pytest.mark.parametrize("target", [13, 23])
@pytest.mark.parametrize(
    ("outputs", "annotations"), [(f"{Y}, float[1,4,2,2] a", ""), (Y, "float[1,4,2,2] a")]
)
def test_a_step_does_not_read_sizes_that_are_only_declared(outputs, annotations, target):
    source = model(11, "a = Relu(x) y = Softmax<axis=1>(a)", X, outputs, annotations)
    feeds = feeds_for(source)
    actual = run(migrated(source, target), feeds, optimise=True)
    assert_same_outputs(actual, run(source, feeds, optimise=True))


@pytest.mark.parametrize(
    ("node", "opset", "target"),
    [
        ("Softmax<axis=1>(r)", 13, 12),
        ("Concat<axis=-1>(r, r)", 11, 10),
        ("LayerNormalization<axis=1>(r, w)", 17, 13),
    ],
)
def test_a_step_takes_the_inferred_rank_over_a_declared_one(node, opset, target):
    body = f"s = Shape(x) r = Reshape(x, s) y = {node}"
    source = model(opset, body, "float[2,3,4] x, float[3,4] w", "float[?,?,?] y", "float[6,4] r")
    feeds = feeds_for(source)
    assert_same_outputs(run(migrated(source, target), feeds), run(source, feeds))


def test_a_wrong_declaration_that_a_newer_opset_would_expose_is_corrected():
    body = "s = Shape(x) r = Reshape(x, s) y = Relu(r)"
    source = model(13, body, "float[2,4] x", "float[8] y")
    onnx.checker.check_model(source, full_check=True)
    assert_migrates(source, 17)


def test_softmax_of_the_last_axis_stays_one_node():
    result = assert_migrates(model(11, "y = Softmax<axis=3>(x)"), 13)
    assert [node.op_type for node in result.graph.node] == ["Softmax"]


@pytest.mark.parametrize("channels", ["4", "C"])
def test_group_norm_repeats_the_scale_of_each_group(channels):
    body, x = "y = GroupNormalization<num_groups=2>(x, s, b)", f"float[2,{channels},3,3] x"
    source = model(18, body, x, constants="float[2] s = {2,3}, float[2] b = {5,7}")
    data = np.random.default_rng(0).normal(size=(2, 2, 18)).astype(np.float32)
    normal = (data - data.mean(2, keepdims=True)) / np.sqrt(data.var(2, keepdims=True) + 1e-5)
    expected = normal * [[2], [3]] + [[5], [7]]
    actual = run(migrated(source, 21), {"x": data.reshape(2, 4, 3, 3)})["y"]
    np.testing.assert_allclose(actual.reshape(2, 2, 18), expected, atol=1e-4)


def test_group_norm_keeps_a_scale_that_is_per_channel_already():
    body, x = "y = GroupNormalization<num_groups=2>(x, s, s)", "float[2,4,3,3] x"
    source, meant = (model(n, body, x, constants="float[4] s = {2,3,5,7}") for n in (18, 21))
    feeds = feeds_for(source)
    np.testing.assert_array_equal(run(migrated(source, 21), feeds)["y"], run(meant, feeds)["y"])


def test_the_runtimes_layer_norm_widens_its_input_to_the_type_of_its_scale():
    body, scale = "y = LayerNormalization(x, s)", "float[3] s = {2,3,5}"
    source = model(12, body, "float16[2,3] x", "float[2,3] y", constants=scale)
    feeds = {"x": np.float16([[1, 2, 4], [-3, 0, 9]])}
    actual = run(migrated(source, 23), feeds)["y"]
    np.testing.assert_allclose(actual, run(source, feeds)["y"], atol=1e-5, strict=True)


def test_a_mask_of_one_column_is_still_broadcast():
    source = model(23, "y = Attention(x, x, x, m)", "float[1,2,3,4] x, float[3,1] m")
    feeds = feeds_for(source)
    whole = {**feeds, "m": np.repeat(feeds["m"], 3, axis=1)}
    expected = run(model(23, "y = Attention(x, x, x, m)", "float[1,2,3,4] x, float[3,3] m"), whole)
    np.testing.assert_allclose(run(migrated(source, 24), feeds)["y"], expected["y"], atol=1e-5)


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="this onnx has no opset 29")
def test_the_hamming_window_keeps_its_coefficients_either_way():
    for start, target in ((17, 29), (29, 17)):
        source = model(start, "y = HammingWindow(n)", "int64 n", "float[?] y")
        alpha = 25 / 46 if start == 17 else 0.54
        expected = alpha - (1 - alpha) * np.cos(2 * np.pi * np.arange(8) / 8)
        [actual] = ReferenceEvaluator(migrated(source, target)).run(None, {"n": np.array(8)})
        np.testing.assert_allclose(actual, expected, atol=1e-5)
