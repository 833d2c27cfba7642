"""Keeping quantised models in a form that ONNX Runtime can optimise."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.simplify.opset_forms import maker, only_reader
from zooport.rewrite import Replacement, const, op, rule
from zooport_codecs.graph import Node, Tensor, Value

_FIRST_AFFECTED_OPSET = 21
_DEQUANTISED = op(
    "DequantizeLinear",
    "q",
    const("scale", lambda tensor: tensor.size == 1),
    const("zero", lambda tensor: tensor.size == 1 and tensor.dtype == "int8"),
    name="dequantize",
    shared=True,
)


@rule(op("MaxPool|Reshape|Slice|Squeeze|Transpose|Unsqueeze", _DEQUANTISED, ...))
def move_before_dequantize(m: OnnxMatch, q: Value, scale: Tensor, dequantize: Node) -> Replacement:
    """Reshape, transpose, slice or pool int8 data before its DequantizeLinear (opset 21).

    Where one of these operators follows a DequantizeLinear, and no QuantizeLinear follows it, ONNX
    Runtime's optimiser adds one. From opset 21 it gives that node int8 as its `output_dtype` and
    then a zero point of uint8, and the model does not load. Many rules can bring the two nodes
    together, so this one runs last and parts them.
    """
    root = m.root
    if m.dialect.opset < _FIRST_AFFECTED_OPSET or m.dialect.constant(q) is not None:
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
    """Quantise to uint8 instead of int8 before a MatMul that the runtime would reshape (opset 21).

    Where all sizes are fixed, ONNX Runtime's optimiser makes a Reshape and a Gemm of a MatMul and
    an Add, and then meets the fault that `move_before_dequantize` describes.
    """
    if m.dialect.opset < _FIRST_AFFECTED_OPSET or not only_reader(m, m.root.output, "Add"):
        return None
    shape, quantize = m.dialect.facts(q).static_shape, maker(m, q, "QuantizeLinear")
    if shape is None or len(shape) == 2 or quantize is None:
        return None
    own = m.dialect.constant(m.known(quantize.input(2), "the data have no zero point"))
    m.require(own and own.tobytes() == zero.tobytes(), "the zero points differ")
    unsigned = m.const((zero.numpy().astype(np.int16) + 128).astype(np.uint8))
    attrs = {name: attr for name, attr in quantize.attrs.items() if name != "output_dtype"}
    codes = m.node("QuantizeLinear", *quantize.inputs[:2], unsigned, attrs=attrs, like=quantize)
    x = m.node("DequantizeLinear", codes, dequantize.input(1), unsigned, like=dequantize)
    return m.node("MatMul", x, w, like=m.root)


RULES = [move_before_dequantize, unsign_before_matmul]
