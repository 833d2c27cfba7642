import json
from functools import cache

import numpy as np
import pytest

from tests.support.shared import ZOO, needs_zoo
from zooport.passes import PassSet
from zooport.passes.tinyengine import PASSES
from zooport_codecs.formats import read_net
from zooport_codecs.formats.tinyengine import FORMAT
from zooport_codecs.formats.tinyengine.training import params_of
from zooport_codecs.graph.clone import clone

pytestmark = [needs_zoo, pytest.mark.slow]

RULES = [
    *("fuse_float_mask", "fuse_int_mask", "fuse_cast_into_transposed_conv", "fuse_cast_into_conv"),
    *("fuse_cast_slice_into_conv", "fuse_tile_into_conv", "fuse_weight_gradient", "fuse_norm"),
    "fuse_norm_multiply",
]
# What TinyEngine's own matchers find, each on the unmodified graph.
COUNTS = {
    "mcunet-49kb": [25, 0, 20, 1, 3, 4, 4, 0, 0],
    "mcunet-99kb": [0, 28, 2, 0, 0, 7, 7, 29, 0],
    "mcunet-148kb": [0, 29, 2, 0, 0, 7, 7, 30, 0],
    "mcunet-scaled-49kb": [0, 25, 2, 0, 0, 4, 4, 24, 0],
    "mbv2-49kb": [3, 18, 10, 1, 5, 8, 8, 11, 0],
    "mbv2-99kb": [0, 32, 2, 0, 0, 9, 9, 34, 0],
    "proxyless-148kb": [0, 57, 2, 0, 0, 9, 9, 54, 0],
    "dscnn-full_bp": [10, 0, 9, 10, 0, 10, 10, 0, 0],
    "dscnn-last_only": [1, 0, 0, 1, 0, 1, 1, 0, 0],
}


@cache
def original(folder):
    return read_net(next((ZOO / "tinyengine" / folder).glob("*-graph.json")))


def fused(folder, op):
    net = clone(original(folder))
    PASSES.apply(net)
    return [node.attrs for node in net.graph.nodes if node.op == op]


@pytest.mark.parametrize("folder", COUNTS)
def test_rules_match_as_often_as_tinyengine_alone_and_together(folder):
    together = PASSES.apply(clone(original(folder))).rules
    assert [together[name] for name in RULES] == COUNTS[folder]
    for rule in PASSES.rules:
        alone = PassSet([rule], PASSES.dialect).apply(clone(original(folder))).rules
        assert alone[rule.name] == together[rule.name]


def test_the_official_sample_records_what_a_code_generator_needs():
    masks = fused("mcunet-49kb", "masked_conv2d")
    assert [(mask["min"], mask["max"]) for mask in masks] == [(-128, 127)] * 21
    gradients = {attrs["parameter"]: attrs for attrs in fused("mcunet-49kb", "weight_gradient")}
    partial = gradients["v9_conv_0_weight"]
    assert (partial["output_channels"], partial["input_channels"]) == ([0, 144], [0, 12])
    scales = json.loads((ZOO / "tinyengine/mcunet-49kb/scale.json").read_text())
    scale = params_of(original("mcunet-49kb"))["v9_conv_0_scale"].numpy()
    factor = (scale * scales["v9_conv_0_y_scale"] / scales["v9_conv_0_x_scale"]) ** 2
    np.testing.assert_allclose(partial["scale"].numpy(), factor, rtol=1e-6)
    rows = {r["tensor"]: r for r in FORMAT.facts(original("mcunet-49kb"))["Trainable tensors"]}
    assert len(rows) == 28
    row = rows["v9_conv_0_weight"]
    assert (row["trained elements"], row["uses"]) == (144 * 12, 2)


def test_a_partial_depthwise_gradient_covers_output_channels():
    gradients = fused("mbv2-49kb", "weight_gradient")
    assert ([0, 42], [0, 1]) in [(g["output_channels"], g["input_channels"]) for g in gradients]
