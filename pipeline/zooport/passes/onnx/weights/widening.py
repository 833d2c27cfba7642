"""Building the nodes that widen a narrow weight, or only the rows of it that a Gather picks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zooport.passes.onnx.weights.rounding import BLOCK, Rounded
from zooport.rewrite.editor import Editor
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Array, ArrayTensor, Graph, Tensor, Value, derived

_NIBBLE_ZERO = 8  # a nibble holds its int4 value plus this


class NarrowWeight(NamedTuple):
    """A weight of the shape `shape`, as it is stored. Its rows are those of `data`.

    ONNX cannot gather int4, so that type is stored as uint8[rows, blocks, BLOCK / 2], with the
    first half of each block in the low nibbles.
    """

    shape: tuple[int, ...]
    data: Tensor
    scale: Tensor | None = None  # broadcasts against `data`

    @classmethod
    def of(cls, rounded: Rounded, shape: tuple[int, ...], channel: int = 0) -> NarrowWeight:
        """Lay out the rounded form of what `as_matrix` gives for this shape and `channel`."""
        data = derived.reshaped(rounded.data, shape)
        if rounded.scale is None:
            return cls(shape, data)
        if data.dtype == "int4":
            return cls.packed(rounded.data, rounded.scale, shape)
        scale_shape = shape[-1:]
        if axes_after := len(shape) - 1 - channel:
            scale_shape = (*shape[: channel + 1], *[1] * axes_after)
        return cls(shape, data, derived.reshaped(rounded.scale, scale_shape))

    @classmethod
    def packed(cls, matrix: Tensor, scale: Tensor, shape: tuple[int, ...]) -> NarrowWeight:
        """Lay out an int4 matrix that has a scale for each block of each row."""
        return cls(shape, _packed(matrix), derived.reshaped(scale, (*scale.shape, 1)))

    def in_memory(self) -> NarrowWeight:
        """Return a copy with its tensors computed, for a weight that is written many times."""
        scale = self.scale and ArrayTensor(self.scale.numpy())
        return NarrowWeight(self.shape, ArrayTensor(self.data.numpy()), scale)

    @property
    def is_packed(self) -> bool:
        return self.data.dtype == "uint8"


def _packed(matrix: Tensor) -> Tensor:
    """Return the int4 `matrix` as bytes, in the layout that `NarrowWeight` describes."""
    height, width = matrix.shape
    blocks = math.ceil(width / BLOCK)

    def compute(first: int, last: int) -> Array:
        nibbles = (derived.rows(matrix, first, last).astype(np.int8) + _NIBBLE_ZERO).view(np.uint8)
        nibbles = np.pad(nibbles, [(0, 0), (0, -width % BLOCK)], constant_values=_NIBBLE_ZERO)
        halves = nibbles.reshape(last - first, blocks, 2, BLOCK // 2)
        return np.asarray(halves[:, :, 0] | halves[:, :, 1] << 4)

    return derived.by_rows("uint8", (height, blocks, BLOCK // 2), compute, multiple=BLOCK)


class WeightEditor(Editor):
    """An editor that declares each tensor once, however many nodes read it."""

    def __init__(self, graph: Graph, stem: str = "") -> None:
        super().__init__(graph, stem)
        self.constants: dict[Tensor, Value] = {}

    def const(self, data: Tensor | Array | np.generic, name: str = "", role: str = "") -> Value:
        if not isinstance(data, Tensor):
            return super().const(data, name, role or "const")
        if data not in self.constants:
            self.constants[data] = super().const(data, name, role or data.dtype)
        return self.constants[data]

    def cast(self, value: Value, source: str, target: str) -> Value:
        """Return `value`, which has the type `source`, in the type `target`."""
        return value if source == target else self.node("Cast", value, attrs={"to": CODES[target]})

    def widen(self, narrow: NarrowWeight, dtype: str, indices: Value | None = None) -> Value:
        """Return the weight as `dtype`, or only its rows at `indices`.

        Runtimes compute the whole weight once, as they load the model. They would run a
        DequantizeLinear on every call.
        """

        def picked(tensor: Tensor, role: str) -> Value:
            whole = self.const(tensor, role=role)
            return whole if indices is None else self.node("Gather", whole, indices)

        data = picked(narrow.data, narrow.data.dtype)
        if narrow.scale is None:
            return self.cast(data, narrow.data.dtype, dtype)
        scale = self.cast(picked(narrow.scale, "scale"), narrow.scale.dtype, "float32")
        if narrow.is_packed:
            blocks = self.node("Mul", self._unpacked(data), scale)
            wide = self._from_blocks(blocks, narrow.shape, indices)
        else:
            wide = self.node("Mul", self.cast(data, "int8", "float32"), scale)
        return self.cast(wide, "float32", dtype)

    def _unpacked(self, data: Value) -> Value:
        """Return the int4 numbers in the bytes `data`, as float32."""
        low = self.node("BitwiseAnd", data, np.uint8(0x0F))
        high = self.node("BitShift", data, np.uint8(4), attrs={"direction": "RIGHT"})
        nibbles = self.node("Concat", low, high, attrs={"axis": -1})
        return self.node("Sub", self.cast(nibbles, "uint8", "float32"), np.float32(_NIBBLE_ZERO))

    def _from_blocks(self, blocks: Value, shape: tuple[int, ...], indices: Value | None) -> Value:
        """Return `blocks` without their padding, as rows of a weight of this shape."""

        def reshaped(rows: Value, row_shape: Sequence[int]) -> Value:
            if indices is None:
                return self.node("Reshape", rows, np.array([shape[0], *row_shape], np.int64))
            parts = self.node("Shape", indices), np.array(row_shape, np.int64)
            return self.node("Reshape", rows, self.node("Concat", *parts, attrs={"axis": 0}))

        width = math.prod(shape[1:])
        if padding := -width % BLOCK:
            starts, ends, axes = np.array([[0], [width], [-1]], np.int64)
            blocks = self.node("Slice", reshaped(blocks, [width + padding]), starts, ends, axes)
        return reshaped(blocks, shape[1:])


def redefine(value: Value, result: Value) -> None:
    """Make the producer of `result` produce `value` instead, which keeps its name and readers."""
    graph, producer = value.graph, result.producer
    assert graph is not None and producer is not None
    if value.producer is not None:
        graph.remove(value.producer)
    if value.is_input:  # as every weight is before IR version 4
        graph.inputs = [other for other in graph.inputs if other is not value]
    graph.undeclare(value)
    value.const = None
    value.extras.pop("unlisted", None)
    value.extras.pop("initializer", None)
    producer.set_output(producer.outputs.index(result), value)
