"""The default passes keep the outputs of random graphs.

Set ZOOPORT_SEEDS to a range such as 0:5000 for a longer search.
"""

import os

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from tests.support.onnx_models import run, to_model
from tests.support.onnx_random_steps import random_model
from zooport.passes.onnx.default import PASSES
from zooport.passes.onnx.fusions import RULES
from zooport_codecs.formats.onnx.decode import from_proto

QUICK_SEEDS = "0:200"
SEEDS = range(*map(int, os.environ.get("ZOOPORT_SEEDS", QUICK_SEEDS).split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_outputs_stay_the_same(seed):
    model, feeds = random_model(seed)
    try:
        runs = [(feed, run(model, feed)) for feed in feeds]
    except Fail as error:  # about one graph in 2,000, with doubly nested graphs
        pytest.skip(f"ONNX Runtime cannot run the source: {error}")
    net = from_proto(model)
    PASSES.apply(net)
    result = to_model(net)

    assert result.graph.input == model.graph.input
    for feed, expected in runs:
        actual = run(result, feed)
        assert list(actual) == list(expected)
        for name, want in expected.items():
            limit = 1e-4 * np.abs(want[np.isfinite(want)]).max(initial=1)
            np.testing.assert_allclose(actual[name], want, 0, limit, err_msg=name, strict=True)


def test_the_graphs_reach_every_fusion():
    missing = {rule.name for rule in RULES}
    for seed in range(1000):
        missing -= set(PASSES.apply(from_proto(random_model(seed)[0])).rules)
        if not missing:
            break
    assert not missing
