"""Single steps between the definitions of an operator, each of which edits a node in place.

New attributes are always written out, since the runtime has no default for some of them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.openvino import types
from zooport_codecs.graph import Array, ArrayTensor, Node, Shape, Value

Step: TypeAlias = Callable[[Node], None]


def adding(**defaults: str) -> Step:
    """The new definition means the same with these attributes, which the old one ignores."""
    return lambda node: node.attrs.update(defaults)


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise ModelError(reason)


def _input(node: Node, index: int) -> Value:
    value = node.input(index)
    if value is None:
        raise ModelError(f"it has no input {index}")
    return value


def _integers(node: Node, key: str) -> list[int]:
    return types.integers(str(node.attrs.get(key, "")), key)


def _is_true(text: object) -> bool:
    return str(text).lower() in ("true", "1")


def _constant(node: Node, role: str, array: Array) -> Value:
    assert node.graph is not None
    return node.graph.declare(Value.constant(f"{node.name}/{role}", ArrayTensor(array)))


def _rewire(node: Node, inputs: list[Value | None]) -> None:
    """Give `node` other inputs. What its ports say of a value stays with that value."""
    old = list(node.inputs)
    details = dict(zip(old, node.extras.pop("inputs", ()), strict=False))
    node.set_inputs(inputs)
    if any(kept := [details.get(value, {}) for value in inputs]):
        node.extras["inputs"] = kept
    for value in old:
        if value and value.const is not None and value.graph and not value.is_used:
            value.graph.undeclare(value)


def _add_output(node: Node, dtype: str | None, shape: Shape | None) -> None:
    index = len(node.outputs)
    node.set_output(index, Value(f"{node.name}.{index}", dtype, shape))


def bucketize_from_extension(node: Node) -> None:
    dtype = node.output.dtype
    _require(dtype in ("int32", "int64"), "its port does not say whether it yields i32 or i64")
    node.attrs.setdefault("with_right_bound", "true")
    node.attrs["output_type"] = types.element_type(dtype)
    node.version = "opset3"


def _top_k_3(node: Node) -> None:
    node.attrs.setdefault("index_element_type", "i32")


def _max_pool_8(node: Node) -> None:
    ones = ", ".join("1" for _ in _integers(node, "kernel"))
    node.attrs.update(dilations=ones, index_element_type="i64", axis="0")
    _add_output(node, "int64", node.output.shape)


def _avg_pool_16(node: Node) -> None:
    node.attrs["dilations"] = ", ".join("1" for _ in _integers(node, "kernel"))


def _non_max_suppression_4(node: Node) -> None:
    """At most `limit` boxes for each class and batch, where there was a bound on all together."""
    scores, limit = _input(node, 1).shape, node.input(2)
    sizes = [dim for dim in scores or () if isinstance(dim, int)]
    rows = None
    if len(sizes) == 3 and limit and limit.const is not None and limit.const.size == 1:
        batches, classes, boxes = sizes
        if limit.const.carrier.kind in "iu":
            rows = min(boxes, max(0, int(limit.const.numpy().item()))) * batches * classes
    node.output.shape = (rows, 3)


def _non_max_suppression_5(node: Node) -> None:
    node.output.shape = (None, 3)
    _add_output(node, "float32", (None, 3))
    _add_output(node, node.output.dtype, (1,))


def _interpolate_4(node: Node) -> None:
    data, sizes, attrs = _input(node, 0), _input(node, 1), node.attrs
    shape, axes = data.shape or (), sorted(set(_integers(node, "axes")))
    rank, mode = len(shape), str(attrs.get("mode", "")).lower()
    _require(axes and 0 <= axes[0] <= axes[-1] < rank, "its axes are not within a known rank")
    _require(mode in ("nearest", "linear", "cubic"), f"its mode {mode!r} has no successor")
    _require(mode != "linear" or rank <= 5, "linear interpolation above rank 5 has no successor")
    pads = {key: attrs.get(key, "0") for key in ("pads_begin", "pads_end")}
    padded = any(any(_integers(node, key)) for key in pads)
    if _is_true(attrs.get("align_corners", "true")):
        coordinates = "align_corners"
    elif mode == "linear" and not padded and (rank, axes) != (4, [2, 3]):
        coordinates = "half_pixel"
    else:
        coordinates = "asymmetric"
    # With sizes given, the scales are required but not read, so ones stand in for unknown ones.
    scales = np.ones(len(axes), np.float32)
    dims = [dim for axis in axes if isinstance(dim := shape[axis], int) and dim]
    known = sizes.const is not None and sizes.const.carrier.kind in "iu"
    if sizes.const is not None and known and sizes.const.shape == (len(dims),) == scales.shape:
        scales = (sizes.const.numpy() / np.array(dims)).astype(np.float32)
    added = _constant(node, "scales", scales), _constant(node, "axes", np.array(axes, np.int64))
    _rewire(node, [data, sizes, *added])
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


def _interpolate_11(node: Node) -> None:
    mode = str(node.attrs.get("shape_calculation_mode", "")).lower()
    _require(mode in ("sizes", "scales"), "it does not say whether its sizes or its scales count")
    _rewire(node, [_input(node, 0), _input(node, 1 if mode == "sizes" else 2), *node.inputs[3:]])


def _range_4(node: Node) -> None:
    _require(node.output.dtype, "its port does not give its type")
    node.attrs["output_type"] = types.element_type(node.output.dtype)


def _batch_norm_inference_5(node: Node) -> None:
    gamma, beta, data, mean, variance = (_input(node, index) for index in range(5))
    _rewire(node, [data, gamma, beta, mean, variance])


def _gather_nd_8(node: Node) -> None:
    batch_dims = _integers(node, "batch_dims") or [0]
    _require(batch_dims[0] <= 1, "it flattens its batch axes, which GatherND-8 does not")


def _detection_output_8(node: Node) -> None:
    node.attrs.pop("num_classes", None)  # now it follows from the shapes


# By the operator's name in lower case, and the definition that the step leads to.
STEPS: dict[tuple[str, int], Step] = {
    ("avgpool", 14): adding(),
    ("avgpool", 16): _avg_pool_16,
    ("batchnorminference", 5): _batch_norm_inference_5,
    ("broadcast", 3): lambda node: node.attrs.update(mode=node.attrs.get("mode", "numpy")),
    ("detectionoutput", 8): _detection_output_8,
    ("gather", 7): adding(batch_dims="0"),
    ("gather", 8): adding(),
    ("gathernd", 8): _gather_nd_8,
    ("gelu", 7): adding(approximation_mode="ERF"),
    ("interpolate", 4): _interpolate_4,
    ("interpolate", 11): _interpolate_11,
    ("maxpool", 8): _max_pool_8,
    ("maxpool", 14): adding(),
    ("nonmaxsuppression", 3): adding(output_type="i64"),
    ("nonmaxsuppression", 4): _non_max_suppression_4,
    ("nonmaxsuppression", 5): _non_max_suppression_5,
    ("nonmaxsuppression", 9): adding(),
    ("onehot", 16): adding(negative_indices_mode="ignore_negative"),
    ("pad", 12): adding(),
    ("priorbox", 8): adding(min_max_aspect_ratios_order="true"),
    ("range", 4): _range_4,
    ("roialign", 9): adding(aligned_mode="asymmetric"),
    ("scatterelementsupdate", 12): adding(reduction="none", use_init_val="true"),
    ("scatterndupdate", 15): adding(reduction="none"),
    ("shapeof", 3): adding(output_type="i64"),
    ("softmax", 8): adding(),
    ("squeeze", 15): adding(allow_axis_skip="false"),
    ("topk", 3): _top_k_3,
    ("topk", 11): adding(stable="false"),
}
