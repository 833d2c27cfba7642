"""Convolutions and pools."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from zooport.translate.builder import FIX_SIZES, any_used
from zooport.translate.onnx_builder import Indices, int64
from zooport.translate.onnx_windows import SlidingWindow
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Array, Node, Value

_MAX_ADAPTIVE_SIZE = 1024  # each element along an axis takes two nodes


@dataclass(frozen=True)
class _Window(SlidingWindow):
    """A window with OpenVINO's stated or automatic padding."""

    auto_pad: str
    pads: Array  # as stated: a row for the beginnings and one for the ends

    @classmethod
    def of(cls, b: FromOpenVino, node: Node, kernel: list[int]) -> _Window:
        count, auto_pad = len(kernel), b.text(node, "auto_pad", "explicit")
        strides, dilations = (b.ints(node, key) or [1] * count for key in ("strides", "dilations"))
        pads = np.zeros((2, count), np.int64)
        if auto_pad in ("explicit", "notset"):
            pads[:] = [b.ints(node, key) or [0] * count for key in ("pads_begin", "pads_end")]
        return cls(kernel, strides, dilations, auto_pad, pads)

    @property
    def axes(self) -> range:
        return range(2, 2 + len(self.kernel))

    @property
    def is_same(self) -> bool:
        return self.auto_pad in ("same_upper", "same_lower")

    def halves(self, b: FromOpenVino, total: Indices) -> tuple[Indices, Indices]:
        """Return the parts of `total` that automatic padding puts at the beginning and the end."""
        smaller = b.compute("Div", total, 2)
        larger = b.compute("Sub", total, smaller)
        return (smaller, larger) if self.auto_pad == "same_upper" else (larger, smaller)

    def padding(self, b: FromOpenVino, x: Value) -> Indices:
        """Return the padding at all beginnings, and then at all ends."""
        if not self.is_same:
            return self.pads.ravel()
        if max(self.strides) == 1:
            return b.join(*self.halves(b, self.reach - 1))
        return b.join(*self.halves(b, self.same_padding(b, b.dims(x, self.axes))))


def _filters(b: FromOpenVino, node: Node) -> tuple[Value, int, _Window]:
    """Return the weights with their groups merged into the first axis, and how many there are."""
    weights = b.operands(node, 2)[1]
    sizes, groups = [b.size(weights, axis) for axis in range(b.rank(weights))], 1
    if b.key(node).startswith("Group"):
        groups, *sizes = sizes
        weights = b.reshaped(weights, [groups * sizes[0], *sizes[1:]])
    return weights, groups, _Window.of(b, node, sizes[2:])


@TABLE.on("Convolution|GroupConvolution")
def convolution(b: FromOpenVino, node: Node) -> None:
    [x], (weights, groups, window) = b.operands(node, 1), _filters(b, node)
    pads, attrs = window.padding(b, x), window.attributes
    if not isinstance(pads, Value) and (pads >= 0).all():
        attrs["pads"] = pads.tolist()
    elif window.is_same and window.suits_auto_pad:
        attrs["auto_pad"] = window.auto_pad.upper()
    else:
        x = b.pad(x, window.axes.stop, window.axes, pads)
    b.put_outputs(node, b.op("Conv", x, weights, group=groups, **attrs))


@TABLE.on("ConvolutionBackpropData|GroupConvolutionBackpropData")
def transposed_convolution(b: FromOpenVino, node: Node) -> None:
    [x], (weights, groups, window) = b.operands(node, 1), _filters(b, node)
    extra = int64(b.ints(node, "output_padding") or [0] * len(window.kernel))
    before: Indices = window.pads[0]
    after: Indices = window.pads[1] - extra
    if wanted := b.optional(node, 2):
        last_start = b.compute("Mul", b.compute("Sub", b.dims(x, window.axes), 1), window.strides)
        excess = b.compute("Sub", b.compute("Add", last_start, window.reach), b.indices(wanted))
        if window.is_same:
            _, before = window.halves(b, b.compute("Max", b.compute("Add", excess, extra), 0))
        after = b.compute("Sub", excess, before)
    crops = b.join(before, after)
    if not isinstance(crops, Value) and (crops >= 0).all():
        y = b.op(
            "ConvTranspose", x, weights, group=groups, pads=crops.tolist(), **window.attributes
        )
    else:
        y = b.op("ConvTranspose", x, weights, group=groups, **window.attributes)
        y = b.pad(y, window.axes.stop, window.axes, b.compute("Mul", crops, -1))
    b.put_outputs(node, y)


def _pooling(b: FromOpenVino, node: Node, x: Value) -> dict[str, Any]:
    """Return the attributes of a pool's window. Rounding up becomes more padding at the end."""
    window = _Window.of(b, node, b.ints(node, "kernel"))
    pads, rounding = window.padding(b, x), b.text(node, "rounding_type", "floor")
    if isinstance(pads, Value):
        reason = f"its windows have gaps and its sizes are free; {FIX_SIZES}"
        b.require(window.suits_auto_pad, reason)
        return window.attributes | {"auto_pad": window.auto_pad.upper()}
    before, after = pads.reshape(2, -1)
    if rounding != "floor" and not window.is_same:
        after = _rounded_up(b, x, window, keeps_empty=rounding == "ceil")
    is_narrow = (np.maximum(before, after) < window.kernel).all()
    b.require(is_narrow, "its padding is as wide as its window")
    return window.attributes | {"pads": [*before.tolist(), *after.tolist()]}


def _rounded_up(b: FromOpenVino, x: Value, window: _Window, keeps_empty: bool) -> Array:
    """Return the padding at the ends that makes room for a last, partial window."""
    (before, after), strides = window.pads, int64(window.strides)
    sizes = b.dims(x, window.axes)
    if isinstance(sizes, Value):
        reason = f"its last window may hold only padding and its sizes are free; {FIX_SIZES}"
        b.require((after + strides <= window.kernel).all(), reason)
        return int64(after + strides - 1)
    last_start = -((window.reach - before - sizes - after) // strides) * strides
    if not keeps_empty:
        last_start -= strides * (last_start >= before + sizes)
    return int64(np.maximum(last_start + window.reach - before - sizes, 0))


@TABLE.on("MaxPool")
def max_pool(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    attrs = _pooling(b, node, x)
    if not any_used(node.outputs[1:]):
        b.put(node.output, b.op("MaxPool", x, **attrs))
        return
    values, indices = b.multi("MaxPool", x, outputs=2, attrs=attrs)
    if axis := b.integer(node, "axis", 0):  # indices count from this axis on
        indices = b.op("Mod", indices, b.op("ReduceProd", b.op("Shape", x, start=axis)))
    index_type = b.element_type(node, "index_element_type", "i64")
    b.put_outputs(node, values, b.as_type(indices, index_type))


@TABLE.on("AvgPool")
def average_pool(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    excludes = b.flag(node, "exclude-pad") or b.flag(node, "exclude_pad")
    attrs = _pooling(b, node, x) | {"count_include_pad": int(not excludes)}
    b.put_outputs(node, b.op("AveragePool", x, **attrs))


@TABLE.on("AdaptiveAvgPool|AdaptiveMaxPool")
def adaptive_pool(b: FromOpenVino, node: Node) -> None:
    x, wanted = b.operands(node, 2)
    b.require(not any_used(node.outputs[1:]), "its indices")
    op = "ReduceMean" if b.key(node) == "AdaptiveAvgPool" else "ReduceMax"
    for axis, count in enumerate(b.array(wanted, "output size").tolist(), 2):
        b.require(0 < count <= _MAX_ADAPTIVE_SIZE, f"an output size of {count}")
        parts = [x]
        if count > 1:
            size = b.size(x, axis)
            bounds = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
            parts = [b.slice(x, axis, start, stop) for start, stop in bounds]
        x = b.op("Concat", *(b.op(op, part, int64([axis])) for part in parts), axis=axis)
    b.put(node.output, x)
