"""Turning what is always the same into constants."""

from __future__ import annotations

from zooport.passes.onnx.dialect import Onnx
from zooport.passes.onnx.shapes.literals import literal
from zooport.rewrite import sweep


@sweep
def lift_constants(onnx: Onnx) -> int:
    """Turn Constant nodes into initializers."""
    count = 0
    for graph in onnx.net.graph.walk():
        for node in graph.nodes:
            if node.op == "Constant" and not onnx.domain(node) and not node.output.is_exposed:
                value, tensor = node.output, literal(node)
                if tensor is not None:
                    graph.remove(node)
                    value.const, value.dtype, value.shape = tensor, tensor.dtype, tensor.shape
                    graph.declare(value)
                    count += 1
    return count
