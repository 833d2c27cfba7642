"""A result gives what its source did on a decoder's first step, an empty chunk and their like."""

import itertools

import numpy as np
import pytest

from tests.support.onnx_models import assert_same_outputs, parse, run
from tests.support.onnx_simplify import check_strictly, operators, optimise

VECTORS = {f"v{n}": np.array([n]) for n in range(5)} | {"rest": np.array([-1])}
MEASURED = "s = Shape(x)  a = Gather(s, v0)  b = Gather(s, v1)  ab = Mul(a, b)  b2 = Mul(b, v2)"


@pytest.mark.parametrize(
    ("before", "opset"), [("Relu(x)", 13), ("Unsqueeze(x, v1)", 13), ("Unsqueeze(x, v1)", 17)]
)
def test_every_computed_target_keeps_its_meaning(before, opset):
    """A size that is computed to be 0 copies an axis, and -1 has no value beside an empty one."""
    sizes = ["a", "b", "ab", "b2", "v2", "v4", "rest"]
    targets = [*itertools.permutations(sizes, 2), *itertools.permutations(sizes, 3)]
    compared = 0
    for target in targets:
        count = "".join(sorted("".join(target).replace("v", "").replace("4", "22")))
        if "rest" not in target and count != "22ab":
            continue
        text = f"""g (float[a,b,4] x) => (float[] y, int64[] z) {{ {MEASURED}  u = {before}
            t = Concat<axis=0>({", ".join(target)})  y = Reshape(u, t)  z = Shape(y) }}"""
        source = parse(text, opset, **VECTORS)
        result, _ = optimise(source)
        for shape in (2, 0, 4), (0, 3, 4):
            feeds = {"x": np.zeros(shape, np.float32)}
            try:
                expected = run(source, feeds)
            except Exception:
                continue
            assert_same_outputs(run(result, feeds), expected)
            compared += 1
    assert compared > 30


@pytest.mark.parametrize(("first", "is_constant"), [("past", False), ("batch_size", True)])
def test_only_an_axis_named_batch_is_taken_to_be_filled(first, is_constant):
    text = f"""g (float[{first},b,2,4] x) => (float[?,?,?] y) {{ {MEASURED}
        t = Concat<axis=0>(a, b2, v4)  y = Reshape(x, t) }}"""
    sizes = [{first: 2, "b": 3}, {first: 2, "b": 0}, {first: int(is_constant), "b": 3}]
    _, rules = check_strictly(parse(text, 13, **VECTORS), sizes)
    assert bool(rules["reshape_beside_batch"]) == is_constant


def test_an_empty_past_does_not_give_a_concat_its_batch():
    text = """g (float[old,past,4] p, float[b,t,4] x) => (int64[3] y) {
        k = Concat<axis=1>(p, x)  y = Shape(k) }"""
    check_strictly(parse(text), [{"old": 1, "past": 0, "b": 3, "t": 2}])


@pytest.mark.parametrize(
    ("layer", "length", "is_folded"),
    [
        ("AveragePool<kernel_shape=[3]>(p)", "t", False),
        ("MaxPool<kernel_shape=[3]>(p)", "t", False),
        ("AveragePool<kernel_shape=[3]>(p)", "5", True),
        ("Conv(p, w)", "t", True),
    ],
)
def test_padding_still_fills_an_empty_chunk(layer, length, is_folded):
    text = f"""g (float[1,2,{length}] x) => (float[?,?,?] y) {{
        r = Relu(x)  p = Pad(r, pads)  y = {layer} }}"""
    source = parse(text, 13, pads=[0, 0, 2, 0, 0, 2], w=np.ones((2, 2, 3), np.float32))
    result, _ = optimise(source)
    assert ("Pad" not in operators(result.graph)) == is_folded
    feeds = {"x": np.ones((1, 2, 5 if length == "5" else 0), np.float32)}
    assert_same_outputs(run(result, feeds), run(source, feeds))


@pytest.mark.parametrize(
    "layer",
    [
        "Conv(x, w)",
        "Conv<pads=[1,1]>(x, w3)",
        "ConvTranspose(x, w)",
        'Conv<auto_pad="SAME_UPPER">(x, w3)',
    ],
)
def test_the_runtime_refuses_a_convolution_with_an_empty_result(layer):
    """The rules count on this to know that a length is not 0."""
    weights = {"w": np.ones((2, 2, 1), np.float32), "w3": np.ones((2, 2, 3), np.float32)}
    source = parse(f"g (float[1,2,t] x) => (float[] y) {{ y = {layer} }}", **weights)
    with pytest.raises(Exception, match=r"Invalid input shape|dimension is <= 0"):
        run(source, {"x": np.ones((1, 2, 0), np.float32)})


@pytest.mark.parametrize(("first", "is_fused"), [("Relu(x)", False), ("Conv(x, w)", True)])
def test_a_norm_over_a_chunk_is_fused_only_if_the_chunk_cannot_be_empty(first, is_fused):
    text = f"""g (float[2,2,t] x) => (float[?,?,?] y) {{ h = {first}
        mean = ReduceMean<axes=[2]>(h)  c = Sub(h, mean)  s = Mul(c, c)  v = ReduceMean<axes=[2]>(s)
        e = Add(v, epsilon)  r = Sqrt(e)  y = Div(c, r) }}"""
    source = parse(text, 13, w=np.ones((2, 2, 1), np.float32), epsilon=np.float32(0.1))
    _, rules = check_strictly(source, [{"t": 4 if is_fused else 0}])
    assert bool(rules["fuse_layer_norm"]) == is_fused


ATTEND = "f = Transpose<perm=[0,2,1]>(k)  e = MatMul(q, f)  p = Softmax(e)  y = MatMul(p, k)"


def test_attention_to_an_empty_memory():
    text = f"g (float[1,t,4] q, float[1,past,4] k) => (float[?,?,?] y) {{ {ATTEND} }}"
    check_strictly(parse(text, 23), [{"t": 2, "past": 0}])


def test_attention_to_an_empty_past_and_new_tokens_is_fused():
    text = f"""g (float[1,t,4] q, float[1,past,4] old) => (float[?,?,?] y) {{
        k = Concat<axis=1>(old, q)  {ATTEND} }}"""
    _, rules = check_strictly(parse(text, 23), [{"t": 2, "past": 0}])
    assert rules["fuse_attention"]


def test_attention_within_each_of_no_detections():
    text = f"""g (float[5,3,4] x, bool[5] found) => (float[?,?,?] y) {{
        q = Compress<axis=0>(x, found)  k = Relu(q)  {ATTEND} }}"""
    feeds = {"x": np.ones((5, 3, 4), np.float32), "found": np.zeros(5, bool)}
    check_strictly(parse(text, 23), [feeds])


@pytest.mark.parametrize("axis", ["v0", "v1"])
def test_attention_over_all_but_the_first_of_one(axis):
    text = f"""g (float[n,t,4] x) => (float[?,?,?] y) {{
        q = Slice(x, v1, end, {axis})  k = Relu(q)  {ATTEND} }}"""
    check_strictly(parse(text, 23, end=[2**62], **VECTORS), [{"n": 1, "t": 1}])


def test_attention_among_no_detections():
    text = f"""g (float[1,5,4] x, bool[5] found) => (float[?,?,?] y) {{
        q = Compress<axis=1>(x, found)  k = Relu(q)  {ATTEND} }}"""
    feeds = {"x": np.ones((1, 5, 4), np.float32), "found": np.zeros(5, bool)}
    check_strictly(parse(text, 23), [feeds])
