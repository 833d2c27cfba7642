"""Operators that work on each element alone, after broadcasting."""

from __future__ import annotations

import math

import numpy as np

from zooport.translate.onnx_builder import int64
from zooport.translate.qdq import Constant
from zooport.translate.tflite_to_onnx.builder import CLIPS, TABLE, FromTflite
from zooport_codecs.graph import Node, Value, derived, dtypes

_UNARY = {
    "ABS": "Abs",
    "CEIL": "Ceil",
    "COS": "Cos",
    "ELU": "Elu",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "HARD_SWISH": "HardSwish",
    "LOG": "Log",
    "LOGICAL_NOT": "Not",
    "LOGISTIC": "Sigmoid",
    "NEG": "Neg",
    "ROUND": "Round",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
    "TANH": "Tanh",
}
# TensorFlow's own operators, which the converter keeps where TFLite has none.
_UNARY |= {
    f"CUSTOM:Flex{op}": op
    for op in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Erf", "Sinh", "Tan")
}
_BINARY = {
    "ADD": "Add",
    "BITWISE_XOR": "BitwiseXor",
    "DIV": "Div",
    "EQUAL": "Equal",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "LOGICAL_AND": "And",
    "LOGICAL_OR": "Or",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "MUL": "Mul",
    "POW": "Pow",
    "PRELU": "PRelu",
    "STABLEHLO_ADD": "Add",
    "STABLEHLO_MAXIMUM": "Max",
    "STABLEHLO_MINIMUM": "Min",
    "STABLEHLO_MULTIPLY": "Mul",
    "SUB": "Sub",
}


@TABLE.on("|".join(_UNARY))
def unary(b: FromTflite, node: Node) -> None:
    x, layout = b.as_made(*b.inputs(node, 1))
    b.put_real(node.output, b.op(_UNARY[b.key(node)], x), layout)


@TABLE.on("|".join(CLIPS))
def clip(b: FromTflite, node: Node) -> None:
    x, layout = b.as_made(*b.inputs(node, 1))
    b.put_real(node.output, b.activation(node.op, x, node.output), layout)


@TABLE.on("LEAKY_RELU")
def leaky_relu(b: FromTflite, node: Node) -> None:
    x, layout = b.as_made(*b.inputs(node, 1))
    b.put_real(node.output, b.op("LeakyRelu", x, alpha=node.attrs.get("alpha", 0.0)), layout)


@TABLE.on("GELU")
def gelu(b: FromTflite, node: Node) -> None:
    x, layout = b.as_made(*b.inputs(node, 1))
    approximate = "tanh" if node.attrs.get("approximate") else "none"
    b.put_real(node.output, b.op("Gelu", x, approximate=approximate), layout)


@TABLE.on("RSQRT")
def rsqrt(b: FromTflite, node: Node) -> None:
    x, layout = b.as_made(*b.inputs(node, 1))
    b.put_real(node.output, b.op("Reciprocal", b.op("Sqrt", x)), layout)


@TABLE.on("SQUARE")
def square(b: FromTflite, node: Node) -> None:
    x, layout = b.as_made(*b.inputs(node, 1))
    b.put_real(node.output, b.op("Mul", x, x), layout)


@TABLE.on("|".join(_BINARY))
def binary(b: FromTflite, node: Node) -> None:
    operands, layout = b.aligned(b.inputs(node, 2))
    b.put_activated(node, b.op(_BINARY[node.op], *operands), layout)


@TABLE.on("ADD_N")
def add_n(b: FromTflite, node: Node) -> None:
    (total, *others), layout = b.aligned(b.inputs(node))
    for other in others:  # Sum takes no integers
        total = b.op("Add", total, other)
    b.put_real(node.output, total, layout)


@TABLE.on("NOT_EQUAL")
def not_equal(b: FromTflite, node: Node) -> None:
    operands, layout = b.aligned(b.inputs(node, 2))
    b.put(node.output, b.op("Not", b.op("Equal", *operands)), layout)


@TABLE.on("SQUARED_DIFFERENCE")
def squared_difference(b: FromTflite, node: Node) -> None:
    operands, layout = b.aligned(b.inputs(node, 2))
    difference = b.op("Sub", *operands)
    b.put_real(node.output, b.op("Mul", difference, difference), layout)


@TABLE.on("FLOOR_DIV")
def floor_div(b: FromTflite, node: Node) -> None:
    (x, y), layout = b.aligned(b.inputs(node, 2))
    if dtypes.is_float(b.real_type(node.output)):
        b.put_real(node.output, b.op("Floor", b.op("Div", x, y)), layout)
    else:
        b.put(node.output, b.floor_divide(x, y), layout)


@TABLE.on("FLOOR_MOD")
def floor_mod(b: FromTflite, node: Node) -> None:
    (x, y), layout = b.aligned(b.inputs(node, 2))
    if dtypes.is_float(b.real_type(node.output)):
        rest = b.op("Mod", x, y, fmod=1)  # has the sign of x, and must get that of y
        is_opposed = b.op("Less", b.op("Mul", rest, b.op("Sign", y)), b.number(0, node.output))
        b.put_real(node.output, b.op("Where", is_opposed, b.op("Add", rest, y), rest), layout)
    else:
        b.put(node.output, b.op("Mod", x, y), layout)


@TABLE.on("RIGHT_SHIFT")
def right_shift(b: FromTflite, node: Node) -> None:
    (x, shift), layout = b.aligned(b.inputs(node, 2))
    bits = dtypes.lookup(str(node.output.dtype)).bits
    shift = b.op("Clip", b.cast(shift, "int64"), int64(0), int64(bits - 1))
    divisor = b.op("Gather", int64([1 << n for n in range(min(bits, 63))]), shift)
    shifted = b.floor_divide(b.cast(x, "int64"), divisor)  # BitShift takes no signed types
    b.put(node.output, b.cast(shifted, node.output.dtype), layout)


@TABLE.on("ATAN2")
def atan2(b: FromTflite, node: Node) -> None:
    (y, x), layout = b.aligned(b.inputs(node, 2))
    zero, pi = b.number(0, node.output), b.number(math.pi, node.output)

    def has_minus(value: Value) -> Value:  # -0.0 has one too, which its reciprocal shows
        return b.op("Or", b.op("Less", value, zero), b.op("Less", b.op("Reciprocal", value), zero))

    slope = b.op("Where", b.op("Equal", y, zero), zero, b.op("Div", y, x))
    turn = b.op("Where", has_minus(x), b.op("Where", has_minus(y), -pi, pi), zero)
    b.put_real(node.output, b.op("Add", b.op("Atan", slope), turn), layout)


@TABLE.on("SELECT|SELECT_V2")
def select(b: FromTflite, node: Node) -> None:
    mask, *choices = b.inputs(node, 3)
    if node.op == "SELECT" and b.rank(mask) == 1 and b.rank(choices[0]) > 1:  # chooses whole rows
        condition = b.op("Unsqueeze", b.get(mask), int64(range(1, b.rank(choices[0]))))
        (yes, no), layout = map(b.real, choices), None
    else:
        (condition, yes, no), layout = b.aligned([mask, *choices])
    b.put_real(node.output, b.where(condition, yes, no, b.real_type(node.output)), layout)


@TABLE.on("BUCKETIZE")
def bucketize(b: FromTflite, node: Node) -> None:
    x, layout = b.as_made(*b.inputs(node, 1))
    boundaries = np.float32(node.attrs.get("boundaries", [])).astype(np.float64)
    column = b.op("Unsqueeze", b.cast(x, "float64"), int64([-1]))
    passed = b.cast(b.op("GreaterOrEqual", column, boundaries), "int32")
    b.put(node.output, b.op("ReduceSum", passed, int64([-1]), keepdims=0), layout)


@TABLE.on("CAST|BITCAST")
def cast(b: FromTflite, node: Node) -> None:
    (x,) = b.inputs(node, 1)
    if node.op == "BITCAST":
        before, after = (str(value.dtype).removeprefix("u") for value in (x, node.output))
        b.require(before == after, f"from {x.dtype} to {node.output.dtype}")
    layout = b.layout(x)
    b.put_stored(node.output, b.cast(b.stored(x, layout), node.output.dtype), layout)


@TABLE.on("QUANTIZE")
def quantize(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    quantisation = b.known(b.quantisation(node.output), "its result has no scale")
    constant = b.constant(source)
    if constant and not constant.quantisation and quantisation.axis is None:
        # The result stays a constant, as the initial value of a variable must be.
        scale, limits = quantisation.scale.numpy(), np.iinfo(quantisation.dtype)
        tensor = derived.elementwise(
            lambda x: np.clip(np.round(x / scale) + quantisation.zeros, limits.min, limits.max),
            quantisation.dtype,
            constant.numbers(),
        )
        b.shared.constants[node.output] = Constant(tensor, "float32", quantisation)
    else:
        b.put_real(node.output, *b.as_made(source))


@TABLE.on("DEQUANTIZE")
def dequantize(b: FromTflite, node: Node) -> None:
    (source,) = b.inputs(node, 1)
    if constant := b.constant(source):  # is widened where it is read, in the layout of its reader
        b.shared.constants[node.output] = Constant(
            constant.tensor, "float32", constant.quantisation
        )
    elif quantisation := b.quantisation(source):
        layout = b.layout(source)
        result = b.dequantize(b.get(source, layout), quantisation.unsigned.transposed(layout))
        b.put(node.output, result, layout)
    else:
        cast(b, node)


@TABLE.on("DENSIFY")
def densify(b: FromTflite, node: Node) -> None:
    b.put_copy(node.output, *b.inputs(node, 1))


@TABLE.on("FAKE_QUANT")
def fake_quant(b: FromTflite, node: Node) -> None:
    x, layout = b.as_made(*b.inputs(node, 1))
    low, high = (np.float32(node.attrs.get(key, 0)) for key in ("min", "max"))
    steps = 2 ** node.attrs.get("num_bits", 0) - 1
    b.require(low < high and steps > 0, "its range is empty")
    b.require(not node.attrs.get("narrow_range"), "narrow_range")
    scale = (high - low) / np.float32(steps)
    zero_point = np.clip(np.floor(0.5 - low / scale), 0, steps)  # moves the range to hold zero
    low, high = -zero_point * scale, (steps - zero_point) * scale
    levels = b.op("Div", b.op("Sub", b.op("Clip", x, low, high), low), scale)
    nearest = b.op("Floor", b.op("Add", levels, np.float32(0.5)))
    b.put(node.output, b.op("Add", b.op("Mul", nearest, scale), low), layout)
