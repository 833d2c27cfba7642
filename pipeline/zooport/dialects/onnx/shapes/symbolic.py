"""The elements of small integer and boolean tensors, as expressions in unknown sizes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from zooport.dialects.onnx.shapes import layout, sizes
from zooport.dialects.onnx.shapes.facts import Call, Facts, unknown_item
from zooport.dialects.onnx.shapes.kernels import MOVES, RESHAPES
from zooport.dialects.onnx.shapes.operators import reduced_axes
from zooport.dialects.onnx.shapes.sizes import Size, Sizes, high, low


def _at_most(a: Size, b: Size) -> Size:
    if sizes.at_most(a, b):
        return 1
    return 0 if sizes.at_most(b + 1, a) else sizes.opaque("at_most", (a, b), 0, 1)


def _equal(a: Size, b: Size) -> Size:
    if a == b:
        return 1
    if sizes.at_most(a + 1, b) or sizes.at_most(b + 1, a):
        return 0
    return sizes.opaque("equal", frozenset((a, b)), 0, 1)


def _divide(a: Size, b: Size) -> Size:
    """Return a / b, rounded towards zero."""
    if (exact := sizes.divide_exactly(a, b)) is not None:
        return exact
    if low(a) >= 0 and low(b) >= 0:
        return sizes.floor_divide(a, b)
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return sizes.opaque("divide", (a, b), -math.inf, math.inf)


def _modulo(a: Size, b: Size) -> Size:
    if low(a) < 0 or low(b) < 0:  # where the sign depends on an attribute
        return unknown_item("int64")
    if isinstance(a, int) and isinstance(b, int):
        return a % b
    divides = sizes.divide_exactly(a, b) is not None
    return 0 if divides else sizes.opaque("modulo", (a, b), 0, high(b) - 1)


def _where(condition: Size, a: Size, b: Size) -> Size:
    if isinstance(condition, int) or a == b:
        return a if condition else b
    return sizes.opaque("where", (condition, a, b), min(low(a), low(b)), max(high(a), high(b)))


_ELEMENTWISE: dict[str, Callable[..., Size]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": _divide,
    "Mod": _modulo,
    "Neg": lambda a: -a,
    "Abs": lambda a: sizes.maximum(a, -a),
    "Min": lambda *items: reduce(sizes.minimum, items),
    "Max": lambda *items: reduce(sizes.maximum, items),
    "Equal": _equal,
    "LessOrEqual": _at_most,
    "GreaterOrEqual": lambda a, b: _at_most(b, a),
    "Less": lambda a, b: 1 - _at_most(b, a),
    "Greater": lambda a, b: 1 - _at_most(a, b),
    "Not": lambda a: 1 - a,
    "And": sizes.minimum,
    "Or": sizes.maximum,
    "Where": _where,
}
_REDUCERS = {"ReduceProd": "Mul", "ReduceSum": "Add", "ReduceMin": "Min", "ReduceMax": "Max"}

FOLLOWED = frozenset({*_ELEMENTWISE, *_REDUCERS, *MOVES, *RESHAPES, "Cast", "Shape", "Size"})


def items(c: Call, result: Facts) -> list[Sizes]:
    """Return the items of each output, for an operator in FOLLOWED whose `result` is small."""
    op = c.node.op
    if op == "Shape":
        return [layout.measured(c)]
    if op == "Size":
        return [(sizes.product(c.shape()),)]
    if op in RESHAPES:
        return [c.items(0)]
    if op == "Cast":
        return [tuple(_cast(item, c.input(0).dtype, result.dtype) for item in c.items(0))]
    count = len(c.inputs) if op in _ELEMENTWISE or op == "Concat" else 1
    arrays = [c.input(index).array() for index in range(count)]
    computed: Any
    if op in MOVES:
        computed = MOVES[op](c, result.shape, *arrays)
        parts = computed if op == "Split" else [computed]
        return [tuple(np.asarray(part, object).flat) for part in parts]
    if op in _REDUCERS:
        combine, computed = np.frompyfunc(_ELEMENTWISE[_REDUCERS[op]], 2, 1), arrays[0]
        for axis in reduced_axes(c):
            computed = combine.reduce(computed, axis, keepdims=True)
    else:
        computed = np.frompyfunc(_ELEMENTWISE[op], len(arrays), 1)(*arrays)
    found = np.asarray(computed, object).flat
    return [tuple(_checked(item, result.dtype, op in ("Mul", "ReduceProd")) for item in found)]


def _cast(item: Size, source: str | None, target: str | None) -> Size:
    if target == "bool" and not 0 <= low(item) <= high(item) <= 1:
        return 1 - _equal(item, 0)
    return item if source == target else _checked(item, target)


def _checked(item: Size, dtype: str | None, is_product: bool = False) -> Size:
    """Return `item`, or an unknown if it may have overflowed. Pure sizes are assumed to fit."""
    limit = 2**31 if dtype == "int32" else 2**63
    numbers = [item] if isinstance(item, int) else item.terms.values()
    may_wrap = dtype == "int32" or is_product
    is_data = may_wrap and any(math.isinf(symbol.high) for symbol in sizes.symbols(item))
    return unknown_item(dtype) if is_data or not all(-limit <= n < limit for n in numbers) else item
