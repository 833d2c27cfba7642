"""Operators that ONNX Runtime defines in the standard domain, at opsets where ONNX has none.

Its optimiser writes the two normalisations and the copies. The others were experiments of early
ONNX, which the runtime still takes below opset 10.
"""

from __future__ import annotations

import numpy as np

from zooport.migrations.onnx.schemas import Schema, bare_schema, schema
from zooport.migrations.onnx.site import Site, ints
from zooport.migrations.steps import Steps
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Value, dtypes

SINCE = 1  # the runtime's version of each
STEPS = Steps[int, Site]()

_WRITTEN_FOR = 11  # the opset of the nodes that are added here
_END = np.iinfo(np.int64).max
_DEFAULTS: dict[str, dict[str, float]] = {
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "ImageScaler": {"scale": 1.0},
    "MeanVarianceNormalization": {"across_channels": 0, "normalize_variance": 1},
    "Scale": {"scale": 1.0},
}


def runtime_schema(op: str) -> Schema:
    return bare_schema(_DEFAULTS.get(op, {}))


@STEPS.on(SINCE, "DisentangledAttention_TRT EfficientNMS_TRT")
@STEPS.on(SINCE, "MultilevelCropAndResize_TRT PyramidROIAlign_TRT")
def plug_in_stays(site: Site) -> None:
    """Keep the node, which is the same at every opset and has no standard form."""


@STEPS.on(SINCE, "LayerNormalization ThresholdedRelu")
def standard_operator_takes_over(site: Site) -> None:
    """Treat the node as the standard operator of the same meaning, if the target has that."""
    if schema(site.root.op, site.target) is None:
        return
    site.opset = 17 if site.root.op == "LayerNormalization" else 10
    if site.root.op == "LayerNormalization":
        _give_norm_one_type(site)


def _give_norm_one_type(site: Site) -> None:
    """Cast the input to the type of the scale, which the runtime's norm lets differ."""
    given, wanted = site.dtype(0), site.dtype(1)
    if given is None or wanted is None or given == wanted:
        return
    is_wider = dtypes.lookup(wanted).bits > dtypes.lookup(given).bits
    site.require(is_wider, "that opset needs one type for its input and its scale")
    site.set_input(0, site.emit("Cast", site.input(0), to=CODES[wanted]))


@STEPS.on(SINCE, "SimplifiedLayerNormalization")
def simplified_norm_becomes_rms_norm(site: Site) -> None:
    """Rename the node if the standard has its equal. Otherwise it keeps the runtime's kernel."""
    node = site.root
    if schema("RMSNormalization", site.target) and not any(node.outputs[1:]):
        node.op, site.opset = "RMSNormalization", 23
        del node.outputs[1:]


@STEPS.on(SINCE, "MemcpyFromHost MemcpyToHost")
def copy_becomes_identity(site: Site) -> None:
    site.root.op = "Identity"


@STEPS.on(SINCE, "DynamicSlice")
def dynamic_slice_becomes_slice(site: Site) -> None:
    site.root.op, site.opset = "Slice", _WRITTEN_FOR


@STEPS.on(SINCE, "MeanVarianceNormalization")
def normalization_names_its_axes(site: Site) -> None:
    if schema(site.root.op, site.target) is None:
        return
    axes = [0, 1, 2, 3] if site.take("across_channels") else [0, 2, 3]
    site.opset = 9
    if site.take("normalize_variance"):
        site.root.attrs["axes"] = axes
    else:
        x = site.input(0)
        site.replace(site.emit("Sub", x, site.emit("ReduceMean", x, axes=axes)))


@STEPS.on(SINCE, "Affine")
def affine(site: Site) -> None:
    site.opset = _WRITTEN_FOR
    site.replace(site.emit("Add", _times(site, site.input(0), "alpha"), _number(site, "beta")))


@STEPS.on(SINCE, "Scale")
def scale(site: Site) -> None:
    site.opset = _WRITTEN_FOR
    site.replace(_times(site, site.input(0), "scale"))


@STEPS.on(SINCE, "ParametricSoftplus ScaledTanh")
def scaled_activation(site: Site) -> None:
    site.opset = _WRITTEN_FOR
    activation = "Tanh" if site.root.op == "ScaledTanh" else "Softplus"
    site.replace(_times(site, site.emit(activation, _times(site, site.input(0), "beta")), "alpha"))


@STEPS.on(SINCE, "ImageScaler")
def image_scaler(site: Site) -> None:
    site.opset = _WRITTEN_FOR
    y = _times(site, site.input(0), "scale")
    if bias := site.attr("bias"):
        y = site.emit("Add", y, site.const_like(np.float32(bias).reshape(-1, 1, 1), "bias"))
    site.replace(y)


@STEPS.on(SINCE, "Crop")
def crop(site: Site) -> None:
    site.opset = _WRITTEN_FOR
    border, size = site.attr("border") or [], site.attr("scale")
    site.require(len(border) == 4, "its border is not four numbers")
    left, top, right, bottom = border
    ends = [top + size[0], left + size[-1]] if size else [-bottom or _END, -right or _END]
    site.replace(site.emit("Slice", site.input(0), ints([top, left]), ints(ends), ints([2, 3])))


def _number(site: Site, name: str) -> Value:
    number = site.known(site.attr(name), f"it has no {name!r}")
    return site.const_like(np.array(number, np.float32), name)


def _times(site: Site, value: Value, name: str) -> Value:
    return site.emit("Mul", value, _number(site, name))
