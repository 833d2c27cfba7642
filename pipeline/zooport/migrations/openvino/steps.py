"""Single steps between the definitions of an operator, each of which edits a node in place.

New attributes are always written out, since the runtime has no default for some of them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zooport.migrations.steps import NodeEditor, Steps
from zooport_codecs.formats.openvino import types
from zooport_codecs.graph import Array, Dim, Node, Shape, Value


class Site(NodeEditor):
    """An editor that names values as OpenVINO does, and keeps what a layer's ports say."""

    def __init__(self, root: Node) -> None:
        super().__init__(root, root.name)

    def name_for(self, role: str) -> str:
        return f"{self.stem}/{role}"

    def rewire(self, *values: Value | None) -> None:
        extras = self.root.extras
        details = dict(zip(self.root.inputs, extras.pop("inputs", ()), strict=False))
        super().rewire(*values)
        kept = [details.get(value, {}) for value in values]
        if any(kept):
            extras["inputs"] = kept

    def integers(self, key: str) -> list[int]:
        return types.integers(str(self.root.attrs.get(key, "")), key)

    def add_output(self, dtype: str | None, shape: Shape | None) -> None:
        index = len(self.root.outputs)
        self.root.set_output(index, Value(f"{self.stem}.{index}", dtype, shape))


# A step is registered under the operator's name in lower case, and the definition that it leads to.
STEPS = Steps[int, Site]()


def _adding(version: int, op: str, **attrs: str) -> None:
    """Register a definition that means the same as the last, once it has these attributes."""

    @STEPS.on(version, op)
    def add_attributes(site: Site) -> None:
        site.root.attrs.update(attrs)


def _is_true(text: object) -> bool:
    return str(text).lower() in ("true", "1")


def bucketize_from_extension(site: Site) -> None:
    dtype = site.root.output.dtype
    site.require(dtype in ("int32", "int64"), "its port does not say whether it yields i32 or i64")
    site.root.attrs.setdefault("with_right_bound", "true")
    site.root.attrs["output_type"] = types.element_type(dtype)
    site.root.version = "opset3"


@STEPS.on(3, "topk")
def top_k_3(site: Site) -> None:
    site.root.attrs.setdefault("index_element_type", "i32")


@STEPS.on(8, "maxpool")
def max_pool_8(site: Site) -> None:
    ones = ", ".join("1" for _ in site.integers("kernel"))
    site.root.attrs.update(dilations=ones, index_element_type="i64", axis="0")
    site.add_output("int64", site.root.output.shape)


@STEPS.on(16, "avgpool")
def avg_pool_16(site: Site) -> None:
    site.root.attrs["dilations"] = ", ".join("1" for _ in site.integers("kernel"))


@STEPS.on(4, "nonmaxsuppression")
def non_max_suppression_4(site: Site) -> None:
    """Declare the new shape: `limit` now bounds the boxes of each class and batch, not of all."""
    scores, limit = site.input(1).shape, site.root.input(2)
    sizes = [dim for dim in scores or () if isinstance(dim, int)]
    rows = None
    if len(sizes) == 3 and limit and limit.const is not None and limit.const.size == 1:
        batches, classes, boxes = sizes
        if limit.const.carrier.kind in "iu":
            rows = min(boxes, max(0, int(limit.const.numpy().item()))) * batches * classes
    site.root.output.shape = (rows, 3)


@STEPS.on(5, "nonmaxsuppression")
def non_max_suppression_5(site: Site) -> None:
    site.root.output.shape = (None, 3)
    site.add_output("float32", (None, 3))
    site.add_output(site.root.output.dtype, (1,))


@STEPS.on(4, "interpolate")
def interpolate_4(site: Site) -> None:
    data, sizes, attrs = site.input(0), site.input(1), site.root.attrs
    shape, axes = data.shape or (), sorted(set(site.integers("axes")))
    rank, mode = len(shape), str(attrs.get("mode", "")).lower()
    site.require(axes and 0 <= axes[0] <= axes[-1] < rank, "its axes are not within a known rank")
    site.require(mode in ("nearest", "linear", "cubic"), f"its mode {mode!r} has no successor")
    site.require(
        mode != "linear" or rank <= 5, "linear interpolation above rank 5 has no successor"
    )
    pads = {key: attrs.get(key, "0") for key in ("pads_begin", "pads_end")}
    padded = any(any(site.integers(key)) for key in pads)
    if _is_true(attrs.get("align_corners", "true")):
        coordinates = "align_corners"
    elif mode == "linear" and not padded and (rank, axes) != (4, [2, 3]):
        coordinates = "half_pixel"
    else:
        coordinates = "asymmetric"
    scales = _scales(sizes, [shape[axis] for axis in axes])
    added = site.const(scales, role="scales"), site.const(np.array(axes, np.int64), role="axes")
    site.rewire(data, sizes, *added)
    for key in ("axes", "align_corners"):
        attrs.pop(key, None)
    attrs.update(
        mode="linear_onnx" if mode == "linear" and rank < 5 else mode,
        shape_calculation_mode="sizes",
        coordinate_transformation_mode=coordinates,
        nearest_mode="simple",
        antialias=attrs.get("antialias", "false"),
        cube_coeff="-0.75",
        **pads,
    )


def _scales(sizes: Value, dims: Sequence[Dim]) -> Array:
    """Return the scales from `dims` to `sizes`, or ones if they are unknown.

    With sizes given, the runtime requires scales but does not read them.
    """
    known = [dim for dim in dims if isinstance(dim, int) and dim]
    tensor = sizes.const
    is_list = tensor is not None and tensor.carrier.kind in "iu" and tensor.shape == (len(dims),)
    if tensor is None or not is_list or len(known) != len(dims):
        return np.ones(len(dims), np.float32)
    return np.asarray(tensor.numpy() / np.array(known), np.float32)


@STEPS.on(11, "interpolate")
def interpolate_11(site: Site) -> None:
    mode = str(site.root.attrs.get("shape_calculation_mode", "")).lower()
    site.require(
        mode in ("sizes", "scales"), "it does not say whether its sizes or its scales count"
    )
    site.rewire(site.input(0), site.input(1 if mode == "sizes" else 2), *site.root.inputs[3:])


@STEPS.on(4, "range")
def range_4(site: Site) -> None:
    site.require(site.root.output.dtype, "its port does not give its type")
    site.root.attrs["output_type"] = types.element_type(site.root.output.dtype)


@STEPS.on(5, "batchnorminference")
def batch_norm_inference_5(site: Site) -> None:
    gamma, beta, data, mean, variance = (site.input(index) for index in range(5))
    site.rewire(data, gamma, beta, mean, variance)


@STEPS.on(8, "gathernd")
def gather_nd_8(site: Site) -> None:
    batch_dims = site.integers("batch_dims") or [0]
    site.require(batch_dims[0] <= 1, "it flattens its batch axes, which GatherND-8 does not")


@STEPS.on(8, "detectionoutput")
def detection_output_8(site: Site) -> None:
    site.root.attrs.pop("num_classes", None)  # now it follows from the shapes


@STEPS.on(3, "broadcast")
def broadcast_3(site: Site) -> None:
    site.root.attrs.setdefault("mode", "numpy")


_adding(14, "avgpool")
_adding(7, "gather", batch_dims="0")
_adding(8, "gather")
_adding(7, "gelu", approximation_mode="ERF")
_adding(14, "maxpool")
_adding(3, "nonmaxsuppression", output_type="i64")
_adding(9, "nonmaxsuppression")
_adding(16, "onehot", negative_indices_mode="ignore_negative")
_adding(12, "pad")
_adding(8, "priorbox", min_max_aspect_ratios_order="true")
_adding(9, "roialign", aligned_mode="asymmetric")
_adding(12, "scatterelementsupdate", reduction="none", use_init_val="true")
_adding(15, "scatterndupdate", reduction="none")
_adding(3, "shapeof", output_type="i64")
_adding(8, "softmax")
_adding(15, "squeeze", allow_axis_skip="false")
_adding(11, "topk", stable="false")
