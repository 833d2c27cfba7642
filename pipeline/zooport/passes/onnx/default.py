"""The passes that run unless `--passes none`."""

from __future__ import annotations

from zooport.passes import PassSet
from zooport.passes.onnx.dialect import Onnx, OnnxMatch
from zooport.passes.onnx.simplify.constants import lift_constants
from zooport.rewrite import Replacement, dead_code, op, rule
from zooport_codecs.graph import Value


@rule(op("Identity", "x"))
def remove_identity(m: OnnxMatch, x: Value) -> Replacement:
    """Read an Identity's input instead of its output."""
    return x


PASSES = PassSet([lift_constants, dead_code, remove_identity], Onnx)
