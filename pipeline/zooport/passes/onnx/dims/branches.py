"""Replacing the If branches that cannot run at the fixed sizes.

A model may serve two sample rates, each with its own length of input. With one length fixed, the
other rate's branch is invalid, and runtimes refuse to load the whole model.
"""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.rewrite import Editor
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Graph, Node, Value, dtypes

_FIRST_WITH_EXPAND = 8


def _fault(onnx: OnnxDialect, graph: Graph) -> str:
    """Return why every run of `graph` fails, if an operand's number of axes proves it."""
    for node in graph.nodes:
        if onnx.domain(node) or not (first := node.input(0)):
            continue
        if node.op == "If":
            faults = [_fault(onnx, branch) for branch in _possible_branches(onnx, node)]
            if faults and all(faults):
                return faults[0]
        elif node.op in ("LSTM", "GRU", "RNN", "Conv", "ConvTranspose") and node.input(1):
            # These take as many axes as their weights have.
            given, wanted = (onnx.shape(value) for value in (first, node.inputs[1] or first))
            if given is not None and wanted is not None and len(given) != len(wanted):
                return f"{node.label} gets {len(given)} axes, not {len(wanted)}"
    return ""


def _possible_branches(onnx: OnnxDialect, node: Node) -> list[Graph]:
    condition = node.input(0)
    decided = onnx.facts(condition).const if condition else None
    if decided is None or decided.size != 1 or len(node.graphs) != 2:
        return list(node.graphs)
    return [node.attrs["then_branch" if decided.numpy().item() else "else_branch"]]


def stub_branch(onnx: OnnxDialect, node: Node) -> str:
    """Replace an If's branch that cannot run by a stub. Return why it cannot run, or ""."""
    condition = node.input(0)
    if condition is None or len(_possible_branches(onnx, node)) != 2:
        return ""
    faults = {branch: _fault(onnx, branch) for branch in node.graphs}
    sound, broken = sorted(faults, key=lambda branch: bool(faults[branch]))
    results = [onnx.facts(value) for value in sound.outputs]
    is_known = all(x.dtype in dtypes.NATIVE and x.static_shape is not None for x in results)
    if faults[sound] or not faults[broken] or not is_known or onnx.opset < _FIRST_WITH_EXPAND:
        return ""

    stem, broken.outputs = broken.outputs[0].name, ()
    for inner in reversed(broken.nodes):
        broken.remove(inner)
    for value in broken.declared:
        broken.undeclare(value)
    e = Editor(broken, stem)
    broken.outputs = [_failure(e, condition, str(x.dtype), x.static_shape or ()) for x in results]
    return faults[broken]


def _failure(e: Editor, condition: Value, dtype: str, shape: tuple[int, ...]) -> Value:
    """Return a value that fails when it is computed, and not when a runtime folds constants."""
    truth = e.node("Cast", condition, attrs={"to": CODES["int64"]})
    outside = e.node("Reshape", e.node("Add", truth, np.int64(1)), np.zeros(0, np.int64))
    element = e.node("Gather", np.zeros(1, dtype), outside)
    result = e.node("Expand", element, np.array(shape, np.int64))
    result.dtype, result.shape = dtype, shape
    return result
