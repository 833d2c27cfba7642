"""The constants that shape inference reads, which it cannot do if they are external data."""

from __future__ import annotations

from collections.abc import Iterator

from zooport_codecs.formats.onnx.opsets import standard
from zooport_codecs.graph import Net, Tensor, Value

MAX_VECTOR_BYTES = 1 << 20
# The input that inference reads, for the operators where its size is not bounded by a rank.
_UNBOUNDED_OPERANDS = {"Split": 1, "SplitToSequence": 1, "OneHot": 0}


def read_by_inference(net: Net) -> set[Tensor]:
    """Return the tensors of `net` that must stay in the model's own file."""
    found = set()
    for graph in net.walk():
        for value in graph.declared:
            if value.const is not None and _may_hold_sizes(value.const):
                found.add(value.const)
        for node in graph.nodes:
            for attr in node.attrs.values():
                if isinstance(attr, Tensor) and _may_hold_sizes(attr):
                    found.add(attr)
            if node.op in _UNBOUNDED_OPERANDS and not standard(node.domain):
                found.update(_constants(node.input(_UNBOUNDED_OPERANDS[node.op])))
    return found


def _may_hold_sizes(tensor: Tensor) -> bool:
    """Return whether `tensor` is a vector of integers that could be a list of sizes.

    Any of these may be read: by data propagation, inside a function, or by a runtime's operator.
    """
    is_vector = tensor.dtype in ("int32", "int64") and len(tensor.shape) == 1
    return is_vector and tensor.nbytes <= MAX_VECTOR_BYTES


def _constants(value: Value | None) -> Iterator[Tensor]:
    """Yield the tensor of an initializer or of a Constant's result."""
    if value is None:
        return
    if value.const is not None:
        yield value.const
    elif value.producer is not None and value.producer.op == "Constant":
        yield from (attr for attr in value.producer.attrs.values() if isinstance(attr, Tensor))
