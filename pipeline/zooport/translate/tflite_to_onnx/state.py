"""State that outlives a call, which becomes an input with a default and an output.

TFLite has two kinds: the variable tensors of recurrent layers, and resource variables, which get
their initial values from the subgraph of a CALL_ONCE.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from zooport.translate import layouts
from zooport.translate.qdq import Constant
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Graph, Node, Tensor, Value, derived, dtypes

# What the subgraph of a CALL_ONCE may hold besides assignments. All of it gives constants.
_FOLDED = ("VAR_HANDLE", "QUANTIZE", "DEQUANTIZE", "DENSIFY", "TRANSPOSE")


def _filled(dtype: str, shape: Iterable[int], number: object) -> Tensor:
    sizes = tuple(shape)
    return derived.deferred(dtype, sizes, lambda: np.full(sizes, number, dtypes.to_numpy(dtype)))


def read_state(b: FromTflite, variable: Value) -> Value:
    """Return the numbers in a recurrent layer's variable tensor, which start as zeros."""
    b.require(variable.extras.get("is_variable"), "its state is not a variable")
    b.require(len(b.shared.open_subgraphs) == 0, "a recurrent layer inside a subgraph")
    if variable not in b.shared.state:
        shape = [b.size(variable, axis) for axis in range(b.rank(variable))]
        quantisation = b.quantisation(variable)
        zero = quantisation.zeros if quantisation and variable.dtype == "int8" else 0
        initial = _filled(str(variable.dtype), shape, zero)
        b.shared.state[variable] = b.add_state_input(variable.name or "state", initial)
        b.put_stored(variable, b.shared.state[variable])
    return b.real(variable)


def add_state_outputs(b: FromTflite) -> None:
    """Add an output for each piece of state."""
    for key, state_input in b.shared.state.items():
        final = b.variables[key] if isinstance(key, str) else b.stored(key)
        b.add_state_output(state_input, final)


def _variable_name(handle: Node) -> str:
    parts = [handle.attrs.get("container"), handle.attrs.get("shared_name")]
    return "/".join(filter(None, parts)) or "variable"


def _variable(b: FromTflite, handle: Value) -> str:
    return b.known(b.shared.handles.get(handle), "it is not known which variable is meant")


def _may_assign(graphs: Iterable[Graph], name: str) -> bool:
    """Return whether a node assigns the variable `name`, or one that is not known."""
    for graph in graphs:
        for node in graph.nodes:
            if node.op == "ASSIGN_VARIABLE" and (handle := node.input(0)):
                maker = handle.producer
                if maker is None or maker.op != "VAR_HANDLE" or _variable_name(maker) == name:
                    return True
    return False


@TABLE.on("CALL_ONCE")
def call_once(b: FromTflite, node: Node) -> None:
    b.require(len(b.shared.open_subgraphs) == 0, "inside a subgraph")
    index = node.attrs.get("init_subgraph_index", 0)
    b.require(0 <= index < len(b.shared.subgraphs), f"there is no subgraph {index}")
    start = b.shared.subgraphs[index]
    others = [graph for graph in b.shared.subgraphs if graph is not start]
    convolves = any(node.op.endswith("CONV_2D") for graph in others for node in graph.nodes)
    for name, initial in _initial_values(b, start).items():
        constant = b.known(b.constant(initial), f"the initial value of {name!r} is computed")
        if not _may_assign(others, name):
            b.shared.fixed_variables[name] = constant
        elif name not in b.shared.state:
            # The history of a streaming convolution keeps the convolution's layout.
            is_image = convolves and b.rank(initial) == 4
            b.shared.variable_layouts[name] = layouts.channels_first(4) if is_image else None
            constant = constant.in_layout(b.shared.variable_layouts[name])
            is_stored = constant.tensor.dtype == initial.dtype
            tensor = constant.tensor if is_stored else constant.numbers()
            b.shared.state[name] = b.variables[name] = b.add_state_input(name, tensor)


def _initial_values(b: FromTflite, graph: Graph) -> dict[str, Value]:
    """Return what the subgraph of a CALL_ONCE assigns to each variable."""
    values = {}
    for node in graph.nodes:
        if node.op == "ASSIGN_VARIABLE":
            handle, value = b.inputs(node, 2)
            values[_variable(b, handle)] = value
        elif node.op == "FILL":
            shape, number = b.inputs(node, 2)
            dtype = str(node.output.dtype)
            tensor = _filled(dtype, b.ints(shape, "shape"), b.array(number, "initial value"))
            b.shared.constants[node.output] = Constant(tensor, dtype)
        elif node.op in _FOLDED:
            b.translate([node])
        else:
            b.obstacles.add(b.key(node), "in the subgraph of CALL_ONCE")
    return values


@TABLE.on("VAR_HANDLE")
def var_handle(b: FromTflite, node: Node) -> None:
    b.shared.handles[node.output] = _variable_name(node)


@TABLE.on("READ_VARIABLE")
def read_variable(b: FromTflite, node: Node) -> None:
    name = _variable(b, *b.inputs(node, 1))
    if name in b.shared.fixed_variables:
        b.shared.constants[node.output] = b.shared.fixed_variables[name]
    else:
        value = b.known(b.variables.get(name), f"{name!r} has no initial value")
        b.put_stored(node.output, b.op("Identity", value), b.shared.variable_layouts.get(name))


@TABLE.on("ASSIGN_VARIABLE")
def assign_variable(b: FromTflite, node: Node) -> None:
    handle, source = b.inputs(node, 2)
    name = _variable(b, handle)
    layout = b.shared.variable_layouts.get(name)
    shape = b.shape(source, rank=len(layout) if layout else None)
    if state_input := b.shared.state.get(name):
        before = b.shape(state_input)
        after = tuple(shape[axis] for axis in layouts.order(layout, len(shape)))
        if before != after:  # the state may grow from call to call
            pairs = zip(before, after, strict=False)
            sizes = tuple(old if old == new else None for old, new in pairs)
            state_input.shape = sizes if len(before) == len(after) else None
    else:
        b.require(b.parent is None, f"{name!r} has no initial value")
    b.variables[name] = b.stored(source, layout)
