"""Grouping nodes into the composites that accelerators run as one kernel.

A composite computes what its body does. Its other attributes only summarise the body for readers.
"""

from __future__ import annotations

from typing import Any

from zooport.dialects.onnx.dialect import OnnxDialect, OnnxMatch
from zooport.passes import PassSet
from zooport.passes.onnx import quantized_kernels
from zooport.passes.onnx.simplify.opset_forms import maker, only_reader
from zooport.rewrite import Replacement, Rewriter, const, either, op, rule
from zooport_codecs.graph import Node, Tensor, Value, dtypes

_SHOWN = 8  # the longest list that is shown as numbers; a longer one stays a tensor
_IDLE = {"strides": 1, "dilations": 1, "pads": 0, "group": 1, "auto_pad": "NOTSET"}


class _Chain:
    """A kernel that grows from its first node, for as long as a result has a single reader."""

    def __init__(self, m: OnnxMatch) -> None:
        self.m = m
        self.nodes = [m.root]
        self.attrs = _settings(m.root)

    def next(self, *ops: str) -> Node | None:
        return only_reader(self.m, self.nodes[-1].output, *ops)

    def add(self) -> _Chain:
        if add := self.next("Add"):
            is_bias = any(x and self.m.dialect.constant(x) is not None for x in add.inputs)
            self.attrs["add"] = "bias" if is_bias else "residual"
            self.nodes.append(add)
        return self

    def activation(self) -> _Chain:
        node = self.next("Relu", "Clip")
        if node and (bounds := _constants(self.m, node, "min", "max")) is not None:
            self.attrs |= {"activation": node.op.lower(), **_settings(node), **bounds}
            self.nodes.append(node)
        return self

    def fuse(self, name: str) -> Replacement:
        return self.m.fuse(name, self.attrs, self.nodes) if len(self.nodes) > 1 else None


def _settings(node: Node) -> dict[str, Any]:
    """Return the attributes of `node`, without those that only state a default."""

    def is_idle(name: str, value: Any) -> bool:
        items = value if isinstance(value, list) else [value]
        return name in _IDLE and all(item == _IDLE[name] for item in items)

    return {name: value for name, value in node.attrs.items() if not is_idle(name, value)}


def _plain(tensor: Tensor) -> Any:
    """Return a small tensor as a number or a list of numbers, and any other unchanged."""
    if tensor.size > _SHOWN or tensor.dtype == dtypes.STRING:
        return tensor
    numbers = tensor.numpy().ravel()
    items = [
        dtypes.shortest(x) if numbers.dtype.kind == "f" and x == x else x.item() for x in numbers
    ]
    return items[0] if tensor.size == 1 else items


def _constants(m: OnnxMatch, node: Node, *names: str) -> dict[str, Any] | None:
    """Return the inputs after the first under `names`, or None unless all are constants."""
    pairs = zip(names, node.inputs[1:], strict=False)
    tensors = {name: m.dialect.constant(value) for name, value in pairs if value is not None}
    known = {name: _plain(tensor) for name, tensor in tensors.items() if tensor is not None}
    return known if len(known) == len(tensors) else None


def _serves_only(node: Node, reader: Node) -> bool:
    results = [value for value in node.outputs if value is not None]
    private = all(not x.is_exposed and all(user is reader for user, _ in x.uses) for x in results)
    return private and node.graph is reader.graph


def _quantisation(m: OnnxMatch, node: Node) -> dict[str, Any]:
    found = m.known(_constants(m, node, "scale", "zero_point"), "a scale is not a constant")
    if isinstance(found.get("scale"), list | Tensor):
        return {**found, "axis": 1, **node.attrs}
    return found


@rule(op("*", ...))
def quantized_operator(m: OnnxMatch) -> Replacement:
    """Group an operator with the DequantizeLinear nodes before it and the QuantizeLinear after."""
    node = m.root
    sources = [maker(m, value, "DequantizeLinear") for value in node.inputs]
    is_border = node.op in ("QuantizeLinear", "DequantizeLinear")
    if not any(sources) or is_border or node.graphs or len(node.outputs) != 1:
        return None
    chain = _Chain(m).activation()
    quantize = chain.next("QuantizeLinear")
    if quantize is None:
        return None
    for value, source in zip(node.inputs, sources, strict=True):
        if value and not source and m.dialect.constant(value) is None:
            m.require(not dtypes.is_float(m.dialect.dtype(value)), "an input is not quantised")
    chain.attrs["inputs"] = [source and _quantisation(m, source) for source in sources]
    chain.attrs["output"] = _quantisation(m, quantize)
    if shared := [source for source in sources if source and not _serves_only(source, node)]:
        # Each group needs its own. The node that reads the copies is then matched again.
        own = {x.output: m.node(x.op, *x.inputs, like=x) for x in dict.fromkeys(shared)}
        return m.node(node.op, *(x and own.get(x, x) for x in node.inputs), like=node)
    chain.nodes += [quantize, *filter(None, sources)]
    return chain.fuse(f"quantized_{node.op.lower()}")


@rule(op("Conv|ConvTranspose", ...))
def conv_add_activation(m: OnnxMatch) -> Replacement:
    """Group a convolution with the bias or residual Add and the Relu or Clip that follow it."""
    chain = _Chain(m).add().activation()
    if m.root.op == "ConvTranspose":
        chain.attrs["transposed"] = True
    return chain.fuse("conv_add_activation")


@rule(op("MatMul|Gemm", ...))
def matmul_add_activation(m: OnnxMatch) -> Replacement:
    """Group a MatMul or Gemm with the Add and the Relu or Clip that follow it."""
    return _Chain(m).add().activation().fuse("matmul_add_activation")


@rule(op("Add", ...))
def add_activation(m: OnnxMatch) -> Replacement:
    """Group an Add with the Relu or Clip that follows it."""
    return _Chain(m).activation().fuse("add_activation")


def _is_float(tensor: Tensor) -> bool:
    return dtypes.is_float(tensor.dtype)  # integers are mostly sizes, which no kernel computes


_AX = op("Mul", "x", const("a", _is_float), commutes=True)
_BY = op("Mul", "y", const("b", _is_float), commutes=True)


@rule(either(op("Add", _AX, _BY), op("Add", _AX, "y", commutes=True)))
def constant_multiply_add(m: OnnxMatch, a: Tensor, b: Tensor | None) -> Replacement:
    """Group a * x + y, or a * x + b * y, where a and b are constants."""
    factors = {name: x for name, x in (("a", a), ("b", b)) if x is not None}
    shown = {name: _plain(x) if x.size == 1 else "per_element" for name, x in factors.items()}
    return m.fuse("constant_multiply_add", shown)


_ALPHA_X = op("Mul", "x", const("alpha", lambda tensor: tensor.size == 1), commutes=True)


@rule(op("Mul", "x", op("Sigmoid", either("x", _ALPHA_X)), commutes=True))
def swish(m: OnnxMatch, alpha: Tensor | None) -> Replacement:
    """Group x * sigmoid(x), or x * sigmoid(alpha * x)."""
    return m.fuse("swish", {} if alpha is None else {"alpha": _plain(alpha)})


@rule(op("Concat", ...))
def slice_concat(m: OnnxMatch) -> Replacement:
    """Group a Concat with the Slice or Split nodes that make all of its inputs."""
    cuts = [cut for value in m.root.inputs if (cut := maker(m, value, "Slice", "Split"))]
    if not cuts or len(cuts) < len(m.root.inputs):
        return None
    m.require(all(_serves_only(cut, m.root) for cut in set(cuts)), "a part has another consumer")
    parts = [_part(m, cut, value) for cut, value in zip(cuts, m.root.inputs, strict=True)]
    return m.fuse("slice_concat", {**m.root.attrs, "parts": parts}, [*cuts, m.root])


def _part(m: OnnxMatch, cut: Node, value: Value | None) -> dict[str, Any]:
    if cut.op == "Split":
        return {"axis": cut.attrs.get("axis", 0), "piece": cut.outputs.index(value)}
    bounds = _constants(m, cut, "starts", "ends", "axes", "steps")
    return {**cut.attrs, **m.known(bounds, "a slice's bounds are not constants")}


_FLOAT_KERNELS = [
    *(conv_add_activation, matmul_add_activation, add_activation),
    *(constant_multiply_add, swish, slice_concat),
]


def _drive(rewriter: Rewriter[OnnxDialect]) -> None:
    rewriter.run([quantized_operator])  # first, or a float kernel would take a group apart
    if rewriter.options.quantize:
        rewriter.run(quantized_kernels.RULES)
    rewriter.run(_FLOAT_KERNELS)


PASSES = PassSet(
    [quantized_operator, *quantized_kernels.RULES, *_FLOAT_KERNELS], OnnxDialect, _drive
)
