"""Upsample, and the Resize that took its place."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from zooport.migrations.onnx.changes import down, up
from zooport.migrations.onnx.site import Site, ints
from zooport_codecs.graph import Value
from zooport_codecs.graph.dtypes import shortest

_NOTHING = np.zeros(0, np.float32)
_ONE = np.ones((), np.float32)

_TF_HALF_PIXEL = "tf_half_pixel_for_nn"
# The fraction of a pixel beyond which each rounds up. The runtime takes a near tie for a tie.
_ROUNDINGS = {
    "floor": 1.0,
    "ceil": 0.0,
    "round_prefer_floor": 0.5 + 1e-6,
    "round_prefer_ceil": 0.5 - 1e-6,
}
# These take the pixel in which the centre of the new one lies.
_CENTRED = {
    (_TF_HALF_PIXEL, "floor"),
    ("half_pixel", "round_prefer_ceil"),
    ("half_pixel", "round_prefer_floor"),
}


@up(9, "Upsample")
def scales_become_input(site: Site) -> None:
    scales = site.known(site.take("scales"), "it has no 'scales'")
    site.set_input(1, np.array(scales, np.float32), "scales")


@down(9, "Upsample")
def scales_become_attribute(site: Site) -> None:
    scales = site.known(site.fixed(1), "it has no 'scales'")
    site.root.attrs["scales"] = [shortest(scale) for scale in scales]
    site.set_input(1, None)


@up(10, "Upsample")
def upsample_becomes_resize(site: Site) -> None:
    site.root.op = "Resize"
    if site.target > 10:  # in one go, while it is still known that no scale is below 1
        site.opset = 11
        _set_asymmetric_sampling(site, "floor")


@down(10, "Resize Upsample")
def resize_becomes_upsample(site: Site) -> None:
    scales = site.known(site.fixed(1), "it has no 'scales'")
    site.require((scales >= 1).all(), "Upsample cannot shrink")
    site.root.op = "Upsample"


@up(11, "Resize")
def resize_names_its_sampling(site: Site) -> None:
    """State the rounding that ONNX Runtime used at opset 10: down to enlarge, and up to shrink."""
    scales = site.peek(1)
    if site.attr("mode") != "nearest" or (scales is not None and (scales >= 1).all()):
        _set_asymmetric_sampling(site, "floor")
    elif scales is not None and (scales <= 1).all():
        _set_asymmetric_sampling(site, "ceil")
    else:
        given = site.input(1)
        site.set_input(1, site.emit("Min", given, _ONE))
        _set_asymmetric_sampling(site, "ceil")
        attrs = {**site.root.attrs, "nearest_mode": "floor"}
        site.then("Resize", _NOTHING, site.emit("Max", given, _ONE), **attrs)


def _set_asymmetric_sampling(site: Site, rounding: str) -> None:
    site.root.attrs["coordinate_transformation_mode"] = "asymmetric"
    if site.attr("mode") == "nearest":
        site.root.attrs["nearest_mode"] = rounding
    site.rewire(site.input(0), site.const(_NOTHING, role="roi"), site.input(1))


@down(11, "Resize")
def resize_samples_in_the_old_way(site: Site) -> None:
    if _repeats_pixels(site):
        site.root.attrs.update(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    mode, coordinates = site.attr("mode"), site.attr("coordinate_transformation_mode")
    site.require(mode in ("nearest", "linear"), f"that opset has no mode {mode!r}")
    site.require(coordinates == "asymmetric", f"that opset has no {coordinates!r} coordinates")
    site.require(site.root.input(3) is None, "that opset has no input 'sizes'")
    if mode == "nearest":
        scales, rounding = site.known(site.fixed(2), "it has no scales"), site.attr("nearest_mode")
        alike = {"floor": (scales >= 1).all(), "ceil": (scales <= 1).all()}
        site.require(alike.get(rounding), f"that opset does not round as {rounding!r} does")
    site.drop("coordinate_transformation_mode", "nearest_mode")
    site.drop("cubic_coeff_a", "extrapolation_value")  # of modes that were ruled out
    site.rewire(site.input(0), site.input(2))


@up(13, "Resize")
def resize_omits_empty_inputs(site: Site) -> None:
    if site.attr("coordinate_transformation_mode") == _TF_HALF_PIXEL:
        _leave_tf_half_pixel(site)
    if site.root.graph is None:
        return
    for index in (1, 2):
        if (given := site.peek(index)) is not None and not given.size:
            site.set_input(index, None)


def _leave_tf_half_pixel(site: Site) -> None:
    """Replace the coordinate mode "tf_half_pixel_for_nn", which opset 13 dropped.

    It is "half_pixel" plus a half, which another rounding can make up for. That picks the same
    pixels only if no rounding error can tip a tie. With other scales, the pixels are gathered by
    the runtime's own arithmetic.
    """
    mode, rounding = site.attr("mode"), site.attr("nearest_mode")
    site.require(mode == "nearest", f"that opset has no {_TF_HALF_PIXEL!r} for the mode {mode!r}")
    site.require(rounding in _ROUNDINGS, f"it has the unknown rounding {rounding!r}")
    scales = _known_scales(site)
    if rounding == "floor" and all(scale and (scale * 16).is_integer() for scale in scales):
        site.root.attrs["coordinate_transformation_mode"] = "half_pixel"
        site.root.attrs["nearest_mode"] = "round_prefer_ceil"
        return
    y = site.input(0)
    for axis in reversed(range(len(scales))):  # the slowest gather comes while the data is small
        if scales[axis] != 1 or axis == len(scales) - 1:
            y = site.emit("Gather", y, _nearest_pixels(site, axis, rounding), axis=axis)
    site.rewire()
    site.replace(y)


def _known_scales(site: Site) -> list[float | None]:
    """Return the scale of each axis, where it is known."""
    if site.root.input(3) is None:
        if (scales := site.peek(2)) is not None:
            return list(scales.tolist())
        return [None] * (site.size(0, index=2) or site.rank())
    if (sizes := site.peek(3)) is None:
        return [None] * (site.size(0, index=3) or site.rank())
    olds = [site.size(axis) for axis in range(sizes.size)]
    return [new / old if old else None for old, new in zip(olds, sizes.tolist(), strict=True)]


def _nearest_pixels(site: Site, axis: int, rounding: str) -> Value:
    """Return the index along `axis` of the pixel that each new one copies."""

    def as_float(value: Value) -> Value:
        return site.emit("Cast", value, to=TensorProto.FLOAT)

    old = as_float(site.emit("Gather", site.emit("Shape", site.input(0)), ints(axis)))
    if sizes := site.root.input(3):
        new = as_float(site.emit("Gather", sizes, ints(axis)))
        scale = site.emit("Div", new, old)
    else:
        scale = site.emit("Gather", site.input(2), ints(axis))
        new = site.emit("Floor", site.emit("Mul", scale, old))
    places = site.emit("Range", np.float32(0), new, _ONE)
    if rounding != "floor":  # an axis that is not scaled is copied
        half = site.emit("Where", site.emit("Equal", scale, _ONE), np.float32(0), np.float32(0.5))
    else:
        half = site.const(np.float32(0.5))
    source = site.emit("Div", site.emit("Add", places, half), scale)
    pixel = site.emit("Floor", source)
    if rounding != "floor":
        fraction = site.emit("Sub", source, pixel)
        rounds_up = site.emit("Greater", fraction, np.float32(_ROUNDINGS[rounding]))
        pixel = site.emit("Add", pixel, as_float(rounds_up))
    inside = site.emit("Min", pixel, site.emit("Sub", old, _ONE))
    return site.emit("Cast", inside, to=TensorProto.INT64)


def _repeats_pixels(site: Site) -> bool:
    """Return whether the node repeats each pixel a whole number of times."""
    sampling = site.attr("coordinate_transformation_mode"), site.attr("nearest_mode")
    if site.attr("mode") != "nearest" or sampling not in _CENTRED:
        return False
    scales = site.peek(2)
    return scales is not None and scales.size > 0 and bool((scales % 1 == 0).all())


@down(13, "Resize")
def resize_needs_empty_inputs(site: Site) -> None:
    for index, name in ((1, "roi"), (2, "scales")):
        if site.root.input(index) is None:
            site.set_input(index, _NOTHING, name)
