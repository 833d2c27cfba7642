import numpy as np
import pytest

from tests.support.nets import through_document
from tests.support.tinyengine_eval import conv2d, run
from tests.support.tinyengine_models import CONV, Builder, sample
from zooport.passes import PassSet
from zooport.passes.tinyengine import PASSES
from zooport_codecs.formats import read_net
from zooport_codecs.graph import COMPOSITE


@pytest.fixture
def b():
    """A layer, with `x` before it, `y` after it, and `g` as the gradient of `y`."""
    b = Builder()
    b.x, b.g = b.input("input", [1, 6, 2, 2]), b.input("label", [1, 40, 2, 2], "float32")
    b.y = b.forward(b.x)
    b.output(b.op("nn.mcutruncate", b.y, min=-128, max=127))
    return b


@pytest.fixture
def fuse(b, tmp_path):
    """Apply one rule, or all; check that the outputs stay the same; give the composites."""

    def fuse(name=None):
        net = read_net(b.write(tmp_path))
        rules = [rule for rule in PASSES.rules if name in (None, rule.name)]
        assert rules
        b.journal = PassSet(rules, PASSES.dialect).apply(net)
        graph = through_document(net).graph
        values = run(graph, [b.arrays[value.name] for value in graph.inputs])
        for output in graph.outputs:
            np.testing.assert_array_equal(values[output.name], b.arrays[output.name])
        return [node for node in graph.nodes if node.domain == COMPOSITE]

    return fuse


def recorded(node):
    return {key: item for key, item in node.attrs.items() if key != "body"}


def names(values):
    return [value.name for value in values]


def reasons(b):
    return " ".join(reason for _, reason in b.journal.declined)


def test_all_rules_together_nest(tmp_path):
    net = read_net(sample().write(tmp_path))
    PASSES.apply(net)
    assert [node.op for node in net.graph.nodes if node.domain == COMPOSITE] == [
        *("masked_conv2d", "apply_mask", "weight_gradient", "cast_conv2d_transpose")
    ]
    assert [graph.name for graph in net.walk()][3:7] == [
        *("weight_gradient", "tiled_conv2d", "cast_conv2d", "norm")
    ]
    assert not PASSES.apply(net).changed


@pytest.mark.parametrize("name", ["fuse_float_mask", "fuse_int_mask"])
@pytest.mark.parametrize("above", ["greater", "greater_equal"])
@pytest.mark.parametrize("below", ["less", "less_equal"])
def test_a_mask_records_its_bounds(name, above, below, b, fuse):
    y = b.arrays[b.y]
    low, high = np.sort(y.ravel())[[20, -20]].tolist()
    mask = b.mask(b.cast(b.y) if "float" in name else b.y, low, high, above, below)
    b.output(b.where(mask, b.g))
    [node] = fuse(name)
    assert (node.op, names(node.outputs)) == ("masked_conv2d", [b.y, mask])
    a = node.attrs
    assert (a["min"], a["max"]) == (low, high)
    inside = (a["min"] - a["min_included"] < y) & (y < a["max"] + a["max_included"])
    assert np.array_equal(inside, b.arrays[mask])


@pytest.mark.parametrize(("high", "always"), [(127, True), (126, False)])
def test_the_mask_of_an_int8_add_may_be_always_true(high, always, b, fuse):
    b.output(b.where(b.mask(b.op("nn.mcuadd", b.x, b.x), high=high), b.x))
    [node] = fuse("fuse_int_mask")
    assert (node.op, node.attrs["always_true"]) == ("masked_add", always)


def _two_sources(b):
    other = b.forward(b.x, "v1")
    above = b.op("greater_equal", b.y, np.int32(-128))
    return b.op("multiply", above, b.op("less_equal", other, np.int32(127)))


def _swapped(b):
    above = b.op("greater_equal", np.int32(-128), b.y)
    return b.op("multiply", above, b.op("less_equal", b.y, np.int32(127)))


def _trainable_bound(b):
    above = b.op("greater_equal", b.y, "v0_zero_x")
    return b.op("multiply", above, b.op("less_equal", b.y, np.int32(127)))


def _shared_cast(b):
    wide = b.cast(b.y)
    b.output(b.op("abs", wide))
    return b.mask(wide)


def _narrow_cast(b):
    return b.mask(b.cast(b.y, "int8"))


def _no_producer(b):
    return b.mask(b.op("abs", b.y))


@pytest.mark.parametrize(
    "mask", [_two_sources, _swapped, _trainable_bound, _shared_cast, _narrow_cast, _no_producer]
)
def test_near_masks_stay(mask, b, fuse):
    b.output(b.where(mask(b), b.g))
    assert [node.op for node in fuse()] == ["apply_mask"]


def test_a_mask_must_be_a_condition(b, fuse):
    b.output(b.where(b.g, b.mask(b.y)))
    assert fuse("fuse_int_mask") == []
    assert "not the condition" in reasons(b)


def test_only_a_where_over_zeros_applies_a_mask(b, fuse):
    mask, zeros = b.mask(b.y), b.op("zeros", shape=[1, 40, 2, 2], dtype="float32")
    b.output(b.op("where", mask, zeros, b.g))
    b.output(b.where(mask, b.param("one", np.ones(1, "f4"))))
    b.output(b.where(mask, b.g))
    [node] = fuse("fuse_where_zeros")
    assert names(node.inputs) == [mask, b.g]


def test_a_transposed_conv_reads_int8_weights(b, fuse):
    shared = b.output(b.cast("v0_weight"))
    for weight in b.cast("v0_weight"), shared, b.cast("v0_weight", "int32"):
        b.output(b.op("nn.conv2d_transpose", b.g, weight, **CONV, groups=1))
    [node] = fuse("fuse_cast_into_transposed_conv")
    assert names(node.inputs) == ["v0_weight", b.g]


def test_a_conv_reads_int8_activations(b, fuse):
    kernels = b.op("reshape", b.g, newshape=[-1, 1, 2, 2])
    reshaped = b.op("reshape", b.cast(b.x), newshape=[1, 1, 6, 4])
    b.output(b.op("nn.conv2d", reshaped, kernels, **CONV, groups=1))
    b.output(b.gradient_conv(b.output(b.cast(b.x)), b.g))
    result = b.output(b.gradient_conv(b.cast(b.x), b.g))
    [node] = fuse("fuse_cast_into_conv")
    assert (node.inputs[0].name, node.output.name) == (b.x, result)
    assert "changes the shape" in reasons(b)


def test_a_conv_reads_a_range_of_channels(b, fuse):
    b.output(b.gradient_conv(b.channels(b.cast(b.x), 0, 1), b.g))
    b.output(
        b.gradient_conv(b.slice(b.cast(b.x), [0] * 4, [1, 3, 1, 2]), b.slice(b.g, [0] * 4, [1] * 4))
    )
    b.output(b.gradient_conv(b.channels(b.cast(b.x), 2, 5), b.g))
    [node] = fuse("fuse_cast_slice_into_conv")
    assert recorded(node) == {"channels": [2, 5]}
    x = b.arrays[b.x][:, slice(*node.attrs["channels"])]
    assert np.array_equal(conv2d(x, b.arrays[node.inputs[1].name], 3), b.arrays[node.output.name])
    assert reasons(b) == "the convolution is not grouped the slice cuts more than channels"


def test_a_conv_reads_a_gradient_without_tiling_it(b, fuse):
    x = b.cast(b.x)
    for reps, shape, shared in [
        ([6, 1, 1, 1], [-1, 1, 2, 2], None),
        ([1, 6, 1, 1], [-1, 1, 1, 2], None),
        ([1, 6, 1, 1], [-1, 1, 2, 2], "tile"),
        ([1, 6, 1, 1], [-1, 1, 2, 2], "reshape"),
        ([1, 6, 1, 1], [-1, 1, 2, 2], None),
    ]:
        chain = {"tile": b.op("tile", b.g, reps=reps)}
        chain["reshape"] = b.op("reshape", chain["tile"], newshape=shape)
        result = b.output(b.op("nn.conv2d", x, chain["reshape"], **CONV, groups=6))
        if shared:
            b.output(b.op("abs", chain[shared]))
    [node] = fuse("fuse_tile_into_conv")
    assert (recorded(node), node.output.name) == ({"repeats": 6}, result)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("norm", {}), ("norm_multiply", {}), ("norm_multiply", {"via": "float32"})],
)
def test_a_norm_becomes_one_step(kind, options, b, fuse):
    result = b.output(getattr(b, kind)(b.g, **options))
    [node] = fuse(f"fuse_{kind}")
    assert (node.op, recorded(node)) == (kind, {"axis": 1, "limit": 127})
    t = b.arrays[b.g]
    exact = t * node.attrs["limit"] / np.abs(t).max(node.attrs["axis"], keepdims=True)
    assert np.abs(b.arrays[result] - exact).max() <= 1


@pytest.mark.parametrize("kind", ["norm", "norm_multiply"])
@pytest.mark.parametrize(
    "change", [{"limit": 128}, {"axis": 2}, {"dtype": "int32"}, {"peak_of": "out_nn.mcuconv2d@0"}]
)
def test_near_norms_stay(kind, change, b, fuse):
    b.output(getattr(b, kind)(b.g, **change))
    assert fuse() == []


def test_a_norm_through_a_lossy_cast_stays(b, fuse):
    b.output(b.norm_multiply(b.g, via="int8"))
    assert fuse() == []


TAILS = {
    "bare": lambda b, t: t,
    "norm": Builder.norm,
    "norm_multiply": Builder.norm_multiply,
    "crop": lambda b, t: b.slice(t, [0] * 4, [40, 6, 1, 1]),
    "norm and crop": lambda b, t: b.slice(b.norm(t), [0] * 4, [40, 6, 1, 1]),
}


@pytest.mark.parametrize("name", ["fuse_weight_gradient", None])
@pytest.mark.parametrize("tail", TAILS.values(), ids=TAILS)
def test_a_weight_gradient_takes_in_its_tail(tail, name, b, fuse):
    result = b.output(tail(b, b.weight_gradient(b.cast(b.x), b.g)), "0_weight")
    [node] = fuse(name)
    assert (node.op, node.output.name) == ("weight_gradient", result)
    assert node.attrs["parameter"] == "v0_weight"


@pytest.mark.parametrize("name", ["fuse_weight_gradient", None])
@pytest.mark.parametrize(("outputs", "inputs"), [([0, 40], [0, 2]), ([3, 10], [2, 5])])
def test_a_weight_gradient_records_its_channels_and_scale(outputs, inputs, name, b, fuse):
    x, g = b.channels(b.cast(b.x), *inputs), b.channels(b.g, *outputs)
    result = b.output(b.weight_gradient(x, g), "v0_weight")
    [node] = fuse(name)
    assert (node.attrs["output_channels"], node.attrs["input_channels"]) == (outputs, inputs)
    whole = np.einsum("nohw,nihw->oi", b.arrays[b.g], b.arrays[b.x])
    assert np.array_equal(b.arrays[result][..., 0, 0], whole[slice(*outputs), slice(*inputs)])
    factors = [((c + 1) / 4096 * 0.5 / 0.25) ** 2 for c in range(*outputs)]
    assert node.attrs["scale"].numpy().tolist() == factors


def test_a_depthwise_gradient_covers_output_channels(b, fuse):
    y = b.cast(b.forward(b.x, "v1", channels=6, groups=6))
    x, g = b.channels(b.cast(b.x), 1, 4), b.channels(y, 1, 4)
    b.output(b.weight_gradient(x, g, depthwise=True), "v1_weight")
    del b.scales["v1_x_scale"]
    [node] = fuse()
    channels = {"output_channels": [1, 4], "input_channels": [0, 1]}
    assert recorded(node) == {"parameter": "v1_weight", **channels, "scale": None}


@pytest.mark.parametrize(
    ("options", "tail", "info", "reason"),
    [
        ({"axis": 3}, TAILS["bare"], "v0_weight", "not over the batch"),
        ({"axes": [0, 1, 2, 3]}, TAILS["bare"], "v0_weight", "does not give OIHW"),
        ({}, TAILS["bare"], "v9_weight", "names no parameter"),
        ({}, TAILS["bare"], "v0_bias", "another kernel size"),
        ({}, lambda b, t: b.norm(t, axis=0), "v0_weight", "not along axis 1"),
        ({}, lambda b, t: b.slice(t, [1, 0, 0, 0], [9, 6, 1, 1]), "v0_weight", "crop shifts"),
        ({}, lambda b, t: b.op("negative", t), "v0_weight", ""),
    ],
)
def test_near_weight_gradients_stay(options, tail, info, reason, b, fuse):
    b.output(tail(b, b.weight_gradient(b.cast(b.x), b.g, **options)), info)
    assert fuse("fuse_weight_gradient") == []
    assert reason in reasons(b)
