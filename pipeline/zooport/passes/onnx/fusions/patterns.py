"""Patterns and helpers for the different forms in which exporters write one operation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from zooport.dialects.onnx.dialect import OnnxDialect, OnnxMatch
from zooport.dialects.onnx.shapes.sizes import Sizes
from zooport.passes.onnx.fusions.weights import FLOATS, constant_of
from zooport.passes.onnx.simplify.opset_forms import int64, shape_of
from zooport.rewrite import Dialect, Pattern, const, either, op
from zooport.rewrite.pattern import Bindings, Operator
from zooport_codecs.graph import Node, Tensor, Value

_MAX_SEARCH_STEPS = 16
_NUMBERS = (*FLOATS, "int32", "int64")
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where"})


@dataclass(frozen=True)
class _FromOpset(Operator):
    opset: int

    def match_node(self, node: Node, found: Bindings, dialect: Dialect) -> Iterator[Bindings]:
        if isinstance(dialect, OnnxDialect) and dialect.opset >= self.opset:
            yield from super().match_node(node, found, dialect)


def from_opset(opset: int, *choices: Pattern) -> Pattern:
    """Return a pattern that matches any of the choices, in models of `opset` or later."""
    return either(*(_FromOpset(**vars(root), opset=opset) for root in either(*choices).roots()))


def add(a: Pattern | str, b: Pattern | str) -> Pattern:
    return op("Add", a, b, commutes=True)


def mul(a: Pattern | str, b: Pattern | str) -> Pattern:
    return op("Mul", a, b, commutes=True)


def is_close(actual: float, wanted: float, dtype: str | None) -> bool:
    """Return whether `actual` is `wanted`, rounded to `dtype` or written with six digits."""
    return math.isclose(actual, wanted, rel_tol=1e-3 if dtype == "float16" else 3e-6)


def number(tensor: Tensor) -> float:
    return float(tensor.numpy().item())


def scalar(name: str) -> Pattern:
    """Return a pattern for a floating-point constant of one element."""
    return const(name, lambda tensor: tensor.size == 1 and tensor.dtype in FLOATS)


def exactly(wanted: float) -> Pattern:
    """Return a pattern for a constant of one element that equals `wanted`."""
    return const(where=lambda t: t.size == 1 and t.dtype in _NUMBERS and number(t) == wanted)


def scalar_of(m: OnnxMatch, value: Value | None) -> float | None:
    tensor = constant_of(m, value)
    return number(tensor) if tensor and tensor.size == 1 and tensor.dtype in _NUMBERS else None


def setting(m: OnnxMatch, node: Node, name: str, index: int) -> list[int] | None:
    """Return the integers in input `index`, or in the attribute `name` as older opsets have it."""
    value = node.input(index)
    if value is None:
        return node.attrs.get(name)
    tensor = m.known(m.dialect.constant(value), f"the {name} are not constant")
    return [int(item) for item in tensor.numpy().flat]


def fits_into(small: Sizes, large: Sizes) -> bool:
    """Return whether broadcasting with `small` provably leaves `large` as it is."""
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(a in (1, b) for a, b in pairs)


def keep_rank(m: OnnxMatch, x: Value, nodes: Sequence[Node] = ()) -> None:
    """Decline if a constant such as `[[2.0]]` gives the matched arithmetic more axes than `x`."""
    operands = [v for node in (*m.nodes, *nodes) if node.op in _ARITHMETIC for v in node.inputs]
    tensors = [m.dialect.constant(value) for value in operands if value]
    rank = max((len(tensor.shape) for tensor in tensors if tensor), default=0)
    m.require(not rank or rank <= len(shape_of(m, x)), "a constant raises the rank")


def size_of(m: OnnxMatch, value: Value, axis: int) -> Value:
    """Return a one-element vector that holds the size of `value` along `axis`.

    It is read from as far upstream as it is known, so that it does not keep `value` alive.
    """
    shape = shape_of(m, value)
    size, axis = shape[axis], axis % len(shape)
    if isinstance(size, int):
        return m.const(int64([size]))
    for _ in range(_MAX_SEARCH_STEPS):
        source = value.producer.input(0) if value.producer else None
        shape = (m.dialect.shape(source) if source else None) or ()
        if source is None or size not in shape:
            break
        value, axis = source, shape.index(size)
    return m.node("Shape", value, attrs={"start": axis, "end": axis + 1})
