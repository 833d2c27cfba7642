"""The inputs and outputs of an ONNX net, as callers see them."""

from __future__ import annotations

from typing import Any

from zooport.dialects.onnx.constants import defaults_are_fixed
from zooport.dialects.runtime import Port
from zooport_codecs.graph import Net, Value

_ELEMENT_FIELDS = ("optional_type", "sequence_type")


def open_inputs(net: Net) -> list[Value]:
    """Return the inputs that a caller can give, which leaves out weights listed as inputs."""
    are_fixed = defaults_are_fixed(net)
    return [value for value in net.graph.inputs if value.const is None or not are_fixed]


def input_ports(net: Net) -> list[Port]:
    return [port(value) for value in open_inputs(net)]


def port(value: Value) -> Port:
    from zooport_codecs.formats.onnx.tensors import DTYPES

    containers, dtype, shape = [], value.dtype, value.shape
    kind: dict[str, Any] = value.extras.get("type", {})
    while field := next((field for field in _ELEMENT_FIELDS if field in kind), None):
        containers.append(field.removesuffix("_type"))
        kind = kind[field].get("elem_type", {})
    if "map_type" in kind:
        containers.append("map")
        dtype = DTYPES.get(kind["map_type"].get("key_type", 0))
    elif containers and "tensor_type" in kind:
        tensor = kind["tensor_type"]
        dtype, shape = DTYPES.get(tensor.get("elem_type", 0)), None
        if "shape" in tensor:
            dims = tensor["shape"].get("dim", ())
            shape = tuple(dim.get("dim_value", dim.get("dim_param")) for dim in dims)
    has_default = value.is_input and (value.const is not None or "sparse" in value.extras)
    return Port(value.name, dtype, shape, has_default=has_default, containers=tuple(containers))
