"""Kernels, and their export both inlined and as local functions, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from tests.support.nets import through_document
from tests.support.onnx_migration import feeds_for
from tests.support.onnx_models import assert_same_outputs, parse, recorded_runs, run, to_model
from tests.support.shared import zoo_files
from zooport.passes.onnx.kernels import PASSES
from zooport_codecs.formats import read_net
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.formats.onnx.functions import composites_to_functions
from zooport_codecs.graph.clone import clone

RNG = np.random.default_rng(0)
WEIGHTS = {
    "w": RNG.normal(size=(4, 4, 1, 1)).astype(np.float32),
    "m": RNG.normal(size=(4, 4)).astype(np.float32),
    "b": RNG.normal(size=4).astype(np.float32),
    "wq": RNG.integers(-9, 9, (4, 4, 1, 1)).astype(np.int8),
    "ws": np.float32([0.1, 0.2, 0.3, 0.4]),
    "s": np.float32(0.05),
    "z": np.int8(3),
    "low": np.float32(0),
    "high": np.float32(6),
    **{f"i{n}": np.int64([n]) for n in range(5)},
}
DQ = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)"
PER_TENSOR = {"scale": 0.05, "zero_point": 3}


def model(body, outputs="y", opset=17, ir_version=8):
    outputs = ", ".join(f"float[?,?,?,?] {name}" for name in outputs.split())
    text = f"g (float[N,4,4,4] x) => ({outputs}) {{ {body} }}"
    words = set(text.replace("(", " ").replace(")", " ").replace(",", " ").split())
    return parse(text, opset, ir_version, **{k: v for k, v in WEIGHTS.items() if k in words})


def exports(net):
    """The stored net with its composites inlined, and as functions."""
    stored = through_document(net)
    called = clone(stored)
    composites_to_functions(called)
    return to_model(stored), to_model(called)


def fused(source):
    """The net after the passes, having checked that both exports compute what `source` does."""
    net, feeds = from_proto(source), feeds_for(source)
    PASSES.apply(net)
    for result in exports(net):
        onnx.checker.check_model(result, full_check=True)
        assert_same_outputs(run(result, feeds), run(source, feeds), tolerance=1e-6)
    return net


def ops(net):
    return [node.op for node in net.graph.nodes]


def described(node):
    return {name: value for name, value in node.attrs.items() if name != "body"}


@pytest.mark.parametrize(
    ("body", "op", "attrs"),
    [
        (
            "c = Conv<group=1, strides=[1,1]>(x, w) a = Add(x, c) y = Relu(a)",
            "conv_add_activation",
            {"add": "residual", "activation": "relu"},
        ),
        (
            "c = Conv<strides=[2,2]>(x, w, b) y = Clip(c, low, high)",
            "conv_add_activation",
            {"strides": [2, 2], "activation": "clip", "min": 0, "max": 6},
        ),
        (
            "c = ConvTranspose(x, w) y = Add(c, b)",
            "conv_add_activation",
            {"add": "bias", "transposed": True},
        ),
        (
            "p = MatMul(x, m) a = Add(b, p) y = Relu(a)",
            "matmul_add_activation",
            {"add": "bias", "activation": "relu"},
        ),
        ('a = Add(x, x) y = Clip(a, "", high)', "add_activation", {"activation": "clip", "max": 6}),
        ("p = Mul(s, x) y = Add(x, p)", "constant_multiply_add", {"a": 0.05}),
        (
            "p = Mul(x, s) r = Mul(x, b) y = Add(p, r)",
            "constant_multiply_add",
            {"a": 0.05, "b": "per_element"},
        ),
        ("g = Sigmoid(x) y = Mul(g, x)", "swish", {}),
        ("p = Mul(x, high) g = Sigmoid(p) y = Mul(x, g)", "swish", {"alpha": 6}),
        (
            "p = Slice(x, i2, i4, i1) r = Slice(x, i0, i1, i1) y = Concat<axis=1>(p, r)",
            "slice_concat",
            {
                "axis": 1,
                "parts": [{"starts": 2, "ends": 4, "axes": 1}, {"starts": 0, "ends": 1, "axes": 1}],
            },
        ),
        (
            "p, r = Split<axis=3>(x) y = Concat<axis=2>(r, p)",
            "slice_concat",
            {"axis": 2, "parts": [{"axis": 3, "piece": 1}, {"axis": 3, "piece": 0}]},
        ),
    ],
)
def test_a_kernel_is_one_node_that_says_what_it_does(body, op, attrs):
    [node] = fused(model(body)).graph.nodes
    assert (node.op, described(node)) == (op, attrs)
    assert [inner.op for inner in node.attrs["body"].nodes] == [
        inner.op_type for inner in model(body).graph.node
    ]


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("c = Conv(x, w) y = Relu(c)", "y c"),
        ("c = Conv(x, w) r = Relu(c) y = Mul(c, r)", "y"),
        ("p = MatMul(x, m) y = Tanh(p)", "y"),
        ("t = ReduceMean<keepdims=0>(x) a = Add(x, b) y = Clip(a, t)", "y"),
        ("p = Mul(x, x) y = Add(p, x)", "y"),
        ("p = Mul(x, s) y = Add(p, x)", "y p"),
        ("n = Neg(x) g = Sigmoid(n) y = Mul(x, g)", "y"),
        ("p = Slice(x, i2, i4, i1) y = Concat<axis=1>(p, x)", "y"),
        ("p, r = Split<axis=3>(x) y = Concat<axis=2>(r, p)", "y p"),
        (f"{DQ} y = Tanh(d)", "y"),
        (f"{DQ} p = Mul(d, x) r = QuantizeLinear(p, s, z) y = DequantizeLinear(r, s, z)", "y"),
    ],
)
def test_near_misses_are_left_alone(body, outputs):
    source = model(body, outputs)
    assert ops(fused(source)) == [node.op_type for node in source.graph.node]


def test_a_quantised_group_shows_its_scales_and_zero_points():
    body = f"""{DQ} v = DequantizeLinear<axis=0>(wq, ws) c = Conv(d, v, b) r = Relu(c)
        t = QuantizeLinear(r, s, z) y = DequantizeLinear(t, s, z)"""
    net = fused(model(body))
    assert ops(net) == ["QuantizeLinear", "quantized_conv", "DequantizeLinear"]
    assert described(net.graph.nodes[1]) == {
        "activation": "relu",
        "inputs": [PER_TENSOR, {"scale": [0.1, 0.2, 0.3, 0.4], "axis": 0}, None],
        "output": PER_TENSOR,
    }


def test_groups_that_share_a_dequantize_each_get_their_own():
    body = f"""{DQ} t = Tanh(d) tq = QuantizeLinear(t, s, z) td = DequantizeLinear(tq, s, z)
        a = Add(td, d) aq = QuantizeLinear(a, s, z) y = DequantizeLinear(aq, s, z)"""
    assert ops(fused(model(body)))[1:-1] == ["quantized_tanh", "quantized_add"]


def test_a_residual_add_goes_to_one_of_its_two_convolutions():
    body = "c = Conv(x, w) n = Neg(x) e = Conv(n, w, b) a = Add(e, c) y = Relu(a)"
    assert ops(fused(model(body))) == ["Neg", "Conv", "conv_add_activation"]


def test_kernels_form_inside_branches_but_not_across_their_border():
    body = """c = Conv(x, w) t = Cast<to=9>(high) y = If(t) <
        then_branch = p () => (float[?,?,?,?] u) { u = Relu(c) },
        else_branch = r () => (float[?,?,?,?] v) { a = Add(x, b) v = Relu(a) }>"""
    net = fused(model(body))
    assert ops(net) == ["Conv", "Cast", "If"]
    assert [node.op for node in net.graph.nodes[2].attrs["else_branch"].nodes] == ["add_activation"]


def test_equal_bodies_share_a_function_and_others_do_not():
    body = """c = Conv(x, w) d = Relu(c) e = Conv(d, w) f = Relu(e)
        g = Conv<strides=[2,2]>(f, w) y = Relu(g)"""
    _, called = exports(fused(model(body)))
    first, second = "conv_add_activation", "conv_add_activation_2"
    assert [function.name for function in called.functions] == [first, second]
    assert [node.op_type for node in called.graph.node] == [first, first, second]


def test_an_export_with_functions_can_be_converted_again():
    _, called = exports(fused(model("c = Conv(x, w) r = Relu(c) a = Add(r, x) y = Tanh(a)")))
    called.graph.node[-1].op_type = "Relu"
    _, again = exports(fused(called))
    assert [function.name for function in again.functions] == [
        "conv_add_activation",
        "add_activation",
    ]


def test_functions_raise_the_ir_version_without_making_weights_inputs():
    source = model("c = Conv(x, w) y = Clip<min=0.0, max=6.0>(c)", opset=8, ir_version=3)
    source.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, (4, 4, 1, 1)))
    net = fused(source)
    assert described(net.graph.nodes[0]) == {"activation": "clip", "min": 0, "max": 6}
    _, called = exports(net)
    assert (called.ir_version, [info.name for info in called.graph.input]) == (8, ["x"])


@pytest.mark.parametrize("path", zoo_files("onnx-traps/*.onnx"))
def test_traps_keep_their_outputs(path):
    net = read_net(str(path))
    PASSES.apply(net)
    for result in exports(net):
        for feeds, expected in recorded_runs(path):
            actual = run(result, feeds)
            if "random" not in path.name:
                assert_same_outputs({name: actual[name] for name in expected}, expected)
