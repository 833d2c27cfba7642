"""Choosing the graph for each layer at each precision."""

from __future__ import annotations

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.quantize import assembly, convolutions, matmuls, static, weight_only
from zooport.quantize.editor import Rewrite
from zooport.quantize.layers import Kind, Layer
from zooport.quantize.precision import Plan, Policy, Precision
from zooport.quantize.statistics import Calibration
from zooport_codecs.graph import Net


class NetBuilder:
    """A builder of quantised copies of one net, which rounds a layer once for each precision."""

    def __init__(self, onnx: OnnxDialect, calibration: Calibration, policy: Policy) -> None:
        self.onnx = onnx
        self.calibration = calibration
        self._policy = policy
        # TFLite computes in int8, and ONNX Runtime on x86 is fast only with uint8.
        activations = "int8" if policy.for_tflite else "uint8"
        self._static = static.StaticRewriter(onnx, calibration, activations)
        self._rewrites: dict[tuple[Layer, Precision], list[Rewrite]] = {}

    def build(self, plan: Plan) -> Net:
        """Return the net whose layers have the precisions of `plan`."""
        rewrites = [rewrite for layer in plan for rewrite in self.rewrites(layer, plan[layer])]
        in_int8 = [layer for layer, precision in plan.items() if precision == Precision.INT8]
        static_layers = filter(self._policy.may_be_static, in_int8)
        between = static.nodes_between(self.onnx, static_layers, self._policy.for_tflite)
        rewrites += map(self._static.rewrite_node, between)
        return assembly.apply_rewrites(self.onnx.net, rewrites)

    def rewrites(self, layer: Layer, precision: Precision) -> list[Rewrite]:
        """Return the rewrites that give `layer` this precision."""
        if (layer, precision) not in self._rewrites:
            self._rewrites[layer, precision] = self._round(layer, precision)
        return self._rewrites[layer, precision]

    def _round(self, layer: Layer, precision: Precision) -> list[Rewrite]:
        match precision, layer.kind:
            case Precision.FLOAT, _:
                return []
            case Precision.FLOAT16_WEIGHTS, _:
                return weight_only.in_float16(layer)

            case Precision.INT8, _ if self._policy.may_be_static(layer):
                return self._static.rewrite_layer(layer)
            case Precision.INT8, _:
                return matmuls.in_int8(layer, self.calibration)

            case Precision.INT4_WEIGHTS, Kind.PRODUCT:
                return matmuls.with_int4_weights(layer, self.calibration)
            case Precision.INT4_WEIGHTS, Kind.CONVOLUTION:
                return convolutions.with_int4_weights(layer, self.calibration)
            case Precision.INT4_WEIGHTS, _:
                return weight_only.table_in("int4", layer)

            case _, Kind.PRODUCT | Kind.CONVOLUTION if self._policy.for_tflite:
                return static.with_int8_weights(layer)
            case _, Kind.PRODUCT:
                return matmuls.with_int8_weights(layer, self.calibration)
            case _, Kind.CONVOLUTION:
                return convolutions.with_int8_weights(layer, self.calibration)
            case _, Kind.TABLE:
                return weight_only.table_in("int8", layer)
            case _:
                return weight_only.weight_in_int8(layer)
