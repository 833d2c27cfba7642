"""Gelu, HardSigmoid and HardSwish."""

from __future__ import annotations

import math

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.patterns import (
    add,
    exactly,
    from_opset,
    is_close,
    keep_rank,
    mul,
    number,
    scalar,
    scalar_of,
)
from zooport.passes.onnx.simplify.opset_forms import maker
from zooport.rewrite import Pattern, Replacement, either, op, rule
from zooport_codecs.graph import Array, Node, Tensor, Value

_TYPES = ("float16", "float32")  # ONNX Runtime has none of these operators for float64
_MAX_POLYNOMIAL_NODES = 12

# The argument of each function in Gelu, as coefficients from the highest power down.
_GELU_ARGUMENTS = {
    "Erf": np.array([1, 0]) / math.sqrt(2),
    "Tanh": np.array([0.044715, 0, 1, 0]) * math.sqrt(2 / math.pi),
}


def _halved(inner: Pattern | str) -> Pattern:
    return either(mul(inner, exactly(0.5)), op("Div", inner, exactly(2)))


def _polynomial(m: OnnxMatch, value: Value | None, x: Value, nodes: list[Node]) -> Array:
    """Return the coefficients of `value` as a polynomial in `x`. Add its nodes to `nodes`."""
    if value is x:
        return np.array([1.0, 0.0])
    if (constant := scalar_of(m, value)) is not None:
        return np.array([constant])
    reason = "the argument is not that of Gelu"
    node = m.known(maker(m, value, "Add", "Mul", "Div", "Pow", "Neg"), reason)
    nodes.append(node)
    m.require(len(nodes) <= _MAX_POLYNOMIAL_NODES, reason)
    left, right = _polynomial(m, node.input(0), x, nodes), node.input(1)
    if node.op == "Neg":
        return -left
    if node.op == "Div":
        return left / m.known(scalar_of(m, right) or None, reason)
    if node.op == "Pow":
        power = scalar_of(m, right)
        m.require(power in (2, 3), reason)
        square = np.convolve(left, left)
        return square if power == 2 else np.convolve(square, left)
    other = _polynomial(m, right, x, nodes)
    return np.polyadd(left, other) if node.op == "Add" else np.convolve(left, other)


_CURVE = op("Erf|Tanh", "argument", name="curve")
_GATE = either(add(_CURVE, exactly(1)), op("Sub", exactly(1), _CURVE, name="mirrored"))


@rule(from_opset(20, _halved(mul(_GATE, "x")), mul(_GATE, _halved("x")), mul(_halved(_GATE), "x")))
def fuse_gelu(
    m: OnnxMatch, x: Value, curve: Node, argument: Value, mirrored: Node | None
) -> Replacement:
    """Turn x / 2 * (1 + erf(x / sqrt(2))), or its form with tanh, into Gelu (opset 20)."""
    dtype, is_exact = m.dialect.dtype(x), curve.op == "Erf"
    m.require(dtype in _TYPES, "the type is not float16 or float32")
    m.require(is_exact or dtype == "float32", "the parts are faster in float16")
    nodes: list[Node] = []
    with np.errstate(all="ignore"):
        found = _polynomial(m, argument, x, nodes) * (-1 if mirrored else 1)
    wanted = _GELU_ARGUMENTS[curve.op]
    fits = len(found) == len(wanted) and all(
        is_close(a, b, dtype) for a, b in zip(found, wanted, strict=True)
    )
    m.require(fits, "the argument is not that of Gelu")
    keep_rank(m, x, nodes)
    return m.node("Gelu", x, attrs={} if is_exact else {"approximate": "tanh"})


def _ramp(inner: Pattern | str) -> Pattern:
    """Return a pattern for `inner` clipped between zero and a ceiling."""
    ceiling = op("Min", op("Relu", inner), scalar("ceiling"), commutes=True)
    return either(op("Clip", inner, ..., name="clip"), ceiling)


def _ceiling(m: OnnxMatch, clip: Node | None, ceiling: Tensor | None) -> float:
    low: float | None = 0.0
    high = number(ceiling) if ceiling else None
    if clip:
        low = clip.attrs.get("min", scalar_of(m, clip.input(1)))
        high = clip.attrs.get("max", scalar_of(m, clip.input(2)))
    m.require(low == 0 and high and 0 < high < math.inf, "the limits are not zero and a ceiling")
    return float(m.known(high, "there is no ceiling"))


def _scaled(inner: Pattern | str) -> Pattern:
    return either(mul(inner, scalar("factor")), op("Div", inner, scalar("divisor")))


def _require_unit_height(
    m: OnnxMatch, height: float, factor: Tensor | None, divisor: Tensor | None
) -> None:
    by = m.known(factor or divisor, "nothing scales the ramp")
    m.require(by.dtype in _TYPES, "the type is not float16 or float32")
    wanted = 1 / height if factor else height
    m.require(is_close(number(by), wanted, by.dtype), "the ramp does not end at one")


def _hard_sigmoid(m: OnnxMatch, x: Value, alpha: float, beta: float) -> Value:
    m.require(m.dialect.dtype(x) in _TYPES, "the type is not float16 or float32")
    m.require(0 < abs(alpha) < 1e30 and abs(beta) < 1e30, "the slope is out of range")
    keep_rank(m, x)
    return m.node("HardSigmoid", x, attrs={"alpha": alpha, "beta": beta})


_SHIFTED = add("x", scalar("shift"))


@rule(_scaled(_ramp(either(_SHIFTED, "x"))))
def fuse_hard_sigmoid(
    m: OnnxMatch,
    x: Value,
    shift: Tensor | None,
    clip: Node | None,
    ceiling: Tensor | None,
    factor: Tensor | None,
    divisor: Tensor | None,
) -> Replacement:
    """Turn clip(x + 3, 0, 6) / 6, or clip(a * x + b, 0, 1), into HardSigmoid."""
    height = _ceiling(m, clip, ceiling)
    _require_unit_height(m, height, factor, divisor)
    return _hard_sigmoid(m, x, 1 / height, number(shift) / height if shift else 0.0)


@rule(_ramp(add(_scaled("x"), scalar("shift"))), name="fuse_hard_sigmoid")
def _fuse_clipped_line(
    m: OnnxMatch,
    x: Value,
    shift: Tensor,
    clip: Node | None,
    ceiling: Tensor | None,
    factor: Tensor | None,
    divisor: Tensor | None,
) -> Replacement:
    """Turn clip(x + 3, 0, 6) / 6, or clip(a * x + b, 0, 1), into HardSigmoid."""
    m.require(_ceiling(m, clip, ceiling) == 1, "the ramp does not end at one")
    by = number(m.known(factor or divisor, "the line has no slope"))
    m.require(by, "the slope is out of range")
    return _hard_sigmoid(m, x, by if factor else 1 / by, number(shift))


@rule(
    either(_scaled(mul(_ramp(_SHIFTED), "x")), mul(_ramp(_SHIFTED), _scaled("x"))),
    name="fuse_hard_sigmoid",
)
def _fuse_gate(
    m: OnnxMatch,
    x: Value,
    shift: Tensor,
    clip: Node | None,
    ceiling: Tensor | None,
    factor: Tensor | None,
    divisor: Tensor | None,
) -> Replacement:
    """Turn clip(x + 3, 0, 6) / 6, or clip(a * x + b, 0, 1), into HardSigmoid."""
    height = _ceiling(m, clip, ceiling)
    _require_unit_height(m, height, factor, divisor)
    return m.node("Mul", x, _hard_sigmoid(m, x, 1 / height, number(shift) / height))


@rule(from_opset(14, mul(op("HardSigmoid", "x", name="gate"), "x")))
def fuse_hard_swish(m: OnnxMatch, x: Value, gate: Node) -> Replacement:
    """Turn x * HardSigmoid(x), with a slope of 1/6, into HardSwish (opset 14)."""
    dtype = m.dialect.dtype(x)
    alpha, beta = gate.attrs.get("alpha", 0.2), gate.attrs.get("beta", 0.5)
    m.require(is_close(alpha, 1 / 6, dtype) and beta == 0.5, "the gate is not that of HardSwish")
    return m.node("HardSwish", x)


RULES = [fuse_gelu, fuse_hard_sigmoid, _fuse_clipped_line, _fuse_gate, fuse_hard_swish]
