"""Finding the highest opset at which the installed ONNX Runtime loads a model."""

from __future__ import annotations

import math

from zooport.isolation import CrashError, isolated
from zooport.migrations.onnx.convert import convert
from zooport.migrations.onnx.probe import load_error
from zooport.migrations.onnx.schemas import NEWEST
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.onnx.encode import LARGE_BYTES, to_proto
from zooport_codecs.formats.onnx.opsets import opset, standard
from zooport_codecs.graph import Net, Tensor, inline_composites
from zooport_codecs.graph.clone import clone
from zooport_codecs.graph.names import make_names_unique

LOAD_SECONDS = 300


def highest_loadable(net: Net, oldest: int) -> int:
    """Kernels come and go from one opset to the next, so each is tried, newest first."""
    reasons = {}
    for candidate in range(NEWEST, oldest - 1, -1):
        trial = clone(net)
        try:
            convert(trial, candidate, Journal())
            reason = isolated(load_error, _without_weights(trial), timeout=LOAD_SECONDS)
        except ModelError as error:
            reason = str(error)
        except CrashError as error:
            reason = f"the runtime {error}"
        if reason is None:
            return candidate
        reasons[candidate] = reason
    own = min(max(opset(net.extras) or 0, oldest), NEWEST)
    raise ModelError(f"ONNX Runtime loads it at no opset; at {own}: {reasons[own]}")


def _without_weights(net: Net) -> bytes:
    """The model with inputs for its large tensors, which need the same kernels. Uses `net` up."""
    inline_composites(net)
    inputs = dict.fromkeys(net.graph.inputs)
    for graph in list(net.graph.walk()):
        for value in graph.declared:
            if _is_large(value.const) and not value.is_output:
                graph.undeclare(value)
                value.const = None
                inputs[value] = None
        for node in graph.nodes:
            tensor = node.attrs.get("value")
            is_constant = node.op == "Constant" and not standard(node.domain)
            if is_constant and tensor and _is_large(tensor) and not node.output.is_output:
                graph.remove(node)
                node.output.dtype, node.output.shape = tensor.dtype, tensor.shape
                inputs[node.output] = None
    net.graph.inputs = list(inputs)
    for graph in (net.graph, *net.others):
        make_names_unique(graph)
    for graph in net.walk():
        graph.extras.pop("value_info", None)
    return to_proto(net, large_bytes=math.inf).model.SerializeToString()


def _is_large(tensor: object) -> bool:
    return isinstance(tensor, Tensor) and tensor.nbytes > LARGE_BYTES
