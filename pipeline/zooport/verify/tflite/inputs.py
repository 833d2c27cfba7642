"""Seeded inputs for each way into a TFLite model."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zooport.options import InputSpec, ModelOptions
from zooport.verify.random_inputs import WORDS, NoInputError, filled, integers
from zooport.verify.tflite.runtime import Call
from zooport_codecs.graph import Array, Graph, Net, Node, Value, dtypes

MAX_INPUT_ELEMENTS = 1 << 26
_KEEP_ELEMENTS = ("CAST", "EXPAND_DIMS", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE")


@dataclass(frozen=True)
class Entry:
    """A signature, or the first subgraph if no signature leads there."""

    signature: str | None
    inputs: list[tuple[str, Value]]
    outputs: list[tuple[str, Value]]


class Guess(NamedTuple):
    batch: int  # the size of a dynamic first axis
    size: int  # of the other dynamic axes; 0 for the size that the file states
    tame: bool = False  # floats are positive, and plain integers are one


# Each entry is called once for each list, with the first guess that the source model accepts.
GUESSES = (
    (Guess(1, 32), Guess(1, 32, tame=True), Guess(1, 0), Guess(1, 0, tame=True), Guess(1, 224)),
    (Guess(2, 19), Guess(2, 64, tame=True), Guess(1, 64), Guess(1, 0, tame=True), Guess(1, 256)),
)


def entries(net: Net) -> list[Entry]:
    graphs = [net.graph, *net.others]
    signatures = [s for s in net.extras.get("signature_defs") or () if s.get("signature_key")]
    found = []
    for signature in signatures:
        values = graphs[signature.get("subgraph_index", 0)].values()
        pinned = {value.extras.get("index"): value for value in values if value.pinned}
        inputs, outputs = (
            [(end.get("name", ""), pinned[end["tensor_index"]]) for end in signature.get(side, ())]
            for side in ("inputs", "outputs")
        )
        found.append(Entry(signature["signature_key"], inputs, outputs))
    if not _is_covered(net.graph, found):
        inputs, outputs = ([(v.name, v) for v in e] for e in (net.graph.inputs, net.graph.outputs))
        found.append(Entry(None, inputs, outputs))
    return found


def _is_covered(graph: Graph, found: list[Entry]) -> bool:
    named = {value for entry in found for _, value in entry.outputs}
    return bool(found) and named.issuperset(graph.outputs)


def calls(
    entry: Entry, turn: int, options: ModelOptions, data: Mapping[str, Array]
) -> Iterator[Call]:
    """One call for each of the guesses of `turn`. An input goes by either of its two names."""
    for guess in GUESSES[turn]:
        rng = np.random.default_rng(turn)
        feeds = []
        for name, value in entry.inputs:
            key = name if name in data or name in options.verify_inputs else value.name
            spec = options.verify_inputs.get(key, InputSpec())
            feeds.append((name, data[key] if key in data else _made_up(value, spec, guess, rng)))
        yield Call(entry.signature, feeds)


def _made_up(value: Value, spec: InputSpec, guess: Guess, rng: np.random.Generator) -> Array:
    shape = _shape(value, guess) if spec.shape is None else spec.shape
    if min(shape, default=0) < 0 or math.prod(shape) > MAX_INPUT_ELEMENTS:
        raise NoInputError(f"{value.name!r} would have the shape {list(shape)}")
    if value.dtype == dtypes.STRING:
        return np.asarray(rng.choice(WORDS, shape), bytes)
    if value.dtype not in dtypes.NATIVE:
        raise NoInputError(f"the interpreter cannot be given {value.dtype} for {value.name!r}")
    dtype = np.dtype(value.dtype)
    if spec.value is not None:
        return filled(value.name, dtype.name, shape, spec.value)
    if dtype.kind in "fc":
        low, high = spec.range or (0.1 if guess.tame else -1, 1)
        return np.asarray(rng.uniform(low, high, shape), dtype)
    return integers(value.name, dtype.name, shape, spec.range or _integer_range(value, guess), rng)


def _shape(value: Value, guess: Guess) -> tuple[int, ...]:
    sizes = value.shape or ()
    stated = value.extras.get("shape") or [1] * len(sizes)
    return tuple(
        size if isinstance(size, int) else guess.batch if axis == 0 else guess.size or fallback
        for axis, (size, fallback) in enumerate(zip(sizes, stated, strict=False))
    )


def _integer_range(value: Value, guess: Guess) -> tuple[int, int]:
    if rows := _fewest_rows(value):
        return 0, rows
    if value.dtype in ("int8", "uint8", "int16"):  # quantised, or pixels or samples
        limits = np.iinfo(value.dtype)
        return limits.min, limits.max + 1
    return (1, 2) if guess.tame else (0, 2)


def _fewest_rows(value: Value) -> int | None:
    """The size of the smallest table in which `value` looks things up."""
    sizes, pending, seen = [], [value], {value}
    while pending:
        for node, position in pending.pop().uses:
            if node.op in _KEEP_ELEMENTS and position == 0 and node.output not in seen:
                seen.add(node.output)
                pending.append(node.output)
            elif isinstance(size := _rows(node, position), int):
                sizes.append(size)
    return min(sizes, default=None)


def _rows(node: Node, position: int) -> object:
    if (node.op, position) not in (("GATHER", 1), ("EMBEDDING_LOOKUP", 0)):
        return None
    table, axis = node.input(1 - position), node.attrs.get("axis", 0)
    shape = (table and table.shape) or ()
    return shape[axis] if -len(shape) <= axis < len(shape) else None
