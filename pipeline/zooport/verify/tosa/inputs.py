"""Seeded inputs for a TOSA model."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from zooport.options import InputSpec, ModelOptions
from zooport.verify.random_inputs import NoInputError, filled, integers
from zooport_codecs.graph import Array, Net, Value, dtypes

RUNS = 2  # so that each truth value is tried both ways

# The range of wide integers in each guess. They may be counts, indices, shifts or divisors.
_WIDE_RANGES = ((-100, 100), (1, 8), (0, 2), (1, 2), (0, 1))
_FULL_RANGES = {"int4": (-7, 8), "int8": (-128, 128), "int16": (-32768, 32768)}
_BYTES_PER_ELEMENT = 16  # a double while it is drawn, and the copies kept


def guesses(
    net: Net, options: ModelOptions, data: dict[str, Array], memory: int
) -> Iterator[list[Array]]:
    """Sets of inputs, each milder than the last, until they no longer differ."""
    values = net.graph.inputs
    if sum(math.prod(_shape(value)) for value in values) * _BYTES_PER_ELEMENT > memory:
        raise NoInputError("the inputs would not fit in memory")
    specs = {value: options.verify_inputs.get(value.name, InputSpec()) for value in values}
    given = {value: data.get(value.name, specs[value].value) for value in values}
    for turn in range(len(_WIDE_RANGES) if any(g is None for g in given.values()) else 1):
        yield [_make(v, given[v], specs[v], index, turn) for index, v in enumerate(values)]


def _shape(value: Value) -> list[int]:
    sizes = [size for size in value.shape or () if isinstance(size, int)]
    if value.dtype is None or value.shape is None or len(sizes) < len(value.shape):
        raise NoInputError(f"the reference model needs the type and sizes of {value.name!r}")
    return sizes


def _make(value: Value, given: object, spec: InputSpec, index: int, turn: int) -> Array:
    shape, name = _shape(value), value.dtype or ""
    if given is not None:
        return filled(value.name, name, shape, given)
    if name == "bool":
        coin = np.random.default_rng([index, turn // 2]).integers(2, size=shape)
        return np.asarray(coin != turn % 2)
    rng = np.random.default_rng([index, turn])
    if dtypes.is_float(name):  # first with both signs, then where LOG and RSQRT are defined
        start, stop = spec.range or (0.1 if turn else -1, 1)
        return np.asarray(rng.uniform(start, stop, shape), dtypes.to_numpy(name))
    usual = _FULL_RANGES[name] if name in _FULL_RANGES and turn < RUNS else _WIDE_RANGES[turn]
    return integers(value.name, name, shape, spec.range or usual, rng)
