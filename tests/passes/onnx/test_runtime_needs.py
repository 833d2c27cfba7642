"""What ONNX Runtime needs of a result beyond the standard: names, precision, quantised forms."""

import numpy as np
import pytest

from tests.support.onnx_fusions import normal
from tests.support.onnx_models import parse, to_model
from tests.support.onnx_simplify import check_strictly, optimise
from zooport.options import ModelOptions
from zooport.passes.onnx import dims
from zooport_codecs.formats.onnx.decode import from_proto

SEARCH = """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
    search (int32[b,s] input_ids) => (int32[b,?] sequences) {
        sequences = com.microsoft.GreedySearch<eos_token_id=6, pad_token_id=6, decoder = step (
                int32[b,t] input_ids, int32[b,t] position_ids, int32[b,n] attention_mask,
                float[2,b,1,p,4] past_0) => (float[b,t,6] logits, float[2,b,1,n,4] present_0)
                <int64[2] own = {0, 2}> {
            word = Gather(words, input_ids)
            same = Identity(word)
            half = Unsqueeze(same, own)
            both = Concat<axis=0>(half, half)
            present_0 = Concat<axis=3>(past_0, both)
            logits = MatMul(same, head)
        }>(input_ids, limit)
    }"""


def search():
    weights = {"words": normal(6, 4), "head": normal(4, 6), "limit": np.int32([9])}
    return parse(SEARCH, **weights)


def body(model):
    [graph] = [a.g for node in model.graph.node for a in node.attribute if a.HasField("g")]
    return graph


def test_the_body_of_a_search_keeps_its_interface():
    source = search()
    result, rules = check_strictly(source, [{"input_ids": np.int32([[1, 2], [3, 0]])}])
    assert rules["remove_identity"]
    assert (body(result).input, body(result).output) == (body(source).input, body(source).output)


def test_the_body_of_an_unknown_operator_reads_no_further_outer_values():
    text = """<ir_version: 8, opset_import: ["" : 17, "my" : 1]>
        g (float[2] x) => (float[2] y) <float[2] outer = {1, 2}> {
            a = Mul(x, outer)
            b = Relu(x)
            y = my.Apply<body = f (float[2] a) => (float[2] b) <float[2] inner = {1, 2}> {
                r = Relu(x)  k = Identity(r)  m = Mul(a, inner)  b = Add(m, k)
            }>(a, b)
        }"""
    result, _ = optimise(parse(text))
    inside = body(result)
    assert [list(node.input) for node in inside.node] == [["x"], ["a", "inner"], ["m", "r"]]
    assert [value.name for value in (*inside.input, *inside.output)] == ["a", "b"]


def test_fixing_a_size_spares_the_body_of_a_search():
    net = from_proto(search())
    dims.PASSES.apply(net, ModelOptions(dim={"b": 1}))
    result = to_model(net)
    assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1
    assert (body(result).input, body(result).output) == (
        body(search()).input,
        body(search()).output,
    )


@pytest.mark.parametrize("opset", [19, 21, 23])
@pytest.mark.parametrize(
    "steps",
    [
        "f = Flatten(d)  u = Unsqueeze(f, one)",
        "f = Sum(d)  u = Transpose(f)",
        "f = Max(d)  k = Transpose(f)  u = Slice(k, zero, one)",
        "f = Pad(d, pads, lowest)  u = MaxPool<kernel_shape=[2]>(f)",
        "a, b = Split<axis=1, num_outputs=2>(d)  c = Transpose(a)  e = Transpose(b)  u = Sub(c, e)",
    ],
)
def test_a_result_with_int8_activations_loads_when_optimised(steps, opset):
    text = f"""g (float[n,2,3] x) => (float[?,?,?] y) {{
        q = QuantizeLinear(x, scale, point)  d = DequantizeLinear(q, scale, point)
        {steps}  y = Tanh(u) }}"""
    constants = {"scale": np.float32(0.04), "point": np.int8(5), "lowest": np.float32(-np.inf)}
    source = parse(text, opset, zero=[0], one=[1], pads=[0, 0, 1, 0, 0, 0], **constants)
    _, rules = check_strictly(source, [{"n": 1}, {"n": 3}])
    assert opset >= 21 or not rules["move_before_dequantize"]


@pytest.mark.parametrize(
    "steps",
    [
        "f = Mul(d, scale)  k = MatMul(f, w)  y = Add(k, b)",
        "f = Flatten<axis=2>(d)  k = Gemm(f, w, b)  y = Reshape(k, back)",
    ],
)
@pytest.mark.parametrize("codes", ["QuantizeLinear(x, scale, point)", "Cast<to=3>(x)"])
def test_a_result_with_int8_activations_of_fixed_size_loads_when_optimised(codes, steps):
    text = f"""g (float[2,2,3] x) => (float[?,?,?] y) {{
        q = {codes}  d = DequantizeLinear(q, scale, point)  {steps} }}"""
    constants = {"scale": np.float32(0.04), "point": np.int8(5), "back": [2, 2, 4]}
    _, rules = check_strictly(parse(text, 21, w=normal(3, 4), b=normal(4), **constants), [{}])
    assert rules["unsign_before_matmul"]


@pytest.mark.parametrize(
    ("level", "after", "is_folded"),
    [
        (200, "y = Relu(g)", True),
        (200, "y = Mul(g, gain)", False),
        (200, "y = Div(g, small)", False),
        (200, "r = Relu(g)  y = Mul(r, gain)", False),
        (200, "r = Relu(g)  y = Conv(r, large)", False),
        (200, "y = BatchNormalization<epsilon=0.0>(g, ones, ones, ones, tiny)", False),
        (1000, "y = InstanceNormalization(g, ones, ones)", False),
    ],
)
def test_a_shift_is_not_folded_if_a_gain_would_show_the_lost_digits(level, after, is_folded):
    text = (
        f"g (float[1,1,t] x) => (float[?,?,?] y) {{ c = Sub(x, level)  g = Conv(c, w)  {after} }}"
    )
    numbers = {"level": level, "gain": 900, "small": 1e-3, "ones": [1, 1], "tiny": [1e-6, 1e-6]}
    weights = {name: np.float32(number) for name, number in numbers.items()}
    source = parse(text, w=normal(2, 1, 3) / 100, large=normal(2, 2, 1) * 900, **weights)
    _, rules = check_strictly(source, [{"x": normal(1, 1, 50) + np.float32(level)}])
    assert bool(rules["fold_before_layer"]) == is_folded


def test_a_model_without_outputs_keeps_its_nodes():
    result, _ = optimise(parse("g (float[2] x) => () { y = Relu(x) }"))
    assert len(result.graph.node) == 1
