"""Each rule fires, ignores its near misses, and leaves what the interpreter computes alone."""

import itertools

import numpy as np
import pytest

from tests.support.nets import through_document
from tests.support.tflite_models import Builder, quant, run, tfl, unpack, weights, write_sample
from zooport.passes.tflite import PASSES
from zooport.passes.tflite.rules import _is_same_padding
from zooport_codecs.formats import read_net, write_net

SAME, VALID = tfl.Padding.SAME, tfl.Padding.VALID
RELU = tfl.ActivationFunctionType.RELU


@pytest.fixture
def b():
    return Builder()


@pytest.fixture
def optimise(b, tmp_path):
    def optimise(*outputs, feed=None, atol=0.0):
        """The rules that fired. With a `feed`, the results are compared too."""
        path = b.save(tmp_path / "before.tflite", *outputs)
        journal = PASSES.apply(net := read_net(path))
        (out,) = write_net(through_document(net), tmp_path / "after.tflite")
        if feed is not None:
            for want, got in zip(run(path, feed), run(out, feed), strict=True):
                assert np.unique(want).size > 1
                np.testing.assert_allclose(got, want, rtol=0, atol=atol, strict=True)
        optimise.model, optimise.journal = unpack(out), journal
        return dict(journal.rules)

    return optimise


def codes(*shape):
    return np.random.default_rng(1).integers(-128, 128, shape, np.int8)


def conv(b, x, shape, kernel=3, padding=SAME, stride=1, dilation=1, depthwise=False, act=0):
    channels, steps = shape[-1], (padding, stride, stride)
    bias = b.const(weights(channels, seed=3))
    if depthwise:
        options = tfl.DepthwiseConv2DOptionsT(*steps, channels // 2, act, dilation, dilation)
        w = b.const(weights(1, kernel, kernel, channels))
        return b.op("DEPTHWISE_CONV_2D", [x, w, bias], shape, options)
    w = b.const(weights(channels, kernel, kernel, 2))
    return b.op("CONV_2D", [x, w, bias], shape, tfl.Conv2DOptionsT(*steps, act, dilation, dilation))


def quantised_conv(b, x, shape, padding=SAME):
    w = b.const(codes(4, 3, 3, 2), quantization=quant([0.01] * 4))
    bias = b.const(np.int32([5, -70, 0, 900]), quantization=quant([0.001] * 4))
    options = tfl.Conv2DOptionsT(padding, 1, 1)
    return b.op("CONV_2D", [x, w, bias], shape, options, "int8", quantization=quant(0.11, -20))


def padded(b, x, shape, rows, columns=None, channels=(0, 0), **fields):
    pads = b.const(np.int32([(0, 0), rows, columns or rows, channels]))
    return b.op("PAD", [x, pads], shape, **fields)


def reshape(b, x, shape, **fields):
    return b.op("RESHAPE", [x, b.const(np.int32(shape))], shape, **fields)


def test_the_sample_has_something_to_fuse(tmp_path):
    assert PASSES.apply(read_net(write_sample(tmp_path))).rules == {"fuse_activation": 1}


IMAGE = [1, 6, 6, 2]
PRODUCERS = {
    "conv": lambda b, x: conv(b, x, IMAGE),
    "depthwise": lambda b, x: conv(b, x, IMAGE, depthwise=True),
    **{
        op: lambda b, x, op=op: b.op(op, [x], IMAGE, tfl.Pool2DOptionsT(SAME, 1, 1, 2, 2))
        for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
    },
    **{  # without a table of options
        op: lambda b, x, op=op: b.op(op, [x, b.const(weights(2) + 1)], IMAGE)
        for op in ("ADD", "SUB", "MUL", "DIV")
    },
}


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_activation_fuses(b, optimise, producer, activation):
    y = b.op(activation, [PRODUCERS[producer](b, b.input(IMAGE))], IMAGE, name="y")
    assert optimise(y, feed=weights(*IMAGE) * 40) == {"fuse_activation": 1}
    graph = optimise.model.subgraphs[0]
    assert len(graph.operators) == 1 and graph.tensors[graph.outputs[0]].name == b"y"


@pytest.mark.parametrize(("scale", "fired"), [(0.11, {"fuse_activation": 1}), (0.05, {})])
def test_a_quantised_activation_fuses_unless_it_requantises(b, optimise, scale, fired):
    y = quantised_conv(b, b.input(IMAGE, "int8", quantization=quant(0.1, 7)), [1, 6, 6, 4])
    y = b.op("RELU6", [y], [1, 6, 6, 4], None, "int8", quantization=quant(scale, -20))
    assert optimise(y, feed=codes(*IMAGE)) == fired


@pytest.mark.parametrize(
    ("activation", "dtype", "scale", "zero_point", "fires"),
    [
        ("RELU6", "int8", 0.8, -9, False),
        ("RELU6", "int8", 0.79, -9, True),
        ("RELU", "int8", 0.8, -9, True),
        ("RELU_N1_TO_1", "uint8", 0.08, 100, False),
        ("RELU_N1_TO_1", "uint8", 0.079, 100, True),
    ],
)
def test_a_bound_between_two_steps_stays(b, optimise, activation, dtype, scale, zero_point, fires):
    y = b.input(IMAGE, dtype, quantization=quant(scale, zero_point))
    for op, operands in (("ADD", 2), (activation, 1)):
        y = b.op(op, [y] * operands, IMAGE, None, dtype, quantization=quant(scale, zero_point))
    assert bool(optimise(y, feed=codes(*IMAGE).view(dtype))) == fires


def test_an_activation_stays_after_another_or_after_an_output(b, optimise):
    x = b.input(IMAGE)
    shown = conv(b, x, IMAGE)
    results = [b.op("RELU6", [y], IMAGE) for y in (shown, conv(b, x, IMAGE, act=RELU))]
    assert optimise(shown, *results) == {}


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize(
    ("size", "kernel", "stride", "dilation", "pads", "fires"),
    [
        (6, 3, 1, 1, (1, 1), True),
        (-1, 3, 1, 2, (2, 2), True),
        (6, 3, 2, 1, (0, 1), True),
        (7, 3, 2, 1, (1, 1), True),
        (6, 2, 1, 1, (0, 1), True),
        (6, 3, 2, 1, (1, 1), False),
        (-1, 3, 2, 1, (0, 1), False),
        (6, 3, 1, 1, (1, 2), False),
        (6, 2, 1, 1, (1, 0), False),
    ],
)
def test_padding(b, optimise, size, kernel, stride, dilation, pads, fires, depthwise):
    x = padded(b, b.input([1, size, size, 2]), [1, -1, -1, 2], pads)
    y = conv(b, x, [1, -1, -1, 4], kernel, VALID, stride, dilation, depthwise)
    feed = weights(1, *[9 if size < 0 else size] * 2, 2)
    assert optimise(y, feed=feed, atol=1e-6) == ({"fuse_same_padding": 1} if fires else {})


def test_padding_is_same_exactly_when_the_windows_are():
    def windows(size, window, stride, before, after):
        return list(range(-before, size + after - window + 1, stride))

    for size, window, stride, *pads in itertools.product(*[range(1, 6)] * 3, *[range(5)] * 2):
        total = max(window - (size % stride or stride), 0)
        same = windows(size, window, stride, total // 2, total - total // 2)
        expected = windows(size, window, stride, *pads) == same
        assert _is_same_padding(size, window, stride, 1, *pads) == expected


def test_quantised_padding_gives_identical_results(b, optimise):
    x = b.input(IMAGE, "int8", quantization=quant(0.1, 7))
    x = padded(b, x, [1, 8, 8, 2], (1, 1), dtype="int8", quantization=quant(0.1, 7))
    y = quantised_conv(b, x, [1, 6, 6, 4], VALID)
    assert optimise(y, feed=codes(*IMAGE)) == {"fuse_same_padding": 1}


def test_padding_of_channels_or_before_a_same_convolution_stays(b, optimise):
    x = b.input([1, 6, 6, 1])
    wider = conv(b, padded(b, x, [1, 8, 8, 2], (1, 1), channels=(0, 1)), IMAGE, padding=VALID)
    twice = conv(b, padded(b, b.input(IMAGE), [1, 8, 8, 2], (1, 1)), [1, 8, 8, 2])
    assert optimise(wider, twice) == {}


LAYERS = {
    "conv": (IMAGE, lambda b, x: conv(b, x, [1, 6, 6, 4])),
    "depthwise": (IMAGE, lambda b, x: conv(b, x, [1, 6, 6, 4], depthwise=True)),
    "dense": ([4, 4], lambda b, x: b.dense(x, [4, 4])),
    "no bias": ([4, 4], lambda b, x: b.dense(x, [4, 4], bias=False)),
}


@pytest.mark.parametrize("shape", [(), (4,), (1, 4)])
@pytest.mark.parametrize("layer", LAYERS)
def test_scale_and_shift_fold(b, optimise, layer, shape):
    size, make = LAYERS[layer]
    y = make(b, b.input(size))
    out = b.graph.tensors[y].shape
    y = b.op("MUL", [b.const(weights(*shape, seed=5) * 9), y], out, tfl.MulOptionsT())
    y = b.op("ADD", [y, b.const(weights(*shape, seed=6))], out, tfl.AddOptionsT(RELU))
    assert optimise(y, feed=weights(*size) * 9, atol=1e-5) == {"fold_scale": 1, "fold_bias": 1}
    assert len(optimise.model.subgraphs[0].tensors) == 4
    assert sum(buffer.data is not None for buffer in optimise.model.buffers) == 2


@pytest.mark.parametrize("op", ["MUL", "ADD"])
@pytest.mark.parametrize(
    ("constant", "activation"),
    [(weights(4, 1), 0), (weights(1, 1, 4), 0), (np.float32(np.inf), 0), (weights(4), RELU)],
    ids=["per row", "adds an axis", "infinite", "activated"],
)
def test_other_constants_do_not_fold(b, optimise, op, constant, activation):
    y = b.dense(b.input([4, 4]), [4, 4], activation=activation)
    assert optimise(b.op(op, [y, b.const(constant)], [4, 4])) == {}


@pytest.mark.parametrize("change", [{"isVariable": True}, {"type": tfl.TensorType.INT8}])
def test_only_constant_float_weights_are_scaled(b, optimise, change):
    y = b.dense(b.input([4, 4]), [4, 4])
    vars(b.graph.tensors[1]).update(change)
    assert optimise(b.op("MUL", [y, b.const(weights(4))], [4, 4])) == {}


@pytest.mark.parametrize(
    ("op", "weight", "bias", "constant"),
    [
        ("MUL", 1e20, 0, 1e20),
        ("MUL", 1e-25, 0, 1e-25),
        ("MUL", 1, 1e30, 1e30),
        ("ADD", 1, 3e38, 3e38),
    ],
    ids=["large weights", "small weights", "scaled bias", "shifted bias"],
)
def test_nothing_is_folded_out_of_range(b, optimise, op, weight, bias, constant):
    stored = [b.const(np.full(shape, x, np.float32)) for shape, x in (((4, 4), weight), (4, bias))]
    y = b.op("FULLY_CONNECTED", [b.input([1, 4]), *stored], [1, 4], tfl.FullyConnectedOptionsT())
    assert optimise(b.op(op, [y, b.const(np.float32([constant]))], [1, 4])) == {}
    [(_, reason)] = optimise.journal.declined
    assert reason.startswith("the new weights would")


def test_scaling_leaves_a_buffer_that_another_subgraph_shares(b, optimise):
    y = b.op("MUL", [b.dense(b.input([4, 4]), [4, 4]), b.const(weights(4))], [4, 4])
    b.graph.outputs = [y]
    for name in ("second", "third"):
        b.subgraph(name)
        b.graph.outputs = [b.tensor([4, 4], buffer=1)]
    assert optimise(feed=weights(4, 4), atol=1e-6) == {"fold_scale": 1}
    (number,) = {graph.tensors[0].buffer for graph in optimise.model.subgraphs[1:]}
    assert optimise.model.buffers[number].data.tobytes() == weights(4, 4).tobytes()


def test_a_chain_of_reshapes_becomes_one(b, optimise):
    y = b.input([2, 6])
    for shape in ([12], [3, 4], [-1, 2, 2]):
        y = reshape(b, y, shape)
    assert optimise(y, feed=weights(2, 6)) == {"merge_reshapes": 2}
    assert len(optimise.model.subgraphs[0].operators) == 1


def test_reshapes_that_cancel_go(b, optimise):
    y = reshape(b, reshape(b, b.op("TANH", [b.input([-1, 6])], [-1, 6]), [-1]), [-1, 6], name="y")
    assert optimise(y, feed=weights(5, 6)) == {"merge_reshapes": 1, "remove_identity": 1}
    assert [tensor.name for tensor in optimise.model.subgraphs[0].tensors] == [b"t0", b"y"]


def test_reshapes_that_matter_stay(b, optimise):
    fixed = b.op("NEG", [reshape(b, b.input([-1, -1]), [1, -1])], [1, -1])
    x = b.input([4], "int8", quantization=quant(1))
    x = reshape(b, x, [4], dtype="int8", quantization=quant(2))
    assert optimise(fixed, reshape(b, x, [2, 2], dtype="int8", quantization=quant(2))) == {}


def test_dead_code_goes_and_every_index_follows(b, optimise):
    b.op("NEG", [b.const(weights(2))], [2])
    x = b.input([1, 32], name="x")
    scales = b.const(np.float16([[1]]), name="scales")
    blocks = tfl.QuantizationParametersT(detailsType=2)
    blocks.details = tfl.BlockwiseQuantizationT(scales, -1, 32)
    w = b.tensor([1, 32], "int4", buffer=b.buffer(bytes(16)), quantization=blocks)
    y, scratch = b.tensor([1, 1], name="y"), b.tensor([0], name="scratch")
    b.operator("FULLY_CONNECTED", [x, w, -1], [y], intermediates=[scratch])
    b.signature("s", {"in": x}, {"out": y, "tap": b.op("ABS", [x], [1, 32], name="tap")})
    assert optimise(y) == {"dead_code": 2}
    (graph,), (signature,) = optimise.model.subgraphs, optimise.model.signatureDefs
    layer = graph.operators[0]
    details = graph.tensors[layer.inputs[1]].quantization.details
    ends = [end.tensorIndex for end in signature.inputs + signature.outputs]
    names = [graph.tensors[i].name.decode() for i in (details.scales, *layer.intermediates, *ends)]
    assert (names, details.zeroPoints) == (["scales", "scratch", "x", "y", "tap"], -1)


def test_operators_with_effects_stay_in_order(b, optimise):
    x, state = b.input([2]), b.tensor([2], isVariable=True)
    early = b.op("ADD", [x, state], [2])
    b.op("RNN", [x, state], [2])
    b.operator("CALL_ONCE", [], [])
    b.operator("ASSIGN_VARIABLE", [b.op("VAR_HANDLE", [], [], dtype="resource"), x], [])
    b.op("WHILE", [x], [2])
    b.operator("RELU", [b.op("MUL", [x, x], [2])], [])
    b.operator("CUSTOM", [x], [b.tensor([2])], custom="Log")
    assert optimise(b.op("RELU", [early], [2])) == {}


def test_no_pass_runs_under_a_memory_plan(b, optimise):
    b.metadata("OfflineMemoryAllocation", bytes(16))
    assert optimise(b.op("RELU", [b.dense(b.input([1, 4]), [1, 4])], [1, 4])) == {}
    assert "OfflineMemoryAllocation names tensors" in optimise.journal.warnings[0]


def test_no_pass_runs_where_tensors_are_overwritten(b, optimise):
    y = b.dense(x := b.input([1, 4]), [1, 4])
    b.operator("NEG", [x], [x])
    assert optimise(b.op("RELU", [y], [1, 4])) == {}
    assert "overwrites" in optimise.journal.warnings[0]


@pytest.mark.parametrize("activation", ["RELU", "RELU6"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_quantised_activations_give_identical_results(b, optimise, op, dtype, activation):
    limits, shape = np.iinfo(dtype), [1, 32, 32, 4]
    coding = {"int8": (0.07, -9), "uint8": (0.08, 101), "int16": (0.0003, 0)}[dtype]
    fields = {"dtype": dtype, "quantization": quant(*coding)}
    feed, other = np.random.default_rng(2).integers(limits.min, limits.max, (2, *shape), dtype)
    x = b.input(shape, **fields)
    if "POOL" in op:
        y = b.op(op, [x], shape, tfl.Pool2DOptionsT(SAME, 1, 1, 2, 2), **fields)
    else:
        options = getattr(tfl, f"{op.title()}OptionsT")()
        options.potScaleInt16 = False
        y = b.op(op, [x, b.const(other, quantization=quant(*coding))], shape, options, **fields)
    fired = optimise(b.op(activation, [y], shape, **fields), feed=feed)
    assert fired == {"fuse_activation": 1}
