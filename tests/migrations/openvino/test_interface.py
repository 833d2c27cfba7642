import numpy as np
import pytest

from tests.support.nets import document_text, through_document
from tests.support.openvino_models import (
    Ir,
    contents,
    infer,
    needs_openvino,
    ops,
    read,
    write_sample,
)
from zooport.migrations.openvino import MIGRATOR
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError, UsageError
from zooport_codecs.formats import read_net, write_net


def migrated(path, *targets):
    net, journal = read_net(path), Journal()
    for target in targets:
        MIGRATOR.migrate(net, target, ModelOptions(target={"openvino": targets}), journal)
    return net, journal


def exported(net, tmp_path):
    return write_net(through_document(net), tmp_path / "out.xml")[0]


def shown(path):
    model = read(path)
    return [(e.names, e.element_type, e.partial_shape) for e in (*model.inputs, *model.outputs)]


def check_same(ir, tmp_path, *feeds):
    path = ir.write(tmp_path)
    net, journal = migrated(path, "11")
    out = exported(net, tmp_path)
    assert journal.steps == ["IR 10 -> 11"] and '<net name="test" version="11">' in out.read_text()
    assert shown(out) == shown(path)
    for want, got in zip(infer(path, *feeds), infer(out, *feeds), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    return net


@needs_openvino
@pytest.mark.parametrize("type", ["f16", "f32", "f64", "i8", "u8", "i32", "u32", "i64", "boolean"])
def test_ir_11_shows_the_types_and_names_of_10(type, tmp_path):
    ir = Ir(version=10)
    x = ir.input("x", [2], type, names="tensor")
    y = ir.op("Concat", x, x, shape=[4], axis=0, name="a,b", names="joined")
    net = check_same(ir.output(y), tmp_path, np.array([0, 1]))
    assert ("Convert" in ops(net)) == (type not in ("f32", "i32"))


@needs_openvino
@pytest.mark.parametrize("type", ["f32", "i32"])
def test_inputs_and_constants_as_outputs(type, tmp_path):
    ir = Ir(version=10)
    x = ir.input("x", [2], type)
    check_same(ir.output(x, ir.op("Abs", x), ir.const([3])), tmp_path, np.array([0, 1]))


@needs_openvino
def test_an_inner_tensor_yields_its_name_to_an_output(tmp_path):
    ir = Ir(version=10)
    ir.output(ir.op("Abs", ir.op("ReLU", ir.input("x", [2]), names="y,inner"), name="y"))
    names = [node.output.extras["names"] for node in check_same(ir, tmp_path).graph.nodes]
    assert names == [["inner"], ["y"]]


@needs_openvino
def test_layers_with_several_outputs_number_them(tmp_path):
    ir = Ir(version=10)
    inputs = ir.input("x", [5]), ir.const(2, np.int64)
    attrs = {"axis": 0, "mode": "max", "sort": "value", "index_element_type": "i64"}
    ir.output(*ir.multi("TopK", inputs, [("f32", [2]), ("i64", [2])], "opset3", "top", **attrs))
    check_same(ir, tmp_path)
    assert [end.names for end in read(tmp_path / "out.xml").outputs] == [{"top.0"}, {"top.1"}]


@needs_openvino
def test_a_port_that_misstates_its_type_is_not_believed(tmp_path):
    ir = Ir(version=10)
    check_same(ir.output(ir.op("ReLU", ir.input("x", [3], "f16"), type="f32")), tmp_path)


def test_an_input_that_is_an_output_of_another_type_is_refused(tmp_path):
    ir = Ir(version=10)
    with pytest.raises(ModelError, match="the input 'x' is also an output"):
        migrated(ir.output(ir.input("x", [1], "i64")).write(tmp_path), "11")


def test_names_that_would_clash_are_refused(tmp_path):
    ir = Ir(version=10)
    ir.output(ir.op("ReLU", ir.input("x", [1]), name="x"))
    with pytest.raises(ModelError, match="would both be named 'x'"):
        migrated(ir.write(tmp_path), "11")


@needs_openvino
def test_the_order_of_the_targets_does_not_matter(tmp_path):
    path = write_sample(tmp_path)
    (one, first), (other, second) = migrated(path, "11", "opset14"), migrated(path, "opset14", "11")
    assert document_text(one) == document_text(other)
    assert first.steps == second.steps == ["IR 10 -> 11", "MaxPool 1 -> 8", "MaxPool 8 -> 14"]
    assert shown(exported(one, tmp_path)) == shown(path)


@needs_openvino
def test_in_ir_10_an_output_keeps_its_name_when_its_layer_gains_another(tmp_path):
    net, _ = migrated(write_sample(tmp_path), "opset8")
    assert read(exported(net, tmp_path)).output(0).any_name == "pooled"


def test_a_net_that_is_there_is_left_alone(tmp_path):
    path = write_sample(tmp_path)
    net, journal = migrated(path, "10", "opset7")
    assert not journal.changed and contents(exported(net, tmp_path)) == contents(path)
    there = exported(migrated(path, "11", "opset14")[0], tmp_path)
    assert not migrated(there, "11", "opset14")[1].changed
    with pytest.raises(ModelError, match="no step from IR version 11 down to 10"):
        migrated(there, "10")


@pytest.mark.parametrize("targets", [["12"], ["14"], ["opset0"], ["opset99"], ["opset8", "opset9"]])
def test_wrong_targets(targets, tmp_path):
    with pytest.raises(UsageError, match="operator set"):
        migrated(write_sample(tmp_path), *targets)
