"""The base of the builders that translate into ONNX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.rewrite.editor import Operand
from zooport.translate import layouts
from zooport.translate.builder import Builder
from zooport.translate.layouts import Layout
from zooport.translate.ports import next_state_name
from zooport.translate.qdq import Constant, Quantisation
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Array, Net, Shape, Tensor, Value
from zooport_codecs.graph.names import make_names_unique

OPSET = 20
WIDE_QDQ_OPSET = 21  # for int16, int4 and blocks; ONNX Runtime mishandles some int8 graphs in it
IR_VERSION = 10

# Integers such as sizes, pads and bounds: an int64 array where they are known, or else a value.
Indices: TypeAlias = Array | Value

END = np.iinfo(np.int64).max  # Slice runs to the end of an axis with this, and backwards with -END

# NonMaxSuppression keeps a box whose overlap equals the threshold, and other runtimes suppress it.
JUST_BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))
OTHER_GENERATOR = "random numbers keep their distribution, but come from another generator"

_WITHOUT_WHERE = ("bool", "int8", "int16", "uint16")  # in ONNX Runtime
_WIDE_QDQ_TYPES = ("int16", "uint16", "int4", "uint4")
_QDQ_TYPES = ("int8", "uint8", *_WIDE_QDQ_TYPES)
_ON_INDICES: dict[str, Callable[[Array, Array], Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.floor_divide,  # as Div does for sizes, which are never negative
    "Mod": np.mod,
    "Max": np.maximum,
    "Min": np.minimum,
}


def int64(numbers: int | Sequence[int] | Array) -> Array:
    return np.asarray(numbers, np.int64)


def reshape_target(shape: Shape) -> list[int] | None:
    """Return the operand of a Reshape that gives `shape`, unless too many sizes are free."""
    target = [size if isinstance(size, int) else -1 for size in shape]
    return target if target.count(-1) <= 1 and 0 not in target else None


class OnnxBuilder(Builder):
    """Builds ONNX nodes, arithmetic on sizes, QDQ pairs and the interface."""

    opset = OPSET

    def op(self, op: str, *inputs: Operand, **attrs: Any) -> Value:
        """Add a node of the standard domain, and return its result."""
        return self.node(op, *inputs, attrs=attrs)

    def cast(self, value: Value, dtype: str | None) -> Value:
        self.require(dtype in CODES, f"ONNX has no type {dtype}")
        return self.op("Cast", value, to=CODES[str(dtype)])

    def reshape(self, value: Value, sizes: Sequence[int] | Indices) -> Value:
        """Reshape as NumPy does, where 0 is a size like any other."""
        if isinstance(sizes, Value):
            return self.op("Reshape", value, sizes, allowzero=1)
        attrs = {"allowzero": 1} if 0 in sizes else {}
        return self.op("Reshape", value, int64(sizes), **attrs)

    def slice(self, value: Value, axis: int, start: int, stop: int, step: int = 1) -> Value:
        return self.op("Slice", value, *(int64([n]) for n in (start, stop, axis, step)))

    def pad(
        self,
        value: Value,
        rank: int,
        axes: Sequence[int],
        pads: Indices,
        filler: Value | None = None,
        **attrs: Any,
    ) -> Value:
        """Pad some axes. Pad's own `axes` would do, but ONNX Runtime's optimiser overlooks it."""
        places = [2 * len(axes)] * (2 * rank)  # of the zero that follows `pads`
        for index, axis in enumerate(axes):
            places[axis], places[rank + axis] = index, len(axes) + index
        all_pads = self.take(self.join(pads, [0]), places)
        return self.op("Pad", value, all_pads, *filter(None, [filler]), **attrs)

    def pad_symmetric(self, value: Value, axis: int, before: int, after: int) -> Value:
        """Pad one axis with a mirror image that repeats the edge, which no mode of Pad does."""
        parts = [value]
        if before:
            parts.insert(0, self.slice(value, axis, before - 1, -END, -1))
        if after:
            parts.append(self.slice(value, axis, -1, -1 - after, -1))
        return self.op("Concat", *parts, axis=axis) if before or after else value

    def where(self, condition: Value, yes: Value, no: Value, dtype: str) -> Value:
        """Choose between two values of `dtype`, in int32 if the runtime needs that."""
        if dtype not in _WITHOUT_WHERE:
            return self.op("Where", condition, yes, no)
        chosen = self.op("Where", condition, self.cast(yes, "int32"), self.cast(no, "int32"))
        return self.cast(chosen, dtype)

    def floor_divide(self, x: Value, y: Value) -> Value:
        """Divide integers and round down, where Div rounds towards zero."""
        return self.op("Div", self.op("Sub", x, self.op("Mod", x, y)), y)

    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        return self.op("Transpose", value, perm=list(axes))

    def permute(self, value: Value, shape: Shape | None, have: Layout, want: Layout) -> Value:
        """Change the layout of a value of the source's `shape`, by a Reshape if nothing moves."""
        if shape and layouts.long_axes(shape, have) == layouts.long_axes(shape, want):
            wanted = tuple(shape[axis] for axis in layouts.order(want, len(shape)))
            if target := reshape_target(wanted):
                return self.reshape(value, target)
        return self.transpose(value, layouts.between(have, want))

    def rearrange(self, source: Value, value: Value, have: Layout, want: Layout) -> Value:
        return self.permute(value, source.shape, have, want)

    # Arithmetic on indices, which adds nodes only for what is not known yet.

    def compute(self, op: str, left: Indices, right: Indices | int | Sequence[int]) -> Indices:
        """Apply the ONNX operator `op`, at once if both operands are known."""
        right = right if isinstance(right, Value) else int64(right)
        if isinstance(left, Value) or isinstance(right, Value):
            return self.op(op, left, right)
        return _ON_INDICES[op](left, right)

    def take(self, indices: Indices, places: int | Sequence[int]) -> Indices:
        """Return the elements at `places` of `indices`, which count as flat."""
        if isinstance(indices, Value):
            return self.op("Gather", self.reshape(indices, [-1]), int64(places))
        return int64(indices.ravel()[int64(places)])

    def join(self, *parts: Indices | Sequence[int]) -> Indices:
        """Concatenate vectors."""
        vectors = [part if isinstance(part, Value) else int64(part) for part in parts]
        known = [vector for vector in vectors if not isinstance(vector, Value)]
        if len(known) == len(vectors):
            return np.concatenate(known)
        return self.op("Concat", *(v for v in vectors if isinstance(v, Value) or v.size), axis=0)

    def split_sizes(self, lengths: Indices, total: Indices) -> Indices:
        """Return `lengths` with the rest of `total` in the place of -1."""
        if isinstance(lengths, Value):
            given: Indices = self.op("ReduceSum", lengths)
        else:
            given = int64(lengths.sum())
        is_rest = self.compute("Mul", self.compute("Min", lengths, 0), -1)
        missing = self.compute("Sub", total, given)
        return self.compute("Add", lengths, self.compute("Mul", is_rest, missing))

    # QDQ

    def dequantize(self, value: Value, quantisation: Quantisation) -> Value:
        """Return the float32 numbers that the integers in `value` stand for."""
        self._need_opset_for(quantisation)
        is_bias = quantisation.dtype == "int32" and quantisation.is_symmetric
        if is_bias or quantisation.dtype in _QDQ_TYPES:
            operands = self._operands(quantisation)
            return self.op("DequantizeLinear", value, *operands, **quantisation.attributes)
        scale, zero_point = self._numbers(quantisation)
        return self.op("Mul", self.op("Sub", self.cast(value, "float32"), zero_point), scale)

    def quantize(self, value: Value, quantisation: Quantisation) -> Value:
        """Return the integers that are nearest to the float32 numbers in `value`."""
        self._need_opset_for(quantisation)
        if quantisation.dtype in _QDQ_TYPES:
            operands = self._operands(quantisation)
            return self.op("QuantizeLinear", value, *operands, **quantisation.attributes)
        scale, zero_point = self._numbers(quantisation)
        steps = self.op("Add", self.op("Round", self.op("Div", value, scale)), zero_point)
        limits = np.iinfo(quantisation.dtype)
        highest = np.nextafter(np.float32(limits.max), np.float32(0))  # the limit itself rounds up
        clipped = self.op("Clip", steps, np.float32(limits.min), highest)
        return self.cast(clipped, quantisation.dtype)

    def requantize(self, value: Value, have: Quantisation, want: Quantisation) -> Value:
        return value if have is want else self.quantize(self.dequantize(value, have), want)

    def widen(self, constant: Constant, name: str) -> Value:
        """Add a constant as it is stored, and return the numbers that it stands for."""
        value = self.const(constant.tensor, name)
        if constant.quantisation:
            return self.dequantize(value, constant.quantisation)
        if constant.tensor.dtype != constant.dtype:
            return self.cast(value, constant.dtype)
        return value

    def _need_opset_for(self, quantisation: Quantisation) -> None:
        if quantisation.dtype in _WIDE_QDQ_TYPES or quantisation.block_size:
            self.need_opset(WIDE_QDQ_OPSET)

    def _operands(self, quantisation: Quantisation) -> list[Value]:
        if quantisation not in self._qdq_operands:
            operands = [self.const(quantisation.scale, self.name_for("scale"))]
            if quantisation.zero_point is not None:
                operands.append(self.const(quantisation.zero_point, self.name_for("zero_point")))
            self._qdq_operands[quantisation] = operands
        return self._qdq_operands[quantisation]

    @cached_property
    def _qdq_operands(self) -> dict[Quantisation, list[Value]]:
        return {}

    def _numbers(self, quantisation: Quantisation) -> tuple[Tensor, Array]:
        """Return the scale and zero point of a type that ONNX cannot quantise, for arithmetic."""
        self.require(not quantisation.axis, f"{quantisation.dtype} has a scale for each channel")
        return quantisation.scale, quantisation.zeros.astype(np.float32)

    # The interface

    def need_opset(self, version: int) -> None:
        self.opset = max(self.opset, version)
        if self.parent:
            self.parent.need_opset(version)

    def add_input(self, name: str, dtype: str | None, shape: Shape | None = None) -> Value:
        value = Value(name, dtype, shape)
        self.graph.inputs = [*self.graph.inputs, value]
        return value

    def add_state_input(self, name: str, initial: Tensor) -> Value:
        """Add an input that is `initial` unless the caller gives another."""
        value = self.add_input(name, initial.dtype, initial.shape)
        value.const = initial
        return self.declare(value)

    def add_output(self, result: Value, like: Value) -> None:
        """Make `result` the next output, with the name, type and shape of `like`."""
        output = self.op("Identity", result)
        output.name, output.dtype, output.shape = like.name, like.dtype, like.shape
        self.graph.outputs = [*self.graph.outputs, output]

    def add_state_output(self, state_input: Value, final: Value) -> None:
        """Add the output that `state_input` takes in the next call."""
        like = Value(next_state_name(state_input.name), state_input.dtype, state_input.shape)
        self.add_output(final, like)
        self._state_ports.append((state_input, self.graph.outputs[-1]))

    @cached_property
    def _state_ports(self) -> list[tuple[Value, Value]]:
        return []

    def finish(self) -> Net:
        """Return the net, or raise the error that lists its obstacles."""
        for port in (*self.graph.inputs, *self.graph.outputs):
            if port.dtype not in CODES or port.dtype.startswith("complex"):
                self.obstacles.add("the interface", f"{port.name!r} is of type {port.dtype}")
        self.obstacles.raise_if_any("ONNX")
        make_names_unique(self.graph)
        if self._state_ports:  # an input that has just been numbered needs its output to follow
            for taken, given in self._state_ports:
                given.name = next_state_name(taken.name)
            make_names_unique(self.graph)
        state = [(taken.name, given.name) for taken, given in self._state_ports]
        self.context.journal.correspondence.state = state
        extras = {
            "ir_version": IR_VERSION,
            "producer_name": "zooport",
            "opset_import": [{"domain": "", "version": self.opset}],
        }
        net = Net("onnx", self.graph, extras=extras)
        _name_output_sizes(net)
        return net


def _name_output_sizes(net: Net) -> None:
    """Give each free size of an output the name of the input's size that it provably equals.

    An output without a shape gets the one that is inferred, since ONNX requires one.
    """
    unnamed = [
        output for output in net.graph.outputs if output.shape is None or None in output.shape
    ]
    if not unnamed:
        return
    onnx = OnnxDialect(net)
    names = {}
    for port in net.graph.inputs:
        for stated, size in zip(port.shape or (), onnx.shape(port) or (), strict=False):
            if isinstance(stated, str):
                names[size] = stated
    for output in unnamed:
        sizes = onnx.shape(output) or ()
        shape = output.shape or [size if isinstance(size, int) else None for size in sizes]
        if len(sizes) == len(shape):
            pairs = zip(shape, sizes, strict=True)
            output.shape = tuple(names.get(size) if old is None else old for old, size in pairs)
