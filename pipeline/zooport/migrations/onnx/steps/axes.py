"""Changes in how axes and indices are counted."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from zooport.migrations.onnx.changes import REDUCTIONS, down, up
from zooport.migrations.onnx.site import Site, ints
from zooport.migrations.onnx.steps.reshape import ALLOW_ZERO
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Shape

_SOFTMAXES = "Hardmax LogSoftmax Softmax"


@up(13, _SOFTMAXES)
def softmax_stops_flattening(site: Site) -> None:
    """Flatten the input, since the operator treated all axes from `axis` on as one."""
    axis, x, shape = site.attr("axis"), site.input(0), site.shape()
    if axis == -1 or (shape is not None and all(size == 1 for size in shape[axis:][1:])):
        site.root.attrs["axis"] = axis
        return
    site.root.attrs["axis"] = -1
    site.set_input(0, site.emit("Flatten", x, axis=axis))
    if site.target < ALLOW_ZERO and _only_first_axis_may_be_empty(shape, axis):
        site.then("Reshape", site.emit("Shape", x))
    else:
        site.then("Reshape", site.emit("Shape", x), opset=ALLOW_ZERO, allowzero=1)


def _only_first_axis_may_be_empty(shape: Shape | None, axis: int) -> bool:
    """Return whether an older Reshape, which copies a size of 0 from its input, undoes Flatten."""
    if shape is None or axis in (0, -len(shape)):
        return False
    return all(isinstance(size, int) and size for size in shape[1:])


@down(13, _SOFTMAXES)
def softmax_works_on_the_last_axis(site: Site) -> None:
    axis = site.attr("axis")
    if axis != -1 and axis != (last := site.rank() - 1):
        site.require(-last - 1 <= axis <= last, f"its axis, {axis}, is out of range")
        swap = list(range(last + 1))
        swap[axis], swap[last] = last, axis % (last + 1)
        site.set_input(0, site.emit("Transpose", site.input(0), perm=swap))
        site.then("Transpose", perm=list(swap))
        axis = last
    site.root.attrs["axis"] = axis


@down(11, f"ArgMax ArgMin Compress Concat Flatten Split {_SOFTMAXES}")
def axis_counts_from_the_front(site: Site) -> None:
    if (axis := site.attr("axis")) is not None and axis < 0:
        site.root.attrs["axis"] = axis + site.rank()


@down(11, "TopK")
def top_k_sorts(site: Site) -> None:
    site.drop("sorted")  # unsorted results may come in any order, so also in this one
    if site.attr("axis") != -1:
        axis_counts_from_the_front(site)


@down(11, f"{REDUCTIONS} ReduceSum Squeeze Unsqueeze")
def axes_count_from_the_front(site: Site) -> None:
    axes = site.attr("axes") or []
    if any(axis < 0 for axis in axes):
        rank = site.rank() + (len(axes) if site.root.op == "Unsqueeze" else 0)
        site.root.attrs["axes"] = sorted(axis + rank if axis < 0 else axis for axis in axes)


@down(11, "Slice")
def slice_axes_count_from_the_front(site: Site) -> None:
    if (axes := site.fixed(3)) is not None and (axes < 0).any():
        site.set_input(3, np.where(axes < 0, axes + site.rank(), axes), "axes")


@down(11, "Scan")
def scan_axes_are_not_negative(site: Site) -> None:
    axes = [*(site.attr("scan_input_axes") or ()), *(site.attr("scan_output_axes") or ())]
    site.require(min(axes, default=0) >= 0, "that opset takes no negative axes")


@down(11, "OneHot")
def one_hot_indices_are_not_negative(site: Site) -> None:
    indices = site.peek(0)
    site.require(indices is not None and (indices >= 0).all(), "its indices may be negative")
    if (axis := site.attr("axis")) < -1:
        site.root.attrs["axis"] = axis + site.rank() + 1


@down(11, "Gather")
def indices_count_from_the_front(site: Site) -> None:
    axis, known = site.attr("axis"), site.peek(1)
    if known is not None and (known >= 0).all():
        return
    if known is not None and (size := site.size(axis)) is not None:
        site.set_input(1, np.where(known < 0, known + size, known), "indices")
        return
    indices = site.input(1)
    code = CODES[site.known(site.dtype(1), f"the type of {indices.name!r} is unknown")]
    position = ints(axis if axis >= 0 else axis + site.rank())
    length = site.emit("Gather", site.emit("Shape", site.input(0)), position)
    as_float = site.emit("Cast", indices, to=TensorProto.FLOAT)  # all that the oldest Less takes
    negative = site.emit("Cast", site.emit("Less", as_float, np.zeros((), np.float32)), to=code)
    shift = site.emit("Mul", negative, site.emit("Cast", length, to=code))
    site.set_input(1, site.emit("Add", indices, shift))


@up(11, "Scatter")
def scatter_is_renamed(site: Site) -> None:
    site.root.op = "ScatterElements"


@down(11, "Scatter ScatterElements")
def scatter_has_its_old_name(site: Site) -> None:
    indices_count_from_the_front(site)
    site.root.op = "Scatter"


@down(15, "Shape")
def shape_is_sliced_afterwards(site: Site) -> None:
    start, end = site.take("start"), site.take("end")
    if start or end is not None:
        site.then("Slice", ints([start]), ints([np.iinfo(np.int64).max if end is None else end]))


@down(18, "Pad")
def pads_cover_every_axis(site: Site) -> None:
    if (axes := site.fixed(3)) is None:
        return
    rank, count = site.rank(), axes.size
    site.require(all(-rank <= axis < rank for axis in axes), "its axes are out of range")
    source = np.full((2, rank), 2 * count)  # the place of a zero, put after the given pads
    source[:, axes] = np.arange(2 * count).reshape(2, count)
    if (pads := site.peek(1)) is not None:
        site.set_input(1, np.append(pads, 0)[source.ravel()], "pads")
    else:
        padded = site.emit("Concat", site.input(1), ints([0]), axis=0)
        site.set_input(1, site.emit("Gather", padded, ints(source.ravel())))
    site.set_input(3, None)
