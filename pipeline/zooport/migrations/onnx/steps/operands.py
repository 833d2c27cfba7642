"""Attributes that became inputs. Going down, those inputs must be constants."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from zooport.dialects.onnx.constants import literal
from zooport.migrations.onnx.changes import REDUCTIONS, down, up
from zooport.migrations.onnx.functions import reference
from zooport.migrations.onnx.site import Site, ints
from zooport.migrations.onnx.steps.meanings import mask_is_unused
from zooport_codecs.graph import Array, StringTensor
from zooport_codecs.graph.dtypes import shortest

# The opset at which each list of integers became an input, by operator and attribute.
_LISTS = {
    **dict.fromkeys([(op, "axes") for op in ("ReduceSum", "Squeeze", "Unsqueeze")], 13),
    **dict.fromkeys([(op, "axes") for op in REDUCTIONS.split()], 18),
    ("Split", "split"): 13,
}


def can_stay_a_parameter(op: str, name: str, opsets: Sequence[int]) -> bool:
    """Return whether the steps at `opsets` can do without the value of the attribute `name`."""
    return _LISTS.get((op, name)) in opsets


@up(13, "ReduceSum Split Squeeze Unsqueeze")
@up(18, REDUCTIONS)
def list_becomes_input(site: Site) -> None:
    name = "split" if site.root.op == "Split" else "axes"
    value = site.root.attrs.get(name)
    site.drop(name)
    if reference(value):
        site.set_input(1, site.emit("Constant", value_ints=value))
    elif value or site.root.op == "Unsqueeze":
        site.set_input(1, ints(value or []), name)


@down(13, "ReduceSum")
@down(18, REDUCTIONS)
def reduction_axes_become_attribute(site: Site) -> None:
    axes, node = site.fixed(1), site.root
    if axes is not None and axes.size:
        node.attrs["axes"] = axes.ravel().tolist()
    elif site.attr("noop_with_empty_axes"):
        plain = node.op in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")
        site.require(plain, "it reduces over no axes")
        node.op = "Identity"
        site.drop("keepdims")
    site.drop("noop_with_empty_axes")
    site.set_input(1, None)


@down(13, "Split Squeeze Unsqueeze")
def list_becomes_attribute(site: Site) -> None:
    name = "split" if site.root.op == "Split" else "axes"
    if (values := site.fixed(1)) is not None:
        site.require(values.size, f"its input {name!r} is empty")
        site.root.attrs[name] = values.ravel().tolist()
    site.set_input(1, None)


@up(18, "Split")
def split_counts_outputs(site: Site) -> None:
    if site.root.input(1) is None:
        site.root.attrs["num_outputs"] = len(site.root.outputs)


@down(18, "Split")
def split_lists_its_sizes(site: Site) -> None:
    """Replace `num_outputs` with sizes: it allows a smaller last part, and older versions don't."""
    count, axis = site.take("num_outputs"), site.attr("axis")
    if not count or site.root.input(1):
        return
    if (size := site.size(axis)) is not None:
        part = math.ceil(size / count)
        if size % count:
            site.set_input(1, ints([part] * (count - 1) + [size - part * (count - 1)]), "split")
        return
    total = site.emit("Gather", site.emit("Shape", site.input(0)), ints([axis]))
    usual = site.emit("Div", site.emit("Add", total, ints([count - 1])), ints([count]))
    last = site.emit("Sub", total, site.emit("Mul", usual, ints([count - 1])))
    site.set_input(1, site.emit("Concat", *[usual] * (count - 1), last, axis=0))


@up(10, "Slice")
def slice_bounds_become_inputs(site: Site) -> None:
    for index, name in enumerate(("starts", "ends", "axes"), 1):
        if (values := site.take(name)) is not None:
            site.set_input(index, ints(values), name)


@down(10, "Slice")
def slice_bounds_become_attributes(site: Site) -> None:
    steps = site.fixed(4)
    site.require(steps is None or (steps == 1).all(), "that opset has no steps")
    for index, name in enumerate(("starts", "ends", "axes"), 1):
        if (values := site.fixed(index)) is not None:
            site.root.attrs[name] = values.tolist()
    site.rewire(site.input(0))


@up(10, "TopK")
def k_becomes_input(site: Site) -> None:
    site.set_input(1, ints([site.known(site.take("k"), "it has no 'k'")]), "k")


@down(10, "TopK")
def k_becomes_attribute(site: Site) -> None:
    site.root.attrs["k"] = _scalar(site, site.known(site.fixed(1), "it has no 'K'")).item()
    site.set_input(1, None)


@up(11, "Clip")
def clip_bounds_become_inputs(site: Site) -> None:
    for index, name in enumerate(("min", "max"), 1):
        # A missing bound was the end of float32's range, and is now the end of the type's own.
        if name in site.root.attrs or site.dtype() == "float64":
            site.set_input(index, site.const_like(np.array(site.take(name), np.float32), name))


@down(11, "Clip")
def clip_bounds_become_attributes(site: Site) -> None:
    for index, name in enumerate(("min", "max"), 1):
        if (bound := site.fixed(index)) is not None:
            site.root.attrs[name] = _float(site, bound)
        else:
            site.require(site.dtype() != "float64", "that opset would clip to the range of float32")
    if site.attr("min") is not None and site.attr("max") is not None:
        site.root.attrs["min"] = min(site.attr("min"), site.attr("max"))  # then all become `max`
    site.rewire(site.input(0))


@up(11, "Pad")
def pads_become_inputs(site: Site) -> None:
    site.set_input(1, ints(site.known(site.take("pads"), "it has no 'pads'")), "pads")
    fill = np.array(site.take("value"), np.float32)
    if fill or np.signbit(fill):
        site.set_input(2, site.const_like(fill, "value"))


@down(11, "Pad")
def pads_become_attributes(site: Site) -> None:
    site.root.attrs["pads"] = site.known(site.fixed(1), "it has no 'pads'").tolist()
    if (fill := site.fixed(2)) is not None:
        site.root.attrs["value"] = _float(site, fill)
    site.rewire(site.input(0))


@up(12, "Dropout")
def ratio_becomes_input(site: Site) -> None:
    mask_is_unused(site)
    if "ratio" in site.root.attrs:
        site.set_input(1, np.array(site.take("ratio"), np.float32), "ratio")


@down(12, "Dropout")
def ratio_becomes_attribute(site: Site) -> None:
    training = site.fixed(2)
    site.require(training is None or not training.any(), "that opset has no training mode")
    mask_is_unused(site)
    if (ratio := site.peek(1)) is not None:  # outside training it does nothing
        site.root.attrs["ratio"] = shortest(np.float32(_scalar(site, ratio)))
    site.drop("seed")
    site.rewire(site.input(0))


@up(20, "DFT")
def dft_axis_becomes_input(site: Site) -> None:
    site.set_input(2, ints(site.take("axis")), "axis")


@down(20, "DFT")
def dft_axis_becomes_attribute(site: Site) -> None:
    axis = site.fixed(2)
    site.root.attrs["axis"] = -2 if axis is None else _scalar(site, axis).item()
    site.set_input(2, None)


@down(12, "Constant")
def literal_becomes_tensor(site: Site) -> None:
    for name in [name for name in site.root.attrs if name.startswith("value_")]:
        tensor, value = literal(site.root), site.take(name)
        if tensor is None:
            items = value if isinstance(value, list) else [value]
            data = [item.encode() if isinstance(item, str) else item for item in items]
            tensor = StringTensor(data, [len(items)] if items is value else [])
        site.root.attrs["value"] = tensor


@down(9, "Constant")
def constant_becomes_initializer(site: Site) -> None:
    """Use an initializer for any type but floats, which were all that Constant could yield."""
    tensor, value = literal(site.root), site.root.output
    if tensor is not None and not tensor.dtype.startswith("float") and not value.is_output:
        site.graph.remove(site.root)
        value.const, value.dtype, value.shape = tensor, tensor.dtype, tensor.shape
        site.declare(value)


def _scalar(site: Site, array: Array) -> Array:
    site.require(array.size == 1, f"it has {array.size} numbers where one belongs")
    return array.reshape(())


def _float(site: Site, array: Array) -> float:
    """Return the one element of `array` as a float attribute, which is a float32."""
    number = _scalar(site, array)
    site.require(number.dtype.kind == "f", f"that opset does not take {number.dtype}")
    with np.errstate(over="ignore"):
        rounded = np.float32(number)
    site.require(rounded == number or np.isnan(number), f"float32 cannot hold {number}")
    return shortest(rounded)
