"""Evaluating nodes whose inputs are constant. Large results are computed when they are read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zooport.dialects.onnx.shapes import layout
from zooport.dialects.onnx.shapes.facts import MAX_ITEMS, Call, Facts, Unknown
from zooport.dialects.onnx.shapes.kernels import COMPUTES, ELEMENTWISE, MOVES, RESHAPES, Dims
from zooport_codecs.graph import Array, ArrayTensor, Tensor, derived, dtypes

SMALL_ELEMENTS = 1 << 16  # up to this many, read and written, are computed at once
MAX_WHOLE_ELEMENTS = 1 << 22  # the limit for operators that cannot work in slabs
MAX_HELD_BYTES = 128 << 20  # of all results, other than tiny ones, that are computed at once
MAX_LAZY_STEPS = 16  # the operators that reading one large result may run
MAX_WIDENED_ELEMENTS = 16  # a longer tensor behind a Cast from a narrow type is a quantised weight

FOLDABLE = frozenset({*RESHAPES, *MOVES, *COMPUTES, *ELEMENTWISE})


class ConstantFolder:
    """An evaluator of constant nodes that limits the memory and work spent on one net."""

    def __init__(self) -> None:
        self._steps: dict[Tensor, int] = {}
        self._held_bytes = 0

    def fold(self, c: Call, results: Sequence[Facts]) -> list[Tensor]:
        """Return the tensors for `results`, or raise one of NOT_INFERRED."""
        op, dtype = c.node.op, results[0].dtype or ""
        if op in RESHAPES:
            tensor = derived.reshaped(c.const(0), _dims(results[0]))
            _require(dtype != dtypes.STRING)
            if c.const(0) in self._steps:
                self._steps[tensor] = self._steps[c.const(0)]
            return [tensor]
        count = 1 if op in MOVES and op != "Concat" else len(c.inputs)
        operands = [c.const(index) if c.has(index) else None for index in range(count)]
        data = [tensor for tensor in operands if tensor is not None]
        _check_types(op, dtype, data)
        shapes: list[Dims] = [()] if op == "NonZero" else [_dims(facts) for facts in results]
        elements = sum(tensor.size for tensor in data) + sum(map(math.prod, shapes))
        if elements > SMALL_ELEMENTS and (lazy := _lazily(c, dtype, shapes, data)):
            steps = 1 + sum(self._steps.get(tensor, 0) for tensor in data)
            _require(steps <= MAX_LAZY_STEPS)
            self._steps.update(dict.fromkeys(lazy, steps))
            return lazy
        if elements > MAX_ITEMS:
            held = (
                self._held_bytes
                + sum(map(math.prod, shapes)) * dtypes.lookup(dtype).carrier.itemsize
            )
            _require(elements <= MAX_WHOLE_ELEMENTS and held <= MAX_HELD_BYTES)
            self._held_bytes = held
        arrays = _compute(c, dtype, shapes[0], operands)
        _require(op == "NonZero" or [array.shape for array in arrays] == shapes)
        return [ArrayTensor(array, dtype) for array in arrays]


def _require(condition: object) -> None:
    if not condition:
        raise Unknown


def _dims(facts: Facts) -> Dims:
    if (shape := facts.static_shape) is None:
        raise Unknown
    return shape


def _check_types(op: str, dtype: str, data: Sequence[Tensor]) -> None:
    if op in MOVES:
        _require(dtype != dtypes.STRING and all(tensor.dtype == dtype for tensor in data))
        return
    _require(dtype in dtypes.NATIVE and all(tensor.dtype in dtypes.NATIVE for tensor in data))
    if op == "BitwiseAnd" and data[0].size > MAX_WIDENED_ELEMENTS:
        _require(dtype != "uint8")  # this unpacks a 4-bit weight
    if op == "Cast" and data[0].size > MAX_WIDENED_ELEMENTS and dtypes.is_float(dtype):
        source, bits = data[0].dtype, dtypes.lookup(data[0].dtype).bits
        _require(source == "bool" or bits >= min(32, dtypes.lookup(dtype).bits))


def _compute(c: Call, dtype: str, shape: Dims, operands: Sequence[Tensor | None]) -> list[Array]:
    op, carrier = c.node.op, dtypes.lookup(dtype).carrier
    result: Any
    if op in MOVES:  # as carriers, which keeps every bit of every type
        arrays = (x.read(0, x.size).reshape(x.shape) for x in operands if x)
        result = MOVES[op](c, shape, *arrays)
        return [np.array(part, carrier) for part in (result if op == "Split" else [result])]
    values = [tensor and tensor.numpy() for tensor in operands]
    with np.errstate(all="ignore"):
        result = (
            ELEMENTWISE[op](c, *values) if op in ELEMENTWISE else COMPUTES[op](c, shape, *values)
        )
        return [np.asarray(result).astype(carrier, copy=False)]


def _lazily(c: Call, dtype: str, shapes: list[Dims], data: list[Tensor]) -> list[Tensor]:
    """Return lazy results if computing them later cannot fail, or else an empty list."""
    op = c.node.op
    if op == "Transpose":
        return [derived.transposed(data[0], layout.permutation(c))]
    if op == "Concat":
        _require(len({layout.replaced(tensor.shape, c.axis()) for tensor in data}) == 1)
        return [derived.concatenated([tensor for tensor in data if tensor.size] or data, c.axis())]
    if op in ELEMENTWISE and all(dtypes.is_float(name) for name in (dtype, data[0].dtype)):
        _require(len(data) == len(c.inputs))
        _compute(c, dtype, (), [ArrayTensor(np.ones((), tensor.dtype)) for tensor in data])
        return [derived.elementwise(lambda *rows: ELEMENTWISE[op](c, *rows), dtype, *data)]
    if op == "Slice" and data[0].size <= MAX_WHOLE_ELEMENTS:
        for cut in layout.cuts(c):
            layout.indices(cut, data[0].shape[cut.axis])
        return [derived.deferred(dtype, shapes[0], lambda: _compute(c, dtype, shapes[0], data)[0])]
    return []
