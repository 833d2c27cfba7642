"""NumPy stands in for the format's runtime. A native one would run in `zooport.isolation`."""

from __future__ import annotations

import numpy as np

from zooport.verify import Verdict, Verifier
from zooport.verify.compare import compare
from zooport_codecs.graph import Array, Net


def fixed_batch(net: Net) -> Array:
    (_, width) = net.graph.inputs[0].shape or ()
    return np.random.default_rng(0).standard_normal((8, int(width or 0)), np.float32)


def run(net: Net) -> Array:
    """Return the net's output for the fixed batch."""
    x = fixed_batch(net)
    for node in net.graph.nodes:
        weights = node.input(1)
        x = x @ weights.const.numpy() if weights and weights.const else np.maximum(x, 0)
    return x


class MlpVerifier(Verifier):
    def check(self, net: Net) -> Verdict:
        return compare([("y", run(self.context.net()))], [("y", run(net))])
