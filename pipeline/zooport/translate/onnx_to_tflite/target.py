"""Building TFLite operators. Every value has a type and fixed sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, TypeAlias, cast

import numpy as np

from zooport.translate import layouts
from zooport.translate.builder import Builder
from zooport.translate.onnx_to_tflite.operators import (
    BROADCASTING,
    CLIPS,
    COMPARISONS,
    MOVES,
    OPTIONS,
)
from zooport_codecs.graph import Array, Node, Tensor, Value, derived, dtypes

Dims: TypeAlias = tuple[int, ...]
Operand: TypeAlias = Value | Array | np.generic | float | None
Margins: TypeAlias = Sequence[tuple[int, int]]  # before and after each axis

LARGEST_FLOAT = float(np.finfo(np.float32).max)

_PORTABLE_RANK = 4  # every kernel takes this many axes
_MAX_RANK = 5  # of those that slice, pad and transpose


def dims(value: Value) -> Dims:
    """Return the shape of a TFLite value, which is always fixed."""
    return cast(Dims, value.shape)


def int32(numbers: Any) -> Array:
    return np.asarray(numbers, np.int32)


def replaced(shape: Sequence[int], axis: int, *new: int) -> Dims:
    """Return `shape` with the sizes `new` in the place of `axis`."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def narrow_weight(value: Value) -> Value | None:
    """Return the constant of which `value` is the DEQUANTIZE, if it is that."""
    node = value.producer
    source = node.input(0) if node is not None and node.op == "DEQUANTIZE" else None
    return source if source is not None and source.const is not None else None


def is_weight(value: Value) -> bool:
    return value.const is not None or narrow_weight(value) is not None


class TfliteBuilder(Builder):
    """Builds TFLite operators. It reshapes, transposes and slices constants lazily, without one."""

    def op(
        self,
        op: str,
        *inputs: Operand,
        shape: Sequence[int] | None = None,
        dtype: str | None = None,
        **attrs: Any,
    ) -> Value:
        """Add an operator. Its result is like its operands, unless `shape` or `dtype` are given.

        A Python number among the operands takes the type of the others.
        """
        data = inputs[1:] if op == "SELECT_V2" else inputs
        typed = next(x for x in data if not isinstance(x, int | float | None))
        own = str(typed.dtype)
        operands = [None if x is None else self.value(x, own) for x in inputs]
        given = [x for x in operands if x is not None]
        if op in BROADCASTING:
            shape = np.broadcast_shapes(*map(dims, given))
            if len(shape) > _PORTABLE_RANK:
                return self._with_fewer_axes(op, given, shape)
        dtype = dtype or ("bool" if op in COMPARISONS else own)
        result = Value(self.name_for(op), dtype, dims(given[0]) if shape is None else shape)
        if op in MOVES:
            result.quant = given[0].quant
        self.emit(op, operands, [result], attrs)
        return result

    def emit(
        self, op: str, inputs: Sequence[Value | None], outputs: list[Value], attrs: dict[str, Any]
    ) -> None:
        """Add an operator whose results the caller has made."""
        extras = {"options": OPTIONS[op]} if op in OPTIONS else {}
        self.add(Node(op, inputs, outputs, attrs, extras=extras))

    def value(self, operand: Operand | Tensor, dtype: str = "float32") -> Value:
        """Return `operand` as a value. A Python number gets the type `dtype`."""
        assert operand is not None
        if isinstance(operand, Value):
            return operand
        if isinstance(operand, int | float):
            return self.const(np.array(operand, dtype))
        return self.const(operand)

    def _with_fewer_axes(self, op: str, operands: list[Value], shape: Dims) -> Value:
        """Apply a broadcasting operator, with neighbouring axes that broadcast alike merged."""
        shapes = [(1,) * (len(shape) - len(dims(x))) + dims(x) for x in operands]
        runs = groupby(layouts.long_axes(shape), lambda axis: [s[axis] == 1 for s in shapes])
        groups = [list(axes) for _, axes in runs]
        merged = [[math.prod(s[axis] for axis in axes) for axes in groups] for s in shapes]
        operands = list(map(self.reshape, operands, merged))
        if len(groups) > _PORTABLE_RANK:
            full = np.broadcast_shapes(*merged)
            operands = [self.reshape(self.broadcast(x, full), [-1]) for x in operands]
        return self.reshape(self.op(op, *operands), shape)

    def cast(self, x: Value, dtype: str) -> Value:
        return x if x.dtype == dtype else self.op("CAST", x, dtype=dtype)

    def dequantize(self, x: Value) -> Value:
        return self.op("DEQUANTIZE", x, dtype="float32")

    def zeros(self, shape: Sequence[int], dtype: str | None = "float32") -> Value:
        return self.broadcast(self.value(0, str(dtype)), shape)

    def _moved(self, weight: Value, tensor: Tensor, axis: int | None) -> Value:
        """Return `weight` with the elements `tensor`, in which its scales vary along `axis`."""
        stored = narrow_weight(weight) or weight
        moved = self.const(tensor, stored.name)
        moved.quant = stored.quant if axis is None else {**(stored.quant or {}), "axis": axis}
        return moved if stored is weight else self.dequantize(moved)

    @staticmethod
    def _stored(x: Value) -> tuple[Tensor | None, int | None]:
        """Return the elements of a weight, and the axis along which its scales vary."""
        stored = narrow_weight(x) or x
        return stored.const, (stored.quant or {}).get("axis")

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        old, rest = dims(x), math.prod(size for size in shape if size != -1)
        new = tuple(math.prod(old) // max(rest, 1) if size == -1 else size for size in shape)
        self.require(math.prod(new) == math.prod(old), "its sizes do not fit together")
        if new == old:
            return x
        tensor, axis = self._stored(x)
        if tensor is not None and axis is None:
            return self._moved(x, derived.reshaped(tensor, new), None)
        if tensor is not None and axis is not None:
            for place, size in enumerate(new):
                if size == old[axis] and math.prod(new[:place]) == math.prod(old[:axis]):
                    return self._moved(x, derived.reshaped(tensor, new), place)
        return self.copy(x, new)

    def copy(self, x: Value, shape: Sequence[int] | None = None) -> Value:
        """Return the elements of `x` in a tensor of their own."""
        shape = dims(x) if shape is None else shape
        return self.op("RESHAPE", x, int32(shape), shape=shape)

    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        old, axes = dims(value), list(axes)
        new = [old[axis] for axis in axes]
        moving = layouts.long_axes(old, tuple(axes))
        if moving == sorted(moving):
            return self.reshape(value, new)
        tensor, axis = self._stored(value)
        if tensor is not None:
            place = None if axis is None else axes.index(axis)
            return self._moved(value, derived.transposed(tensor, axes), place)
        if len(axes) <= _MAX_RANK:
            return self.op("TRANSPOSE", value, int32(axes), shape=new)
        # Bring one axis at a time to its place, which takes four axes at most.
        now = sorted(moving)
        for place, wanted in enumerate(moving):
            at, sizes = now.index(wanted), [old[axis] for axis in now]
            parts = [math.prod(sizes[:place]), math.prod(sizes[place:at]), sizes[at], -1]
            if at != place:
                value = self.transpose(self.reshape(value, parts), [0, 2, 1, 3])
                now.insert(place, now.pop(at))
        return self.reshape(value, new)

    def broadcast(self, x: Value, shape: Sequence[int]) -> Value:
        if math.prod(shape) == math.prod(dims(x)):
            return self.reshape(x, shape)
        return self.op("BROADCAST_TO", x, int32(shape), shape=shape)

    def around(self, x: Value, axis: int) -> Value:
        """Return `x` with three axes: those before `axis`, itself, and those after it."""
        shape = dims(x)
        return self.reshape(x, [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])])

    def slice(self, x: Value, cuts: dict[int, range]) -> Value:
        """Take the positions `cuts` from some axes of `x`."""
        old = dims(x)
        ranges = [cuts.get(axis, range(size)) for axis, size in enumerate(old)]
        cuts = {axis: cut for axis, cut in cuts.items() if cut != range(old[axis])}
        if not cuts:
            return x
        new = list(map(len, ranges))
        tensor, axis = self._stored(x)
        if tensor is not None and axis not in cuts:
            part = derived.deferred(tensor.dtype, new, lambda: tensor.numpy()[np.ix_(*ranges)])
            return self._moved(x, part, axis)
        if len(old) > _MAX_RANK:
            for axis, cut in cuts.items():
                shape = replaced(dims(x), axis, len(cut))
                x = self.reshape(self.slice(self.around(x, axis), {1: cut}), shape)
            return x
        starts = int32([cut.start for cut in ranges])
        steps = [cut.step if len(cut) > 1 else 1 for cut in ranges]
        if set(steps) == {1}:
            return self.op("SLICE", x, starts, int32(new), shape=new)
        ends = [cut[-1] + (1 if step > 0 else -1) for cut, step in zip(ranges, steps, strict=True)]
        mask = sum(1 << axis for axis, end in enumerate(ends) if end < 0)
        bounds = starts, int32(ends), int32(steps)
        return self.op("STRIDED_SLICE", x, *bounds, shape=new, end_mask=mask)

    def reverse(self, x: Value, axis: int) -> Value:
        return self.slice(x, {axis: range(dims(x)[axis])[::-1]})

    def split(self, x: Value, axis: int, count: int) -> list[Value]:
        size = dims(x)[axis] // count
        return [self.slice(x, {axis: range(n * size, (n + 1) * size)}) for n in range(count)]

    def take(self, x: Value, indices: Operand, axis: int) -> Value:
        """Gather along `axis`, at indices that are not negative."""
        indices = self.value(indices, "int32")
        shape = replaced(dims(x), axis, *dims(indices))
        if not dims(indices):  # delegates take no scalars
            return self.reshape(self.take(x, self.reshape(indices, [1]), axis), shape)
        return self.op("GATHER", x, indices, shape=shape, axis=axis)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [part for part in parts if dims(part)[axis]] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        self.require(all(x.quant == parts[0].quant for x in parts), "it mixes integer scales")
        shape = replaced(dims(parts[0]), axis, sum(dims(part)[axis] for part in parts))
        result = self.op("CONCATENATION", *parts, shape=shape, axis=axis)
        result.quant = parts[0].quant
        return result

    def pad(self, x: Value, margins: Margins, fill: Operand = None) -> Value:
        """Add margins of `fill`, or of zeros. A negative margin crops."""
        crops = {}
        for axis, ((before, after), size) in enumerate(zip(margins, dims(x), strict=True)):
            crops[axis] = range(max(-before, 0), size - max(-after, 0))
        x = self.slice(x, crops)
        added = int32(margins).reshape(-1, 2).clip(0)
        if not added.any():
            return x
        shape = (added.sum(1) + dims(x)).tolist()
        if len(shape) > _MAX_RANK:
            for axis, margin in enumerate(added.tolist()):
                padded = self.pad(self.around(x, axis), [(0, 0), margin, (0, 0)], fill)
                x = self.reshape(padded, replaced(dims(x), axis, shape[axis]))
            return x
        if x.dtype == "bool" or x.quant:  # PAD would add the zero point
            wide = self.pad(self.cast(x, "int32"), added.tolist(), self._as_int32(fill))
            return self.cast(wide, str(x.dtype))
        if fill is None:
            return self.op("PAD", x, added, shape=shape)
        return self.op("PADV2", x, added, fill, shape=shape)

    def _as_int32(self, x: Operand) -> Value | None:
        return None if x is None else self.cast(self.value(x), "int32")

    def reduce(self, op: str, x: Value, axes: Sequence[int], keep: bool = True) -> Value:
        if not axes:
            return x
        if keep:
            shape = [1 if axis in axes else size for axis, size in enumerate(dims(x))]
        else:
            shape = [size for axis, size in enumerate(dims(x)) if axis not in axes]
        return self.op(op, x, int32(sorted(axes)), shape=shape, keep_dims=keep)

    def clip(self, x: Value, low: float, high: float) -> Value:
        for op, bounds in CLIPS.items():
            if bounds == (low, high) and dtypes.is_float(x.dtype):
                return self.op(op, x)
        if low > -math.inf:
            x = self.op("MAXIMUM", x, low)
        return self.op("MINIMUM", x, high) if high < math.inf else x

    def scaled(self, x: Value, factor: float) -> Value:
        return x if factor == 1 else self.op("MUL", x, factor)
