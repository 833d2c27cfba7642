"""Decoding a ModelProto into a Net.

Repeated fields are sliced before loops, since protobuf ends an iteration with a slow exception.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.onnx import attributes, tensors, types
from zooport_codecs.formats.onnx.messages import MessageReader
from zooport_codecs.formats.onnx.protos import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
)
from zooport_codecs.graph import Graph, Net, Node, Tensor, Value

External = Callable[[dict[str, str], str, Sequence[int]], Tensor]  # from keys, dtype and shape

_GRAPH_FIELDS = {"name", "node", "input", "output", "value_info"}
_NODE_FIELDS = {"name", "op_type", "domain", "input", "output", "attribute"}
_NESTING = (AttributeProto.GRAPH, AttributeProto.GRAPHS)
_INITIALIZER_FIELDS = tensors.CONTENT_FIELDS | {"name"}


def from_proto(model: ModelProto, external: External | Sequence[Tensor] = ()) -> Net:
    """Return the net of `model`.

    `external` finds external data, or is the list of tensors that `to_proto` set aside.
    """
    if callable(external):
        return _Decoder(external).model(model)
    set_aside = external

    def find(keys: dict[str, str], dtype: str, shape: Sequence[int]) -> Tensor:
        return set_aside[int(keys["location"].removeprefix("#"))]

    return _Decoder(find).model(model)


class _Scope:
    """Holds the names of one graph. Nodes may be unsorted, so their results are known up front."""

    def __init__(self, outer: _Scope | None, nodes: Iterable[NodeProto]) -> None:
        self.outer = outer
        self.defined: dict[str, Value] = {}
        self.ahead = {name: Value(name) for node in nodes for name in node.output[:] if name}

    def define(self, name: str) -> Value:
        if _text(name) in self.defined:
            raise ModelError(f"the value {name!r} is defined twice")
        self.defined[name] = self.ahead.pop(name) if name in self.ahead else Value(name)
        return self.defined[name]

    def find(self, name: str, reader: str) -> Value:
        if name in self.defined:
            return self.defined[name]
        scopes = list(self._chain())
        for table in [scope.defined for scope in scopes] + [scope.ahead for scope in scopes]:
            if name in table:
                return table[name]
        raise ModelError(f"{reader} reads the value {name!r}, which is undefined")

    def _chain(self) -> Iterator[_Scope]:
        scope: _Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer


class _Decoder:
    def __init__(self, external: External) -> None:
        self._external = external
        self._messages = MessageReader(self._tensor)
        self._types: dict[bytes, dict[str, Any]] = {}
        self._attributes: dict[bytes, Any] = {}

    def model(self, proto: ModelProto) -> Net:
        graph = self._graph(proto.graph, None)
        functions = [self._function(function) for function in proto.functions]
        net = Net("onnx", graph, functions, self._messages.rest(proto, ("graph", "functions")))
        _pin(graph, net.extras.get("training_info"))
        initializers_are_inputs = 0 < proto.ir_version < 4
        for inner in net.walk():  # this also sorts each graph, which finds any cycle
            if not initializers_are_inputs:
                continue
            for value in inner.declared:
                if not value.is_input:  # against the rules of these versions, but it happens
                    value.extras["unlisted"] = True
        return net

    def _tensor(self, proto: TensorProto) -> Tensor:
        try:
            dtype, shape = tensors.dtype_of(proto), tuple(proto.dims[:])
            if proto.data_location != TensorProto.EXTERNAL:
                return tensors.read_embedded(proto, dtype, shape)
            return self._external(
                {item.key: item.value for item in proto.external_data[:]}, dtype, shape
            )
        except ModelError as error:
            raise ModelError(f"tensor {proto.name!r}: {error}", kind=error.kind) from None

    def _graph(self, proto: GraphProto, outer: _Scope | None) -> Graph:
        handled = _GRAPH_FIELDS | {"initializer", "sparse_initializer"}
        graph = Graph(_text(proto.name), self._messages.rest(proto, handled))
        scope = _Scope(outer, proto.node)
        graph.inputs = [scope.define(info.name) for info in proto.input]
        self._initializers(proto, graph, scope)
        for node in proto.node:
            graph.add(self._node(node, scope))
        graph.outputs = [scope.find(info.name, "the graph's output") for info in proto.output]

        typed: set[Value] = set()
        for value, info in zip(graph.inputs, proto.input, strict=True):
            types.apply_info(value, self._info(info))
            typed.add(value)
        for index, (value, info) in enumerate(zip(graph.outputs, proto.output, strict=True)):
            if isinstance(entry := self._describe(graph, value, info, typed), dict):
                graph.extras.setdefault("output", {})[index] = entry
        self._value_info(proto.value_info, graph, scope, typed)
        _pin(graph, graph.extras.get("quantization_annotation"))
        return graph

    def _initializers(self, proto: GraphProto, graph: Graph, scope: _Scope) -> None:
        unset = {value.name: value for value in graph.inputs}

        def declare(name: str) -> Value:
            return graph.declare(unset.pop(name) if name in unset else scope.define(name))

        for dense in proto.initializer:
            value = declare(dense.name)
            value.const = self._tensor(dense)
            value.dtype, value.shape = value.const.dtype, value.const.shape
            if described := self._messages.rest(dense, _INITIALIZER_FIELDS):
                value.extras["initializer"] = described
        for sparse in proto.sparse_initializer:
            declare(sparse.values.name).extras["sparse"] = self._messages.data(sparse)

    def _function(self, proto: FunctionProto) -> Graph:
        graph = Graph(_text(proto.name), self._messages.rest(proto, _GRAPH_FIELDS))
        scope = _Scope(None, proto.node)
        graph.inputs = [scope.define(name) for name in proto.input]
        for node in proto.node:
            graph.add(self._node(node, scope))
        graph.outputs = [scope.find(name, f"function {proto.name!r}") for name in proto.output]
        self._value_info(proto.value_info, graph, scope, set(), is_function=True)
        return graph

    def _node(self, proto: NodeProto, scope: _Scope) -> Node:
        op, name = _text(proto.op_type), _text(proto.name)
        label = f"{op} node {name!r}" if name else f"a {op} node"
        extras = self._messages.rest(proto, _NODE_FIELDS)
        attrs = {}
        for attribute in proto.attribute[:]:
            if (key := _text(attribute.name)) in attrs:
                raise ModelError(f"{label} has the attribute {key!r} twice")
            attrs[key], note = self._attribute(attribute, scope)
            if note:
                extras.setdefault("attribute", {})[key] = note
        inputs = [scope.find(item, label) if item else None for item in proto.input[:]]
        outputs = [scope.define(item) if item else None for item in proto.output[:]]
        domain = _text(proto.domain)
        return Node(op, inputs, outputs, attrs, name=name, domain=domain, extras=extras)

    def _attribute(self, proto: AttributeProto, scope: _Scope) -> tuple[Any, dict[str, Any]]:
        """Return an attribute's value and note. Most come many times, so they are cached."""
        read = partial(attributes.read, proto, self._messages, partial(self._graph, outer=scope))
        if proto.type in _NESTING:
            return read()
        if (key := proto.SerializeToString()) not in self._attributes:
            value, note = read()
            if note or isinstance(value, dict):  # these may be edited at any depth
                return value, note
            self._attributes[key] = value
        value = self._attributes[key]
        return (value.copy() if isinstance(value, list) else value), {}

    def _value_info(
        self,
        infos: Iterable[ValueInfoProto],
        graph: Graph,
        scope: _Scope,
        typed: set[Value],
        is_function: bool = False,
    ) -> None:
        """Give values their types, and keep the list if the encoder would write another."""
        entries = [
            self._describe(graph, scope.defined.get(info.name), info, typed) for info in infos
        ]
        if entries != [value.name for value in types.listed(graph, is_function)]:
            graph.extras["value_info"] = entries

    def _describe(
        self, graph: Graph, value: Value | None, proto: ValueInfoProto, typed: set[Value]
    ) -> str | dict[str, Any]:
        """Give `value` the type in `proto`, unless it has one.

        Return its name if it now says all that `proto` does, and otherwise the whole message.
        """
        info = self._info(proto)
        if value is None:
            return info
        if value.graph is graph and value not in typed and value.const is None:
            types.apply_info(value, info)
            typed.add(value)
            return value.name
        return value.name if types.describe(value) == info else info

    def _info(self, proto: ValueInfoProto) -> dict[str, Any]:
        info = self._messages.rest(proto, ("type",))
        if proto.HasField("type"):
            key = proto.type.SerializeToString()  # a few types serve thousands of values
            if key not in self._types:
                self._types[key] = self._messages.data(proto.type)
            info["type"] = self._types[key]
        return info


def _text(name: str | bytes) -> str:
    """Return `name`, or raise if it is not UTF-8, in which case protobuf gives bytes."""
    if isinstance(name, bytes):
        raise ModelError(f"the name {name!r} is not valid UTF-8")
    return name


def _pin(graph: Graph, mentions: Any) -> None:
    """Pin every value whose name occurs anywhere in the plain data `mentions`."""
    names, pending = set(), [mentions]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            names.add(item)
        elif isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item
    if not names:
        return
    for value in graph.values():
        if value.name in names:
            value.pinned = True
