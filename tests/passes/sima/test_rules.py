import random

import numpy as np
import pytest

from tests.support import sima_models as s
from tests.support.nets import through_document
from tests.support.sima_eval import run
from zooport.passes.sima import PASSES
from zooport_codecs.formats import read_net, write_net

X = np.random.default_rng(1).normal(size=s.SHAPE).astype("f4") * 4


@pytest.fixture
def fuse(tmp_path):
    """The record after the passes, which must compute the same, and their journal."""

    def fuse(record, arrays=None):
        arrays = arrays or s.weights()
        net = read_net(s.write(tmp_path / "in.sima", record, arrays))
        journal = PASSES.apply(net)
        document, saved = s.load(write_net(through_document(net), tmp_path / "out.sima")[0])
        saved = {k: np.frombuffer(data, t).reshape(shape) for k, (t, shape, data) in saved.items()}
        np.testing.assert_array_equal(run(document[3], saved, [X]), run(record, arrays, [X]))
        return document[3], journal

    return fuse


def conv_relu():
    return s.net(s.placeholder("x"), s.conv("conv", "x"), s.relu("y", "conv"))


def test_every_rule_fires_at_any_depth(fuse):
    record, journal = fuse(s.sample())
    assert journal.rules == {rule.name: 1 for rule in PASSES.rules}
    assert record["execution_order"] == ["x", "MLA_0", "y"]
    assert record["prune_dict"] == {"x": [], "MLA_0": [], "y": ["x", "MLA_0"]}
    _, conv, add = record["nodes"][1]["ir"]["nodes"]
    relu = {"activation": "relu", "scalar_type": "float32", "input_shape": s.SHAPE}
    assert (conv["name"], conv["ir"]["attrs"]["activ"]) == ("MLA_0/relu", relu)
    assert add["ir"]["attrs"]["activation"]["max"] == 6.0


def test_a_value_is_not_freed_before_the_fused_node_reads_it(fuse):
    nodes = s.conv("conv", "x"), s.clip("other", "x"), s.relu("relu", "conv")
    record, _ = fuse(s.net(s.placeholder("x"), *nodes, s.add("y", "relu", "other")))
    assert record["prune_dict"] == {"x": [], "other": [], "relu": ["x"], "y": ["relu", "other"]}


def test_what_the_file_says_of_both_nodes_is_merged(fuse):
    record = conv_relu()
    record["float_node_list"] = ["conv", "y"]
    for node in record["nodes"]:
        name = node["name"]
        node.update(source_node_names=[name], layer_stats={"metric": name})
        node["ir"]["calib"] = {"quant": {"type": name}, "input_quant": {name: None}}
    record, _ = fuse(record)
    node = record["nodes"][1]
    assert record["float_node_list"] == ["y"]
    assert (node["source_node_names"], node["layer_stats"]) == (["conv", "y"], {"metric": "y"})
    assert node["ir"]["calib"] == {"quant": {"type": "y"}, "input_quant": {"conv": None}}


def _relu(record):
    return record["nodes"][2]["ir"]


def _precompute(record):
    for node in record["nodes"]:
        node["ir"]["calib"] = {"precomputed_quant": {"scale": 0.5, "zero_point": 0}}


def _activate(record):
    record["nodes"][1] = s.conv("conv", "x", activ={"activation": "clip", "min": -1, "max": 1})


NEAR_MISSES = {
    "calibrated net": lambda r: r.update(status="calibrated"),
    "quantised net": lambda r: r.update(status="sima_quantized"),
    "quantised node": lambda r: r["nodes"][1].update(status="sima_quantized"),
    "quantised attributes": lambda r: _relu(r).update(quant={"op": "relu", "zero_point": 3}),
    "integers": lambda r: _relu(r)["attrs"].update(scalar_type="int32"),
    "unknown attribute": lambda r: _relu(r)["attrs"].update(threshold=1),
    "unknown key": lambda r: r["nodes"][2].update(keep=True),
    "other backend": lambda r: _relu(r).update(backend="EV"),
    "other settings": lambda r: _relu(r).update(quant_config={"asymmetric": None}),
    "only one stays float": lambda r: r.update(float_node_list=["y"]),
    "precomputed quantisation": _precompute,
    "activation already": _activate,
    "second reader": lambda r: r.update(s.net(*r["nodes"], s.add("z", "y", "conv"))),
}


@pytest.mark.parametrize("change", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_near_misses_stay(change, fuse):
    change(record := conv_relu())
    after, journal = fuse(record)
    assert after == record
    assert journal.declined and not journal.rules


def test_a_tuple_that_stays_relay_in_a_quantised_net_is_left(fuse):
    _, journal = fuse({**s.sample(), "status": "sima_quantized"})
    assert not journal.rules


def test_a_tuple_with_two_readers_stays(fuse):
    nodes = s.tuple_of("t", "x", "x"), s.concat("a", "t"), s.concat("b", "t")
    _, journal = fuse(s.net(s.placeholder("x"), *nodes, s.add("y", "a", "b")))
    assert not journal.rules


@pytest.mark.parametrize("seed", range(15))
def test_random_nets_compute_the_same(seed, fuse):
    rng, nodes, unread = random.Random(seed), [s.placeholder("x")], {"x": None}
    for n in range(16):
        a, b = rng.choice(list(unread)), rng.choice(nodes)["name"]
        a, name = rng.choice([a, a, b]), f"n{n}"
        layers = [s.conv(name, a, f"np_arr_{n % 5}"), s.add(name, a, b)]
        nodes.append(rng.choice([*layers, s.relu(name, a), s.clip(name, a)]))
        unread = {key: None for key in [*unread, name] if key not in nodes[-1]["inputs"]}
    tail = s.tuple_of("t", *unread), s.concat("y", "t")
    record, journal = fuse(s.net(*nodes, *tail), s.weights(5))
    assert len(record["nodes"]) == 19 - journal.rules.total() < 19


def test_an_outer_net_may_list_the_float_nodes_of_a_subgraph(fuse):
    listed = ["MLA_0/conv", "MLA_0/relu", "MLA_0/add"]
    record, journal = fuse({**s.sample(), "float_node_list": listed})
    assert record["float_node_list"] == listed[1:]
    assert "fuse_activation_into_add" not in journal.rules
