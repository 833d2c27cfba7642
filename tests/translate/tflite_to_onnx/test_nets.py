"""What holds for a whole net: its interface, its transposes, its QDQ groups and its errors."""

import numpy as np
import onnx
import pytest

from tests.support.shared import zoo_files
from tests.support.tflite_cases import (
    RELU,
    RELU6,
    Model,
    Q,
    X,
    assert_agrees,
    context_in,
    op_counts,
    session,
    translate,
)
from tests.support.tflite_models import weights, write_sample
from tests.support.zoos import cli_json
from zooport.translate.tflite_to_onnx import TRANSLATOR
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import read_net
from zooport_codecs.graph import Tensor

STEP = {"strideW": 1, "strideH": 1}


def conv(m, x, **options):
    return m.add("CONV_2D", x, weights(4, 3, 3, 4), weights(4), **STEP, **options)


def shapes(ports):
    dims = {port.name: port.type.tensor_type.shape.dim for port in ports}
    return {name: [d.dim_param or d.dim_value or None for d in dim] for name, dim in dims.items()}


def test_the_interface_keeps_its_names_order_and_free_sizes():
    m = Model()
    gain, image = m.take(X(())), m.take(X(((1, 2), (5, 6), 7, 4)))
    features = m.add("MUL", conv(m, image), gain)
    rows = m.add("RESHAPE", features, [-1, 4])
    m.returns(rows, features)
    for tensor, name in [(gain, "gain"), (image, "image:0"), (features, "map"), (rows, "")]:
        m.graph.tensors[tensor.index].name = name
    proto, _ = assert_agrees(m)
    assert list(shapes(proto.graph.input).items()) == [
        ("gain", []),
        ("image:0", ["batch", None, 7, 4]),
    ]
    assert list(shapes(proto.graph.output).items()) == [
        ("output_0", [None, 4]),
        ("map", ["batch", None, 7, 4]),
    ]


def test_a_convolutional_net_is_transposed_once():
    m = Model()
    x = conv(m, X(((1, 2), 6, 6, 4)), act=RELU)
    gate = m.add("LOGISTIC", m.add("MEAN", x, [1, 2], keepDims=True))
    y = m.add("PRELU", m.add("MUL", conv(m, x), gate), weights(1, 1, 4))
    y = m.add("PAD", m.add("CONCATENATION", x, y, axis=1), [[0, 0], [1, 1], [0, 1], [0, 0]])
    y = conv(m, m.add("RESIZE_BILINEAR", y, [4, 4]))
    m.returns(m.add("SOFTMAX", m.add("MEAN", y, [1, 2]), beta=1.0))
    assert op_counts(assert_agrees(m)[0])["Transpose"] == 1


def test_a_net_from_channels_first_gets_its_own_layout_back():
    m = Model()
    x = m.add("TRANSPOSE", X((1, 4, 5, 6)), [0, 2, 3, 1])
    x = m.add("PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    m.returns(m.add("TRANSPOSE", conv(m, x), [0, 3, 1, 2]))
    assert op_counts(assert_agrees(m)[0])["Transpose"] == 0


def test_one_dimensional_convolutions_share_their_layout():
    m = Model()
    x = m.take(X((1, 9, 4)))
    for _ in range(3):
        x = m.add("RELU", m.add("RESHAPE", conv(m, m.add("EXPAND_DIMS", x, -3)), [1, 9, 4]))
    m.returns(x)
    assert op_counts(assert_agrees(m)[0])["Transpose"] == 2


def test_onnx_runtime_fuses_every_quantised_layer(tmp_path):
    m, q, rng = Model(), (0.05, -128), np.random.default_rng(0)

    def parameters(*shape):
        scales = np.full(shape[0], 0.001)
        bias = Q(rng.integers(-99, 99, shape[0], np.int32), scales * q[0])
        return Q(rng.integers(-127, 127, shape, np.int8), scales), bias

    x = m.add(
        "CONV_2D", X((1, 5, 5, 4), "int8", q=q), *parameters(4, 3, 3, 4), act=RELU, q=q, **STEP
    )
    y = m.add("CONV_2D", x, *parameters(4, 3, 3, 4), act=RELU6, q=q, **STEP)
    y = m.add("MEAN", m.add("ADD", x, y, q=q), [1, 2], keepDims=True, q=q)
    m.returns(m.add("FULLY_CONNECTED", y, *parameters(3, 4), q=(0.02, 0)))
    session(assert_agrees(m)[0], optimised=True, saved_as=tmp_path / "fused.onnx")
    counts = op_counts(onnx.load(tmp_path / "fused.onnx"))
    fused = [
        counts[op] for op in ("QLinearConv", "QLinearAdd", "QLinearGlobalAveragePool", "QGemm")
    ]
    assert fused == [2, 1, 1, 1]


def two_signatures():
    m = Model()
    for key, op in (("negate", "NEG"), ("square", "SQUARE")):
        if key == "square":
            m.subgraph(key)
        x = m.take(X((1,)))
        m.signature(key, {"x": x.index}, {"y": m.add(op, x, shape=[1]).index})
    return m


@pytest.mark.parametrize(("signature", "result"), [(None, -3), ("negate", -3), ("square", 9)])
def test_the_first_signature_is_taken_with_a_warning_unless_one_is_chosen(signature, result):
    proto, journal = translate(two_signatures(), signature=signature)
    assert session(proto).run(None, {"t0": np.float32([3])})[0] == result
    assert journal.correspondence.signature == (signature or "negate")
    assert bool(journal.warnings) == (signature is None)


def test_an_unknown_signature_is_refused_with_the_choices():
    with pytest.raises(ModelError, match=r"no signature 'cube'.*'negate', 'square'"):
        translate(two_signatures(), signature="cube")


def test_all_obstacles_are_listed_with_their_remedies():
    m = Model()
    x = m.add("Sharpen", X((1, (4, 5), 4, 2)), custom=b"", shape=[1, -1, 4, 2])
    pool = {"filterHeight": 2, "filterWidth": 2, "strideH": 3, "strideW": 3}
    x = m.add("AVERAGE_POOL_2D", x, shape=[1, -1, 2, 2], **pool)
    m.returns(m.add("SKIP_GRAM", x))
    with pytest.raises(ModelError) as caught:
        translate(m)
    assert caught.value.kind == ErrorKind.TRANSLATION
    for part in ("AVERAGE_POOL_2D (", "--dim", "CUSTOM:Sharpen", "SKIP_GRAM", "without --to"):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("op", "operands", "options", "reason"),
    [
        ("ADD", [X((2,))], {}, "an input is missing"),
        ("CONV_2D", [X((1, 2, 2, 1)), weights(1, 1, 1, 1)], {}, "stride is not positive"),
        ("CONV_2D", [X((2, 2)), weights(1, 1, 1, 1)], STEP, "does not have 4 axes"),
        ("CONCATENATION", [X((2,)), X((2,))], {"axis": 3}, "no axis 3"),
        ("TRANSPOSE", [X((2, 2)), [0, 0]], {}, "no permutation"),
        ("TRANSPOSE", [X((2, 2)), X((2,), "int32")], {}, "permutation must be constant"),
        ("MUL", [X((2,), "complex64"), X((2,), "complex64")], {}, "complex numbers"),
        ("WHILE", [X((2,))], {"condSubgraphIndex": 7}, "no subgraph 7"),
        ("DEQUANTIZE", [Q(np.int8([[1, 2]]), [0.1, 0.2, 0.3])], {}, "does not fit its shape"),
        ("TFLite_Detection_PostProcess", [X((1,))] * 3, {"custom": b"\x07\x24\x01"}, "damaged"),
    ],
)
def test_a_malformed_operator_is_refused_with_the_reason(op, operands, options, reason):
    m = Model()
    m.returns(m.add(op, *operands, **options))
    with pytest.raises(ModelError, match=reason):
        translate(m)


class Unreadable(Tensor):
    def read(self, start, stop):
        raise AssertionError("a weight was read")


def test_weights_are_not_read(tmp_path):
    m = Model()
    narrow = m.add("DEQUANTIZE", weights(4, 3, 3, 4).astype(np.float16), out="float32")
    x = m.add("CONV_2D", conv(m, X((1, 5, 5, 4))), narrow, weights(4), **STEP)
    x = m.add("QUANTIZE", x, out="int8", q=(0.1, 0))
    m.returns(m.add("FULLY_CONNECTED", x, Q(np.ones((2, 100), np.int8), 0.1), None, q=(1, 0)))
    m.state_shapes()
    net = read_net(m.save(tmp_path / "net.tflite"))
    for value in net.graph.declared:
        value.const = Unreadable(value.const.dtype, value.const.shape)
    result = TRANSLATOR.translate(net, context_in(tmp_path))
    assert sum(value.const.size >= 100 for value in result.graph.declared) == 3


def test_values_of_unknown_rank_are_not_taken_for_scalars():
    m = Model()
    image = conv(m, X((1, 4, 4, 4)), shape=[1, 4, 4, 4])
    x = m.add("ADD", image, m.add("NEG", X((4, 4))))
    x = m.add("PACK", m.add("EXPAND_DIMS", x, -1), X((1, 4, 4, 4, 1)), axis=-2, valuesCount=2)
    x = m.add("TRANSPOSE", m.add("SUM", x, [0, -1]), [1, 0, 3, 2])
    x = m.add("SLICE", m.add("PAD", x, [[0, 1]] * 4), [1, 0, 0, 1], [2, -1, 2, 2])
    m.returns(m.add("STRIDED_SLICE", x, [0, 1], [1, 3], [1, 1], shrinkAxisMask=1))
    proto, _ = assert_agrees(m, states_shapes=False)
    assert list(shapes(proto.graph.output).values()) == [[2, 2, 2]]


def convert(source, store):
    """Translate a folder or a file with one net, and return how it was verified."""
    (model,) = cli_json("convert", source, store, "--to=onnx")["models"]
    return model["verification"]


def test_the_command_translates_and_verifies(tmp_path, in_process):
    assert convert(write_sample(tmp_path), tmp_path / "store") == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("path", zoo_files("translation/tflite/*.tflite"))
def test_real_nets(path, tmp_path, in_process):
    assert convert(path, tmp_path / "store") == "passed"
