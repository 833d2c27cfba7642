"""Variables, each of which becomes an input with a default and an output."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.formats.openvino.types import parse_shape
from zooport_codecs.graph import Node, Value, derived, dtypes


def _variable(b: FromOpenVino, node: Node) -> str:
    b.require(b.parent is None, "inside a branch or a loop")
    return str(b.known(node.attrs.get("variable_id"), "it names no variable"))


@TABLE.on("ReadValue")
def read_value(b: FromOpenVino, node: Node) -> None:
    name, initial = _variable(b, node), b.optional(node, 0)
    b.require(name not in b.state_inputs, "a variable is read twice")
    stated = node.attrs.get("variable_shape")
    shape = b.known(parse_shape(stated) if stated else node.output.shape, "its rank is unknown")
    dtype = b.dtype(initial) if initial else b.element_type(node, "variable_type")
    default = b.tensor(initial) if initial else None
    is_computed = initial is not None and default is None
    if is_computed:  # a default must be a constant, so an empty state stands for the initial one
        b.require(shape, "the initial value of a scalar is computed")
        shape = shape if None in shape else (None, *shape[1:])
    if default is None:
        sizes = [size if isinstance(size, int) else 0 for size in shape]
        default = derived.deferred(dtype, sizes, lambda: np.zeros(sizes, dtypes.to_numpy(dtype)))
    state = b.state_inputs[name] = b.add_state_input(name, default)
    state.shape = shape
    b.put_outputs(node, _unless_empty(b, state, initial) if initial and is_computed else state)


def _unless_empty(b: FromOpenVino, state: Value, initial: Value) -> Value:
    """Return `state`, or `initial` if the state has no elements."""
    branches = {}
    for side, value in (("then", initial), ("else", state)):
        inner = b.nested(b.name_for(side))
        inner.add_output(value, Value(b.name_for(side), state.dtype))
        branches[f"{side}_branch"] = inner.graph
    return b.op("If", b.op("Equal", b.op("Size", state), int64(0)), **branches)


@TABLE.on("Assign")
def assign(b: FromOpenVino, node: Node) -> None:
    [value] = b.operands(node, 1)
    b.assigned[_variable(b, node)] = value
    b.put_outputs(node, value)


def add_state_outputs(b: FromOpenVino) -> None:
    """Add an output for each variable."""
    for name, state in b.state_inputs.items():
        b.add_state_output(state, b.assigned.get(name, state))
