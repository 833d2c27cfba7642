"""Folding a Pad into the convolution or the pool that reads it."""

from __future__ import annotations

import math
from typing import Any

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.patterns import scalar_of, setting
from zooport.passes.onnx.simplify.opset_forms import maker, shape_of
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import Node, Value


@rule(op("Conv|AveragePool|MaxPool", op("Pad", "x", ..., name="pad", shared=True), ...))
def fold_pad(m: OnnxMatch, x: Value, pad: Node) -> Replacement:
    """Fold a Pad into the padding of the Conv, AveragePool or MaxPool after it."""
    attrs = dict(m.root.attrs)
    m.require(attrs.pop("auto_pad", "NOTSET") in ("NOTSET", "VALID"), "the padding is automatic")
    m.require(pad.attrs.get("mode", "constant") == "constant", "the Pad does not fill")
    fill = scalar_of(m, pad.input(2)) if pad.input(2) else pad.attrs.get("value", 0)
    if m.root.op == "MaxPool":
        never_wins = fill == -math.inf or (fill == 0 and maker(m, x, "Relu"))
        m.require(never_wins, "the fill could be the maximum")
    else:
        m.require(fill == 0, "the fill is not zero")
    added = _spatial_pads(m, x, pad)
    own = attrs.get("pads", [0] * len(added))
    m.require(len(own) == len(added), "the ranks differ")
    attrs["pads"] = [a + b for a, b in zip(own, added, strict=True)]
    if m.root.op != "Conv":
        _check_pool(m, attrs)
        lengths = shape_of(m, x)[2:]
        pairs = zip(lengths * 2, added, strict=False)
        is_filled = all(m.dialect.is_never_zero(length) for length, margin in pairs if margin)
        m.require(is_filled, "ONNX Runtime cannot pool an axis that may be empty")
    if m.root.op == "AveragePool":
        counts = attrs.get("count_include_pad") or not any(own)
        m.require(counts, "the pool does not count its own padding")
        attrs["count_include_pad"] = 1
    return m.node(m.root.op, x, *m.root.inputs[1:], attrs=attrs, like=m.root)


def _spatial_pads(m: OnnxMatch, x: Value, pad: Node) -> list[int]:
    """Return the pads of the spatial axes: all the starts, and then all the ends."""
    pads = m.known(setting(m, pad, "pads", 1), "the pads are missing")
    axes = setting(m, pad, "axes", 3)
    rank = len(pads) // 2 if axes is None else len(shape_of(m, x))
    axes = list(range(rank)) if axes is None else axes
    m.require(len(pads) == 2 * len(axes) and all(-rank <= a < rank for a in axes), "bad pads")
    starts, ends = [0] * rank, [0] * rank
    for index, axis in enumerate(axes):
        starts[axis], ends[axis] = pads[index], pads[len(axes) + index]
    m.require(not any(starts[:2] + ends[:2]), "the batch or the channels are padded")
    m.require(min(pads, default=0) >= 0, "the Pad crops")
    return starts[2:] + ends[2:]


def _check_pool(m: OnnxMatch, attrs: dict[str, Any]) -> None:
    m.require(not attrs.get("ceil_mode"), "ceil_mode treats padding and input differently")
    m.require(set(attrs.get("dilations", ())) <= {1}, "a window could miss the input")
    kernel = attrs.get("kernel_shape", [])
    m.require(len(attrs["pads"]) == 2 * len(kernel), "the ranks differ")
    inside = all(pad < size for pad, size in zip(attrs["pads"], kernel * 2, strict=True))
    m.require(inside, "a window could miss the input")


RULES = [fold_pad]
