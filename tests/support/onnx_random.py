"""Seeded random ONNX graphs, made of the operators and formulas that the passes rewrite.

Each graph comes with two sets of inputs, so a size here is a pair: its value in each run.
"""

import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

OPSETS = (9, 11, 13, 15, 17, 18, 20, 21, 23, 23, 23)
ONE = (1, 1)


def fixed(size):
    return (size, size)


def is_fixed(size):
    return size[0] == size[1]


def product(sizes):
    return tuple(int(np.prod([size[run] for size in sizes])) for run in (0, 1))


@dataclass(frozen=True)
class Var:
    """A float32 value."""

    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)


class Unsuitable(Exception):
    """A step cannot be taken from the value that it was given."""


def need(condition):
    if not condition:
        raise Unsuitable


class Builder:
    def __init__(self, seed, steps):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.rng.choice(OPSETS)
        self.steps = steps
        self.inputs, self.weights, self.nodes, self.feeds = [], [], [], ({}, {})
        self.pool = []  # what later steps may read
        self.extra = []  # inner values that become outputs
        self.depth = self.count = 0
        self._symbols = {}

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def usually(self, right, *wrong):
        """`right`, or now and then a near miss."""
        return self.pick(*wrong) if self.chance(0.07) else right

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def input(self, shape, make=None, dtype=np.float32):
        name = self.name()
        for run, feed in enumerate(self.feeds):
            sizes = [size[run] for size in shape]
            feed[name] = np.asarray(make(sizes) if make else self.numbers.normal(size=sizes), dtype)
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, list(map(self._dim, shape))))
        return Var(name, tuple(shape))

    def _dim(self, size):
        if is_fixed(size):
            return self.usually(size[0], None)
        return self.usually(self._symbols.setdefault(size, f"n{len(self._symbols)}"), None, "?")

    def const(self, data, dtype=np.float32):
        tensor = numpy_helper.from_array(np.asarray(data, dtype), self.name())
        if self.chance(0.3):
            return self.op("Constant", value=tensor)
        self.weights.append(tensor)
        return tensor.name

    def ints(self, data):
        return self.const(data, np.int64)

    def scalar(self, number):
        return self.const(self.pick(number, number, [number]))

    def weight(self, *sizes, scale=0.5):
        name = self.const(self.numbers.normal(size=sizes) * scale)
        if self.weights and self.weights[-1].name == name and self.chance(0.04):
            self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes))
            self.feeds[1][name] = np.asarray(self.numbers.normal(size=sizes) * scale, np.float32)
        return name

    def op(self, kind, *inputs, outputs=None, **attrs):
        names = [self.name() for _ in range(outputs or 1)]
        inputs = [getattr(x, "name", x) for x in inputs]
        self.nodes.append(helper.make_node(kind, inputs, names, **attrs))
        return names if outputs else names[0]

    def inner(self, kind, *inputs, **attrs):
        """A float32 part of a formula, which is sometimes also read from outside it."""
        if kind in ("Add", "Mul") and self.chance(0.4):
            inputs = inputs[::-1]
        name = self.op(kind, *inputs, **attrs)
        if not self.depth and self.chance(0.025):
            self.extra.append(self.pick(name, self.op("Neg", name)))
        return name

    def with_axes(self, kind, x, axes, **attrs):
        if self.opset >= (18 if kind in ("ReduceMean", "ReduceMax") else 13):
            return self.op(kind, x, self.ints(axes), **attrs)
        return self.op(kind, x, axes=axes, **attrs)

    def slice(self, x, start, end, axis, step=1):
        if self.opset < 10:
            need(step == 1)
            return self.op("Slice", x, starts=[start], ends=[end], axes=[axis])
        return self.op("Slice", x, *(self.ints([n]) for n in (start, end, axis, step)))

    def size(self, x, axis):
        """One size of `x` as a vector, in one of the ways that exporters write."""
        if self.opset >= 15 and self.chance(0.3):
            return self.op("Shape", x, start=axis, end=axis + 1)
        shape = self.op("Shape", x)
        if self.chance(0.3):
            return self.slice(shape, axis, axis + 1, 0)
        return self.with_axes("Unsqueeze", self.op("Gather", shape, self.ints(axis)), [0])

    def target(self, shape, like):
        """`shape` as a vector, whose varying sizes are read from `like`."""
        parts = []
        for size in shape:
            if size in like.shape and (not is_fixed(size) or self.chance(0.3)):
                parts.append(self.size(like, like.shape.index(size)))
            else:
                parts.append(self.ints([size[0] if is_fixed(size) else -1]))
        need(sum(not is_fixed(size) and size not in like.shape for size in shape) < 2)
        return self.op("Concat", *parts, axis=0)

    def reshape(self, x, shape):
        return Var(self.op("Reshape", x, self.target(shape, x)), tuple(shape))

    def transpose(self, x, perm):
        return Var(self.inner("Transpose", x, perm=perm), tuple(x.shape[axis] for axis in perm))

    def step(self, x, same_shape=False):
        """The result of a random step from `x`."""
        while True:
            mark = len(self.nodes), len(self.extra), len(self.pool)
            try:
                y = self.rng.choice(self.steps)(self, x)
                need(y.rank <= 5 and max(product(y.shape)) <= 20_000)
                need(not same_shape or y.shape == x.shape)
            except Unsuitable:
                del self.nodes[mark[0] :], self.extra[mark[1] :], self.pool[mark[2] :]
            else:
                self.pool.append(y)
                return y

    def nested(self, x, inputs=(), before=()):
        """A graph that takes a few steps from `x`, and may read any outer value."""
        outer, self.nodes, self.pool = (self.nodes, self.pool), [], list(self.pool)
        self.depth += 1
        first = [helper.make_tensor_value_info(self.op("Identity", n), 9, []) for n in before]
        for _ in range(self.rng.randint(0, 3)):
            x = self.step(x, same_shape=True)
        outputs = [*first, _untyped(self.op("Identity", x))]
        graph = helper.make_graph(self.nodes, self.name(), inputs, outputs)
        self.depth -= 1
        self.nodes, self.pool = outer
        return graph

    def model(self, ends_empty=False):
        batch, length = self.pick((2, 3), (1, 2), (3, 1), ONE), self.pick((4, 5), (6, 4), fixed(4))
        if ends_empty:
            batch, length = self.pick(((2, 0), length), (batch, (4, 0)), (batch, (6, 0)))
        width, channels = fixed(self.pick(4, 8, 8, 128)), fixed(self.pick(2, 4))
        shapes = (batch, width), (batch, length, width), (batch, channels, length, fixed(4))
        self.pool = [self.input(self.pick(*shapes)) for _ in range(self.pick(1, 1, 2))]
        for _ in range(self.rng.randint(2, 10)):
            self.step(self.pool[-1] if self.chance(0.75) else self.rng.choice(self.pool))
        read = {name for node in self.nodes for name in node.input}
        kept = [x.name for x in self.pool if x.name not in read or self.chance(0.08)]
        outputs = map(_untyped, dict.fromkeys([self.pool[-1].name, *kept, *self.extra]))
        graph = helper.make_graph(self.nodes, "random", self.inputs, list(outputs), self.weights)
        imports = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)


def _untyped(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
