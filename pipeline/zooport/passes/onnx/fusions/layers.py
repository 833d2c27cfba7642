"""A common view of Conv, ConvTranspose, Gemm and MatMul as `weight * x + bias` for each channel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.weights import FLOATS, constant_of, own_weight, wide
from zooport.passes.scaling import narrowed, row_blocks, scaled
from zooport.rewrite import Pattern, const, either, op
from zooport_codecs.graph import Array, Node, Tensor, Value


def arithmetic(inner: Pattern | str, name: str | None = None) -> Pattern:
    """Return a pattern for +, -, * or / of `inner`, captured as `y`, and a constant `c`."""
    y, c = either(inner, name="y"), const("c", lambda tensor: tensor.dtype in FLOATS)
    return op("Add|Sub|Mul|Div", y, c, commutes=True, name=name)


def affine_of(m: OnnxMatch, y: Value, c: Array, node: Node | None = None) -> tuple[Array, Array]:
    """Return the scale and shift that `node` applies to `y`.

    `node` is a match of `arithmetic`, and defaults to the root.
    """
    node = node or m.root
    m.require(np.isfinite(c).all(), "the constant is not finite")
    one, zero, comes_first = np.ones_like(c), np.zeros_like(c), node.inputs[0] is y
    if node.op == "Div":
        m.require(comes_first and c.all(), "the quotient is not linear")
        return 1 / c, zero
    if node.op == "Sub":
        return (one, -c) if comes_first else (-one, c)
    return (c, zero) if node.op == "Mul" else (one, c)


@dataclass(frozen=True)
class Layer:
    """A matched Conv, ConvTranspose, Gemm or MatMul with constant floating-point weights."""

    m: OnnxMatch
    node: Node
    weight: Tensor
    rank: int | None  # of the input and the result

    @classmethod
    def of(cls, m: OnnxMatch, node: Node) -> Layer:
        x, w = node.input(0), node.input(1)
        weight = m.known(constant_of(m, w), "the weights are not constant")
        m.require(weight.dtype in FLOATS and weight.size, "the weights are not floating-point")
        rank = len(weight.shape)
        m.require(rank > 2 if "Conv" in node.op else rank == 2, "the weights have another rank")
        groups = node.attrs.get("group", 1)
        m.require(groups > 0 and weight.shape[0] % groups == 0, "the groups are malformed")
        if node.op != "MatMul":
            return cls(m, node, weight, rank)
        shape = m.dialect.shape(x) if x else None
        return cls(m, node, weight, None if shape is None else len(shape))

    @property
    def is_conv(self) -> bool:
        return self.node.op.startswith("Conv")

    @property
    def groups(self) -> int:
        return int(self.node.attrs.get("group", 1))

    @property
    def output_axis(self) -> int:
        """The axis of the weight that runs along the result's channels."""
        return 0 if self.node.op == "Conv" or self.node.attrs.get("transB") else 1

    @property
    def input_axis(self) -> int:
        return 1 - self.output_axis

    def channels(self, axis: int) -> int:
        """Return the number of channels along the weight's `axis`. Axis 1 holds only one group."""
        return self.weight.shape[axis] * (self.groups if axis else 1)

    def per_channel(self, constant: Tensor, axis: int) -> Array:
        """Return `constant` as one number for each channel. Decline if it varies otherwise."""
        shape, count = constant.shape, self.channels(axis)
        self.m.require(len(shape) <= (self.rank or 1), "the constant raises the rank")
        from_end = len(self.weight.shape) - 1
        fits = len(shape) >= from_end and shape[-from_end] == constant.size == count
        self.m.require(fits or constant.size == 1, "the constant is not one for each channel")
        return np.broadcast_to(wide(constant).ravel(), count)

    def scaled_weight(self, factors: Array, axis: int) -> Value:
        """Return the weight, with the channels of its `axis` multiplied by `factors`."""
        old = self.m.known(self.node.input(1), "the weights are missing")
        if (factors == 1).all():
            return old
        rows, *rest = self.weight.shape
        if axis == 0:
            table = factors.reshape(rows, 1)
        else:
            table = factors.reshape(self.groups, rest[0])
            table = np.repeat(table, rows // self.groups, 0) if self.groups > 1 else table
        table = table.reshape(table.shape + (1,) * (len(rest) - 1))
        return self.m.const(scaled(self.m, own_weight(self.m, old), table), old.name)

    def bias(self) -> Array:
        value = self.node.input(2)
        if value is None:
            return np.zeros(())
        bias, count = own_weight(self.m, value), self.channels(self.output_axis)
        self.m.require(bias.shape[-1:] in ((), (1,), (count,)), "the bias is malformed")
        return np.asarray(wide(bias) * self.node.attrs.get("beta", 1.0))

    def followed_by(self, scale: Array, shift: Array) -> Value:
        """Build one node for `layer(x) * scale + shift`, given both for each channel."""
        m, node = self.m, self.node
        bias: Value | None = None
        if node.input(2) or shift.any():
            m.require(self.is_conv or self.rank == 2, "Gemm needs rank 2")
            with np.errstate(all="ignore"):
                numbers = narrowed(m, self.bias() * scale + shift, self.weight.dtype)
            old = node.input(2)
            bias = m.const(numbers, old.name if old else f"{node.output.name}_bias")
        weight = self.scaled_weight(scale, self.output_axis)
        attrs = {name: attr for name, attr in node.attrs.items() if name != "beta"}
        inputs = filter(None, [node.inputs[0], weight, bias])
        kind = "Gemm" if bias and node.op == "MatMul" else node.op
        return m.node(kind, *inputs, attrs=attrs, like=node)

    def response(self, shift: Array) -> tuple[Array, Array]:
        """Return what an input of `shift` adds to each channel, and the sum of |term| in each."""
        count, width, *_ = self.weight.shape
        total, magnitude = np.zeros((2, self.channels(self.output_axis)))
        for first, block in row_blocks(self.weight):
            rows = np.arange(first, first + len(block))
            block = block.reshape(len(block), width, -1).astype(np.float64)
            if self.output_axis == 0:
                terms = block * shift.reshape(-1, width, 1)[rows * self.groups // count]
                total[rows], magnitude[rows] = terms.sum((1, 2)), np.abs(terms).sum((1, 2))
            else:
                terms = block * shift[rows, None, None]
                total += terms.sum((0, 2))
                magnitude += np.abs(terms).sum((0, 2))
        alpha = self.node.attrs.get("alpha", 1.0)
        return total * alpha, magnitude * abs(alpha)
