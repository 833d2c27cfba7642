"""Constant folding."""

from __future__ import annotations

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.rewrite import sweep
from zooport_codecs.graph import Graph, Node, Tensor, Value
from zooport_codecs.graph.dtypes import is_float

MAX_GROWTH_BYTES = 1 << 20  # what folding one node may add to a model


@sweep
def lift_constants(onnx: OnnxDialect) -> int:
    """Turn Constant nodes into initializers."""
    count = 0
    for graph in onnx.graphs():
        for node in graph.nodes:
            if node.op == "Constant" and len(node.outputs) == 1 and (value := node.outputs[0]):
                tensor = onnx.constant(value)
                if tensor is not None and not value.is_exposed:
                    graph.remove(node)
                    _set_constant(graph, value, tensor, node)
                    count += 1
    return count


@sweep
def fold_constants(onnx: OnnxDialect) -> int:
    """Replace what is the same in every run by a constant, unless the model would grow much."""
    count = 0
    for graph in onnx.graphs():
        for node in graph.nodes:
            if node.op == "Constant" or _reads_excluded(onnx, node):
                continue
            before = count
            for index, value in enumerate(node.outputs):
                tensor = onnx.facts(value).const if value and value.is_used else None
                if value and tensor and _can_hold(onnx, value) and _is_affordable(node, tensor):
                    node.set_output(index, Value(f"{value.name}_unused"))
                    _set_constant(graph, value, tensor, node)
                    count += 1
            if count > before and not node.is_used:
                graph.remove(node)  # at once, so that it no longer counts as sharing its inputs
    return count


def _reads_excluded(onnx: OnnxDialect, node: Node) -> bool:
    return bool(onnx.weights_exclude) and any(map(onnx.is_excluded, node.inputs))


def _can_hold(onnx: OnnxDialect, value: Value) -> bool:
    """Return whether `value` can become a constant.

    In some places that takes a Constant node, which before opset 9 can only hold floats.
    """
    as_node = value.is_exposed or (value.graph is not onnx.net.graph and onnx.defaults_are_fixed)
    return not as_node or onnx.opset >= 9 or is_float(onnx.dtype(value))


def _is_affordable(node: Node, tensor: Tensor) -> bool:
    if tensor.nbytes <= MAX_GROWTH_BYTES:
        return True
    weights = {value for value in node.inputs if value and value.const and not value.is_exposed}
    freed = sum(value.const.nbytes // len(value.consumers) for value in weights if value.const)
    return tensor.nbytes <= freed + MAX_GROWTH_BYTES


def _set_constant(graph: Graph, value: Value, tensor: Tensor, at: Node) -> None:
    if value.is_exposed:  # not every runtime lets an initializer be an output
        graph.add(Node("Constant", [], [value], {"value": tensor}), at=at)
    else:
        value.const, value.dtype, value.shape = tensor, tensor.dtype, tensor.shape
        graph.declare(value)
