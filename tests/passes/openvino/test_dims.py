import numpy as np
import pytest

import zooport
from tests.support.openvino_models import Ir, branching, element, infer, looping, normal, read
from zooport.options import ModelOptions
from zooport.passes.openvino.dims import PASSES
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import read_net, write_net


@pytest.fixture
def fix(tmp_path):
    def fix(ir, **options):
        net = read_net(ir.write(tmp_path))
        PASSES.apply(net, ModelOptions(**options))
        return write_net(net, tmp_path / "fixed.xml")[0]

    return fix


def shapes(path):
    graphs = read_net(path).walk()
    return [value.shape for graph in graphs for value in graph.values() if value.const is None]


def flattening(batch, target):
    ir = Ir()
    x, target = ir.op("Tanh", ir.input("x", [batch, 2, 3])), ir.const(target, np.int64)
    return ir.output(
        ir.op("Reshape", x, target, shape=[batch, 6], name="flat", special_zero="true")
    )


def with_layout(shape, layout):
    ir = Ir()
    ir.output(ir.op("Tanh", ir.input("x", shape)))
    parameter = ir.layers[0]
    end = next(i for i, line in enumerate(parameter) if "</port>" in line)
    attribute = element("attribute", name="layout", version=0, layout=layout)
    parameter[end:end] = element("rt_info", attribute)
    return ir


@pytest.mark.parametrize("batch", ["?", "1..8", 1, 2])
def test_every_port_gets_the_batch(fix, batch):
    path, x = fix(flattening(batch, [0, -1]), dim={"batch": 3}), normal(3, 2, 3)
    assert shapes(path) == [(3, 2, 3), (3, 2, 3), (3, 6)]
    assert "<dim>-1</dim>" not in path.read_text()
    np.testing.assert_allclose(infer(path, x)[0], np.tanh(x).reshape(3, 6), atol=1e-2)


@pytest.mark.parametrize(("batch", "target"), [(1, [1, 6]), (1, [1, -1]), ("?", [1, 6])])
def test_a_reshape_to_the_old_batch_is_refused(fix, batch, target):
    with pytest.raises(ModelError, match="Reshape node 'flat'") as caught:
        fix(flattening(batch, target), dim={"batch": 3})
    assert caught.value.kind == ErrorKind.FIXED_SIZES


def test_a_range_is_kept_or_respected(fix):
    ir = Ir()
    ir.output(ir.op("Tanh", ir.input("x", ["1..4", "2..8"])))
    assert str(read(fix(ir, dim={"batch": 3})).output(0).partial_shape) == "[3,2..8]"
    with pytest.raises(ModelError, match=r"cannot be fixed to 5: its range is 1\.\.4"):
        fix(ir, dim={"batch": 5})
    with pytest.raises(ModelError, match="it has 2 axes"):
        fix(ir, input_shapes={"x": (3,)})


def test_the_layout_names_the_axes(fix):
    path = fix(with_layout([5, 1, "?"], "[T,N,C]"), dim={"batch": 3, "C": 7})
    assert shapes(path) == [(5, 3, 7)] * 2


@pytest.mark.parametrize("ir", [branching, looping])
def test_bodies_get_the_batch(fix, ir):
    path = fix(ir(), dim={"batch": 3})
    net = read_net(path)
    assert net.graph.outputs[0].shape[0] == 3
    for body in list(net.walk())[1:]:
        assert 3 in [value.shape[0] for value in body.outputs if value.shape]


def test_a_run_fixes_the_sizes_and_verifies_them(in_process, tmp_path, store):
    flattening(1, [0, -1]).write(tmp_path / "zoo", "fixed")
    with_layout([5, 1, "2..9"], "[T,N,C]").write(tmp_path / "zoo", "named")
    assert zooport.convert(tmp_path / "zoo", store, dim={"batch": 3, "C": 7}, verify="require").ok
    zooport.export(store, tmp_path / "out")
    assert list(read(tmp_path / "out/fixed.xml").output(0).shape) == [3, 6]
    assert list(read(tmp_path / "out/named.xml").output(0).shape) == [5, 3, 7]


def test_a_layer_that_the_runtime_renames_in_version_10_is_still_named(fix):
    ir = Ir(version=10)
    x = ir.input("x", [2, 2], "f16")
    ir.output(ir.op("Add", x, ir.const(np.ones((2, 2)), np.float16), name="sum"))
    with pytest.raises(ModelError, match="Add node 'sum'"):
        fix(ir, dim={"batch": 3})


def test_a_stated_size_that_depends_on_the_data_becomes_free(fix):
    ir = Ir()
    x = ir.input("x", ["?", 4])
    ir.output(ir.op("NonZero", x, shape=[2, 4], type="i64", version="opset3", output_type="i64"))
    assert shapes(fix(ir, dim={"batch": 3})) == [(3, 4), (2, None)]
