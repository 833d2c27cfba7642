"""Functions of one operand, activations among them. Most that TFLite lacks take a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from zooport.translate.onnx_to_tflite import integers
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.elementwise import absolute, in_result_type, where, widened
from zooport.translate.onnx_to_tflite.target import dims
from zooport_codecs.graph import Node, Value

Attrs: TypeAlias = dict[str, Any]
Function: TypeAlias = Callable[[FromOnnx, Value, Attrs], Value]

_DIRECT = {
    "Ceil": "CEIL",
    "Cos": "COS",
    "Exp": "EXP",
    "Floor": "FLOOR",
    "HardSwish": "HARD_SWISH",
    "Log": "LOG",
    "Neg": "NEG",
    "Not": "LOGICAL_NOT",
    "Round": "ROUND",
    "Sigmoid": "LOGISTIC",
    "Sin": "SIN",
    "Sqrt": "SQRT",
    "Tanh": "TANH",
}
# Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 of erf.
_ERF_RATE = 0.3275911
_ERF_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)

FUNCTIONS: dict[str, Function] = {}


def apply(b: FromOnnx, x: Value, op: str, attrs: Attrs) -> Value:
    """Apply the ONNX function `op` to `x`."""
    return b.op(_DIRECT[op], x) if op in _DIRECT else FUNCTIONS[op](b, x, attrs)


@TABLE.on("|".join(_DIRECT))
def unary(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    result = apply(b, widened(b, x), node.op, node.attrs)
    b.put(node.output, in_result_type(b, node, result), layout)


def is_function(op: str) -> bool:
    return op in _DIRECT or op in FUNCTIONS


def function(op: str) -> Callable[[Function], Function]:
    """Register the formula of `op`, for the table and for the activations of recurrent layers."""

    def register(formula: Function) -> Function:
        FUNCTIONS[op] = formula
        TABLE.on(op)(unary)
        return formula

    return register


def _with_sign_of(b: FromOnnx, x: Value, size: Value) -> Value:
    return b.op("MUL", b.op("SIGN", x), size)


def _log1p(b: FromOnnx, x: Value) -> Value:
    """Return log(1 + x), corrected for the rounding of the sum, which would lose a small x."""
    total = b.op("ADD", x, 1)
    lost = b.op("SUB", x, b.op("SUB", total, 1))
    return b.op("ADD", b.op("LOG", total), b.op("DIV", lost, total))


@function("Abs")
def abs_(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return absolute(b, x)


@function("Sign")
def sign(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("SIGN", x) if x.dtype == "float32" else b.clip(x, -1, 1)


@function("Relu")
def relu(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.clip(x, 0, math.inf)


@function("Reciprocal")
def reciprocal(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("DIV", 1, x)


@function("LeakyRelu")
def leaky_relu(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("LEAKY_RELU", x, alpha=attrs.get("alpha", 0.01))


@function("ThresholdedRelu")
def thresholded_relu(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return where(b, b.op("GREATER", x, attrs.get("alpha", 1.0)), x, 0)


@function("Elu")
def elu(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    alpha, result = attrs.get("alpha", 1.0), b.op("ELU", x)
    return result if alpha == 1 else b.op("LEAKY_RELU", result, alpha=alpha)


@function("Selu")
def selu(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    result = elu(b, x, {"alpha": attrs.get("alpha", 1.6732632423543772)})
    return b.scaled(result, attrs.get("gamma", 1.0507009873554805))


@function("Celu")
def celu(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    alpha = attrs.get("alpha", 1.0)
    b.require(alpha > 0, "its alpha is not positive")
    return b.scaled(b.op("ELU", b.scaled(x, 1 / alpha)), alpha)


@function("HardSigmoid")
def hard_sigmoid(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    alpha, beta = attrs.get("alpha", 0.2), attrs.get("beta", 0.5)
    if integers.grid_of(x) and alpha:  # a layer multiplies and adds with a single rounding
        column, weight = b.reshape(x, [-1, 1]), integers.constant_weights(b, [1, 1], alpha)
        bias = np.array([beta], np.float32)
        line = b.reshape(b.op("FULLY_CONNECTED", column, weight, bias), dims(x))
    else:
        line = b.op("ADD", b.op("MUL", x, alpha), beta)
    return b.op("MINIMUM", b.op("RELU", line), 1)


@function("Softplus")
def softplus(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("ADD", b.op("RELU", x), _log1p(b, b.op("EXP", b.op("NEG", b.op("ABS", x)))))


@function("Softsign")
def softsign(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("DIV", x, b.op("ADD", b.op("ABS", x), 1))


@function("Mish")
def mish(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("MUL", x, b.op("TANH", softplus(b, x, attrs)))


@function("Swish")
def swish(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("MUL", x, b.op("LOGISTIC", b.scaled(x, attrs.get("alpha", 1.0))))


@function("Shrink")
def shrink(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    x = b.cast(x, "float32")
    moved = b.op("SUB", x, b.op("MUL", b.op("SIGN", x), attrs.get("bias", 0.0)))
    return where(b, b.op("GREATER", b.op("ABS", x), attrs.get("lambd", 0.5)), moved, 0)


@function("Gelu")
def gelu(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("GELU", x, approximate=attrs.get("approximate") == "tanh")


@function("Erf")
def erf(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    x = b.cast(x, "float32")
    t = b.op("DIV", 1, b.op("ADD", b.op("MUL", b.op("ABS", x), _ERF_RATE), 1))
    series = b.op("MUL", t, _ERF_TERMS[0])
    for term in _ERF_TERMS[1:]:
        series = b.op("MUL", b.op("ADD", series, term), t)
    tail = b.op("MUL", series, b.op("EXP", b.op("NEG", b.op("SQUARE", x))))
    # Near zero that difference cancels, and two terms of the Taylor series are exact.
    slope = b.op("MUL", b.op("SUB", 3, b.op("SQUARE", x)), 2 / 3 / math.sqrt(math.pi))
    is_small = b.op("LESS", b.op("ABS", x), 0.04)
    return where(b, is_small, b.op("MUL", x, slope), _with_sign_of(b, x, b.op("SUB", 1, tail)))


@function("IsNaN")
def is_nan(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("NOT_EQUAL", x, x)


@function("IsInf")
def is_inf(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    high = b.op("EQUAL", x, math.inf if attrs.get("detect_positive", 1) else math.nan)
    low = b.op("EQUAL", x, -math.inf if attrs.get("detect_negative", 1) else math.nan)
    return b.op("LOGICAL_OR", high, low)


@function("Tan")
def tan(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("DIV", b.op("SIN", x), b.op("COS", x))


def _other_leg(b: FromOnnx, x: Value) -> Value:
    """Return sqrt(1 - x * x)."""
    return b.op("SQRT", b.op("MUL", b.op("SUB", 1, x), b.op("ADD", x, 1)))


@function("Atan")
def atan(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("ATAN2", x, b.broadcast(b.value(1), dims(x)))


@function("Asin")
def asin(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("ATAN2", x, _other_leg(b, x))


@function("Acos")
def acos(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("ATAN2", _other_leg(b, x), x)


@function("Cosh")
def cosh(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.scaled(b.op("ADD", b.op("EXP", x), b.op("EXP", b.op("NEG", x))), 0.5)


@function("Sinh")
def sinh(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.op("MUL", b.op("TANH", x), cosh(b, x, attrs))


@function("Atanh")
def atanh(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    return b.scaled(b.op("SUB", _log1p(b, x), _log1p(b, b.op("NEG", x))), 0.5)


@function("Asinh")
def asinh(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    square = b.op("SQUARE", x)
    excess = b.op("DIV", square, b.op("ADD", b.op("SQRT", b.op("ADD", square, 1)), 1))
    return _with_sign_of(b, x, _log1p(b, b.op("ADD", b.op("ABS", x), excess)))


@function("Acosh")
def acosh(b: FromOnnx, x: Value, attrs: Attrs) -> Value:
    root = b.op("SQRT", b.op("MUL", b.op("SUB", x, 1), b.op("ADD", x, 1)))
    return b.op("LOG", b.op("ADD", x, root))
