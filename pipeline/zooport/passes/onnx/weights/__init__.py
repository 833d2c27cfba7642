"""`--weights`: large weights in a narrow type. `docs/weights.md` gives the cost in accuracy."""

from __future__ import annotations

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.passes import PassSet
from zooport.passes.onnx.weights.narrow import narrow_weights

PASSES = PassSet([narrow_weights], OnnxDialect, lambda engine: engine.run_once([narrow_weights]))
