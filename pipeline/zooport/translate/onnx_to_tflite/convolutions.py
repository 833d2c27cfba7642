"""Convolutions. Operands have their channels last, and weights keep ONNX's layout until the end."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from zooport.translate import layouts
from zooport.translate.layouts import channels_last
from zooport.translate.onnx_to_tflite import quantisation
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.target import dims, int32, is_weight, replaced
from zooport.translate.onnx_to_tflite.windows import Window, windows_of, with_padding
from zooport_codecs.graph import Node, Value


def _convolve(
    b: FromOnnx, x: Value, weights: Value, bias: Value | None, windows: list[Window]
) -> Value:
    """Add the convolution that fits the number of axes and of groups."""
    count, *sizes, channels = dims(x)
    outputs, depth, *kernel = dims(weights)
    b.require(1 <= len(sizes) <= 3, f"{len(sizes)} spatial axes")
    groups, shape = channels // depth, [count, *(window.count for window in windows), outputs]
    bias = bias or b.const(np.zeros(outputs, np.float32), role="bias")
    if len(sizes) == 1:
        x = b.reshape(x, [count, 1, *sizes, channels])
        weights = b.reshape(weights, [outputs, depth, 1, *kernel])
        return b.reshape(_convolve(b, x, weights, bias, [Window(1), *windows]), shape)
    if len(sizes) == 3 and groups > 1:
        parts = b.split(x, 4, groups), b.split(weights, 0, groups), b.split(bias, 0, groups)
        return b.concat([_convolve(b, *part, windows) for part in zip(*parts, strict=True)], 4)

    x, attrs = with_padding(b, x, windows)
    for letter, window in zip("dhw"[-len(windows) :], windows, strict=True):
        if window.dilation != 1:
            attrs[f"dilation_{letter}_factor"] = window.dilation
    if len(sizes) == 3:
        op, order = "CONV_3D", [2, 3, 4, 1, 0]
    elif depth == 1 and groups > 1:
        op, order = "DEPTHWISE_CONV_2D", [1, 2, 3, 0]
        attrs["depth_multiplier"] = outputs // channels
    else:
        op, order = "CONV_2D", [0, 2, 3, 1]
    return b.op(op, x, b.transpose(weights, order), bias, shape=shape, **attrs)


def _convolution(b: FromOnnx, node: Node, x: Value, weights: Value, bias: Value | None) -> Value:
    b.shape(node.output)  # declines sizes that do not fit together
    is_fitting = dims(x)[-1] == dims(weights)[1] * node.attrs.get("group", 1)
    b.require(is_fitting, "its weights do not fit its operand")
    return _convolve(b, x, weights, bias, windows_of(b, node, dims(x)[1:-1], dims(weights)[2:]))


@TABLE.on("Conv")
def conv(b: FromOnnx, node: Node) -> None:
    source, weights = b.inputs(node, 2)
    layout = channels_last(b.rank(source))
    result = _convolution(b, node, b.get(source, layout), b.get(weights), b.optional(node, 2))
    b.put(node.output, result, layout)


@TABLE.on("ConvInteger")
def conv_integer(b: FromOnnx, node: Node) -> None:
    x, weights = quantisation.centred(b, node, 0, 1), quantisation.centred(b, node, 1, 0)
    layout = channels_last(len(dims(x)))
    result = _convolution(b, node, b.transpose(x, layout or ()), weights, None)
    b.put(node.output, b.cast(b.op("ROUND", result), "int32"), layout)


@TABLE.on("QLinearConv")
def quantised_conv(b: FromOnnx, node: Node) -> None:
    x, held = quantisation.dequantised(b, node, 0, 1)
    weights, _ = quantisation.dequantised(b, node, 3, 0)
    layout, sources, bias = channels_last(len(dims(x))), b.inputs(node, 8), None
    if offsets := node.input(8):
        scales = b.array(sources[1], "scale") * b.array(sources[4], "scale")
        bias = b.const((b.array(offsets, "bias") * scales).astype(np.float32))
    x = b.transpose(x, layouts.between(held, layout))
    quantisation.put_quantised(b, node, _convolution(b, node, x, weights, bias), layout, 6)


def _cropping(b: FromOnnx, node: Node, x: Value, weights: Value) -> list[Window]:
    """Return windows whose padding is what ConvTranspose cuts from its full result."""
    windows = windows_of(b, node, dims(x)[1:-1], dims(weights)[2:])
    extras = node.attrs.get("output_padding") or [0] * len(windows)
    mode, cropped = node.attrs.get("auto_pad", "NOTSET"), []
    if mode.startswith("SAME") and "output_shape" not in node.attrs:
        lengths = [
            min(w.size * w.stride, (w.size - 1) * w.stride + w.reach + extra)
            for w, extra in zip(windows, extras, strict=True)
        ]
    else:
        lengths = list(b.shape(node.output)[2:])
    for w, extra, wanted in zip(windows, extras, lengths, strict=True):
        excess, before = (w.size - 1) * w.stride + w.reach - wanted, w.before
        if "output_shape" in node.attrs or mode.startswith("SAME"):
            total = max(excess + extra, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        cropped.append(replace(w, before=before, after=excess - before))
    return cropped


@TABLE.on("ConvTranspose")
def conv_transpose(b: FromOnnx, node: Node) -> None:
    source, kernel = b.inputs(node, 2)
    layout, groups = channels_last(b.rank(source)), node.attrs.get("group", 1)
    x, weights, bias = b.get(source, layout), b.get(kernel), b.optional(node, 2)
    windows = _cropping(b, node, x, weights)
    is_plain = all(w.dilation == 1 and w.after >= 0 and w.stride <= w.kernel for w in windows)
    if is_plain and groups == 1 and len(windows) <= 2 and is_weight(weights):
        result = _transpose_conv(b, x, weights, bias, windows)
    else:
        result = _spread_and_convolve(b, x, weights, bias, windows, groups)
    b.put(node.output, result, layout)


def _transpose_conv(
    b: FromOnnx, x: Value, weights: Value, bias: Value | None, windows: list[Window]
) -> Value:
    """Add a TRANSPOSE_CONV with two axes, and crop its full result."""
    rows, columns = [Window(1), *windows][-2:]
    count, (channels, outputs) = dims(x)[0], dims(weights)[:2]
    x = b.reshape(x, [count, rows.size, columns.size, channels])
    weights = b.reshape(weights, [channels, outputs, rows.kernel, columns.kernel])
    full = [count, *((w.size - 1) * w.stride + w.kernel for w in (rows, columns)), outputs]
    bias = bias or b.const(np.zeros(outputs, np.float32), role="bias")
    operands = [b.value(int32(full)), b.transpose(weights, [1, 2, 3, 0]), x, bias]
    attrs = {"padding": "VALID", "stride_h": rows.stride, "stride_w": columns.stride}
    result = Value(b.name_for("TRANSPOSE_CONV"), x.dtype, full)
    b.emit("TRANSPOSE_CONV", operands, [result], attrs)
    result = b.pad(result, [(0, 0), *((-w.before, -w.after) for w in (rows, columns)), (0, 0)])
    return b.reshape(result, [count, *dims(result)[-1 - len(windows) :]])


def _spread_and_convolve(
    b: FromOnnx, x: Value, weights: Value, bias: Value | None, windows: list[Window], groups: int
) -> Value:
    """Put zeros between the elements of `x`, and convolve that with the mirrored kernel."""
    plain = []
    for axis, w in enumerate(windows, 1):
        rows = b.around(x, axis)
        inner = dims(rows)[2]
        apart = b.pad(rows, [(0, 0), (0, 0), (0, (w.stride - 1) * inner)])
        x = b.reshape(apart, replaced(dims(x), axis, w.size * w.stride))
        before, after = w.reach - 1 - w.before, w.reach - w.stride - w.after
        plain.append(Window(w.size * w.stride, w.kernel, 1, w.dilation, before, after))
    channels, width, *kernel = dims(weights)
    mirrored = b.slice(weights, {2 + axis: range(size)[::-1] for axis, size in enumerate(kernel)})
    grouped = b.reshape(mirrored, [groups, channels // groups, width, -1])
    swapped = b.transpose(grouped, [0, 2, 1, 3])
    weights = b.reshape(swapped, [groups * width, channels // groups, *kernel])
    return _convolve(b, x, weights, bias, plain)
