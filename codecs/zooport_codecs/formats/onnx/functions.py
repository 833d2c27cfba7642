"""Composites as ONNX local functions, with one definition for equal bodies."""

from __future__ import annotations

import math
from copy import deepcopy

from zooport_codecs.formats.onnx.encode import Encoder
from zooport_codecs.formats.onnx.opsets import set_opset
from zooport_codecs.formats.onnx.protos import FunctionProto
from zooport_codecs.graph import COMPOSITE, Graph, Net, Node, inline_composites
from zooport_codecs.graph.clone import clone_graph
from zooport_codecs.graph.composite import outer_nodes
from zooport_codecs.graph.names import Namer

_FIRST_IR_WITH_FUNCTIONS = 8


def composites_to_functions(net: Net) -> None:
    """Replace the composites outside functions, where no body can refer to a parameter."""
    nodes = outer_nodes(net.graph)
    composites = [node for node in nodes if node.domain == COMPOSITE and "body" in node.attrs]
    composites = [node for node in composites if node.outputs]  # as every call must have
    if not composites:
        return
    imports = deepcopy(net.extras.get("opset_import", []))
    namer = Namer()
    defined: dict[tuple[str, bytes], str] = {}  # the name for each operator and body
    for function in net.others:
        namer.claim(function.name)
    for node in composites:
        function = _anonymous(node.attrs["body"])
        key = (node.op, _serialised(function))
        if key not in defined:
            function.name = defined[key] = namer.claim(node.op)
            function.extras = {"domain": COMPOSITE, "opset_import": imports}
            net.others.append(function)
        owner = node.graph
        assert owner is not None
        owner.detach(node)
        call = Node(defined[key], node.inputs, node.outputs, name=node.name, domain=COMPOSITE)
        owner.add(call, at=node)
    set_opset(net.extras, 1, COMPOSITE)
    if net.extras.get("ir_version", 0) < 4:  # from then on, these inputs would be overridable
        for graph in net.graph.walk():
            graph.inputs = [value for value in graph.inputs if value.const is None]
    net.extras["ir_version"] = max(net.extras.get("ir_version", 0), _FIRST_IR_WITH_FUNCTIONS)


def _anonymous(body: Graph) -> Graph:
    """Return a copy without names and types, so that equal computations compare equal."""
    copy = clone_graph(body)
    inline_composites(Net("onnx", copy))
    copy.name = ""
    for index, value in enumerate(copy.values()):
        value.name, value.dtype, value.shape, value.extras = f"v{index}", None, None, {}
    for node in copy.nodes:
        node.name = ""
        node.extras = {
            key: node.extras[key] for key in ("overload", "attribute") if key in node.extras
        }
    return copy


def _serialised(function: Graph) -> bytes:
    proto = FunctionProto()
    Encoder(_FIRST_IR_WITH_FUNCTIONS, large_bytes=math.inf).function(proto, function)
    return proto.SerializeToString()
