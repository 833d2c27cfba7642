"""Resize. TFLite's own operators serve where they read the same places, and gathers elsewhere."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from zooport.translate import layouts
from zooport.translate.layouts import channels_last
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.target import dims, int32
from zooport_codecs.graph import Array, Node, Value

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
# The options of TFLite's operators, by the mode of ONNX that has the same coordinates.
_NATIVE: dict[str, dict[str, Any]] = {
    "asymmetric": {},
    "half_pixel": {"half_pixel_centers": True},
    "align_corners": {"align_corners": True},
}


class _Axis(NamedTuple):
    old: int
    new: int
    scale: float

    def places(self, mode: str) -> Array | None:
        """Return the coordinate in the operand of each element of the result."""
        steps, scale = np.arange(self.new, dtype=np.float32), np.float32(self.scale)
        centres = (steps + 0.5) / scale - 0.5
        shift = self.old / 2 * (1 - self.new / (scale * self.old))
        return {
            "asymmetric": steps / scale,
            "half_pixel": centres,
            "half_pixel_symmetric": centres + shift,
            "pytorch_half_pixel": centres if self.new > 1 else steps,
            "tf_half_pixel_for_nn": (steps + 0.5) / scale,
            "align_corners": steps * (self.old - 1) / max(self.new - 1, 1),
        }.get(mode)


def _axes(b: FromOnnx, node: Node) -> list[_Axis]:
    """Return what happens to each axis. Sizes are multiplied in float32, as runtimes do."""
    axes = [_Axis(size, size, 1.0) for size in b.shape(b.inputs(node, 1)[0])]
    chosen = b.axes(node.attrs.get("axes") or range(len(axes)), len(axes))
    old, given = np.array([axes[index].old for index in chosen], np.float32), node.input(2)
    policy = node.attrs.get("keep_aspect_ratio_policy", "stretch")
    if given and math.prod(b.shape(given)):
        scales = b.array(given, "scales")
        new = np.floor(old * scales)
    else:
        new = b.array(b.known(node.input(3), "it has no sizes"), "sizes").astype(np.float32)
        scales = new / old
        if policy != "stretch":
            scales[:] = scales.min() if policy == "not_larger" else scales.max()
            new = np.floor(old * scales + 0.5)
    for index, size, scale in zip(chosen, new.tolist(), scales.tolist(), strict=True):
        axes[index] = _Axis(axes[index].old, int(size), scale)
    return axes


def _places(b: FromOnnx, node: Node, axis: _Axis) -> Array:
    mode = node.attrs.get("coordinate_transformation_mode", "half_pixel")
    return b.known(axis.places(mode), f"the coordinates {mode}")


def _nearest(b: FromOnnx, node: Node, axis: _Axis) -> Array:
    rounding = _ROUNDINGS[node.attrs.get("nearest_mode", "round_prefer_floor")]
    return int32(rounding(_places(b, node, axis)).clip(0, axis.old - 1))


def _native(b: FromOnnx, node: Node, axes: list[_Axis]) -> tuple[str, dict[str, Any]] | None:
    """Return the operator and the options that do the same to the last two axes, if any do."""
    mode = node.attrs.get("mode", "nearest")
    if mode == "nearest":  # at other ratios a coordinate's last bit may decide
        repeated = (np.repeat(np.arange(axis.old), axis.new // axis.old) for axis in axes)
        if all(map(np.array_equal, repeated, (_nearest(b, node, axis) for axis in axes))):
            return "RESIZE_NEAREST_NEIGHBOR", {"half_pixel_centers": True}
    elif mode == "linear" and not node.attrs.get("antialias"):
        wanted = [_places(b, node, axis).clip(0, axis.old - 1) for axis in axes]
        for name, attrs in _NATIVE.items():
            whole = (_Axis(old, new, new / old) for old, new, _ in axes)
            own = [np.clip(b.known(axis.places(name), name), 0, axis.old - 1) for axis in whole]
            if all(map(partial(np.allclose, rtol=3e-7, atol=1e-6), own, wanted)):
                return "RESIZE_BILINEAR", attrs
    return None


def _taps(b: FromOnnx, node: Node, axis: _Axis) -> tuple[Array, Array]:
    """Return the indices and the weights of an interpolation, with a row for each tap."""
    places, is_cubic = _places(b, node, axis), node.attrs["mode"] == "cubic"
    narrowing = min(axis.scale, 1) if node.attrs.get("antialias") else 1
    radius = math.ceil((2 if is_cubic else 1) / narrowing)
    indices = np.floor(places) + np.arange(1 - radius, radius + 1)[:, None]
    distance = np.abs(indices - places) * narrowing
    if is_cubic:
        a = node.attrs.get("cubic_coeff_a", -0.75)
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        far = a * (((distance - 5) * distance + 8) * distance - 4)
        weights = np.select([distance <= 1, distance < 2], [near, far])
    else:
        weights = (1 - distance).clip(0)
    if node.attrs.get("exclude_outside"):
        weights *= (indices >= 0) & (indices < axis.old)
    return int32(indices.clip(0, axis.old - 1)), (weights / weights.sum(0)).astype(np.float32)


def _interpolated(b: FromOnnx, node: Node, x: Value, place: int, axis: _Axis) -> Value:
    terms = []
    for indices, weights in zip(*_taps(b, node, axis), strict=True):
        factors = b.along(b.const(weights), place, len(dims(x)))
        terms.append(b.op("MUL", b.take(x, indices, place), factors))
    return reduce(partial(b.op, "ADD"), terms)


@TABLE.on("Resize")
def resize(b: FromOnnx, node: Node) -> None:
    [source], axes = b.inputs(node, 1), _axes(b, node)
    x, layout = b.as_made(node)
    is_nearest = node.attrs.get("mode", "nearest") == "nearest"
    b.require(is_nearest or x.dtype == "float32", "it interpolates integers")
    changed = [i for i, axis in enumerate(axes) if axis.scale != 1 or axis.old != axis.new]
    if len(axes) == 4 and x.dtype == "float32" and changed:
        for order in (layouts.order(layout, 4), layouts.order(channels_last(4), 4)):
            spatial = [axes[index] for index in order[1:3]]
            if set(changed) <= set(order[1:3]) and (native := _native(b, node, spatial)):
                (op, attrs), shape = native, [axes[index].new for index in order]
                x = b.op(op, b.get(source, tuple(order)), int32(shape[1:3]), shape=shape, **attrs)
                b.put(node.output, x, tuple(order))
                return
    for index in changed:
        place = layouts.position(layout, index)
        if is_nearest:
            x = b.take(x, _nearest(b, node, axes[index]), place)
        else:
            x = _interpolated(b, node, x, place, axes[index])
    b.put(node.output, x, layout)
