import json

import numpy as np
import onnx
import pytest

from tests.support.memory import peak_memory
from tests.support.nets import through_document
from tests.support.onnx_models import parse, run, to_model
from tests.support.onnx_verify import saved, verifier_for
from zooport.options import ModelOptions
from zooport.passes.onnx import default
from zooport.passes.onnx.weights import PASSES
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.graph import derived

TYPES = {"fp16": "float16", "bf16": "bfloat16", "int8": "int8", "int4": "int4"}
ERRORS = {"fp16": 2.1e-4, "bf16": 1.7e-3, "int8": 6e-3, "int4": 0.09}  # for normal weights
MATMUL = "g (float[N,64] x) => (float[N,48] y) { [layer] y = MatMul(x, w) }"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def relative(got, want):
    got, want = got.astype(float), want.astype(float)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def narrowed(model, kind, **options):
    net = from_proto(model)
    journal = PASSES.apply(net, ModelOptions(weights=kind, **options))
    result = to_model(through_document(net))
    onnx.checker.check_model(result, full_check=True)
    return result, journal


def channels(shape, axis):
    """Weights whose channels differ in scale, so that a scale along the wrong axis shows."""
    scale = np.logspace(-2, 2, shape[axis], dtype=np.float32)
    return np.moveaxis(np.moveaxis(normal(*shape), axis, -1) * scale, -1, axis).copy()


LAYERS = {  # the node, its input, its weight, and the axis of the output's channels
    "matmul": ("MatMul(x, w)", normal(40, 70), channels((70, 33), 1), 1),
    "matmul_left": ("MatMul(w, x)", normal(70, 40), channels((33, 70), 0), 0),
    "batched": ("MatMul(x, w)", normal(3, 40, 40), channels((3, 40, 21), 2), 2),
    "batched_left": ("MatMul(w, x)", normal(3, 40, 40), channels((3, 21, 40), 1), 1),
    "gemm": ("Gemm(x, w)", normal(40, 64), channels((64, 48), 1), 1),
    "gemm_transposed": ("Gemm <transB = 1> (x, w)", normal(40, 64), channels((48, 64), 0), 1),
    "gemm_left": ("Gemm <transA = 1> (w, x)", normal(64, 40), channels((64, 48), 1), 0),
    "conv": ("Conv(x, w)", normal(2, 7, 9, 9), channels((24, 7, 3, 3), 0), 1),
    "depthwise": (
        "Conv <group = 128> (x, w)",
        normal(1, 128, 9, 9),
        channels((128, 1, 3, 3), 0),
        1,
    ),
    "gather": ("Gather(w, x)", np.arange(50), channels((50, 41), 0), 0),
    "gather_columns": ("Gather <axis = -1> (w, x)", np.arange(50), channels((41, 50), 1), 1),
}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("layer", LAYERS)
def test_every_channel_keeps_the_precision_of_the_type(kind, layer):
    node, x, w, axis = LAYERS[layer]
    given = f"{'float' if x.dtype.kind == 'f' else 'int64'}{list(x.shape)}"
    rank = max(x.ndim, w.ndim)
    model = parse(f"g ({given} x) => (float[{','.join('?' * rank)}] y) {{ y = {node} }}", w=w)
    result, journal = narrowed(model, kind)
    assert journal.rules == {"narrow_weights": 1}
    stored = max(map(onnx.numpy_helper.to_array, result.graph.initializer), key=np.size)
    is_packed = (layer, kind) == ("gather", "int4")  # two blocks of nibbles for each of 50 rows
    expected = ("uint8", 50 * 2 * 16) if is_packed else (TYPES[kind], w.size)
    assert (stored.dtype.name, stored.size) == expected
    got, want = (np.moveaxis(run(m, {"x": x})["y"], axis, 0) for m in (result, model))
    assert 0 < max(map(relative, got, want)) < 2.5 * ERRORS[kind]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    ("node", "shape"), [("MatMul(x, w)", (1100, 1001)), ("Gemm <transB = 1> (x, w)", (1001, 1100))]
)
def test_the_recorded_errors_are_those_that_the_runtime_sees(kind, node, shape):
    w = normal(*shape)  # more than one slab, and no whole number of blocks
    model = parse(f"g (float[N,1100] x) => (float[N,1001] y) {{ y = {node} }}", w=w)
    result, journal = narrowed(model, kind)
    result.graph.output.add(name="w")
    error = run(result, {"x": normal(1, 1100)})["w"].astype(float) - w
    mse = np.mean(error**2)
    expected = {
        "mae": np.abs(error).mean(),
        "mse": mse,
        "psnr": 10 * np.log10(np.abs(w).max() ** 2 / mse),
        "relative": relative(error + w, w),
    }
    assert journal.details["weights"] == {
        "type": kind,
        "tensors": {"w": pytest.approx(expected, rel=1e-3)},
        "left_alone": {},
    }


@pytest.mark.parametrize("kind", TYPES)
def test_zeros_stay_zeros(kind):
    result, journal = narrowed(parse(MATMUL, w=np.zeros((64, 48), np.float32)), kind)
    assert not run(result, {"x": normal(2, 64)})["y"].any()
    assert journal.details["weights"]["tensors"]["w"]["relative"] == 0
    json.dumps(journal.details, allow_nan=False)


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [("fp16", 11, 11), ("bf16", 11, 13), ("int8", 11, 13), ("int8", 17, 17), ("int4", 17, 21)],
)
def test_the_opset_rises_only_if_the_type_needs_it(kind, before, after):
    model = parse(MATMUL, opset=before, ir_version=7, w=normal(64, 48))
    result, journal = narrowed(model, kind)
    assert result.opset_import[0].version == after
    warning = f"{kind} weights need opset {after}, so the model was raised from opset {before}"
    assert journal.warnings == ([warning] if after > before else [])
    x = {"x": normal(9, 64)}
    assert relative(run(result, x)["y"], run(model, x)["y"]) < 1.5 * ERRORS[kind]


def test_a_model_that_cannot_be_raised_says_why():
    model = parse(MATMUL.replace("y = MatMul(x", "a = Unheard(x) y = MatMul(a"), w=normal(64, 48))
    model.graph.node[1].name = "layer"
    with pytest.raises(ModelError, match=r"int4 weights need opset 21, but .*Unheard"):
        narrowed(model, "int4")


@pytest.mark.parametrize("kind", TYPES)
def test_weights_that_ir_3_lists_as_inputs(kind):
    text = MATMUL.replace("x)", "x, float[64,48] w)", 1)
    model = parse(text, opset=8, ir_version=3, w=normal(64, 48))
    result, journal = narrowed(model, kind)
    assert journal.rules["narrow_weights"] == 1
    x = {"x": normal(9, 64)}
    assert relative(run(result, x)["y"], run(model, x)["y"]) < 1.5 * ERRORS[kind]


@pytest.mark.parametrize("kind", ["int8", "int4"])
@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("double", np.float64)])
def test_other_float_types_keep_their_interface(kind, name, dtype):
    model = parse(MATMUL.replace("float", name), w=normal(64, 48).astype(dtype))
    x = {"x": normal(9, 64).astype(dtype)}
    got = run(narrowed(model, kind)[0], x)["y"]
    assert got.dtype == dtype
    assert 0 < relative(got, run(model, x)["y"]) < 1.5 * ERRORS[kind]


@pytest.mark.parametrize("kind", TYPES)
def test_shared_nested_and_constant_weights_are_each_stored_once(kind):
    model = parse(
        """<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        g (int64[N] ids, bool c) => (float[N,50] y) {
            k = Constant <value = float[1] {0}> ()
            e = Gather(tied, ids) f = local.layer(e, k) t = Transpose(tied)
            y = If(c) <then_branch = a () => (float[N,50] p) { p = MatMul(f, t) },
                       else_branch = b () => (float[N,50] q) { q = MatMul(f, inner) }> }
        <domain: "local", opset_import: ["" : 21]> layer (x, w) => (y) { y = MatMul(x, w) }""",
        tied=normal(50, 64),
    )
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(normal(64, 64)))
    branch = model.graph.node[-1].attribute[1].g
    branch.initializer.append(onnx.numpy_helper.from_array(normal(64, 50), "inner"))
    result, journal = narrowed(model, kind)
    assert sorted(journal.details["weights"]["tensors"]) == ["inner", "k", "tied"]
    assert result.ByteSize() < (0.3 if "int" in kind else 0.53) * model.ByteSize()
    for choice in (True, False):
        feeds = {"ids": np.arange(20), "c": np.array(choice)}
        assert relative(run(result, feeds)["y"], run(model, feeds)["y"]) < 2.5 * ERRORS[kind]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("row", [(64,), (41,), (3, 15)])
@pytest.mark.parametrize("ids", [np.array(-3), np.arange(6).reshape(2, 3), np.zeros((2, 0), int)])
def test_a_table_is_gathered_before_it_is_widened(kind, row, ids):
    sizes, results = ",".join(map(str, ids.shape)), ",".join(map(str, ids.shape + row))
    text = f"g (int64[{sizes}] x) => (float[{results}] y) {{ y = Gather(w, x) }}".replace("[]", "")
    table = normal(50, *row)
    result, journal = narrowed(parse(text, w=table), kind)
    stored = {tensor.name for tensor in result.graph.initializer if tensor.dims[:1] == [50]}
    assert {node.op_type for node in result.graph.node if stored & {*node.input}} == {"Gather"}
    assert "w" not in stored

    got = run(result, {"x": ids})["y"]
    assert got.shape == table[ids].shape
    recorded = journal.details["weights"]["tensors"]["w"]["relative"]
    assert np.linalg.norm(got - table[ids]) <= 1.5 * recorded * np.linalg.norm(table[ids])


@pytest.mark.parametrize("kind", TYPES)
def test_a_table_that_two_branches_read_is_stored_once(kind):
    model = parse(
        """g (int64[N] ids, bool c) => (float[N,64] y) { minus = Neg(ids)
            y = If(c) <then_branch = a () => (float[N,64] p) { p = Gather(w, ids) },
                       else_branch = b () => (float[N,64] q) { q = Gather(w, minus) }> }""",
        w=normal(500, 64),
    )
    result, _ = narrowed(model, kind)
    assert result.ByteSize() < (0.3 if "int" in kind else 0.53) * model.ByteSize()
    for choice in (True, False):
        feeds = {"ids": np.arange(20), "c": np.array(choice)}
        assert 0 < relative(run(result, feeds)["y"], run(model, feeds)["y"]) < 1.5 * ERRORS[kind]


def with_element(number):
    w = normal(64, 48)
    w[5, 5] = number
    return w


@pytest.mark.parametrize(
    ("text", "w", "kind", "reason"),
    [
        (MATMUL, with_element(7e4), "fp16", "it would overflow float16"),
        (MATMUL, with_element(3.4e38), "bf16", "it would overflow bfloat16"),
        (MATMUL, normal(64, 48) * np.float32(1e-8), "fp16", "it would underflow float16"),
        (MATMUL, with_element(np.nan), "int8", "it holds NaN or infinity"),
        (MATMUL, with_element(-np.inf), "int4", "it holds NaN or infinity"),
        (MATMUL.replace("float", "float16"), normal(64, 48).astype("f2"), "bf16", "no smaller"),
        (MATMUL.replace("x)", "x, float[64,48] w)", 1), normal(64, 48), "int4", "override"),
        (MATMUL.replace("y)", "y, float[64,48] w)", 1), normal(64, 48), "int8", "an output"),
        (MATMUL.replace("}", "z = Abs(w) }"), normal(64, 48), "int8", "Abs node 'z' reads it"),
    ],
    ids=lambda value: value if isinstance(value, str) and "{" not in value else "",
)
def test_weights_that_are_left_alone(text, w, kind, reason):
    model = parse(text, w=w)
    result, journal = narrowed(model, kind)
    assert reason in journal.details["weights"]["left_alone"]["w"]
    assert journal.warnings == [f"no weight could be stored as {kind}"]
    assert not journal.changed
    assert result.SerializeToString() == to_model(from_proto(model)).SerializeToString()


@pytest.mark.parametrize(("pattern", "count"), [("w", 0), ("lay*", 0), ("other*", 1)])
def test_layers_are_excluded_by_node_or_weight_name(pattern, count):
    _, journal = narrowed(parse(MATMUL, w=normal(64, 48)), "int8", weights_exclude=(pattern,))
    assert journal.rules["narrow_weights"] == count
    left_alone = {} if count else {"w": f"excluded by {pattern!r}"}
    assert journal.details["weights"]["left_alone"] == left_alone


def test_a_glob_that_matches_nothing_is_reported():
    model = parse(MATMUL, w=normal(64, 48))
    _, journal = narrowed(model, "int8", weights_exclude=("lay*", "w", "head*"))
    reported = [warning for warning in journal.warnings if "weights_exclude" in warning]
    assert reported == ["weights_exclude: 'head*' matches no large weight or layer"]


@pytest.mark.parametrize("pattern", ["key", "wk", "wv", "value", "copy"])
def test_names_in_the_source_exclude_what_the_passes_would_merge(pattern):
    text = """g (float[N,128] x) => (float[N,16] a, float[N,16] b, float[N,16] c, float[N,16] d) {
        [query] a = MatMul(x, wq) [key] b = MatMul(x, wk)
        t = Transpose(wv) [value] c = MatMul(x, t)
        n = Neg(x) d = MatMul(n, copy) }"""
    first = normal(128, 16)
    net = from_proto(parse(text, wq=first, wk=first * 2, wv=normal(16, 128), copy=first))
    options = ModelOptions(weights="int8", weights_exclude=(pattern,))
    default.PASSES.apply(net, options)
    journal = PASSES.apply(net, options)
    [name] = journal.details["weights"]["left_alone"]
    assert [value.const.size for value in net.graph.declared if value.name == name] == [first.size]
    assert not journal.warnings


def test_a_node_without_a_name_goes_by_that_of_its_result():
    model = parse(MATMUL.replace("[layer]", ""), w=normal(64, 48))
    assert not narrowed(model, "int8", weights_exclude=("y",))[1].changed


def test_small_weights_and_biases_stay():
    text = "g (float[64,8] x) => (float[64,48] y) { y = Gemm(x, w, bias) }"
    _, journal = narrowed(parse(text, w=normal(8, 48), bias=normal(64, 48)), "fp16")
    assert journal.details["weights"] == {"type": "fp16", "tensors": {}, "left_alone": {}}


@pytest.mark.parametrize("kind", TYPES)
def test_the_verifier_measures_the_loss(tmp_path, kind):
    path = saved(parse(MATMUL, w=normal(64, 48)), tmp_path)
    net = read_net(path)
    PASSES.apply(net, ModelOptions(weights=kind))
    verdict = verifier_for(path, tmp_path).measure(net)
    assert verdict.outcome == "passed"
    assert 0.6 * ERRORS[kind] < verdict.max_error < 1.5 * ERRORS[kind]


@pytest.mark.parametrize("kind", ["fp16", "int8", "int4"])
def test_a_large_weight_is_never_whole_in_memory(tmp_path, kind):
    def convert():
        net = from_proto(parse(MATMUL, opset=21, w=normal(64, 48)))
        row, (weight,) = normal(1, 4096), net.graph.declared
        weight.const = derived.by_rows("float32", (8192, 4096), lambda i, j: row.repeat(j - i, 0))
        PASSES.apply(net, ModelOptions(weights=kind))
        write_net(net, tmp_path / "model.onnx")

    assert peak_memory(convert) < 64 << 20  # half of the weight
