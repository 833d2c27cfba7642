"""Merging the linear layers that read one input into a wider one."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.patterns import add
from zooport.passes.onnx.fusions.weights import FLOATS, constant_of, is_cheap_to_copy
from zooport.passes.onnx.simplify.opset_forms import only_reader, shape_of, split
from zooport.rewrite import Replacement, const, either, op, rule
from zooport_codecs.graph import ArrayTensor, Node, Tensor, Value, derived

MAX_SIBLINGS = 128  # how many readers of the input one match looks at, to keep the cost linear
MIN_DEPTH = 128  # with shorter rows, the Split's copy is no longer small beside the product


class _Linear(NamedTuple):
    node: Node
    weight: Tensor
    width: int
    bias: Tensor | None
    result: Value  # with the bias

    @property
    def nodes(self) -> int:
        return 1 if self.result.producer is self.node else 2


_LAYER = op("MatMul|Gemm", "x", const(), ..., name="layer")


@rule(either(_LAYER, add(_LAYER, const())))
def merge_sibling_layers(m: OnnxMatch, x: Value, layer: Node) -> Replacement:
    """Merge the MatMuls or Gemms that read one input into one, and Split its result."""
    m.require(len(x.uses) > 1, "there are no siblings")
    first = m.known(_linear(m, layer), "the weights cannot be merged")
    m.require(first.result is m.root.output, "the layer ends elsewhere")
    axis = 0 if layer.attrs.get("transB") else 1
    depth = first.weight.shape[1 - axis]
    m.require(depth >= MIN_DEPTH, "the Split would cost too much")
    others = [node for node, index in islice(x.uses, MAX_SIBLINGS) if index == 0]
    found = [_linear(m, node) for node in others if node is not layer and _is_like(m, node, layer)]
    group = [first, *(it for it in found if it and it.weight.shape[1 - axis] == depth)]
    m.require(not _is_full(m, first), "the layer is wide enough")
    group = [it for it in group if not _is_full(m, it)]
    m.require(not any(_awaits_folding(m, it.result) for it in group), "a scale is yet to be folded")
    has_bias = any(it.bias for it in group)
    adds_bias = has_bias and layer.op == "MatMul"
    m.require(sum(it.nodes for it in group) > 2 + adds_bias, "there would be no fewer nodes")

    weight = derived.concatenated([it.weight for it in group], axis)
    biases = [
        derived.reshaped(it.bias, [it.width])
        if it.bias
        else ArrayTensor(np.zeros(it.width, weight.dtype))
        for it in group
    ]
    bias = [derived.concatenated(biases, 0)] if has_bias else []
    if adds_bias:
        merged = m.node("Add", m.node("MatMul", x, weight, like=layer), *bias)
    else:
        merged = m.node(layer.op, x, weight, *bias, like=layer)
    parts = split(m, merged, len(shape_of(m, x)) - 1, [it.width for it in group])
    for linear, part in zip(group[1:], parts[1:], strict=True):
        m.replace(linear.result, part)
    return parts[0]


def _is_like(m: OnnxMatch, node: Node, root: Node) -> bool:
    """Return whether `node` has the operator, graph and attributes of `root`."""
    settings = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}.items()
    alike = all(node.attrs.get(key, usual) == root.attrs.get(key, usual) for key, usual in settings)
    return alike and node.op == root.op and node.graph is root.graph and not m.dialect.domain(node)


def _linear(m: OnnxMatch, node: Node) -> _Linear | None:
    """Return `node` as a layer with its bias, or None unless its weights can be concatenated."""
    w, term = node.input(1), node.input(2)
    weight = constant_of(m, w)
    if not (w and weight and weight.size and weight.dtype in FLOATS and len(weight.shape) == 2):
        return None
    if not is_cheap_to_copy(w, weight) or m.dialect.is_excluded(w):
        return None
    width, result = weight.shape[0 if node.attrs.get("transB") else 1], node.output
    addition = only_reader(m, result, "Add") if node.op == "MatMul" else None
    if addition:
        other_index = 1 if addition.inputs[0] is result else 0
        term = addition.input(other_index)
    bias = constant_of(m, term)
    if bias and bias.shape == (width,):
        return _Linear(node, weight, width, bias, addition.output if addition else result)
    return None if node.input(2) else _Linear(node, weight, width, None, result)


def _is_full(m: OnnxMatch, linear: _Linear) -> bool:
    """Return whether many layers are already merged into this one.

    Merging more would nest its lazy weights too deeply.
    """
    reader = only_reader(m, linear.result, "Split")
    return reader is not None and len(reader.outputs) > MAX_SIBLINGS // 2


def _awaits_folding(m: OnnxMatch, result: Value) -> bool:
    """Return whether another rule could fold in the reader of `result`. A Split would stop it."""
    reader = only_reader(m, result, "Mul", "Div", "BatchNormalization")
    return reader is not None and any(m.dialect.constant(v) for v in reader.inputs if v)


RULES = [merge_sibling_layers]
