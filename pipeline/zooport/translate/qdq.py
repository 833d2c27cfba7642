"""Quantisation as QuantizeLinear and DequantizeLinear take it, and constants that stay narrow."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zooport.translate.layouts import Layout, position
from zooport_codecs.graph import Array, ArrayTensor, Tensor, derived, dtypes


@dataclass(frozen=True, eq=False)
class Quantisation:
    """Integers of `dtype` stand for `(integer - zero_point) * scale`."""

    dtype: str
    scale: Tensor  # float32: a scalar, a vector along `axis`, or one number for each block
    zero_point: Tensor | None  # of `dtype`, and shaped like `scale`
    axis: int | None = None
    block_size: int = 0

    @classmethod
    def of(cls, dtype: str, scale: Array, zero_point: Array | int, axis: int = 0) -> Quantisation:
        """Return the quantisation with one scale, or with one for each index of `axis`."""
        shape = () if scale.size == 1 else (scale.size,)
        zeros = np.broadcast_to(np.ravel(zero_point), (scale.size,)).reshape(shape)
        return cls(
            dtype,
            ArrayTensor(scale.astype(np.float32).reshape(shape)),
            ArrayTensor(zeros.astype(dtypes.lookup(dtype).carrier), dtype),
            axis if shape else None,
        )

    @property
    def zeros(self) -> Array:
        return np.zeros((), np.int64) if self.zero_point is None else self.zero_point.numpy()

    @property
    def is_symmetric(self) -> bool:
        return not self.zeros.any()

    @property
    def attributes(self) -> dict[str, int]:
        if self.axis is None:
            return {}
        return {"axis": self.axis} | ({"block_size": self.block_size} if self.block_size else {})

    @cached_property
    def unsigned(self) -> Quantisation:
        """The same numbers in uint8, if they are in int8.

        On x86, ONNX Runtime fuses int8 groups only where a value has one reader, and without VNNI
        its kernels for int8 weights overflow. Neither is so for uint8.
        """
        if self.dtype != "int8":
            return self
        zeros = np.broadcast_to(self.zeros, self.scale.shape)
        return replace(self, dtype="uint8", zero_point=ArrayTensor(_unsigned(zeros)))

    def times(self, weights: Quantisation, dtype: str) -> Quantisation:
        """Return the quantisation of sums of products with `weights`, which a bias has too."""
        return Quantisation.of(dtype, np.asarray(self.scale.numpy() * weights.scale.numpy()), 0)

    def saturates_within(self, low: float, high: float) -> bool:
        """Return whether clipping to these bounds changes no integer."""
        limits, scale = np.iinfo(self.dtype), self.scale.numpy()
        lowest, highest = (self.zeros + np.round(bound / scale) for bound in (low, high))
        return bool(np.all(lowest <= limits.min) and np.all(highest >= limits.max))

    def transposed(self, layout: Layout) -> Quantisation:
        if self.axis is None or layout is None:
            return self
        moved = replace(self, axis=position(layout, self.axis))
        if not self.block_size:
            return moved
        zero_point = self.zero_point and derived.transposed(self.zero_point, layout)
        return replace(moved, scale=derived.transposed(self.scale, layout), zero_point=zero_point)


@dataclass(frozen=True, eq=False)
class Constant:
    """Numbers of `dtype`, which may be stored as narrower floats or as quantised integers."""

    tensor: Tensor
    dtype: str
    quantisation: Quantisation | None = None

    def in_layout(self, layout: Layout) -> Constant:
        """Return the constant transposed, lazily, with the leading axes that broadcasting adds."""
        if layout is None:
            return self
        added = len(layout) - len(self.tensor.shape)
        tensor = derived.reshaped(self.tensor, (1,) * added + self.tensor.shape)
        quantisation = self.quantisation
        if quantisation and quantisation.axis is not None:
            quantisation = replace(quantisation, axis=quantisation.axis + added).transposed(layout)
        return Constant(derived.transposed(tensor, layout), self.dtype, quantisation)

    def unsigned(self) -> Constant:
        """Return the same numbers in uint8, lazily, if they are quantised to int8."""
        if self.quantisation is None or self.tensor.dtype != "int8":
            return self
        tensor = derived.elementwise(_unsigned, "uint8", self.tensor)
        return Constant(tensor, self.dtype, self.quantisation.unsigned)

    def numbers(self) -> Tensor:
        """Return the widened numbers, lazily. The constant must have one scale at most."""
        if self.quantisation is None:
            return derived.elementwise(np.asarray, self.dtype, self.tensor)
        scale, zeros = self.quantisation.scale.numpy(), self.quantisation.zeros
        return derived.elementwise(
            lambda rows: (rows.astype(np.float32) - zeros) * scale, self.dtype, self.tensor
        )


def _unsigned(integers: Array) -> Array:
    return (integers.astype(np.int16) + 128).astype(np.uint8)
