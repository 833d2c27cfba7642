"""The int8 graphs that ONNX Runtime's optimiser breaks, which migrations and passes both avoid.

The optimiser carries a dequantisation past an operator that only moves data, by quantising that
operator's result again. From opset 21 it gives the new QuantizeLinear int8 as its `output_dtype`,
then turns the zero point into uint8, and refuses the model that it has made.

A MatMul and an Add of fixed sizes meet the same fault, since it makes a Reshape and a Gemm of them.
"""

from __future__ import annotations

import numpy as np

from zooport.rewrite.editor import Editor
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Array, Value

FIRST_AFFECTED_OPSET = 21
MOVING = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")

_OFFSET = 128  # from an int8 code to the uint8 code of the same number


def unsigned_zero_point(zero: Array) -> Array:
    """Return the uint8 zero point that takes the place of an int8 one."""
    return (zero.astype(np.int16) + _OFFSET).astype(np.uint8)


def unsigned_codes(editor: Editor, codes: Value) -> Value:
    """Add the nodes that shift int8 `codes` to uint8, and return their result."""
    wide = editor.node("Cast", codes, attrs={"to": CODES["int32"]})
    shifted = editor.node("Add", wide, np.int32(_OFFSET))
    return editor.node("Cast", shifted, attrs={"to": CODES["uint8"]})
