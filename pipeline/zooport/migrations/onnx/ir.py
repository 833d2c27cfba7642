"""The IR version that goes with an opset."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import helper

from zooport_codecs.graph import Net, Tensor

_FREE_INITIALIZERS = 4  # from here on they need not be inputs, and those that are can be overridden
_BY_TYPE = {
    **dict.fromkeys(("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"), 9),
    "int4": 10,
    "uint4": 10,
    "float4_e2m1fn": 11,
    "float8_e8m0fnu": 12,
    "int2": 13,
    "uint2": 13,
    "float6_e2m3fn": 14,
    "float6_e3m2fn": 14,
}


def update_version(net: Net, source: int, target: int) -> None:
    """Raise the version to what `target` needs, or lower it as far as the contents allow."""
    old = net.extras.get("ir_version", 0)
    usual = min(row[1] for row in helper.VERSION_TABLE if row[2] >= target)
    if target < source:
        new = min(old, max(usual, _FREE_INITIALIZERS, *_needs(net)))
    else:
        new = max(old, usual)
    if 0 < old < _FREE_INITIALIZERS <= new:
        for graph in net.walk():
            graph.inputs = [value for value in graph.inputs if value.const is None]
            for value in graph.declared:
                value.extras.pop("unlisted", None)
    net.extras["ir_version"] = new


def _needs(net: Net) -> Iterator[int]:
    """Metadata is left out: a runtime that does not know it skips it, and computes the same."""
    yield 11 if net.extras.get("configuration") else 0
    for function in net.others:
        extras = function.extras
        yield 10 if extras.get("overload") else 9 if extras.get("attribute_proto") else 8
    for graph in net.walk():
        yield 5 if graph.extras.get("quantization_annotation") else 0
        for value in graph.values():
            kind = value.extras.get("type", {})
            yield 8 if "optional_type" in kind or "sparse_tensor_type" in kind else 0
            yield 6 if "sparse" in value.extras else _BY_TYPE.get(value.dtype or "", 0)
        for node in graph.nodes:
            tensors = [item for item in node.attrs.values() if isinstance(item, Tensor)]
            yield from (_BY_TYPE.get(tensor.dtype, 0) for tensor in tensors)
