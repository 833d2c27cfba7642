"""Values, nodes, graphs and nets. The editing methods keep the links between them consistent.

`attrs`, `quant` and `extras` hold plain data: None, bool, int, float, str, bytes, Tensor, and lists
and dicts of these. An attribute may also be a Graph or a list of Graphs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeAlias

from zooport_codecs.errors import ModelError
from zooport_codecs.graph.tensor import Tensor

Dim: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dim, ...]


class Value:
    """An edge: an input, a constant or a node's result. Names need not be unique.

    A `pinned` value is mentioned by something other than an edge, such as a signature, so passes
    must keep it as they would keep an output.
    """

    __slots__ = (
        *("name", "dtype", "shape", "quant", "const", "extras", "pinned"),
        *("graph", "producer", "uses", "is_input", "_output_count"),
    )

    def __init__(
        self,
        name: str = "",
        dtype: str | None = None,
        shape: Iterable[Dim] | None = None,
        *,
        const: Tensor | None = None,
        quant: dict[str, Any] | None = None,
        extras: dict[str, Any] | None = None,
        pinned: bool = False,
    ) -> None:
        self.name = name
        self.dtype = dtype
        self.shape: Shape | None = None if shape is None else tuple(shape)
        self.const = const
        self.quant = quant
        self.extras = extras or {}
        self.pinned = pinned
        self.graph: Graph | None = None
        self.producer: Node | None = None
        self.uses: dict[tuple[Node, int], None] = {}  # an ordered set of (node, input index)
        self.is_input = False
        self._output_count = 0

    @classmethod
    def constant(cls, name: str, tensor: Tensor) -> Value:
        return cls(name, tensor.dtype, tensor.shape, const=tensor)

    @property
    def consumers(self) -> list[Node]:
        """The nodes that read this value, those in nested graphs included."""
        return list(dict.fromkeys(node for node, _ in self.uses))

    @property
    def is_output(self) -> bool:
        return self._output_count > 0

    @property
    def is_exposed(self) -> bool:
        """Whether this value is a graph output or is pinned."""
        return self._output_count > 0 or self.pinned

    @property
    def is_used(self) -> bool:
        return bool(self.uses) or self._output_count > 0 or self.pinned

    def redirect(self, new: Value) -> None:
        """Make every node that reads this value read `new`."""
        for node, index in list(self.uses):
            node.set_input(index, new)

    def __repr__(self) -> str:
        shape = "" if self.shape is None else list(self.shape)
        return f"<Value {self.name!r} {self.dtype or '?'}{shape}>"


class Node:
    """One operator, as its own format names it. None stands for an omitted input or output.

    A node counts as a consumer and a producer only while it is in a graph. Its nested graphs are
    fixed when it is made.
    """

    __slots__ = (
        *("op", "domain", "version", "name", "attrs", "extras"),
        *("inputs", "outputs", "graphs", "graph", "position"),
    )

    def __init__(
        self,
        op: str,
        inputs: Iterable[Value | None] = (),
        outputs: Iterable[Value | None] = (),
        attrs: dict[str, Any] | None = None,
        *,
        name: str = "",
        domain: str = "",
        version: int | str | None = None,
        extras: dict[str, Any] | None = None,
    ) -> None:
        self.op = op
        self.domain = domain
        self.version = version
        self.name = name
        self.attrs = attrs or {}
        self.extras = extras or {}
        self.inputs = list(inputs)  # change these through `set_input` and `set_inputs`
        self.outputs = list(outputs)  # and these through `set_output`
        self.graphs = _graphs_in(self.attrs) if attrs else ()
        self.graph: Graph | None = None
        self.position = 0

    @property
    def output(self) -> Value:
        """The first output."""
        value = self.outputs[0] if self.outputs else None
        if value is None:
            raise ModelError(f"{self.label} has no output")
        return value

    @property
    def label(self) -> str:
        """The node's description in messages."""
        name = self.name or next((value.name for value in self.outputs if value), "")
        return f"{self.op} node {name!r}" if name else f"{self.op} node"

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def set_input(self, index: int, value: Value | None) -> None:
        self.inputs += [None] * (index + 1 - len(self.inputs))
        old, self.inputs[index] = self.inputs[index], value
        if self.graph is not None:
            if old is not None:
                del old.uses[self, index]
            if value is not None:
                value.uses[self, index] = None
            self.graph._disturb()

    def set_inputs(self, values: Iterable[Value | None]) -> None:
        values = list(values)
        for index in range(max(len(values), len(self.inputs))):
            self.set_input(index, values[index] if index < len(values) else None)
        del self.inputs[len(values) :]

    def set_output(self, index: int, value: Value | None) -> None:
        self.outputs += [None] * (index + 1 - len(self.outputs))
        old, self.outputs[index] = self.outputs[index], value
        if self.graph is not None:
            if old is not None and old.producer is self:
                old.producer = None
            if value is not None:
                value.producer, value.graph = self, self.graph
            self.graph._disturb()

    @property
    def is_used(self) -> bool:
        """Whether anything depends on an output."""
        for value in self.outputs:  # noqa: SIM110 - a generator takes three times as long
            if value and value.is_used:
                return True
        return False

    def reads(self) -> list[Value]:
        """Return the inputs, and the outer values that nested graphs read."""
        values = [value for value in self.inputs if value is not None]
        for graph in self.graphs:
            values += graph.captures()
        return values

    def __repr__(self) -> str:
        return f"<{self.label}>"


def _graphs_in(attrs: dict[str, Any]) -> tuple[Graph, ...]:
    found: list[Graph] = []
    for attr in attrs.values():
        if type(attr) is Graph:
            found.append(attr)
        elif type(attr) is list and attr and type(attr[0]) is Graph:
            found += attr
    return tuple(found)


class Graph:
    """A set of nodes, with the inputs and *declared* values (mostly constants) that they read.

    An input may be declared too, when its constant is a default that callers can override.
    """

    __slots__ = (
        *("name", "extras", "parent"),
        *("_inputs", "_outputs", "_declared", "_nodes", "_sorted", "_next"),
    )

    def __init__(self, name: str = "", extras: dict[str, Any] | None = None) -> None:
        self.name = name
        self.extras = extras or {}
        self.parent: Node | None = None
        self._inputs: tuple[Value, ...] = ()
        self._outputs: tuple[Value, ...] = ()
        self._declared: dict[Value, None] = {}
        self._nodes: dict[Node, None] = {}
        self._sorted: tuple[Node, ...] | None = None
        self._next = 0

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self._inputs

    @inputs.setter
    def inputs(self, values: Iterable[Value]) -> None:
        old, self._inputs = self._inputs, tuple(values)
        for value in old:
            value.is_input = False
        for value in self._inputs:
            value.is_input, value.graph = True, self

    @property
    def outputs(self) -> tuple[Value, ...]:
        return self._outputs

    @outputs.setter
    def outputs(self, values: Iterable[Value]) -> None:
        old, self._outputs = self._outputs, tuple(values)
        for value in old:
            value._output_count -= 1
        for value in self._outputs:
            value._output_count += 1
        self._disturb()

    @property
    def declared(self) -> list[Value]:
        return list(self._declared)

    def declare(self, value: Value) -> Value:
        self._declared[value] = None
        value.graph = self
        return value

    def undeclare(self, value: Value) -> None:
        self._declared.pop(value, None)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes in topological order, and otherwise in the order in which they were placed.

        The first call after an edit sorts the graph, so rules should follow links instead.
        """
        if self._sorted is None:
            self._nodes = _topological(self)
            self._sorted = tuple(self._nodes)
            for position, node in enumerate(self._sorted):
                node.position = position
            self._next = len(self._sorted)
        return self._sorted

    def add(self, node: Node, at: Node | None = None) -> Node:
        """Add `node` at the end, or in the place of `at`."""
        node.graph = self
        node.position = self._next if at is None else at.position
        self._next += 1
        self._nodes[node] = None
        for index, value in enumerate(node.inputs):
            if value is not None:
                value.uses[node, index] = None
        for value in node.outputs:
            if value is not None:
                value.producer, value.graph = node, self
        for graph in node.graphs:
            graph.parent = node
        self._disturb()
        return node

    def detach(self, node: Node) -> None:
        """Take `node` out with its nested graphs intact, so that it can be added elsewhere."""
        del self._nodes[node]
        node.graph = None
        for index, value in enumerate(node.inputs):
            if value is not None:
                del value.uses[node, index]
        for value in node.outputs:
            if value is not None and value.producer is node:
                value.producer = None
        self._sorted = None

    def remove(self, node: Node) -> None:
        """Delete `node`, and those of its nested graphs that no other node has taken over."""
        self.detach(node)
        for graph in node.graphs:
            if graph.parent is node:
                graph.outputs = ()
                for inner in list(graph._nodes):
                    graph.remove(inner)

    def values(self) -> Iterator[Value]:
        """Yield every value that this graph defines."""
        yield from dict.fromkeys([*self._inputs, *self._declared])
        for node in self.nodes:
            yield from (value for value in node.outputs if value is not None)

    def captures(self) -> list[Value]:
        """Return the values of enclosing graphs that this one reads, at any depth."""
        read = [value for node in self._nodes for value in node.reads()] + list(self._outputs)
        return [value for value in dict.fromkeys(read) if value.graph is not self]

    def walk(self) -> Iterator[Graph]:
        """Yield this graph and all graphs inside it, outer ones first."""
        yield self
        for node in self.nodes:
            for graph in node.graphs:
                yield from graph.walk()

    def _disturb(self) -> None:
        graph: Graph | None = self
        while graph is not None:
            graph._sorted = None
            graph = graph.parent.graph if graph.parent else None

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}, {len(self._nodes)} nodes>"


def _topological(graph: Graph) -> dict[Node, None]:
    """Sort the nodes depth first, without recursion. An order that was valid stays unchanged."""
    done: dict[Node, None] = {}
    open_: set[Node] = set()
    stack = sorted(graph._nodes, key=attrgetter("position"))[::-1]
    while stack:
        if (node := stack.pop()) in done:
            continue
        waiting = []
        reads = node.reads() if node.graphs else node.inputs
        for value in reads:
            producer = value and value.producer
            if producer and producer not in done and producer.graph is graph:
                waiting.append(producer)
        if not waiting:
            done[node] = None
        elif node in open_:
            raise ModelError(f"the graph has a cycle through {node.label}")
        else:
            open_.add(node)
            stack += [node, *reversed(waiting)]
    return done


@dataclass(eq=False, slots=True)
class Net:
    """A model. `others` are its further top-level graphs, such as functions, in file order."""

    format: str
    graph: Graph
    others: list[Graph] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)

    def walk(self) -> Iterator[Graph]:
        """Yield every graph, at any depth, the bodies of composites included."""
        for graph in (self.graph, *self.others):
            yield from graph.walk()
