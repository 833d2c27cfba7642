"""What a step is handed: one node, what is known of it, and the means to change it."""

from __future__ import annotations

from typing import Any, NoReturn, TypeVar

import numpy as np

from zooport.migrations.onnx.facts import Facts
from zooport.migrations.onnx.fold import FOLDABLE, contents
from zooport.migrations.onnx.functions import reference
from zooport.migrations.onnx.schemas import Schema
from zooport_codecs.graph import Array, ArrayTensor, Graph, Node, Shape, Tensor, Value, dtypes
from zooport_codecs.graph.names import Namer

T = TypeVar("T")

_CAST_LIKE = 15  # the first opset that has it


class Refusal(Exception):
    """The node cannot take this step. The message is the reason."""


def ints(values: Any) -> Array:
    return np.array(values, np.int64)


class Site:
    """A node that follows `schema` and is to follow `opset`, on its way to `target`."""

    def __init__(
        self, node: Node, schema: Schema, opset: int, target: int, facts: Facts, namer: Namer
    ) -> None:
        assert node.graph is not None
        self.node = node
        self.graph: Graph = node.graph
        self.schema = schema
        self.opset = opset
        self.target = target
        self.facts = facts
        self.namer = namer
        self.added: list[Node] = []
        self.stem = next((value.name for value in node.outputs if value), node.op)

    def refuse(self, reason: str) -> NoReturn:
        raise Refusal(reason)

    def require(self, condition: object, reason: str) -> None:
        if not condition:
            raise Refusal(reason)

    def known(self, thing: T | None, reason: str) -> T:
        if thing is None:
            raise Refusal(reason)
        return thing

    def attr(self, name: str) -> Any:
        """An attribute, or its default, or None."""
        value = self.node.attrs.get(name, self.schema.defaults.get(name))
        self.require(not reference(value), f"its attribute {name!r} is a parameter with no value")
        return value

    def take(self, name: str) -> Any:
        """Like `attr`, and removes the attribute."""
        value = self.attr(name)
        self.drop(name)
        return value

    def drop(self, *names: str) -> None:
        notes = self.node.extras.get("attribute", {})
        for name in names:
            self.node.attrs.pop(name, None)
            notes.pop(name, None)
        if not notes:
            self.node.extras.pop("attribute", None)

    def input(self, index: int) -> Value:
        return self.known(self.node.input(index), f"its input {index} is missing")

    def peek(self, index: int) -> Array | None:
        """The contents of an input, if it is there and is a constant."""
        value = self.node.input(index)
        return None if value is None else contents(value, self.facts)

    def fixed(self, index: int) -> Array | None:
        """The contents of an input, which must be a constant if it is there."""
        if self.node.input(index) is None:
            return None
        name = self.schema.inputs[index].name
        return self.known(self.peek(index), f"its input {name!r} is not a constant")

    def dtype(self, index: int = 0) -> str | None:
        return self.facts.dtype(self.input(index))

    def shape(self, index: int = 0) -> Shape | None:
        return self.facts.shape(self.input(index))

    def rank(self, index: int = 0) -> int:
        value = self.input(index)
        shape = self.facts.shape(value) if value.shape is None else value.shape
        return len(self.known(shape, f"the rank of {value.name!r} is unknown"))

    def size(self, axis: int, index: int = 0) -> int | None:
        """The size of an input along `axis`, if that is a known number."""
        shape = self.shape(index) or ()
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def value(self, role: str) -> Value:
        return Value(self.namer.claim(f"{self.stem}_{role}"))

    def const(self, data: Array | Tensor, role: str = "const") -> Value:
        tensor = data if isinstance(data, Tensor) else ArrayTensor(data)
        return self.graph.declare(Value.constant(self.value(role).name, tensor))

    def const_like(self, data: Array, role: str) -> Value:
        """A constant of the first input's type."""
        if (dtype := self.dtype()) is not None:
            with np.errstate(over="ignore"):
                return self.const(data.astype(dtypes.to_numpy(dtype)), role)
        self.require(self.target >= _CAST_LIKE, f"the type of {self.input(0).name!r} is unknown")
        return self.emit("CastLike", self.const(data, role), self.input(0), opset=self.target)

    def emit(self, op: str, *inputs: Value | Array, opset: int = 0, **attrs: Any) -> Value:
        """The result of a new node, written for `opset`, from where it is migrated in its turn."""
        operands = [x if isinstance(x, Value) else self.const(x) for x in inputs]
        return self.add(Node(op, operands, [self.value(op)], attrs), opset or self.opset).output

    def add(self, node: Node, opset: int) -> Node:
        self.added.append(self.graph.add(node, at=self.node))
        self.facts.opsets[node] = opset
        return node

    def then(self, op: str, *inputs: Value | Array, opset: int = 0, **attrs: Any) -> None:
        """Pass the first output through a new node, whose result its readers get instead."""
        result, inner = self.node.output, self.value(self.node.op)
        self.node.set_output(0, inner)
        self.emit(op, inner, *inputs, opset=opset, **attrs)
        self.added[-1].set_output(0, result)

    def set_input(self, index: int, value: Value | Array | None, role: str = "const") -> None:
        inputs = self.node.inputs + [None] * (index + 1 - len(self.node.inputs))
        inputs[index] = self.const(value, role) if isinstance(value, np.ndarray) else value
        self.set_inputs(*inputs)

    def set_inputs(self, *values: Value | None) -> None:
        """Constants that lose their last reader are removed, with what computed them."""
        old, new = list(self.node.inputs), list(values)
        while new and new[-1] is None:
            new.pop()
        self.node.set_inputs(new)
        while old:
            value = old.pop()
            if value is None or value.graph is None or value.is_used or value.is_input:
                continue
            if value.producer is None:
                value.graph.undeclare(value)
            elif value.producer.op in FOLDABLE and value.producer in self.facts.opsets:
                old += value.producer.inputs
                value.graph.remove(value.producer)
