"""Nets generated from the full table of SiMa's fields, which lies beside the checkout."""

from collections import Counter

import numpy as np
import pytest
import yaml

from tests.support import sima_models as s
from tests.support.nets import through_document
from tests.support.shared import ZOO
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.graph import Tensor

TABLE = ZOO.parent / "formats" / "sima-fields.yaml"
DECOY = "np_arr_0"  # stands for every plain string, and is the name of an array too

pytestmark = pytest.mark.skipif(not TABLE.exists(), reason="../shared/formats is missing")


class Generator:
    """Takes the variants of each union, and the words of each enum, in turn."""

    def __init__(self, sparse):
        self.table = yaml.safe_load(TABLE.read_text())
        self.sparse = sparse
        self.turns = Counter()
        self.seen = set()
        self.arrays = {DECOY: np.array([-1])}

    def next(self, kind, choices):
        self.turns[kind] += 1
        choice = list(choices)[self.turns[kind] % len(choices)]
        self.seen.add((kind, choice))
        return choice

    def fields(self, fields, depth):
        wanted = [key for key in fields if not (self.sparse and "default" in fields[key])]
        return {key: self.value(fields[key]["kind"], depth + 1) for key in wanted}

    def value(self, kind, depth=0):
        if kind.endswith(">"):
            outer, _, inner = kind[:-1].partition("<")
            if outer == "optional":
                return None if self.sparse and depth > 1 else self.value(inner, depth)
            items = [self.value(inner, depth)] if depth < 8 else []
            return items if outer == "list" else dict(zip(["data"], items, strict=False))
        family, _, name = kind.partition(":")
        if family == "record":
            return self.fields(self.table["records"][name], depth)
        if family == "union":
            union = self.table["unions"][name]
            tag = self.next(kind, union["variants"])
            return {union["tag_key"]: tag, **self.fields(union["variants"][tag], depth)}
        if family == "enum":
            return self.next(kind, self.table["enums"][name])
        if kind == "array" or (kind == "scalar_or_array" and not self.sparse):
            number = len(self.arrays)
            self.arrays[f"np_arr_{number}"] = np.array([number])
            return f"np_arr_{number}"
        return {"unsaved": None, "scalar_or_array": 3}.get(kind, DECOY)

    def node(self, name):
        ir = self.fields(self.table["unions"]["ir"]["variants"]["operator"], 0)
        stats = self.value("record:layer_stats")
        return {**s.relu(name, "x"), "ir": {"node_type": "operator", **ir}, "layer_stats": stats}


def tensors(data):
    if isinstance(data, Tensor):
        yield data
    elif isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from tensors(item)


@pytest.mark.parametrize("sparse", [False, True], ids=["every key", "defaults absent"])
def test_every_tag_round_trips_with_its_arrays_in_place(sparse, tmp_path):
    g = Generator(sparse)
    inner = s.net(s.placeholder("x"), *[g.node(f"n{n}") for n in range(150)])
    record = s.net(s.placeholder("x"), s.subgraph("y", ["x"], inner))
    record["parameters"] = record["nodes"][1]["ir"]["parameters"] = ["x"]
    if not sparse:
        unions = {name: union for name, union in g.table["unions"].items() if name != "ir"}
        assert g.seen >= {(f"union:{u}", tag) for u in unions for tag in unions[u]["variants"]}
        assert g.seen >= {("enum:op", op) for op in g.table["enums"]["op"]}

    path = s.write(tmp_path / "in" / "m.sima", record, g.arrays)
    net = through_document(read_net(path))
    found = tensors([[n.attrs, n.extras] for graph in net.walk() for n in graph.nodes])
    assert sorted(tensor.numpy().item() for tensor in found) == list(range(1, len(g.arrays)))
    (before, old), (after, new) = s.load(path), s.load(write_net(net, tmp_path / "m.sima")[0])
    assert repr(after) == repr(before)
    assert new == old
