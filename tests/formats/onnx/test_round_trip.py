"""With no passes, an export equals its source field for field."""

import subprocess
import sys
import warnings

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import zooport
from tests.support.nets import through_document
from tests.support.onnx_models import (
    assert_same_outputs,
    parse,
    recorded_runs,
    run,
    with_raw_tensors,
)
from tests.support.shared import ZOO, needs_zoo
from tests.support.zoos import assert_computes, convnet, save_convnet, visible_files
from zooport_codecs.formats import EncodeOptions, read_net, write_net
from zooport_codecs.formats.onnx import files
from zooport_codecs.formats.onnx.tensors import DTYPES


def assert_round_trips(model, folder, **save_options):
    expected = with_raw_tensors(onnx.ModelProto.FromString(model.SerializeToString()))
    onnx.save(model, folder / "in.onnx", **save_options)
    for external in (False, True):
        net = through_document(read_net(folder / "in.onnx"))
        write_net(net, folder / "out.onnx", EncodeOptions(external_data=external))
        assert with_raw_tensors(onnx.load(folder / "out.onnx")) == expected


def with_initializers(*tensors):
    model = parse("g (float[1] x) => (float[1] y) { y = Abs(x) }")
    model.graph.initializer.extend(tensors)
    return model


@pytest.mark.parametrize("code", DTYPES, ids=DTYPES.values())
def test_every_dtype_in_both_kinds_of_field(code, tmp_path):
    tensors = []
    for shape in [(), (0, 2), (3,), (41, 61)]:
        numbers = np.random.default_rng(code).integers(-1, 2, shape)
        if code == TensorProto.STRING:
            tensors.append(numpy_helper.from_array(numbers.astype(str).astype(object), f"s{shape}"))
            continue
        array = np.asarray(abs(numbers) if "e8m0" in DTYPES[code] else numbers)
        array = (array + ("e8m0" in DTYPES[code])).astype(helper.tensor_dtype_to_np_dtype(code))
        tensors.append(numpy_helper.from_array(np.asarray(array), f"raw{shape}"))
        tensors.append(helper.make_tensor(f"typed{shape}", code, shape, array.ravel()))
    assert_round_trips(with_initializers(*tensors), tmp_path)


def test_a_signalling_nan_in_float_data_keeps_its_bits(tmp_path):
    bits = np.array([0x7F800001], np.uint32).tobytes()
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1])
    tensor.MergeFromString(b"\x22\x04" + bits)
    onnx.save(with_initializers(tensor), tmp_path / "m.onnx")
    assert read_net(tmp_path / "m.onnx").graph.declared[0].const.tobytes() == bits


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(one_file, tmp_path):
    model = convnet()
    large = numpy_helper.from_array(np.arange(4000).astype(ml_dtypes.int4), "c")
    model.graph.node.append(helper.make_node("Constant", [], ["large"], value=large))
    assert_round_trips(
        model,
        tmp_path,
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        size_threshold=0,
        convert_attribute=True,
    )


def test_weights_go_outside_only_when_they_do_not_fit(tmp_path, monkeypatch):
    onnx.save(convnet(), tmp_path / "in.onnx")
    assert len(write_net(read_net(tmp_path / "in.onnx"), tmp_path / "fits.onnx")) == 1
    monkeypatch.setattr(files, "MAX_MESSAGE_BYTES", 4000)
    assert len(write_net(read_net(tmp_path / "in.onnx"), tmp_path / "large.onnx")) == 2
    assert_computes(tmp_path / "large.onnx", seed=0)


def test_types_metadata_and_the_odd_corners_of_the_schema(tmp_path):
    model = parse("""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1], producer_name: "", doc_string: "no">
        g (seq(float[N]) s, map(int64, float[2]) m, optional(float[?, 3]) o, float x, bool c)
          => (float[] y, float x, float[1] w) <float[1] w = {1}, float[2] nowhere> {
            a = local.f <alpha = 0.1> (x)
            y = If(c) <then_branch = t () => (float p) { p = Abs(a) },
                       else_branch = t () => (float p) { p = Neg(x) }>
        }
        <domain: "local", opset_import: ["" : 18], doc_string: "1e3">
        f <alpha: float = 2.0, beta> (u) => (v) { v = Elu <alpha: float = @alpha> (u) }
    """)
    graph = model.graph
    values = numpy_helper.from_array(np.ones(400, np.float32), "sparse")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.arange(400)), [30, 30])
    graph.sparse_initializer.append(sparse)
    named = numpy_helper.from_array(np.arange(500), "inner")
    named.doc_string = "a tensor"
    odd = helper.make_node("Odd", ["x", "", "sparse"], ["", "z"], "", domain="custom", t=named)
    odd.attribute.extend(
        [
            helper.make_attribute("tensors", [named, values]),
            helper.make_attribute("sparse", sparse),
            helper.make_attribute("type", graph.input[0].type),
            helper.make_attribute("bytes", [b"\xff", b"text"], doc_string="a note"),
            helper.make_attribute("floats", [1.0, -0.0, float("inf"), 1e-45]),
            helper.make_attribute("empty", [], attr_type=AttributeProto.FLOATS),
            AttributeProto(name="zero_left_out", type=AttributeProto.INT),
            AttributeProto(name="untyped", i=3),
        ]
    )
    odd.device_configurations.add(configuration_id="c", pipeline_stage=2)
    graph.node.append(odd)
    graph.output[1].type.tensor_type.shape.dim.add(dim_param="differs", denotation="DATA_BATCH")
    graph.value_info.extend([helper.make_tensor_value_info("a", 1, [])] * 2)
    graph.quantization_annotation.add(tensor_name="a").quant_parameter_tensor_names.add(value="w")
    model.training_info.add().algorithm.CopyFrom(convnet().graph)
    for part in (model, graph, graph.node[0], graph.input[0], graph.initializer[0]):
        part.doc_string = "größe\n"
        part.metadata_props.add(key="on", value="007")
        part.MergeFromString(b"\xfa\x07\x03new")  # a field from a later release of ONNX
    model.MergeFromString(b"\x1a\x02\xe9\xff")  # a producer's version that is not UTF-8
    assert_round_trips(model, tmp_path)


@pytest.mark.parametrize("listed", [True, False])
def test_ir_version_3(listed, tmp_path):
    inputs = "float[1] x, float[1] w" if listed else "float[1] x"
    text = f"g ({inputs}) => (float[1] y) {{ y = Add(x, w) }}"
    assert_round_trips(parse(text, opset=8, ir_version=3, w=np.ones(1, np.float32)), tmp_path)


def test_unsorted_nodes_come_back_sorted(tmp_path):
    model = convnet()
    model.graph.node.reverse()
    onnx.save(model, tmp_path / "in.onnx")
    write_net(read_net(tmp_path / "in.onnx"), tmp_path / "out.onnx")
    assert onnx.load(tmp_path / "out.onnx") == convnet()


@pytest.mark.slow
def test_all_of_onnxs_backend_cases_through_a_store(tmp_path, store, in_process):
    from onnx.backend.test.case import model, node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [
            case for case in [*node.collect_testcases(), *model.collect_testcases()] if case.model
        ]
    assert len(cases) > 1500
    (tmp_path / "zoo").mkdir()
    for index, case in enumerate(cases):
        onnx.save(case.model, tmp_path / "zoo" / f"{index}.onnx")
    assert zooport.convert(tmp_path / "zoo", store, passes="none").failed == []
    assert zooport.export(store, tmp_path / "out").failed == []
    for index, case in enumerate(cases):
        source, export = (onnx.load(tmp_path / side / f"{index}.onnx") for side in ("zoo", "out"))
        assert with_raw_tensors(export) == with_raw_tensors(source), case.name


@needs_zoo
@pytest.mark.parametrize("passes", ["none", "default"])
def test_the_traps_keep_their_outputs_through_a_store(passes, tmp_path, store, in_process):
    traps = ZOO / "onnx-traps"
    result = zooport.convert(traps, store, passes=passes, verify="off")
    assert not any(model.error or model.dropped_rules for model in result.models)
    zooport.export(store, tmp_path / "out")
    assert visible_files(tmp_path / "out") == sorted(path.name for path in traps.glob("*.onnx"))
    for path in traps.glob("*.onnx"):
        for inputs, outputs in recorded_runs(path):
            assert_same_outputs(run(tmp_path / "out" / path.name, inputs), outputs)


def test_the_codec_spares_the_slow_imports_but_shares_onnxs_classes(tmp_path):
    code = f"""
import sys
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.formats.onnx.protos import ModelProto
write_net(read_net({str(save_convnet(tmp_path / "in.onnx"))!r}), {str(tmp_path / "out.onnx")!r})
assert not {{"onnx", "ml_dtypes"}} & set(sys.modules)
import onnx
assert onnx.ModelProto is ModelProto
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_equal_attributes_can_be_edited_apart(tmp_path):
    body = "a = Transpose <perm = [1, 0]> (x) y = Transpose <perm = [1, 0]> (a)"
    onnx.save(parse(f"g (float[2, 2] x) => (float[2, 2] y) {{ {body} }}"), tmp_path / "m.onnx")
    first, second = read_net(tmp_path / "m.onnx").graph.nodes
    first.attrs["perm"].reverse()
    assert second.attrs == {"perm": [1, 0]}
