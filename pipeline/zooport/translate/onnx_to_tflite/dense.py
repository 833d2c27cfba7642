"""Matrix products."""

from __future__ import annotations

import math
import string
from collections import Counter
from typing import Any

import numpy as np

from zooport.translate import layouts
from zooport.translate.layouts import Layout
from zooport.translate.onnx_to_tflite import quantisation
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.elementwise import in_result_type, widened
from zooport.translate.onnx_to_tflite.target import dims, is_weight
from zooport_codecs.graph import Node, Value

_MAX_BATCH_AXES = 3


def linear(b: FromOnnx, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """Multiply the last axis of `x` by weights that have a row for each output."""
    shape = [*dims(x)[:-1], dims(weights)[0]]
    attrs: dict[str, Any] = {} if len(shape) == 2 else {"keep_num_dims": True}
    return b.op("FULLY_CONNECTED", x, weights, bias, shape=shape, **attrs)


def matmul(b: FromOnnx, x: Value, y: Value) -> Value:
    """Multiply as NumPy's `matmul` does."""
    if len(dims(y)) == 1:
        return b.reshape(matmul(b, x, b.reshape(y, [-1, 1])), dims(x)[:-1])
    if len(dims(x)) == 1:
        return b.reshape(matmul(b, b.reshape(x, [1, -1]), y), [*dims(y)[:-2], dims(y)[-1]])
    b.require(dims(x)[-1] == dims(y)[-2], "its sizes do not fit together")
    if x.dtype != "float32":  # no kernel multiplies plain integers
        x, y = b.reshape(x, [*dims(x), 1]), b.reshape(y, [*dims(y)[:-2], 1, *dims(y)[-2:]])
        terms = b.op("MUL", widened(b, x), widened(b, y))
        return b.reduce("SUM", terms, [len(dims(terms)) - 2], keep=False)
    if len(dims(y)) == 2 and is_weight(y):
        return linear(b, x, b.transpose(y, [1, 0]))
    batch = np.broadcast_shapes(dims(x)[:-2], dims(y)[:-2])
    shape = [*batch, dims(x)[-2], dims(y)[-1]]
    if len(batch) <= _MAX_BATCH_AXES:
        return b.op("BATCH_MATMUL", x, y, shape=shape)
    x, y = (b.reshape(b.broadcast(z, batch + dims(z)[-2:]), [-1, *dims(z)[-2:]]) for z in (x, y))
    return b.reshape(matmul(b, x, y), shape)


@TABLE.on("MatMul")
def product(b: FromOnnx, node: Node) -> None:
    first, second = b.inputs(node, 2)
    y, layout = b.get(second), b.layout(first)
    # A layer works on the last axis, whatever the order of the others.
    if not (layout and layout[-1] == len(layout) - 1 and len(dims(y)) == 2):
        layout = None
    b.put(node.output, in_result_type(b, node, matmul(b, b.get(first, layout), y)), layout)


@TABLE.on("Gemm")
def gemm(b: FromOnnx, node: Node) -> None:
    first, second = b.inputs(node, 2)
    x = b.get(first, (1, 0) if node.attrs.get("transA") else None)
    weights = b.get(second, None if node.attrs.get("transB") else (1, 0))
    b.require(x.dtype == "float32", f"the type {x.dtype}")
    alpha, beta = node.attrs.get("alpha", 1.0), node.attrs.get("beta", 1.0)
    bias = b.optional(node, 2) if beta else None
    outputs = b.shape(node.output)[1]
    is_row = bias and dims(bias) in ((outputs,), (1, outputs)) and is_weight(bias)
    if bias and is_row and is_weight(weights) and alpha == beta == 1:
        b.put(node.output, linear(b, x, weights, b.reshape(bias, [-1])))
        return
    result = b.scaled(linear(b, x, weights), alpha)
    b.put(node.output, b.op("ADD", result, b.scaled(bias, beta)) if bias else result)


@TABLE.on("MatMulInteger")
def integer_product(b: FromOnnx, node: Node) -> None:
    x, y = quantisation.centred(b, node, 0, -2), quantisation.centred(b, node, 1, -1)
    b.put(node.output, b.cast(matmul(b, x, y), "int32"))


@TABLE.on("QLinearMatMul")
def quantised_product(b: FromOnnx, node: Node) -> None:
    def plain(x: Value, layout: Layout) -> Value:
        return b.transpose(x, layouts.between(layout, None)) if layout else x

    x = plain(*quantisation.dequantised(b, node, 0, -2))
    y = plain(*quantisation.dequantised(b, node, 3, -1))
    quantisation.put_quantised(b, node, matmul(b, x, y), None, 6)


def _subscripts(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Return the letters of each operand and of the result, with letters for any ellipsis."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(sorted(set(string.ascii_letters) - set(equation)))[: max(hidden)]
    if not arrow:
        once = sorted(letter for letter, n in Counter(left).items() if n == 1 and letter.isalpha())
        result = "..." + "".join(once)
    filled = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return filled, result.replace("...", spare)


def _summed(b: FromOnnx, x: Value, letters: str, needed: str) -> tuple[Value, str]:
    """Sum over the axes whose letters are not `needed`."""
    axes = [axis for axis, letter in enumerate(letters) if letter not in needed]
    return b.reduce("SUM", x, axes, keep=False), "".join(c for c in letters if c in needed)


def _contracted(
    b: FromOnnx, x: Value, ours: str, y: Value, theirs: str, needed: str
) -> tuple[Value, str]:
    """Multiply two operands, and sum over the letters that are not `needed` later."""
    x, ours = _summed(b, x, ours, theirs + needed)
    y, theirs = _summed(b, y, theirs, ours + needed)
    sizes = dict(zip(theirs, dims(y), strict=True))
    sizes |= {c: max(n, sizes.get(c, n)) for c, n in zip(ours, dims(x), strict=True)}
    batch = [c for c in ours if c in theirs and c in needed]
    inner = [c for c in ours if c not in needed]
    rows, columns = [c for c in ours if c not in theirs], [c for c in theirs if c not in ours]

    def matrices(z: Value, letters: str, *groups: list[str]) -> Value:
        z = b.broadcast(z, [sizes[c] for c in letters])
        z = b.transpose(z, [letters.index(c) for group in groups for c in group])
        shape = [math.prod(sizes[c] for c in group) for group in groups]
        return b.reshape(z, shape if batch else shape[1:])

    left, right = matrices(x, ours, batch, rows, inner), matrices(y, theirs, batch, inner, columns)
    result = matmul(b, left, right)
    letters = "".join(batch + rows + columns)
    return b.reshape(result, [sizes[c] for c in letters]), letters


@TABLE.on("Einsum")
def einsum(b: FromOnnx, node: Node) -> None:
    operands = [widened(b, b.get(source)) for source in b.inputs(node)]
    equation = node.attrs["equation"]
    b.require(equation.count(",") + 1 == len(operands), "its equation has other operands")
    terms, wanted = _subscripts(equation, [len(dims(x)) for x in operands])
    b.require(all(len(set(term)) == len(term) for term in terms), "it takes a diagonal")
    x, letters = operands[0], terms[0]
    for index in range(1, len(terms)):
        needed = wanted + "".join(terms[index + 1 :])
        x, letters = _contracted(b, x, letters, operands[index], terms[index], needed)
    x, letters = _summed(b, x, letters, wanted)
    b.put(node.output, x, tuple(map(wanted.index, letters)))
