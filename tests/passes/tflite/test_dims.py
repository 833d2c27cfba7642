import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tfl

import zooport
from tests.support.tflite_models import Builder, run, unpack, weights
from zooport.options import ModelOptions
from zooport.passes.tflite.dims import PASSES
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import read_net, write_net


def declared(path):
    """Return each tensor's shape by name, with -1 for a free size."""
    tensors = unpack(path).subgraphs[0].tensors
    return {
        t.name.decode(): list(t.shape if t.shapeSignature is None else t.shapeSignature)
        for t in tensors
    }


@pytest.fixture
def fix(tmp_path):
    def fix(source, **options):
        net = read_net(source)
        journal = PASSES.apply(net, ModelOptions(**options))
        return write_net(net, tmp_path / "fixed.tflite")[0], journal

    return fix


def flattening(folder, batch, target):
    b = Builder()
    x = b.op("TANH", [b.input([batch, 2, 3], name="x")], [batch, 2, 3], name="tanh")
    flat = b.op("RESHAPE", [x, b.const(np.int32(target))], [batch, 6], name="flat")
    folder.mkdir(exist_ok=True)
    return b.save(folder / "net.tflite", b.op("NEG", [flat], [batch, 6], name="y"))


@pytest.mark.parametrize("batch", [-1, 1, 2])
@pytest.mark.parametrize("options", [{"dim": {"batch": 3}}, {"input_shapes": {"x": (3, 2, 3)}}])
def test_every_tensor_gets_the_batch(fix, tmp_path, batch, options):
    path, journal = fix(flattening(tmp_path, batch, [-1, 6]), **options)
    shapes = declared(path)
    assert [shapes[name] for name in ("x", "tanh", "flat", "y")] == [[3, 2, 3]] * 2 + [[3, 6]] * 2
    x = weights(3, 2, 3)
    np.testing.assert_allclose(run(path, x)[0], -np.tanh(x).reshape(3, 6), atol=1e-6)
    assert journal.details.keys() == options.keys()


@pytest.mark.parametrize(("batch", "target"), [(1, [1, 6]), (1, [1, -1]), (-1, [1, 6])])
def test_a_reshape_to_the_old_batch_is_refused(fix, tmp_path, batch, target):
    with pytest.raises(ModelError, match="RESHAPE node 'flat'") as caught:
        fix(flattening(tmp_path, batch, target), dim={"batch": 3})
    assert caught.value.kind == ErrorKind.FIXED_SIZES


@pytest.mark.parametrize("op", ["MEAN", "CUMSUM", "CONCATENATION"])
def test_an_operator_along_the_batch_is_refused(fix, tmp_path, op):
    b = Builder()
    x, axis = b.input([1, 4]), b.const(np.int32(0))
    inputs, shape, options = {
        "MEAN": ([x, axis], [1, 4], tfl.ReducerOptionsT(True)),
        "CUMSUM": ([x, axis], [1, 4], tfl.CumsumOptionsT()),
        "CONCATENATION": ([x, x], [2, 4], tfl.ConcatenationOptionsT(0)),
    }[op]
    path = b.save(tmp_path / "net.tflite", b.op(op, inputs, shape, options, name="y"))
    with pytest.raises(ModelError, match=f"{op} node 'y'"):
        fix(path, dim={"batch": 2})


@pytest.mark.parametrize("dim", [{"batch": 1}, {"seq": 16}])
def test_a_size_that_is_right_or_does_not_apply_changes_nothing(fix, tmp_path, dim):
    assert not fix(flattening(tmp_path, 1, [1, 6]), dim=dim)[1].changed


def test_a_waveform_and_a_table_are_no_batches(fix, tmp_path):
    b = Builder()
    path = b.save(tmp_path / "a.tflite", b.op("NEG", [b.input([160])], [160]))
    assert fix(path, dim={"batch": 1})[1].warnings == ["--dim batch: no input has a batch axis"]
    b = Builder()
    table, x = b.input([5, 4], name="table"), b.input([1, 4], name="x")
    y = b.op("FULLY_CONNECTED", [x, table, -1], [1, 5], tfl.FullyConnectedOptionsT(), name="y")
    shapes = declared(fix(b.save(tmp_path / "b.tflite", y), dim={"batch": 2})[0])
    assert shapes == {"table": [5, 4], "x": [2, 4], "y": [2, 5]}


def test_sizes_that_stay_free_or_depend_on_the_data_are_not_fixed(fix, tmp_path):
    b = Builder()
    y = b.op("NEG", [b.input([-1, -1], name="x")], [-1, -1], name="y")
    path = b.save(tmp_path / "net.tflite", y, b.op("WHERE", [y], [-1, 2], None, "int64", name="at"))
    assert declared(fix(path, dim={"batch": 2})[0]) == {"x": [2, -1], "y": [2, -1], "at": [-1, 2]}
    shapes = declared(fix(path, input_shapes={"x": (2, 5)})[0])
    assert shapes == {"x": [2, 5], "y": [2, 5], "at": [-1, 2]}


def test_a_shape_that_is_computed_from_shapes_is_fixed(fix, tmp_path):
    b = Builder()
    shape = b.op("SHAPE", [b.input([-1, 4])], [2], tfl.ShapeOptionsT(tfl.TensorType.INT32), "int32")
    y = b.op("FILL", [shape, b.const(np.float32(1))], [-1, -1], name="y")
    assert declared(fix(b.save(tmp_path / "net.tflite", y), dim={"batch": 2})[0])["y"] == [2, 4]


def test_every_signature_gets_the_batch(fix, tmp_path):
    b = Builder()
    for key in ("first", "second"):
        if key == "second":
            b.subgraph(key)
        x = b.input([1, 4])
        b.signature(key, {"x": x}, {"y": b.dense(x, [1, 2])})
    path, _ = fix(b.save(tmp_path / "net.tflite"), dim={"batch": 3})
    for graph in unpack(path).subgraphs:
        assert list(graph.tensors[graph.outputs[0]].shape) == [3, 2]


def test_with_an_unknown_operator_only_a_free_batch_is_fixed(fix, tmp_path):
    def net(batch):
        b = Builder()
        x, y = b.input([batch, 4], name="x"), b.tensor([batch, 4], name="y")
        b.operator("CUSTOM", [x], [y], custom="Unheard")
        return b.save(tmp_path / "net.tflite", y)

    path, journal = fix(net(-1), dim={"batch": 2})
    assert declared(path) == {"x": [2, 4], "y": [-1, 4]}
    assert "only the inputs' sizes were fixed" in journal.warnings[0]
    with pytest.raises(ModelError, match="Unheard"):
        fix(net(1), dim={"batch": 2})


def test_a_layer_that_would_take_a_longer_row_for_more_rows_is_refused(fix, tmp_path):
    with pytest.raises(ModelError, match=r"'flat' has the shape \[1, 2, 3\] of its input built in"):
        fix(flattening(tmp_path, 1, [-1, 6]), input_shapes={"x": (1, 4, 3)})


@pytest.mark.parametrize("to", [None, "onnx"])
def test_a_run_fixes_the_batch_and_verifies_it(in_process, tmp_path, store, to):
    flattening(tmp_path / "zoo", 1, [-1, 6])
    result = zooport.convert(tmp_path / "zoo", store, dim={"batch": 3}, to=to, verify="require")
    assert result.ok
    zooport.export(store, tmp_path / "out")
    [path] = (tmp_path / "out").glob("net.*")
    assert read_net(path).graph.outputs[0].shape == (3, 6)


def test_verification_notices_rows_that_are_mixed(in_process, tmp_path, store, monkeypatch):
    monkeypatch.setattr("zooport.passes.resizing.check_batch", lambda *args: "")
    b = Builder()
    y = b.op("CUMSUM", [b.input([1, 4]), b.const(np.int32(0))], [1, 4], tfl.CumsumOptionsT())
    path = b.save(tmp_path / "net.tflite", y)
    [model] = zooport.convert(path, store, dim={"batch": 3}).models
    assert model.status == "failed"
    assert "row 1 of the batch" in model.error
