"""Conv, ConvTranspose, Gemm and MatMul as one thing: `weight * x + bias`, channel by channel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zooport.passes.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.weights import FLOATS, narrowed, own_weight, scaled, wide
from zooport_codecs.graph import Array, Node, Tensor, Value


@dataclass(frozen=True)
class Layer:
    m: OnnxMatch
    node: Node
    weight: Tensor
    rank: int | None  # of the input and the result

    @classmethod
    def of(cls, m: OnnxMatch, node: Node) -> Layer:
        x, w = node.input(0), node.input(1)
        weight = m.known(w and m.dialect.constant(w), "the weights are not constant")
        m.require(weight.dtype in FLOATS and weight.size, "the weights are not floating-point")
        m.require(m.dialect.opset >= 7, "operators do not broadcast before opset 7")
        rank = len(weight.shape)
        m.require(rank > 2 if "Conv" in node.op else rank == 2, "the weights have another rank")
        if node.op != "MatMul":
            return cls(m, node, weight, rank)
        shape = x and m.dialect.shape(x)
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

    def channels(self, axis: int) -> int:
        """How many channels the weight's `axis` stands for; axis 1 holds those of one group."""
        return self.weight.shape[axis] * (self.groups if axis else 1)

    def per_channel(self, constant: Tensor, axis: int) -> Array:
        """One number for each channel, if `constant` broadcasts along nothing else."""
        shape, count = constant.shape, self.channels(axis)
        self.m.require(len(shape) <= (self.rank or 1), "the constant raises the rank")
        from_end = len(self.weight.shape) - 1
        fits = len(shape) >= from_end and shape[-from_end] == constant.size == count
        self.m.require(fits or constant.size == 1, "the constant is not one for each channel")
        return np.broadcast_to(wide(constant).ravel(), count)

    def scaled_weight(self, factors: Array, axis: int) -> Value:
        """The weight, with the channels of its `axis` multiplied by `factors`."""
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
        tensor = self.m.known(self.m.dialect.constant(value), "the bias is not constant")
        return np.asarray(wide(tensor) * self.node.attrs.get("beta", 1.0))

    def followed_by(self, scale: Array, shift: Array) -> Value:
        """One node for `layer(x) * scale + shift`. Both are given for each channel."""
        m, node = self.m, self.node
        bias: Value | None = None
        if node.input(2) or shift.any():
            m.require(node.op != "MatMul", "MatMul has no bias")
            with np.errstate(all="ignore"):
                numbers = narrowed(m, self.bias() * scale + shift, self.weight.dtype)
            old = node.input(2)
            bias = m.const(numbers, old.name if old else f"{node.output.name}_bias")
        weight = self.scaled_weight(scale, self.output_axis)
        attrs = {name: attr for name, attr in node.attrs.items() if name != "beta"}
        inputs = filter(None, [node.inputs[0], weight, bias])
        return m.node(node.op, *inputs, attrs=attrs, like=node)
