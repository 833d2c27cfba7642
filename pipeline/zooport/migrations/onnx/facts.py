"""Inferring the types, shapes and constant contents of values when a step asks for them.

Inference goes node by node, each at the opset that it has reached, so it works on a net that is
half converted and on the nodes that steps add. The rules for each node are those of the passes;
this module adds sequence and optional types, and follows values through function calls.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from onnx import NodeProto, TensorProto, TypeProto, checker, helper, shape_inference

from zooport.dialects.onnx.constants import constant
from zooport.dialects.onnx.dialect import OLDEST_OPSET
from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.facts import Facts
from zooport.dialects.onnx.shapes.inference import Inference
from zooport.migrations.onnx.functions import Calls, reference
from zooport.migrations.onnx.schemas import schema
from zooport_codecs.formats.onnx import types
from zooport_codecs.formats.onnx.encode import Encoder
from zooport_codecs.formats.onnx.tensors import CODES, DTYPES
from zooport_codecs.graph import COMPOSITE, Graph, Net, Node, Shape, Tensor, Value

_LOOPS = ("Loop", "Scan")
# Operators of ONNX Runtime's that a migration keeps, and whose result is like their input.
_LIKE_INPUT = ("LayerNormalization", "SimplifiedLayerNormalization", "ThresholdedRelu")


def node_proto(node: Node) -> NodeProto:
    """Return `node` as a proto, with operands named by position and no large tensors."""
    proto = NodeProto()
    Encoder(0).node(proto, node)
    proto.ClearField("domain")
    proto.input[:] = [f"i{n}" if value else "" for n, value in enumerate(node.inputs)]
    proto.output[:] = [f"o{n}" if value else "" for n, value in enumerate(node.outputs)]
    return proto


class NetFacts:
    """A cache of what is known about the values of a net that is being converted."""

    def __init__(self, net: Net, calls: Calls) -> None:
        self.opsets: dict[Node, int] = {}  # the opset that each standard node has reached
        self.constant = partial(constant, net)
        self.met_a_wrong_rank = False  # whether inference has contradicted a declared rank
        self._calls = calls
        self._net = net
        self._types: dict[Value, TypeProto | None] = {}
        self._sizes: dict[str, sizes.Size] = {}
        self._names: dict[sizes.Size, str] = {}

    def dtype(self, value: Value) -> str | None:
        if value.dtype is not None:
            return value.dtype
        found = self.type(value)
        return DTYPES.get(found.tensor_type.elem_type) if found else None

    def shape(self, value: Value) -> Shape | None:
        found = self.type(value)
        return None if found is None else _shape(found)

    def type_name(self, value: Value) -> str | None:
        """Return the type as schemas write it, such as "seq(tensor(float))"."""
        if value.dtype is not None:
            return f"tensor({_element_name(CODES[value.dtype])})"
        found = self.type(value)
        return _type_name(found) if found else None

    def type(self, value: Value) -> TypeProto | None:
        """Return the type of `value`. An explicit stack serves for graphs of any depth."""
        stack, entered = [value], set()
        while stack:
            top = stack[-1]
            if top in self._types:
                stack.pop()
            elif top.const is not None or (top.is_input and top.graph is self._net.graph):
                self._types[top] = _declared(top)
            elif top in entered:  # its dependencies are known by now, or are part of a cycle
                self._resolve(top)
            else:
                entered.add(top)
                stack += [other for other in self._dependencies(top) if other not in entered]
        return self._types[value]

    def _dependencies(self, value: Value) -> Sequence[Value]:
        if aliases := self.aliases(value):
            return aliases
        return [x for x in value.producer.inputs if x] if value.producer else ()

    def aliases(self, value: Value) -> Sequence[Value]:
        """Return the values that `value` can be, across the border of a graph or a function."""
        if value.producer is not None:
            return self._inner_results(value.producer, value)
        if value.is_input and value.graph is not None:
            return self._outer_operands(value.graph, value)
        return ()

    def _inner_results(self, node: Node, output: Value) -> Sequence[Value]:
        """Return the outputs of the node's function or graphs that become its `output`."""
        graphs: Sequence[Graph] = ()
        if node in self._calls.callee:
            graphs = [self._calls.callee[node]]
        elif node.op != "SequenceMap" and (node.domain == COMPOSITE or node in self.opsets):
            graphs = node.graphs
        index = node.outputs.index(output)
        if node.op == "Loop":
            index += 1  # its body yields the condition first
        return [graph.outputs[index] for graph in graphs if index < len(graph.outputs)]

    def _outer_operands(self, graph: Graph, formal: Value) -> Sequence[Value]:
        """Return the values that the callers or the parent of `graph` pass as `formal`."""
        index, parent = graph.inputs.index(formal), graph.parent
        if parent is None:
            callers = self._calls.callers.get(graph, [])
        elif parent.domain == COMPOSITE or (parent.op in _LOOPS and parent in self.opsets):
            callers = [parent]
            if parent.op == "Scan" and self.opsets[parent] < 9:
                index += 1  # its first input is `sequence_lens`
        else:
            callers = []
        return [operand for caller in callers if (operand := caller.input(index))]

    def _resolve(self, value: Value) -> None:
        node = value.producer
        if aliases := self.aliases(value):
            border = node or (value.graph.parent if value.graph else None)
            iterates = border is not None and border.op in _LOOPS
            found = _common([self._types.get(alias) for alias in aliases], not iterates)
        elif node is not None and node in self.opsets:
            found = self._infer(node, node.outputs.index(value))
        else:
            found = None
        if found is None or not _type_name(found):
            found = _declared(value)
            found = found and _shapeless(found)
        if found and value.dtype and value.shape is not None and not _has_shape(found):
            # Declared sizes are often those of one sample input, so only the rank is believed.
            found = helper.make_tensor_type_proto(CODES[value.dtype], [None] * len(value.shape))
        if found and value.shape is not None and (shape := _shape(found)) is not None:
            self.met_a_wrong_rank |= len(shape) != len(value.shape)
        self._types[value] = found

    def evaluate(self, node: Node, operands: Mapping[Value, Tensor | None]) -> Tensor | None:
        """Return the result of `node`, if its constant `operands` and known sizes decide it."""
        for value, tensor in operands.items():
            if tensor is None:
                self.type(value)
        return self._apply_rules(node, operands)[0].const

    def _apply_rules(self, node: Node, operands: Mapping[Value, Tensor | None]) -> list[Facts]:
        """Return what the shape rules that the passes use say of each output of `node`."""
        opset = self.opsets[node]
        if opset < OLDEST_OPSET or any(map(reference, node.attrs.values())):
            return [Facts() for _ in node.outputs]
        inference = Inference(opset, domain=lambda node: "", constant=self.constant)
        for value, tensor in operands.items():
            inference.known[value] = Facts.of(tensor) if tensor else self._as_facts(value)
        return [inference.facts(value) if value else Facts() for value in node.outputs]

    def _as_facts(self, value: Value) -> Facts:
        found = self._types.get(value)
        if found is None:
            return Facts()
        dtype, shape = DTYPES.get(found.tensor_type.elem_type), _shape(found)
        return Facts(dtype, None if shape is None else tuple(map(self._as_size, shape)))

    def _as_size(self, dim: int | str | None) -> sizes.Size:
        if dim is None:
            return sizes.unknown()
        if isinstance(dim, int):
            return dim
        if dim not in self._sizes:
            self._sizes[dim] = sizes.unknown()
            self._names[self._sizes[dim]] = dim
        return self._sizes[dim]

    def _as_type(self, facts: Facts) -> TypeProto | None:
        if facts.dtype is None:
            return None
        if facts.shape is None:
            return helper.make_tensor_type_proto(CODES[facts.dtype], None)
        dims = [size if isinstance(size, int) else self._names.get(size) for size in facts.shape]
        return helper.make_tensor_type_proto(CODES[facts.dtype], dims)

    def _infer(self, node: Node, index: int) -> TypeProto | None:
        if node.graphs:
            return None
        if node.op in _LIKE_INPUT and index == 0 and (operand := node.input(0)):
            return self._types.get(operand)
        operands = {value: self.constant(value) for value in node.inputs if value}
        found = self._as_type(self._apply_rules(node, operands)[index])
        return found or self._infer_type(node, index)

    def _infer_type(self, node: Node, index: int) -> TypeProto | None:
        """Ask ONNX for a type, which runtimes do as well. Its shapes are not always right."""
        found = schema(node.op, self.opsets[node])
        if found is None:
            return None
        known = {}
        for position, value in enumerate(node.inputs):
            if value is None:
                continue
            if (given := self._types.get(value)) is None:
                return None
            known[f"i{position}"] = _shapeless(given)
        if not any(map(reference, node.attrs.values())):
            # Where this fails, the schema may still tie the type to an input's.
            with suppress(shape_inference.InferenceError, checker.ValidationError, ValueError):
                results = shape_inference.infer_node_outputs(found.native, node_proto(node), known)
                return _shapeless(results.get(f"o{index}", TypeProto()))
        variable = found.outputs[index].type_variable if index < len(found.outputs) else None
        for position, formal in enumerate(found.inputs):
            if variable and formal.type_variable == variable and f"i{position}" in known:
                return known[f"i{position}"]
        return None


def _shape(proto: TypeProto) -> Shape | None:
    if not _has_shape(proto):
        return None
    dims = proto.tensor_type.shape.dim
    found = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in dims]
    return tuple(None if size in ("", -1) else size for size in found)


def _has_shape(proto: TypeProto) -> bool:
    return proto.tensor_type.HasField("shape")


def _declared(value: Value) -> TypeProto | None:
    if value.dtype is not None:
        return helper.make_tensor_type_proto(CODES[value.dtype], value.shape)
    proto = TypeProto()
    Encoder(0).messages.fill(proto, types.describe(value).get("type", {}))
    return proto if _type_name(proto) else None


def _common(found: Sequence[TypeProto | None], keep_shape: bool) -> TypeProto | None:
    """Return the type that all of `found` have, with their shape if they share that too."""
    first = found[0]
    if first is None or any(
        other is None or _type_name(other) != _type_name(first) for other in found
    ):
        return None
    return first if keep_shape and all(other == first for other in found) else _shapeless(first)


def _shapeless(proto: TypeProto) -> TypeProto:
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        return helper.make_tensor_type_proto(proto.tensor_type.elem_type, None)
    if kind == "sequence_type":
        return helper.make_sequence_type_proto(_shapeless(proto.sequence_type.elem_type))
    if kind == "optional_type":
        return helper.make_optional_type_proto(_shapeless(proto.optional_type.elem_type))
    return proto


def _element_name(code: int) -> str:
    return TensorProto.DataType.Name(code).lower() if code in DTYPES else ""


def _type_name(proto: TypeProto) -> str | None:
    """Return the type as schemas write it, or None if it is incomplete."""
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        inner = _element_name(proto.tensor_type.elem_type)
    elif kind in ("sequence_type", "optional_type"):
        inner = _type_name(getattr(proto, kind).elem_type) or ""
    else:
        return None
    word = "seq" if kind == "sequence_type" else kind.removesuffix("_type")
    return f"{word}({inner})" if inner else None
