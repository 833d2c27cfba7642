"""The types, shapes and constant contents of values, worked out only when a step asks.

Inference goes node by node, each at the opset that it has reached, so it works on a net that is
half converted and on the nodes that steps add. The rules for each node are those of the passes;
this module adds sequence and optional types, and follows values through function calls.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from onnx import NodeProto, TensorProto, TypeProto, checker, helper, shape_inference

from zooport.dialects.onnx.constants import constant
from zooport.dialects.onnx.dialect import OLDEST_OPSET
from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.facts import Facts as ValueFacts
from zooport.dialects.onnx.shapes.inference import Inference
from zooport.migrations.onnx.functions import Calls, reference
from zooport.migrations.onnx.schemas import schema
from zooport_codecs.formats.onnx import types
from zooport_codecs.formats.onnx.encode import Encoder
from zooport_codecs.formats.onnx.tensors import CODES, DTYPES
from zooport_codecs.graph import COMPOSITE, Net, Node, Shape, Tensor, Value

_LOOPS = ("Loop", "Scan")
# Operators of ONNX Runtime's that a migration keeps, and whose result is like their input.
_LIKE_INPUT = ("LayerNormalization", "SimplifiedLayerNormalization", "ThresholdedRelu")


def node_proto(node: Node) -> NodeProto:
    """`node` with operands named by position, and without its large tensors."""
    proto = NodeProto()
    Encoder(0).node(proto, node)
    proto.ClearField("domain")
    proto.input[:] = [f"i{n}" if value else "" for n, value in enumerate(node.inputs)]
    proto.output[:] = [f"o{n}" if value else "" for n, value in enumerate(node.outputs)]
    return proto


class Facts:
    def __init__(self, net: Net, calls: Calls) -> None:
        self.opsets: dict[Node, int] = {}  # where each standard node stands now
        self._calls = calls
        self._net = net
        self._types: dict[Value, TypeProto | None] = {}
        self._sizes: dict[str, sizes.Size] = {}
        self._names: dict[sizes.Size, str] = {}

    def constant(self, value: Value) -> Tensor | None:
        return constant(self._net, value)

    def dtype(self, value: Value) -> str | None:
        if value.dtype is not None:
            return value.dtype
        found = self.type(value)
        return DTYPES.get(found.tensor_type.elem_type) if found else None

    def shape(self, value: Value) -> Shape | None:
        found = self.type(value)
        return None if found is None else _shape(found)

    def type_name(self, value: Value) -> str | None:
        """As schemas spell it, such as "seq(tensor(float))"."""
        if value.dtype is not None:
            return f"tensor({_element(CODES[value.dtype])})"
        found = self.type(value)
        return _spell(found) if found else None

    def type(self, value: Value) -> TypeProto | None:
        stack, entered = [value], set()
        while stack:
            top = stack[-1]
            if top in self._types:
                stack.pop()
            elif top.const is not None or (top.is_input and top.graph is self._net.graph):
                self._types[top] = _declared(top)
            elif top in entered:  # what it rests on is known by now, or is part of a cycle
                self._work_out(top)
            else:
                entered.add(top)
                stack += [other for other in self._rests_on(top) if other not in entered]
        return self._types[value]

    def _rests_on(self, value: Value) -> Sequence[Value]:
        if aliases := self.aliases(value):
            return aliases
        return [x for x in value.producer.inputs if x] if value.producer else ()

    def aliases(self, value: Value) -> Sequence[Value]:
        """The values across the border of a graph or a function that `value` can be."""
        if (node := value.producer) is not None:
            callee = self._calls.callee.get(node)
            graphs = [callee] if callee else node.graphs if node.op != "SequenceMap" else ()
            if graphs and (callee or node.domain == COMPOSITE or node in self.opsets):
                at = node.outputs.index(value) + (node.op == "Loop")
                return [x for graph in graphs for x in graph.outputs[at : at + 1]]
        elif value.is_input and (graph := value.graph) is not None:
            at, parent = graph.inputs.index(value), graph.parent
            if parent is None:
                return [x for call in self._calls.callers.get(graph, ()) if (x := call.input(at))]
            if parent.domain == COMPOSITE or (parent.op in _LOOPS and parent in self.opsets):
                at += parent.op == "Scan" and self.opsets[parent] < 9  # after `sequence_lens`
                return [x for x in parent.inputs[at : at + 1] if x]
        return ()

    def _work_out(self, value: Value) -> None:
        node = value.producer
        if aliases := self.aliases(value):
            border = node or (value.graph.parent if value.graph else None)
            iterates = border is not None and border.op in _LOOPS
            found = _common([self._types.get(alias) for alias in aliases], not iterates)
        elif node is not None and node in self.opsets:
            found = self._infer(node, node.outputs.index(value))
        else:
            found = None
        if found is None or not _spell(found):
            found = _declared(value)
            found = found and _shapeless(found)
        if found and value.dtype and value.shape is not None and not _has_shape(found):
            # Declared sizes are often those of one sample input, so only the rank is believed.
            found = helper.make_tensor_type_proto(CODES[value.dtype], [None] * len(value.shape))
        self._types[value] = found

    def evaluate(self, node: Node, operands: Mapping[Value, Tensor | None]) -> Tensor | None:
        """Return the result of `node`, if its constant `operands` and known sizes decide it."""
        for value, tensor in operands.items():
            if tensor is None:
                self.type(value)
        return self._apply_rules(node, operands)[0].const

    def _apply_rules(self, node: Node, operands: Mapping[Value, Tensor | None]) -> list[ValueFacts]:
        """Return what the shape rules that the passes use say of each output of `node`."""
        opset = self.opsets[node]
        if opset < OLDEST_OPSET or any(map(reference, node.attrs.values())):
            return [ValueFacts() for _ in node.outputs]
        inference = Inference(opset, domain=lambda node: "", constant=self.constant)
        for value, tensor in operands.items():
            inference.known[value] = ValueFacts.of(tensor) if tensor else self._as_facts(value)
        return [inference.facts(value) if value else ValueFacts() for value in node.outputs]

    def _as_facts(self, value: Value) -> ValueFacts:
        found = self._types.get(value)
        if found is None:
            return ValueFacts()
        dtype, shape = DTYPES.get(found.tensor_type.elem_type), _shape(found)
        return ValueFacts(dtype, None if shape is None else tuple(map(self._as_size, shape)))

    def _as_size(self, dim: int | str | None) -> sizes.Size:
        if dim is None:
            return sizes.unknown()
        if isinstance(dim, int):
            return dim
        if dim not in self._sizes:
            self._sizes[dim] = sizes.unknown()
            self._names[self._sizes[dim]] = dim
        return self._sizes[dim]

    def _as_type(self, facts: ValueFacts) -> TypeProto | None:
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
        tied = {f.tie: known[f"i{n}"] for n, f in enumerate(found.inputs) if f"i{n}" in known}
        tie = found.outputs[index].tie if index < len(found.outputs) else None
        return tied.get(tie) if tie else None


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
    return proto if _spell(proto) else None


def _common(found: Sequence[TypeProto | None], keep_shape: bool) -> TypeProto | None:
    first = found[0]
    if first is None or any(other is None or _spell(other) != _spell(first) for other in found):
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


def _element(code: int) -> str:
    return TensorProto.DataType.Name(code).lower() if code in DTYPES else ""


def _spell(proto: TypeProto) -> str | None:
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        inner = _element(proto.tensor_type.elem_type)
    elif kind in ("sequence_type", "optional_type"):
        inner = _spell(getattr(proto, kind).elem_type) or ""
    else:
        return None
    word = "seq" if kind == "sequence_type" else kind.removesuffix("_type")
    return f"{word}({inner})" if inner else None
