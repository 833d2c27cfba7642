"""The default passes keep the outputs of random graphs.

Set ZOOPORT_SEEDS to a range such as 0:5000 for a longer search.
"""

import os

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from tests.support.onnx_models import run, to_model
from tests.support.onnx_random_steps import random_model
from zooport.options import ModelOptions
from zooport.passes.onnx.default import PASSES
from zooport.passes.onnx.fusions import RULES
from zooport_codecs.formats.onnx.decode import from_proto

QUICK_SEEDS = "0:200"
SEEDS = range(*map(int, os.environ.get("ZOOPORT_SEEDS", QUICK_SEEDS).split(":")))


def assert_close(actual, expected):
    assert list(actual) == list(expected)
    for name, want in expected.items():
        limit = 1e-4 * np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(actual[name], want, 0, limit, err_msg=name, strict=True)


def optimised(model, skip_rule=()):
    net = from_proto(model)
    PASSES.apply(net, ModelOptions(skip_rule=skip_rule))
    return to_model(net)


@pytest.mark.parametrize("seed", SEEDS)
def test_outputs_stay_the_same(seed):
    model, feeds = random_model(seed)
    try:
        runs = [(feed, run(model, feed)) for feed in feeds]
    except Fail as error:  # about one graph in 2,000, with doubly nested graphs
        pytest.skip(f"ONNX Runtime cannot run the source: {error}")
    result = optimised(model)

    assert result.graph.input == model.graph.input
    for feed, expected in runs:
        assert_close(run(result, feed), expected)
    try:
        assert_close(run(model, feed, optimise=True), expected)
    except Exception:  # the runtime's optimiser fails on the source too
        return
    assert_close(run(result, feed, optimise=True), expected)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_outputs_stay_the_same_on_empty_inputs(seed):
    model, (_, feed) = random_model(seed, ends_empty=True)
    try:
        expected = run(model, feed)
    except Exception:  # the source fails, so the result may do anything
        return
    result = optimised(model, skip_rule=("fuse_attention",))  # Attention needs a token
    assert_close(run(result, feed), expected)


def test_the_graphs_reach_every_fusion():
    missing = {rule.name for rule in RULES}
    for seed in range(1000):
        missing -= set(PASSES.apply(from_proto(random_model(seed)[0])).rules)
        if not missing:
            break
    assert not missing
