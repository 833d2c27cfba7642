"""Upsample, and the Resize that took its place."""

from __future__ import annotations

import numpy as np

from zooport.migrations.onnx.changes import down, up
from zooport.migrations.onnx.site import Site
from zooport_codecs.graph.dtypes import shortest

_NOTHING = np.zeros(0, np.float32)
_ONE = np.ones((), np.float32)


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
        _spell_out(site, "floor")


@down(10, "Resize Upsample")
def resize_becomes_upsample(site: Site) -> None:
    scales = site.known(site.fixed(1), "it has no 'scales'")
    site.require((scales >= 1).all(), "Upsample cannot shrink")
    site.root.op = "Upsample"


@up(11, "Resize")
def resize_names_its_sampling(site: Site) -> None:
    """Opset 10 leaves rounding open. ONNX Runtime rounds down to enlarge, and up to shrink."""
    scales = site.peek(1)
    if site.attr("mode") != "nearest" or (scales is not None and (scales >= 1).all()):
        _spell_out(site, "floor")
    elif scales is not None and (scales <= 1).all():
        _spell_out(site, "ceil")
    else:
        given = site.input(1)
        site.set_input(1, site.emit("Min", given, _ONE))
        _spell_out(site, "ceil")
        attrs = {**site.root.attrs, "nearest_mode": "floor"}
        site.then("Resize", _NOTHING, site.emit("Max", given, _ONE), **attrs)


def _spell_out(site: Site, rounding: str) -> None:
    site.root.attrs["coordinate_transformation_mode"] = "asymmetric"
    if site.attr("mode") == "nearest":
        site.root.attrs["nearest_mode"] = rounding
    site.rewire(site.input(0), site.const(_NOTHING, role="roi"), site.input(1))


@down(11, "Resize")
def resize_samples_in_the_old_way(site: Site) -> None:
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
    gone = "tf_half_pixel_for_nn"
    site.require(site.attr("coordinate_transformation_mode") != gone, f"that opset has no {gone!r}")
    for index in (1, 2):
        if (given := site.peek(index)) is not None and not given.size:
            site.set_input(index, None)


@down(13, "Resize")
def resize_needs_empty_inputs(site: Site) -> None:
    for index, name in ((1, "roi"), (2, "scales")):
        if site.root.input(index) is None:
            site.set_input(index, _NOTHING, name)
