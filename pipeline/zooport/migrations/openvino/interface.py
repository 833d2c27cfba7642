"""Converting a net from IR version 10 to 11.

Reading v10, the runtime names inputs and outputs after their layers and presents them in the few
types that its old API had. Reading v11 it does neither, so the names and Converts are written out.
"""

from __future__ import annotations

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.openvino.types import element_type, join_names, split_names
from zooport_codecs.graph import Graph, Net, Node, Value

_SHOWN_AS_INT32 = {"int32", "int64", "uint32", "uint64"}  # any other output is shown as float32
_MISTAKEN_FOR = {
    "int32": _SHOWN_AS_INT32 - {"int32"},
    "float32": {"float16", "float64", "bfloat16"},
}


def implied_name(value: Value) -> str:
    """Return the runtime's name for an input or an output of a v10 model."""
    node = value.producer
    if node is None:
        return value.name
    return f"{node.name}.{node.outputs.index(value)}" if len(node.outputs) > 1 else node.name


def add_name(value: Value, name: str) -> None:
    names = value.extras.get("names", [])
    if name and name not in names:
        value.extras["names"] = [*names, name]


def to_ir_11(net: Net) -> None:
    graph = net.graph
    names = {value: implied_name(value) for value in (*graph.inputs, *graph.outputs)}
    _claim_names(graph, names)
    for value, name in names.items():
        add_name(value, name)
    for value, result in zip(graph.outputs, graph.extras.get("results", ()), strict=False):
        attrs = result.get("attrs", {})
        if "output_names" in attrs:  # these overrule the names on the port
            shown = dict.fromkeys([*split_names(attrs["output_names"]), names[value]])
            attrs["output_names"] = join_names(shown)
    used = {value.dtype for inner in net.walk() for value in inner.values()}
    shown_as = {
        value: _present_output(graph, value, used) for value in dict.fromkeys(graph.outputs)
    }
    graph.outputs = [shown_as[value] for value in graph.outputs]
    for value in graph.inputs:
        if value.dtype == "float16":
            _present_input(graph, value)
    net.extras["version"] = 11


def _claim_names(graph: Graph, names: dict[Value, str]) -> None:
    """Refuse a name that two inputs or outputs would share, and take it from inner tensors."""
    owners: dict[str, Value] = {}
    for value, implied in names.items():
        for name in (implied, *value.extras.get("names", ())):
            if owners.setdefault(name, value) is not value:
                raise ModelError(f"two of the inputs and outputs would both be named {name!r}")
    taken = set(names.values())
    for value in graph.values():
        if value in names or taken.isdisjoint(value.extras.get("names", ())):
            continue
        if kept := [name for name in value.extras.pop("names") if name not in taken]:
            value.extras["names"] = kept


def _convert(graph: Graph, source: Value, dtype: str | None, name: str) -> Value:
    result = Value(name, dtype, source.shape)
    attrs = {"destination_type": element_type(dtype)}
    graph.add(Node("Convert", [source], [result], attrs, name=name, version="opset1"))
    return result


def _present_input(graph: Graph, value: Value) -> None:
    """Make a float16 input take float32, as the runtime did for v10."""
    readers = list(value.uses)
    narrow = _convert(graph, value, value.dtype, f"{value.name}/to_f16")
    value.dtype = "float32"
    for node, index in readers:
        node.set_input(index, narrow)


def _present_output(graph: Graph, value: Value, used: set[str | None]) -> Value:
    """Return the output in the type that v10 showed. `used` holds all the net's types."""
    if value.dtype is None:
        if value.producer is None:
            return value
        raise ModelError(
            f"{value.producer.label} does not state the type of an output of the model"
        )
    dtype = "int32" if value.dtype in _SHOWN_AS_INT32 else "float32"
    # The runtime infers types and ignores those on ports, where FP16 models often state FP32.
    in_doubt = value.producer is not None and not used.isdisjoint(_MISTAKEN_FOR[dtype])
    if dtype == value.dtype and not in_doubt:
        return value
    name = implied_name(value)
    if value.is_input:
        raise ModelError(f"the input {name!r} is also an output, and the two need different types")
    shown = _convert(graph, value, dtype, f"{name}/to_{element_type(dtype)}")
    shown.name = name
    if hints := value.extras.get("port", {}).get("xml"):  # such as the layout
        shown.extras["port"] = {"xml": hints}
    if "names" in value.extras:
        shown.extras["names"] = value.extras.pop("names")
    if value.producer is not None:
        value.name = f"{name}/{element_type(value.dtype)}"
    return shown
