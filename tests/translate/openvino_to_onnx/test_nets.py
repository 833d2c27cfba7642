"""What holds for a whole net: its interface, its weights, its errors and its verification."""

import numpy as np
import onnx
import pytest

from tests.support import openvino_models
from tests.support.openvino_cases import case, session, translate_file, weights
from tests.support.openvino_models import Ir, needs_openvino
from tests.support.shared import zoo_files
from tests.support.tflite_cases import X, context_in
from tests.support.zoos import cli_json
from zooport.translate.openvino_to_onnx import TRANSLATOR
from zooport.translate.openvino_to_onnx.builder import TABLE
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import read_net
from zooport_codecs.graph import Tensor


def interface(ports):
    found = []
    for port in ports:
        tensor = port.type.tensor_type
        sizes = [dim.dim_param or dim.dim_value or None for dim in tensor.shape.dim]
        found.append((port.name, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), sizes))
    return found


def test_the_interface_keeps_its_names_order_types_and_free_sizes(tmp_path):
    ir = Ir()
    gain, image = (
        ir.input("gain", (), "f16"),
        ir.input("layer", ("?", 3, "?"), "f16", names="image"),
    )
    scaled = ir.op("Multiply", image, gain, names="12,scaled")
    ir.output(ir.op("ShapeOf", scaled, type="i64", shape=(3,), name="sizes"), scaled)
    proto, _ = translate_file(ir.write(tmp_path))
    free = ["batch", 3, None]
    assert interface(proto.graph.input) == [("gain", "float16", []), ("image", "float16", free)]
    assert interface(proto.graph.output) == [("sizes", "int64", [3]), ("scaled", "float16", free)]


def test_ir_10_has_the_types_that_the_runtime_shows(tmp_path):
    ir = Ir(version=10)
    x = ir.op("ReLU", ir.input("x", (2,), "f16"), name="y")
    ir.output(x, ir.op("ShapeOf", x, type="i64", shape=(1,), name="sizes"))
    proto, _ = translate_file(ir.write(tmp_path))
    assert interface(proto.graph.input) == [("x", "float32", [2])]
    assert interface(proto.graph.output) == [("y", "float32", [2]), ("sizes", "int32", [1])]


def test_no_weight_is_read(tmp_path, monkeypatch):
    stored = case("Convert", weights(64, 2, 32, dtype="int8", high=99), destination_type="f32")
    matrix = case("Reshape", case("Multiply", stored, weights(64, 2, 1)), [64, 64])
    x = case("MatMul", X((1, 64)), matrix, transpose_b=True)
    half = case("Convert", weights(64, 64, dtype="float16"), destination_type="f32")
    net = read_net(case("MatMul", x, half).ir()[0].write(tmp_path))
    large = [value.const for value in net.graph.declared if value.const.size > 100]
    read = type(large[0]).read

    def refuse(tensor: Tensor, start, stop):
        assert not any(tensor is other for other in large)
        return read(tensor, start, stop)

    monkeypatch.setattr(type(large[0]), "read", refuse)
    result = TRANSLATOR.translate(net, context_in(tmp_path))
    kept = {value.const.dtype for value in result.graph.declared if value.const.size == 64 * 64}
    assert kept == {"uint8", "float16"}


def test_all_that_is_unsupported_is_listed(tmp_path):
    ir = Ir()
    x = ir.op("Proposal", ir.input("x", (2, 3)))
    x = ir.op("ReLU", ir.op("Add", x, x, auto_broadcast="pdpd"), version="extension")
    x = ir.op("Elu", ir.op("Tanh", x, version="opset99"), alpha="much")
    ir.output(ir.op("Transpose", x, ir.input("order", (2,), "i64")))
    with pytest.raises(ModelError) as caught:
        translate_file(ir.write(tmp_path))
    assert caught.value.kind == ErrorKind.TRANSLATION
    for part in (
        "Proposal",
        "Add (pdpd broadcasting)",
        "extension:ReLU",
        "Tanh (opset99 is newer",
        "Elu (Elu node 'Elu_5' is malformed",
        "Transpose (its axis is computed at run time)",
    ):
        assert part in str(caught.value)


def test_random_numbers_keep_their_range_and_give_a_warning(tmp_path):
    ir, _ = case("RandomUniform-8", [500], 2.0, 5.0, output_type="f32").ir()
    proto, journal = translate_file(ir.write(tmp_path))
    [numbers] = session(proto, optimised=False).run(None, {})
    assert 2 <= numbers.min() < 2.3 < 4.7 < numbers.max() < 5
    assert "another generator" in journal.warnings[0]


def convert(source, store, status=0):
    (model,) = cli_json("convert", source, store, "--to=onnx", status=status)["models"]
    return model


@needs_openvino
@pytest.mark.parametrize("build", ["sample", "branching", "looping"])
def test_the_command_translates_and_verifies(build, tmp_path, in_process):
    path = getattr(openvino_models, build)().write(tmp_path)
    assert convert(path, tmp_path / "store")["verification"] == "passed"


@needs_openvino
def test_what_follows_random_numbers_is_verified(tmp_path, in_process):
    ir = Ir()
    operands = ir.const([9], np.int64), ir.const(0, np.float32), ir.const(1, np.float32)
    attrs = {"version": "opset8", "output_type": "f32", "op_seed": 1, "global_seed": 1}
    noise = ir.op("RandomUniform", *operands, type="f32", shape=(9,), **attrs)
    path = ir.output(ir.op("Add", ir.input("x", (9,)), noise)).write(tmp_path)
    assert convert(path, tmp_path / "store")["verification"] == "passed"


@needs_openvino
@pytest.mark.parametrize("op", ["Convolution", "FakeQuantize", "MaxPool"])
def test_a_planted_fault_in_a_quantised_net_is_caught(op, tmp_path, in_process, monkeypatch):
    ir = Ir()
    ranges = [ir.const(bound, np.float32) for bound in (-12.8, 12.7)] * 2
    x = ir.op("FakeQuantize", ir.input("x", (1, 4, 8, 8)), *ranges, levels=256)
    x = ir.op("FakeQuantize", ir.conv(x, ir.const(weights(4, 4, 3, 3))), *ranges, levels=256)
    pool = {"strides": "2, 2", "pads_begin": "0, 0", "pads_end": "0, 0", "kernel": "2, 2"}
    path = ir.output(ir.op("MaxPool", x, shape=(1, 4, 3, 3), **pool)).write(tmp_path)
    right = TABLE.entries[op]

    def wrong(b, node):
        right(b, node)
        b.put_outputs(node, b.op("Add", b.get(node.output), np.float32(0.3)))  # three steps

    monkeypatch.setitem(TABLE.entries, op, wrong)
    assert "failed verification" in convert(path, tmp_path / "store", status=3)["error"]


@needs_openvino
@pytest.mark.slow
@pytest.mark.parametrize("path", zoo_files("translation/openvino/*.xml"))
def test_real_nets(path, tmp_path, in_process):
    assert convert(path, tmp_path / "store")["verification"] == "passed"
