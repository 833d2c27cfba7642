"""Operators whose defaults or whose very meaning changed."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from zooport.migrations.onnx.changes import down, up
from zooport.migrations.onnx.site import Site, ints
from zooport_codecs.graph import Graph, Node
from zooport_codecs.graph.dtypes import shortest

_HAMMING = {"alpha": shortest(np.float32(25 / 46)), "beta": shortest(np.float32(21 / 46))}
_SAMPLING = {"bilinear": "linear", "bicubic": "cubic"}


@up(9, "BatchNormalization")
def statistics_per_activation_are_written_out(site: Site) -> None:
    """Write out a norm with `spatial=0`, whose statistics have the shape of one sample."""
    if site.take("spatial") != 0:
        return
    site.require(not any(site.root.outputs[1:]), "that opset does not train with spatial=0")
    x, scale, bias, mean, variance = (site.input(index) for index in range(5))
    epsilon = site.const_like(np.array(site.attr("epsilon"), np.float32), "epsilon")
    factor = site.emit("Div", scale, site.emit("Sqrt", site.emit("Add", variance, epsilon)))
    site.replace(site.emit("Add", site.emit("Mul", site.emit("Sub", x, mean), factor), bias))


@down(9, "BatchNormalization")
def statistics_stay_per_channel(site: Site) -> None:
    """Change nothing: the older `spatial` defaults to what the newer version always does."""


@up(14, "BatchNormalization")
@down(14, "BatchNormalization")
def batch_norm_does_not_train(site: Site) -> None:
    training = site.attr("training_mode") or any(site.root.outputs[1:])
    site.require(not training, "it is in training mode, whose outputs differ there")
    del site.root.outputs[1:]


@up(9, "Scan")
def scan_loses_its_batch_axis(site: Site) -> None:
    """Wrap the node in an outer Scan that goes over the batch."""
    node = site.root
    site.require(node.input(0) is None, "that opset has no input 'sequence_lens'")
    if directions := site.take("directions"):
        node.attrs["scan_input_directions"] = directions
    inputs, outputs = node.inputs[1:], node.outputs
    site.graph.detach(node)
    body = Graph(f"{site.stem}_batch")
    body.inputs = [site.value("item") for _ in inputs]
    results = [site.value("result") for _ in outputs]
    node.inputs, node.outputs = list(body.inputs), list(results)
    site.add(Node("Scan", inputs, outputs, {"body": body, "num_scan_inputs": len(inputs)}))
    body.add(node)
    body.outputs = results


@down(9, "Scan")
def scan_had_a_batch_axis(site: Site) -> None:
    site.decline("that opset scans a batch of sequences")


@up(10, "Dropout")
@down(10, "Dropout")
def mask_is_unused(site: Site) -> None:
    """Remove the mask. Its type changed at 10, and its value outside training is defined at 12."""
    for mask in filter(None, site.root.outputs[1:]):
        site.require(not mask.is_used, "its mask is in use, and is not the same there")
        site.root.set_output(1, None)
    del site.root.outputs[1:]


@up(16, "RoiAlign")
def roi_align_keeps_its_coordinates(site: Site) -> None:
    site.root.attrs["coordinate_transformation_mode"] = "output_half_pixel"


@down(16, "RoiAlign")
def roi_align_has_the_old_coordinates(site: Site) -> None:
    mode = site.take("coordinate_transformation_mode")
    site.require(mode == "output_half_pixel", f"that opset has no {mode!r} coordinates")


@up(20, "GridSample")
def sampling_modes_are_renamed(site: Site) -> None:
    if "mode" in site.root.attrs:
        site.root.attrs["mode"] = _SAMPLING.get(site.attr("mode"), site.attr("mode"))


@down(20, "GridSample")
def sampling_modes_have_their_old_names(site: Site) -> None:
    site.require(site.rank() == 4, "that opset samples only images")
    if "mode" in site.root.attrs:
        old = {new: old for old, new in _SAMPLING.items()}
        site.root.attrs["mode"] = old.get(site.attr("mode"), site.attr("mode"))


@up(21, "GroupNormalization")
def scale_and_bias_are_per_channel(site: Site) -> None:
    """Repeat each group's scale and bias, unless the exporter wrote them per channel already."""
    groups = site.known(site.attr("num_groups"), "it has no 'num_groups'")
    if site.dtype() == "float64":
        site.root.attrs["stash_type"] = TensorProto.DOUBLE
    channels = site.size(1)
    grouped = [index for index in (1, 2) if channels is None or site.size(0, index) != channels]
    if not grouped:
        return
    if channels is not None:
        repeats = site.const(ints([channels // groups]), role="repeats")
    else:
        width = site.emit("Shape", site.input(0), start=1, end=2)
        repeats = site.emit("Div", width, ints([groups]))
    for index in grouped:
        column = site.emit("Reshape", site.input(index), ints([-1, 1]))
        repeated = site.emit("Expand", column, repeats)
        site.set_input(index, site.emit("Reshape", repeated, ints([-1])))


@down(21, "GroupNormalization")
def group_norm_is_written_out(site: Site) -> None:
    site.decline("its older version is deprecated")


@up(22, "AveragePool MaxPool")
@down(22, "AveragePool MaxPool")
def no_window_starts_in_the_padding(site: Site) -> None:
    """Decline if `ceil_mode` may give a window past the data, which only counted before 22."""
    if not site.attr("ceil_mode"):
        return
    kernel = site.known(site.attr("kernel_shape"), "it has no 'kernel_shape'")
    count = len(kernel)
    strides, dilations = (site.attr(name) or [1] * count for name in ("strides", "dilations"))
    pads = site.attr("pads") or [0] * 2 * count
    axes = zip(kernel, strides, dilations, pads, pads[count:], strict=False)
    for axis, (width, stride, dilation, before, after) in enumerate(axes, 2):
        reach = (width - 1) * dilation + 1
        if stride > 0 and after + stride > reach:
            reason = "its last window may start in the padding, which the two treat differently"
            end = before + site.known(site.size(axis), reason)
            last_start = math.ceil((end + after - reach) / stride) * stride
            site.require(last_start < end, reason)


@up(24, "Cast CastLike")
@down(24, "Cast CastLike")
def infinities_are_not_saturated(site: Site) -> None:
    """Decline saturating casts to FNUZ types: infinity gave NaN, and now the largest number."""
    if site.root.op == "Cast":
        fnuz = site.attr("to") in (TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2FNUZ)
    else:
        fnuz = (site.dtype(1) or "").endswith("fnuz")
    site.require(
        not (fnuz and site.attr("saturate")), "that opset casts infinities to FNUZ differently"
    )


@up(29, "HammingWindow")
def window_keeps_its_coefficients(site: Site) -> None:
    site.root.attrs |= _HAMMING


@down(29, "HammingWindow")
def window_has_the_old_coefficients(site: Site) -> None:
    same = all(np.float32(site.attr(name)) == np.float32(old) for name, old in _HAMMING.items())
    site.require(same, "that opset has other coefficients")
    site.drop(*_HAMMING)
