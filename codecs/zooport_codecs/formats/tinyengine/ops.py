"""Converting between the list of ops and the graph.

The file describes a tensor again at each use. The encoder derives all that from the graph; where a
file says something else, the node's `extras` hold the difference, under "op", "in0", ... and "out".
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tinyengine.json_layout import same
from zooport_codecs.graph import ArrayTensor, Graph, Node, Tensor, Value, dtypes

Record = dict[str, Any]

_OP: Record = {"name": str, "type": str, "attrs": dict, "inputs": list, "outputs": list}
_TENSOR: Record = {"name": str, "var_type": str, "shape": list, "dtype": str}
_REAL_TYPES = [name for name in dtypes.NATIVE if not name.startswith("complex")]


def var_type(value: Value) -> str:
    """Return what the file calls `value`: an activation, a constant or a parameter."""
    if "var_type" in value.extras:
        return str(value.extras["var_type"])
    if value.producer is not None:
        return "activation"
    is_inline = value.const is not None and value.name.endswith("-constant")
    return "constant" if is_inline else "parameter"


def check_ops(ops: Any) -> None:
    """Refuse what is not a list of ops, so that the rest can rely on their fields."""
    if type(ops) is not list or not ops:
        raise ModelError("the file is not a list of TinyEngine ops")
    for index, op in enumerate(ops):
        _check_fields(op, _OP, f"op {index}")
        if len(op["outputs"]) != 1:
            raise ModelError(f"op {index} has {len(op['outputs'])} outputs, not one")
        for tensor in op["inputs"] + op["outputs"]:
            _check_fields(tensor, _TENSOR, f"a tensor of op {index}")
            if any(type(size) is not int or size < 0 for size in tensor["shape"]):
                raise ModelError(f"the shape of {tensor['name']!r} is not a list of sizes")


def _check_fields(record: Any, kinds: dict[str, type], subject: str) -> None:
    for key, kind in kinds.items():
        if type(record) is not dict or type(record.get(key)) is not kind:
            raise ModelError(f"{subject} needs the field {key!r}, of type {kind.__name__}")


def parameters(ops: list[Record]) -> dict[str, Record]:
    """Return the first description of each parameter, the graph's inputs among them."""
    found: dict[str, Record] = {}
    for op in ops:
        for tensor in op["inputs"]:
            if tensor["var_type"] == "parameter":
                found.setdefault(tensor["name"], tensor)
    return found


def graph_name(key: str, names: Container[str]) -> str:
    """Return the graph's name for a params key or an `output_info`, which may lack its "v"."""
    return f"v{key}" if key not in names and f"v{key}" in names else key


def decode_ops(ops: list[Record], arrays: dict[str, Tensor]) -> Graph:
    graph = Graph("main")
    values = {name: _value(tensor) for name, tensor in parameters(ops).items()}
    for key, array in arrays.items():
        name = key if f"v{key}" in arrays else graph_name(key, values)
        value = graph.declare(values.get(name) or Value.constant(name, array))
        value.const = array
        if name != key:
            value.extras["key"] = key
        _mark(value, "parameter")
    graph.inputs = [value for value in values.values() if value.const is None]

    nodes = [_node(op, graph, values) for op in ops]
    graph.outputs = [node.output for node in nodes if "output_info" in node.output.extras]
    for index, (node, op) in enumerate(zip(nodes, ops, strict=True)):
        if _index(node) != index:
            node.extras["index"] = index
        _record_differences(node, op)
    return graph


def _record_differences(node: Node, op: Record) -> None:
    """Keep in the node's extras what `op` says that the encoder would not derive."""
    usual = _usual_op(node)
    without_tensors = {**op, "inputs": usual["inputs"], "outputs": usual["outputs"]}
    expected = {"op": usual, **dict(_places(usual))}
    actual = {"op": without_tensors, **dict(_places(op))}
    for place, record in expected.items():
        if not same(record, actual[place]):
            node.extras[place] = _difference(record, actual[place])


def _node(op: Record, graph: Graph, values: dict[str, Value]) -> Node:
    inputs = []
    for tensor in op["inputs"]:
        if tensor["var_type"] == "constant":
            inputs.append(graph.declare(_constant(tensor)))
        elif tensor["name"] in values:
            inputs.append(values[tensor["name"]])
        else:
            raise ModelError(f"{op['name']!r} reads {tensor['name']!r}, which no earlier op makes")
    tensor = op["outputs"][0]
    if tensor["name"] in values:
        raise ModelError(f"the tensor {tensor['name']!r} is defined twice")
    output = values[tensor["name"]] = _value(tensor)
    if type(meta := tensor.get("meta")) is dict and type(meta.get("output_info")) is str:
        output.extras["output_info"] = meta["output_info"]
    return graph.add(Node(op["type"], inputs, [output], op["attrs"], name=op["name"]))


def _value(tensor: Record) -> Value:
    return Value(tensor["name"], tensor["dtype"], tensor["shape"])


def _constant(tensor: Record) -> Value:
    value = _value(tensor)
    try:
        data = np.array(tensor["meta"]["data"])
        if data.dtype.kind not in "biuf" or value.dtype not in _REAL_TYPES:
            raise TypeError
        with np.errstate(all="ignore"):
            array = data.astype(value.dtype)
        if array.dtype.kind != "f" and not np.array_equal(array, data):
            raise ValueError
        value.const = ArrayTensor(array.reshape(tensor["shape"]))
    except (KeyError, TypeError, ValueError):
        kind = f"{value.dtype}{tensor['shape']}"
        raise ModelError(f"the data of the constant {value.name!r} is not {kind!r}") from None
    _mark(value, "constant")
    return value


def _mark(value: Value, kind: str) -> None:
    """Record the value's `var_type`, unless it can be derived."""
    if var_type(value) != kind:
        value.extras["var_type"] = kind


def _difference(usual: Record, actual: Record) -> Record:
    """Return the fields to set in `usual`, and any order of keys, that turn it into `actual`."""
    changed = {k: v for k, v in actual.items() if k not in usual or not same(usual[k], v)}
    difference: Record = {"set": changed} if changed else {}
    if list(usual | changed) != list(actual):
        difference["keys"] = list(actual)
    return difference


def encode_ops(graph: Graph) -> list[Record]:
    """Return the ops of a graph without composites."""
    ops = []
    for node in _file_order(graph):
        op = _usual_op(node)
        for place, record in [*_places(op), ("op", op)]:
            difference = node.extras.get(place, {})
            fields = record | difference.get("set", {})
            record.clear()
            record.update({key: fields[key] for key in difference.get("keys", fields)})
        ops.append(op)
    return ops


def _file_order(graph: Graph) -> list[Node]:
    """Return the nodes by their numbers, since fusing moves them, if that order still works."""
    nodes = sorted(graph.nodes, key=_index)
    place = {node: index for index, node in enumerate(nodes)}
    for node in nodes:
        for value in node.inputs:
            if value and value.producer and place[value.producer] >= place[node]:
                return list(graph.nodes)
    return nodes


def _index(node: Node) -> int:
    """Return the node's position in the source, which its name usually ends with, as in `add@7`."""
    number = node.name.rpartition("@")[2]
    named = int(number) if number.isdecimal() and len(number) < 10 else -1
    return int(node.extras.get("index", named))


def _places(op: Record) -> Iterator[tuple[str, Record]]:
    """Yield the op's tensors, each with its key in a node's extras."""
    yield from ((f"in{index}", tensor) for index, tensor in enumerate(op["inputs"]))
    yield "out", op["outputs"][0]


def _usual_op(node: Node) -> Record:
    """Return the op that the exporter would write for `node`."""
    output = node.output
    meta: Record = {"children": int(not output.is_output)}  # never the number of consumers
    if "output_info" in output.extras:
        meta["output_info"] = output.extras["output_info"]
    return {
        "name": node.name,
        "type": node.op,
        "attrs": node.attrs,
        "inputs": [_describe(value, _data(value)) for value in node.inputs if value],
        "outputs": [_describe(output, meta)],
    }


def _data(value: Value) -> Record | None:
    if value.const is None or var_type(value) != "constant":
        return None
    array = value.const.numpy()
    return {"data": array.item() if array.size == 1 else array.tolist()}


def _describe(value: Value, meta: Record | None) -> Record:
    return {
        "name": value.name,
        "var_type": var_type(value),
        "shape": list(value.shape or ()),
        "dtype": value.dtype,
        "meta": meta,
    }
