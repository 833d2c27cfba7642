"""Resizing images, and sampling them at given places."""

from __future__ import annotations

from typing import Any

import numpy as np

from zooport.migrations.openvino.steps import STEPS, Site
from zooport.translate.builder import FIX_SIZES
from zooport.translate.onnx_builder import Indices, int64
from zooport.translate.openvino_to_onnx.builder import TABLE, IrBuilder
from zooport_codecs.graph import Node, Value

_MODES = {
    "nearest": "nearest",
    "linear": "linear",
    "linear_onnx": "linear",
    "cubic": "cubic",
    "bilinear_pillow": "linear",
    "bicubic_pillow": "cubic",
}


@TABLE.on("Interpolate")
def interpolate(b: IrBuilder, node: Node) -> None:
    for version in (4, 11):
        if b.version(node) < version:
            b.known(STEPS.find("interpolate", version), "its version")(Site(node))
    x, target = b.operands(node, 2)
    rank, listed = b.rank(x), b.optional(node, 2)
    axes = b.axes(listed, x) if listed else list(range(rank))
    pads = [[*b.ints(node, key), *[0] * rank][:rank] for key in ("pads_begin", "pads_end")]
    if np.any(pads):
        x = b.op("Pad", x, int64(pads).ravel())

    # Resize's own `axes` would do, but ONNX Runtime's optimiser overlooks it.
    places = int64([rank + axes.index(axis) if axis in axes else axis for axis in range(rank)])
    attrs = _resizing(b, node)
    if b.text(node, "shape_calculation_mode") == "sizes":
        wanted: Indices = b.take(b.join(b.dims(x, range(rank)), b.indices(target)), places.tolist())
        operands = [None, None, wanted]
    else:
        scales = b.op("Concat", np.ones(rank, np.float32), b.as_type(target, "float32"), axis=0)
        scales = b.op("Gather", scales, places)
        known = b.peek(scales)
        operands = [None, scales if known is None else known]
    is_antialiased = b.text(node, "mode") == "linear" and b.flag(node, "antialias")
    if is_antialiased or attrs.get("nearest_mode") == "simple":
        scales_known = _scales(b, node, x, target, axes)
        shrinks = (scales_known < 1).any()
        b.require(not (shrinks and is_antialiased), "antialiasing other than Pillow's")
        if not is_antialiased:
            b.require(not (shrinks and (scales_known > 1).any()), "it both shrinks and enlarges")
            attrs["nearest_mode"] = "ceil" if shrinks else "floor"
    b.give(node, b.op("Resize", x, *operands, **attrs))


def _scales(b: IrBuilder, node: Node, x: Value, target: Value, axes: list[int]) -> Any:
    numbers = b.known(b.peek(target), f"its mode depends on sizes that are free; {FIX_SIZES}")
    if b.text(node, "shape_calculation_mode") == "sizes":
        return numbers / [b.size(x, axis) for axis in axes]
    return numbers


def _resizing(b: IrBuilder, node: Node) -> dict[str, Any]:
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
def grid_sample(b: IrBuilder, node: Node) -> None:
    attrs = {
        "mode": b.text(node, "mode", "bilinear").removeprefix("bi"),
        "padding_mode": b.text(node, "padding_mode", "zeros"),
        "align_corners": int(b.flag(node, "align_corners")),
    }
    b.give(node, b.op("GridSample", *b.operands(node, 2), **attrs))


@TABLE.on("ROIAlign")
def roi_align(b: IrBuilder, node: Node) -> None:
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
    b.give(node, b.op("RoiAlign", x, boxes, b.as_type(images, "int64"), **attrs))
