"""A net's record as a graph. A node has one value, which bears the node's name."""

from __future__ import annotations

from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.sima.layout import NODE_ORDER, Layout, Record, usual_order
from zooport_codecs.graph import Graph, Node, Tensor, Value

_KINDS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a string"}


def decode_net(record: Any, layout: Layout, kind: str = "net") -> Graph:
    fields = layout.split(kind, _typed(record, dict, "the net"))
    graph = Graph(_typed(fields.pop("name", None), str, "the name of a net"))
    subject = f"of the net {graph.name!r}"
    nodes = _typed(fields.pop("nodes", None), list, f"`nodes` {subject}")
    parameters = _names(fields.pop("parameters", None), f"`parameters` {subject}")
    output = _typed(fields.pop("output", None), str, f"`output` {subject}")
    for key in ("execution_order", "float_node_list"):
        _names(fields.get(key, []), f"`{key}` {subject}")
    for freed in _typed(fields.get("prune_dict", {}), dict, f"`prune_dict` {subject}").values():
        _names(freed, f"an entry in `prune_dict` {subject}")
    graph.extras = fields

    values = _Values()
    for item in nodes:
        name = _typed(_typed(item, dict, f"a node {subject}").get("name"), str, "a node's name")
        if name in values:
            raise ModelError(f"two nodes {subject} are named {name!r}")
        values[name] = Value(name)
    if len(set(parameters)) < len(parameters):
        raise ModelError(f"`parameters` {subject} has a name twice")
    graph.inputs = [values[name] for name in parameters]
    for item in nodes:
        node = _node(item, values, layout)
        _set_result_type(node)
        if not node.output.is_input:
            graph.add(node)
        elif node.op == "placeholder" and not node.inputs and "attrs" not in node.extras:
            node.output.extras = {"attrs": node.attrs, **node.extras}
        else:
            raise ModelError(f"the parameter {node.output.name!r} is not a placeholder")
    graph.outputs = [values[output]]
    for node in graph.nodes:
        _set_operand_type(node)
    if list(values) != usual_order(graph):
        graph.extras[NODE_ORDER] = list(values)
    return graph


class _Values(dict[str, Value]):
    def __missing__(self, name: str) -> Value:
        raise ModelError(f"no node is named {name!r}")


def _node(record: Record, values: _Values, layout: Layout) -> Node:
    extras = layout.split("node", record)
    output = values[extras.pop("name")]
    subject = f"of the node {output.name!r}"
    inputs = [values[name] for name in _names(extras.pop("inputs", None), f"`inputs` {subject}")]
    ir = _typed(extras.pop("ir", None), dict, f"`ir` {subject}")
    kind = _typed(ir.get("node_type"), str, f"`node_type` {subject}")
    if kind == "backend":
        advice = "save the net before it is compiled"
        raise ModelError(f"the node {output.name!r} holds compiled backend code; {advice}")
    if kind == "subgraph":
        body = decode_net(ir, layout, kind)
        del body.extras["node_type"]
        if len(body.inputs) != len(inputs):
            counts = f"{len(inputs)} inputs for {len(body.inputs)} parameters"
            raise ModelError(f"the subgraph {output.name!r} has {counts}")
        attrs = {"backend": body.extras.pop("_backend", None), "body": body}
        return Node(kind, inputs, [output], attrs, extras=extras)
    if kind != "operator":
        return Node(kind, inputs, [output], extras={**extras, "ir": ir})

    ir = layout.split(kind, ir)
    del ir["node_type"]
    op = _typed(ir.pop("op", None), str, f"`op` {subject}")
    attrs = {}
    # Attributes that could not be told from none, or from the quantised ones, stay in `ir`.
    if type(ir.get("attrs")) is dict and ir["attrs"] and "quant" not in ir["attrs"]:
        attrs = ir.pop("attrs")
    if "quant" in ir:
        attrs["quant"] = ir.pop("quant")
    if ir:
        extras["ir"] = ir
    return Node(op, inputs, [output], attrs, extras=extras)


def _set_result_type(node: Node) -> None:
    """Copy to the node's value what the file says of its type and quantisation."""
    value, quant = node.output, node.attrs.get("quant")
    if node.graphs:
        inner = node.graphs[0].outputs[0]
        value.dtype, value.shape, value.quant = inner.dtype, inner.shape, inner.quant
        return
    if node.op == "placeholder":
        _set_type(value, _get(quant, "type") or node.attrs.get("type"))
    data = _get(quant, "data") or node.attrs.get("data")
    if node.op == "constant" and isinstance(data, Tensor):
        value.dtype, value.shape = data.dtype, data.shape
    calibrated = _get(node.extras, "ir", "calib", "quant", "value")
    _set_type(value, _get(calibrated, "type"))
    own = quant if _get(quant, "op") == "conv" else _get(quant, "quantization")
    for record in _get(calibrated, "quant"), own:
        scale, zero_point = _get(record, "scale"), _get(record, "zero_point")
        if not value.quant and type(scale) in (int, float) and type(zero_point) in (int, float):
            value.quant = {"scale": scale, "zero_point": zero_point}


def _set_operand_type(node: Node) -> None:
    """Type an operand from its reader's attributes, for nets without calibration data."""
    if len(node.inputs) == 1 and node.inputs[0] and "quant" not in node.attrs:
        scalar = node.attrs.get("scalar_type") or node.attrs.get("input_type")
        _set_type(node.inputs[0], {"scalar": scalar, "shape": node.attrs.get("input_shape")})


def _set_type(value: Value, record: Any) -> None:
    scalar, shape = _get(record, "scalar"), _get(record, "shape")
    is_shape = type(shape) is list and all(type(size) is int for size in shape)
    if value.dtype is None and type(scalar) is str and is_shape:
        value.dtype, value.shape = scalar, tuple(shape)


def _get(data: Any, *path: str) -> Any:
    """Return the item at `path` in nested mappings, or None if there is none."""
    for key in path:
        data = data.get(key) if type(data) is dict else None
    return data


def _typed(data: Any, kind: type, subject: str) -> Any:
    if type(data) is not kind:
        raise ModelError(f"{subject} must be {_KINDS[kind]}")
    return data


def _names(data: Any, subject: str) -> list[str]:
    return [_typed(name, str, f"each name in {subject}") for name in _typed(data, list, subject)]
