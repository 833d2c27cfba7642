"""Fourier transforms, as matrix products. TFLite's own takes only real input and powers of two."""

from __future__ import annotations

import numpy as np

from zooport.translate import layouts
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.dense import linear
from zooport.translate.onnx_to_tflite.target import dims, int32
from zooport_codecs.graph import Array, Node, Value, derived

_MAX_LENGTH = 4096  # the matrix grows with its square


def _transform(b: FromOnnx, x: Value, length: int, is_onesided: bool, is_inverse: bool) -> Value:
    """Transform the last axis but one. The last holds the real part, or both parts."""
    b.require(length <= _MAX_LENGTH, f"it is over {_MAX_LENGTH} points long")
    *outer, points, parts = dims(x)
    bins = length // 2 + 1 if is_onesided else length

    def rows(first: int, last: int) -> Array:
        turns = np.outer(range(first // 2, last // 2), range(points)) % length / length
        waves = np.exp(2j * np.pi * turns) / length if is_inverse else np.exp(-2j * np.pi * turns)
        factors = waves[:, None, :, None] * np.array([1, 1j])[:parts]
        both = np.concatenate([factors.real, factors.imag], 1)
        return both.reshape(last - first, -1).astype(np.float32)

    matrix = b.const(derived.by_rows("float32", [2 * bins, points * parts], rows, multiple=2))
    return b.reshape(linear(b, b.reshape(x, [-1, points * parts]), matrix), [*outer, bins, 2])


@TABLE.on("DFT")
def dft(b: FromOnnx, node: Node) -> None:
    [source], attrs = b.inputs(node, 1), node.attrs
    b.require(not (attrs.get("inverse") and attrs.get("onesided")), "an inverse of one side")
    rank, given, chosen = b.rank(source), node.input(1), node.input(2)
    default = attrs.get("axis", -2 if b.opset >= 20 else 1)
    [axis] = b.axes([b.array(chosen, "axis").item() if chosen else default], rank)
    layout = layouts.normal([*(i for i in range(rank - 1) if i != axis), axis, rank - 1])
    size = b.shape(source)[axis]
    length = b.array(given, "length").item() if given else size
    x = b.slice(b.get(source, layout), {rank - 2: range(min(size, length))})
    result = _transform(b, x, length, bool(attrs.get("onesided")), bool(attrs.get("inverse")))
    b.put(node.output, result, layout)


@TABLE.on("STFT")
def stft(b: FromOnnx, node: Node) -> None:
    (source, step), window, given = b.inputs(node, 2), b.optional(node, 2), node.input(3)
    x = b.reshape(b.get(source), [*b.shape(source)[:2], -1])
    length = dims(window)[0] if window else dims(x)[1]
    length = b.array(given, "frame length").item() if given else length
    starts = int32(range(0, dims(x)[1] - length + 1, b.array(step, "step").item()))
    frames = b.take(x, b.op("ADD", starts[:, None], int32(range(length))), 1)
    if window:
        frames = b.op("MUL", frames, b.reshape(window, [-1, 1]))
    b.put(node.output, _transform(b, frames, length, bool(node.attrs.get("onesided", 1)), False))
