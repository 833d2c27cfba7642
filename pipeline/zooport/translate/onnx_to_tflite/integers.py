"""Turning float operators between dequantised operands and a quantised result into int8 ones.

`quantize` works back from the result. It builds each operator again on integers, and leaves the
float one to be removed if nothing else reads it.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from zooport.translate.onnx_to_tflite.builder import FromOnnx
from zooport.translate.onnx_to_tflite.operators import CLIPS, MOVES
from zooport.translate.onnx_to_tflite.target import dims, narrow_weight
from zooport_codecs.graph import Array, Node, Tensor, Value, derived


class Grid(NamedTuple):
    """The scale and the zero point of a whole int8 tensor."""

    scale: float
    zero_point: int

    @property
    def quant(self) -> dict[str, Any]:
        return {"scale": [self.scale], "zero_point": [self.zero_point]}

    def codes(self, real: Array) -> Array:
        with np.errstate(over="ignore"):
            levels = np.rint(real / np.float32(self.scale)) + self.zero_point
        return np.asarray(levels.clip(-128, 127), np.int8)


UINT8_SHIFT = 128  # what a uint8 code is above the int8 code for the same number

# Rounding keeps the order of numbers, so it may come before these operators.
# Each has the number of its operands that hold data, or None for all.
_SELECTING = {"CONCATENATION": None, "MAXIMUM": 2, "MINIMUM": 2, **dict.fromkeys(MOVES, 1)}
# These rescale as they compute. Each has the number of its operands that hold data.
_RESCALING = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "BATCH_MATMUL"), 2),
    **dict.fromkeys(("MEAN", "HARD_SWISH", "LEAKY_RELU", "GELU"), 1),
}
_FIXED_GRIDS = {
    "LOGISTIC": Grid(1 / 256, -128),
    "SOFTMAX": Grid(1 / 256, -128),
    "TANH": Grid(1 / 128, 0),
}
# The places of a layer's input, weights and bias, and the axis of the weights' output channels.
LAYERS = {
    "CONV_2D": (0, 1, 2, 0),
    "DEPTHWISE_CONV_2D": (0, 1, 2, 3),
    "FULLY_CONNECTED": (0, 1, 2, 0),
    "TRANSPOSE_CONV": (2, 1, 3, 0),
}
_MAX_DEPTH = 64  # of the operators that one rounding is moved across
_MAX_RESCALE = 256  # XNNPACK refuses a layer whose result has a much finer scale than its sums


def _operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value]


def grid_of(x: Value) -> Grid | None:
    """Return the grid on which all elements of a float value lie, if one is known."""
    while x.producer is not None and x.producer.op in MOVES:
        x = _operands(x.producer)[0]
    if x.producer is None or x.producer.op != "DEQUANTIZE":
        return None
    [codes] = _operands(x.producer)
    if codes.dtype != "int8" or codes.quant is None or "axis" in codes.quant:
        return None
    return Grid(codes.quant["scale"][0], codes.quant["zero_point"][0])


def quantize(b: FromOnnx, x: Value, grid: Grid, depth: int = 0) -> Value:
    """Return the int8 tensor that holds the float value `x`, rounded to `grid`."""
    key = (x, *grid)
    if key not in b.quantised:
        result = None
        if x.const is not None:
            result = b.const(derived.elementwise(grid.codes, "int8", x.const), x.name)
        elif x.producer is not None and x.graph is b.graph and depth < _MAX_DEPTH:
            result = _in_integers(b, x.producer, grid, depth + 1)
        result = result or b.op("QUANTIZE", x, dtype="int8")
        result.quant = grid.quant
        b.quantised[key] = result
    return b.quantised[key]


def _codes(b: FromOnnx, x: Value) -> Value:
    """Return the int8 tensor of a float value that lies on a grid."""
    grid = grid_of(x)
    assert grid is not None
    return quantize(b, x, grid)


def _rebuilt(b: FromOnnx, node: Node, operands: dict[int, Value], grid: Grid) -> Value:
    """Build `node` again, with some operands replaced."""
    result = Value(node.output.name, "int8", node.output.shape, quant=grid.quant)
    inputs = [operands.get(place, x) for place, x in enumerate(node.inputs)]
    inputs += [x for place, x in operands.items() if place >= len(inputs)]
    b.emit(node.op, inputs, [result], dict(node.attrs))
    return result


def _rescaled(b: FromOnnx, codes: Value, old: Grid, new: Grid) -> Value | None:
    """Return `codes` on another grid, unless the scales are too far apart for LiteRT."""
    if old == new:
        return codes
    return b.op("QUANTIZE", codes) if 1 / 128 < old.scale / new.scale < 128 else None


def _in_integers(b: FromOnnx, node: Node, grid: Grid, depth: int) -> Value | None:
    """Return the result of `node` on `grid`, or None if it must be computed in floats."""
    op, operands = node.op, _operands(node)
    own = grid_of(node.output if op == "DEQUANTIZE" else operands[0])
    if op == "DEQUANTIZE":
        return own and _rescaled(b, operands[0], own, grid)
    if op in _SELECTING or op == "PADV2":
        places = (0, 2) if op == "PADV2" else range(len(operands))[: _SELECTING[op]]
        return _rebuilt(b, node, {i: quantize(b, operands[i], grid, depth) for i in places}, grid)
    if op in CLIPS:
        codes = quantize(b, operands[0], grid, depth)
        is_implied = grid.codes(np.array(CLIPS[op])).tolist() == [-128, 127]
        return codes if is_implied else _rebuilt(b, node, {0: codes}, grid)
    if op in LAYERS:
        return _layer(b, node, grid)
    if own is None:
        return None
    if op in _RESCALING:
        data = operands[: _RESCALING[op]]
        if all(map(grid_of, data)) and _can_rescale(node, data, grid):
            return _rebuilt(b, node, {i: _codes(b, x) for i, x in enumerate(data)}, grid)
    elif op in _FIXED_GRIDS and _FIXED_GRIDS[op].scale <= grid.scale:
        fixed = _FIXED_GRIDS[op]
        return _rescaled(b, _rebuilt(b, node, {0: _codes(b, operands[0])}, fixed), fixed, grid)
    elif op in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR") and own.scale <= grid.scale:
        return _rescaled(b, _rebuilt(b, node, {0: _codes(b, operands[0])}, own), own, grid)
    elif op == "AVERAGE_POOL_2D" and node.attrs["padding"] == "VALID":
        return quantize(b, _pool_as_convolution(b, node), grid, depth)
    return None


def _can_rescale(node: Node, operands: list[Value], grid: Grid) -> bool:
    """Return whether LiteRT's fixed-point multipliers cover the ratios between the scales."""
    scales = [own.scale for own in map(grid_of, operands) if own]
    if node.op in ("MUL", "BATCH_MATMUL"):
        return 2**-16 <= math.prod(scales) / grid.scale < _MAX_RESCALE
    return all(2**-8 <= scale / grid.scale < 2**7 for scale in scales)


def constant_weights(b: FromOnnx, shape: list[int], number: float) -> Value:
    """Return int8 weights, dequantised, that all stand for exactly `number`."""
    codes = b.const(np.full(shape, np.sign(number), np.int8))
    codes.quant = Grid(float(np.float32(abs(number))), 0).quant
    return b.dequantize(codes)


def _pool_as_convolution(b: FromOnnx, node: Node) -> Value:
    """Average with a convolution, which unlike the pool can give its result a finer scale."""
    [x], attrs = _operands(node), dict(node.attrs)
    window = attrs.pop("filter_height"), attrs.pop("filter_width")
    weights = constant_weights(b, [1, *window, dims(x)[3]], 1 / math.prod(window))
    shape = dims(node.output)
    return b.op("DEPTHWISE_CONV_2D", x, weights, shape=shape, depth_multiplier=1, **attrs)


def _layer(b: FromOnnx, node: Node, grid: Grid) -> Value | None:
    """Return a convolution or a dense layer in integers, if its operands allow that."""
    at_input, at_weights, at_bias, channel = LAYERS[node.op]
    x, weights = _operands(node)[at_input], narrow_weight(_operands(node)[at_weights])
    own = grid_of(x)
    if own is None or weights is None or weights.dtype != "int8" or weights.quant is None:
        return None
    is_asymmetric, axis = any(weights.quant["zero_point"]), weights.quant.get("axis")
    if axis is not None and (is_asymmetric or axis != channel):
        return None
    scales = np.float32(own.scale) * np.array(weights.quant["scale"], np.float32)
    bias = node.input(at_bias)
    real = np.zeros(dims(weights)[channel]) if bias is None else real_constant(bias)
    if real is None or not scales.all() or scales.max() / grid.scale >= _MAX_RESCALE:
        return None
    levels = np.rint(real / scales)
    if np.abs(levels).max() >= 2**31:
        return None
    offsets = b.const(levels.astype(np.int32), role="bias")
    offsets.quant = {"scale": scales.tolist(), "zero_point": [0] * len(scales)}
    if len(scales) > 1:
        offsets.quant["axis"] = 0
    operands = {at_input: _codes(b, x), at_weights: weights, at_bias: offsets}
    if not is_asymmetric:
        return _rebuilt(b, node, operands, grid)
    # Only the older uint8 kernels take weights with a zero point.
    operands |= {place: unsigned(b, operands[place]) for place in (at_input, at_weights)}
    result = _rebuilt(b, node, operands, Grid(grid.scale, grid.zero_point + UINT8_SHIFT))
    result.dtype = "uint8"
    return b.op("QUANTIZE", result, dtype="int8")


def unsigned(b: FromOnnx, codes: Value) -> Value:
    """Return the uint8 tensor that stands for the same numbers as an int8 one."""
    assert codes.quant is not None
    if codes.const is None:
        result = b.op("QUANTIZE", codes, dtype="uint8")
    else:
        result = b.const(flip_sign_bit(codes.const, "uint8"), codes.name)
    result.quant = {**codes.quant, "zero_point": [codes.quant["zero_point"][0] + UINT8_SHIFT]}
    return result


def flip_sign_bit(codes: Tensor, dtype: str) -> Tensor:
    """Return int8 codes as uint8, or the reverse, for a zero point that moves by 128."""
    return derived.elementwise(lambda x: (x.view(np.uint8) ^ UINT8_SHIFT).view(dtype), dtype, codes)


def real_constant(value: Value) -> Array | None:
    """Return the numbers that a constant stands for, dequantised or not, as float64."""
    stored = narrow_weight(value) or value
    if stored.const is None:
        return None
    numbers = stored.const.numpy().astype(np.float64)
    if stored.quant is None:
        return numbers
    shape = [-1 if axis == stored.quant.get("axis") else 1 for axis in range(numbers.ndim)]
    scale, zero_point = (np.reshape(stored.quant[key], shape) for key in ("scale", "zero_point"))
    return np.asarray((numbers - zero_point) * scale)
