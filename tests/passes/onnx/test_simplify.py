"""Each simplifying rule where it fires and where it must not, compared in ONNX Runtime."""

import numpy as np
import pytest

from tests.support.onnx_simplify import SIZES, check

f32 = np.float32
CONSTANTS = {
    **{f"i{n}": np.int64(n) for n in range(5)},
    **{f"v{n}": np.array([n]) for n in range(7)},
    "last": np.array([-1]),
    "end": np.array([2**63 - 1]),
    "front": np.array([-(2**63) + 1]),
    "zero": f32(0),
    "one": f32(1),
    "two": f32(2),
    "yes": np.True_,
    "no": np.False_,
    "ones": np.ones((2, 1, 1, 4), f32),
    "row": f32([1, 2, 3, 4]),
    "flat": np.array([-1, 4]),
    "pairs": np.array([-1, 2]),
    "heads": np.array([0, 0, -1, 2]),
    "unpadded": np.zeros(6, np.int64),
    "shifted": np.array([0, 0, 1, 0, 0, -1]),
    "order": np.arange(4),
    "reverse": np.arange(4)[::-1],
    "w": np.full((1, 8, 4), 0.1, f32),
    "r": np.full((1, 8, 2), 0.2, f32),
}
AB = "s = Shape(x); a = Gather(s, v0); b = Gather(s, v1)"
T = "Transpose<perm=[0,2,1]>"
STATE = (
    "s = Shape(x); b = Gather(s, v1); t = Concat<axis=0>(v1, b, v2); h = Expand(%s, t);"
    "o, y = LSTM<hidden_size=2>(x, w, r, , , h, h)"
)

# The inputs are x[a,b,4], z[a,c,4] and a boolean p. Each case has a body and the operators left.
FIRES = {
    "fold_constants": [
        ("k = Sqrt(row); y = Mul(x, k)", "Mul"),
        ("s = Shape(x); n = Gather(s, i2); k = Cast<to=1>(n); y = Div(x, k)", "Div"),
        ("s = Shape(x); y = Size(s)", ""),
    ],
    "lift_constants": [("k = Constant<value_floats=[1.0,2.0,3.0,4.0]>(); y = Mul(x, k)", "Mul")],
    "constant_shape_targets": [
        (f"{AB}; t = Concat<axis=0>(a, b, v2, last); y = Reshape(x, t)", "Reshape"),
        (
            f"{AB}; n = Mul(a, b); t = Concat<axis=0>(n, v4); y = Reshape<allowzero=1>(x, t)",
            "Reshape",
        ),
        (f"{AB}; t = Concat<axis=0>(v3, a, b, v4); y = Expand(x, t)", "Expand"),
    ],
    "merge_shape_expressions": [
        (f"{AB}; u = Shape(z); c = Gather(u, v0); y = Concat<axis=0>(b, c)", "Shape Gather"),
        ("s = Shape(x); n = Gather(s, i1); y = Unsqueeze(n, v0)", "Shape Gather"),
    ],
    "merge_equal_nodes": [
        ("u = Add(x, row); v = Add(row, x); y = Mul(u, v)", "Add Mul"),
        ("k = Sqrt(two); j = Sqrt(two); u = Pow(k, x); v = Pow(j, x); y = Sub(u, v)", "Pow Sub"),
    ],
    "remove_identity": [("u = Identity(x); v = Relu(u); y = Identity(v)", "Relu")],
    "remove_dropout": [("u = Dropout(x, zero, no); y = Relu(u)", "Relu")],
    "remove_neutral_operand": [
        ("u = Mul(one, x); v = Sub(u, zero); k = Pow(v, one); y = Relu(k)", "Relu"),
        ("s = Shape(x); k = ConstantOfShape(s); u = Add(k, x); y = Relu(u)", "Relu"),
    ],
    "decide_where": [("u = Neg(x); v = Where(no, u, x); y = Relu(v)", "Relu")],
    "remove_single_operand": [("u = Concat<axis=0>(x); v = Max(u); y = Relu(v)", "Relu")],
    "remove_whole_copy": [
        ("u = Slice(x, v0, end, v1); v = Pad(u, unpadded); y = Relu(v)", "Relu"),
        (f"{AB}; u = Slice(x, v0, b, v1); v = Gather<axis=2>(u, order); y = Relu(v)", "Relu"),
    ],
    "remove_repeated_operator": [("u = Neg(x); v = Neg(u); k = Relu(v); y = Relu(k)", "Relu")],
    "remove_cast": [("u = Cast<to=1>(x); v = CastLike(u, z); y = Relu(v)", "Relu")],
    "merge_casts": [("u = Cast<to=11>(x); y = Cast<to=6>(u)", "Cast")],
    "swap_negated_where": [("q = Not(p); y = Where(q, x, row)", "Where")],
    "invert_comparison": [
        ("u = Cast<to=7>(x); v = Less(u, i1); y = Not(v)", "Cast GreaterOrEqual")
    ],
    "fold_into_fill": [
        ("s = Shape(x); k = ConstantOfShape(s); y = Add(k, two)", "Shape ConstantOfShape"),
        ("s = Shape(x); k = Expand(two, s); y = Cast<to=7>(k)", "Shape ConstantOfShape"),
    ],
    "leave_to_broadcasting": [("s = Shape(x); u = Expand(row, s); y = Sub(u, x)", "Sub")],
    "remove_zero_state": [(STATE % "zero", "LSTM")],
    "merge_transposes": [(f"u = {T}(x); y = Transpose(u)", "Transpose")],
    "cancel_transposes": [
        (f"u = {T}(x); v = Sigmoid(u); k = Mul(u, v); y = {T}(k)", "Sigmoid Mul"),
        ("u = Transpose(x); v = Softmax<axis=1>(u); y = Transpose(v)", "Softmax"),
        ("u = Transpose<perm=[1,0,2]>(x); v = Pow(row, u); y = Transpose(v)", "Pow Transpose"),
    ],
    "transpose_once": [(f"u = {T}(x); v = {T}(z); y = Concat<axis=2>(u, v)", "Concat Transpose")],
    "merge_reshapes": [
        ("u = Reshape(x, heads); v = Unsqueeze(u, v0); y = Reshape(v, flat)", "Reshape"),
        ("u = Unsqueeze(x, v1); v = Gather<axis=1>(u, i0); y = Relu(v)", "Relu"),
        ("u = Unsqueeze(x, v0); y = Transpose<perm=[1,2,0,3]>(u)", "Unsqueeze"),
        ("s = Shape(x); u = Reshape(x, flat); v = Reshape(u, s); y = Relu(v)", "Relu"),
    ],
    "unwrap_transpose": [
        ("u = Unsqueeze(x, v0); v = Transpose<perm=[3,1,2,0]>(u); y = Squeeze(v, v3)", "Transpose"),
        (
            f"{AB}; t = Concat<axis=0>(v4, a, b); u = Reshape(x, flat); v = Transpose(u);"
            "y = Reshape(v, t)",
            "Transpose",
        ),
    ],
    "constant_slice_bounds": [(f"{AB}; y = Slice(x, v1, b, v1)", "Slice")],
    "merge_slices": [
        ("u = Slice(x, v1, end, v1, v2); y = Slice(u, v1, v3, v1)", "Slice"),
        ("u = Slice(x, last, front, v2, last); y = Slice(u, v1, end, last, v2)", "Slice"),
        ("u = Slice(x, v0, last, v0); y = Slice(u, last, end, v1)", "Slice"),
    ],
    "merge_concats": [
        ("u = Concat<axis=1>(x, z); y = Concat<axis=-2>(z, u)", "Concat"),
        ("u, v = Split<axis=2>(x); k = Concat<axis=2>(u, v); y = Relu(k)", "Relu"),
    ],
    "undo_concat": [
        ("u = Neg(x); v = Concat<axis=2>(x, u); y = Slice(v, v4, end, v2)", "Neg"),
    ],
    "split_for_slices": [
        ("u = Slice(x, v2, end, v2); v = Slice(x, v0, v2, v2); y = Sub(u, v)", "Split Sub")
    ],
    "reshape_before_split": [
        (
            "u, v = Split<axis=2>(x); k = Reshape(u, heads); j = Reshape(v, heads); y = Sub(k, j)",
            "Unsqueeze Split Sub",
        ),
        (
            "u, v = Split<axis=2>(x); k = Flatten<axis=2>(u); j = Reshape(v, pairs); y = Sub(k, j)",
            "Reshape Split Sub",
        ),
        (
            "s = Slice(x, v0, v2, v2); u, v = Split<axis=2>(s); k = Squeeze(u, v2);"
            "j = Squeeze(v, v2); y = Sub(k, j)",
            "Slice Gather Gather Sub",
        ),
    ],
    "transpose_before_split": [
        (
            f"u, v = Split<axis=2>(x); k = {T}(u); j = {T}(v); k2 = Sin(k); y = Sub(k2, j)",
            "Transpose Split Sin Sub",
        )
    ],
    "reshape_by_reduction": [
        ("u = ReduceSum<keepdims=0>(x, v1); y = Unsqueeze(u, v1)", "ReduceSum"),
        ("u = ReduceSum(x, v1); y = Squeeze(u, v1)", "ReduceSum"),
    ],
    "reshape_by_gather": [
        ("u = Slice(x, v1, v2, v2); y = Squeeze(u, v2)", "Gather"),
        ("u = Gather<axis=1>(x, i0); y = Unsqueeze(u, v1)", "Gather"),
    ],
    "reshape_before_elementwise": [
        ("u = Unsqueeze(x, v0); v = Pow(two, u); k = Tanh(v); y = Squeeze(k, v0)", "Pow Tanh"),
        ("n = ReduceMax<keepdims=0>(x); u = Div(row, n); y = Unsqueeze(u, v1)", "ReduceMax Div"),
    ],
    "resolve_sequence": [
        (
            "e = SequenceEmpty(); s = SequenceInsert(e, x); t = SequenceInsert(s, z, i0);"
            "q = SequenceErase(t); u = SequenceAt(q, i0); y = Relu(u)",
            "Relu",
        ),
    ],
    "concat_known_sequence": [
        ("s = SequenceConstruct(x, z); y = ConcatFromSequence<axis=1>(s)", "Concat")
    ],
    "split_without_sequence": [
        ("s = SplitToSequence<axis=2>(x, i3); y = SequenceAt(s, i1)", "Split"),
        ("s = SplitToSequence<axis=2, keepdims=0>(x); y = SequenceAt(s, i1)", "Gather"),
        ("s = SplitToSequence<axis=2, keepdims=0>(x, i1); y = SequenceAt(s, i1)", "Gather"),
    ],
}

# Every operator of these must stay.
NEAR_MISSES = {
    "swapped sizes": f"{AB}; t = Concat<axis=0>(b, a, v2, v2); y = Reshape(x, t)",
    "different names": "s = Shape(x); u = Shape(z); y = Sub(s, u)",
    "different attributes": "u = Elu<alpha=0.5>(x); v = Elu<alpha=2.0>(x); y = Add(u, v)",
    "different order": "u = Sub(x, row); v = Sub(row, x); y = Mul(u, v)",
    "training dropout": "u = Dropout(x, zero, p); y = Relu(u)",
    "enlarging ones": "u = Mul(x, ones); y = Relu(u)",
    "zero on the left": "u = Sub(zero, x); y = Relu(u)",
    "enlarging where": "u = Where(yes, row, x); y = Relu(u)",
    "reversing slice": "u = Slice(x, last, front, v1, last); y = Relu(u)",
    "slice of an axis that may be longer": "u = Slice(x, v0, v3, v1); y = Relu(u)",
    "shifting pad": "u = Pad(x, shifted); y = Relu(u)",
    "permuting gather": "u = Gather<axis=2>(x, reverse); y = Relu(u)",
    "different roundings": "u = Floor(x); v = Neg(u); y = Ceil(v)",
    "lossy cast": "u = Cast<to=10>(x); y = Cast<to=1>(u)",
    "comparison of floats": "u = Log(x); v = Less(u, one); y = Not(v)",
    "expand that is needed": "s = Shape(x); u = Expand(row, s); y = Sub(u, two)",
    "state that is not zero": STATE % "one",
    "transposes that differ": f"u = {T}(x); v = Transpose<perm=[1,2,0]>(x); k = Flatten<axis=0>(u);"
    "j = Flatten<axis=0>(v); y = Sub(k, j)",
    "shared between transposes": f"u = {T}(x); v = Relu(u); k = {T}(v); y = MatMul(k, v)",
    "softmax between reshapes": "u = Reshape(x, heads); v = Softmax(u); y = Reshape(v, flat)",
    "slices from the end": "u = Slice(x, v0, last, v1); y = Slice(u, last, end, v1)",
    "concats on two axes": "u = Concat<axis=1>(x, z); y = Concat<axis=2>(u, u)",
    "parts swapped": "u, v = Split<axis=2>(x); y = Concat<axis=2>(v, u)",
    "slice across operands": "u = Neg(x); v = Concat<axis=2>(x, u); y = Slice(v, v2, v6, v2)",
    "overlapping slices": "u = Slice(x, v1, end, v2); v = Slice(x, v0, v3, v2); y = Sub(u, v)",
    "parts reshaped apart": "u, v = Split<axis=2>(x); k = Unsqueeze(u, v2); j = Unsqueeze(v, v3);"
    "y = Sub(k, j)",
    "another axis restored": "u = ReduceSum<keepdims=0>(x, v1); y = Unsqueeze(u, v0)",
    "gather of another shape": "u = Gather<axis=1>(x, i0); y = Unsqueeze(u, v0)",
    "sequence of varying length": "s = SplitToSequence<axis=1>(x); y = SequenceAt(s, i0)",
}


def model(body):
    return f"g (float[a,b,4] x, float[a,c,4] z, bool p) => (y) {{ {body.replace(';', chr(10))} }}"


def operators_in(body):
    return " ".join(
        step.split("= ")[1].split("(")[0].split("<")[0] for step in body.split(";") if step.strip()
    )


@pytest.mark.parametrize(
    ("rule", "body", "left"), [(rule, *case) for rule, cases in FIRES.items() for case in cases]
)
def test_fires(rule, body, left):
    assert rule in check(model(body), left, **CONSTANTS)


@pytest.mark.parametrize("body", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_near_miss(body):
    check(model(body), operators_in(body), **CONSTANTS)


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_older_spellings(opset):
    slices = (
        "u = Slice<starts=[1], ends=[9], axes=[1]>(x); v = Slice<starts=[0], ends=[3], axes=[2]>(u)"
    )
    if opset > 9:
        slices = "u = Slice(x, v1, end, v1); v = Slice(u, v0, v3, v2)"
    grow = "k = Unsqueeze<axes=[0]>(v); y = Unsqueeze<axes=[2]>(k)"
    if opset > 11:
        grow = "k = Unsqueeze(v, v0); y = Unsqueeze(k, v2)"
    check(model(f"{slices}; {grow}"), "Slice Unsqueeze", opset=opset, **CONSTANTS)


def test_empty_axes_still_reshape():
    """0 and -1 together would fail on an empty axis, so this target stays computed."""
    text = """g (float[2,a,b,c] x) => (y) {
        s = Shape(x)  a = Gather(s, v1)  b = Gather(s, v2)  c = Gather(s, v3)
        n = Mul(b, c)  t = Concat<axis=0>(v2, a, n)  y = Reshape(x, t) }"""
    left = "Shape Gather Gather Gather Mul Concat Reshape"
    check(text, left, sizes=[*SIZES, {"a": 0, "b": 2, "c": 3}], **CONSTANTS)


def test_merged_reshapes_keep_an_empty_axis():
    text = """g (float[a,b,4] x) => (y) {
        s = Shape(x)  a = Gather(s, v0)  b = Gather(s, v1)
        t = Concat<axis=0>(b, a, v4)  u = Reshape<allowzero=1>(x, t)
        k = Concat<axis=0>(b, v2, v2, a)  y = Reshape(u, k) }"""
    left = "Shape Gather Gather Concat Reshape"
    check(text, left, sizes=[*SIZES, {"a": 2, "b": 0}], **CONSTANTS)
