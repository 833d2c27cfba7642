"""Converting between the attribute tables of an operator and a node's `attrs`.

Fields at their default are left out, so that a node is the same in every layout that has it.
Numbers that the file holds as bytes are numbers in the graph.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from zooport_codecs.formats.base import size_of
from zooport_codecs.formats.tosa.changes import QUANT_INFO_OF
from zooport_codecs.formats.tosa.layout import NONE, Layout
from zooport_codecs.formats.tosa.types import plain
from zooport_codecs.formats.tosa.wire import ALIGNMENT, Blob, Record
from zooport_codecs.graph import Node, Tensor, dtypes

_FLOAT32 = ("min_fp", "max_fp", "pad_const_fp")
_TYPED = ("min_val", "max_val")  # in the type of the operator's result


def is_default(content: Any) -> bool:
    if isinstance(content, Tensor):
        return content.size == 0
    if isinstance(content, float):
        return repr(content) == "0.0"  # -0.0 is not
    return not content or content == "UNKNOWN"


def without_defaults(record: Record) -> Record:
    return {key: content for key, content in record.items() if not is_default(content)}


def padded(blob: Blob) -> Blob:
    return [*blob, bytes(-size_of(blob) % ALIGNMENT)]


def _number_type(key: str, node: Node) -> str | None:
    """Return the type of the number that the bytes of the field `key` hold, if they do."""
    if key in _FLOAT32:
        return "float32"
    result = node.outputs[0] if node.outputs else None
    return result.dtype if result and key in _TYPED else None


def read_operator(operator: Record, node: Node, layout: Layout) -> bool:
    """Fill in the node's attributes and extras, and return whether any bytes had padding."""
    table, has_padding = operator.get("attribute_type", NONE), False
    if table != layout.attribute_of(node.op):
        node.extras["attribute"] = table
    if location := operator.get("location", {}).get("text"):
        node.extras["location"] = location
    fields = operator.get("attribute", {})
    for key, kind, is_vector in layout.tables.get(table, ()):
        content = fields.get(key, 0)
        if isinstance(content, Tensor) and (dtype := _number_type(key, node)):
            width = dtypes.lookup(dtype).carrier.itemsize
            if content.size in (width, ALIGNMENT) and dtypes.lookup(dtype).bits == width * 8:
                has_padding |= content.size > width
                content = plain(content.read(0, width).view(dtypes.to_numpy(dtype))[0])
        elif kind == "float32" and key in fields:
            numbers = [*map(plain, np.array(content, np.float32, ndmin=1))]
            content = numbers if is_vector else numbers[0]
        if key == "axis" or (key in _TYPED and key in fields) or not is_default(content):
            node.attrs[key] = content
    if "quant_info" in operator:
        node.attrs["quant_info"] = without_defaults(operator["quant_info"])
    return has_padding


def write_operator(node: Node, layout: Layout, with_padding: bool) -> Record:
    """Return the operator's record, without its inputs and outputs."""
    operator: Record = {"op": node.op}
    fields = {key: item for key, item in node.attrs.items() if key != "axis" or item}
    if "quant_info" in fields:
        operator.update(quant_info_type=QUANT_INFO_OF[node.op], quant_info=fields.pop("quant_info"))
    if "location" in node.extras:
        operator["location"] = {"text": node.extras["location"]}
    table = node.extras.get("attribute", layout.attribute_of(node.op))
    # Arm's readers follow every offset without looking whether it is there.
    for key, kind, is_vector in layout.tables.get(table, ()):
        if kind == "bytes":
            content = fields.get(key, 0.0 if key in _FLOAT32 else None)
            fields[key] = _blob(content, _number_type(key, node), with_padding)
        elif is_vector or kind == "string":
            fields.setdefault(key, [] if is_vector else "")
    if table != NONE:
        operator.update(attribute_type=table, attribute=fields)
    else:
        operator.update(fields)  # the writer refuses them by name, if there are any
    return operator


def _blob(content: Any, dtype: str | None, with_padding: bool) -> Blob:
    if content is None:
        return []
    if isinstance(content, Tensor):
        return [content]
    assert dtype is not None
    blob: Blob = [np.array(content, dtypes.to_numpy(dtype)).tobytes()]
    return padded(blob) if with_padding else blob
