"""The inferred shapes of the rarer operators, against those that ONNX Runtime gives.

ONNX's own inference may be trusted only for an operator that has a case here.
"""

import itertools
import re

import numpy as np
import pytest

from tests.support.onnx_models import parse, run
from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.standard import TRUSTED_SHAPES
from zooport_codecs.formats.onnx.decode import from_proto

CONSTANTS = {
    "three": np.int64(3),
    "eight": np.int64(8),
    "rate": np.int64(8000),
    "low": np.float32(0),
    "high": np.float32(4000),
    "hot": np.float32([0, 1]),
    "crop": np.array([3, 1]),
    "image": np.array([1, 2, 3, 4]),
    "scale": np.float32(1),
    "point": np.uint8(0),
}
QUANTISED = "x, scale, point, z, scale, point, scale, point"
# The inputs, and the node. Each letter is tried as 0, 1 and 3.
CASES = [
    ("float[1,2,3] x", "y = AffineGrid(x, image)"),
    ("float[a,b] x", "y = Bernoulli(x)"),
    ("", "y = BlackmanWindow(eight)"),
    ("", "y = HammingWindow<periodic=0>(eight)"),
    ("", "y = HannWindow(eight)"),
    ("float[a,b] x", "y = CenterCropPad(x, crop)"),
    ("float[a,b,2] x", "y = CenterCropPad<axes=[-1,0]>(x, crop)"),
    ("float[a,b] x, bool[c] z", "y = Compress<axis=-1>(x, z)"),
    ("float[a,b] x, bool[c] z", "y = Compress(x, z)"),
    ("float[a,b,b] x", "y = Det(x)"),
    ("float[a,b] x", "y = EyeLike(x)"),
    ("float[a,2,3,3] x, float[a,b,c,2] z", "y = GridSample(x, z)"),
    ("", "y = MelWeightMatrix(three, eight, rate, low, high)"),
    ("float[a,b] x", "y = Multinomial<sample_size=2>(x)"),
    ("float[a,b,4] x, float[a,c,b] z", "y = NonMaxSuppression(x, z, three)"),
    ("int64[a,b] x", "y = OneHot<axis=-2>(x, three, hot)"),
    ("", "y = RandomNormal<shape=[2,1]>()"),
    ("", "y = RandomUniform<shape=[3]>()"),
    ("float[a,b,2] x, int64[b] z", "y = ReverseSequence(x, z)"),
    ("float[a,b,4,4] x, float[c,4] z, int64[c] k", "y = RoiAlign<output_height=2>(x, z, k)"),
    ("float[a,b,4,6] x", "y = SpaceToDepth<blocksize=2>(x)"),
    ("float[a,b,4,2] x, float[a,b,c,2] z", "y = TensorScatter(x, z)"),
    ("float[a,b] x", "y, i, j, n = Unique(x)"),
    ("float[a,b] x", "y, i, j, n = Unique<axis=1>(x)"),
    # These have rules of our own.
    ("float[a,4,1] x", "y = DFT<onesided=1>(x)"),
    ("float[2,5,a,2] x", "y = DFT<inverse=1>(x, eight)"),
    ("float[2,5,2] x", "y = DFT<inverse=1, onesided=1>(x)"),
    ("float[2,6,1] x, int64 z", "k = Add(z, three)  y = DFT(x, k)"),
    ("float[a,b,c,2] x", "y = MeanVarianceNormalization(x)"),
    ("float[a,2,b] x, float[c,b,4] z", 'y = Einsum<equation="bij,bjk->bik">(x, z)'),
    ("float[a,b,2] x, float[c,1,2] z", 'y = Einsum<equation="...j, ...j -> ...">(x, z)'),
    ("float[a,b,2] x, float[2,c] z", 'y = Einsum<equation="...kj,ja">(x, z)'),
    ("float[a,a,b] x", 'y = Einsum<equation="iij->ji">(x)'),
    (
        "float[a,b,8] x, float[a,c,4] z, float[a,c,6] k",
        "y = Attention<q_num_heads=4, kv_num_heads=2>(x, z, k)",
    ),
    ("float[a,4,b,2] x, float[a,2,c,2] z, float[a,2,c,5] k", "y = Attention(x, z, k)"),
    ("uint8[a,b,2] x, uint8[c,2,4] z", f"y = QLinearMatMul({QUANTISED})"),
    ("uint8[1,2,5,4] x, uint8[3,2,2,2] z", f"y = QLinearConv<strides=[2,1]>({QUANTISED})"),
]


def test_every_trusted_operator_has_a_case():
    assert {name for _, node in CASES for name in re.findall(r"= (\w+)", node)} >= TRUSTED_SHAPES


def inferred_shapes(inputs, node, opset):
    net = from_proto(parse(f"g ({inputs}) => (y) {{ {node} }}", opset, **CONSTANTS))
    dialect = OnnxDialect(net)
    return [dialect.shape(value) for value in net.graph.nodes[-1].outputs]


def declared(ports, shapes, is_named):
    """The inputs with their sizes, or with names for them, and what those names stand for."""
    texts, meanings = [], {}
    for (dtype, name), shape in zip(ports, shapes, strict=True):
        dims = [f"{name}{axis}" if is_named(name, axis) else n for axis, n in enumerate(shape)]
        meanings |= {sizes.named(f"{name}{axis}"): n for axis, n in enumerate(shape)}
        texts.append(f"{dtype}{dims or ''} {name}".replace("'", ""))
    return ", ".join(texts), meanings


@pytest.mark.parametrize(("inputs", "node"), CASES, ids=[node for _, node in CASES])
def test_inferred_sizes_are_those_of_the_runtime(inputs, node):
    opset = 24 if re.search("TensorScatter|Attention", node) else 21
    found = re.findall(r"(\w+)(?:\[(.*?)\])? (\w)", inputs)
    ports = [(dtype, name) for dtype, _, name in found]
    letters = sorted(set(re.findall("[abc]", "".join(dims for _, dims, _ in found))))
    outputs = re.search(r"(y[, \w]*) =", node)[1]
    model = parse(f"g ({inputs}) => ({outputs}) {{ {node} }}", opset, **CONSTANTS)
    namings = [lambda *_: False, lambda *_: True, lambda n, _: n == "x", lambda n, _: n != "x"]
    namings.append(lambda _, axis: axis == 0)
    compared = 0
    for choice in itertools.product((0, 1, 3), repeat=len(letters)):
        given = dict(zip(letters, choice, strict=True))
        shapes = [[int(given.get(d, d)) for d in dims.split(",") if d] for _, dims, _ in found]
        feeds = {
            name: np.zeros(shape, dtype.replace("float", "float32"))
            for (dtype, name), shape in zip(ports, shapes, strict=True)
        }
        try:
            actual = [array.shape for array in run(model, feeds).values()]
        except Exception:
            continue
        for is_named in namings:
            text, meanings = declared(ports, shapes, is_named)
            for shape, right in zip(inferred_shapes(text, node, opset), actual, strict=True):
                assert shape is None or len(shape) == len(right)
                for size, length in zip(shape or (), right, strict=False):
                    number = size if isinstance(size, int) else meanings.get(size)
                    assert number in (None, length), (text, choice)
                    compared += number is not None
    assert compared or "Unique(" in node or "Compress(" in node


def test_an_operator_without_a_case_has_a_type_but_no_shape():
    text = (
        "g (float[1,1,2,2] x, int64[1,1,2,2] i) => (y) { y = MaxUnpool<kernel_shape=[2,2]>(x, i) }"
    )
    net = from_proto(parse(text))
    facts = OnnxDialect(net).facts(net.graph.outputs[0])
    assert (facts.dtype, facts.shape) == ("float32", None)
