"""What the way an ONNX graph uses an input says about its valid values."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.dialects.onnx.constants import stored_tensor
from zooport.verify.inputs.evidence import MAX_FOLLOWED, Evidence, Lookups, size_along
from zooport_codecs.graph import Node, Tensor, Value

_ORDERINGS = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})
_RECURRENT = frozenset({"LSTM", "GRU", "RNN"})
_VOCABULARIES = (
    *("keys_strings", "cats_strings", "pool_strings", "stopwords", "string_vocabulary"),
    *("keys_int64s", "cats_int64s", "int64_vocabulary"),
)


def _weight(value: Value | None) -> Tensor | None:
    """Return the stored tensor of `value`, also behind the operator that widens a narrow weight."""
    if value and value.producer and value.producer.op in ("Cast", "DequantizeLinear", "Identity"):
        return stored_tensor(value.producer.input(0))
    return stored_tensor(value)


def _rows(node: Node, index: int) -> int | None:
    if node.op == "Gather" and index == 1 and (table := _weight(node.input(0))):
        return size_along(table.shape, node.attrs.get("axis", 0))
    return None


LOOKUPS = Lookups(
    _rows,
    carriers=frozenset(
        {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"}
        | {"Slice", "Split", "Tile", "Gather", "Pad"}
    ),
    mergers=frozenset({"Concat", "Where", "Min", "Max"}),
)


def gather(value: Value) -> Evidence:
    """Return what the readers of the input `value` show about it."""
    found = LOOKUPS.evidence(value)
    for node, index in LOOKUPS.readers(value):
        if node.op in _ORDERINGS:
            found.is_length |= _is_range(node.input(1 - index))
        elif node.op in _RECURRENT:
            found.is_length |= index == 4
        elif node.op == "Equal" and (other := stored_tensor(node.input(1 - index))):
            if other.size == 1:
                found.compared_with.append(other.numpy().item())
        elif node.op == "Sub" and index == 1 and (one := stored_tensor(node.input(0))):
            found.is_mask |= one.size == 1 and one.numpy().item() == 1
        for key in _VOCABULARIES:
            if isinstance(words := node.attrs.get(key), list):
                found.vocabulary += words[:100]
    for node, index in value.uses:
        if index == 0 and (weight := _weight(node.input(1))) is not None:
            _add_sizes(found, node, weight.shape)
    return found


def _add_sizes(found: Evidence, layer: Node, weight_shape: Sequence[int]) -> None:
    """Record the sizes that the weights of `layer` demand of its first input."""
    if layer.op == "Conv" and len(weight_shape) > 2:
        found.rank = len(weight_shape)
        found.sizes[1] = weight_shape[1] * layer.attrs.get("group", 1)
    elif layer.op in ("MatMul", "Gemm") and len(weight_shape) == 2:
        axis = 0 if layer.attrs.get("transA") else -1
        found.sizes[axis] = weight_shape[1 if layer.attrs.get("transB") else 0]


def _is_range(value: Value | None) -> bool:
    for _ in range(MAX_FOLLOWED):
        if value is None or value.producer is None or value.producer.op not in LOOKUPS.carriers:
            break
        value = value.producer.input(0)
    return bool(value and value.producer and value.producer.op == "Range")
