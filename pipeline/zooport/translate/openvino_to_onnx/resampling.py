"""Resizing images, and sampling them at given places."""

from __future__ import annotations

from typing import Any

import numpy as np

from zooport.migrations.openvino.steps import STEPS, Site
from zooport.translate.builder import FIX_SIZES
from zooport.translate.onnx_builder import Indices, int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Array, Node, Value

_MODES = {
    "nearest": "nearest",
    "linear": "linear",
    "linear_onnx": "linear",
    "cubic": "cubic",
    "bilinear_pillow": "linear",
    "bicubic_pillow": "cubic",
}


@TABLE.on("Interpolate")
def interpolate(b: FromOpenVino, node: Node) -> None:
    for version in (4, 11):
        if b.version(node) < version:
            migrate = b.known(STEPS.find("interpolate", version), "its version")
            migrate(Site(node))
    x, target = b.operands(node, 2)
    rank, listed = b.rank(x), b.optional(node, 2)
    axes = b.axes(listed, x) if listed else list(range(rank))
    pads = [[*b.ints(node, key), *[0] * rank][:rank] for key in ("pads_begin", "pads_end")]
    if np.any(pads):
        x = b.op("Pad", x, int64([*pads[0], *pads[1]]))

    # Resize's own `axes` would do, but ONNX Runtime's optimiser overlooks it.
    places = int64([rank + axes.index(axis) if axis in axes else axis for axis in range(rank)])
    by_sizes, attrs = b.text(node, "shape_calculation_mode") == "sizes", _resizing(b, node)
    if by_sizes:
        unchanged = b.dims(x, range(rank))
        wanted = b.take(b.join(unchanged, b.indices(target)), places.tolist())
    else:
        unchanged = np.ones(rank, np.float32)
        scales = b.op("Concat", unchanged, b.as_type(target, "float32"), axis=0)
        wanted = b.op("Gather", scales, places)
        if (known := b.peek(wanted)) is not None:
            wanted = known

    def resize(image: Value, to: Indices) -> Value:
        if by_sizes:
            return b.op("Resize", image, None, None, to, **attrs)
        return b.op("Resize", image, None, to, **attrs)

    if b.text(node, "mode") == "linear" and b.flag(node, "antialias"):
        only_enlarges = (_scales(b, node, x, target, axes) >= 1).all()
        b.require(only_enlarges, "antialiasing other than Pillow's")
    if attrs.get("nearest_mode") == "simple":  # rounds up where it shrinks, and elsewhere down
        factors = _scales(b, node, x, target, axes)
        attrs["nearest_mode"] = "ceil"
        if (factors > 1).any():
            if (factors < 1).any():
                x = resize(x, b.op("Min", wanted, unchanged))
                wanted = wanted if by_sizes else b.op("Max", wanted, unchanged)
            attrs["nearest_mode"] = "floor"
    b.put_outputs(node, resize(x, wanted))


def _scales(b: FromOpenVino, node: Node, x: Value, target: Value, axes: list[int]) -> Array:
    numbers = b.known(b.peek(target), f"its mode depends on sizes that are free; {FIX_SIZES}")
    if b.text(node, "shape_calculation_mode") == "sizes":
        return np.asarray(numbers / [b.size(x, axis) for axis in axes])
    return numbers


def _resizing(b: FromOpenVino, node: Node) -> dict[str, Any]:
    """Return the attributes of a Resize. Its `nearest_mode` may still be OpenVINO's `simple`."""
    mode = b.text(node, "mode")
    coordinates = b.text(node, "coordinate_transformation_mode", "half_pixel")
    attrs: dict[str, Any] = {"mode": b.known(_MODES.get(mode), f"the mode {mode}")}
    if mode == "nearest":
        attrs["nearest_mode"] = b.text(node, "nearest_mode", "round_prefer_floor")
    if attrs["mode"] == "cubic":
        attrs["cubic_coeff_a"] = b.number(node, "cube_coeff", -0.75)
    if mode.endswith("pillow"):
        return attrs | {"antialias": 1, "exclude_outside": 1}
    if coordinates == "tf_half_pixel_for_nn":  # half a pixel further than `half_pixel`
        b.require(attrs.get("nearest_mode") == "floor", f"{coordinates} without `floor`")
        return attrs | {"nearest_mode": "round_prefer_ceil"}
    return attrs | {"coordinate_transformation_mode": coordinates}


@TABLE.on("GridSample")
def grid_sample(b: FromOpenVino, node: Node) -> None:
    attrs = {
        "mode": b.text(node, "mode", "bilinear").removeprefix("bi"),
        "padding_mode": b.text(node, "padding_mode", "zeros"),
        "align_corners": int(b.flag(node, "align_corners")),
    }
    b.put_outputs(node, b.op("GridSample", *b.operands(node, 2), **attrs))


@TABLE.on("ROIAlign")
def roi_align(b: FromOpenVino, node: Node) -> None:
    x, boxes, images = b.operands(node, 3)
    b.require(b.text(node, "mode") == "avg", "the maximum, which ONNX takes before interpolating")
    aligned = b.text(node, "aligned_mode", "asymmetric")
    if aligned == "half_pixel":
        boxes = b.op("Add", boxes, b.like(boxes, 0.5))
    coordinates = "output_half_pixel" if aligned == "asymmetric" else "half_pixel"
    attrs = {
        "output_height": b.integer(node, "pooled_h"),
        "output_width": b.integer(node, "pooled_w"),
        "sampling_ratio": b.integer(node, "sampling_ratio"),
        "spatial_scale": b.number(node, "spatial_scale"),
        "coordinate_transformation_mode": coordinates,
    }
    b.put_outputs(node, b.op("RoiAlign", x, boxes, b.as_type(images, "int64"), **attrs))
