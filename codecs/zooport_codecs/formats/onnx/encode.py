"""Encoding a Net as a ModelProto."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple

from zooport_codecs.formats.onnx import attributes, tensors, types
from zooport_codecs.formats.onnx.inferred import read_by_inference
from zooport_codecs.formats.onnx.messages import MessageWriter
from zooport_codecs.formats.onnx.protos import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
)
from zooport_codecs.graph import Graph, Net, Node, StringTensor, Tensor, Value

LARGE_BYTES = 1024


class Skeleton(NamedTuple):
    """Holds a model without its large tensors. `slots[i]` points to `#i`, or `tensors[i]`."""

    model: ModelProto
    tensors: list[Tensor]
    slots: list[TensorProto]
    movable: list[bool]  # whether ONNX's loaders look for external data in that place


def to_proto(net: Net, large_bytes: float = LARGE_BYTES) -> Skeleton:
    """Encode `net`, which has no composites, setting aside tensors of more than `large_bytes`.

    Operands that shape inference reads stay in the model, whatever their size.
    """
    encoder = Encoder(net.extras.get("ir_version", 0), large_bytes, read_by_inference(net))
    model = ModelProto()
    encoder.messages.fill(model, net.extras)
    model.graph.SetInParent()
    encoder.graph(model.graph, net.graph)
    for function in net.others:
        encoder.function(model.functions.add(), function)
    return Skeleton(model, encoder.tensors, encoder.slots, encoder.movable)


class Encoder:
    """Fills protobuf messages from graphs, and sets their large tensors aside."""

    def __init__(
        self, ir_version: int, large_bytes: float = LARGE_BYTES, inline: Collection[Tensor] = ()
    ) -> None:
        self._inline = inline
        self._initializers_are_inputs = 0 < ir_version < 4
        self._large_bytes = large_bytes
        self.messages = MessageWriter(partial(self._tensor, movable=False))
        self._weights = MessageWriter(partial(self._tensor, movable=True))
        self.tensors: list[Tensor] = []
        self.slots: list[TensorProto] = []
        self.movable: list[bool] = []

    def _tensor(self, proto: TensorProto, tensor: Tensor, movable: bool) -> None:
        proto.dims.extend(tensor.shape)
        proto.data_type = tensors.CODES[tensor.dtype]
        is_small = tensor.nbytes <= self._large_bytes
        if is_small or tensor in self._inline or isinstance(tensor, StringTensor):
            tensors.write_embedded(proto, tensor)
        else:
            tensors.point_to(proto, f"#{len(self.tensors)}")
            self.tensors.append(tensor)
            self.slots.append(proto)
            self.movable.append(movable)

    def graph(self, proto: GraphProto, graph: Graph) -> None:
        self.messages.fill(proto, graph.extras, skip=("output", "value_info"))
        if graph.name:
            proto.name = graph.name
        for value in graph.inputs:
            self.messages.fill(proto.input.add(), types.describe(value))
        for value in graph.declared:
            self._initializer(proto, graph, value)
        for node in graph.nodes:
            self.node(proto.node.add(), node)
        differing = graph.extras.get("output", {})
        for index, value in enumerate(graph.outputs):
            info = {**differing.get(index, types.describe(value)), "name": value.name}
            self.messages.fill(proto.output.add(), info)
        self._value_info(proto, graph, types.listed(graph))

    def function(self, proto: FunctionProto, graph: Graph) -> None:
        self.messages.fill(proto, graph.extras, skip=("value_info",))
        if graph.name:
            proto.name = graph.name
        proto.input.extend(value.name for value in graph.inputs)
        proto.output.extend(value.name for value in graph.outputs)
        for value in graph.declared:
            self._constant(proto.node.add(), value)
        for node in graph.nodes:
            self.node(proto.node.add(), node)
        self._value_info(proto, graph, types.listed(graph, is_function=True))

    def node(self, proto: NodeProto, node: Node) -> None:
        if node.extras:
            self.messages.fill(proto, node.extras, skip=("attribute",))
        for field, text in (("op_type", node.op), ("name", node.name), ("domain", node.domain)):
            if text:
                setattr(proto, field, text)
        proto.input.extend([value.name if value else "" for value in node.inputs])
        proto.output.extend([value.name if value else "" for value in node.outputs])
        notes = node.extras.get("attribute", {})
        for name, attr in node.attrs.items():
            slot = proto.attribute.add(name=name)
            messages = self.messages if isinstance(attr, dict) else self._weights
            attributes.write(slot, attr, notes.get(name, {}), messages, self.graph)

    def _initializer(self, proto: GraphProto, graph: Graph, value: Value) -> None:
        if "sparse" in value.extras:
            sparse = proto.sparse_initializer.add()
            self.messages.fill(sparse, value.extras["sparse"])
            sparse.values.name = value.name
            return
        if self._initializers_are_inputs and not value.is_input and "unlisted" not in value.extras:
            if graph.parent is not None:  # whose inputs are fixed by its operator
                self._constant(proto.node.add(), value)
                return
            self.messages.fill(proto.input.add(), types.describe(value))
        fields = {"name": value.name, "tensor": value.const, **value.extras.get("initializer", {})}
        self._weights.fill(proto.initializer.add(), fields)

    def _constant(self, proto: NodeProto, value: Value) -> None:
        self.node(proto, Node("Constant", [], [value], {"value": value.const}))

    def _value_info(
        self, proto: GraphProto | FunctionProto, graph: Graph, usual: Iterable[Value]
    ) -> None:
        if "value_info" not in graph.extras:
            infos = [types.describe(value) for value in usual]
        else:
            values = {value.name: value for value in graph.values()}
            infos = []
            for entry in graph.extras["value_info"]:
                if isinstance(entry, dict):
                    infos.append(entry)
                elif entry in values:  # a pass may have removed the value
                    infos.append(types.describe(values[entry]))
        for info in infos:
            self.messages.fill(proto.value_info.add(), info)
