"""Arithmetic, comparisons, activations and conversions."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import int64
from zooport.translate.openvino_to_onnx.builder import TABLE, IrBuilder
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


def _is_float(b: IrBuilder, x: Value) -> bool:
    return dtypes.is_float(b.dtype(x))


@TABLE.on("|".join(_UNARY))
def unary(b: IrBuilder, node: Node) -> None:
    b.give(node, b.op(_UNARY[b.key(node)], *b.operands(node, 1)))


@TABLE.on("|".join(_BINARY))
def binary(b: IrBuilder, node: Node) -> None:
    b.give(node, b.op(_BINARY[b.key(node)], *b.operands(node, 2)))


@TABLE.on("Add")
def add(b: IrBuilder, node: Node) -> None:
    x, y = b.operands(node, 2)
    source = b.known(node.input(0), "an input is missing")
    if _takes_as_bias(b, source, y):
        # Only then does ONNX Runtime fuse a quantised convolution.
        assert x.producer is not None
        x.producer.set_input(2, b.reshaped(y, [-1]))
        b.forget(source)
        b.give(node, x)
    else:
        b.give(node, b.op("Add", x, y))


def _takes_as_bias(b: IrBuilder, source: Value, bias: Value) -> bool:
    """Return whether `source` comes straight from a convolution that may add `bias` itself."""
    x, layer = b.get(source), source.producer
    if layer is None or b.key(layer) not in ("Convolution", "GroupConvolution"):
        return False
    if len(source.uses) > 1 or source.is_output or x.producer is None or bias not in b.weights:
        return False
    _, channels, *image = b.sizes(x)
    return b.shape(bias) in ([1, channels, *[1] * len(image)], [channels, *[1] * len(image)])


@TABLE.on("Multiply")
def multiply(b: IrBuilder, node: Node) -> None:
    x, y = b.operands(node, 2)
    b.give(node, dequantised_weights(b, x, y) or b.op("Mul", x, y))


@TABLE.on("Divide")
def divide(b: IrBuilder, node: Node) -> None:
    x, y = b.operands(node, 2)
    if not _is_float(b, x) and b.flag(node, "m_pythondiv", True):  # rounds down, not to zero
        x = b.op("Sub", x, b.op("Mod", x, y))
    b.give(node, b.op("Div", x, y))


@TABLE.on("Mod")
def mod(b: IrBuilder, node: Node) -> None:
    b.give(node, b.op("Mod", *b.operands(node, 2), fmod=1))


@TABLE.on("FloorMod")
def floor_mod(b: IrBuilder, node: Node) -> None:
    x, y = b.operands(node, 2)
    if _is_float(b, x):
        b.give(node, b.op("Sub", x, b.op("Mul", b.op("Floor", b.op("Div", x, y)), y)))
    else:
        b.give(node, b.op("Mod", x, y))


@TABLE.on("SquaredDifference")
def squared_difference(b: IrBuilder, node: Node) -> None:
    difference = b.op("Sub", *b.operands(node, 2))
    b.give(node, b.op("Mul", difference, difference))


@TABLE.on("NotEqual")
def not_equal(b: IrBuilder, node: Node) -> None:
    b.give(node, b.op("Not", b.op("Equal", *b.operands(node, 2))))


@TABLE.on("BitwiseAnd|BitwiseOr|BitwiseXor|BitwiseNot")
def bitwise(b: IrBuilder, node: Node) -> None:
    operands, op = b.operands(node), b.key(node)
    is_logical = b.dtype(operands[0]) == "bool"
    b.give(node, b.op(op.removeprefix("Bitwise") if is_logical else op, *operands))


@TABLE.on("Select")
def select(b: IrBuilder, node: Node) -> None:
    condition, x, y = b.operands(node, 3)
    dtype = b.dtype(x)
    held = "int32" if dtype in ("bool", "int8", "int16", "uint16") else dtype  # for ONNX Runtime
    b.give(node, b.as_type(b.op("Where", condition, b.as_type(x, held), b.as_type(y, held)), dtype))


@TABLE.on("Floor|Ceiling")
def floor_or_ceiling(b: IrBuilder, node: Node) -> None:
    [x] = b.operands(node, 1)
    b.give(node, b.op("Floor" if b.key(node) == "Floor" else "Ceil", x) if _is_float(b, x) else x)


@TABLE.on("Round")
def round_(b: IrBuilder, node: Node) -> None:
    [x] = b.operands(node, 1)
    if not _is_float(b, x):
        b.give(node, x)
    elif b.text(node, "mode", "half_to_even") == "half_to_even":
        b.give(node, b.op("Round", x))
    else:
        almost_half = np.nextafter(b.like(x, 0.5), b.like(x, 0))  # a half would round the sum up
        size = b.op("Floor", b.op("Add", b.op("Abs", x), almost_half))
        b.give(node, b.op("Mul", b.op("Sign", x), size))


@TABLE.on("IsInf")
def is_inf(b: IrBuilder, node: Node) -> None:
    signs = {key: int(b.flag(node, key, True)) for key in ("detect_negative", "detect_positive")}
    b.give(node, b.op("IsInf", *b.operands(node, 1), **signs))


@TABLE.on("IsFinite")
def is_finite(b: IrBuilder, node: Node) -> None:
    [x] = b.operands(node, 1)
    b.give(node, b.op("Less", b.op("Abs", x), b.like(x, np.inf)))


@TABLE.on("Clamp")
def clamp(b: IrBuilder, node: Node) -> None:
    [x] = b.operands(node, 1)
    low, high = b.number(node, "min"), b.number(node, "max")
    if _is_float(b, x):
        limits = np.finfo(b.dtype(x))
        low, high = max(low, float(limits.min)), min(high, float(limits.max))
    else:
        whole = np.iinfo(b.dtype(x))
        low = whole.min if low <= whole.min else int(np.ceil(low))
        high = whole.max if high >= whole.max else int(np.floor(high))
    b.give(node, b.op("Clip", x, b.like(x, low), b.like(x, high)))


@TABLE.on("Elu")
def elu(b: IrBuilder, node: Node) -> None:
    b.give(node, b.op("Elu", *b.operands(node, 1), alpha=b.number(node, "alpha")))


@TABLE.on("Selu")
def selu(b: IrBuilder, node: Node) -> None:
    x, alpha, gamma = b.operands(node, 3)
    attrs = {"alpha": b.array(alpha, "alpha").item(), "gamma": b.array(gamma, "lambda").item()}
    b.give(node, b.op("Selu", x, **attrs))


@TABLE.on("Gelu")
def gelu(b: IrBuilder, node: Node) -> None:
    is_exact = b.text(node, "approximation_mode", "erf") == "erf"
    b.give(node, b.op("Gelu", *b.operands(node, 1), approximate="none" if is_exact else "tanh"))


@TABLE.on("Swish")
def swish(b: IrBuilder, node: Node) -> None:
    [x], beta = b.operands(node, 1), b.optional(node, 1)
    b.give(node, b.op("Mul", x, b.op("Sigmoid", b.op("Mul", x, beta) if beta else x)))


@TABLE.on("HSigmoid")
def h_sigmoid(b: IrBuilder, node: Node) -> None:
    b.give(node, b.op("HardSigmoid", *b.operands(node, 1), alpha=1 / 6, beta=0.5))


@TABLE.on("HardSigmoid")
def hard_sigmoid(b: IrBuilder, node: Node) -> None:
    x, alpha, beta = b.operands(node, 3)
    attrs = {"alpha": b.array(alpha, "alpha").item(), "beta": b.array(beta, "beta").item()}
    b.give(node, b.op("HardSigmoid", x, **attrs))


@TABLE.on("PReLU")
def prelu(b: IrBuilder, node: Node) -> None:
    x, slope = b.operands(node, 2)
    numbers = b.peek(slope)
    if numbers is not None and numbers.size == 1:
        b.give(node, b.op("LeakyRelu", x, alpha=float(numbers.item())))
        return
    if b.rank(slope) == 1 and b.rank(x) > 2 and b.sizes(x)[1] in (None, b.sizes(slope)[0]):
        slope = b.per_channel(slope, x)
    b.give(node, b.op("PRelu", x, slope))


def _converted(b: IrBuilder, x: Value, dtype: str) -> Value:
    b.require(dtype in dtypes.NATIVE, f"computing in {dtype}")
    return b.as_type(x, dtype)


@TABLE.on("Convert")
def convert(b: IrBuilder, node: Node) -> None:
    [x] = b.operands(node, 1)
    b.give(node, _converted(b, x, b.element_type(node, "destination_type")))


@TABLE.on("ConvertLike")
def convert_like(b: IrBuilder, node: Node) -> None:
    x, like = b.operands(node, 2)
    b.give(node, _converted(b, x, b.dtype(like)))


@TABLE.on("RandomUniform")
def random_uniform(b: IrBuilder, node: Node) -> None:
    shape, low, high = b.operands(node, 3)
    b.warn("random numbers keep their distribution, but come from another generator")
    unit = b.op("RandomUniformLike", b.op("Expand", np.float32(0), b.indices(shape)))
    offset = b.op("Mul", unit, b.as_type(b.op("Sub", high, low), "float32"))
    b.give(node, b.op("Add", b.as_type(offset, b.dtype(low)), low))


@TABLE.on("Bucketize|extension:Bucketize")
def bucketize(b: IrBuilder, node: Node) -> None:
    x, bounds = (b.as_type(operand, "float64") for operand in b.operands(node, 2))
    compare = "Greater" if b.flag(node, "with_right_bound", True) else "GreaterOrEqual"
    passed = b.cast(b.op(compare, b.unsqueeze(x, -1), bounds), "int64")
    count = b.op("ReduceSum", passed, int64([-1]), keepdims=0)
    b.give(node, b.as_type(count, b.element_type(node, "output_type", "i64")))
