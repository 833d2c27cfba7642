"""Finding the weights that are worth narrowing, and the axis of their channels."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.exclusion import excluding, is_large_weight
from zooport.rewrite import Journal
from zooport.rewrite.rule import editable_graphs
from zooport_codecs.formats.onnx.opsets import standard
from zooport_codecs.graph import Node, Tensor, Value


class Weight(NamedTuple):
    """A large constant that a layer reads."""

    value: Value
    tensor: Tensor
    channel: int  # the axis that the first reader does not sum over
    objection: str  # why it must stay as it is, if it must
    excluded_by: list[str]

    @property
    def is_table(self) -> bool:
        """Return whether every reader is a Gather of rows."""
        first_axis = (0, -len(self.tensor.shape))
        return all(
            (node.op, standard(node.domain), index) == ("Gather", "", 0)
            and node.attrs.get("axis", 0) in first_axis
            for node, index in self.value.uses
        )


def find_weights(onnx: OnnxDialect, exclude: Sequence[str]) -> list[Weight]:
    """Return the large weights of the layers in all graphs."""
    weights = []
    for value, tensor in constants(onnx):
        if not is_large_weight(tensor):
            continue
        readers = readers_of(onnx, value, tensor)
        channel = next((axis for axis in readers.values() if axis is not None), None)
        if channel is None:
            continue
        globs = excluding(exclude, value, (node for node, _ in readers))
        others = [node for (node, _), axis in readers.items() if axis is None]
        objection = objection_to(onnx, value, globs)
        if others and not objection:
            objection = f"{others[0].label} reads it too"
        weights.append(Weight(value, tensor, channel, objection, globs))
    return weights


def warn_of_unmatched_globs(
    exclude: Sequence[str], matched: Container[str], journal: Journal
) -> None:
    """Warn of each glob of `weights_exclude` that is not among `matched`."""
    for pattern in exclude:
        if pattern not in matched:
            journal.warnings.append(
                f"weights_exclude: {pattern!r} matches no large weight or layer"
            )


def constants(onnx: OnnxDialect) -> Iterator[tuple[Value, Tensor]]:
    """Yield the initializers and the results of Constant nodes, in all graphs."""
    for graph in editable_graphs(onnx):
        for value in graph.values():
            node = value.producer
            tensor = node.attrs.get("value") if node and node.op == "Constant" else value.const
            if isinstance(tensor, Tensor):
                yield value, tensor


def objection_to(onnx: OnnxDialect, value: Value, excluded_by: Sequence[str]) -> str:
    """Return why the constant `value` must not change, if there is a reason."""
    if excluded_by:
        return f"excluded by {excluded_by[0]!r}"
    if value.is_exposed:
        return "it is an output, or the model's metadata refers to it"
    if value.const is not None and onnx.constant(value) is None:
        return "callers can override it"
    return ""


def readers_of(
    onnx: OnnxDialect, weight: Value, tensor: Tensor
) -> dict[tuple[Node, int], int | None]:
    """Return each use of the elements, with its channel axis if it is a layer's use of a weight.

    This looks through the Transpose of a tied embedding, and into local functions.
    """
    functions = {(f.extras.get("domain", ""), f.name): f for f in onnx.net.others}
    rank = len(tensor.shape)
    readers: dict[tuple[Node, int], int | None] = {}
    pending, seen = [(weight, tuple(range(rank)))], {weight}
    for value, axes in pending:  # the loop appends to `pending`
        for node, index in value.uses:
            op = "" if standard(node.domain) else node.op
            function = functions.get((node.domain, node.op))
            perm: Sequence[int] = range(rank)
            if op == "Transpose":
                perm = node.attrs.get("perm", perm[::-1])
            if function is not None and index < len(function.inputs):
                onward = function.inputs[index]
            elif op in ("Identity", "Transpose") and sorted(perm) == list(range(rank)):
                onward = node.output
            else:
                if op not in ("Shape", "Size"):
                    channel = _channel(op, node, index, rank)
                    readers[node, index] = None if channel is None else axes[channel]
                continue
            if onward.is_exposed:
                readers[node, index] = None
            if onward not in seen:
                seen.add(onward)
                pending.append((onward, tuple(axes[axis] for axis in perm)))
    return readers


def _channel(op: str, node: Node, index: int, rank: int) -> int | None:
    """Return the channel axis of the input `index` of `node`, if a weight can stand there."""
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
