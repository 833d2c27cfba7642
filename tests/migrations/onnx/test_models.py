"""What surrounds the nodes: graphs, functions, composites, metadata and versions."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.nets import document_text, through_document
from tests.support.onnx_migration import assert_migrates, feeds_for, migrate, migrated, opset_of
from tests.support.onnx_models import assert_same_outputs, parse, run, to_model
from zooport.migrations.onnx import MIGRATOR, changes, convert, schemas
from zooport_codecs.errors import ModelError, UsageError
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.graph import COMPOSITE, Tensor, fuse

REVIEWED = 29
SUM = "g (float[2,3] x) => (float[2,1] y) { y = ReduceSum<axes=[1]>(x) }"


def with_functions(opset, body, *functions):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "my" : 1]>'
    prefix = f'<domain: "my", opset_import: ["" : {opset}, "my" : 1]>'
    graph = f"g (float[2,3,4] x) => (float[?,?,?] y) {{ {body} }}"
    return parse("\n".join([header, graph, *(f"{prefix} {text}" for text in functions)]))


class Unreadable(Tensor):
    def read(self, start, stop):
        raise AssertionError("a weight was read")


def test_every_change_in_the_schemas_is_accounted_for():
    history = {(s.name, s.since_version) for s in onnx.defs.get_all_schemas_with_history()
               if not s.domain}  # fmt: skip
    changed = {(op, n) for op, n in history if 7 < n <= REVIEWED and schemas.schema(op, n - 1)}
    listed = {(op, n) for op, n in changes.WIDENED | set(changes.UP) if n <= schemas.NEWEST}
    assert listed == changed
    assert set(changes.UP) - changes.WIDENED <= set(changes.DOWN)


def test_no_widening_removes_an_attribute_or_changes_a_default():
    for op, opset in changes.WIDENED:
        old, new = schemas.schema(op, opset - 1), schemas.schema(op, opset)
        assert old.defaults.items() <= new.defaults.items(), (op, opset)
        assert old.max_inputs <= new.max_inputs and old.min_inputs >= new.min_inputs, (op, opset)


@pytest.mark.parametrize(("start", "target"), [(21, 22), (22, 21)])
def test_a_change_that_nobody_has_reviewed_is_refused(monkeypatch, start, target):
    monkeypatch.setattr(convert, "WIDENED", changes.WIDENED - {("Sin", 22)})
    with pytest.raises(ModelError, match=r"Sin node 'y' .* does not know what changed in 22"):
        migrated(parse("g (float x) => (float y) { y = Sin(x) }", start), target)


@pytest.mark.parametrize("target", ["6", "999", "latest", "", "1.5", "-21", "9" * 5000])
def test_a_wrong_target_says_what_is_allowed(target):
    with pytest.raises(UsageError, match=r"'runtime' nor an opset from 7 to \d+"):
        MIGRATOR.check_target(target)


def test_usual_targets_are_checked_without_onnx():
    code = (
        "import sys; from zooport.migrations.onnx import MIGRATOR as M;"
        "M.check_target('21'); M.check_target('runtime'); sys.exit('onnx' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_steps_are_journalled_and_a_second_run_does_nothing():
    net = from_proto(parse(SUM, 11))
    assert migrate(net, 21).steps == ["11 -> 13 (1 ReduceSum)", "13 -> 21"]
    text = document_text(net)
    assert not migrate(net, 21).changed
    assert document_text(net) == text


def test_all_that_is_not_an_operator_survives():
    source = parse(SUM, 11)
    source.opset_import.add(domain="com.microsoft", version=1)
    for part in (source, source.graph, source.graph.node[0], source.graph.input[0]):
        part.doc_string = "about"
        part.metadata_props.add(key="k", value="v")
    source.graph.node[0].name = "total"
    assert migrated(migrated(source, 21), 11).graph == source.graph
    result = migrated(source, 21)
    assert (result.doc_string, result.metadata_props) == ("about", source.metadata_props)
    assert [(x.domain, x.version) for x in result.opset_import] == [("", 21), ("com.microsoft", 1)]


def test_an_expanded_node_hands_on_its_name():
    source = parse("g (float[2] x) => (float[2] y) { [act] y = HardSwish(x) }", 14)
    source.graph.node[0].doc_string = "about"
    last = assert_migrates(source, 13).graph.node[-1]
    assert (last.name, last.doc_string, last.output) == ("act", "about", ["y"])


def test_weights_of_ir_3_do_not_become_overridable():
    text = "g (float[2] x, float[2] w) => (float[2] y) { a = Add(x, w) y = Clip<min=0.0>(a) }"
    source = parse(text, 8, ir_version=3, w=np.ones(2, np.float32))
    result = assert_migrates(source, 13)
    assert (result.ir_version, [info.name for info in result.graph.input]) == (7, ["x"])
    assert assert_migrates(source, 7).ir_version == 3


def test_the_ir_version_falls_as_far_as_the_contents_allow():
    assert migrated(migrated(parse(SUM, 11), 23), 11).ir_version == 6
    source = with_functions(21, "y = my.f(x)", "f (a) => (b) { b = Relu(a) }")
    assert migrated(source, 11).ir_version == 8


def test_nested_graphs_are_migrated_and_new_names_are_new():
    text = """g (float[2,3] x, bool c) => (float[?,?] y) {
        r_axes = Neg(x)
        y = If(c) <then_branch = t () => (float[2,1] r) { r = ReduceSum<axes=[1]>(r_axes) },
                   else_branch = e () => (float[2,1] r) { r = ReduceMax<axes=[-1]>(x) }> }"""
    for choice in (True, False):
        feeds = {"x": np.eye(2, 3, dtype=np.float32), "c": np.array(choice)}
        assert_migrates(assert_migrates(parse(text, 11), 21, feeds), 7, feeds)


def test_a_parameter_that_becomes_an_input_stays_a_parameter():
    source = with_functions(
        13,
        "a = my.f<on=[1]>(x) y = my.f<on=[2]>(a)",
        "f <on> (a) => (b) { b = ReduceMean<axes: ints = @on>(a) }",
    )
    [function] = assert_migrates(source, 21).functions
    assert (opset_of(function), function.attribute) == (21, ["on"])


def test_a_function_is_copied_for_each_value_that_a_step_must_know():
    source = with_functions(
        11,
        "a = my.outer<at=1>(x) b = my.outer<at=2>(a) c = my.outer<at=1>(b) y = my.inner(c)",
        "outer <at> (a) => (b) { b = my.inner<axis: int = @at>(a) }",
        "inner <axis: int = 0> (a) => (b) { b = Softmax<axis: int = @axis>(a) }",
    )
    names = sorted(function.name for function in assert_migrates(source, 21).functions)
    assert names == ["inner", "inner_2", "inner_3", "outer", "outer_2"]


def test_a_parameter_that_a_call_leaves_out_is_left_out():
    source = with_functions(
        13,
        "a = my.f<on=[1]>(x) b = my.f(x) y = Add(a, b)",
        "f <on> (a) => (b) { b = ReduceMean<axes: ints = @on>(a) }",
    )
    assert_migrates(source, 18)


def test_types_reach_a_function_from_its_calls():
    assert_migrates(with_functions(20, "y = my.f(x)", "f (a) => (b) { b = Gelu(a) }"), 13)
    body = "i = Cast<to=3>(x) j = my.f(i) y = Cast<to=1>(j)"
    with pytest.raises(ModelError, match="int8"):
        migrated(with_functions(14, body, "f (a) => (b) { b = Add(a, a) }"), 13)


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(ModelError, match="'f' calls itself"):
        migrated(with_functions(13, "y = my.f(x)", "f (a) => (b) { b = my.f(a) }"), 14)


def test_types_that_cannot_be_checked_are_reported():
    text = "g (float[2] x) => (float[2] y) { a = other.Op(x) b = Relu(a) y = other.Op(b) }"
    [warning] = migrate(from_proto(parse(text, 14)), 13).warnings
    assert "Relu node 'b'" in warning


@pytest.mark.parametrize("target", [7, 21])
def test_composites_stay_composites(target):
    text = """g (float[2,3,4] x) => (float[2,1,4] y) <int64[1] on = {1}, float low = {0.1}>
        { a = Clip(x, low) b = ReduceSum(a, on) y = ReduceMax<axes=[1]>(b) }"""
    source = parse(text, 13)
    net = from_proto(source)
    fuse(net.graph.nodes, "kernel")
    net = through_document(net)
    migrate(net, target)
    assert [(node.domain, node.op) for node in net.graph.nodes] == [(COMPOSITE, "kernel")]
    result, feeds = to_model(through_document(net)), feeds_for(source)
    onnx.checker.check_model(result, full_check=True)
    assert_same_outputs(run(result, feeds), run(source, feeds))


def test_training_graphs_and_unknown_opsets_are_refused():
    source = parse(SUM, 11)
    source.training_info.add().algorithm.name = "step"
    with pytest.raises(ModelError, match="training graphs"):
        migrated(source, 13)
    with pytest.raises(ModelError, match="its opset is 999"):
        migrated(parse(SUM, 999), 13)


def test_a_long_chain_needs_no_recursion():
    body = " ".join(f"v{n + 1} = Relu(v{n})" for n in range(3000))
    source = parse(
        f"g (float[2,2] v0) => (float[2,2] y) {{ {body} y = Softmax<axis=1>(v3000) }}", 11
    )
    assert len(migrated(source, 13).graph.node) == 3001


@pytest.mark.parametrize("last", ["Relu", "RandomNormalLike"])
def test_runtime_picks_the_highest_opset_that_loads_and_reads_no_weights(last):
    text = f"g (float[1,64] x) => (float[1,64] y) {{ a = MatMul(x, w) y = {last}(a) }}"
    source = parse(text, 13, w=np.ones((64, 64), np.float32))
    net = from_proto(source)
    [weight] = net.graph.declared
    real, weight.const = weight.const, Unreadable("float32", (64, 64))
    migrate(net, "runtime")
    weight.const = real
    result, feeds = to_model(net), feeds_for(source)
    assert run(result, feeds)["y"].shape == (1, 64)
    for higher in range(opset_of(result) + 1, schemas.NEWEST + 1):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(migrated(source, higher), feeds)


def test_runtime_says_why_no_opset_loads():
    text = '<ir_version: 8, opset_import: ["" : 17, "other" : 1]>'
    source = parse(text + "g (float[2] x) => (float[2] y) { y = other.Op(x) }")
    with pytest.raises(ModelError, match=r"loads it at no opset; at 17: .*other"):
        migrated(source, "runtime")


@pytest.mark.parametrize(
    "body",
    [
        "y = Attention(x, x, x)",
        "k = Transpose<perm=[0,1,3,2]>(x) s = MatMul(x, k) p = Softmax(s) y = MatMul(p, x)",
    ],
)
def test_runtime_keeps_the_kernel_of_attention_whether_it_is_there_or_yet_to_be_fused(
    tmp_path, body
):
    header = "g (float[1,2,3,4] x) => (float[1,2,3,4] y)"
    chosen = opset_of(migrated(parse(f"{header} {{ {body} }}", 23), "runtime"))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "run.onnx")
    fused = parse(f"{header} {{ y = Attention(x, x, x) }}", chosen)
    onnxruntime.InferenceSession(fused.SerializeToString(), options, ["CPUExecutionProvider"])
    assert chosen > 23
    assert [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node] == ["Attention"]


def test_runtime_keeps_what_the_runtimes_optimiser_fuses(tmp_path):
    text = """g (float[1,1,4,4] x) => (float[1,1,4,4] y)
        <float s = {0.1}, uint8 z = {128}, uint8[1,1,1,1] w = {130}> {
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) k = DequantizeLinear(w, s, z)
        c = Conv(d, k) r = QuantizeLinear(c, s, z) y = DequantizeLinear(r, s, z) }"""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "run.onnx")
    result = migrated(parse(text, 13), "runtime")
    onnxruntime.InferenceSession(result.SerializeToString(), options, ["CPUExecutionProvider"])
    assert "QLinearConv" in [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
