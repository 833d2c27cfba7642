"""Keeping quantised models in a form that ONNX Runtime can optimise."""

from __future__ import annotations

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.rewrite import Replacement, const, op, rule
from zooport_codecs.graph import Node, Tensor, Value

_FIRST_AFFECTED_OPSET = 21
_DEQUANTISED = op(
    "DequantizeLinear",
    "q",
    const("scale", lambda tensor: tensor.size == 1),
    const(where=lambda tensor: tensor.size == 1 and tensor.dtype == "int8"),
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


RULES = [move_before_dequantize]
