"""Arithmetic, comparisons, logic and casts, which work in any layout."""

from __future__ import annotations

import math
from functools import partial, reduce
from itertools import permutations

from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx, held_type
from zooport.translate.onnx_to_tflite.target import Operand, is_weight
from zooport_codecs.graph import Node, Value, dtypes

_BINARY = {
    "Add": "ADD",
    "And": "LOGICAL_AND",
    "BitwiseXor": "BITWISE_XOR",
    "Equal": "EQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "Max": "MAXIMUM",
    "Min": "MINIMUM",
    "Or": "LOGICAL_OR",
    "Sub": "SUB",
    "Sum": "ADD",
    "Xor": "NOT_EQUAL",
}
# TFLite computes with narrow integers only as quantised numbers.
_WIDER = {"int8": "int32", "uint8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64"}


def widened(b: FromOnnx, x: Value) -> Value:
    """Return `x` in a type that TFLite's arithmetic takes."""
    return b.cast(x, _WIDER.get(str(x.dtype), str(x.dtype)))


def narrowed(b: FromOnnx, node: Node, x: Value) -> Value:
    """Return `x` in a type for a kernel that has no int64."""
    if x.dtype != "int64":
        return widened(b, x)
    b.warn(f"{node.op} on int64 computes in int32 in TFLite")
    return b.cast(x, "int32")


def in_result_type(b: FromOnnx, node: Node, x: Value) -> Value:
    """Return `x` in the type of the first output of `node`."""
    return b.cast(x, held_type(b.dtype(node.output)))


def _operands(b: FromOnnx, node: Node) -> tuple[list[Value], tuple[int, ...] | None]:
    operands, layout = b.aligned(b.inputs(node))
    return [widened(b, x) for x in operands], layout


@TABLE.on("|".join(_BINARY))
def binary(b: FromOnnx, node: Node) -> None:
    operands, layout = _operands(b, node)
    result = reduce(partial(b.op, _BINARY[node.op]), operands)
    b.put(node.output, in_result_type(b, node, result), layout)


@TABLE.on("Mul")
def multiply(b: FromOnnx, node: Node) -> None:
    if source := _gelu_input(b, node):
        layout = b.layout(source)
        b.put(node.output, b.op("GELU", b.get(source, layout)), layout)
        return
    operands, layout = _operands(b, node)
    b.put(node.output, in_result_type(b, node, b.op("MUL", *operands)), layout)


def _gelu_input(b: FromOnnx, node: Node) -> Value | None:
    """Return x if `node` ends x * 0.5 * (1 + erf(x / sqrt(2))), as Gelu is before opset 20."""

    def operands(value: Value, op: str) -> list[Value]:
        producer = value.producer
        return b.inputs(producer) if producer and b.key(producer) == op else []

    def beside(values: list[Value], number: float) -> list[Value]:
        """Return the others, if one of `values` is `number`."""
        rest = [x for x in values if not math.isclose(b.number(x) or 0, number, rel_tol=2e-7)]
        return rest if len(rest) == len(values) - 1 else []

    for inner, outer in permutations(b.inputs(node, 2)):
        factors = beside([*operands(inner, "Mul"), outer], 0.5)
        for x, gate in zip(factors, factors[::-1], strict=True):
            terms = beside(operands(gate, "Add"), 1)
            if not terms:
                continue
            for scaled in operands(terms[0], "Erf"):
                quotient = operands(scaled, "Div")
                is_divided = quotient[:1] == beside(quotient, math.sqrt(2)) == [x]
                is_multiplied = beside(operands(scaled, "Mul"), math.sqrt(0.5)) == [x]
                if (is_divided or is_multiplied) and b.shape(x) == b.shape(node.output):
                    return x
    return None


@TABLE.on("Div")
def divide(b: FromOnnx, node: Node) -> None:
    operands, layout = b.aligned(b.inputs(node, 2))
    quotient = b.op("DIV", *(narrowed(b, node, x) for x in operands))
    b.put(node.output, in_result_type(b, node, quotient), layout)


@TABLE.on("Mean")
def mean(b: FromOnnx, node: Node) -> None:
    operands, layout = _operands(b, node)
    b.put(node.output, b.op("DIV", reduce(partial(b.op, "ADD"), operands), len(operands)), layout)


def absolute(b: FromOnnx, x: Value) -> Value:
    return b.op("ABS", x) if dtypes.is_float(x.dtype) else b.op("MAXIMUM", x, b.op("NEG", x))


def where(b: FromOnnx, condition: Value, x: Operand, y: Operand) -> Value:
    return b.op("SELECT_V2", condition, x, y)


@TABLE.on("Mod")
def modulo(b: FromOnnx, node: Node) -> None:
    (x, y), layout = _operands(b, node)
    if node.attrs.get("fmod"):  # with the sign of the dividend
        size = b.op("FLOOR_MOD", absolute(b, x), absolute(b, y))
        result = where(b, b.op("LESS", x, 0), b.op("NEG", size), size)
    else:
        result = b.op("FLOOR_MOD", x, y)
    b.put(node.output, in_result_type(b, node, result), layout)


@TABLE.on("Pow")
def power(b: FromOnnx, node: Node) -> None:
    (x, y), layout = _operands(b, node)
    base, exponent = b.inputs(node, 2)
    number = b.number(exponent) if b.shape(base) == b.shape(node.output) else None
    if number in (1, 2, 3, 4):
        result = reduce(partial(b.op, "MUL"), [x] * int(number))
    elif dtypes.is_float(x.dtype) or dtypes.is_float(y.dtype):
        result = b.op("POW", b.cast(x, "float32"), b.cast(y, "float32"))
    else:
        result = b.op("POW", narrowed(b, node, x), narrowed(b, node, y))
    b.put(node.output, in_result_type(b, node, result), layout)


@TABLE.on("Where")
def select(b: FromOnnx, node: Node) -> None:
    operands, layout = _operands(b, node)
    b.put(node.output, in_result_type(b, node, where(b, *operands)), layout)


@TABLE.on("Clip")
def clip(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    x, bounds = widened(b, x), (node.input(1), node.input(2))
    low, high = map(b.number, bounds)
    x = b.clip(x, -math.inf if low is None else low, math.inf if high is None else high)
    if bounds[0] and low is None:
        x = b.op("MAXIMUM", x, widened(b, b.reshape(b.get(bounds[0]), [])))
    # The upper bound wins, so it is applied again after a lower one that is not constant.
    if bounds[1] and (high is None or (bounds[0] and low is None)):
        x = b.op("MINIMUM", x, widened(b, b.reshape(b.get(bounds[1]), [])))
    b.put(node.output, in_result_type(b, node, x), layout)


@TABLE.on("PRelu")
def prelu(b: FromOnnx, node: Node) -> None:
    (x, slope), layout = _operands(b, node)
    if dtypes.is_float(x.dtype) and is_weight(slope) and b.rank(node.output) <= 4:
        result = b.op("PRELU", x, slope)
    else:
        result = where(b, b.op("LESS", x, 0), b.op("MUL", x, slope), x)
    b.put(node.output, in_result_type(b, node, result), layout)


@TABLE.on("Cast|CastLike")
def cast(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    dtype = b.dtype(node.output)
    b.require(dtype in dtypes.NATIVE, f"a cast to {dtype}")
    if dtype == "float16":
        x = b.cast(b.cast(x, "float32"), dtype)
    b.put(node.output, in_result_type(b, node, x), layout)


@TABLE.on("Identity|Dropout")
def identity(b: FromOnnx, node: Node) -> None:
    b.require(node.input(2) is None or b.number(node.input(2)) == 0, "training mode")
    b.only_first_output(node, "its mask")
    b.put(node.output, *b.as_made(node))


@TABLE.on("BitShift")
def bit_shift(b: FromOnnx, node: Node) -> None:
    (x, places), layout = b.aligned(b.inputs(node, 2))
    b.require(x.dtype in ("uint8", "uint16"), f"the type {x.dtype}")
    factor = b.op("POW", 2, widened(b, places))
    result = b.op("DIV" if node.attrs["direction"] == "RIGHT" else "MUL", widened(b, x), factor)
    b.put(node.output, in_result_type(b, node, result), layout)


@TABLE.on("BitwiseAnd")
def bitwise_and(b: FromOnnx, node: Node) -> None:
    (x, mask), layout = _operands(b, node)
    bits = int(b.number(node.inputs[1]) or 0)
    is_low_bits = 0 < bits < 2**31 - 1 and (bits + 1).bit_count() == 1
    b.require(is_low_bits, "it does not keep just the low bits")
    result = b.op("FLOOR_MOD", x, b.op("ADD", mask, 1))
    b.put(node.output, in_result_type(b, node, result), layout)
