"""Operators that are written out on the way down, each against ONNX Runtime."""

# ruff: noqa: E501 (a case to a line)

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support.onnx_migration import assert_migrates_at_every_size, migrated
from tests.support.onnx_models import parse, run
from zooport.migrations.onnx.expand import TRUSTED_BODIES
from zooport.migrations.onnx.schemas import NEWEST
from zooport_codecs.errors import ModelError

NEWEST_IN_RUNTIME = 28
X = "float[N,T,4] x"
QKV = "float[N,4,T,2] q, float[N,2,L,2] k, float[N,2,L,2] v"
FLAT_QKV = "float[N,T,8] q, float[N,L,4] k, float[N,L,4] v"

# An opset, a target, the inputs, the nodes, and any constants. The outputs are y, y2 and y3.
BODIES = {
    "BlackmanWindow": [(17, 13, X, "s = Shape(x) n = Gather(s, i) y = BlackmanWindow(n)", "int64 i = {1}")],
    "CastLike": [(15, 11, f"{X}, double[T] d", "y = CastLike(x, d)")],
    "CausalConvWithState": [(27, 18, "float[N,4,T] x, float[4,1,3] w", "y, y2 = CausalConvWithState(x, w)")],
    "CenterCropPad": [(18, 13, X, "y = CenterCropPad<axes=[1,2]>(x, s)", "int64[2] s = {2,7}")],
    "GeGLU": [(29, 20, f"{X}, float[N,T,4] b", "y = GeGLU(x, b)")],
    "Gelu": [(20, 9, X, 'y = Gelu(x) y2 = Gelu<approximate="tanh">(x)')],
    "GreaterOrEqual": [(16, 11, f"{X}, float[T,1] b", "y = GreaterOrEqual(x, b)")],
    "GroupNormalization": [(21, 13, "float[N,4,T] x, float[4] s", "y = GroupNormalization<num_groups=2>(x, s, s)")],
    "HammingWindow": [(n, 13, X, "s = Shape(x) n = Gather(s, i) y = HammingWindow(n)", "int64 i = {1}") for n in (17, 29)],
    "HannWindow": [(17, 13, X, "s = Shape(x) n = Gather(s, i) y = HannWindow(n) y2 = HannWindow<periodic=0>(n)", "int64 i = {1}")],
    "HardSwish": [(22, 7, X, "y = HardSwish(x)")],
    "LessOrEqual": [(16, 11, f"{X}, float[T,1] b", "y = LessOrEqual(x, b)")],
    "LinearAttention": [(27, 18, "float[N,T,4] q, float[N,T,4] k, float[N,T,4] v", 'y, y2 = LinearAttention<q_num_heads=2, kv_num_heads=2, update_rule="linear">(q, k, v)')],
    "MeanVarianceNormalization": [(29, 18, X, "y = MeanVarianceNormalization<axes=[2]>(x)")],
    "Mish": [(22, 7, X, "y = Mish(x)")],
    "NegativeLogLikelihoodLoss": [(13, 11, "float[N,4,T] x, int64[N,T] i", 'a = Abs(i) y = NegativeLogLikelihoodLoss<reduction="none", ignore_index=1>(x, a)')],
    "RMSNormalization": [(23, 11, f"{X}, float[{s}] s", f"y = RMSNormalization<axis={axis}>(x, s)") for axis, s in ((-1, "4"), (-1, "T,4"), (1, "4"), (1, "T,1"))],
    "Range": [(27, 21, "float[N] x", "s = Size(x) n = Cast<to=10>(s) a = Cast<to=10>(z) d = Cast<to=10>(h) y = Range(a, n, d)", "float z = {0}, float h = {0.5}")],
    "ReduceL1": [(18, 13, f"{X}, int64[1] a", "y = ReduceL1(x, a)")],
    "ReduceL2": [(18, 13, f"{X}, int64[1] a", "y = ReduceL2(x, a)")],
    "ReduceLogSum": [(18, 13, f"{X}, int64[1] a", "b = Abs(x) y = ReduceLogSum(b, a)")],
    "ReduceSumSquare": [(18, 13, f"{X}, int64[1] a", "y = ReduceSumSquare(x, a)")],
    "Relu": [(14, 13, "int32[N,T] x", "y = Relu(x)")],
    "SequenceMap": [(17, 16, X, "s = SequenceConstruct(x, x) m = SequenceMap<body=b (float[N,T,4] e) => (float[N,T,4] o) { o = Neg(e) }>(s) y = ConcatFromSequence<axis=0>(m)")],
    "SoftmaxCrossEntropyLoss": [(13, 11, "float[N,4,T] x, int64[N,T] i", 'a = Abs(i) y, y2 = SoftmaxCrossEntropyLoss<reduction="sum">(x, a)')],
    "SpaceToDepth": [(28, 13, "float[N,C,4,2] x", 'y = SpaceToDepth<blocksize=2, mode="CRD">(x)')],
    "SwiGLU": [(28, 13, f"{X}, float[N,T,4] b", "y = SwiGLU(x, b)")],
    "Swish": [(24, 7, X, "y = Swish<alpha=-1.5>(x)")],
    "ThresholdedRelu": [(10, 9, X, "y = ThresholdedRelu<alpha=-0.5>(x)")],
}  # fmt: skip

OURS = {
    "LayerNormalization": [
        *[(17, 16, f"{X}, float[{s}] s", f"y = LayerNormalization<axis={axis}>(x, s, s)") for axis, s in ((-1, "4"), (-1, "T,4"), (-1, "N,1,4"), (-1, "1"), (1, "4"), (1, "T,4"), (0, "T,1"))],
        (17, 7, f"{X}, float[4] s", "y, y2, y3 = LayerNormalization<epsilon=0.01>(x, s)"),
        (17, 13, f"{X}, float[4] s", 'y, "", y3 = LayerNormalization(x, s)'),
        *[(17, 13, f"{t}[N,7] x, {t}[7] s", "y = LayerNormalization(x, s, s)") for t in ("float", "float16", "double")],
    ],
    "RotaryEmbedding": [
        (23, 13, "float[N,2,T,4] x, float[N,T,2] c, float[N,T,2] s", "y = RotaryEmbedding(x, c, s) y2 = RotaryEmbedding<interleaved=1>(x, c, s)"),
        (23, 13, "float[N,T,8] x, float[9,1] c, float[9,1] s, int64[N,T] i", "p = Abs(i) y = RotaryEmbedding<num_heads=2, rotary_embedding_dim=2>(x, c, s, p)"),
        (23, 13, "float[N,T,12] x, float[N,T,2] c, float[N,T,2] s", "y = RotaryEmbedding<num_heads=2, rotary_embedding_dim=4, interleaved=1>(x, c, s)"),
    ],
    "Celu": [(12, target, X, f"y = Celu<alpha={alpha}>(x)") for alpha in (-0.5, 2.0) for target in (7, 11)],
    "AffineGrid": [
        (20, 16, f"float[N,{theta}] t, float[N,1,{sides}] x", f"s = Shape(x) y = AffineGrid<align_corners={align}>(t, s)")
        for theta, sides in (("2,3", "H,W"), ("3,4", "D,H,W")) for align in (0, 1)
    ],
    "Attention": [
        *[(23, target, f"{QKV}, {mask} m", f"y = Attention<is_causal={causal}>(q, k, v, m)") for mask in ("float[N,1,T,L]", "bool[T,L]") for causal in (0, 1) for target in (16, 27)],
        (23, 13, f"{FLAT_QKV}, float[T,L] m", "y = Attention<q_num_heads=4, kv_num_heads=2, scale=0.3, softcap=2.0>(q, k, v, m)"),
        (23, 16, f"{QKV}, float[N,2,P,2] p", 'y, y2, y3 = Attention<is_causal=1>(q, k, v, "", p, p)'),
        *[(23, 16, f"{QKV}, float[T,L] m", f'y, "", "", y2 = Attention<qk_matmul_output_mode={mode}, softcap=2.0>(q, k, v, m)') for mode in (0, 1, 3)],
        (24, 16, f"{QKV}, int64[N] i", 'n = Abs(i) y = Attention<is_causal=1>(q, k, v, "", "", "", n)'),
        (23, 16, f"{QKV}, float[T,L] m".replace("float", "float16"), "y = Attention(q, k, v, m)"),
        *[(25, target, f"{QKV}, float[T,L] m", "y = Attention(q, k, v, m)") for target in (16, 24)],
        *[(23, target, f"{QKV}, float[N,2,2,2] p, {t}[T,7] m".replace("L,", "5,"), "y, y2, y3 = Attention<is_causal=1>(q, k, v, m, p, p)") for t in ("float", "bool") for target in (16, 27)],
        (25, 24, "float[1,2,3,2] q, float[3,3] m", "y = Attention(q, q, q, m)"),
        (25, 24, QKV, "y = Attention<left_window_size=1>(q, k, v)"),
    ],
}  # fmt: skip


def model(opset, inputs, body, constants=""):
    source = parse(f"g ({inputs}) => () <{constants}> {{ {body} }}", opset)
    made = {name for node in source.graph.node for name in node.output}
    source.graph.output.extend(onnx.ValueInfoProto(name=n) for n in ("y", "y2", "y3") if n in made)
    return source


def change_x(feeds, change):
    if "x" not in feeds or feeds["x"].dtype.kind != "f":
        return feeds
    return {**feeds, "x": change(feeds["x"]).astype(feeds["x"].dtype)}


def large(feeds):
    return change_x(feeds, lambda x: x * 30)


def tiny(feeds):
    return change_x(feeds, lambda x: x * 1e-20)


def flat_and_far_from_zero(feeds):
    return change_x(feeds, lambda x: np.full_like(x, 1000.1))


def with_masked_rows(feeds):
    if "m" not in feeds:
        return feeds
    mask = feeds["m"].copy()
    is_bool = mask.dtype == bool
    mask[..., :1, :] = mask[..., :1] = False if is_bool else np.finfo(mask.dtype).min
    mask[..., 1:2, :] = False if is_bool else -np.inf
    return {**feeds, "m": mask}


def run_reference(source, feeds):
    names = [output.name for output in source.graph.output]
    with np.errstate(all="ignore"):
        return dict(zip(names, ReferenceEvaluator(source).run(None, feeds), strict=True))


def check(op, opset, target, *text):
    if opset > NEWEST:
        pytest.skip(f"this onnx has no opset {opset}")
    variations = (
        (dict, with_masked_rows)
        if op == "Attention"
        else (dict, large, tiny, flat_and_far_from_zero)
    )
    # The runtime has neither the newest opset nor a way to run SwiGLU.
    run_source = run if opset <= NEWEST_IN_RUNTIME and op != "SwiGLU" else run_reference
    return assert_migrates_at_every_size(model(opset, *text), target, variations, run_source)


@pytest.mark.parametrize("op", TRUSTED_BODIES)
def test_a_trusted_body_agrees_with_the_runtime(op):
    for case in BODIES[op]:
        result = check(op, *case)
        assert op not in [node.op_type for node in result.graph.node]


@pytest.mark.parametrize(("op", "case"), [(op, case) for op in OURS for case in OURS[op]])
def test_our_definition_agrees_with_the_runtime(op, case):
    check(op, *case)


@pytest.mark.parametrize(
    ("op", "opset", "target", "inputs", "body"),
    [
        ("DynamicQuantizeLinear", 11, 10, X, "y, y2, y3 = DynamicQuantizeLinear(x)"),
        ("MeanVarianceNormalization", 13, 8, X, "y = MeanVarianceNormalization<axes=[2]>(x)"),
        ("ReduceLogSumExp", 18, 13, f"{X}, int64[1] a", "y = ReduceLogSumExp(x, a)"),
        ("Attention", 23, 16, QKV, "y = Attention<scale=-1.0>(q, k, v)"),
        (
            "Attention",
            23,
            16,
            QKV,
            'y, "", "", y2 = Attention<is_causal=1, qk_matmul_output_mode=2>(q, k, v)',
        ),
    ],
)
def test_a_body_that_is_not_trusted_is_refused_by_name(op, opset, target, inputs, body):
    with pytest.raises(ModelError, match=f"{op} node 'y' cannot go to opset"):
        migrated(model(opset, inputs, body), target)
