"""The one answer to whether an ONNX value is constant."""

import numpy as np
import pytest

from tests.support.onnx_models import parse
from zooport.dialects.onnx.constants import constant, stored_tensor
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.graph import fuse


def addend(net):
    return net.graph.nodes[-1].inputs[1]


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value = int64[1] {2}", np.int64([2])),
        ("value_int = 2", np.int64(2)),
        ("value_ints = [2, 3]", np.int64([2, 3])),
        ("value_float = 0.5", np.float32(0.5)),
        ("value_floats = [0.5]", np.float32([0.5])),
    ],
)
def test_every_form_of_a_constant_node_is_read(attribute, expected):
    text = f"g (float[2] x) => (float[2] y) {{ c = Constant<{attribute}>() y = Pow(x, c) }}"
    net = from_proto(parse(text))
    np.testing.assert_array_equal(constant(net, addend(net)).numpy(), expected, strict=True)


def test_a_constant_of_another_domain_is_unknown():
    text = "g (float[2] x) => (float[2] y) { c = my.Constant<value_int = 2>() y = Pow(x, c) }"
    net = from_proto(parse(text))
    assert constant(net, addend(net)) is None


@pytest.mark.parametrize(("ir_version", "is_constant"), [(0, False), (3, True), (4, False)])
def test_a_default_is_constant_only_before_ir_version_4(ir_version, is_constant):
    model = parse("g (float[2] x, float[1] c = {2}) => (float[2] y) { y = Add(x, c) }")
    model.ir_version = ir_version
    net = from_proto(model)
    assert (constant(net, addend(net)) is not None) == is_constant
    assert stored_tensor(addend(net)).numpy() == 2


def test_a_constant_is_seen_from_inside_a_composite_unless_training_updates_it():
    net = from_proto(parse("g (float[2] x) => (float[2] y) <float[1] c = {2}> { y = Add(x, c) }"))
    outer, add = addend(net), net.graph.nodes[0]
    fuse([add], "Shift", {})
    assert constant(net, add.inputs[0]) is None
    assert constant(net, add.inputs[1]).numpy() == 2
    outer.pinned = True
    assert constant(net, add.inputs[1]) is None
