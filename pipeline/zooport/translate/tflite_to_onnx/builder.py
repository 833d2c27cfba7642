"""The builder that the translations of TFLite's operators are written on.

An operator reads its operands with `real` and hands its result to `put_real`, which add
DequantizeLinear and QuantizeLinear where needed. So one translation serves float and quantised
nets, and gives the QDQ groups that runtimes fuse. A quantised value's counterpart holds its
integers, those of int8 as uint8; `stored` and `put_stored` deal in the source's own type.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from zooport.stages.stage import StageContext
from zooport.translate import layouts
from zooport.translate.builder import FIX_SIZES
from zooport.translate.layouts import Layout
from zooport.translate.onnx_builder import Indices, OnnxBuilder, int64
from zooport.translate.qdq import Constant, Quantisation
from zooport.translate.table import Table
from zooport.translate.tflite_to_onnx.tensors import constant_of, has_rank, quantisation_of
from zooport_codecs.formats.tflite import CUSTOM
from zooport_codecs.graph import Array, Graph, Node, Shape, Tensor, Value, dtypes

# The bounds of the activations that only clip.
CLIPS = {
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}
# A complex value's counterpart has a last axis with its two parts. Only these can take it.
_TAKE_COMPLEX = ("RFFT2D", "COMPLEX_ABS", "REAL", "IMAG", "RESHAPE", "SQUEEZE", "EXPAND_DIMS")


@dataclass
class SharedState:
    """Holds what the builders of all the graphs of one net share."""

    subgraphs: Sequence[Graph] = ()
    open_subgraphs: list[int] = field(default_factory=list)  # those being translated
    inlined_nodes: int = 0
    constants: dict[Value, Constant | None] = field(default_factory=dict)
    quantisations: dict[Value, Quantisation | None] = field(default_factory=dict)
    handles: dict[Value, str] = field(default_factory=dict)  # to the names of resource variables
    fixed_variables: dict[str, Constant] = field(default_factory=dict)  # that no call assigns
    variable_layouts: dict[str, Layout] = field(default_factory=dict)
    # The input that takes each piece of state: a resource variable's name, or a variable tensor.
    state: dict[str | Value, Value] = field(default_factory=dict)


class FromTflite(OnnxBuilder):
    """Translates one TFLite subgraph into an ONNX graph."""

    def __init__(
        self, table: Table[Any], context: StageContext, name: str, parent: Self | None = None
    ) -> None:
        super().__init__(table, context, name, parent)
        self.shared: SharedState = parent.shared if parent else SharedState()
        # What each resource variable holds at this point of the graph.
        self.variables: dict[str, Value] = dict(parent.variables) if parent else {}
        self._real: dict[tuple[Value | Constant, Layout], Value] = {}

    def key(self, node: Node) -> str:
        return f"CUSTOM:{node.op}" if node.domain == CUSTOM else node.op

    def check(self, node: Node) -> None:
        for value in filter(None, [*node.inputs, *node.outputs]):
            if str(value.dtype).startswith("complex"):
                self.require(node.op in _TAKE_COMPLEX and value.const is None, "complex numbers")
            self.require(value.dtype != "variant", "tensor lists")

    def compared_with(self, source: Value) -> tuple[Value | None, Layout]:
        """Leave out variables, which change during a call, and complex numbers."""
        is_plain = not (source.extras.get("is_variable") or "complex" in str(source.dtype))
        if is_plain and source.const is None:
            return self.counterpart(source)
        return None, None

    # What is known of the source

    def outputs(self, node: Node, count: int | None = None) -> list[Value]:
        """Return the outputs of `node`, which must all be there and, if given, `count` in all."""
        values = [value for value in node.outputs if value]
        self.require(len(values) == (count or len(node.outputs)), "an output is missing")
        return values

    def shape(self, source: Value, rank: int | None = None) -> Shape:
        """Return the shape of `source`, which must have `rank` axes if that is given."""
        shape = source.shape or ()
        self.require(rank in (None, len(shape)), f"{source.name!r} does not have {rank} axes")
        return shape

    def rank(self, source: Value) -> int:
        return len(self.shape(source))

    def axis(self, axis: int, rank: int) -> int:
        """Return `axis` counted from the front. Files state no axes where the rank is unknown."""
        if rank == 0:
            return axis
        self.require(-rank <= axis < rank, f"there is no axis {axis} among {rank}")
        return axis % rank

    def new_axis(self, axis: int, source: Value) -> int:
        """Return the place of an axis that is inserted into `source`."""
        rank = self.rank(source)
        return self.axis(axis, rank + 1) if rank else axis

    def size(self, source: Value, axis: int) -> int:
        """Return a size that must be fixed."""
        self.require(self.rank(source), f"the shape of {source.name!r} is not stated")
        size = self.shape(source)[self.axis(axis, self.rank(source))]
        if not isinstance(size, int):
            self.decline(f"{source.name!r} has free sizes; {FIX_SIZES}")
        return size

    def sizes(self, source: Value, axes: Sequence[int] | None = None) -> Indices:
        """Return the sizes of some axes of `source`, or of all."""
        shape, layout = self.shape(source), self.layout(source)
        axes = range(len(shape)) if axes is None else axes
        self.require(shape or not axes, f"the shape of {source.name!r} is not stated")
        fixed = [size for axis in axes if isinstance(size := shape[axis], int)]
        if len(fixed) == len(axes):
            return int64(fixed)
        places = int64([layouts.position(layout, axis) for axis in axes])
        return self.op("Gather", self.op("Shape", self.get(source, layout)), places)

    def quantisation(self, source: Value) -> Quantisation | None:
        if source not in self.shared.quantisations:
            self.shared.quantisations[source] = quantisation_of(source)
        return self.shared.quantisations[source]

    def constant(self, source: Value) -> Constant | None:
        if source not in self.shared.constants:
            self.shared.constants[source] = constant_of(source)
        return self.shared.constants[source]

    def array(self, source: Value, role: str) -> Array:
        """Return a small operand that must be constant."""
        return self.known(self.constant(source), f"the {role} must be constant").tensor.numpy()

    def ints(self, source: Value, role: str) -> list[int]:
        return [int(number) for number in self.array(source, role).ravel()]

    def integer(self, source: Value, role: str) -> int:
        numbers = self.ints(source, role)
        self.require(len(numbers) == 1, f"the {role} must be one number")
        return numbers[0]

    def indices(self, source: Value) -> Indices:
        """Return an integer operand as int64."""
        if constant := self.constant(source):
            return int64(constant.tensor.numpy())
        value = self.get(source)
        return value if source.dtype == "int64" else self.cast(value, "int64")

    def real_type(self, source: Value) -> str:
        """Return the type in which `source` is computed."""
        return "float32" if self.quantisation(source) else str(source.dtype)

    def number(self, number: float, like: Value) -> Array:
        """Return a scalar of the type in which `like` is computed."""
        return np.asarray(number).astype(dtypes.to_numpy(self.real_type(like)))

    def custom_options(self, node: Node) -> bytes:
        options: Tensor = self.known(node.attrs.get("custom_options"), "its options are missing")
        return options.tobytes()

    # Reading operands

    def _is_made_unsigned(self, source: Value) -> bool:
        return source.dtype == "int8" and self.quantisation(source) is not None

    def get(self, source: Value, layout: Layout = None) -> Value:
        constant = self.constant(source)
        if constant is None:
            return super().get(source, layout)
        if self.quantisation(source):
            return self.const(constant.in_layout(layout).unsigned().tensor, source.name)
        return self.real(source, layout)

    def stored(self, source: Value, layout: Layout = None) -> Value:
        """Return the elements of `source` in its own type."""
        quantisation = self.quantisation(source)
        if quantisation is None:
            return self.get(source, layout)
        if constant := self.constant(source):
            return self.const(constant.in_layout(layout).tensor, source.name)
        quantisation = quantisation.transposed(layout)
        return self.requantize(self.get(source, layout), quantisation.unsigned, quantisation)

    def real(self, source: Value, layout: Layout = None) -> Value:
        """Return the numbers that `source` stands for."""
        layout, quantisation = layouts.normal(layout), self.quantisation(source)
        if constant := self.constant(source):
            if (constant, layout) not in self._real:
                moved = constant.in_layout(layout)
                held = moved.unsigned() if quantisation else moved
                self._real[constant, layout] = self.widen(held, source.name)
            return self._real[constant, layout]
        value = self.get(source, layout)
        if quantisation is None:
            return value
        if (value, layout) not in self._real:
            held_as = quantisation.unsigned.transposed(layout)
            self._real[value, layout] = self.dequantize(value, held_as)
        return self._real[value, layout]

    def as_made(self, source: Value) -> tuple[Value, Layout]:
        """Return the numbers of `source` in the layout that made it, and that layout."""
        layout = self.layout(source)
        return self.real(source, layout), layout

    def aligned(self, sources: Sequence[Value]) -> tuple[list[Value], Layout]:
        """Return operands that broadcast or are joined, in the layout that most of them have."""
        if not all(self.constant(source) or has_rank(source) for source in sources):
            return list(map(self.real, sources)), None
        rank = max(map(self.rank, sources))
        votes: dict[Layout, int] = {}
        for source in sources:
            if self.rank(source) == rank and not self.constant(source):
                weight = len(layouts.long_axes(self.shape(source)))
                votes[self.layout(source)] = votes.get(self.layout(source), 0) + weight
        # On a tie, the layout that a convolution left is likely to suit the next one.
        layout = max(votes, key=lambda layout: (votes[layout], layout is not None), default=None)
        return [self._broadcast(source, layout) for source in sources], layout

    def _broadcast(self, source: Value, layout: Layout) -> Value:
        shape = self.shape(source)
        if not layouts.long_axes(shape):
            return self.as_made(source)[0]
        if layout is None or len(shape) == len(layout) or self.constant(source):
            return self.real(source, layout)
        added = len(layout) - len(shape)
        value, have = self.as_made(source)
        for _ in range(added):
            have = layouts.with_axis(have, 0)
        value = self.op("Unsqueeze", value, int64(range(added)))
        if have != layout:
            value = self.permute(value, (1,) * added + shape, have, layout)
        return self.rounded(value, source)

    def rearrange(self, source: Value, value: Value, have: Layout, want: Layout) -> Value:
        quantisation = self.quantisation(source)
        if quantisation is None or quantisation.axis is not None:
            return super().rearrange(source, value, have, want)
        moved = super().rearrange(source, self.real(source, have), have, want)
        return self.quantize(moved, quantisation.unsigned)

    # Recording results

    def put_real(
        self, source: Value, result: Value, layout: Layout = None, like: Value | None = None
    ) -> None:
        """Record the numbers that `source` stands for.

        An operator that only moves elements copies the integers of its operand `like`, whatever
        scale its result states.
        """
        quantisation = self.quantisation(like or source)
        if quantisation is None:
            self.put_stored(source, result, layout)
        else:
            held_as = quantisation.unsigned if self._is_made_unsigned(source) else quantisation
            self.put(source, self.quantize(result, held_as.transposed(layout)), layout)

    def put_stored(self, source: Value, result: Value, layout: Layout = None) -> None:
        """Record the elements of `source`, which are in its own type."""
        if quantisation := self.quantisation(source):
            quantisation = quantisation.transposed(layout)
            result = self.requantize(result, quantisation, quantisation.unsigned)
        self.put(source, result, layout)

    def put_copy(self, source: Value, original: Value) -> None:
        """Record that `source` is the same as another value of the source."""
        layout = self.layout(original)
        if original in self.shared.handles:
            self.shared.handles[source] = self.shared.handles[original]
        elif constant := self.constant(original):
            self.shared.constants[source] = constant
        elif self._is_made_unsigned(source) == self._is_made_unsigned(original):
            self.put(source, self.op("Identity", self.get(original, layout)), layout)
        else:
            self.put_stored(source, self.stored(original, layout), layout)

    def put_activated(self, node: Node, result: Value, layout: Layout = None) -> None:
        """Record the result of `node`, after its fused activation."""
        self.put_real(node.output, self._activated(node, result), layout)

    def _activated(self, node: Node, result: Value) -> Value:
        name = node.attrs.get("fused_activation_function")
        if name is None:
            return result
        quantisation = self.quantisation(node.output)
        if quantisation and name in CLIPS and quantisation.saturates_within(*CLIPS[name]):
            return result
        # Rounding first changes nothing, and leaves a group that runtimes can fuse.
        return self.activation(name, self.rounded(result, node.output), node.output)

    def activation(self, name: str | None, value: Value, like: Value) -> Value:
        """Apply the activation `name` to `value`, which has the type of the source value `like`."""
        if name is None:
            return value
        if name == "TANH":
            return self.op("Tanh", value)
        if name == "RELU" and dtypes.is_float(self.real_type(like)):
            return self.op("Relu", value)
        low, high = self.known(CLIPS.get(name), f"the activation {name}")
        upper = [self.number(high, like)] if high < math.inf else []
        return self.op("Clip", value, self.number(low, like), *upper)

    def rounded(self, value: Value, like: Value) -> Value:
        """Return the nearest numbers that the source value `like` can hold."""
        if quantisation := self.quantisation(like):
            held_as = quantisation.unsigned
            return self.dequantize(self.quantize(value, held_as), held_as)
        return value


TABLE: Table[FromTflite] = Table()
