"""The IR version that goes with an opset."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import helper

from zooport_codecs.graph import Net, Tensor

# From this IR version, initializers need not be inputs, and those that are can be overridden.
_FREE_INITIALIZERS = 4
# The first IR version that has each type.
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
    """Raise the IR version to what `target` needs, or lower it as far as the contents allow."""
    old = net.extras.get("ir_version", 0)
    usual = min(version for _, version, opset, *_ in helper.VERSION_TABLE if opset >= target)
    if target < source:
        new = min(old, max(usual, _FREE_INITIALIZERS, *_required_versions(net)))
    else:
        new = max(old, usual)
    if 0 < old < _FREE_INITIALIZERS <= new:
        for graph in net.walk():
            graph.inputs = [value for value in graph.inputs if value.const is None]
            for value in graph.declared:
                value.extras.pop("unlisted", None)
    net.extras["ir_version"] = new


def _required_versions(net: Net) -> Iterator[int]:
    """Yield the first IR version of each feature that `net` uses.

    Metadata is left out: a runtime that does not know it skips it, and computes the same.
    """
    if net.extras.get("configuration"):
        yield 11
    for function in net.others:
        yield 8
        if function.extras.get("attribute_proto"):
            yield 9
        if function.extras.get("overload"):
            yield 10
    for graph in net.walk():
        if graph.extras.get("quantization_annotation"):
            yield 5
        for value in graph.values():
            kind = value.extras.get("type", {})
            if "optional_type" in kind or "sparse_tensor_type" in kind:
                yield 8
            if "sparse" in value.extras:
                yield 6
            yield _BY_TYPE.get(value.dtype or "", 0)
        for node in graph.nodes:
            tensors = [item for item in node.attrs.values() if isinstance(item, Tensor)]
            yield from (_BY_TYPE.get(tensor.dtype, 0) for tensor in tensors)
