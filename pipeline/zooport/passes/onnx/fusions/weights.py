"""Reading the weights that a rule may change without making the model much larger."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport_codecs.graph import Array, Tensor, Value

FLOATS = ("float16", "float32", "float64")
MAX_COPIED_BYTES = 1 << 20  # what it may cost to give each reader of a matrix its own copy


def constant_of(m: OnnxMatch, value: Value | None) -> Tensor | None:
    return m.dialect.constant(value) if value else None


def own_weight(m: OnnxMatch, value: Value | None) -> Tensor:
    """Return the floating-point constant `value`. Decline if a changed copy would be costly."""
    tensor = m.known(constant_of(m, value), "the weights are not constant")
    m.require(tensor.dtype in FLOATS and tensor.size, "the weights are not floating-point")
    m.require(value and is_cheap_to_copy(value, tensor), "the weights are shared and large")
    return tensor


def is_cheap_to_copy(value: Value, tensor: Tensor) -> bool:
    copies = len(value.uses) - 1 + value.is_exposed
    return len(tensor.shape) < 2 or copies * tensor.nbytes <= MAX_COPIED_BYTES


def wide(tensor: Tensor) -> Array:
    return tensor.numpy().astype(np.float64)
