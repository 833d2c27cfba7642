"""`--weights`: large weights in a narrow type. `docs/weights.md` gives the cost in accuracy."""

from __future__ import annotations

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.options import ModelOptions
from zooport.passes import PassSet
from zooport.passes.onnx.weights.narrow import narrow
from zooport.rewrite import Journal, Sweep


def _narrow_weights(options: ModelOptions, journal: Journal) -> Sweep:
    """Made for each net, since unlike other sweeps it needs the options and the journal."""
    return Sweep(
        "narrow_weights",
        "Store the large weights of Conv, Gemm, MatMul and Gather in the type of `--weights`.",
        lambda onnx: narrow(onnx.net, options, journal),
    )


PASSES = PassSet(
    [_narrow_weights(ModelOptions(), Journal())],
    OnnxDialect,
    lambda rewriter: rewriter.run_once([_narrow_weights(rewriter.options, rewriter.journal)]),
)
