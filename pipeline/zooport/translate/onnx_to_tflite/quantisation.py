"""QuantizeLinear and DequantizeLinear. uint8 is held as int8, which TFLite's kernels prefer."""

from __future__ import annotations

import numpy as np

from zooport.translate.layouts import Layout
from zooport.translate.onnx_to_tflite import integers
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx, held_type
from zooport.translate.onnx_to_tflite.integers import Grid
from zooport.translate.onnx_to_tflite.target import dims, int32
from zooport_codecs.graph import Array, Node, Value, derived, dtypes

_SHIFTS = {"int8": 0, "uint8": integers.UINT8_SHIFT}


def _parameters(b: FromOnnx, node: Node, first: int) -> tuple[Array, Array] | None:
    """Return the constant scales and zero points at `first`, if TFLite can state them."""
    scale, zero_point = b.inputs(node, first + 1)[first], node.input(first + 1)
    if any(x and b.constant(x) is None for x in (scale, zero_point)):
        return None
    if node.attrs.get("block_size"):
        return None
    scales = b.array(scale, "scale").astype(np.float32).ravel()
    zeros = b.array(zero_point, "zero point").astype(np.int64).ravel() if zero_point else 0
    is_usable = np.isfinite(scales).all() and (scales >= np.finfo(np.float32).tiny).all()
    return (scales, np.broadcast_to(zeros, scales.shape)) if is_usable else None


def _whole_grid(b: FromOnnx, node: Node, first: int, dtype: str) -> Grid | None:
    """Return the int8 grid that the parameters at `first` give, if it is one for all elements."""
    found = _parameters(b, node, first)
    if found is None or found[0].size != 1 or dtype not in _SHIFTS:
        return None
    return Grid(float(found[0][0]), int(found[1][0]) - _SHIFTS[dtype])


def _spread(b: FromOnnx, node: Node, index: int, x: Value, axis: int) -> Value:
    """Return a scale or a zero point as floats that broadcast against `x`."""
    numbers = b.cast(b.optional(node, index) or b.value(0), "float32")
    if np.prod(dims(numbers)) == 1:
        return b.reshape(numbers, [])
    [axis] = b.axes([axis], len(dims(x)))
    if block := node.attrs.get("block_size"):
        return b.take(numbers, int32(np.arange(dims(x)[axis]) // block), axis)
    return b.along(numbers, axis, len(dims(x)))


def _codes(b: FromOnnx, steps: Value, zero_point: Value, dtype: str) -> Value:
    """Round, shift and saturate in float arithmetic."""
    bits = dtypes.lookup(dtype).bits
    low = 0 if dtype.startswith("u") else -(2 ** (bits - 1))
    levels = b.op("ADD", b.op("ROUND", steps), zero_point)
    return b.cast(b.clip(levels, low, low + 2**bits - 1), held_type(dtype))


def put_quantised(b: FromOnnx, node: Node, x: Value, layout: Layout, first: int) -> None:
    """Give `node` the result `x`, quantised by its scale and zero point at `first`."""
    dtype = b.dtype(node.output)
    grid = _whole_grid(b, node, first, dtype)
    if grid is None:
        x = b.transpose(x, np.argsort(layout).tolist()) if layout else x
        axis = node.attrs.get("axis", 1)
        scale, zero_point = (_spread(b, node, index, x, axis) for index in (first, first + 1))
        b.put(node.output, _codes(b, b.op("DIV", x, scale), zero_point, dtype))
        return
    codes = integers.quantize(b, x, grid)
    if dtype == "uint8":
        signed, codes = codes, integers.unsigned(b, codes)
        b.signed[codes] = signed
    b.put(node.output, codes, layout)


@TABLE.on("QuantizeLinear")
def quantize_linear(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    found, dtype = _parameters(b, node, 1), b.dtype(node.output)
    if x.const is None or found is None or dtype not in _SHIFTS:
        put_quantised(b, node, b.cast(x, "float32"), layout, 1)
        return
    # Nets that were trained with quantisation round their weights in the graph.
    shape = []
    if found[0].size > 1:
        shape = [-1] + [1] * (len(dims(x)) - 1 - b.axis(node, 1))
    scales, zeros = (b.const(numbers.reshape(shape)).const for numbers in found)
    assert scales is not None and zeros is not None
    limits = np.iinfo(dtype)

    def rounded(real: Array, scale: Array, zero_point: Array) -> Array:
        return np.asarray((np.rint(real / scale) + zero_point).clip(limits.min, limits.max))

    codes = derived.elementwise(rounded, dtype, x.const, scales, zeros)
    b.put(node.output, b.const(codes, x.name), layout)


def dequantised(b: FromOnnx, node: Node, first: int, axis: int) -> tuple[Value, Layout]:
    """Return the operand at `first` as floats. Its scale and its zero point follow it."""
    source = b.inputs(node, first + 1)[first]
    layout = b.layout(source)
    x, found = b.get(source, layout), _parameters(b, node, first + 1)
    if x.const is not None and found is not None and x.dtype in (*_SHIFTS, "int32"):
        return b.dequantize(_weight(b, b.get(source), *found, axis)), None
    grid = _whole_grid(b, node, first + 1, str(x.dtype))
    if grid is not None and (codes := _as_int8(b, x, grid)):
        return b.dequantize(codes), layout
    x = b.cast(b.get(source), "float32")
    if node.input(first + 2):
        x = b.op("SUB", x, _spread(b, node, first + 2, x, axis))
    return b.op("MUL", x, _spread(b, node, first + 1, x, axis)), None


def _weight(b: FromOnnx, x: Value, scales: Array, zeros: Array, axis: int) -> Value:
    """Return the constant `x` with its quantisation stated, as int8 if it is uint8."""
    tensor = x.const
    assert tensor is not None
    if x.dtype == "uint8":
        tensor, zeros = integers.flip_sign_bit(tensor, "int8"), zeros - integers.UINT8_SHIFT
    weight = b.const(tensor, x.name)
    weight.quant = {"scale": scales.tolist(), "zero_point": zeros.tolist()}
    if scales.size > 1:
        [weight.quant["axis"]] = b.axes([axis], len(dims(x)))
        b.require(dims(x)[axis] == scales.size, "its scales do not fit its axis")
    return weight


def _as_int8(b: FromOnnx, x: Value, grid: Grid) -> Value | None:
    """Return the codes `x` as an int8 tensor on `grid`, unless they state another."""
    stated = Grid(grid.scale, grid.zero_point + _SHIFTS[str(x.dtype)]).quant
    if x.is_input and x.quant is None and x.graph is b.graph and b.parent is None:
        x.quant = stated
    if x.quant != stated:
        return None
    if x.dtype == "int8":
        return x
    if x not in b.signed:
        b.signed[x] = b.op("QUANTIZE", x, dtype="int8")
        b.signed[x].quant = grid.quant
    return b.signed[x]


@TABLE.on("DequantizeLinear")
def dequantize_linear(b: FromOnnx, node: Node) -> None:
    b.put(node.output, *dequantised(b, node, 0, node.attrs.get("axis", 1)))


@TABLE.on("DynamicQuantizeLinear")
def dynamic_quantize_linear(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    axes = range(len(dims(x)))
    low = b.op("MINIMUM", b.reduce("REDUCE_MIN", x, axes, keep=False), 0)
    high = b.op("MAXIMUM", b.reduce("REDUCE_MAX", x, axes, keep=False), 0)
    span = b.op("SUB", high, low)
    scale = b.op("SELECT_V2", b.op("EQUAL", span, 0), 1, b.op("DIV", span, 255))
    zero_point = b.op("ROUND", b.op("DIV", b.op("NEG", low), scale))
    b.put(node.output, _codes(b, b.op("DIV", x, scale), zero_point, "uint8"), layout)
    for output, result in zip(node.outputs[1:], (scale, b.cast(zero_point, "uint8")), strict=False):
        if output:
            b.put(output, result)


def centred(b: FromOnnx, node: Node, index: int, axis: int) -> Value:
    """Return an operand of MatMulInteger or ConvInteger as floats, less its zero point."""
    b.warn(f"{node.op} sums in float32, which rounds sums beyond 2^24")
    x = b.cast(b.get(b.inputs(node, 2)[index]), "float32")
    return b.op("SUB", x, _spread(b, node, index + 2, x, axis)) if node.input(index + 2) else x
