"""The builder that the translations of ONNX's operators are written on.

They compute in float32, even in a quantised net: `integers.py` makes integer operators of those
that turn out to stand between a DequantizeLinear and a QuantizeLinear.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.shapes.facts import NOT_INFERRED, Call, Facts, Unknown
from zooport.stages.stage import StageContext
from zooport.translate import layouts
from zooport.translate.builder import any_used
from zooport.translate.layouts import Layout
from zooport.translate.onnx_to_tflite.target import Dims, TfliteBuilder, dims
from zooport.translate.table import Table
from zooport_codecs.formats.onnx.opsets import standard
from zooport_codecs.graph import Array, ArrayTensor, Graph, Node, Tensor, Value, derived, dtypes

FLOATS = ("float16", "float32", "float64", "bfloat16")
_UNDER_A_BYTE = {"int4": "int8", "uint4": "uint8", "int2": "int8", "uint2": "uint8"}
_INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")
_TYPES = {*FLOATS, *_INTEGERS, *_UNDER_A_BYTE, "bool"}
_MAX_SIZE = 2**31 - 1


@dataclass
class SharedState:
    """Holds what the builders of all the graphs of one net share."""

    onnx: OnnxDialect
    subgraphs: list[Graph] = field(default_factory=list)  # all but the main graph
    lost: set[Value] = field(default_factory=set)  # the results of nodes that were declined


def held_type(dtype: str) -> str:
    """Return the type in which the translation holds values of an ONNX type."""
    return "float32" if dtype in FLOATS else _UNDER_A_BYTE.get(dtype, dtype)


class FromOnnx(TfliteBuilder):
    """Translates one ONNX graph into a TFLite subgraph."""

    shared: SharedState

    def __init__(
        self, table: Table[Any], context: StageContext, name: str, parent: Self | None = None
    ) -> None:
        super().__init__(table, context, name, parent)
        if parent:
            self.shared, self.stem = parent.shared, parent.stem
        # The integers that stand for a float value, by their scale and zero point.
        self.quantised: dict[tuple[Value, float, int], Value] = {}
        self.signed: dict[Value, Value] = {}  # the int8 form of each quantised uint8 value
        self._constants: dict[tuple[Value, Layout], Value] = {}

    def key(self, node: Node) -> str:
        return f"{node.domain}.{node.op}" if standard(node.domain) else node.op

    def translate(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            outputs = [value for value in node.outputs if value]
            for value in outputs:  # more may be known by now, as of the results of a branch
                self.shared.onnx.inference.known.pop(value, None)
            if all(self.constant(value) is not None for value in outputs):
                continue
            if self.key(node) in self.table.entries and any(map(self._is_unknown, node.reads())):
                self.shared.lost.update(outputs)  # the obstacle is further up
                continue
            try:
                super().translate([node])
            except Unknown:
                self.obstacles.add(self.key(node), "its sizes or axes are computed at run time")
            except NOT_INFERRED as error:  # as from a missing attribute, or sizes that clash
                self.obstacles.add(self.key(node), f"{node.label} is not valid: {error!r}")
            for value in outputs:
                self._learn(value)

    def _is_unknown(self, source: Value) -> bool:
        return source in self.shared.lost and self.facts(source).static_shape is None

    def _learn(self, source: Value) -> None:
        """Give `source` the sizes of its translation, where inference cannot tell them."""
        result, layout = self.counterpart(source)
        if result is None or result.graph is None:
            self._made.pop(source, None)
            self.shared.lost.add(source)
        elif self.facts(source).static_shape is None or not self.facts(source).dtype:
            places = layouts.positions(layout, range(len(dims(result))))
            shape = tuple(dims(result)[place] for place in places)
            self.assume(source, self.facts(source).dtype or result.dtype, shape)

    def check(self, node: Node) -> None:
        for value in filter(None, [*node.inputs, *node.outputs]):
            dtype, shape = self.facts(value).dtype, self.facts(value).static_shape
            self.require(dtype is None or dtype in _TYPES, f"the type {dtype}")
            self.require(math.prod(shape or ()) <= _MAX_SIZE, "a tensor has 2^31 elements or more")
            if dtype in FLOATS and dtype != "float32" and node.op != "Cast":
                self.warn(f"operators on {dtype} compute in float32 in TFLite")

    # What is known of the source

    @property
    def opset(self) -> int:
        return self.shared.onnx.opset

    def facts(self, source: Value) -> Facts:
        return self.shared.onnx.facts(source)

    def assume(self, source: Value, dtype: str | None, shape: Dims) -> None:
        self.shared.onnx.inference.known[source] = Facts(dtype, shape)

    def call(self, node: Node) -> Call:
        return self.shared.onnx.call(node)

    def only_first_output(self, node: Node, what: str) -> None:
        """Decline if anything reads the further outputs of `node`, which are `what`."""
        self.require(not any_used(node.outputs[1:]), f"it also gives {what}")

    def shape(self, source: Value) -> Dims:
        reason = "its sizes depend on the data, or do not fit together"
        return self.known(self.facts(source).static_shape, reason)

    def rank(self, source: Value) -> int:
        return len(self.shape(source))

    def dtype(self, source: Value) -> str:
        return self.known(self.facts(source).dtype, f"the type of {source.name!r} is unknown")

    def axis(self, node: Node, default: int = 0) -> int:
        """Return the `axis` attribute, counted from the front of the first input."""
        [axis] = self.axes([node.attrs.get("axis", default)], self.rank(self.inputs(node, 1)[0]))
        return axis

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        self.require(all(-rank <= axis < rank for axis in axes), "an axis is out of range")
        return [axis % rank for axis in axes]

    def constant(self, source: Value) -> Tensor | None:
        facts = self.facts(source)
        shape = facts.static_shape
        if facts.const is None and shape and 0 in shape and facts.dtype in dtypes.NATIVE:
            return None if source.is_input else ArrayTensor(np.empty(shape, facts.dtype))
        return facts.const

    def array(self, source: Value, role: str) -> Array:
        """Return a small operand that must be constant."""
        return self.known(self.constant(source), f"its {role} must be constant").numpy()

    def number(self, source: Value | None) -> float | None:
        """Return the one element of a constant, and None for any other value."""
        tensor = source and self.constant(source)
        return tensor.numpy().item() if tensor and tensor.size == 1 else None

    # Operands

    def get(self, source: Value, layout: Layout = None) -> Value:
        layout = layouts.normal(layout)
        if self._lookup(source):
            return super().get(source, layout)
        if (source, layout) not in self._constants:
            if source in self.shared.lost:  # any stand-in lets its readers show their obstacles
                value = Value(source.name, held_type(self.dtype(source)), self.shape(source))
                self.declare(value)
            else:
                tensor = self.known(self.constant(source), f"nothing computes {source.name!r}")
                value = self._weight(tensor, source.name)
            self._constants[source, layout] = self.transpose(value, layout) if layout else value
        return self._constants[source, layout]

    def _weight(self, tensor: Tensor, name: str) -> Value:
        if tensor.dtype == "float16":
            return self.dequantize(self.const(tensor, name))
        if held_type(tensor.dtype) != tensor.dtype:
            tensor = derived.elementwise(np.asarray, held_type(tensor.dtype), tensor)
        return self.const(tensor, name)

    def as_made(self, node: Node) -> tuple[Value, Layout]:
        """Return the first input of `node` in the layout that needs no transpose."""
        [source] = self.inputs(node, 1)
        return self.get(source, self.layout(source)), self.layout(source)

    def aligned(self, sources: Sequence[Value]) -> tuple[list[Value], Layout]:
        """Return operands that broadcast, in the layout of the largest."""
        rank = max(map(self.rank, sources))
        full = [x for x in sources if self.rank(x) == rank and self._lookup(x)]
        full.sort(key=lambda x: (math.prod(self.shape(x)), self.layout(x) is not None))
        layout = self.layout(full[-1]) if full else None
        return [self.spread(source, rank, layout) for source in sources], layout

    def spread(self, source: Value, rank: int, layout: Layout) -> Value:
        """Return `source` in a shape that broadcasts against `rank` axes in `layout`."""
        shape = self.shape(source)
        if len(shape) == rank or layout is None:
            return self.get(source, layout)
        if not shape:
            return self.get(source)
        x = self.reshape(self.get(source), (1,) * (rank - len(shape)) + shape)
        return self.transpose(x, layout)

    def along(self, vector: Value, axis: int, rank: int) -> Value:
        """Return `vector` in a shape that broadcasts along one of `rank` axes."""
        return self.reshape(vector, [-1] + [1] * (rank - 1 - axis))

    def compared_with(self, source: Value) -> tuple[Value | None, Layout]:
        """Prefer the int8 form of a uint8 value, since that is what the operators compute."""
        result, layout = self.counterpart(source)
        return result and self.signed.get(result, result), layout


TABLE: Table[FromOnnx] = Table()
