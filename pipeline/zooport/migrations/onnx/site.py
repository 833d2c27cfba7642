"""The editor that an ONNX step gets, with one node and what is known about its operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from zooport.migrations.onnx.facts import NetFacts
from zooport.migrations.onnx.fold import contents, is_foldable
from zooport.migrations.onnx.functions import reference
from zooport.migrations.onnx.schemas import Schema
from zooport.migrations.steps import NodeEditor
from zooport.rewrite.editor import Operand
from zooport_codecs.graph import Array, Node, Shape, Value, dtypes
from zooport_codecs.graph.names import Namer

_CAST_LIKE = 15  # the first opset that has it


def ints(values: Any) -> Array:
    return np.array(values, np.int64)


class Site(NodeEditor):
    """An editor for a node that follows `schema` and is to follow `opset`, on its way to `target`.

    Each node that a step adds is written for some opset, and is migrated from there in its turn.
    """

    def __init__(
        self, root: Node, schema: Schema, opset: int, target: int, facts: NetFacts, namer: Namer
    ) -> None:
        super().__init__(root)
        self.schema = schema
        self.opset = opset
        self.target = target
        self.facts = facts
        self.namer = namer
        self.added: list[Node] = []

    def name_for(self, role: str) -> str:
        return self.namer.claim(super().name_for(role))

    def attr(self, name: str) -> Any:
        """Return an attribute of the root, or its default, or None."""
        value = self.root.attrs.get(name, self.schema.defaults.get(name))
        self.require(not reference(value), f"its attribute {name!r} is a parameter with no value")
        return value

    def take(self, name: str) -> Any:
        """Return what `attr` does, and remove the attribute."""
        value = self.attr(name)
        self.drop(name)
        return value

    def drop(self, *names: str) -> None:
        """Remove these attributes, and what the extras record about them."""
        notes = self.root.extras.get("attribute", {})
        for name in names:
            self.root.attrs.pop(name, None)
            notes.pop(name, None)
        if not notes:
            self.root.extras.pop("attribute", None)

    def has_output(self, index: int) -> bool:
        return any(self.root.outputs[index : index + 1])

    def peek(self, index: int) -> Array | None:
        """Return the contents of an input, or None if it is absent or not a constant."""
        value = self.root.input(index)
        return None if value is None else contents(value, self.facts)

    def fixed(self, index: int) -> Array | None:
        """Return the contents of an input, or None if it is absent. Decline if it varies."""
        if self.root.input(index) is None:
            return None
        name = self.schema.inputs[index].name
        return self.known(self.peek(index), f"its input {name!r} is not a constant")

    def dtype(self, index: int = 0) -> str | None:
        return self.facts.dtype(self.input(index))

    def shape(self, index: int = 0) -> Shape | None:
        return self.facts.shape(self.input(index))

    def rank(self, index: int = 0) -> int:
        value = self.input(index)
        return len(self.known(self.facts.shape(value), f"the rank of {value.name!r} is unknown"))

    def size(self, axis: int, index: int = 0) -> int | None:
        """Return the size of an input along `axis`, if that is a known number."""
        shape = self.shape(index) or ()
        size = shape[axis] if -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def value(self, role: str) -> Value:
        """Return a new value, which nothing yields yet."""
        return Value(self.name_for(role))

    def const_like(self, data: Array, role: str) -> Value:
        """Add `data` as a constant of the first input's type."""
        if (dtype := self.dtype()) is not None:
            with np.errstate(over="ignore"):
                return self.const(data.astype(dtypes.to_numpy(dtype)), role=role)
        self.require(self.target >= _CAST_LIKE, f"the type of {self.input(0).name!r} is unknown")
        return self.emit("CastLike", self.const(data, role=role), self.input(0), opset=self.target)

    def emit(self, op: str, *inputs: Operand, opset: int = 0, **attrs: Any) -> Value:
        """Add a node that is written for `opset`, or else for the step's, and return its result."""
        result = self.node(op, *inputs, attrs=attrs)
        self.facts.opsets[self.added[-1]] = opset or self.opset
        return result

    def add(self, node: Node) -> Node:
        self.added.append(super().add(node))
        self.facts.opsets.setdefault(node, self.opset)
        return node

    def then(self, op: str, *inputs: Value | Array, opset: int = 0, **attrs: Any) -> None:
        """Pass the first output through a new node, whose result its readers get instead."""
        result, inner = self.root.output, self.value(self.root.op)
        self.root.set_output(0, inner)
        self.emit(op, inner, *inputs, opset=opset, **attrs)
        self.added[-1].set_output(0, result)

    def replace(self, *results: Value | None) -> None:
        """Remove the root. The added nodes that yield `results` yield its outputs instead."""
        self.graph.detach(self.root)
        for result, output in zip(results, self.root.outputs, strict=False):
            if result is not None and result.producer is not None and output is not None:
                result.producer.set_output(0, output)
                result.redirect(output)
        self.hand_on_name()

    def hand_on_name(self) -> None:
        """Give the root's name, doc string and metadata to the node that now yields its result."""
        root = self.root
        for node in self.added:
            if node.outputs[:1] == root.outputs[:1]:
                node.name = root.name
                node.extras |= {key: x for key, x in root.extras.items() if key != "attribute"}

    def set_input(self, index: int, value: Value | Array | None, role: str = "const") -> None:
        inputs = self.root.inputs + [None] * (index + 1 - len(self.root.inputs))
        inputs[index] = self.const(value, role=role) if isinstance(value, np.ndarray) else value
        self.rewire(*inputs)

    def rewire(self, *values: Value | None) -> None:
        """Make the root read `values`, and remove the nodes that computed its old constants."""
        new = list(values)
        while new and new[-1] is None:
            new.pop()
        producers = [value.producer for value in self.root.inputs if value]
        super().rewire(*new)
        while producers:
            node = producers.pop()
            if node is None or node.graph is None or not is_foldable(node, self.facts):
                continue
            if not node.output.is_used:
                producers += [value.producer for value in node.inputs if value]
                self.set_inputs(node, [])
                node.graph.remove(node)
