"""A fault in each kind of operator must be caught, in float nets and in quantised ones."""

import numpy as np
import pytest

from tests.support.tflite_models import Builder, quant, tfl, weights
from zooport.verify.reasons import Reason
from zooport_codecs.graph import ArrayTensor

IMAGE = [1, 6, 6, 4]
SAME, VALID = tfl.Padding.SAME, tfl.Padding.VALID
STEP = 1 / 64


class Layers(Builder):
    """Builds the same net in float32 or in int8."""

    def __init__(self, dtype):
        super().__init__()
        self.is_quantised = dtype == "int8"
        self.dtype = dtype

    def fields(self, scale, zero_point=0):
        grid = {"quantization": quant(scale, zero_point)} if self.is_quantised else {}
        return {"dtype": self.dtype, **grid}

    def image(self, name="x"):
        return self.input(IMAGE, name=name, **self.fields(STEP))

    def weight(self, *shape):
        if not self.is_quantised:
            return self.const(weights(*shape))
        codes = np.clip(np.rint(weights(*shape) * 128), -127, 127).astype(np.int8)
        return self.const(codes, quantization=quant(1 / 128))

    def bias(self, size):
        if not self.is_quantised:
            return self.const(weights(size, seed=1))
        codes = np.rint(weights(size, seed=1) * 128 / STEP).astype(np.int32)
        return self.const(codes, quantization=quant(STEP / 128))

    def ints(self, *numbers):
        return self.const(np.int32(numbers))

    def layer(self, op, inputs, shape=IMAGE, options=None, scale=STEP, zero_point=0):
        return self.op(op, inputs, shape, options, **self.fields(scale, zero_point))


def node_of(net, op):
    return next(node for node in net.graph.nodes if node.op == op)


def becomes(op, other):
    return lambda net: setattr(node_of(net, op), "op", other)


def with_attrs(op, **attrs):
    return lambda net: node_of(net, op).attrs.update(attrs)


def with_operand(op, index, change):
    """Change the constant that a node reads, which may lie behind a DequantizeLinear."""

    def plant(net):
        value = node_of(net, op).inputs[index]
        while value.const is None:
            value = value.producer.inputs[0]
        value.const = ArrayTensor(np.array(change(value.const.numpy()), value.dtype, order="C"))

    return plant


def swapped(op):
    return lambda net: node_of(net, op).set_inputs(node_of(net, op).inputs[::-1])


def mirrored(array):
    return array[..., ::-1]


def conv(b, activation=0):
    options = tfl.Conv2DOptionsT(SAME, 1, 1, activation)
    operands = [b.image(), b.weight(4, 3, 3, 4), b.bias(4)]
    return b.layer("CONV_2D", operands, IMAGE, options, scale=1 / 16)


def depthwise(b):
    options = tfl.DepthwiseConv2DOptionsT(SAME, 1, 1, 1)
    operands = [b.image(), b.weight(1, 3, 3, 4), b.bias(4)]
    return b.layer("DEPTHWISE_CONV_2D", operands, IMAGE, options, scale=1 / 32)


def transposed_conv(b):
    operands = [b.ints(1, 12, 12, 4), b.weight(4, 2, 2, 4), b.image()]
    options = tfl.TransposeConvOptionsT(VALID, 2, 2)
    return b.layer("TRANSPOSE_CONV", operands, [1, 12, 12, 4], options, scale=1 / 32)


def dense(b):
    operands = [b.input([4, 16], **b.fields(STEP)), b.weight(8, 16), b.bias(8)]
    return b.layer("FULLY_CONNECTED", operands, [4, 8], tfl.FullyConnectedOptionsT(), scale=1 / 32)


def pool(op):
    return lambda b: b.layer(op, [b.image()], IMAGE, tfl.Pool2DOptionsT(SAME, 1, 1, 3, 3))


def binary(op, options):
    return lambda b: b.layer(op, [b.image(), b.image("z")], IMAGE, options, scale=1 / 32)


def logistic(b):
    return b.layer("LOGISTIC", [b.image()], scale=1 / 256, zero_point=-128)


def leaky(b):
    return b.layer("LEAKY_RELU", [b.image()], IMAGE, tfl.LeakyReluOptionsT(0.2))


def softmax(b):
    options = tfl.SoftmaxOptionsT(1.0)
    return b.layer("SOFTMAX", [b.image()], IMAGE, options, scale=1 / 256, zero_point=-128)


def mean(b):
    return b.layer("MEAN", [b.image(), b.ints(1)], [1, 1, 6, 4], tfl.ReducerOptionsT(True))


def resize(b):
    options = tfl.ResizeBilinearOptionsT(alignCorners=True)
    return b.layer("RESIZE_BILINEAR", [b.image(), b.ints(9, 9)], [1, 9, 9, 4], options)


def pad(b):
    return b.layer("PAD", [b.image(), b.ints([0, 0], [0, 1], [0, 1], [0, 0])], [1, 7, 7, 4])


def concatenation(b):
    options = tfl.ConcatenationOptionsT(3)
    return b.layer("CONCATENATION", [b.image(), b.image("z")], [1, 6, 6, 8], options)


def gather(b):
    return b.layer("GATHER", [b.image(), b.ints(0, 3)], [1, 2, 6, 4], tfl.GatherOptionsT(1))


def transpose(b):
    return b.layer("TRANSPOSE", [b.image(), b.ints(0, 2, 1, 3)])


def clipped_conv(b):
    return conv(b, tfl.ActivationFunctionType.RELU_N1_TO_1)


FAULTS = {
    "convolution": (conv, with_operand("Conv", 1, mirrored)),
    "padding of a convolution": (conv, with_attrs("Conv", pads=[0, 0, 2, 2], auto_pad="NOTSET")),
    "fused activation": (clipped_conv, with_operand("Clip", 2, lambda top: top * 1.25)),
    "depthwise convolution": (depthwise, with_operand("Conv", 1, mirrored)),
    "transposed convolution": (transposed_conv, with_operand("ConvTranspose", 1, mirrored)),
    "lost bias": (dense, with_operand("Gemm", 2, np.zeros_like)),
    "average pool": (pool("AVERAGE_POOL_2D"), with_attrs("AveragePool", count_include_pad=1)),
    "max pool": (pool("MAX_POOL_2D"), becomes("MaxPool", "AveragePool")),
    "sum": (binary("ADD", tfl.AddOptionsT()), becomes("Add", "Max")),
    "difference": (binary("SUB", tfl.SubOptionsT()), swapped("Sub")),
    "activation": (logistic, becomes("Sigmoid", "HardSigmoid")),
    "slope": (leaky, with_attrs("LeakyRelu", alpha=0.1)),
    "softmax": (softmax, with_attrs("Softmax", axis=1)),
    "reduction": (mean, becomes("ReduceMean", "ReduceMax")),
    "resize": (resize, with_attrs("Resize", coordinate_transformation_mode="half_pixel")),
    "pad": (pad, with_operand("Pad", 1, lambda pads: np.roll(pads, len(pads) // 2))),
    "concatenation": (concatenation, swapped("Concat")),
    "gather": (gather, with_operand("Gather", 1, mirrored)),
    "transpose": (transpose, with_attrs("Transpose", perm=[0, 1, 2, 3])),
}


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(("build", "plant"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_caught_and_named_though_the_outputs_hide_it(
    translated, tmp_path, dtype, build, plant
):
    b = Layers(dtype)
    faulty = build(b)
    op = b.model.operatorCodes[0].builtinCode
    shape, grid = b.graph.tensors[faulty].shape, b.graph.tensors[faulty].quantization
    # The minimum with a number below them all erases whatever came before.
    floor = b.const(np.asarray(-128, dtype), quantization=grid)
    erased = b.op("MINIMUM", [faulty, floor], shape, dtype=dtype, quantization=grid)
    path = b.save(tmp_path / "model.tflite", erased)

    assert translated(path).outcome == "passed"
    verdict = translated(path, plant)
    assert (verdict.outcome, verdict.reason) == ("mismatch", Reason.INNER_VALUE_DIFFERS)
    [name] = (name for name, code in vars(tfl.BuiltinOperator).items() if code == op)
    assert f"{name} node 't{faulty}'" in verdict.detail


def test_two_steps_are_too_many(translated, tmp_path):
    b = Layers("int8")
    path = b.save(tmp_path / "model.tflite", dense(b))
    two_steps = round(2 / 32 / (STEP / 128))  # in the units of the bias
    verdict = translated(path, with_operand("Gemm", 2, lambda bias: bias + two_steps))
    assert verdict.outcome == "mismatch" and "steps" in verdict.detail
    assert translated(path).facts["max_steps"] <= 1


def test_a_wrong_scale_of_an_input_is_caught(translated, tmp_path):
    def plant(net):
        [reader] = net.graph.inputs[0].consumers
        scale = reader.inputs[1]
        scale.const = ArrayTensor(np.asarray(scale.const.numpy() * np.float32(1.1)))

    b = Layers("int8")
    assert translated(b.save(tmp_path / "model.tflite", dense(b)), plant).outcome == "mismatch"


def test_a_hybrid_layer_may_round_its_input_but_not_be_wrong(translated, tmp_path):
    b = Builder()
    codes = np.rint(weights(32, 64) * 100).astype(np.int8)
    operands = [b.input([4, 64]), b.const(codes, quantization=quant(0.01)), -1]
    y = b.op("FULLY_CONNECTED", operands, [4, 32], tfl.FullyConnectedOptionsT())
    path = b.save(tmp_path / "model.tflite", y)

    def plant(net):
        [weight] = (value for value in net.graph.declared if value.const.size == codes.size)
        weight.const = ArrayTensor(np.ascontiguousarray(mirrored(weight.const.numpy())))

    assert translated(path).outcome == "passed"
    assert "relative L2 error" in translated(path, plant).detail


def lstm(tmp_path):
    b = Builder()
    x = b.input([1, 3, 4])
    matrices = [b.const(weights(4, 4, seed=seed)) for seed in range(8)]
    biases = [b.const(weights(4, seed=seed)) for seed in range(4)]
    state = [b.tensor([1, 4], isVariable=True) for _ in range(2)]
    operands = [x, *matrices, -1, -1, -1, *biases, -1, -1, *state, -1, -1, -1, -1]
    options = tfl.UnidirectionalSequenceLSTMOptionsT(tfl.ActivationFunctionType.TANH)
    y = b.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [1, 3, 4], options)
    return b.save(tmp_path / "model.tflite", y)


def test_gates_in_the_wrong_order_are_caught(translated, tmp_path):
    path = lstm(tmp_path)
    assert translated(path).facts["runs"] == 4

    def reorder(net):
        one, other, *_ = (value for value in net.graph.declared if value.const.shape == (4, 4))
        one.const, other.const = other.const, one.const

    assert translated(path, reorder).outcome == "mismatch"


def test_state_that_is_not_carried_on_shows_in_the_second_call(translated, tmp_path):
    def forget(net):
        net.graph.outputs[-1].producer.set_input(0, net.graph.inputs[-1])

    verdict = translated(lstm(tmp_path), forget)
    assert verdict.outcome == "mismatch" and verdict.detail.endswith("in call 2")


def test_the_chosen_signature_is_compared_layer_by_layer(translated, tmp_path):
    b = Layers("int8")
    b.signature("first", {"x": 0}, {"y": logistic(b)})
    b.subgraph("second")
    y = b.layer("RELU", [dense(b)], [4, 8], scale=1 / 32)
    b.signature("second", {"x": 0}, {"y": y})
    path = b.save(tmp_path / "model.tflite")
    assert translated(path, signature="second").facts["values"] == 2
    verdict = translated(path, with_operand("Gemm", 2, np.zeros_like), signature="second")
    assert "FULLY_CONNECTED" in verdict.detail
