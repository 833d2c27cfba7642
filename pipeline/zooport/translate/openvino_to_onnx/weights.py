"""Weights, which stay as narrow as they are stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from zooport.translate.qdq import Constant, Quantisation
from zooport_codecs.graph import ArrayTensor, Tensor, derived

# The narrowest type that holds the same numbers, for those that ONNX Runtime cannot cast.
_STORED_AS = {
    "uint1": "uint8",
    "uint2": "uint4",
    "float4_e2m1fn": "float16",
    "float8_e8m0fnu": "float32",
}
# The quantiles of the normal distribution that the codes of NormalFloat4 stand for.
_NF4 = np.array(
    [
        *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ],
    np.float32,
)


def storable(tensor: Tensor) -> Tensor:
    """Return the same numbers, lazily, in a type that ONNX has."""
    if tensor.dtype == "nf4":
        return derived.elementwise(_NF4.take, "float32", tensor)
    if tensor.dtype in _STORED_AS:
        return derived.elementwise(lambda x: x.astype(np.float32), _STORED_AS[tensor.dtype], tensor)
    return tensor


@dataclass(frozen=True, eq=False)
class Weights:
    """Numbers, or with a scale the integers that stand for `(integer - zero_point) * scale`.

    The scales follow `axis`. Without one, each covers an equal run of consecutive integers, which
    stays true in any shape.
    """

    tensor: Tensor
    name: str
    scale: Tensor | None = None
    zero_point: Tensor | None = None
    axis: int | None = None

    def scaled(self, scale: Tensor, zero_point: Tensor | None) -> Weights | None:
        """Return these integers with operands that broadcast to them, if QDQ can express that."""
        shape = self.tensor.shape
        varied = np.broadcast_shapes(scale.shape, zero_point.shape if zero_point else ())
        if np.broadcast_shapes(varied, shape) != shape or not self.tensor.size:
            return None
        varied = (1,) * (len(shape) - len(varied)) + varied
        axes = [axis for axis, size in enumerate(varied) if size > 1]
        end = max(axes, default=-1) + 1
        is_in_runs = varied[:end] == shape[:end] and (end < len(shape) or len(axes) < 2)
        if not is_in_runs and len(axes) > 1:
            return None

        def spread(numbers: Tensor) -> Tensor:
            frame = ArrayTensor(np.zeros(varied, bool))
            full = derived.elementwise(
                lambda x, like: np.broadcast_to(x, like.shape), numbers.dtype, numbers, frame
            )
            return derived.reshaped(full, [full.size])

        axis = None if is_in_runs and len(shape) > end else max(axes, default=None)
        zero_point = zero_point and spread(zero_point)
        return Weights(self.tensor, self.name, spread(scale), zero_point, axis)

    def reshaped(self, sizes: Sequence[int]) -> Weights:
        """Return the weights in another shape, in which one size may be -1."""
        rest = math.prod(size for size in sizes if size != -1)
        shape = [self.tensor.size // rest if size == -1 else size for size in sizes]
        return replace(self, tensor=derived.reshaped(self.tensor, shape))

    def as_constant(self) -> Constant | None:
        """Return quantised weights as DequantizeLinear takes them, if it can in their shape."""
        assert self.scale is not None
        shape, count = self.tensor.shape, self.scale.size
        run, axis, block = self.tensor.size // count, self.axis, 0
        if count == 1:
            sizes: Sequence[int] = ()
        elif axis is not None or count == shape[0]:
            sizes, axis = [count], axis or 0
        elif run > 1 and shape[-1] % run == 0:
            sizes, axis, block = [*shape[:-1], shape[-1] // run], len(shape) - 1, run
        else:
            return None
        scale = derived.reshaped(self.scale, sizes)
        zero_point = self.zero_point and derived.reshaped(self.zero_point, sizes)
        quantisation = Quantisation(self.tensor.dtype, scale, zero_point, axis, block)
        return Constant(self.tensor, "float32", quantisation).unsigned()
