"""Finding the highest opset at which the installed ONNX Runtime runs a model at full speed."""

from __future__ import annotations

import math
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import onnx
import onnx.parser

from zooport.dialects.onnx.runtime import OnnxProgram, load_error
from zooport.dialects.runtime import LoadError
from zooport.isolation import CrashError, isolated
from zooport.migrations.onnx.convert import convert
from zooport.migrations.onnx.schemas import NEWEST, schema
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.formats.onnx.encode import LARGE_BYTES, to_proto
from zooport_codecs.formats.onnx.opsets import opset, standard
from zooport_codecs.graph import Net, Tensor, inline_composites
from zooport_codecs.graph.clone import clone
from zooport_codecs.graph.names import make_names_unique

LOAD_SECONDS = 300


class _Fused(NamedTuple):
    parts: set[str]  # a net needs all of these operators for the passes to make this one
    operands: str  # of a sample node


# The operators that the passes make after the migration, and that have kernels of their own.
_FUSED = {
    "Attention": _Fused({"MatMul", "Softmax"}, "x, x, x"),
    "Gelu": _Fused({"Add", "Mul"}, "x"),
    "LayerNormalization": _Fused({"ReduceMean"}, "x, x"),
    "RMSNormalization": _Fused({"ReduceMean"}, "x, x"),
    "RotaryEmbedding": _Fused({"Concat", "Mul"}, "x, angles, angles"),
}


def best_opset(net: Net, oldest: int, will_fuse: bool) -> int:
    """Return the highest opset at which the runtime loads `net` and loses none of its kernels.

    Kernels come and go from one opset to the next, so each is tried, newest first. With
    `will_fuse`, the kernels of what the passes may make count too, where the net's own allow it.
    """
    ops = {node.op for graph in net.walk() for node in graph.nodes}
    fusable = [op for op, fused in _FUSED.items() if will_fuse and fused.parts <= ops]
    try:
        own = _fast_kernels(_without_weights(clone(net)))
    except LoadError:
        own = None
    reasons: dict[int, str] = {}
    losses: dict[int, tuple[int, int]] = {}  # the net's own kernels, and those of fusions
    for candidate in range(NEWEST, oldest - 1, -1):
        trial = clone(net)
        try:
            convert(trial, candidate, Journal())
            model = _without_weights(trial)
            _operators_run(model, optimised=False)
            lost = 0 if own is None else (own - _fast_kernels(model)).total()
            losses[candidate] = lost, sum(_is_expanded(op, candidate) for op in fusable)
        except (LoadError, ModelError) as error:
            reasons[candidate] = str(error)
            continue
        if not any(losses[candidate]):
            break
    if losses:
        return min(losses, key=lambda candidate: losses[candidate])
    start = min(max(opset(net.extras) or 0, oldest), NEWEST)
    raise ModelError(f"ONNX Runtime loads it at no opset; at {start}: {reasons[start]}")


def _fast_kernels(model: bytes) -> Counter[str]:
    """Count the kernels that each do the work of several nodes, once the runtime has optimised."""
    kernels = Counter[str]()
    for (domain, op), count in _operators_run(model, optimised=True).items():
        found = schema(op, NEWEST)
        if domain or op.startswith("QLinear") or (found and found.has_body):
            kernels[op] += count
        elif op == "SimplifiedLayerNormalization":  # which a migration renames
            kernels["RMSNormalization"] += count
    return kernels


@cache
def _is_expanded(op: str, version: int) -> bool:
    """Return whether the runtime runs the function body of `op` at this opset, and no kernel."""
    if schema(op, version) is None:
        return False
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : {version}]>
        sample (float[1,1,2,2] x, float[1,2,1] angles) => (float[1,1,2,2] y)
        {{ y = {op}({_FUSED[op].operands}) }}"""
    )
    try:
        return ("", op) not in _operators_run(model.SerializeToString(), optimised=False)
    except LoadError:
        return True


def _operators_run(model: bytes, optimised: bool) -> Counter[tuple[str, str]]:
    """Count the nodes that the runtime would run, by domain and operator, or raise LoadError."""
    with TemporaryDirectory() as folder:
        given, saved = Path(folder, "given.onnx"), Path(folder, "saved.onnx")
        given.write_bytes(model)
        program = OnnxProgram(given, optimised=optimised, save_to=saved)
        try:
            reason = isolated(load_error, program, timeout=LOAD_SECONDS)
        except CrashError as error:
            reason = f"the runtime {error}"
        if reason:
            raise LoadError(reason)
        graphs = from_proto(onnx.load(saved, load_external_data=False)).graph.walk()
        return Counter((standard(node.domain), node.op) for graph in graphs for node in graph.nodes)


def _without_weights(net: Net) -> bytes:
    """Serialise `net`, which this changes, with inputs in the place of its large tensors."""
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
