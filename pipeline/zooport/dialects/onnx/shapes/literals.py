"""The tensors that Constant nodes hold."""

from __future__ import annotations

import numpy as np

from zooport_codecs.graph import ArrayTensor, Node, Tensor

_TYPES = {
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


def literal(node: Node) -> Tensor | None:
    """What a Constant yields, unless it is sparse, spelled as text, or a function's parameter."""
    if len(node.attrs) != 1:
        return None
    [(name, value)] = node.attrs.items()
    if isinstance(value, Tensor):
        return value
    if name in _TYPES and isinstance(value, int | float | list):
        return ArrayTensor(np.array(value, _TYPES[name]))
    return None
