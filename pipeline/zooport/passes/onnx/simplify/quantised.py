"""Keeping quantised models in a form that ONNX Runtime can optimise; see `dialects.onnx.int8`."""

from __future__ import annotations

from zooport.dialects.onnx import int8
from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.simplify.opset_forms import maker, only_reader
from zooport.rewrite import Replacement, const, op, rule
from zooport_codecs.graph import Node, Tensor, Value

_DEQUANTISED = op(
    "DequantizeLinear",
    "q",
    const("scale", lambda tensor: tensor.size == 1),
    const("zero", lambda tensor: tensor.size == 1 and tensor.dtype == "int8"),
    name="dequantize",
    shared=True,
)


@rule(op("|".join(int8.MOVING), _DEQUANTISED, ...))
def move_before_dequantize(m: OnnxMatch, q: Value, scale: Tensor, dequantize: Node) -> Replacement:
    """Reshape, transpose, slice or pool int8 data before its DequantizeLinear (opset 21).

    Many rules can bring the two nodes together, so this one runs last and parts them.
    """
    root = m.root
    if not _is_affected(m, q):
        return None
    if any(reader.op == "QuantizeLinear" for reader in root.output.consumers):
        return None
    m.require(root.op != "MaxPool" or scale.numpy().item() > 0, "the scale reverses the order")
    m.require(not dequantize.attrs.get("block_size"), "the scale is for a block")
    moved, *others = m.multi(root.op, q, *root.inputs[1:], outputs=len(root.outputs), like=root)
    attrs = {name: attr for name, attr in dequantize.attrs.items() if name != "axis"}
    result = m.node("DequantizeLinear", moved, *dequantize.inputs[1:], attrs=attrs, like=dequantize)
    return [result, *others]


@rule(op("MatMul", _DEQUANTISED, "w"))
def unsign_before_matmul(
    m: OnnxMatch, q: Value, w: Value, zero: Tensor, dequantize: Node
) -> Replacement:
    """Use uint8 instead of int8 before a MatMul that the runtime would reshape (opset 21)."""
    if not _is_affected(m, q) or not only_reader(m, m.root.output, "Add"):
        return None
    shape = m.dialect.facts(q).static_shape
    if shape is None or len(shape) == 2:
        return None
    unsigned = m.const(int8.unsigned_zero_point(zero.numpy()))
    quantize = maker(m, q, "QuantizeLinear")
    if quantize is not None and _has_zero_point(m, quantize, zero):
        attrs = {name: attr for name, attr in quantize.attrs.items() if name != "output_dtype"}
        codes = m.node("QuantizeLinear", *quantize.inputs[:2], unsigned, attrs=attrs, like=quantize)
    else:
        codes = int8.unsigned_codes(m, q)
    x = m.node("DequantizeLinear", codes, dequantize.input(1), unsigned, like=dequantize)
    return m.node("MatMul", x, w, like=m.root)


def _is_affected(m: OnnxMatch, codes: Value) -> bool:
    """Return whether the optimiser would carry the dequantisation of `codes` onwards, and fail."""
    return m.dialect.opset >= int8.FIRST_AFFECTED_OPSET and m.dialect.constant(codes) is None


def _has_zero_point(m: OnnxMatch, quantize: Node, zero: Tensor) -> bool:
    given = quantize.input(2)
    own = None if given is None else m.dialect.constant(given)
    return own is not None and own.tobytes() == zero.tobytes()


RULES = [move_before_dequantize, unsign_before_matmul]
