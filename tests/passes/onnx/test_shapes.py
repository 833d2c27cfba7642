"""Inferred shapes, against those that ONNX Runtime finds."""

import itertools

import numpy as np
import pytest

from tests.support.onnx_models import parse, run
from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.shapes import sizes
from zooport_codecs.formats.onnx.decode import from_proto

a, b = sizes.named("a"), sizes.named("b")
END = 2**63 - 1


def output_shapes(text, opset=17, **weights):
    net = from_proto(parse(text, opset, **weights))
    dialect = OnnxDialect(net)
    return [dialect.shape(value) for value in net.graph.outputs]


def evaluate(size, n):
    """`size` for a = n, or None if it is unknown or opaque."""
    if isinstance(size, int):
        return size
    total = 0
    for monomial, term in size.terms.items():
        for symbol, power in monomial:
            operands = [evaluate(operand, n) for operand in symbol.operands]
            function = {"'a'": lambda: n, "min": min, "max": max, "floor": int.__floordiv__}
            if symbol.kind not in function or None in operands:
                return None
            term *= function[symbol.kind](*operands) ** power
        total += term
    return total


def compare_lengths(body, lengths, **weights):
    """How many lengths of y's last axis were inferred. All of them must be right."""
    inferred = 0
    model = parse(f"g (float[1,1,a] x) => (float[] y) {{ {body} }}", **weights)
    [varying] = output_shapes(f"g (float[1,1,a] x) => (float[] y) {{ {body} }}", **weights)
    for n in lengths:
        actual = run(model, {"x": np.zeros((1, 1, n), np.float32)})["y"].shape[-1]
        [fixed] = output_shapes(f"g (float[1,1,{n}] x) => (float[] y) {{ {body} }}", **weights)
        for size in (varying[-1], fixed[-1]):
            assert evaluate(size, n) in (None, actual), (body, weights, n)
            inferred += evaluate(size, n) is not None
    return inferred


@pytest.mark.parametrize("step", [1, 2, -1, -2])
def test_slices(step):
    inferred = 0
    for start, end in itertools.product([0, 2, -1, -4, END], [0, 3, -1, -4, END, -END]):
        bounds = {"s": [start], "e": [end], "axes": [-1], "t": [step]}
        inferred += compare_lengths("y = Slice(x, s, e, axes, t)", (0, 1, 3, 6), **bounds)
    assert inferred >= (220 if step > 0 else 100)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_windows(op):
    inferred, inputs = 0, "x, w" if "Conv" in op else "x"
    options = ["pads=[1,2]", 'auto_pad="SAME_UPPER"', 'auto_pad="VALID"']
    options += ["dilations=[2]"] if "Conv" in op else ["ceil_mode=1", "ceil_mode=1, pads=[0,2]"]
    for stride, option in itertools.product((1, 2, 3), options):
        body = f"y = {op}<kernel_shape=[3], strides=[{stride}], {option}>({inputs})"
        inferred += compare_lengths(body, (5, 6, 7), w=np.ones((1, 1, 3), np.float32))
    assert inferred >= 50


@pytest.mark.parametrize("scale", [2, 0.5, 1.5, 0.7, 1 / 3])
def test_resizing(scale):
    assert compare_lengths("y = Resize(x, , s)", (3, 9, 10), s=np.float32([1, 1, scale]))


@pytest.mark.parametrize("dim", ["?", '"?"', '""', "-1", "None"])
def test_unnamed_sizes_are_never_equal(dim):
    [(rows, columns)] = output_shapes(f"g (float[{dim},{dim}] x) => (float[] y) {{ y = Relu(x) }}")
    assert rows != columns and not isinstance(rows, int)


def test_annotations_are_not_believed():
    text = "g (float[a,b] x) => (float[1,7] y) <float[1,7] r> { r = Relu(x)\n y = Relu(r) }"
    assert output_shapes(text) == [(a, b)]


def test_a_default_does_not_fix_the_shape_of_its_input():
    text = "g (float[a] x) => (float[] y) { y = Relu(x) }"
    assert output_shapes(text, x=np.ones(3, np.float32)) == [(a,)]


@pytest.mark.parametrize("onesided", [0, 1])
@pytest.mark.parametrize("frame", ["window", '"", width', "window, width"])
def test_short_time_fourier_transform(frame, onesided):
    body = f"y = STFT<onesided={onesided}>(x, step, {frame})"
    weights = {"step": np.int64(3), "width": np.int64(8), "window": np.ones(8, np.float32)}
    text = f"g (float[2,a,1] x) => (float[] y) {{ {body} }}"
    [shape] = output_shapes(text, **weights)
    for n in (8, 10, 11, 40):
        actual = run(parse(text, **weights), {"x": np.zeros((2, n, 1), np.float32)})["y"].shape
        assert tuple(evaluate(size, n) for size in shape) == actual


def test_rare_operators_keep_symbols():
    text = 'g (float[a,b] x) => (float[] y) { y = Einsum<equation="ij->ji">(x) }'
    assert output_shapes(text) == [(b, a)]


def test_an_invalid_node_has_no_shape():
    assert output_shapes("g (float[2] x, float[3] z) => (float[] y) { y = Add(x, z) }") == [None]


def test_a_loop_keeps_only_the_sizes_that_every_trip_keeps():
    kept, grown, late = output_shapes("""
        g (float[a,b] x, int64 n) => (float[] p, float[] q, float[] r) {
            p, q, r = Loop(n, , x, x, x) <body = body (int64 i, bool go, float[] u, float[] v,
                    float[] w) => (bool on, float[] u2, float[] v2, float[] w2) {
                on = Identity(go)
                u2 = Relu(u)
                v2 = Concat<axis=0>(v, u)
                w2 = Relu(v)
            }>
        }""")
    assert kept == (a, b)
    assert grown[1] == late[1] == b
    assert len({a, a * 2, grown[0], late[0]}) == 4


def test_a_sequence_that_a_loop_fills_has_the_shape_of_its_members():
    [(trips, rows, columns)] = output_shapes("""
        g (float[a,4] x, int64 n) => (float[] y) {
            none = SequenceEmpty()
            all = Loop(n, , none) <body = body (int64 i, bool go, seq(float[]) s)
                    => (bool on, seq(float[]) more) {
                on = Identity(go)
                more = SequenceInsert(s, x)
            }>
            y = ConcatFromSequence<axis=0, new_axis=1>(all)
        }""")
    assert columns == 4 and trips != rows
