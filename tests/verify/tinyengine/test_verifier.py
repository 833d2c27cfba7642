import numpy as np
import pytest

from tests.support.tinyengine_models import write_sample
from zooport.options import ModelOptions
from zooport.passes.tinyengine import PASSES
from zooport.verify import VerifyContext
from zooport.verify.tinyengine import TinyEngineVerifier
from zooport_codecs.formats import read_net
from zooport_codecs.graph import ArrayTensor


@pytest.fixture
def check(tmp_path):
    path = write_sample(tmp_path / "in")
    context = VerifyContext(
        lambda: read_net(path), lambda: path, ModelOptions(), tmp_path, 1 << 30, 60
    )

    def check(change):
        net = read_net(path)
        PASSES.apply(net)
        change(net)
        return TinyEngineVerifier(context).check(net)

    return check


def node(net, op):
    return next(node for graph in net.walk() for node in graph.nodes if node.op == op)


def test_a_fused_net_passes(check):
    assert check(lambda net: None).outcome == "passed"


def number_type(net):
    node(net, "nn.mcutruncate").attrs["max"] = 127.0


def key_order(net):
    attrs = node(net, "nn.mcutruncate").attrs
    attrs["min"] = attrs.pop("min")


def op_order(net):
    node(net, "greater_equal").extras["index"] = 7
    node(net, "less_equal").extras["index"] = 6


def operands_in_a_body(net):
    multiply = node(net, "multiply")
    multiply.set_inputs(multiply.inputs[::-1])


def lost_op(net):
    last, net.graph.outputs = net.graph.outputs[-1], net.graph.outputs[:-1]
    net.graph.remove(last.producer)


def weight(net):
    net.graph.declared[0].const = ArrayTensor(np.zeros([40, 32, 1, 1], "int8"))


def scale(net):
    net.extras["scales"]["values"]["v0_y_scale"] = 1.0


@pytest.mark.parametrize(
    ("change", "culprit"),
    [
        (number_type, "nn.mcutruncate@1"),
        (key_order, "nn.mcutruncate@1"),
        (op_order, "greater_equal@6"),
        (operands_in_a_body, "multiply@8"),
        (lost_op, "cast@"),
        (weight, "v0_weight"),
        (scale, "v0_y_scale"),
    ],
)
def test_a_planted_change_is_a_mismatch(change, culprit, check):
    verdict = check(change)
    assert verdict.outcome == "mismatch"
    assert culprit in verdict.detail
