"""The types, shapes and constant contents of values, worked out only when a step asks.

Inference goes node by node, each at the opset that it has reached, so it works on a net that is
half converted and on the nodes that steps add.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, checker, helper, shape_inference

from zooport.migrations.onnx.functions import Calls, reference
from zooport.migrations.onnx.schemas import schema
from zooport_codecs.formats.onnx import types
from zooport_codecs.formats.onnx.encode import LARGE_BYTES, Encoder
from zooport_codecs.formats.onnx.tensors import CODES, DTYPES
from zooport_codecs.graph import COMPOSITE, ArrayTensor, Net, Node, Shape, Tensor, Value

_LOOPS = ("Loop", "Scan")
_LITERALS = {
    **dict.fromkeys(("value_int", "value_ints"), np.int64),
    **dict.fromkeys(("value_float", "value_floats"), np.float32),
}


def literal(node: Node) -> Tensor | None:
    """What a Constant node yields, unless that is sparse, a parameter or `value_string(s)`."""
    for name, value in node.attrs.items():
        if isinstance(value, Tensor):
            return value
        if name in _LITERALS and not reference(value):
            return ArrayTensor(np.array(value, _LITERALS[name]))
    return None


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
        self._main = net.graph
        self._defaults_are_fixed = 0 < net.extras.get("ir_version", 0) < 4
        self._types: dict[Value, TypeProto | None] = {}

    def constant(self, value: Value) -> Tensor | None:
        while value.is_input and value.graph and (parent := value.graph.parent):
            if parent.domain != COMPOSITE:
                break
            value = parent.inputs[value.graph.inputs.index(value)] or Value()
        if (node := value.producer) is not None:
            return literal(node) if node.op == "Constant" and node in self.opsets else None
        overridable = value.is_input and not self._defaults_are_fixed
        return None if overridable else value.const

    def dtype(self, value: Value) -> str | None:
        if value.dtype is not None:
            return value.dtype
        found = self.type(value)
        return DTYPES.get(found.tensor_type.elem_type) if found else None

    def shape(self, value: Value) -> Shape | None:
        found = self.type(value)
        if found is None or not _has_shape(found):
            return None
        dims = found.tensor_type.shape.dim
        sizes = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in dims]
        return tuple(None if size in ("", -1) else size for size in sizes)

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
            elif top.const is not None or (top.is_input and top.graph is self._main):
                self._types[top] = _declared(top)
            elif top in entered:  # what it rests on is known by now, or is part of a cycle
                self._work_out(top)
            else:
                entered.add(top)
                stack += [other for other in self._rests_on(top) if other not in entered]
        return self._types[value]

    def _rests_on(self, value: Value) -> Sequence[Value]:
        if aliases := self._aliases(value):
            return aliases
        return [x for x in value.producer.inputs if x] if value.producer else ()

    def _aliases(self, value: Value) -> Sequence[Value]:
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
        if aliases := self._aliases(value):
            border = node or (value.graph.parent if value.graph else None)
            iterates = border is not None and border.op in _LOOPS
            found = _common([self._types.get(alias) for alias in aliases], not iterates)
        elif node is not None and node in self.opsets:
            found = self._infer(node).get(f"o{node.outputs.index(value)}")
        else:
            found = None
        if found is None or not _spell(found):
            found = _declared(value)
            found = found and _shapeless(found)
        if found and value.dtype and value.shape is not None and not _has_shape(found):
            # Declared sizes are often those of one sample input, so only the rank is believed.
            found = helper.make_tensor_type_proto(CODES[value.dtype], [None] * len(value.shape))
        self._types[value] = found

    def _infer(self, node: Node) -> dict[str, TypeProto]:
        found = schema(node.op, self.opsets[node])
        if found is None or node.graphs:
            return {}
        known, data = dict[str, TypeProto](), dict[str, TensorProto]()
        for index, value in enumerate(node.inputs):
            if value is None:
                continue
            if (given := self._types.get(value)) is None:
                is_cast = node.op == "Cast" and isinstance(node.attrs.get("to"), int)
                return (
                    {"o0": helper.make_tensor_type_proto(node.attrs["to"], None)} if is_cast else {}
                )
            known[f"i{index}"] = given
            if (tensor := self.constant(value)) is not None and tensor.nbytes <= LARGE_BYTES:
                data[f"i{index}"] = TensorProto()
                Encoder(0).messages.fill(data[f"i{index}"], {"tensor": tensor})
        if not any(map(reference, node.attrs.values())):
            try:
                proto = node_proto(node)
                return shape_inference.infer_node_outputs(found.native, proto, known, data)
            except (shape_inference.InferenceError, checker.ValidationError, ValueError):
                pass  # the schema may still tie the type to an input's
        tied = {f.tie: known[f"i{n}"] for n, f in enumerate(found.inputs) if f"i{n}" in known}
        outputs = enumerate(found.outputs)
        return {f"o{n}": _shapeless(tied[f.tie]) for n, f in outputs if f.tie and f.tie in tied}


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
