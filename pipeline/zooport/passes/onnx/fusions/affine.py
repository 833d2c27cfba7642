"""Folding `x * scale + shift` into the weights of the layer beside it."""

from __future__ import annotations

from itertools import islice

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.layers import Layer, affine_of, arithmetic
from zooport.passes.onnx.fusions.patterns import add, fits_into
from zooport.passes.onnx.fusions.weights import FLOATS, constant_of, wide
from zooport.passes.onnx.simplify.opset_forms import maker, shape_of
from zooport.passes.scaling import narrowed
from zooport.rewrite import Replacement, const, op, rule
from zooport_codecs.graph import Array, Node, Tensor, Value

# (x + c) * w becomes x * w + c * w, whose terms may cancel. While the sum of |c * w|, times any
# later gain, is under this bound, the rounding error that float32 adds stays near 1e-5.
MAX_SHIFT_RESPONSE = 100.0
# However small the weights are, a larger shift costs digits that a later layer may amplify.
# This one allows for the mean of 8-bit pixels.
MAX_SHIFT = 256.0
MAX_GAIN_STEPS = 32  # the values after a layer that are searched for gains

_LAYERS = "Conv|ConvTranspose|Gemm|MatMul"
_LAYER = op(_LAYERS, ..., name="layer")
_SCALING = frozenset(
    {*_LAYERS.split("|"), "Mul", "PRelu", "BatchNormalization", "GroupNormalization"}
    | {"InstanceNormalization", "LayerNormalization", "RMSNormalization"}
)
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
    """Return whether `step` may be the last scale or shift of a decomposed norm or Gelu.

    Runtimes fuse such a formula only if that last step is still there.
    """
    if step.op == "Mul" and maker(m, x, "Div", "Cast"):
        return True
    before = {"Mul": ("Add", "Div", "Pow", "Reciprocal"), "Add": ("Div",)}.get(step.op, ())
    product = maker(m, x, "Mul")
    return product is not None and any(maker(m, factor, *before) for factor in product.inputs)


def _bias_for_shift(m: OnnxMatch, target: Layer, shift: Array) -> Value:
    """Return a new bias for `target` that has the effect of adding `shift` to its input."""
    layer, dtype = target.node, target.weight.dtype
    m.require(layer.op in ("Conv", "Gemm"), "no bias can stand for the shift")
    pads = any(layer.attrs.get("pads", ())) or "SAME" in layer.attrs.get("auto_pad", "")
    m.require(not pads, "the padding would be shifted too")
    with np.errstate(all="ignore"):
        response, magnitude = target.response(shift)
    reason = "cancellation would cost precision"
    m.require(dtype != "float16" and np.abs(shift).max() <= MAX_SHIFT, reason)
    m.require(magnitude.max() * _gain_after(m, layer.output) <= MAX_SHIFT_RESPONSE, reason)
    return m.const(narrowed(m, target.bias() + response, dtype))


def _gain_after(m: OnnxMatch, value: Value) -> float:
    """Return the largest factor by which constants downstream amplify an error in `value`."""
    gains, pending = {value: 1.0}, [value]
    for source in islice(pending, MAX_GAIN_STEPS):  # the loop appends to `pending`
        for node in source.consumers[:MAX_GAIN_STEPS]:
            gain = gains[source] * _gain_of(m, node)
            for result in filter(None, node.outputs):
                if gain > gains.get(result, 0):
                    gains[result] = gain
                    pending.append(result)
    return max(gains.values())


def _gain_of(m: OnnxMatch, node: Node) -> float:
    """Return the largest constant factor that `node` applies, or 1 if that is larger."""
    constants = [constant_of(m, value) for value in node.inputs]
    weight = next((tensor for tensor in constants[:2] if tensor and tensor.dtype in FLOATS), None)
    if weight is None or not weight.size:
        return 1.0
    with np.errstate(all="ignore"):
        if node.op == "Div":
            gain = 1 / np.abs(wide(weight)).min()
        elif node.op in _SCALING:
            gain = max(np.abs(block).max() for block in weight.blocks())
        else:
            return 1.0
        if node.op == "BatchNormalization" and len(constants) == 5 and constants[4]:
            gain /= np.sqrt(wide(constants[4]).min() + node.attrs.get("epsilon", 1e-5))
    return max(1.0, float(gain))


RULES = [fold_batch_norm, fold_after_layer, _fold_after_bias, _fold_after_view, fold_before_layer]
