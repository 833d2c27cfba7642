"""Finding the weights that are worth narrowing, and the axis of their channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.exclusion import excluding, is_large_weight
from zooport.rewrite.rule import editable_graphs
from zooport_codecs.formats.onnx.opsets import standard
from zooport_codecs.graph import Graph, Node, Tensor, Value


class Weight(NamedTuple):
    value: Value
    tensor: Tensor
    channel: int  # the axis that the first reader does not sum over
    objection: str  # why it must stay as it is, if it must
    excluded_by: list[str]


def find_weights(onnx: OnnxDialect, exclude: Sequence[str]) -> list[Weight]:
    functions = {(f.extras.get("domain", ""), f.name): f for f in onnx.net.others}
    weights = []
    for value in (value for graph in editable_graphs(onnx) for value in graph.values()):
        tensor = _tensor(value)
        if tensor is None or not is_large_weight(tensor):
            continue
        readers = dict(_readers(functions, value, len(tensor.shape)))
        channel = next((axis for axis in readers.values() if axis is not None), None)
        if channel is not None:
            globs = excluding(exclude, value, (node for node, _ in readers))
            objection = f"excluded by {globs[0]!r}" if globs else _objection(onnx, value, readers)
            weights.append(Weight(value, tensor, channel, objection, globs))
    return weights


def _tensor(value: Value) -> Tensor | None:
    node = value.producer
    tensor = node.attrs.get("value") if node and node.op == "Constant" else value.const
    return tensor if isinstance(tensor, Tensor) else None


def _objection(onnx: OnnxDialect, value: Value, readers: dict[tuple[Node, int], int | None]) -> str:
    if value.is_exposed:
        return "it is an output, or the model's metadata refers to it"
    if value.const is not None and onnx.constant(value) is None:
        return "callers can override it"
    other = next((node for (node, _), channel in readers.items() if channel is None), None)
    return f"{other.label} reads it too" if other else ""


def _readers(
    functions: dict[tuple[str, str], Graph], weight: Value, rank: int
) -> Iterator[tuple[tuple[Node, int], int | None]]:
    """Each use of the elements, with its channel axis if it is a layer's use of a weight.

    This looks through the Transpose of a tied embedding, and into local functions.
    """
    pending, seen = [(weight, tuple(range(rank)))], {weight}
    for value, axes in pending:  # grows as it goes
        for node, index in value.uses:
            op = "" if standard(node.domain) else node.op
            function = functions.get((node.domain, node.op))
            perm = node.attrs.get("perm", range(rank)[::-1]) if op == "Transpose" else range(rank)
            if function is not None and index < len(function.inputs):
                onward = function.inputs[index]
            elif op in ("Identity", "Transpose") and sorted(perm) == list(range(rank)):
                onward = node.output
            else:
                if op not in ("Shape", "Size"):
                    channel = _channel(op, node, index, rank)
                    yield (node, index), None if channel is None else axes[channel]
                continue
            if onward.is_exposed:
                yield (node, index), None
            if onward not in seen:
                seen.add(onward)
                pending.append((onward, tuple(axes[axis] for axis in perm)))


def _channel(op: str, node: Node, index: int, rank: int) -> int | None:
    match op, index:
        case "Conv", 1:
            return 0
        case "MatMul", _:
            return -1 if index else -2
        case "Gemm", 0:
            return 1 if node.attrs.get("transA") else 0
        case "Gemm", 1:
            return 0 if node.attrs.get("transB") else 1
        case "Gather", 0:
            axis = node.attrs.get("axis", 0)
            return axis if isinstance(axis, int) and -rank <= axis < rank else 0
    return None
