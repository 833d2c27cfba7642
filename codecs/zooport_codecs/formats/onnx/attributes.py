"""Converting between AttributeProto and plain values.

A value's Python type gives the attribute's type. What it cannot say (the type of an empty list, a
doc string, a tensor's name) is a *note*, in the node's `extras["attribute"]`. A reference to a
function's parameter, a type or a sparse tensor is the whole message as a dict.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from zooport_codecs.formats.onnx.messages import MessageReader, MessageWriter
from zooport_codecs.formats.onnx.protos import AttributeProto, GraphProto, TensorProto
from zooport_codecs.formats.onnx.tensors import CONTENT_FIELDS
from zooport_codecs.graph import Graph, Tensor
from zooport_codecs.graph.dtypes import shortest

_FIELDS: dict[int, str] = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.GRAPH: "g",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSORS: "tensors",
    AttributeProto.GRAPHS: "graphs",
}
_LIST_STEP = AttributeProto.INTS - AttributeProto.INT  # from any type to the list of that type


def read(
    proto: AttributeProto, messages: MessageReader, read_graph: Callable[[GraphProto], Graph]
) -> tuple[Any, dict[str, Any]]:
    """Return the attribute's value and its note."""
    field = _FIELDS.get(proto.type)
    is_list = AttributeProto.FLOATS <= proto.type <= AttributeProto.GRAPHS
    if field is None or proto.ref_attr_name or (field in ("t", "g") and not proto.HasField(field)):
        return messages.rest(proto, ("name",)), {}
    note = messages.rest(proto, ("name", "type", field))
    items = getattr(proto, field)[:] if is_list else [getattr(proto, field)]
    if not items:
        note["type"] = proto.type
    elif not is_list and not proto.HasField(field):
        note["omitted"] = True  # proto3 writers leave out a zero
    elif isinstance(items[0], TensorProto):
        described = [messages.rest(item, CONTENT_FIELDS) for item in items]
        if any(described):
            note["described"] = described
    values = [_read_item(item, messages, read_graph) for item in items]
    return (values if is_list else values[0]), note


def _read_item(
    item: Any, messages: MessageReader, read_graph: Callable[[GraphProto], Graph]
) -> Any:
    if isinstance(item, int):
        return item
    if isinstance(item, float):
        return item if math.isnan(item) else shortest(np.float32(item))
    if isinstance(item, bytes):
        try:
            return item.decode()
        except UnicodeDecodeError:
            return item
    return messages.tensor(item) if isinstance(item, TensorProto) else read_graph(item)


def write(
    proto: AttributeProto,
    value: Any,
    note: dict[str, Any],
    messages: MessageWriter,
    write_graph: Callable[[GraphProto, Graph], None],
) -> None:
    """Fill `proto` from a value and the note that `read` returned with it."""
    if isinstance(value, dict):
        messages.fill(proto, value)
        return
    messages.fill(proto, note, skip=("omitted", "described", "type"))
    is_list = isinstance(value, list | tuple)
    items = value if is_list else [value]
    if not items:
        kind = note.get("type", AttributeProto.INTS)
    elif is_list:
        kind = _element_type(items) + _LIST_STEP
    else:
        kind = _element_type(items)
    proto.type, field = kind, _FIELDS[kind]
    if items and isinstance(items[0], Tensor | Graph):
        described = dict(enumerate(note.get("described", ())))
        for index, item in enumerate(items):
            inner = getattr(proto, field).add() if is_list else getattr(proto, field)
            inner.SetInParent()
            if isinstance(item, Graph):
                write_graph(inner, item)
            else:
                messages.fill(inner, {"tensor": item, **described.get(index, {})})
        return
    items = [item.encode() if isinstance(item, str) else item for item in items]
    if is_list:
        getattr(proto, field).extend(items)
    elif items[0] or not note.get("omitted"):
        setattr(proto, field, items[0])


def _element_type(items: list[Any]) -> Any:
    """Return the attribute type of one of `items`. Integers among floats count as floats."""
    first = items[0]
    if isinstance(first, int | float):
        whole = all(isinstance(item, int) for item in items)
        return AttributeProto.INT if whole else AttributeProto.FLOAT
    if isinstance(first, str | bytes):
        return AttributeProto.STRING
    if isinstance(first, Tensor):
        return AttributeProto.TENSOR
    if isinstance(first, Graph):
        return AttributeProto.GRAPH
    raise TypeError(f"an ONNX attribute cannot hold {first!r}")
