"""The custom operators of MediaPipe's models."""

from __future__ import annotations

import struct

import numpy as np

from zooport.translate.onnx_builder import int64
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport.translate.tflite_to_onnx.images import (
    NCHW,
    WEIGHT_LAYOUTS,
    Window,
    kernel_sizes,
    put_transposed_convolution,
    repeat_pixels,
)
from zooport_codecs.graph import Array, Node, Value


def _c_integers(b: FromTflite, node: Node, count: int) -> tuple[int, ...]:
    """Return the first fields of the C structure that MediaPipe's operators have as options."""
    options = b.custom_options(node)
    b.require(len(options) >= 4 * count, "its options are too short")
    return struct.unpack_from(f"<{count}i", options)


@TABLE.on("CUSTOM:Convolution2DTransposeBias")
def transposed_convolution(b: FromTflite, node: Node) -> None:
    x, weights, bias = b.inputs(node, 3)
    padding, stride_w, stride_h = _c_integers(b, node, 3)
    kernel = kernel_sizes(b, weights, WEIGHT_LAYOUTS[node.op])
    window = Window(kernel, [stride_h, stride_w], [1, 1], is_same=padding == 1)
    b.require(min(window.strides) > 0, "a size or stride is not positive")
    sizes = int64([b.size(node.output, 1), b.size(node.output, 2)])
    put_transposed_convolution(b, node, window, sizes, x, weights, bias)


def _tile_size(b: FromTflite, node: Node, large: Value, small: Value) -> tuple[int, int]:
    """Return the height and width of the windows, which must cover `large` exactly once."""
    _, stride_w, stride_h, width, height, activation = _c_integers(b, node, 6)
    covered = [b.size(small, 1) * height, b.size(small, 2) * width]
    is_covered = covered == [b.size(large, 1), b.size(large, 2)]
    b.require(is_covered and (stride_h, stride_w) == (height, width), "windows overlap or pad")
    b.require(not activation, "a fused activation")
    return height, width


def _places_in_tiles(b: FromTflite, image: Value, height: int, width: int) -> Array:
    """Return, for each pixel, its number within its window."""
    rows, columns = np.ogrid[: b.size(image, 1), : b.size(image, 2)]
    return np.asarray(rows % height * width + columns % width, np.int32)


@TABLE.on("CUSTOM:MaxPoolingWithArgmax2D")
def max_pool(b: FromTflite, node: Node) -> None:
    (x,), (values, indices) = b.inputs(node, 1), b.outputs(node, 2)
    tile = list(_tile_size(b, node, x, values))
    attributes = {"kernel_shape": tile, "strides": tile}
    largest, flat = b.multi("MaxPool", b.real(x, NCHW), outputs=2, attrs=attributes)
    places = _places_in_tiles(b, x, *tile).ravel()
    found = b.op("Gather", places, b.op("Mod", flat, int64(places.size)))
    b.put(values, largest, NCHW)
    b.put(indices, b.cast(found, indices.dtype), NCHW)


@TABLE.on("CUSTOM:MaxUnpooling2D")
def max_unpool(b: FromTflite, node: Node) -> None:
    x, indices = b.inputs(node, 2)
    b.require(indices.dtype == "float32", "indices into the whole image")
    tile = _tile_size(b, node, node.output, x)
    values, chosen = (repeat_pixels(b, b.real(source, NCHW), tile) for source in (x, indices))
    is_chosen = b.op("Equal", b.cast(chosen, "int32"), _places_in_tiles(b, node.output, *tile))
    b.put(node.output, b.op("Where", is_chosen, values, b.number(0, x)), NCHW)
