"""ONNX operators in NumPy. A kernel raises ValueError where ONNX leaves the result undefined."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from zooport.dialects.onnx.shapes import layout
from zooport.dialects.onnx.shapes.facts import Call, Unknown, for_ops
from zooport.dialects.onnx.shapes.operators import reduced_axes
from zooport_codecs.formats.onnx.tensors import DTYPES
from zooport_codecs.graph import Array

# A kernel takes a call, the shape of its first result, and its data. The caller casts the result.
Kernel: TypeAlias = Callable[..., Any]
Dims: TypeAlias = tuple[int, ...]

RESHAPES = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
MOVES: dict[str, Kernel] = {}  # take their first input, or Concat all, with any kind of element
COMPUTES: dict[str, Kernel] = {}  # take all of their inputs, in NumPy's own types


@for_ops(MOVES, "Transpose")
def _transpose(c: Call, shape: Dims, x: Array) -> Array:
    return x.transpose(layout.permutation(c))


@for_ops(MOVES, "Concat")
def _concat(c: Call, shape: Dims, *parts: Array) -> Array:
    return np.concatenate(parts, c.attrs["axis"])


@for_ops(MOVES, "Split")
def _split(c: Call, shape: Dims, x: Array) -> list[Array]:
    ends = np.cumsum(np.array(layout.split_lengths(c), np.int64))
    if ends[-1] != x.shape[c.axis()]:
        raise ValueError("the parts do not add up")
    return np.split(x, ends[:-1], c.axis())


@for_ops(MOVES, "Slice")
def _slice(c: Call, shape: Dims, x: Array) -> Array:
    for cut in layout.cuts(c):
        taken = layout.indices(cut, x.shape[cut.axis])
        stop = None if taken.stop < 0 else taken.stop
        index = slice(taken.start, stop, taken.step) if taken else slice(0)
        x = x[(*[slice(None)] * cut.axis, index)]
    return x


@for_ops(MOVES, "Gather")
def _gather(c: Call, shape: Dims, x: Array) -> Any:
    return x.take(c.const(1).numpy(), c.axis())


@for_ops(MOVES, "Expand")
def _expand(c: Call, shape: Dims, x: Array) -> Array:
    c.ints(1)  # a size that is not constant could fail to broadcast
    return np.broadcast_to(x, shape)


@for_ops(MOVES, "Tile")
def _tile(c: Call, shape: Dims, x: Array) -> Array:
    return np.tile(x, c.ints(1))


@for_ops(COMPUTES, "ConstantOfShape")
def _constant_of_shape(c: Call, shape: Dims, _: Array) -> Array:
    return np.full(shape, c.attrs["value"].numpy().reshape(()) if "value" in c.attrs else 0)


@for_ops(COMPUTES, "Range")
def _range(c: Call, shape: Dims, start: Array, limit: Array, delta: Array) -> Array:
    steps = np.full(shape, delta.reshape(()))
    steps[:1] = start
    return np.cumsum(steps, dtype=steps.dtype)  # by repeated addition, as ONNX Runtime rounds it


@for_ops(COMPUTES, "Pad")
def _pad(c: Call, shape: Dims, x: Array, *others: Array | None) -> Array:
    margins, mode = np.array(layout.margins(c), np.int64), c.attrs.get("mode", "constant")
    if mode != "constant":
        return np.pad(x, margins, mode)
    fill = c.const(2).numpy().reshape(()) if c.has(2) else c.attrs.get("value", 0)
    return np.pad(x, margins, constant_values=fill)


@for_ops(COMPUTES, "GatherElements")
def _gather_elements(c: Call, shape: Dims, x: Array, indices: Array) -> Any:
    return x[_along(c.axis(), indices)]


def _along(axis: int, indices: Array) -> tuple[Array, ...]:
    grid = np.indices(indices.shape, sparse=True)
    return (*grid[:axis], indices, *grid[axis + 1 :])


@for_ops(COMPUTES, "GatherND")
def _gather_nd(c: Call, shape: Dims, x: Array, indices: Array) -> Any:
    batch = np.indices(indices.shape[:-1], sparse=True)[: c.attrs.get("batch_dims", 0)]
    return x[(*batch, *np.moveaxis(indices, -1, 0))]


@for_ops(COMPUTES, "ScatterND ScatterElements")
def _scatter(c: Call, shape: Dims, x: Array, indices: Array, updates: Array) -> Array:
    if c.attrs.get("reduction", "none") != "none":
        raise Unknown
    by_rows, result = c.node.op == "ScatterND", x.copy()
    result[tuple(np.moveaxis(indices, -1, 0)) if by_rows else _along(c.axis(), indices)] = updates
    return result


@for_ops(COMPUTES, "Trilu")
def _trilu(c: Call, shape: Dims, x: Array, k: Array | None = None) -> Array:
    return (np.triu if c.attrs.get("upper", 1) else np.tril)(x, 0 if k is None else k.item())


@for_ops(COMPUTES, "CumSum")
def _cumulative_sum(c: Call, shape: Dims, x: Array, axis: Array) -> Array:
    if c.attrs.get("exclusive") or c.attrs.get("reverse"):
        raise Unknown
    return np.cumsum(x, axis.item(), x.dtype)


@for_ops(COMPUTES, "NonZero")
def _non_zero(c: Call, shape: Dims, x: Array) -> Array:
    return np.array(np.nonzero(x))


@for_ops(COMPUTES, "MatMul")
def _matmul(c: Call, shape: Dims, a: Array, b: Array) -> Any:
    return a @ b


@for_ops(COMPUTES, "Gemm")
def _gemm(c: Call, shape: Dims, a: Array, b: Array, bias: Array | None = None) -> Any:
    a = a.mT if c.attrs.get("transA") and a.ndim > 1 else a
    b = b.T if c.attrs.get("transB") else b
    beta = c.attrs.get("beta", 1.0)
    addend = beta * bias if bias is not None and beta else 0
    return c.attrs.get("alpha", 1.0) * (_real(a) @ b) + addend


@for_ops(COMPUTES, "Softmax")
def _softmax(c: Call, shape: Dims, x: Array) -> Any:
    axes = (c.axis(-1),) if c.opset >= 13 else tuple(range(c.axis(1), x.ndim))
    powers = np.exp(x - x.max(axes, keepdims=True))
    return powers / powers.sum(axes, keepdims=True)


_REDUCERS: dict[str, Callable[..., Any]] = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceMean": lambda x, axes: np.mean(_real(x), axes),
    "ReduceL1": lambda x, axes: np.sum(np.abs(x), axes),
    "ReduceL2": lambda x, axes: np.sqrt(np.sum(np.square(_real(x)), axes)),
    "ReduceSumSquare": lambda x, axes: np.sum(np.square(x), axes),
}


@for_ops(COMPUTES, " ".join(_REDUCERS))
def _reduce(c: Call, shape: Dims, x: Array, _: Array | None = None) -> Array:
    if not x.size and c.node.op == "ReduceMean":
        raise Unknown
    if c.node.op in ("ReduceMax", "ReduceMin") and np.isnan(x).any():
        raise Unknown  # runtimes disagree
    wide = x.astype(np.float64) if x.dtype.kind == "f" else x
    return np.reshape(_REDUCERS[c.node.op](wide, tuple(reduced_axes(c))), shape)


def _real(x: Array) -> Array:
    if x.dtype.kind != "f":
        raise ValueError("integers would have to be rounded")
    return x


def _cast(c: Call, x: Array) -> Array:
    dtype = np.dtype(DTYPES[c.attrs["to"]])
    if x.dtype.kind == "f" and dtype.kind in "iu":
        limits, whole = np.iinfo(dtype), np.trunc(x.astype(np.float64))
        if not np.all((whole >= limits.min) & (whole < limits.max + 1)):
            raise ValueError("out of range")
    return x.astype(dtype)


def _divide(c: Call, a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, _divisor(b))) // b  # towards zero


def _modulo(c: Call, a: Array, b: Array) -> Any:
    return (np.fmod if c.attrs.get("fmod") else np.mod)(a, _divisor(b))


def _divisor(b: Array) -> Array:
    if not b.all():
        raise ValueError("division by zero")
    return b


def _power(c: Call, a: Array, b: Array) -> Any:
    result = np.power(a.astype(np.float64), b.astype(np.float64))
    limit = math.inf if a.dtype.kind == "f" else min(2**53, np.iinfo(a.dtype).max)
    if limit < math.inf and not np.all((np.abs(result) <= limit) & (result == np.trunc(result))):
        raise ValueError("not an exact integer")
    return result


def _clip(c: Call, x: Array, least: Any = None, most: Any = None) -> Array:
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    least = c.attrs.get("min", limits.min) if least is None else least.reshape(())
    most = c.attrs.get("max", limits.max) if most is None else most.reshape(())
    return np.asarray(np.minimum(np.maximum(x, least), most))


def _plain(function: Callable[..., Any]) -> Kernel:
    return lambda c, *operands: function(*operands)


def _of_reals(function: Callable[[Array], Any]) -> Kernel:
    """Return a kernel that computes in float64, as NumPy's float32 results vary by processor."""
    return lambda c, x: function(_real(x).astype(np.float64))


_EXACT: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Abs": np.abs,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sign": np.sign,
    "Where": np.where,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
    "BitwiseNot": np.invert,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Relu": lambda x: np.maximum(x, 0),
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Sum": lambda *operands: reduce(np.add, operands),
}
_REAL: dict[str, Callable[[Array], Any]] = {
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Exp": np.exp,
    "Log": np.log,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Atan": np.arctan,
    "Erf": np.vectorize(math.erf, otypes=[np.float64]),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
}
# These take a call and operands that broadcast. They never raise for floats.
ELEMENTWISE: dict[str, Kernel] = {
    **{op: _plain(function) for op, function in _EXACT.items()},
    **{op: _of_reals(function) for op, function in _REAL.items()},
    "Cast": _cast,
    "Div": _divide,
    "Pow": _power,
}
COMPUTES["Mod"] = lambda c, shape, a, b: _modulo(c, a, b)
COMPUTES["Clip"] = lambda c, shape, *operands: _clip(c, *operands)
