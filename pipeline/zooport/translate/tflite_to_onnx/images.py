"""Convolutions, pools and resizing. ONNX wants their channels first, and TFLite has them last."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zooport.translate.builder import FIX_SIZES
from zooport.translate.layouts import channels_first
from zooport.translate.onnx_builder import Indices, int64
from zooport.translate.tflite_to_onnx.builder import TABLE, TfliteBuilder
from zooport.translate.tflite_to_onnx.dense import bias_for, weights_for
from zooport_codecs.graph import Array, Node, Value

NCHW = channels_first(4)


@dataclass(frozen=True)
class Window:
    """How a kernel slides over the spatial axes."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    is_same: bool  # whether the padding is SAME rather than VALID

    @classmethod
    def of(cls, b: TfliteBuilder, node: Node, kernel: Sequence[int]) -> Window:
        axes = "dhw"[-len(kernel) :]
        strides = [node.attrs.get(f"stride_{axis}", 0) for axis in axes]
        dilations = [node.attrs.get(f"dilation_{axis}_factor", 1) for axis in axes]
        b.require(min(*kernel, *strides, *dilations) > 0, "a size or stride is not positive")
        return cls(list(kernel), strides, dilations, node.attrs.get("padding") == "SAME")

    @property
    def reach(self) -> Array:
        return (int64(self.kernel) - 1) * self.dilations + 1

    @property
    def attributes(self) -> dict[str, Any]:
        attributes = {"kernel_shape": self.kernel, "strides": self.strides}
        return attributes | ({"dilations": self.dilations} if max(self.dilations) > 1 else {})

    def total_padding(self, b: TfliteBuilder, sizes: Indices) -> Indices:
        """Return the padding of each axis. The smaller half of it comes first."""
        if not self.is_same:
            return int64([0] * len(self.kernel))
        after_last_start = b.compute("Mod", b.compute("Sub", sizes, 1), self.strides)
        return b.compute("Max", b.compute("Sub", self.reach - 1, after_last_start), 0)


def _sliding(b: TfliteBuilder, window: Window, x: Value) -> dict[str, Any]:
    """Return the attributes of a convolution or pool that slides `window` over `x`."""
    sizes = []
    spatial = b.shape(x, rank=len(window.kernel) + 2)[1:-1]
    for size, stride, reach in zip(spatial, window.strides, window.reach, strict=True):
        if window.is_same and not isinstance(size, int) and stride > 1 and reach > 1:
            b.require(max(window.dilations) == 1, f"dilation and stride on free sizes; {FIX_SIZES}")
            return window.attributes | {"auto_pad": "SAME_UPPER"}
        sizes.append(size if isinstance(size, int) else 1)  # a free size changes nothing here
    total = np.asarray(window.total_padding(b, int64(sizes)))
    return window.attributes | {"pads": [*(total // 2).tolist(), *(total - total // 2).tolist()]}


def _kernel(b: TfliteBuilder, weights: Value, layout: Sequence[int]) -> list[int]:
    b.shape(weights, rank=len(layout))
    return [b.size(weights, axis) for axis in layout[2:]]


# The layouts in which ONNX takes the weights.
_WEIGHTS = {
    "CONV_2D": (0, 3, 1, 2),
    "DEPTHWISE_CONV_2D": (3, 0, 1, 2),
    "CONV_3D": (4, 3, 0, 1, 2),
    "TRANSPOSE_CONV": (3, 0, 1, 2),
    "CONV_3D_TRANSPOSE": (4, 3, 0, 1, 2),
    "Convolution2DTransposeBias": (3, 0, 1, 2),
}


@TABLE.on("CONV_2D|DEPTHWISE_CONV_2D|CONV_3D")
def convolution(b: TfliteBuilder, node: Node) -> None:
    x, weights = b.inputs(node, 2)
    order = _WEIGHTS[node.op]
    attributes = _sliding(b, Window.of(b, node, _kernel(b, weights, order)), x)
    if isinstance(channels := b.shape(x)[-1], int):
        attributes["group"] = channels // max(1, b.size(weights, order[1]))
    elif node.op == "DEPTHWISE_CONV_2D":
        attributes["group"] = b.size(weights, 3) // node.attrs.get("depth_multiplier", 1)
    layout = channels_first(len(order))
    operands = [b.real(x, layout), weights_for(b, x, weights, order)]
    if bias := bias_for(b, node.input(2), x, weights):
        operands.append(bias)
    b.put_activated(node, b.op("Conv", *operands, **attributes), layout)


@TABLE.on("TRANSPOSE_CONV|CONV_3D_TRANSPOSE")
def transposed_convolution(b: TfliteBuilder, node: Node) -> None:
    shape, weights, x = b.inputs(node, 3)
    window = Window.of(b, node, _kernel(b, weights, _WEIGHTS[node.op]))
    spatial = range(1, len(window.kernel) + 1)
    stated = b.shape(node.output)[1:-1]
    if b.constant(shape) or not stated or None in stated:
        sizes = b.take(b.indices(shape), spatial)
    else:
        sizes = b.sizes(node.output, spatial)
    _spread(b, node, window, sizes, x, weights, node.input(3))


@TABLE.on("CUSTOM:Convolution2DTransposeBias")
def mediapipe_transposed_convolution(b: TfliteBuilder, node: Node) -> None:
    x, weights, bias = b.inputs(node, 3)
    padding, stride_w, stride_h = _c_integers(b, node, 3)
    kernel = _kernel(b, weights, _WEIGHTS[node.op])
    window = Window(kernel, [stride_h, stride_w], [1, 1], is_same=padding == 1)
    b.require(min(window.strides) > 0, "a size or stride is not positive")
    _spread(
        b, node, window, int64([b.size(node.output, 1), b.size(node.output, 2)]), x, weights, bias
    )


def _spread(
    b: TfliteBuilder,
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
    operands = [b.real(x, layout), weights_for(b, x, weights, _WEIGHTS[node.op])]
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
def pool(b: TfliteBuilder, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    kernel = [node.attrs.get("filter_height", 0), node.attrs.get("filter_width", 0)]
    attributes = _sliding(b, Window.of(b, node, kernel), source)
    x = b.real(source, NCHW)
    if node.op == "L2_POOL_2D":
        result = b.op("Sqrt", b.op("AveragePool", b.op("Mul", x, x), **attributes))
    else:
        result = b.op("MaxPool" if node.op == "MAX_POOL_2D" else "AveragePool", x, **attributes)
    b.put_activated(node, result, NCHW)


def _c_integers(b: TfliteBuilder, node: Node, count: int) -> tuple[int, ...]:
    """Return the first fields of the C structure that MediaPipe's operators have as options."""
    options = b.custom_options(node)
    b.require(len(options) >= 4 * count, "its options are too short")
    return struct.unpack_from(f"<{count}i", options)


def _tile_size(b: TfliteBuilder, node: Node, large: Value, small: Value) -> tuple[int, int]:
    """Return the height and width of the windows, which must cover `large` exactly once."""
    _, stride_w, stride_h, width, height, activation = _c_integers(b, node, 6)
    covered = [b.size(small, 1) * height, b.size(small, 2) * width]
    is_tiled = (stride_h, stride_w) == (height, width)
    b.require(
        is_tiled and covered == [b.size(large, 1), b.size(large, 2)], "windows overlap or pad"
    )
    b.require(not activation, "a fused activation")
    return height, width


def _places_in_tiles(b: TfliteBuilder, image: Value, height: int, width: int) -> Array:
    """Return, for each pixel, its number within its window."""
    rows, columns = np.ogrid[: b.size(image, 1), : b.size(image, 2)]
    return np.asarray(rows % height * width + columns % width, np.int32)


@TABLE.on("CUSTOM:MaxPoolingWithArgmax2D")
def mediapipe_max_pool(b: TfliteBuilder, node: Node) -> None:
    (x,), (values, indices) = b.inputs(node, 1), b.outputs(node, 2)
    tile = list(_tile_size(b, node, x, values))
    attributes = {"kernel_shape": tile, "strides": tile}
    largest, flat = b.multi("MaxPool", b.real(x, NCHW), outputs=2, attrs=attributes)
    places = _places_in_tiles(b, x, *tile).ravel()
    found = b.op("Gather", places, b.op("Mod", flat, int64(places.size)))
    b.put(values, largest, NCHW)
    b.put(indices, b.cast(found, indices.dtype), NCHW)


@TABLE.on("CUSTOM:MaxUnpooling2D")
def mediapipe_max_unpool(b: TfliteBuilder, node: Node) -> None:
    x, indices = b.inputs(node, 2)
    b.require(indices.dtype == "float32", "indices into the whole image")
    tile = _tile_size(b, node, node.output, x)
    values, chosen = (_repeated(b, b.real(source, NCHW), tile) for source in (x, indices))
    is_chosen = b.op("Equal", b.cast(chosen, "int32"), _places_in_tiles(b, node.output, *tile))
    b.put(node.output, b.op("Where", is_chosen, values, b.number(0, x)), NCHW)


@TABLE.on("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(b: TfliteBuilder, node: Node) -> None:
    (x,) = b.inputs(node, 1)
    size = 2 * node.attrs.get("radius", 0) + 1
    alpha, beta, bias = (node.attrs.get(key, 0.0) for key in ("alpha", "beta", "bias"))
    result = b.op("LRN", b.real(x, NCHW), size=size, alpha=alpha * size, beta=beta, bias=bias)
    b.put_real(node.output, result, NCHW)


@TABLE.on("DEPTH_TO_SPACE|SPACE_TO_DEPTH")
def depth_and_space(b: TfliteBuilder, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    op = "DepthToSpace" if node.op == "DEPTH_TO_SPACE" else "SpaceToDepth"
    x, size = b.real(source, NCHW), node.attrs.get("block_size", 0)
    if b.real_type(source) == "float32":
        result = b.op(op, x, blocksize=size)
    else:  # ONNX Runtime has these for floats only
        b.require(source.dtype != "int64", "int64 elements")
        result = b.cast(b.op(op, b.cast(x, "float64"), blocksize=size), source.dtype)
    b.put_real(node.output, result, NCHW, like=source)


def _repeated(b: TfliteBuilder, x: Value, factors: Sequence[int]) -> Value:
    """Repeat each pixel of an image that has its channels first."""
    modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return b.op("Resize", x, None, np.array([1, 1, *factors], np.float32), mode="nearest", **modes)


def _resize(b: TfliteBuilder, node: Node, x: Value, size: Indices, **attributes: str) -> None:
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
def resize_bilinear(b: TfliteBuilder, node: Node) -> None:
    x, size = b.inputs(node, 2)
    b.shape(x, rank=4)
    _resize(b, node, x, b.take(b.indices(size), [0, 1]), mode="linear")


@TABLE.on("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(b: TfliteBuilder, node: Node) -> None:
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
        result = _repeated(b, b.real(x, NCHW), factors.tolist())
    else:  # runtimes settle a tie between two pixels differently, so the pixels are listed
        result = b.op("Gather", b.op("Gather", b.real(x, NCHW), rows, axis=2), columns, axis=3)
    b.put_real(node.output, result, NCHW, like=x)


def _nearest(node: Node, old: int, new: int) -> Array:
    """Return the pixel that LiteRT, which computes in float32, takes for each new one."""
    aligns = bool(node.attrs.get("align_corners"))
    ends = 1 if aligns and new > 1 else 0
    centres = np.arange(new, dtype=np.float32) + 0.5 * node.attrs.get("half_pixel_centers", 0)
    places = centres * (np.float32(old - ends) / np.float32(new - ends))
    return int64(np.minimum(np.floor(places.astype(np.float64) + 0.5 * aligns), old - 1))
