"""Finding a graph's params, their gradients and their scales, by their names."""

from __future__ import annotations

import math
from typing import Any

from zooport_codecs.formats.tinyengine.ops import graph_name, var_type
from zooport_codecs.graph import COMPOSITE, Net, Tensor, Value


def parameter_values(net: Net) -> dict[str, Value]:
    values = [*net.graph.inputs, *net.graph.declared]
    return {value.name: value for value in values if var_type(value) == "parameter"}


def params_of(net: Net) -> dict[str, Tensor]:
    """Return the content of the params file."""
    values = parameter_values(net).values()
    return {v.extras.get("key", v.name): v.const for v in values if v.const is not None}


def scales_of(net: Net) -> dict[str, float]:
    return dict(net.extras.get("scales", {}).get("values", {}))


def parameter_of(gradient: Value, parameters: dict[str, Value]) -> Value | None:
    """Return the parameter whose gradient this output is, if it is one."""
    info = gradient.extras.get("output_info")
    if info is None:
        return None
    return parameters.get(graph_name(info, parameters))


def add_quantisation(net: Net) -> None:
    """Note the scale and zero point on what each forward convolution reads and yields."""
    scales = scales_of(net)
    for node in net.graph.nodes:
        if node.op != "nn.mcuconv2d" or len(node.inputs) != 6:
            continue
        x, weight, _, zero_x, zero_y, _ = filter(None, node.inputs)
        for value, side, zero in (x, "x", zero_x.const), (node.output, "y", zero_y.const):
            scale = scales.get(f"{weight.name.removesuffix('_weight')}_{side}_scale")
            if scale is not None and zero and zero.size == 1 and zero.carrier.kind in "iu":
                value.quant = value.quant or {"scale": scale, "zero_point": zero.numpy().item()}


def trainable_tensors(net: Net) -> list[dict[str, Any]]:
    """Return a row for each parameter with a gradient, in the order of the backward pass."""
    parameters = parameter_values(net)
    return [
        {
            "tensor": parameter.name,
            "dtype": parameter.dtype,
            "shape": list(parameter.shape or ()),
            "trained elements": _trained_elements(gradient),
            "uses": _uses(parameter),
        }
        for gradient in net.graph.outputs
        if (parameter := parameter_of(gradient, parameters))
    ]


def _trained_elements(gradient: Value) -> int:
    if gradient.producer and gradient.producer.op == "zeros":
        return 0
    return math.prod(size for size in gradient.shape or () if type(size) is int)


def _uses(value: Value) -> int:
    """Return how many operands of the source's ops `value` is, however these were fused."""
    return sum(
        _uses(node.attrs["body"].inputs[index]) if node.domain == COMPOSITE else 1
        for node, index in value.uses
    )
