"""Nets of several nodes: layouts, control flow, quantisation, refusals and the command line."""

from collections import Counter

import numpy as np
import onnx
import pytest

from tests.support.onnx_models import parse, run
from tests.support.onnx_to_tflite import assert_agrees, run_tflite, translate, w
from tests.support.zoos import cli, cli_json
from zooport.dialects.runtime import RunError
from zooport.options import ModelOptions
from zooport.translate.onnx_to_tflite import TRANSLATOR
from zooport.verify import VerifyContext
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import read_net
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.graph import ArrayTensor, Tensor

IMAGE = {"x": w(1, 4, 8, 8)}
CONVNET = """g (float[SIZES] x) => (float[batch, 40] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, k1, b1)
    r = Relu(a)
    d = Conv<group = 8, pads = [1, 1, 1, 1], strides = [2, 2]>(r, k2, b1)
    p = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(r)
    s = Add(d, p)
    c = Conv(s, k3, b1)
    m = GlobalAveragePool(c)
    f = Flatten(m)
    y = Gemm<transB = 1>(f, k4, b4)
}"""


def convnet(sizes="1, 4, 8, 8"):
    kernels = {"k1": w(8, 4, 3, 3), "k2": w(8, 1, 3, 3), "k3": w(8, 8, 1, 1), "k4": w(40, 8)}
    return parse(CONVNET.replace("SIZES", sizes), b1=w(8), b4=w(40), **kernels)


def refusal(model):
    with pytest.raises(ModelError) as caught:
        translate(model)
    assert caught.value.kind == ErrorKind.TRANSLATION
    return str(caught.value)


def test_only_the_input_of_a_convolutional_net_is_transposed():
    assert assert_agrees(convnet(), IMAGE)["TRANSPOSE"] == 1


def test_the_interface_stays_even_where_outputs_are_inputs_or_repeat():
    model = parse("""g (float16[2] b, int64 a) => (int64 a, float16[2] z, float16[2] y, float k) {
        z = Neg(b)  y = Identity(z)  k = Constant<value = float {3}>()
    }""")
    assert_agrees(model, {"b": np.float16([1, 2]), "a": np.array(7)})
    net, journal = translate(model)
    assert [(x.name, x.dtype) for x in net.graph.inputs] == [("b", "float16"), ("a", "int64")]
    assert [x.name for x in net.graph.outputs][1:] == ["z", "y", "k"]
    assert journal.warnings == ["operators on float16 compute in float32 in TFLite"]


def test_an_input_with_a_default_becomes_a_constant_with_a_warning():
    model = parse("g (float[2] x, float[2] k) => (float[2] y) { y = Add(x, k) }", k=w(2))
    assert_agrees(model, {"x": w(2)})
    assert "'k'" in translate(model)[1].warnings[0]


def test_state_stays_an_input_although_it_has_a_default(tmp_path, in_process):
    graph = "g (float[2] x, float[2] sum) => (float[2] sum_next) { sum_next = Add(x, sum) }"
    model = parse(graph, sum=w(2))
    assert_agrees(model, {"x": w(2), "sum": np.float32([5, 7])})
    onnx.save(model, tmp_path / "net.onnx")
    args = "convert", tmp_path / "net.onnx", tmp_path / "store", "--to=tflite"
    [result] = cli_json(*args)["models"]
    assert result["verification"] == "passed"
    assert result["warnings"][-1].endswith("must be given in every call: 'sum'")


def test_weights_are_not_read(monkeypatch):
    class Unread(Tensor):
        def read(self, start, stop):
            raise AssertionError("a weight was read")

    def with_unread_kernels(model):
        net = from_proto(model)
        for value in net.graph.declared:
            value.const = Unread(value.const.dtype, value.const.shape)
        return net

    monkeypatch.setattr("tests.support.onnx_to_tflite.from_proto", with_unread_kernels)
    assert translate(convnet())[0].format == "tflite"


@pytest.mark.parametrize(
    "ending", ["p = Mul(x, t)  y = Mul(p, half)", "p = Mul(half, x)  y = Mul(t, p)"]
)
@pytest.mark.parametrize(("root", "count"), [(2**0.5, 1), (1.4, 0)])
def test_a_gelu_that_is_spelled_with_erf_is_one_operator(ending, root, count):
    text = f"g (float[1,4,8,8] x) => (y) {{ d = Div(x, root) e = Erf(d) t = Add(e, one) {ending} }}"
    model = parse(text, root=np.float32(root), one=np.float32(1), half=np.float32(0.5))
    assert assert_agrees(model, IMAGE)["GELU"] == count


def test_functions_are_inlined():
    model = parse("""<ir_version: 10, opset_import: ["" : 17, "own" : 1]>
        g (float[1,4,8,8] x) => (y) { a = own.Twice<slope = 0.5>(x)  y = own.Leak(a) }
        <domain: "own", opset_import: ["" : 17]>
        Leak <slope: float = 0.1> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
        <domain: "own", opset_import: ["" : 17, "own" : 1]>
        Twice <slope> (a) => (c) { b = own.Leak<slope: float = @slope>(a)  c = Add(b, b) }
    """)
    assert assert_agrees(model, IMAGE) == {"LEAKY_RELU": 2, "ADD": 1}


# Control flow

BOTH_WAYS = [
    {**IMAGE, "c": np.array(c), "d": np.array(d)} for c in (True, False) for d in (True, False)
]


def test_branches_read_outer_values_and_nest():
    model = parse(
        """g (float[1,4,8,8] x, bool c, bool d) => (y, z) {
        a = Conv(x, k)
        y, z = If(c) <
            then_branch = t () => (p, q) {
                p = If(d) <then_branch = u () => (r) { r = Conv(a, k) },
                           else_branch = v () => (r) { r = Identity(x) }>
                q = Constant<value = int64 {1}>() },
            else_branch = e () => (p, q) { p = Add(a, x)  q = Size(x) }>
        }""",
        k=w(4, 4, 1, 1),
    )
    assert assert_agrees(model, *BOTH_WAYS)["IF"] == 1


def test_a_loop_stops_by_its_count_or_its_condition():
    model = parse("""g (float[3] x, int64 n, float top) => (y) {
        go = Constant<value = bool {1}>()
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[3] v) => (bool on, float[3] u) {
            u = Add(v, x)  s = ReduceMax<keepdims = 0>(u)  on = Less(s, top) }>
    }""")
    limits = [(0, 99), (4, 99), (50, 10), (2**62, 20)]
    x = np.float32([1, 2, 3])
    assert_agrees(model, *({"x": x, "n": np.array(n), "top": np.array(t, "f")} for n, t in limits))


def test_a_counted_loop_stacks_its_results():
    model = parse("""g (float[4, 3] x, float[3] h) => (y, z) {
        n = Constant<value = int64 {4}>()
        y, z = Loop(n, , h) <body = b (int64 i, bool c, float[3] v) => (bool on, u, o) {
            on = Identity(c)  r = Gather(x, i)  u = Mul(v, r)  o = Neg(u) }>
    }""")
    assert_agrees(model, {"x": w(4, 3), "h": w(3)})


def test_a_scan_takes_any_axes_and_directions():
    model = parse("""g (float[3, 4] x, float[3] h) => (y, z) {
        y, z = Scan(h, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
            scan_input_directions = [1], scan_output_directions = [1],
            body = b (float[3] v, float[3] r) => (u, o) { u = Add(v, r)  o = Tanh(u) }>
    }""")
    assert_agrees(model, {"x": w(3, 4), "h": w(3)})


# Quantised nets

WEIGHTS = {
    "k": w(4, 4, 3, 3, dtype="int8", low=-60, high=60),
    "thin": w(4, 1, 3, 3, dtype="int8", low=-60, high=60),
    "line": w(4, 4, 3, dtype="int8", low=-60, high=60),
    "matrix": w(8, 4, dtype="int8", low=-60, high=60),
    "ks": np.float32([0.002, 0.003, 0.001, 0.004]),
    "kz": np.zeros(4, np.int8),
    "bias": np.int32([900, -5000, 0, 4000]),
    "bs": np.float32(0.02) * np.float32([0.002, 0.003, 0.001, 0.004]),
    "one": np.float32(0.002),
    "off": np.int8(9),
    "rows": np.int64([1, 4, 64]),
    "twice": np.float32([1, 1, 2, 2]),
}
DEQUANTISED_WEIGHTS = """
    kf = DequantizeLinear<axis = 0>(k, ks, kz)  tf = DequantizeLinear<axis = 0>(thin, ks, kz)
    lf = DequantizeLinear<axis = 0>(line, ks, kz)  mf = DequantizeLinear(matrix, ks, kz)
    uf = DequantizeLinear(k, ks, kz)  bf = DequantizeLinear<axis = 0>(bias, bs)
"""


def qdq(middle, dtype="int8", scale=0.03):
    shift = 128 * (dtype == "uint8")
    text = f"""g (float[1,4,8,8] x) => (y) {{ {DEQUANTISED_WEIGHTS}
        q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        {middle}
        r = QuantizeLinear(o, os, oz)  y = DequantizeLinear(r, os, oz) }}"""
    grids = {"s": np.float32(0.02), "z": np.array(shift - 7, dtype)}
    grids |= {"os": np.float32(scale), "oz": np.array(shift - 20, dtype)}
    return parse(text, opset=20, **WEIGHTS, **grids)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    "middle",
    [
        "o = Conv<pads = [2, 0, 1, 1]>(a, kf, bf)",
        "c = Conv<group = 4>(a, tf, bf)  o = Relu(c)",
        "l = Reshape(a, rows)  o = Conv<pads = [1, 1]>(l, lf)",
        "o = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(a, uf, bf)",
        "o = MatMul(a, mf)",
        "u = DequantizeLinear(k, one, off)  o = Conv<pads = [2, 0, 1, 1]>(a, u)",
        "u = DequantizeLinear(thin, one, off)  o = Conv<group = 4>(a, u)",
        "u = DequantizeLinear(matrix, one, off)  o = MatMul(a, u)",
        "o = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(a)",
        "o = AveragePool<kernel_shape = [2, 2]>(a)",
        "o = Concat<axis = 1>(a, a)",
        'o = Resize<mode = "linear">(a, , twice)',
        "o = Resize(a, , twice)",
        *(f"o = {op}(a, a)" for op in ("Add", "Mul", "MatMul")),
        *(f"o = {op}(a)" for op in ("GlobalAveragePool", "Sigmoid", "Tanh", "Softmax", "Relu")),
        *(f"o = {op}(a)" for op in ("HardSigmoid", "HardSwish", "LeakyRelu", "Transpose")),
    ],
)
def test_an_operator_between_two_grids_computes_in_int8(middle, dtype):
    model = qdq(middle, dtype)
    assert_agrees(model, IMAGE, absolute=0.03)
    nodes = translate(model)[0].graph.nodes
    floats = [node.op for node in nodes if node.output.dtype == "float32"]
    assert floats[0] == "DEQUANTIZE"
    assert set(floats[1:]) <= {"TRANSPOSE", "RESHAPE"}


def test_a_pool_with_a_finer_result_stays_within_a_step():
    model = qdq("o = AveragePool<kernel_shape = [4, 4]>(a)", scale=0.003)
    assert assert_agrees(model, IMAGE, absolute=0.003)["DEPTHWISE_CONV_2D"] == 1


def test_a_quantised_layer_with_a_float_result_computes_in_float_with_a_warning():
    model = qdq("c = Conv(a, kf, bf)  o = Sin(c)")
    assert_agrees(model, IMAGE, absolute=0.03)
    assert "1 quantised layer(s) compute in float" in translate(model)[1].warnings[0]


# Refusals


def test_free_sizes_are_named_with_the_remedy():
    message = refusal(convnet("batch, 4, height, 8"))
    assert "'x' [batch, 4, height, 8]" in message
    assert "--dim" in message


def test_all_obstacles_are_listed_and_none_that_only_follows_from_another():
    message = refusal(
        parse("""g (float[2, 3, 3] x, int64[2] s) => (a, c, d, f) {
            n = NonZero(x)  a = Neg(n)  b = Det(x)  c = CumSum(b, s)  d = Reshape(x, s)
            e, f = MaxPool<kernel_shape = [2]>(x) }""")
    )
    for part in (
        "NonZero",
        "Det",
        "CumSum (its axis must",
        "Reshape (its sizes",
        "MaxPool (it also",
    ):
        assert part in message
    assert "Neg" not in message


def test_an_invalid_node_is_named():
    model = parse("g (float[2] x, float[3] y) => (z) { z = Add(x, y) }")
    assert "Add node 'z' is not valid" in refusal(model)


# The command line


def converted(tmp_path, model, *flags, status=0):
    (tmp_path / "zoo").mkdir()
    onnx.save(model, tmp_path / "zoo" / "net.onnx")
    paths = tmp_path / "zoo", tmp_path / "store"
    flags = "--to", "tflite", "--dim", "batch=1", "--verify", "require", *flags
    return cli_json("convert", *paths, *flags, status=status)["models"][0]


def test_a_branch_that_cannot_run_at_the_fixed_sizes_fails_only_when_it_is_taken(tmp_path):
    model = parse(
        """g (float[batch, 1, 8] x, bool c) => (float[?, ?] y) {
        z = If(c) <then_branch = t () => (p) { p = Neg(x) },
                   else_branch = e () => (p) {
                       s = Squeeze(x)  a, p = RNN<hidden_size = 8>(s, k, k) }>
        y = Flatten(z) }""",
        k=w(1, 8, 8),
    )
    assert "cannot run at these sizes" in converted(tmp_path, model)["warnings"][0]
    cli("export", tmp_path / "store", tmp_path / "out")
    net, x = read_net(tmp_path / "out" / "net.tflite"), w(1, 1, 8)
    for outputs in run_tflite(net, [{"x": x, "c": np.array(True)}]):
        np.testing.assert_array_equal(outputs["y"], -x[0])
    with pytest.raises(RunError):
        list(run_tflite(net, [{"x": x, "c": np.array(False)}]))


@pytest.mark.parametrize("is_faulty", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_quantised_net_is_verified_layer_by_layer(tmp_path, dtype, is_faulty):
    model = qdq(
        """c = Conv<pads = [1, 1, 1, 1]>(a, kf, bf)
        d = QuantizeLinear(c, s, z)  e = DequantizeLinear(d, s, z)  o = Conv<group = 4>(e, tf)""",
        dtype,
    )
    onnx.save(model, tmp_path / "net.onnx")
    net, journal = translate(model)
    if is_faulty:
        kernel = next(node for node in net.graph.nodes if node.op == "CONV_2D").inputs[1]
        kernel.const = ArrayTensor(kernel.const.numpy()[:, ::-1])
    path = tmp_path / "net.onnx"
    context = VerifyContext(
        lambda: read_net(path), lambda: path, ModelOptions(), tmp_path, 1 << 31, 120
    )
    verdict = TRANSLATOR.verify(context, net, journal.correspondence)
    assert verdict.outcome == ("mismatch" if is_faulty else "passed")
    assert "'d'" in verdict.detail if is_faulty else verdict.facts["values"] >= 3


def test_quantising_a_convolutional_net_gives_an_int8_model(tmp_path):
    samples = np.random.default_rng(0).uniform(-2, 2, (64, 4, 8, 8)).astype(np.float32)
    np.savez(tmp_path / "samples.npz", x=samples)
    model = convnet("batch, 4, 8, 8")
    converted(tmp_path, model, "--quantize", "int8", "--samples", tmp_path / "samples.npz")
    cli("export", tmp_path / "store", tmp_path / "out")
    net = read_net(tmp_path / "out" / "net.tflite")
    types = Counter(node.output.dtype for node in net.graph.nodes)
    assert types["float32"] == 1
    assert types["int8"] >= 8
    want = run(model, IMAGE)["y"]
    for outputs in run_tflite(net, [IMAGE]):
        assert np.linalg.norm(outputs["y"] - want) < 0.1 * np.linalg.norm(want)
