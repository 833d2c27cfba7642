"""Arithmetic, comparisons, activations and conversions."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import OTHER_GENERATOR, int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport.translate.openvino_to_onnx.quantisation import dequantised_weights
from zooport_codecs.graph import Node, Value, dtypes

_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Identity IsNaN Log Mish Sigmoid Sign "
    "Sin Sinh Sqrt Tan Tanh"
)
_UNARY = {op: op for op in _SAME_NAME.split()} | {
    "HSwish": "HardSwish",
    "LogicalNot": "Not",
    "Negative": "Neg",
    "ReLU": "Relu",
    "SoftPlus": "Softplus",
    "SoftSign": "Softsign",
}
_BINARY = {
    "Equal": "Equal",
    "Greater": "Greater",
    "GreaterEqual": "GreaterOrEqual",
    "Less": "Less",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "LogicalXor": "Xor",
    "Maximum": "Max",
    "Minimum": "Min",
    "Power": "Pow",
    "Subtract": "Sub",
    "Xor": "Xor",
}


def _is_float(b: FromOpenVino, x: Value) -> bool:
    return dtypes.is_float(b.dtype(x))


@TABLE.on("|".join(_UNARY))
def unary(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, b.op(_UNARY[b.key(node)], *b.operands(node, 1)))


@TABLE.on("|".join(_BINARY))
def binary(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, b.op(_BINARY[b.key(node)], *b.operands(node, 2)))


@TABLE.on("Add")
def add(b: FromOpenVino, node: Node) -> None:
    x, y = b.operands(node, 2)
    source = b.known(node.input(0), "an input is missing")
    if _takes_as_bias(b, source, y):
        # Only then does ONNX Runtime fuse a quantised convolution.
        assert x.producer is not None
        x.producer.set_input(2, b.reshaped(y, [-1]))
        b.forget(source)
        b.put_outputs(node, x)
    else:
        b.put_outputs(node, b.op("Add", x, y))


def _takes_as_bias(b: FromOpenVino, source: Value, bias: Value) -> bool:
    """Return whether `source` comes straight from a convolution that may add `bias` itself."""
    x, layer = b.get(source), source.producer
    if layer is None or b.key(layer) not in ("Convolution", "GroupConvolution"):
        return False
    if len(source.uses) > 1 or source.is_output or x.producer is None or bias not in b.weights:
        return False
    _, channels, *image = b.sizes(x)
    return b.shape(bias) in ([1, channels, *[1] * len(image)], [channels, *[1] * len(image)])


@TABLE.on("Multiply")
def multiply(b: FromOpenVino, node: Node) -> None:
    x, y = b.operands(node, 2)
    b.put_outputs(node, dequantised_weights(b, x, y) or b.op("Mul", x, y))


@TABLE.on("Divide")
def divide(b: FromOpenVino, node: Node) -> None:
    x, y = b.operands(node, 2)
    rounds_down = not _is_float(b, x) and b.flag(node, "m_pythondiv", True)
    b.put_outputs(node, b.floor_divide(x, y) if rounds_down else b.op("Div", x, y))


@TABLE.on("Mod")
def mod(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, b.op("Mod", *b.operands(node, 2), fmod=1))


@TABLE.on("FloorMod")
def floor_mod(b: FromOpenVino, node: Node) -> None:
    x, y = b.operands(node, 2)
    if _is_float(b, x):
        b.put_outputs(node, b.op("Sub", x, b.op("Mul", b.op("Floor", b.op("Div", x, y)), y)))
    else:
        b.put_outputs(node, b.op("Mod", x, y))


@TABLE.on("SquaredDifference")
def squared_difference(b: FromOpenVino, node: Node) -> None:
    difference = b.op("Sub", *b.operands(node, 2))
    b.put_outputs(node, b.op("Mul", difference, difference))


@TABLE.on("NotEqual")
def not_equal(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, b.op("Not", b.op("Equal", *b.operands(node, 2))))


@TABLE.on("BitwiseAnd|BitwiseOr|BitwiseXor|BitwiseNot")
def bitwise(b: FromOpenVino, node: Node) -> None:
    operands, op = b.operands(node), b.key(node)
    is_logical = b.dtype(operands[0]) == "bool"
    b.put_outputs(node, b.op(op.removeprefix("Bitwise") if is_logical else op, *operands))


@TABLE.on("Select")
def select(b: FromOpenVino, node: Node) -> None:
    condition, x, y = b.operands(node, 3)
    b.put_outputs(node, b.where(condition, x, y, b.dtype(x)))


@TABLE.on("Floor|Ceiling")
def floor_or_ceiling(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    op = "Floor" if b.key(node) == "Floor" else "Ceil"
    b.put_outputs(node, b.op(op, x) if _is_float(b, x) else x)


@TABLE.on("Round")
def round_(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    if not _is_float(b, x):
        b.put_outputs(node, x)
    elif b.text(node, "mode", "half_to_even") == "half_to_even":
        b.put_outputs(node, b.op("Round", x))
    else:
        almost_half = np.nextafter(b.like(x, 0.5), b.like(x, 0))  # a half would round the sum up
        size = b.op("Floor", b.op("Add", b.op("Abs", x), almost_half))
        b.put_outputs(node, b.op("Mul", b.op("Sign", x), size))


@TABLE.on("IsInf")
def is_inf(b: FromOpenVino, node: Node) -> None:
    signs = {key: int(b.flag(node, key, True)) for key in ("detect_negative", "detect_positive")}
    b.put_outputs(node, b.op("IsInf", *b.operands(node, 1), **signs))


@TABLE.on("IsFinite")
def is_finite(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    b.put_outputs(node, b.op("Less", b.op("Abs", x), b.like(x, np.inf)))


@TABLE.on("Clamp")
def clamp(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    low, high = b.number(node, "min"), b.number(node, "max")
    if _is_float(b, x):
        limits = np.finfo(b.dtype(x))
        low, high = max(low, float(limits.min)), min(high, float(limits.max))
    else:
        whole = np.iinfo(b.dtype(x))
        low = whole.min if low <= whole.min else int(np.ceil(low))
        high = whole.max if high >= whole.max else int(np.floor(high))
    b.put_outputs(node, b.op("Clip", x, b.like(x, low), b.like(x, high)))


@TABLE.on("Elu")
def elu(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, b.op("Elu", *b.operands(node, 1), alpha=b.number(node, "alpha")))


@TABLE.on("Selu")
def selu(b: FromOpenVino, node: Node) -> None:
    x, alpha, gamma = b.operands(node, 3)
    attrs = {"alpha": b.array(alpha, "alpha").item(), "gamma": b.array(gamma, "lambda").item()}
    b.put_outputs(node, b.op("Selu", x, **attrs))


@TABLE.on("Gelu")
def gelu(b: FromOpenVino, node: Node) -> None:
    is_exact = b.text(node, "approximation_mode", "erf") == "erf"
    approximate = "none" if is_exact else "tanh"
    b.put_outputs(node, b.op("Gelu", *b.operands(node, 1), approximate=approximate))


@TABLE.on("Swish")
def swish(b: FromOpenVino, node: Node) -> None:
    [x], beta = b.operands(node, 1), b.optional(node, 1)
    b.put_outputs(node, b.op("Mul", x, b.op("Sigmoid", b.op("Mul", x, beta) if beta else x)))


@TABLE.on("HSigmoid")
def h_sigmoid(b: FromOpenVino, node: Node) -> None:
    b.put_outputs(node, b.op("HardSigmoid", *b.operands(node, 1), alpha=1 / 6, beta=0.5))


@TABLE.on("HardSigmoid")
def hard_sigmoid(b: FromOpenVino, node: Node) -> None:
    x, alpha, beta = b.operands(node, 3)
    attrs = {"alpha": b.array(alpha, "alpha").item(), "beta": b.array(beta, "beta").item()}
    b.put_outputs(node, b.op("HardSigmoid", x, **attrs))


@TABLE.on("PReLU")
def prelu(b: FromOpenVino, node: Node) -> None:
    x, slope = b.operands(node, 2)
    numbers = b.peek(slope)
    if numbers is not None and numbers.size == 1:
        b.put_outputs(node, b.op("LeakyRelu", x, alpha=float(numbers.item())))
        return
    if b.rank(slope) == 1 and b.rank(x) > 2 and b.sizes(x)[1] in (None, b.sizes(slope)[0]):
        slope = b.per_channel(slope, x)
    b.put_outputs(node, b.op("PRelu", x, slope))


def _converted(b: FromOpenVino, x: Value, dtype: str) -> Value:
    b.require(dtype in dtypes.NATIVE, f"computing in {dtype}")
    return b.as_type(x, dtype)


@TABLE.on("Convert")
def convert(b: FromOpenVino, node: Node) -> None:
    [x] = b.operands(node, 1)
    b.put_outputs(node, _converted(b, x, b.element_type(node, "destination_type")))


@TABLE.on("ConvertLike")
def convert_like(b: FromOpenVino, node: Node) -> None:
    x, like = b.operands(node, 2)
    b.put_outputs(node, _converted(b, x, b.dtype(like)))


@TABLE.on("RandomUniform")
def random_uniform(b: FromOpenVino, node: Node) -> None:
    shape, low, high = b.operands(node, 3)
    b.warn(OTHER_GENERATOR)
    unit = b.op("RandomUniformLike", b.op("Expand", np.float32(0), b.indices(shape)))
    offset = b.op("Mul", unit, b.as_type(b.op("Sub", high, low), "float32"))
    b.put_outputs(node, b.op("Add", b.as_type(offset, b.dtype(low)), low))


@TABLE.on("Bucketize|extension:Bucketize")
def bucketize(b: FromOpenVino, node: Node) -> None:
    x, bounds = (b.as_type(operand, "float64") for operand in b.operands(node, 2))
    compare = "Greater" if b.flag(node, "with_right_bound", True) else "GreaterOrEqual"
    passed = b.cast(b.op(compare, b.unsqueeze(x, -1), bounds), "int64")
    count = b.op("ReduceSum", passed, int64([-1]), keepdims=0)
    b.put_outputs(node, b.as_type(count, b.element_type(node, "output_type", "i64")))
