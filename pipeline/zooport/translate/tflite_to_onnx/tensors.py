"""Reading TFLite's quantisation parameters, constants and sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zooport.rewrite import Declined
from zooport.translate.qdq import Constant, Quantisation
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.tflite.tensors import quantisation_tensors
from zooport_codecs.graph import Array, ArrayTensor, Graph, Tensor, Value, derived, dtypes

_TWO_BITS = ("int2", "uint2")  # ONNX has these only from opset 25, so they are held in a byte


def has_rank(value: Value) -> bool:
    """Return whether the rank is known. An empty shape is a scalar's only if a flag says so."""
    usual = value.graph.extras.get("usual", ()) if value.graph else ()
    return bool(value.shape or value.extras.get("has_rank", "has_rank" in usual))


def numbered(graph: Graph | None, index: int) -> Value | None:
    """Return the tensor that the file names by `index` rather than by an edge."""
    if graph is None:
        return None
    pinned = (value for value in graph.declared if value.pinned)
    return next((value for value in pinned if value.extras.get("index") == index), None)


def quantisation_of(value: Value) -> Quantisation | None:
    """Return how `value` is quantised. Floats often carry parameters that mean nothing."""
    quant, dtype = value.quant or {}, str(value.dtype)
    if "int" not in dtype:
        return None
    dtype = "int8" if dtype in _TWO_BITS else dtype
    if quant.get("details_type") == "BlockwiseQuantization":
        return _blockwise(value, dtype, quant["details"].get("block_size", 0))
    if quant.get("details_type"):
        raise Declined(f"{value.name!r} has {quant['details_type']}")
    scale, zero_point = _vector(quant.get("scale", ())), _vector(quant.get("zero_point") or [0])
    if not scale.any():
        return None
    shape = value.shape or ()
    axis = quant.get("axis", 0) if len(shape) > 1 else 0  # some biases state their weights' axis
    fits = scale.size == 1 or shape[axis : axis + 1] == (scale.size,)
    if not fits or zero_point.size not in (1, scale.size):
        raise Declined(f"the quantisation of {value.name!r} does not fit its shape")
    return Quantisation.of(dtype, scale, zero_point, axis)


def _blockwise(value: Value, dtype: str, block_size: int) -> Quantisation:
    parts = {role: numbered(value.graph, n) for role, n in quantisation_tensors(value).items()}
    tensors = {role: part.const for role, part in parts.items() if part}
    scales, zero_points = tensors.get("scales"), tensors.get("zero_points")
    if scales is None or value.const is None or block_size < 1:
        raise Declined(f"the blocks of {value.name!r} are not constant")
    *rows, columns = value.const.shape
    shape = (*rows, -(-columns // block_size))

    def fitted(tensor: Tensor, dtype: str) -> Tensor:
        if tensor.size != math.prod(shape):
            raise Declined(f"the quantisation of {value.name!r} does not fit its shape")
        return derived.elementwise(np.asarray, dtype, derived.reshaped(tensor, shape))

    zero_points = zero_points and fitted(zero_points, dtype)
    return Quantisation(dtype, fitted(scales, "float32"), zero_points, len(rows), block_size)


def constant_of(value: Value) -> Constant | None:
    """Return the data of `value`, which are made dense when they are read."""
    if value.is_input or value.producer or value.extras.get("is_variable"):
        return None
    tensor = value.const
    if tensor is None:  # an empty constant has no buffer
        sizes = [size for size in value.shape or () if isinstance(size, int)]
        if 0 not in sizes or value.dtype not in dtypes.NATIVE:
            return None
        tensor = ArrayTensor(np.empty(sizes, value.dtype))
    if tensor.dtype != value.dtype:
        raise Declined(f"the data of {value.name!r} does not fit its type")
    if "sparsity" in value.extras:
        shape = [size for size in value.shape or () if isinstance(size, int)]
        tensor = _dense(value.name, tensor, shape, value.extras["sparsity"])
    if tensor.dtype in _TWO_BITS:
        tensor = derived.elementwise(np.asarray, "int8", tensor)
    quantisation = quantisation_of(value)
    return Constant(tensor, "float32" if quantisation else tensor.dtype, quantisation)


def _dense(name: str, stored: Tensor, shape: Sequence[int], sparsity: dict[str, Any]) -> Tensor:
    def compute() -> Array:
        dense = np.zeros(shape, stored.carrier)
        try:
            dense[_coordinates(len(shape), sparsity)] = stored.read(0, stored.size)
        except (LookupError, ValueError):
            message = f"the indices of the sparse tensor {name!r} do not fit its data"
            raise ModelError(message, kind=ErrorKind.BAD_FILE) from None
        return dense

    return derived.deferred(stored.dtype, shape, compute)


def _coordinates(rank: int, sparsity: dict[str, Any]) -> tuple[Array, ...]:
    """Return where each stored element belongs, as one array for each axis.

    The elements are the leaves of a tree with a level for each axis, and then one for each axis
    of a block. A level has all its indices, or lists them as in a CSR matrix.
    """
    levels: list[Array] = []
    count = 1
    for level in sparsity["dim_metadata"]:
        if level.get("format") == "SPARSE_CSR":
            children = np.diff(_vector(level["array_segments"]["values"])).astype(np.int64)
            indices = _vector(level["array_indices"]["values"]).astype(np.int64)
        else:
            children = np.full(count, level["dense_size"])
            indices = np.tile(np.arange(level["dense_size"]), count)
        levels = [*(np.repeat(outer, children) for outer in levels), indices]
        count = indices.size
    order = sparsity["traversal_order"]
    coordinates = [levels[order.index(axis)] for axis in range(rank)]
    for block_axis, axis in enumerate(sparsity.get("block_map", ()), rank):
        place = order.index(block_axis)
        block_size = sparsity["dim_metadata"][place]["dense_size"]
        coordinates[axis] = coordinates[axis] * block_size + levels[place]
    return tuple(coordinates)


def _vector(numbers: Tensor | Sequence[float]) -> Array:
    return numbers.numpy() if isinstance(numbers, Tensor) else np.asarray(numbers)
