"""Pools. Those with three axes or with dilations go along one axis at a time."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from zooport.translate.layouts import channels_last
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.elementwise import in_result_type
from zooport.translate.onnx_to_tflite.target import LARGEST_FLOAT, Operand, dims
from zooport.translate.onnx_to_tflite.windows import (
    Window,
    is_same,
    padded,
    windows_of,
    with_padding,
)
from zooport_codecs.graph import Array, Node, Value


def slide(
    b: FromOnnx, op: str, x: Value, axis: int, kernel: int, stride: int = 1, dilation: int = 1
) -> Value:
    """Combine with `op` the elements of each window along one axis, without padding."""
    span = dims(x)[axis] - (kernel - 1) * dilation
    starts = range(0, kernel * dilation, dilation)
    taps = [b.slice(x, {axis: range(start, start + span, stride)}) for start in starts]
    return reduce(partial(b.op, op), taps)


def _operand(b: FromOnnx, node: Node) -> tuple[Value, list[Window], list[Window]]:
    """Return the operand, the windows as stated, and those with the padding of `ceil_mode`."""
    [source] = b.inputs(node, 1)
    x = b.cast(b.get(source, channels_last(b.rank(source))), "float32")
    stated = windows_of(b, node, dims(x)[1:-1], node.attrs["kernel_shape"])
    is_dilated = any(window.dilation != 1 for window in stated)
    is_automatic = node.attrs.get("auto_pad", "").startswith("SAME")
    b.require(not (is_dilated and is_automatic), "runtimes differ on dilations with auto_pad")
    windows = list(map(_rounded_up, stated)) if node.attrs.get("ceil_mode") else stated
    b.require(all(window.count > 0 for window in windows), "its window is larger than its operand")
    return x, stated, windows


def _rounded_up(w: Window) -> Window:
    """Return `w` with room for a last window that overhangs, unless it starts in the padding."""
    count = replace(w, after=w.after + w.stride - 1).count
    if (count - 1) * w.stride >= w.before + w.size:
        count -= 1
    return replace(w, after=max(w.needed(count) - w.before, 0))


def _is_native(windows: list[Window]) -> bool:
    return len(windows) <= 2 and all(window.dilation == 1 for window in windows)


def _pool(b: FromOnnx, op: str, x: Value, windows: list[Window], fill: Operand = None) -> Value:
    count, channels = dims(x)[0], dims(x)[-1]
    shape = [count, *(window.count for window in windows), channels]
    if not _is_native(windows):
        x = padded(b, x, windows, fill)
        combine = "MAXIMUM" if op == "MAX_POOL_2D" else "ADD"
        for axis, w in enumerate(windows, 1):
            x = slide(b, combine, x, axis, w.kernel, w.stride, w.dilation)
        return x if op == "MAX_POOL_2D" else b.scaled(x, 1 / math.prod(w.kernel for w in windows))
    rows, columns = [Window(1), *windows][-2:]
    x = b.reshape(x, [count, rows.size, columns.size, channels])
    x, attrs = with_padding(b, x, [rows, columns], fill)
    if rows.kernel == columns.kernel == 1:  # XNNPACK refuses such a pool if it has a stride
        cuts = {axis: range(0, dims(x)[axis], w.stride) for axis, w in ((1, rows), (2, columns))}
        return b.reshape(b.slice(x, cuts), shape)
    attrs |= {"filter_height": rows.kernel, "filter_width": columns.kernel}
    result = b.op(op, x, shape=[count, rows.count, columns.count, channels], **attrs)
    return b.reshape(result, shape)


def _mean_with_zeros(b: FromOnnx, x: Value, windows: list[Window]) -> Value:
    """Average with the padding counted, which TFLite's own padding is not."""
    plain = [replace(w, size=w.before + w.size + w.after, before=0, after=0) for w in windows]
    return _pool(b, "AVERAGE_POOL_2D", padded(b, x, windows), plain)


def _counted(window: Window, first: int, last: int) -> Array:
    """Return how many elements of each window lie between two positions."""
    starts = np.arange(window.count) * window.stride - window.before
    taps = starts[:, None] + np.arange(window.kernel) * window.dilation
    return np.asarray(((taps >= first) & (taps < last)).sum(1).clip(1))


@TABLE.on("MaxPool")
def max_pool(b: FromOnnx, node: Node) -> None:
    b.only_first_output(node, "indices")
    x, _, windows = _operand(b, node)
    result = in_result_type(b, node, _pool(b, "MAX_POOL_2D", x, windows, -LARGEST_FLOAT))
    b.put(node.output, result, channels_last(len(dims(x))))


@TABLE.on("AveragePool")
def average_pool(b: FromOnnx, node: Node) -> None:
    x, stated, windows = _operand(b, node)
    layout, counts_padding = channels_last(len(dims(x))), node.attrs.get("count_include_pad")
    if not counts_padding and _is_native(windows) and is_same(windows):
        b.put(node.output, _pool(b, "AVERAGE_POOL_2D", x, windows), layout)
        return
    factors = np.ones(())
    for window, own in zip(windows, stated, strict=True):
        bounds = (-own.before, own.size + own.after) if counts_padding else (0, own.size)
        factors = np.multiply.outer(factors, window.kernel / _counted(window, *bounds))
    result = _mean_with_zeros(b, x, windows)
    if (factors != 1).any():
        result = b.op("MUL", result, factors[..., None].astype(np.float32))
    b.put(node.output, result, layout)


@TABLE.on("LpPool")
def lp_pool(b: FromOnnx, node: Node) -> None:
    (x, _, windows), p = _operand(b, node), node.attrs.get("p", 2)
    mean = _mean_with_zeros(b, b.op("POW", b.op("ABS", x), p), windows)
    total = b.scaled(mean, math.prod(window.kernel for window in windows))
    b.put(node.output, b.op("POW", total, 1 / p), channels_last(len(dims(x))))
