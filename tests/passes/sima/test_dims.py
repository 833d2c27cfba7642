import json

import numpy as np
import pytest

import zooport
from tests.support import sima_models as s
from zooport.options import ModelOptions
from zooport.passes.sima.dims import PASSES
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import read_net, write_net

BATCHED = [4, 2, 2, 20]
ARRAYS = {"np_arr_0": np.ones(s.SHAPE, "f4")}


@pytest.fixture
def fix(tmp_path):
    def fix(*nodes):
        net = read_net(s.write(tmp_path / "in.sima", s.net(s.placeholder("x"), *nodes), ARRAYS))
        PASSES.apply(net, ModelOptions(dim={"batch": 4}))
        document, _ = s.load(write_net(net, tmp_path / "out.sima")[0])
        return {node["name"]: node["ir"] for node in document[3]["nodes"]}

    return fix


def constant():
    return s.node("c", "constant", [], {"data": "np_arr_0"})


def slicing(end):
    bounds = {"begin": [0, 0], "end": end, "strides": [1, 1], "slice_mode": "end"}
    return s.node("y", "strided_slice", ["x"], {**bounds, "axes": None, "input_shape": s.SHAPE})


def test_a_run_sets_the_batch_through_nested_nets(in_process, tmp_path, store):
    record = json.loads(json.dumps(s.sample()))
    source = s.write(tmp_path / "zoo/net.sima", record)
    assert zooport.convert(source.parent, store, dim={"batch": 4}, passes="none").ok
    zooport.export(store, tmp_path / "out")
    expected = json.loads(json.dumps(record).replace(str(s.SHAPE), str(BATCHED)))
    assert s.load(tmp_path / "out/net.sima")[0][3] == expected != record


def test_quantised_attributes_and_calibration_follow(fix):
    def conv(batch):
        shape = [batch, 2, 2, 20]
        sizes = {"batch_size": batch, "weight_shape": [1, 1, 20, 1, 20]}
        sizes["input_spatial_shape"] = [1, 2]
        quant = {"op": "conv", "conv": sizes}
        quant["activ_attrs"] = {"activation": "relu", "input_shape": shape}
        tree = {"type": "tensor", "value": {"type": {"scalar": "int8", "shape": shape}}}
        calib = {"quant": tree, "input_quant": {"conv_add_activation_in0": tree}}
        return s.node("y", "conv_add_activation", ["x"], None, quant=quant, calib=calib)

    assert fix(conv(1))["y"] == conv(4)["ir"]


def test_a_constant_that_broadcasts_keeps_its_shape(fix):
    shapes = fix(constant(), s.add("y", "c", "x"))["y"]["attrs"]["add"]
    assert (shapes["lhs_input_shape"], shapes["rhs_input_shape"]) == (s.SHAPE, BATCHED)


def test_the_batch_is_followed_to_another_axis(fix):
    moved = s.node("t", "transpose", ["x"], {"axes": [1, 0, 2, 3], "input_shape": s.SHAPE})
    relu = s.node("y", "relu", ["t"], {"input_shape": [2, 1, 2, 20]})
    assert fix(moved, relu)["y"]["attrs"]["input_shape"] == [2, 4, 2, 20]


def test_reshapes_and_slices_take_the_whole_batch(fix):
    reshape = s.node("y", "reshape", ["x"], {"input_shape": s.SHAPE, "output_shape": [1, 80]})
    assert fix(reshape)["y"]["attrs"]["output_shape"] == [4, 80]
    assert fix(slicing([1, 1]))["y"]["attrs"]["end"] == [4, 1]


@pytest.mark.parametrize(
    "nodes",
    [
        [constant(), s.tuple_of("pair", "x", "c"), s.concat("y", "pair")],
        [s.node("y", "reshape", ["x"], {"input_shape": s.SHAPE, "output_shape": [4, 20]})],
        [s.node("y", "mean", ["x"], {"shape": s.SHAPE, "axis": [0]})],
        [s.node("y", "softmax", ["x"], {"input_shape": s.SHAPE, "axis": -4})],
        [s.node("y", "relu", ["x"], {"input_shape": s.SHAPE, "newer_shape": s.SHAPE})],
        [s.node("y", "unheard", ["x"], {"sizes": s.SHAPE})],
        [slicing([0, 1])],
    ],
)
def test_a_node_that_cannot_follow_is_named(fix, nodes):
    with pytest.raises(ModelError, match=r"from 1 to 4: \w+ node 'y'") as caught:
        fix(*nodes)
    assert caught.value.kind == ErrorKind.FIXED_SIZES
