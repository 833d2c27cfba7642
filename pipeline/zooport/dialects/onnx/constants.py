"""Which ONNX values are constant, and what they hold."""

from __future__ import annotations

import numpy as np

from zooport_codecs.formats.onnx.opsets import standard
from zooport_codecs.graph import COMPOSITE, ArrayTensor, Net, Node, Tensor, Value

_FIRST_IR_WITH_DEFAULTS = 4
_LITERAL_TYPES = {
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


def constant(net: Net, value: Value | None) -> Tensor | None:
    """Return the tensor that `value` is in every run of `net`, or None.

    A default that callers can override is not constant, nor is an initializer that training
    updates. An input of a composite's body is whatever the composite reads there.
    """
    value = _outside_composites(value)
    if value is None:
        return None
    if value.producer is None and value.pinned:
        return None
    if value.is_input and not (value.graph is net.graph and defaults_are_fixed(net)):
        return None
    return stored_tensor(value)


def stored_tensor(value: Value | None) -> Tensor | None:
    """Return the tensor of an initializer or a Constant node, even if a caller may override it.

    This suits weights and guesses. Whatever must hold in every run needs `constant`.
    """
    if value is None:
        return None
    return value.const if value.producer is None else literal(value.producer)


def literal(node: Node) -> Tensor | None:
    """Return what a Constant node yields.

    The result is None for any other node, and for a Constant that is sparse, is written as
    `value_string` or `value_strings`, or stands for a function's parameter.
    """
    if node.op != "Constant" or standard(node.domain) or len(node.attrs) != 1:
        return None
    [(name, value)] = node.attrs.items()
    if isinstance(value, Tensor):
        return value
    if name in _LITERAL_TYPES and isinstance(value, int | float | list):
        return ArrayTensor(np.array(value, _LITERAL_TYPES[name]))
    return None


def defaults_are_fixed(net: Net) -> bool:
    """Return whether the main graph's inputs that have an initializer are constants.

    Before IR version 4 every initializer had to be listed as an input. A model that gives no
    version is taken to be recent, which is the safe reading.
    """
    version: int = net.extras.get("ir_version", 0)
    return 0 < version < _FIRST_IR_WITH_DEFAULTS


def _outside_composites(value: Value | None) -> Value | None:
    while value is not None and value.is_input and value.graph is not None:
        parent = value.graph.parent
        if parent is None or parent.domain != COMPOSITE:
            break
        value = parent.input(value.graph.inputs.index(value))
    return value
