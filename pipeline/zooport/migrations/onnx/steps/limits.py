"""Steps down for features that older versions lack, although their schemas do not show it."""

from __future__ import annotations

import numpy as np

from zooport.migrations.onnx.changes import down
from zooport.migrations.onnx.site import Site
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import dtypes


def _new_choices(opset: int, ops: str, name: str, *choices: str) -> None:
    """Register a step that declines the values of the attribute `name` that came with `opset`."""

    @down(opset, ops)
    def choice_is_old(site: Site) -> None:
        choice = site.attr(name)
        site.require(choice not in choices, f"that opset has no {name} {choice!r}")


_new_choices(18, "ScatterElements ScatterND", "reduction", "max", "min")
_new_choices(19, "Pad", "mode", "wrap")
_new_choices(19, "Resize", "coordinate_transformation_mode", "half_pixel_symmetric")
_new_choices(29, "ScatterElements ScatterND", "reduction", "mean")


@down(8, "Max Mean Min Sum")
def nothing_is_broadcast(site: Site) -> None:
    first, *others = [site.shape(index) for index in range(len(site.root.inputs))]
    alike = first is not None and None not in first and all(other == first for other in others)
    site.require(alike or not others, "that opset does not broadcast, and the shapes may differ")


@down(11, "If")
def branches_have_one_shape(site: Site) -> None:
    for pair in zip(*(graph.outputs for graph in site.root.graphs), strict=False):
        shapes = [shape for value in pair if (shape := site.facts.shape(value)) is not None]
        reason = "its branches yield different shapes"
        site.require(len({len(shape) for shape in shapes}) < 2, reason)
        for sizes in zip(*shapes, strict=True):
            site.require(len({size for size in sizes if isinstance(size, int)}) < 2, reason)


@down(11, "Gemm")
def gemm_needs_an_addend(site: Site) -> None:
    if site.root.input(2) is None:
        site.set_input(2, site.const_like(np.zeros(1, np.float32), "zero"))


@down(12, "Max Min")
def integers_are_compared(site: Site) -> None:
    """Use a Where for integers. The older versions take only floats, but exporters pass sizes."""
    if site.dtype() not in ("int32", "int64") or len(site.root.inputs) != 2:
        return
    a, b = site.input(0), site.input(1)
    site.rewire(site.emit("Greater" if site.root.op == "Max" else "Less", a, b), a, b)
    site.root.op = "Where"


@down(13, "DequantizeLinear QuantizeLinear")
def one_scale_for_the_tensor(site: Site) -> None:
    site.require(site.shape(1) in ((), (1,)), "that opset has one scale for the whole tensor")
    site.drop("axis")


@down(21, "QuantizeLinear")
def zero_point_gives_the_type(site: Site) -> None:
    """Replace `output_dtype` with a zero point of that type. Without either, the type is uint8."""
    code = site.take("output_dtype")
    if not code or code == CODES["uint8"] or site.root.input(2):
        return
    site.require(code == CODES["int8"], "that opset takes no such 'output_dtype'")
    shape = site.known(site.shape(1), "the shape of its scale is unknown")
    sizes = [size for size in shape if isinstance(size, int)]
    site.require(len(sizes) == len(shape), "the shape of its scale is unknown")
    site.set_input(2, np.zeros(sizes, np.int8), "zero_point")


@down(28, "Mod")
def floats_are_truncated(site: Site) -> None:
    if not site.attr("fmod"):
        dtype = site.known(site.dtype() or site.dtype(1), "its type is unknown")
        site.require(not dtypes.is_float(dtype), "that opset takes floats only with fmod=1")


@down(29, "Gemm")
def gemm_takes_a_matrix(site: Site) -> None:
    site.require(site.rank() == 2, "that opset takes only matrices")


@down(29, "MeanVarianceNormalization")
def variance_stays_exact(site: Site) -> None:
    site.decline("that opset takes the variance as a difference, which can come out negative")
