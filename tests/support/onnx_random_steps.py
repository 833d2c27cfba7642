"""The steps of a random graph. Each takes a builder and a value, and returns a new value."""

import math

import numpy as np
from onnx import TensorProto, helper

from tests.support.onnx_random import ONE, Builder, Var, fixed, is_fixed, need, product

LOWEST = float(np.finfo(np.float32).min)


def unary(b, x):
    kind = b.pick("Relu", "Tanh", "Neg", "Sigmoid", "Identity", "Dropout", "Abs")
    return Var(b.op(kind, x), x.shape)


def twins(b, x):
    alphas = 0.1, b.pick(0.1, 0.2)
    return Var(b.op("Add", *(b.op("LeakyRelu", x, alpha=alpha) for alpha in alphas)), x.shape)


def binary(b, x):
    other = b.rng.choice([y for y in [x, *b.pool] if y.shape == x.shape])
    return Var(b.op(b.pick("Add", "Sub", "Max"), x, other), x.shape)


def with_constant(b, x):
    axis = b.pick(1, 1, x.rank - 1, 0, x.rank)
    sizes = [1] * b.pick(0, 0, 1, x.rank, x.rank + 1)
    if 0 <= axis < x.rank and is_fixed(x.shape[axis]):
        sizes = [1] * b.pick(0, axis) + [x.shape[axis][0]] + [1] * (x.rank - axis - 1)
    kind = b.pick("Add", "Add", "Sub", "Mul", "Mul", "Div")
    numbers = b.numbers.uniform(0.5, 2, sizes) * b.pick(1, -1)
    if b.chance(0.2):
        numbers = np.full(sizes, kind in ("Mul", "Div"))
    operands = [x, b.const(numbers)][:: 1 if kind == "Div" else b.pick(1, -1)]
    return Var(b.op(kind, *operands), (ONE,) * (len(sizes) - x.rank) + x.shape)


def casts(b, x):
    kinds = [TensorProto.DOUBLE] * b.pick(0, 1, 2)
    if any(x.name == value.name for value in b.inputs):  # rounding is safe on exact numbers only
        kinds.append(b.pick(TensorProto.INT32, TensorProto.BOOL, TensorProto.FLOAT16))
    y = x
    for kind in [*kinds, TensorProto.FLOAT]:
        y = b.op("Cast", y, to=kind)
    return Var(y, x.shape)


def transpose(b, x):
    need(x.rank)
    if b.chance(0.2):
        return Var(b.op("Transpose", x), x.shape[::-1])
    return b.transpose(x, b.rng.sample(range(x.rank), x.rank))


def reshape(b, x):
    need(x.rank)
    at = b.rng.randrange(x.rank)
    head, size, tail = x.shape[:at], x.shape[at], x.shape[at + 1 :]
    match b.rng.randrange(7):
        case 0:
            return b.reshape(x, (*head, product(x.shape[at : at + 2]), *tail[1:]))
        case 1:
            need(size[0] % 2 == size[1] % 2 == 0)
            return b.reshape(x, (*head, fixed(2), (size[0] // 2, size[1] // 2), *tail))
        case 2:
            return b.reshape(x, b.rng.sample(x.shape, x.rank))
        case 3:
            shape = (*head, product((size, *tail)))
            return Var(b.op("Reshape", x, b.ints([0] * at + [-1])), shape)
        case 4:
            return Var(b.with_axes("Unsqueeze", x, [at]), (*head, ONE, size, *tail))
        case 5:
            need(size == ONE)
            return Var(b.with_axes("Squeeze", x, [at]), head + tail)
    return Var(b.op("Flatten", x, axis=at), (product(head), product((size, *tail))))


def _resized(x, axis, size):
    return (*x.shape[:axis], tuple(size), *x.shape[axis + 1 :])


def cut(b, x):
    need(x.rank)
    axis, step = b.rng.randrange(x.rank), b.pick(1, 1, 1, 2, -1)
    start, end = b.pick(0, 0, 1, -2, -1), b.pick(2**63 - 1, 2**63 - 1, 2, 4, -1)
    start, end = (start, end) if step > 0 else (-1, b.pick(-(2**63) + 1, 0))
    size = [len(range(n)[start:end:step]) for n in x.shape[axis]]
    need(min(size))
    named = axis - x.rank * (b.opset >= 11 and b.chance(0.4))
    return Var(b.slice(x, start, end, named, step), _resized(x, axis, size))


def halves(b, x):
    need(x.rank and is_fixed(x.shape[-1]) and x.shape[-1][0] > 1)
    axis, size = x.rank - 1, x.shape[-1][0]
    parts = b.slice(x, 0, size // 2, axis), b.slice(x, size // 2, size, axis)
    parts = [b.pick(part, b.op("Tanh", part)) for part in parts]
    return Var(b.op("Concat", *parts[:: b.pick(1, -1)], axis=axis), x.shape)


def concat(b, x):
    need(x.rank)
    axis = b.rng.randrange(x.rank)
    fitting = [
        y for y in [x, *b.pool] if y.rank == x.rank and _resized(y, axis, x.shape[axis]) == x.shape
    ]
    parts = [x, *b.rng.choices(fitting, k=b.pick(0, 1, 2))]
    size = [sum(part.shape[axis][run] for part in parts) for run in (0, 1)]
    return Var(b.op("Concat", *parts, axis=axis), _resized(x, axis, size))


def gather(b, x):
    need(x.rank)
    axis = b.rng.randrange(x.rank)
    index = b.pick(0, -1) if b.opset >= 11 else 0
    if b.chance(0.5):
        return Var(b.op("Gather", x, b.ints([index]), axis=axis), _resized(x, axis, ONE))
    return Var(b.op("Gather", x, b.ints(index), axis=axis), x.shape[:axis] + x.shape[axis + 1 :])


def expand(b, x):
    need(x.rank)
    axis = b.rng.randrange(x.rank)
    small = b.with_axes("ReduceMean", x, [axis])
    full = Var(
        b.op("Expand", b.pick(small, x), b.pick(b.op("Shape", x), b.target(x.shape, x))), x.shape
    )
    return b.pick(full, Var(b.op("Sub", x, full), x.shape))


def from_sizes(b, x):
    need(x.rank)
    axis = b.rng.randrange(x.rank)
    size = b.size(x, axis)
    for _ in range(b.pick(0, 1, 2)):
        operand = b.pick(b.ints([b.pick(1, 2, 3, -2)]), b.size(x, b.rng.randrange(x.rank)))
        size = b.op(b.pick("Add", "Sub", "Mul", "Div"), size, operand)
    term = b.op("Tanh", b.op("Div", b.op("Cast", size, to=TensorProto.FLOAT), b.scalar(9)))
    filled = b.op("ConstantOfShape", b.op("Shape", x))
    return Var(b.op("Add", b.op("Add", x, filled), term), x.shape)


def pad(b, x):
    need(x.rank > 2)
    starts, ends = ([0, 0, *(b.pick(0, 1) for _ in x.shape[2:])] for _ in range(2))
    ends[1] = b.usually(0, 1)
    mode, fill = b.usually("constant", "edge"), b.usually(0.0, 1.5)
    if b.opset < 11:
        y = b.op("Pad", x, pads=starts + ends, mode=mode, value=fill)
    else:
        y = b.op("Pad", x, b.ints(starts + ends), b.const(fill), mode=mode)
    grown = zip(x.shape, starts, ends, strict=True)
    return Var(y, tuple((size[0] + i + j, size[1] + i + j) for size, i, j in grown))


def window(b, x):
    need(x.rank in (3, 4) and is_fixed(x.shape[1]))
    x = pad(b, b.pick(x, Var(b.op("Relu", x), x.shape))) if b.chance(0.4) else x
    kind = b.pick("Conv", "Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool")
    k, stride, count, channels = b.pick(1, 2, 3), b.pick(1, 1, 2), x.rank - 2, x.shape[1][0]
    p = b.pick(0, k // 2)
    attrs = {"kernel_shape": [k] * count, "strides": [stride] * count, "pads": [p] * 2 * count}
    if kind == "ConvTranspose":
        sizes = [tuple((n - 1) * stride + k - 2 * p for n in size) for size in x.shape[2:]]
    else:
        sizes = [tuple((n + 2 * p - k) // stride + 1 for n in size) for size in x.shape[2:]]
    need(min(map(min, sizes)) > 0)
    if "Pool" in kind:
        attrs |= {"count_include_pad": b.pick(0, 1)} if kind == "AveragePool" else {}
        return Var(b.op(kind, x, **attrs), (*x.shape[:2], *sizes))
    group = b.pick(1, 2) if channels % 2 == 0 else 1
    out = b.pick(2, 4)
    layout = (out, channels // group) if kind == "Conv" else (channels, out // group)
    weights = [b.weight(*layout, *[k] * count, scale=1 / k / channels**0.5), b.weight(out)]
    y = b.op(kind, x, *weights[: b.pick(1, 2)], group=group, **attrs)
    y = Var(y, (x.shape[0], fixed(out), *sizes))
    y = b.pick(transpose, reshape)(b, y) if b.chance(0.3) else y
    return b.pick(with_constant, batch_norm, unary)(b, y)


def batch_norm(b, x):
    need(x.rank > 1 and is_fixed(x.shape[1]))
    count = x.shape[1][0]
    statistics = [*(b.weight(count) for _ in range(3)), b.const(b.numbers.uniform(0.5, 2, count))]
    return Var(b.op("BatchNormalization", x, *statistics, epsilon=b.pick(1e-5, 0.1)), x.shape)


def linear(b, x, width=None):
    need(x.rank and is_fixed(x.shape[-1]))
    depth, width = x.shape[-1][0], width or b.pick(4, 8, 1)
    if x.rank == 2 and b.chance(0.5):
        flip, turned = b.pick(0, 1), b.pick(0, 0, 1)
        w = b.weight(*(depth, width)[:: -1 if flip else 1], scale=depth**-0.5)
        bias = [b.weight(*b.pick([width], [1, width], []))] * (b.opset < 11 or b.chance(0.7))
        attrs = {"alpha": b.pick(1.0, 1.0, 0.5), "beta": b.pick(1.0, 1.0, 2.0)}
        a = b.op("Transpose", x) if turned else x
        y = b.op("Gemm", a, w, *bias, transA=turned, transB=flip, **attrs)
    else:
        y = b.inner("MatMul", x, b.weight(depth, width, scale=depth**-0.5))
        y = b.inner("Add", y, b.weight(width)) if b.chance(0.6) else y
    return Var(y, (*x.shape[:-1], fixed(width)))


def flattened_linear(b, x):
    need(x.rank > 2)
    y = linear(b, b.reshape(x, (product(x.shape[:-1]), x.shape[-1])))
    shape = (*b.usually(x.shape[:-1], x.shape[-2::-1]), y.shape[-1])
    return Var(b.op("Reshape", y, b.target(shape, x)), shape)


def siblings(b, x):
    parts = [linear(b, x, 4) for _ in range(b.pick(2, 3, 5))]
    return Var(b.op("Sum", *(b.op("Tanh", part) for part in parts)), parts[0].shape)


def norm(b, x):
    need(x.rank > 1)
    axes = b.usually(list(range(b.pick(x.rank - 1, min(2, x.rank - 1), 1), x.rank)), [0], [1])
    mean = b.with_axes("ReduceMean", x, axes)
    d = b.inner("Sub", x, mean) if (centred := b.chance(0.65)) else x
    square = b.inner("Mul", d, d) if b.chance(0.5) else b.inner("Pow", d, b.scalar(b.usually(2, 4)))
    variance = b.with_axes("ReduceMean", square, b.usually(axes, [x.rank - 1]))
    root = b.inner("Sqrt", b.inner("Add", variance, b.scalar(b.pick(0.1, 0.03))))
    if b.chance(0.5):
        y = b.inner("Div", d, root)
    elif centred and b.chance(0.4):
        gain = b.inner("Mul", b.inner("Reciprocal", root), b.weight())
        offset = b.inner("Sub", b.weight(), b.inner("Mul", mean, gain))
        y = b.inner("Add", b.inner("Mul", x, gain), offset)
    else:
        y = b.inner("Mul", d, b.inner("Div", b.scalar(b.usually(1, 2)), root))
    for kind in ("Mul", "Add") if is_fixed(x.shape[-1]) and b.chance(0.6) else ():
        y = b.inner(kind, y, b.weight(x.shape[-1][0]))
    return Var(y, x.shape)


def gelu(b, x):
    need(x.rank)
    if b.chance(0.5):
        curve = b.inner("Erf", b.inner("Div", x, b.scalar(b.usually(math.sqrt(2), 1.3))))
    else:
        cube = b.inner("Mul", b.inner("Pow", x, b.scalar(3)), b.scalar(b.usually(0.044715, 0.1)))
        curve = b.inner("Tanh", b.inner("Mul", b.inner("Add", x, cube), b.scalar(0.7978845608)))
    gate = b.inner("Add", curve, b.scalar(b.usually(1, 2)))
    first, second, third = b.rng.sample([x, gate, b.scalar(b.usually(0.5, 0.4))], 3)
    return Var(b.inner("Mul", b.inner("Mul", first, second), third), x.shape)


def hard_swish(b, x):
    need(x.rank)
    y, low, high = b.inner("Add", x, b.scalar(b.usually(3, 2))), b.usually(0.0, -1.0), 6.0
    if b.opset < 11:
        y = b.inner("Clip", y, min=low, max=high)
    else:
        y = b.inner("Clip", y, b.const(low), b.const(high))
    for kind in b.pick(["Div"], ["Div", "Mul"], ["Mul", "Div"]):
        y = b.inner(kind, y, x if kind == "Mul" else b.scalar(b.usually(6, 5)))
    return Var(y, x.shape)


def _rotated(b, x):
    batch, _, length, (width, _) = x.shape
    angles = b.input((b.pick(ONE, batch), b.usually(length, ONE), fixed(width // 2)))
    both = b.op("Concat", angles, b.usually(angles, b.op("Neg", angles)), axis=2)
    cos, sin = (b.with_axes("Unsqueeze", b.op(kind, both), [1]) for kind in ("Cos", "Sin"))
    low, high = b.slice(x, 0, width // 2, 3), b.slice(x, width // 2, 2**63 - 1, 3)
    low, high = b.usually((low, high), (high, low))
    turned = b.inner("Concat", b.inner("Neg", high), low, axis=3)
    return Var(b.inner("Add", b.inner("Mul", x, cos), b.inner("Mul", turned, sin)), x.shape)


def _repeated(b, x, times):
    batch, heads, *rest = x.shape
    axis = b.usually(2, 1)
    tiled = (*x.shape[:axis], fixed(times), *x.shape[axis:])
    y = b.op("Expand", b.with_axes("Unsqueeze", x, [axis]), b.target(tiled, x))
    return b.reshape(Var(y, tiled), (batch, fixed(heads[0] * times), *rest))


def _masked(b, scores, batch, length):
    shape = b.pick((batch, ONE, ONE, length), (batch, ONE, length, length), (length, length))
    keep = b.input(shape, lambda sizes: b.numbers.random(sizes) < 0.35, bool)
    fill = b.pick(LOWEST, LOWEST, -math.inf, -9.0)
    if b.chance(0.3):
        scores = b.op("Where", keep, scores, b.const(fill))
    else:
        scores = b.op("Add", scores, b.op("Where", keep, b.const(0), b.const(fill)))
    p = b.op("Softmax", scores, axis=3)
    return b.op("Where", b.op("IsNaN", p), b.const(0), p) if fill == -math.inf else p


def attention(b, x):
    need(x.rank == 3 and (b.opset >= 23 or b.chance(0.2)))
    batch, length, _ = x.shape
    heads, shared = b.pick((1, 1), (2, 2), (2, 1), (4, 2))
    q, k, v = (
        b.transpose(
            b.reshape(linear(b, x, n * 4), (batch, length, fixed(n), fixed(4))), [0, 2, 1, 3]
        )
        for n in (heads, shared, shared)
    )
    if b.chance(0.4):
        q, k = _rotated(b, q), _rotated(b, k)
    if heads > shared and (shared > 1 or b.chance(0.5)):
        k, v = _repeated(b, k, heads // shared), _repeated(b, v, heads // shared)
    scores = b.inner("MatMul", q, b.transpose(k, [0, 1, 3, 2]))
    scores = b.inner(b.pick("Mul", "Div"), scores, b.scalar(b.usually(0.7, -0.7)))
    if b.chance(0.7):
        p = _masked(b, scores, batch, length)
    else:
        p = b.inner("Softmax", scores, axis=b.usually(3, 2))
    y = b.transpose(Var(b.inner("MatMul", p, v), q.shape), b.usually([0, 2, 1, 3], [0, 2, 3, 1]))
    width = fixed(heads * 4)
    return b.reshape(y, b.pick((batch, length, width), (product((batch, length)), width)))


def branch(b, x):
    need(b.depth < 2)
    match b.rng.randrange(3) if x.rank else 0:
        case 0:
            condition = b.const(b.chance(0.5), bool)
        case 1:
            condition = b.input((), lambda _: b.chance(0.5), bool)
        case _:
            size = b.size(x, b.rng.randrange(x.rank))
            condition = b.op(b.pick("Less", "Greater"), size, b.ints([b.pick(1, 2, 4)]))
    return Var(b.op("If", condition, then_branch=b.nested(x), else_branch=b.nested(x)), x.shape)


def loop(b, x):
    need(b.depth < 2 and b.chance(0.5))
    count, going, carried = b.name(), b.name(), b.name()
    inputs = [
        helper.make_tensor_value_info(count, TensorProto.INT64, []),
        helper.make_tensor_value_info(going, TensorProto.BOOL, []),
        helper.make_tensor_value_info(carried, TensorProto.FLOAT, [None] * x.rank),
    ]
    body = b.nested(Var(carried, x.shape), inputs, [going])
    return Var(b.op("Loop", b.ints(b.pick(1, 2)), b.const(True, bool), x, body=body), x.shape)


STEPS = (
    *(unary, twins, binary, casts, halves, concat, gather, expand, from_sizes, pad, branch, loop),
    *(batch_norm, flattened_linear, siblings, gelu, hard_swish),
    *(transpose, cut, norm, linear) * 2,
    *(with_constant, reshape, window, attention) * 3,
)


def random_model(seed, ends_empty=False):
    """A model, and two sets of inputs for it. With `ends_empty`, the second has an empty axis."""
    builder = Builder(seed, STEPS)
    return builder.model(ends_empty), builder.feeds
