"""Constant folding: what it computes, what it leaves, and what it reads."""

import numpy as np
import onnx
import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_simplify import check, operators, optimise
from zooport.passes.onnx.default import PASSES
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.graph import ArrayTensor

WEIGHT = np.random.default_rng(0).normal(size=(600, 600)).astype(np.float32)  # over the limit


class Watched(ArrayTensor):
    def __init__(self, array):
        super().__init__(array)
        self.elements_read = 0

    def read(self, start, stop):
        self.elements_read += stop - start
        return super().read(start, stop)


def left(body, **weights):
    return sorted(operators(optimise(parse(f"g () => (y) {{ {body} }}", **weights))[0].graph))


@pytest.mark.parametrize(
    "step",
    [
        "k = Transpose(w)",
        "k = Sin(w)",
        "k = Div(w, three)",
        "j = Unsqueeze(w, v0)  k = Slice(j, v0, v9, v0)",
        "j = Slice(w, v0, v9, v0)  i = Slice(w, v9, end, v0)  k = Concat<axis=0>(i, j)",
    ],
)
def test_large_weights_are_folded(step):
    others = {"three": np.float32(3), "v0": [0], "v9": [9], "end": [600]}
    check(f"g (float[600] x) => (y) {{ {step}  y = Max(x, k) }}", "Max", w=WEIGHT, **others)


def test_large_weights_are_not_read_by_the_passes():
    text = "g (float[600] x) => (y) { k = Transpose(w)  j = Exp(k)  y = Max(x, j, v) }"
    net = from_proto(parse(text, w=WEIGHT, v=-WEIGHT))
    watched = [Watched(value.const.numpy()) for value in net.graph.declared]
    for value, tensor in zip(net.graph.declared, watched, strict=True):
        value.const = tensor
    PASSES.apply(net)
    assert [node.op for node in net.graph.nodes] == ["Max"]
    assert max(tensor.elements_read for tensor in watched) < 100


def test_a_shared_weight_is_not_stored_twice():
    tall = np.tile(WEIGHT, (2, 1)).reshape(2, 600, 600)
    text = "g (float[600] x) => (y) { k = Transpose<perm=[0,2,1]>(w)  y = Max(x, k, w) }"
    check(text, "Transpose Max", w=tall)


@pytest.mark.parametrize(("last", "kept"), [(WEIGHT[-1, -1], 1), (0, 2)])
def test_weights_are_merged_only_if_every_bit_agrees(last, kept):
    other = WEIGHT.copy()
    other[-1, -1] = last
    source = parse("g (float[600] x) => (y) { y = Max(x, w, v) }", w=WEIGHT, v=other)
    assert len(optimise(source)[0].graph.initializer) == kept


def test_the_two_zeros_are_not_merged():
    text = "g (float[4] x) => (y) { u = Div(x, p)  v = Div(x, n)  y = Greater(u, v) }"
    check(text, "Div Div Greater", p=np.float32(0.0), n=np.float32(-0.0))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16"])
def test_narrow_weights_stay_narrow(dtype):
    weights = {"w": np.arange(64).astype(dtype), "scale": np.float32(0.1)}
    assert left("k = Cast<to=1>(w)  y = Mul(k, scale)", **weights) == ["Cast", "Mul"]


def test_what_the_standard_leaves_open_is_not_folded():
    assert left("y = Div(k, j)", k=[1], j=[0]) == ["Div"]
    assert left("y = Cast<to=6>(k)", k=np.float32([np.nan, 1e20])) == ["Cast"]
    assert left("y = Gather(k, j)", k=[1, 2], j=[2]) == ["Gather"]
    assert left("y = RandomUniformLike(k)", k=np.float32([1])) == ["RandomUniformLike"]


def test_a_huge_tensor_is_never_made():
    body = "k = ConstantOfShape(s)  y = ReduceSum(k)"
    assert left(body, s=[2**40, 2**20]) == ["ConstantOfShape", "ReduceSum"]


def test_a_long_chain_on_a_large_weight_can_be_written():
    steps = "  ".join(f"w{i + 1} = Sin(w{i})" for i in range(60))
    check(
        f"g (float[600] x) => (y) {{ {steps}  y = Max(x, w60) }}",
        "Max" + " Sin" * 44,
        w0=WEIGHT[:200],
    )


def test_a_long_chain_needs_no_recursion():
    steps = "  ".join(f"x{i + 1} = {('Transpose', 'Relu')[i % 2]}(x{i})" for i in range(3000))
    check(f"g (float[a,b] x0) => (x3000) {{ {steps} }}", "Relu")


def test_a_stale_annotation_is_dropped():
    text = """g (float[a,4] x) => (float[a,4] y) <float[1,4] r> {
        r = Relu(x)  k = Identity(r)  y = Tanh(k) }"""
    [annotation] = optimise(parse(text))[0].graph.value_info
    assert [dim.dim_value for dim in annotation.type.tensor_type.shape.dim] == [0, 4]


def test_function_bodies_are_left_alone():
    source = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 17, "local" : 1]>
        g (float[2,2] x) => (float[2,2] y) { k = Identity(x)  y = local.f<order=[1,0]>(k) }
        <domain: "local", opset_import: ["" : 17]>
        f <order> (p) => (q) { r = Transpose<perm: ints = @order>(p)  q = Transpose(r) }""")
    result, rules = optimise(source)
    assert "remove_identity" in rules
    assert result.functions == source.functions
