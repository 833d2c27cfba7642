"""FakeQuantize and compressed weights, as QDQ wherever that computes the same."""

from __future__ import annotations

import numpy as np

from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport.translate.qdq import Quantisation
from zooport_codecs.graph import Array, ArrayTensor, Node, Tensor, Value, derived

_RANGES = {"int4": (-8, 7), "uint4": (0, 15), "int8": (-128, 127), "uint8": (0, 255)}
# A zero point this near a whole number is that number, but for the rounding of its range.
_WHOLE = 2.0**-14


def dequantised_weights(b: FromOpenVino, integers: Value, scale: Value) -> Value | None:
    """Return `integers * scale` as a DequantizeLinear, if these are compressed weights."""
    zero = None
    if integers.producer and integers.producer.op == "Sub":
        integers, zero = filter(None, integers.producer.inputs)
    stored = _before_cast(integers)
    if stored is None or stored.dtype not in _RANGES or b.dtype(integers) != "float32":
        return None
    factors = b.tensor(scale)
    zero_point = _zero_point(b, zero, str(stored.dtype)) if zero else None
    if factors is None or (zero and zero_point is None) or stored not in b.weights:
        return None
    weights = b.weights[stored].scaled(factors, zero_point)
    return b.add_weights(weights) if weights else None


def _before_cast(value: Value) -> Value | None:
    """Return the constant that `value` is a Cast of."""
    stored = value.producer.input(0) if value.producer and value.producer.op == "Cast" else None
    return stored if stored and stored.const is not None else None


def _zero_point(b: FromOpenVino, zero: Value, dtype: str) -> Tensor | None:
    """Return the numbers in `zero` as integers of `dtype`, if they are such."""
    if (stored := _before_cast(zero)) and stored.dtype == dtype:
        return stored.const
    numbers, (lowest, highest) = b.peek(zero), _RANGES[dtype]
    if numbers is None:
        return None
    whole = numbers.round().clip(lowest, highest)
    if not np.all(abs(numbers - whole) < _WHOLE):
        return None
    return derived.elementwise(lambda x: x.astype(np.int16), dtype, ArrayTensor(whole))


@TABLE.on("FakeQuantize")
def fake_quantize(b: FromOpenVino, node: Node) -> None:
    x, *ranges = b.operands(node, 5)
    top = b.integer(node, "levels") - 1
    b.require(top > 0, "it has fewer than two levels")
    known = [array.astype(np.float64) for r in ranges if (array := b.peek(r)) is not None]
    if len(known) < 4 or not np.all(known[0] < known[1]):
        b.put_outputs(node, _as_specified(b, x, ranges, top))
    else:
        b.put_outputs(node, _as_qdq(b, x, known, top) or _as_arithmetic(b, x, known, top))


def _as_qdq(b: FromOpenVino, x: Value, ranges: list[Array], top: int) -> Value | None:
    """Return the result if it has one range, whose zero is one of its levels."""
    # ONNX Runtime's fused kernels take no scale for each channel of an activation.
    if b.dtype(x) != "float32" or top > 0xFFFF or any(np.ptp(r) for r in ranges):
        return None
    in_low, in_high, out_low, out_high = (r.flat[0] for r in ranges)
    dtype = "uint8" if top <= 0xFF else "uint16"
    before, after = _grid(in_low, in_high, top, dtype), _grid(out_low, out_high, top, dtype)
    if before is None or after is None:
        return None
    if (in_low, in_high) == (out_low, out_high):
        after = before
    if top != np.iinfo(dtype).max:
        x = b.op("Clip", x, np.float32(in_low), np.float32(in_high))
    return b.dequantize(b.quantize(x, before), after)


def _grid(low: float, high: float, top: int, dtype: str) -> Quantisation | None:
    """Return the quantisation whose codes 0 to `top` span a range, if zero is one of them."""
    scale = (high - low) / top
    if not np.finfo(np.float32).tiny < scale < np.inf:
        return None
    zero = -low / scale
    is_level = abs(zero - round(zero)) < _WHOLE * (top + 1) / 256 and 0 <= round(zero) <= top
    return Quantisation.of(dtype, np.asarray(scale), round(zero)) if is_level else None


def _as_arithmetic(b: FromOpenVino, x: Value, ranges: list[Array], top: int) -> Value:
    """Return the result for constant ranges that QDQ cannot express."""
    in_low, in_high, out_low, out_high = ranges
    level = b.op("Mul", b.op("Sub", x, b.like(x, in_low)), b.like(x, top / (in_high - in_low)))
    level = b.op("Round", b.op("Clip", level, b.like(x, 0), b.like(x, top)))
    above_low = b.op("Mul", level, b.like(x, (out_high - out_low) / top))
    return b.op("Add", above_low, b.like(x, out_low))


def _as_specified(b: FromOpenVino, x: Value, ranges: list[Value], top: int) -> Value:
    """Return the result for ranges that are computed, empty or reversed."""
    in_low, in_high, out_low, out_high = ranges
    part = b.op("Div", b.op("Sub", x, in_low), b.op("Sub", in_high, in_low))
    part = b.op("Div", b.op("Round", b.op("Mul", part, b.like(x, top))), b.like(x, top))
    inside = b.op("Add", b.op("Mul", part, b.op("Sub", out_high, out_low)), out_low)
    is_above = b.op("Greater", x, b.op("Max", in_low, in_high))
    is_below = b.op("LessOrEqual", x, b.op("Min", in_low, in_high))
    return b.op("Where", is_below, out_low, b.op("Where", is_above, out_high, inside))
