"""Keeping the shapes that a file declares from doing harm after a migration.

Runtimes believe declared shapes, which are often those of the exporter's example. A step that adds
a Shape node makes the numbers depend on them. And from opset 14, inference follows them through a
Reshape to computed sizes.
"""

from __future__ import annotations

from zooport.dialects.onnx.constants import constant, stored_tensor
from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.shapes.facts import MAX_ITEMS, Facts
from zooport.migrations.onnx.functions import all_nodes
from zooport_codecs.graph import Net

_INFERS_COMPUTED_RESHAPES = 14  # the first opset that does


def inference_reaches_further(net: Net, source: int, target: int) -> bool:
    """Return whether ONNX infers shapes in `net` at opset `target` that it did not at `source`."""
    if not source < _INFERS_COMPUTED_RESHAPES <= target:
        return False
    reshapes = (node for node in all_nodes(net.graph) if node.op == "Reshape")
    return any(constant(net, node.input(1)) is None for node in reshapes)


def settle_claims(net: Net) -> None:
    """Treat the declared shapes of `net` as the passes do, without reading its weights."""
    dialect = OnnxDialect(net)
    values = [value for graph in net.graph.walk() for value in graph.values()]
    for value in values:
        tensor = stored_tensor(value)
        if tensor is not None and tensor.size > MAX_ITEMS:
            dialect.inference.known[value] = Facts(tensor.dtype, tensor.shape)
    for value in values:
        dialect.facts(value)
    dialect.settle_claims()
