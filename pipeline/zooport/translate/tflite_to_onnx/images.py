"""Convolutions, pools and resizing. ONNX wants their channels first, and TFLite has them last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zooport.translate.builder import FIX_SIZES
from zooport.translate.layouts import channels_first
from zooport.translate.onnx_builder import Indices, int64
from zooport.translate.onnx_windows import SlidingWindow
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport.translate.tflite_to_onnx.dense import bias_for, weights_for
from zooport_codecs.graph import Array, Node, Value

NCHW = channels_first(4)


@dataclass(frozen=True)
class Window(SlidingWindow):
    """A window with one of TFLite's two kinds of padding."""

    is_same: bool  # whether the padding is SAME rather than VALID

    @classmethod
    def of(cls, b: FromTflite, node: Node, kernel: Sequence[int]) -> Window:
        axes = "dhw"[-len(kernel) :]
        strides = [node.attrs.get(f"stride_{axis}", 0) for axis in axes]
        dilations = [node.attrs.get(f"dilation_{axis}_factor", 1) for axis in axes]
        b.require(min(*kernel, *strides, *dilations) > 0, "a size or stride is not positive")
        return cls(list(kernel), strides, dilations, node.attrs.get("padding") == "SAME")

    def total_padding(self, b: FromTflite, sizes: Indices) -> Indices:
        """Return the padding of each axis. The smaller half of it comes first."""
        if not self.is_same:
            return int64([0] * len(self.kernel))
        return self.same_padding(b, sizes)

    def pads(self, b: FromTflite, sizes: Indices) -> Indices:
        """Return the padding at all beginnings, and then at all ends."""
        total = self.total_padding(b, sizes)
        before = b.compute("Div", total, 2)
        return b.join(before, b.compute("Sub", total, before))


def _slide(b: FromTflite, node: Node, window: Window) -> tuple[Value, dict[str, Any]]:
    """Return the input of a convolution or pool, and the attributes that slide `window` on it."""
    (source,) = b.inputs(node, 1)
    rank = len(window.kernel) + 2
    shape, x = b.shape(source, rank), b.real(source, channels_first(rank))
    axes = zip(shape[1:-1], window.strides, window.reach, strict=True)
    needs_free_size = any(size is None and step > 1 and reach > 1 for size, step, reach in axes)
    if not (window.is_same and needs_free_size):
        pads = window.pads(b, int64([n if isinstance(n, int) else 1 for n in shape[1:-1]]))
        return x, window.attributes | {"pads": np.asarray(pads).tolist()}
    if window.suits_auto_pad:
        return x, window.attributes | {"auto_pad": "SAME_UPPER"}
    b.require(
        node.op not in ("AVERAGE_POOL_2D", "L2_POOL_2D"),
        f"its windows leave gaps and its sizes are free; {FIX_SIZES}",
    )
    pads = window.pads(b, b.sizes(source, range(1, rank - 1)))
    mode = "edge" if node.op == "MAX_POOL_2D" else "constant"
    x = b.pad(x, rank, range(2, rank), pads, mode=mode)
    return b.rounded(x, source), window.attributes


def kernel_sizes(b: FromTflite, weights: Value, layout: Sequence[int]) -> list[int]:
    b.shape(weights, rank=len(layout))
    return [b.size(weights, axis) for axis in layout[2:]]


# The layouts in which ONNX takes the weights.
WEIGHT_LAYOUTS = {
    "CONV_2D": (0, 3, 1, 2),
    "DEPTHWISE_CONV_2D": (3, 0, 1, 2),
    "CONV_3D": (4, 3, 0, 1, 2),
    "TRANSPOSE_CONV": (3, 0, 1, 2),
    "CONV_3D_TRANSPOSE": (4, 3, 0, 1, 2),
    "Convolution2DTransposeBias": (3, 0, 1, 2),
}


@TABLE.on("CONV_2D|DEPTHWISE_CONV_2D|CONV_3D")
def convolution(b: FromTflite, node: Node) -> None:
    x, weights = b.inputs(node, 2)
    order = WEIGHT_LAYOUTS[node.op]
    image, attributes = _slide(b, node, Window.of(b, node, kernel_sizes(b, weights, order)))
    if isinstance(channels := b.shape(x)[-1], int):
        attributes["group"] = channels // max(1, b.size(weights, order[1]))
    elif node.op == "DEPTHWISE_CONV_2D":
        attributes["group"] = b.size(weights, 3) // node.attrs.get("depth_multiplier", 1)
    operands = [image, weights_for(b, x, weights, order)]
    if bias := bias_for(b, node.input(2), x, weights):
        operands.append(bias)
    b.put_activated(node, b.op("Conv", *operands, **attributes), channels_first(len(order)))


@TABLE.on("TRANSPOSE_CONV|CONV_3D_TRANSPOSE")
def transposed_convolution(b: FromTflite, node: Node) -> None:
    shape, weights, x = b.inputs(node, 3)
    window = Window.of(b, node, kernel_sizes(b, weights, WEIGHT_LAYOUTS[node.op]))
    spatial = range(1, len(window.kernel) + 1)
    stated = b.shape(node.output)[1:-1]
    if b.constant(shape) or not stated or None in stated:
        sizes = b.take(b.indices(shape), spatial)
    else:
        sizes = b.sizes(node.output, spatial)
    put_transposed_convolution(b, node, window, sizes, x, weights, node.input(3))


def put_transposed_convolution(
    b: FromTflite,
    node: Node,
    window: Window,
    sizes: Indices,
    x: Value,
    weights: Value,
    bias: Value | None,
) -> None:
    """Translate a transposed convolution whose result has the spatial `sizes`."""
    rank = len(b.shape(x, rank=len(window.kernel) + 2))
    layout = channels_first(rank)
    operands = [b.real(x, layout), weights_for(b, x, weights, WEIGHT_LAYOUTS[node.op])]
    if added := bias_for(b, bias, x, weights):
        operands.append(added)
    before = b.compute("Div", window.total_padding(b, sizes), 2)
    end = b.compute("Add", before, sizes)
    if isinstance(end, Value) or None in b.shape(x)[1:-1]:
        spare = [stride - 1 for stride in window.strides]
        whole = b.op("ConvTranspose", *operands, output_padding=spare, **window.attributes)
        result = b.op("Slice", whole, before, end, int64(range(2, rank)))
    else:
        given = int64([b.size(x, axis) for axis in range(1, rank - 1)])
        after = (given - 1) * window.strides + window.reach - end
        b.require(all(-after < window.strides), "its result is larger than its input gives")
        result = b.op(
            "ConvTranspose",
            *operands,
            pads=[*np.asarray(before).tolist(), *np.maximum(after, 0).tolist()],
            output_padding=np.maximum(-after, 0).tolist(),
            **window.attributes,
        )
    b.put_activated(node, result, layout)


@TABLE.on("AVERAGE_POOL_2D|MAX_POOL_2D|L2_POOL_2D")
def pool(b: FromTflite, node: Node) -> None:
    kernel = [node.attrs.get("filter_height", 0), node.attrs.get("filter_width", 0)]
    x, attributes = _slide(b, node, Window.of(b, node, kernel))
    if node.op == "L2_POOL_2D":
        result = b.op("Sqrt", b.op("AveragePool", b.op("Mul", x, x), **attributes))
    else:
        result = b.op("MaxPool" if node.op == "MAX_POOL_2D" else "AveragePool", x, **attributes)
    b.put_activated(node, result, NCHW)


@TABLE.on("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(b: FromTflite, node: Node) -> None:
    (x,) = b.inputs(node, 1)
    size = 2 * node.attrs.get("radius", 0) + 1
    alpha, beta, bias = (node.attrs.get(key, 0.0) for key in ("alpha", "beta", "bias"))
    result = b.op("LRN", b.real(x, NCHW), size=size, alpha=alpha * size, beta=beta, bias=bias)
    b.put_real(node.output, result, NCHW)


@TABLE.on("DEPTH_TO_SPACE|SPACE_TO_DEPTH")
def depth_and_space(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    op = "DepthToSpace" if node.op == "DEPTH_TO_SPACE" else "SpaceToDepth"
    x, size = b.real(source, NCHW), node.attrs.get("block_size", 0)
    if b.real_type(source) == "float32":
        result = b.op(op, x, blocksize=size)
    else:  # ONNX Runtime has these for floats only
        b.require(source.dtype != "int64", "int64 elements")
        result = b.cast(b.op(op, b.cast(x, "float64"), blocksize=size), source.dtype)
    b.put_real(node.output, result, NCHW, like=source)


def repeat_pixels(b: FromTflite, x: Value, factors: Sequence[int]) -> Value:
    """Repeat each pixel of an image that has its channels first."""
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return b.op("Resize", x, None, np.array([1, 1, *factors], np.float32), mode="nearest", **modes)


def _resize(b: FromTflite, node: Node, x: Value, size: Indices, **attributes: str) -> None:
    if node.attrs.get("align_corners"):
        b.require(not node.attrs.get("half_pixel_centers"), "both ways to align pixels")
        coordinates = "align_corners"
    else:
        coordinates = "half_pixel" if node.attrs.get("half_pixel_centers") else "asymmetric"
    attributes["coordinate_transformation_mode"] = coordinates
    sizes = b.join(b.sizes(x, [0, 3]), size)  # ONNX Runtime refuses `axes` inside a QDQ group
    result = b.op("Resize", b.real(x, NCHW), None, None, sizes, **attributes)
    b.put_real(node.output, result, NCHW, like=x)


@TABLE.on("RESIZE_BILINEAR")
def resize_bilinear(b: FromTflite, node: Node) -> None:
    x, size = b.inputs(node, 2)
    b.shape(x, rank=4)
    _resize(b, node, x, b.take(b.indices(size), [0, 1]), mode="linear")


@TABLE.on("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(b: FromTflite, node: Node) -> None:
    x, size = b.inputs(node, 2)
    new = b.take(b.indices(size), [0, 1])
    if isinstance(new, Value) or None in b.shape(x, rank=4)[1:3]:
        rounds = node.attrs.get("align_corners") or node.attrs.get("half_pixel_centers")
        rounding = "round_prefer_ceil" if rounds else "floor"
        _resize(b, node, x, new, mode="nearest", nearest_mode=rounding)
        return
    old = int64([b.size(x, 1), b.size(x, 2)])
    rows, columns = (_nearest(node, *sizes) for sizes in zip(old, new, strict=True))
    factors = new // old
    repeats = [np.arange(size).repeat(factor) for size, factor in zip(old, factors, strict=True)]
    if all(map(np.array_equal, (rows, columns), repeats)):
        result = repeat_pixels(b, b.real(x, NCHW), factors.tolist())
    else:  # runtimes settle a tie between two pixels differently, so the pixels are listed
        result = b.op("Gather", b.op("Gather", b.real(x, NCHW), rows, axis=2), columns, axis=3)
    b.put_real(node.output, result, NCHW, like=x)


def _nearest(node: Node, old: int, new: int) -> Array:
    """Return the pixel that LiteRT, which computes in float32, takes for each new one."""
    aligns = bool(node.attrs.get("align_corners"))
    ends = 1 if aligns and new > 1 else 0
    centres = np.arange(new, dtype=np.float32)
    if node.attrs.get("half_pixel_centers"):
        centres += 0.5
    places = centres * (np.float32(old - ends) / np.float32(new - ends))
    pixels = np.floor(places.astype(np.float64) + 0.5) if aligns else np.floor(places)
    return int64(np.minimum(pixels, old - 1))
