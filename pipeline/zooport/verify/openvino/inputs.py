"""Seeded inputs that an OpenVINO model accepts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from zooport.options import InputSpec, ModelOptions
from zooport.verify.openvino.runtime import Port
from zooport.verify.random_inputs import WORDS, NoInputError, filled, integers
from zooport_codecs.formats.openvino import types
from zooport_codecs.graph import Array, Value, dtypes

T = TypeVar("T")

MAX_INPUT_ELEMENTS = 1 << 25
_KEEP_ELEMENTS = ("Convert", "Reshape", "Squeeze", "Unsqueeze")


class Guess(NamedTuple):
    batch: int  # the size of a dynamic first axis
    size: int  # of the other dynamic axes
    amplitude: float  # of floats; without one they are small and positive, and integers are one


# The model runs once for each list, with the first guess that the source accepts.
GUESSES = (
    (Guess(1, 32, 1), Guess(1, 224, 1), Guess(1, 32, 0), Guess(1, 3, 0), Guess(1, 1, 0)),
    (Guess(2, 19, 100), Guess(1, 64, 100), Guess(1, 64, 0)),
)


def feeds(
    inputs: Sequence[tuple[Port, Value]], options: ModelOptions, data: Mapping[str, Array]
) -> list[list[list[Array]]]:
    """For each run, the feeds to try in turn."""
    runs = []
    for turn, guesses in enumerate(GUESSES):
        choices, seen, refusals = [], set(), []
        for guess in guesses:
            shapes = [_shape(port, guess, options, data) for port, _ in inputs]
            if sum(map(math.prod, shapes)) > MAX_INPUT_ELEMENTS and not data:
                refusals.append(f"they would have the shapes {shapes}")
            elif (key := (*shapes, guess.amplitude)) not in seen:
                seen.add(key)
                rng = np.random.default_rng(turn)
                choices.append(
                    [
                        _array(port, value, shape, guess, rng, options, data)
                        for (port, value), shape in zip(inputs, shapes, strict=True)
                    ]
                )
        if choices:
            runs.append(choices)
    if not runs:
        raise NoInputError(refusals[0])
    return runs


def _named(port: Port, settings: Mapping[str, T]) -> T | None:
    """An input goes by any of its tensor names, or by its layer's."""
    return next((settings[name] for name in (*port.names, port.layer) if name in settings), None)


def _shape(
    port: Port, guess: Guess, options: ModelOptions, data: Mapping[str, Array]
) -> tuple[int, ...]:
    if (given := _named(port, data)) is not None:
        return tuple(given.shape)
    spec = _named(port, options.verify_inputs)
    if spec is not None and spec.shape is not None:
        return spec.shape
    if port.bounds is None:
        return guess.batch, guess.size
    letters = port.layout.strip("[]").split(",")
    sizes = []
    for axis, (low, high) in enumerate(port.bounds):
        # Axes have no names in an IR, so they go by their place or by their letter in the layout.
        keys = [f"{name}[{axis}]" for name in (*port.names, port.layer)]
        keys += [letters[axis]] if len(letters) == len(port.bounds) else []
        keys += [] if axis else ["batch"]
        wanted = next(
            (options.verify_dims[key] for key in keys if key in options.verify_dims), None
        )
        size = (guess.size if axis else guess.batch) if wanted is None else wanted
        sizes.append(max(low, size if high is None else min(size, high)))
    return tuple(sizes)


def _array(
    port: Port,
    value: Value,
    shape: tuple[int, ...],
    guess: Guess,
    rng: np.random.Generator,
    options: ModelOptions,
    data: Mapping[str, Array],
) -> Array:
    if (given := _named(port, data)) is not None:
        return given
    name, spec = types.dtype_of(port.type), _named(port, options.verify_inputs) or InputSpec()
    if name == dtypes.STRING:
        return np.asarray(rng.choice(WORDS, shape))
    dtype = name if name in dtypes.NATIVE else "float32"
    if spec.value is not None:
        return filled(port.label, dtype, shape, spec.value)
    rows = _fewest_rows(value)
    if name is None or (dtypes.is_float(name) and not rows):
        usual = (-guess.amplitude, guess.amplitude) if guess.amplitude else (0.1, 1)
        least, most = spec.range or usual
        return np.asarray(rng.uniform(least, most, shape), dtype)
    return integers(port.label, dtype, shape, spec.range or _integer_range(name, rows, guess), rng)


def _integer_range(dtype: str, rows: int | None, guess: Guess) -> tuple[int, int]:
    if rows:
        return 0, rows
    if not guess.amplitude:
        return 1, 2
    if dtype == "bool":  # so that the runs between them take both branches of an If
        return (1, 2) if guess.amplitude == 1 else (0, 2)
    return {"uint8": (0, 256), "int8": (-128, 128)}.get(dtype, (0, 2))


def _fewest_rows(value: Value) -> int | None:
    """The size of the smallest table in which `value` looks things up."""
    sizes, pending = [], [value]
    while pending:
        for node, position in pending.pop().uses:
            if node.op in _KEEP_ELEMENTS and position == 0:
                pending += filter(None, node.outputs)
            elif (node.op, position) == ("Gather", 1) and (table := node.inputs[0]):
                axis = node.input(2)
                if axis and axis.const is not None and axis.const.size == 1 and table.shape:
                    sizes.append(table.shape[int(axis.const.numpy().item()) % len(table.shape)])
    return min((size for size in sizes if isinstance(size, int)), default=None)
