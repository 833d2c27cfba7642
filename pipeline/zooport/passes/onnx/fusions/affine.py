"""Folding `x * scale + shift` into the weights of the layer beside it."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.layers import Layer, affine_of, arithmetic
from zooport.passes.onnx.fusions.patterns import add, fits_into
from zooport.passes.onnx.fusions.weights import narrowed, wide
from zooport.passes.onnx.simplify.opset_forms import maker, shape_of
from zooport.rewrite import Replacement, const, op, rule
from zooport_codecs.graph import Array, Node, Tensor, Value

# (x + c) * w becomes x * w + c * w, whose terms may cancel. Under this bound on the sum of
# |c * w|, the rounding error that float32 adds stays near 1e-5.
MAX_SHIFT_RESPONSE = 100.0

_LAYERS = "Conv|ConvTranspose|Gemm|MatMul"
_LAYER = op(_LAYERS, ..., name="layer")
_STATISTICS = [const(name) for name in ("gamma", "beta", "mean", "variance")]


@rule(op("BatchNormalization", _LAYER, *_STATISTICS))
def fold_batch_norm(
    m: OnnxMatch, layer: Node, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor
) -> Replacement:
    """Fold a BatchNormalization into the Conv, ConvTranspose, Gemm or MatMul before it."""
    attrs, target = m.root.attrs, Layer.of(m, layer)
    training = attrs.get("training_mode") or any(m.root.outputs[1:])
    m.require(not training, "the statistics are the batch's")
    m.require(target.is_conv or target.rank == 2, "the channels are not the last axis")
    shapes = {tensor.shape for tensor in (gamma, beta, mean, variance)}
    m.require(shapes == {(target.channels(target.output_axis),)}, "the channels differ")
    with np.errstate(all="ignore"):
        scale = wide(gamma) / np.sqrt(wide(variance) + attrs.get("epsilon", 1e-5))
        shift = wide(beta) - wide(mean) * scale
    return target.followed_by(scale, shift)


@rule(arithmetic(_LAYER))
def fold_after_layer(m: OnnxMatch, layer: Node, y: Value, c: Tensor) -> Replacement:
    """Fold a bias or a scale into the Conv, ConvTranspose, Gemm or MatMul before it."""
    target = Layer.of(m, layer)
    is_bias = layer.op == "MatMul" and m.root.op in ("Add", "Sub")
    m.require(not is_bias or target.rank == 2, "Gemm needs rank 2")
    return target.followed_by(*affine_of(m, y, target.per_channel(c, target.output_axis)))


@rule(
    arithmetic(add(op("MatMul", ..., name="layer"), const("bias"))),
    name="fold_after_layer",
)
def _fold_after_bias(m: OnnxMatch, layer: Node, bias: Tensor, y: Value, c: Tensor) -> Replacement:
    """Fold a bias or a scale into the Conv, ConvTranspose, Gemm or MatMul before it."""
    target = Layer.of(m, layer)
    scale, shift = affine_of(m, y, target.per_channel(c, target.output_axis))
    with np.errstate(all="ignore"):
        numbers = target.per_channel(bias, target.output_axis) * scale + shift
    product = target.followed_by(scale, np.zeros_like(scale))
    return m.node("Add", product, narrowed(m, numbers, c.dtype))


_VIEW = op(
    "Transpose|Squeeze|Reshape", op("Conv|ConvTranspose", ..., name="layer"), ..., name="view"
)


@rule(arithmetic(_VIEW), name="fold_after_layer")
def _fold_after_view(m: OnnxMatch, layer: Node, view: Node, y: Value, c: Tensor) -> Replacement:
    """Fold a bias or a scale into the Conv, ConvTranspose, Gemm or MatMul before it."""
    target, shape = Layer.of(m, layer), shape_of(m, y)
    if view.op == "Transpose":
        axis = view.attrs.get("perm", range(len(shape))[::-1]).index(1)
    else:
        axis = 1
        m.require(shape[:2] == shape_of(m, layer.output)[:2], "the channels are reshaped")
    count = target.channels(target.output_axis)
    layout = tuple(count if index == axis else 1 for index in range(len(shape)))
    m.require(fits_into(c.shape, layout), "the constant is not one for each channel")
    result = target.followed_by(*affine_of(m, y, np.broadcast_to(wide(c).ravel(), count)))
    return m.node(view.op, result, *view.inputs[1:], like=view)


@rule(op(_LAYERS, arithmetic("x", name="step"), ...))
def fold_before_layer(m: OnnxMatch, step: Node, x: Value, c: Tensor) -> Replacement:
    """Fold a scale or a shift into the Conv, ConvTranspose, Gemm or MatMul after it."""
    layer, target = m.root, Layer.of(m, m.root)
    m.require(not layer.attrs.get("transA") or c.size == 1, "the input is transposed")
    m.require(not c.shape or fits_into(c.shape, shape_of(m, x)), "the constant may enlarge x")
    scale, shift = affine_of(m, x, target.per_channel(c, target.input_axis), step)
    inputs = [x, *layer.inputs[1:]]
    if shift.any():
        inputs[2:] = [_bias_for_shift(m, target, shift)]
    m.require(not _may_end_formula(m, step, x), "the step may end a norm or an activation")
    inputs[1] = target.scaled_weight(scale, target.input_axis)
    attrs = {key: attr for key, attr in layer.attrs.items() if key != "beta" or not shift.any()}
    return m.node(layer.op, *inputs, attrs=attrs, like=layer)


def _may_end_formula(m: OnnxMatch, step: Node, x: Value) -> bool:
    """Runtimes fuse a norm or a Gelu that is spelled out, but only with its last scale or shift."""
    if step.op == "Mul" and maker(m, x, "Div", "Cast"):
        return True
    before = {"Mul": ("Add", "Div", "Pow", "Reciprocal"), "Add": ("Div",)}.get(step.op, ())
    product = maker(m, x, "Mul")
    return product is not None and any(maker(m, factor, *before) for factor in product.inputs)


def _bias_for_shift(m: OnnxMatch, target: Layer, shift: Array) -> Value:
    layer, dtype = target.node, target.weight.dtype
    m.require(layer.op in ("Conv", "Gemm"), "no bias can stand for the shift")
    pads = any(layer.attrs.get("pads", ())) or "SAME" in layer.attrs.get("auto_pad", "")
    m.require(not pads, "the padding would be shifted too")
    with np.errstate(all="ignore"):
        response, magnitude = target.response(shift)
    accurate = dtype != "float16" and magnitude.max() <= MAX_SHIFT_RESPONSE
    m.require(accurate, "cancellation would cost precision")
    return m.const(narrowed(m, target.bias() + response, dtype))


RULES = [fold_batch_norm, fold_after_layer, _fold_after_bias, _fold_after_view, fold_before_layer]
