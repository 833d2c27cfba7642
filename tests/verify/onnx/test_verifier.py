import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_verify import check, saved, verifier_for
from tests.support.shared import zoo_files
from zooport.dialects.onnx.runtime import OnnxProgram
from zooport.dialects.onnx.staging import stage
from zooport.passes.onnx.default import PASSES
from zooport_codecs.formats import read_net
from zooport_codecs.graph import fuse

RELU = "g (float[N,8] x) => (float[N,8] y) { y = Relu(x) }"


def gelu(root, kind="float", dtype=np.float32):
    return parse(
        f"""g ({kind}[N,64] x) => ({kind}[N,64] y) {{
            a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half) }}""",
        opset=20,
        root=dtype(root),
        one=dtype(1),
        half=dtype(0.5),
    )


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_a_right_fusion_passes_and_a_near_miss_does_not(tmp_path, kind, dtype):
    fused = parse(f"g ({kind}[N,64] x) => ({kind}[N,64] y) {{ y = Gelu(x) }}", opset=20)
    right = check(gelu(2**0.5, kind, dtype), fused, tmp_path)
    assert right.outcome == "passed"
    assert right.facts == {"input_sets": [{"N": 1}, {"N": 2}], "compared": "outputs"}
    wrong = check(gelu(1.4, kind, dtype), fused, tmp_path)
    assert (wrong.outcome, wrong.reason) == ("mismatch", "the outputs differ")
    assert 1e-3 < wrong.max_error < 1e-2


@pytest.mark.parametrize("shape", ["B,T,32", "1,4,32"])
@pytest.mark.parametrize(("right", "wrong"), [(1e-5, 1e-6), (1e-6, 1e-12)])
def test_a_wrong_epsilon_is_a_mismatch(tmp_path, shape, right, wrong):
    def norm(epsilon):
        body = f"y = LayerNormalization <epsilon = {epsilon}> (x, scale)"
        text = f"g (float[{shape}] x) => (float[{shape}] y) {{ {body} }}"
        return parse(text, scale=np.ones(32, np.float32))

    assert check(norm(right), norm(wrong), tmp_path).outcome == "mismatch"


def test_a_lost_guard_against_zero_is_a_mismatch(tmp_path):
    text = "g (float[2,8] x) => (float[2,8] y) {{ a = Abs(x) {} }}"
    source = parse(text.format("b = Add(a, tiny) y = Log(b)"), tiny=np.float32(1e-10))
    assert check(source, parse(text.format("y = Log(a)")), tmp_path).outcome == "mismatch"


def test_a_wrong_upper_bound_is_a_mismatch(tmp_path):
    text = "g (float[N,512] x) => (float[N,512] y) {{ y = {} }}"
    source = parse(text.format("Clip(x, low, high)"), low=np.float32(0), high=np.float32(6))
    assert check(source, parse(text.format("Relu(x)")), tmp_path).outcome == "mismatch"


def test_a_result_that_only_suits_one_batch_size_is_a_mismatch(tmp_path):
    frozen = "g (float[N,8] x) => (float[N,8] y) { a = Reshape(x, shape) y = Relu(a) }"
    verdict = check(parse(RELU), parse(frozen, shape=[1, 8]), tmp_path)
    assert (verdict.outcome, verdict.reason) == ("mismatch", "the result does not run")
    assert "Reshape" in verdict.detail


def with_sparse_output(values, indices):
    """A model whose one output is a sparse 2 x 3 constant."""
    values = onnx.numpy_helper.from_array(np.array(values, np.float32), "y")
    indices = onnx.numpy_helper.from_array(np.array(indices, np.int64))
    model = parse("g () => () {}")
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 3]))
    model.graph.output.append(onnx.helper.make_sparse_tensor_value_info("y", 1, [2, 3]))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_output_is_compared_as_a_dense_one(tmp_path, indices):
    source = with_sparse_output([7, 9], indices)
    outputs = OnnxProgram(saved(source, tmp_path)).open().run({})
    np.testing.assert_array_equal(outputs["y"], [[0, 7, 0], [0, 0, 9]])
    assert check(source, source, tmp_path).outcome == "passed"
    assert check(source, with_sparse_output([7, 9], [1, 4]), tmp_path).outcome == "mismatch"


def test_a_result_that_does_not_load_is_a_mismatch(tmp_path):
    verdict = check(parse(RELU), parse(RELU.replace("Relu", "Unheard")), tmp_path)
    assert (verdict.outcome, verdict.reason) == ("mismatch", "the result does not load")
    assert "Unheard" in verdict.detail


def test_a_result_that_the_runtimes_optimiser_refuses_is_a_mismatch(tmp_path):
    text = """g (int8[N,8] x) => (float[8,N] y) {
        d = DequantizeLinear(x, scale, zero) y = Transpose <perm = [1, 0]> (d) }"""
    weights = {"scale": np.float32(2), "zero": np.int8(0)}
    source, result = (parse(text, opset=opset, **weights) for opset in (19, 21))
    try:
        onnxruntime.InferenceSession(result.SerializeToString())
    except Exception:
        verdict = check(source, result, tmp_path)
    else:
        pytest.skip("this version of the runtime optimises the model")
    assert verdict.reason == "the result does not load with optimisations on"
    assert check(result, result, tmp_path).outcome == "passed"


@pytest.mark.parametrize(
    ("signature", "detail"),
    [
        ("(float[N] b, float[N] a) => (float[N] y, float[N] z)", "inputs ['a', 'b'] became"),
        ("(float[N] a, float[N] b) => (float[N] z, float[N] y)", "outputs ['y', 'z'] became"),
        ("(float[N] a, float[N] b) => (float[N] y)", "outputs ['y', 'z'] became ['y']"),
        ("(float[N] a, double[N] b) => (float[N] y, float[N] z)", "'b' is float64, not float32"),
        ("(float[N] a, float[5] b) => (float[N] y, float[N] z)", "has the shape (5,)"),
    ],
)
def test_a_changed_interface_is_a_mismatch(tmp_path, signature, detail):
    body = "{ y = Neg(a) z = Abs(b) }"
    source = parse(f"g (float[N] a, float[N] b) => (float[N] y, float[N] z) {body}")
    verdict = check(source, parse(f"g {signature} {body}"), tmp_path)
    assert (verdict.outcome, verdict.reason) == ("mismatch", "the interface changed")
    assert detail in verdict.detail


def test_an_overridable_default_is_overridden(tmp_path):
    text = "g (float[N,8] x, float[8] w) => (float[N,8] y) {{ y = {} }}"
    ones = np.ones(8, np.float32)
    source = parse(text.format("Mul(x, w)"), w=ones)
    assert check(source, source, tmp_path).outcome == "passed"
    assert check(source, parse(text.format("Identity(x)"), w=ones), tmp_path).outcome == "mismatch"
    assert "lost its default" in check(source, parse(text.format("Mul(x, w)")), tmp_path).detail


def test_weights_that_ir_3_lists_as_inputs_may_go(tmp_path):
    text = "g (float[N,8] x, float[8] w) => (float[N,8] y) { a = Mul(x, w) y = Relu(a) }"
    source = parse(text, opset=8, ir_version=3, w=np.ones(8, np.float32))
    assert check(source, parse(RELU), tmp_path).outcome == "passed"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Unheard(x)", "the runtime cannot load the source"),
        ("y = Reshape(x, shape)", "the source does not run on the inputs tried"),
        ("a = Sub(x, x) y = Div(a, a)", "the source returns NaN on the inputs tried"),
    ],
)
def test_a_source_that_shows_nothing_is_skipped(tmp_path, body, reason):
    model = parse(f"g (float[N,8] x) => (float[?,?] y) {{ {body} }}", shape=[1009, 3])
    verdict = check(model, model, tmp_path)
    assert (verdict.outcome, verdict.reason) == ("skipped", reason)
    assert verdict.detail


def test_limits_cost_only_the_check(tmp_path):
    endless = parse(
        """g (float[4] x) => (float[4] y) {
            y = Loop(count, "", x) <body = b (int64 i, bool go, float[4] a) => (bool on, float[4] c)
                { on = Identity(go) c = Neg(a) }> }""",
        count=np.int64(2**60),
    )
    assert check(endless, endless, tmp_path, timeout=0.3).reason == "the source takes too long"
    verdict = check(endless, endless, tmp_path, memory=1 << 20)
    assert (verdict.outcome, verdict.reason) == ("skipped", "the source does not fit in memory")
    assert check(parse(RELU), parse(RELU), tmp_path).outcome == "passed"


def test_the_source_runs_once_for_many_checks(tmp_path):
    path = saved(gelu(2**0.5), tmp_path)
    verifier = verifier_for(path, tmp_path)
    assert verifier.check(read_net(saved(gelu(1.4), tmp_path))).outcome == "mismatch"
    path.unlink()
    assert verifier.check(read_net(saved(gelu(2**0.5), tmp_path))).outcome == "passed"


def test_composites_are_inlined(tmp_path):
    path = saved(gelu(2**0.5), tmp_path)
    net = read_net(path)
    fuse(net.graph.nodes[:3], "group")
    assert verifier_for(path, tmp_path).check(net).outcome == "passed"


@pytest.mark.parametrize("external", [False, True])
def test_weights_are_used_where_they_lie_at_any_depth(tmp_path, external):
    rng = np.random.default_rng(0)
    model = parse(
        """g (float[N,200] x, bool c) => (float[N,200] y) {
            k = Constant <value = float[1] {0}> () a = MatMul(x, w) b = MatMul(a, k)
            y = If(c) <then_branch = t () => (float[N,200] p) { p = MatMul(b, inner) },
                       else_branch = e () => (float[N,200] q) { q = Neg(b) }> }""",
        w=rng.standard_normal((200, 200), np.float32),
    )
    for_node, for_branch = rng.standard_normal((2, 200, 200), np.float32)
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(for_node))
    branch = model.graph.node[3].attribute[0].g
    branch.initializer.append(onnx.numpy_helper.from_array(for_branch, "inner"))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=external)
    verdict = verifier_for(path, tmp_path).check(read_net(path))
    assert (verdict.outcome, verdict.max_error) == ("passed", 0)
    stage(read_net(path), tmp_path / "staged.onnx")
    assert sum(file.stat().st_size for file in tmp_path.glob("staged.*")) < 4000


@pytest.mark.parametrize(
    "template",
    [
        "g (seq(float[N]) x) => (seq(float[N]) y) {"
        " a = SequenceAt(x, zero) b = OP(a) y = SequenceInsert(x, b) }",
        "g (optional(float[8]) x) => (float[8] y) { c = OptionalHasElement(x) y = If(c) <"
        " then_branch = t () => (float[8] p) { p = OptionalGetElement(x) },"
        " else_branch = e () => (float[8] q) { q = OP(eight) }> }",
        "g (float[8] x) => (optional(float[8]) y) { a = OP(x) y = Optional(a) }",
        "g (float[N,2] x) => (seq(map(int64, float[])) y) {"
        " a = OP(x) y = ai.onnx.ml.ZipMap <classlabels_int64s = [3, 7]> (a) }",
        "g (map(string, float[]) x) => (float[1,2] y) {"
        ' a = ai.onnx.ml.DictVectorizer <string_vocabulary = ["p", "q"]> (x) y = OP(a) }',
        "g (string[N] x) => (string[N] y) { a = ai.onnx.ml.LabelEncoder"
        ' <keys_strings = ["p", "q"], values_floats = [1.0, 2.0], default_float = 0.0> (x)'
        " b = OP(a) c = Abs(b) d = Add(b, c) y = Cast <to = 8> (d) }",
        "g (bfloat16[N,8] x) => (bfloat16[N,8] y) {"
        " a = Cast <to = 1> (x) b = OP(a) y = Cast <to = 16> (b) }",
    ],
    ids=["sequence", "absent", "optional", "maps", "map", "string", "bfloat16"],
)
def test_values_other_than_plain_tensors(tmp_path, template):
    header = '<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3]>'
    source, wrong = (
        parse(header + template.replace("OP", op), zero=np.int64(0), eight=np.ones(8, np.float32))
        for op in ("Identity", "Neg")
    )
    assert check(source, source, tmp_path).outcome == "passed"
    assert check(source, wrong, tmp_path).reason == "the outputs differ"


def test_measure_gives_the_worst_relative_error(tmp_path):
    text = "g (float[N,8] x) => (float[N,8] y, float[N,8] z) { y = Mul(x, a) z = Mul(x, b) }"
    source = parse(text, a=np.float32(100), b=np.float32(1))
    lossy = parse(text, a=np.float32(101), b=np.float32(1.25))
    verdict = verifier_for(source, tmp_path).measure(read_net(saved(lossy, tmp_path)))
    assert (verdict.outcome, verdict.max_error) == ("passed", pytest.approx(0.25))


@pytest.mark.parametrize("path", zoo_files("onnx-traps/*.onnx"))
def test_the_traps_pass_after_the_default_passes(tmp_path, path):
    net = read_net(path)
    PASSES.apply(net)
    verdict = verifier_for(path, tmp_path).check(net)
    assert verdict.outcome == "passed", verdict
    assert len(verdict.facts["input_sets"]) == 2
