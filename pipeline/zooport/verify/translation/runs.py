"""Running a translation and comparing its values. This runs in the process of its runtime."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from zooport.dialects.runtime import Program
from zooport.verify import compare
from zooport.verify.rounding import USUAL, Allowance, Grid
from zooport.verify.runs import Case, is_blank, load
from zooport_codecs.graph import Array

_SLACK = 0.02  # of a step, for the rounding of the floats that stand for two codes
_SATURATED = 1e-4  # a float this near to 0, 1 or -1 hides what came before it


@dataclass(frozen=True)
class Wiring:
    """Says how to call the translation with the source's inputs."""

    entry: str | None
    inputs: Mapping[str, tuple[str, str]]  # for each of its inputs: the source's, and its own type
    defaults: Mapping[str, Array]  # for the source's inputs that a call may leave out
    state: Sequence[tuple[str, str]]  # each input that takes an output of the call before


class Form(NamedTuple):
    """The type of an array, and its shape in each call."""

    dtype: np.dtype[Any]
    shapes: list[tuple[int, ...]]


@dataclass(frozen=True)
class Layer:
    """A value that both sides give, by the names of its ports."""

    label: str  # for messages
    source: str
    result: str
    allowance: Allowance = USUAL
    source_grid: Grid | None = None
    result_grid: Grid | None = None
    # The rest is for inner values.
    axes: tuple[int, ...] | None = None
    form: Form | None = None  # the result's
    fed_as: str | None = None  # the input that takes the source's array


@dataclass
class Report:
    """The outcome of comparing some layers over all calls."""

    fault: str = ""
    is_inner: bool = False  # whether the fault is in an inner value
    largest: float = 0.0  # absolute error of a value that is not on a grid
    steps: float = 0.0  # the largest error of one that is
    unsaturated: set[str] = field(default_factory=set)  # the outputs that were so in some call


def saved_forms(cases: Sequence[Case]) -> dict[str, Form]:
    """Return the form of each array that the source gave."""
    return _forms(load(case.path) for case in cases)


def result_forms(program: Program, wiring: Wiring, cases: Sequence[Case]) -> dict[str, Form]:
    """Run the translation, and return the form of each array that it gives."""
    return _forms(actual for _, actual in _calls(program, wiring, cases, ()))


def _forms(calls: Iterator[Mapping[str, Any]]) -> dict[str, Form]:
    forms: dict[str, Form] = {}
    for outputs in calls:
        for name, array in outputs.items():
            if isinstance(array, np.ndarray):
                forms.setdefault(name, Form(array.dtype, [])).shapes.append(array.shape)
    return forms


def judge(
    program: Program,
    wiring: Wiring,
    cases: Sequence[Case],
    layers: Sequence[Layer],
    tolerance: compare.Tolerance,
) -> Report:
    """Make every call, and compare each of `layers` until one differs too much."""
    report = Report()
    for call, (expected, actual) in enumerate(_calls(program, wiring, cases, layers)):
        for layer in layers:
            if report.fault:
                break
            want, got = np.asarray(expected[layer.source]), np.asarray(actual[layer.result])
            if fault := _difference(layer, want, got, tolerance, report):
                when = f" in call {call + 1}" if wiring.state else ""
                report.fault = f"{layer.label} {fault}{when}"
                report.is_inner = layer.form is not None
            if layer.form is None and not _is_saturated(want):
                report.unsaturated.add(layer.source)
    return report


def _calls(
    program: Program, wiring: Wiring, cases: Sequence[Case], layers: Sequence[Layer]
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield what the source and the translation give in each call. State is handed on."""
    runtime = program.open(wiring.entry)
    state: dict[str, Array] = {}
    for call, case in enumerate(cases):
        expected, given = load(case.path), {**wiring.defaults, **case.feed.make()}
        feeds = {
            name: np.asarray(given[theirs], object if dtype == "string" else dtype)
            for name, (theirs, dtype) in wiring.inputs.items()
        }
        for layer in layers:
            if layer.fed_as is not None:
                feeds[layer.fed_as] = _as_result(layer, expected[layer.source], call)
        actual = runtime.run(feeds | state)
        state = {taken: actual[handed] for taken, handed in wiring.state}
        yield expected, actual


def _as_result(layer: Layer, array: Array, call: int) -> Array:
    """Return an array of the source in the result's layout and type."""
    assert layer.form is not None
    dtype = layer.form.dtype
    is_recoded = array.dtype != dtype
    if is_recoded and layer.source_grid is not None:
        array = layer.source_grid.decode(array)
    array = array.transpose(layer.axes or range(array.ndim)).reshape(layer.form.shapes[call])
    if is_recoded and layer.result_grid is not None and dtype.kind != "f":
        array = layer.result_grid.encode(array, dtype.name)
    return np.asarray(array, dtype, order="C")


def _difference(
    layer: Layer, want: Array, got: Array, tolerance: compare.Tolerance, report: Report
) -> str:
    """Return how `got` differs too much from `want`, if it does, and add its error to `report`."""
    grid, is_recoded = layer.source_grid, want.dtype != got.dtype
    if is_recoded and layer.result_grid is not None:
        got = layer.result_grid.decode(got)
    if layer.form is not None and got.size == want.size:
        axes = layer.axes or range(want.ndim)
        got = got.reshape([want.shape[axis] for axis in axes]).transpose(np.argsort(axes).tolist())
    if want.shape != got.shape:
        return f"has the shape {list(got.shape)}, not {list(want.shape)}"
    if want.dtype.kind in "OSUT":
        want, got = (np.char.decode(a.astype(bytes)) if _is_bytes(a) else a for a in (want, got))
    if grid is None:
        if layer.allowance.absolute and want.dtype.kind == "f":
            got = np.where(np.abs(got - want) <= layer.allowance.absolute, want, got)
        error, fault = compare.difference(want, got, tolerance, inner=layer.form is not None)
        if np.isfinite(layer.allowance.relative):  # or else the value is random
            report.largest = max(report.largest, error)
    else:
        want, got = grid.decode(want), grid.decode(got)
        fault = _steps_apart(want, got, grid, layer.allowance.steps, report)
    if fault and layer.allowance.relative:
        relative = compare.relative_error(want, got)
        if relative <= layer.allowance.relative:
            return ""
        return f"has a relative L2 error of {relative:.2g}, over {layer.allowance.relative:g}"
    return fault


def _steps_apart(want: Array, got: Array, grid: Grid, allowed: float, report: Report) -> str:
    """Return by how many steps `got` is off if that is too many, and add them to `report`."""
    # A channel with no range at all is held to the rounding of its one value.
    step = np.maximum(np.abs(grid.steps(want.ndim)), 1e-5 * np.abs(want) + 1e-30)
    steps = np.nan_to_num(np.abs(got - want) / step, nan=np.inf)
    worst = float(steps.max(initial=0))
    report.steps = max(report.steps, worst)
    if worst <= allowed + _SLACK:
        return ""
    count = np.count_nonzero(steps > allowed + _SLACK)
    return f"is off by up to {worst:.3g} steps in {count:,} of {want.size:,} elements"


def _is_bytes(array: Array) -> bool:
    return bool(array.size) and isinstance(array.flat[0], bytes)


def _is_saturated(array: Array) -> bool:
    """Return whether an output shows little of what was computed, as labels and masks do."""
    if array.dtype.kind != "f" or is_blank(array):
        return True
    size = np.abs(array)
    return bool(np.mean((size < _SATURATED) | (np.abs(size - 1) < _SATURATED)) > 0.5)
