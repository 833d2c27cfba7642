"""Finding the cheapest plan that meets the error budget."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from zooport.quantize.layers import Layer
from zooport.quantize.precision import Candidates, Plan, Precision

HUGE_ERROR = 1e6  # stands for an infinite one, which has no order and which JSON lacks

_AIM = 0.9  # of the budget, which leaves headroom for data other than the samples
_NEAR_ENOUGH = 0.85  # of the aim
_PREDICTION_MARGIN = 0.97  # of the aim, so that a good prediction lands just below it
_PREDICTED_TRIALS = 3  # after these the search bisects, since the predictions are off
_RESOLUTION = 1 / 32  # of all steps
_SIZE_WEIGHT = 4  # a share of the size costs as much as four of the time


class _Typical(NamedTuple):
    """Rough figures for a precision, which only order the steps."""

    error: float
    size: float  # as a share of float's
    time: float


_TYPICAL = {
    Precision.INT4_WEIGHTS: _Typical(1.0, 0.14, 0.5),
    Precision.INT8: _Typical(0.15, 0.26, 0.5),
    Precision.INT8_WEIGHTS: _Typical(0.07, 0.27, 1.0),
    Precision.FLOAT16_WEIGHTS: _Typical(0.003, 0.5, 1.0),
    Precision.FLOAT: _Typical(0.0, 1.0, 1.0),
}


class Step(NamedTuple):
    """A step gives one layer its next precision, and should lower the squared error by `gain`."""

    layer: Layer
    precision: Precision
    gain: float


def ordered_steps(
    candidates: Candidates, sensitivities: Mapping[Layer, float], macs: Mapping[Layer, float]
) -> list[Step]:
    """Return all steps to a higher precision, sorted by their gain for their bytes and time."""
    all_weights = sum(layer.tensor.size for layer in candidates)
    all_macs = sum(macs.values()) or 1.0

    def layer_steps(layer: Layer) -> list[tuple[float, Step]]:
        precisions, steps = candidates[layer], []
        for lower, higher in pairwise(precisions):
            before, after = _TYPICAL[lower], _TYPICAL[higher]
            unit = min(sensitivities[layer], HUGE_ERROR) / _TYPICAL[precisions[0]].error
            gain = unit**2 * (before.error**2 - after.error**2)
            cost = _SIZE_WEIGHT * (after.size - before.size) * layer.tensor.size / all_weights
            cost += (after.time - before.time) * macs[layer] / all_macs
            steps.append((gain / cost, Step(layer, higher, gain)))
        return steps

    # A merge keeps the steps of each layer in their order.
    merged = heapq.merge(*map(layer_steps, candidates), key=lambda pair: -pair[0])
    return [step for _, step in merged]


def search(
    start: Plan,
    error: float,
    steps: Sequence[Step],
    measure: Callable[[Plan], float],
    budget: float,
) -> Plan | None:
    """Return the plan after the fewest `steps` that meet the budget, or None if there is none.

    `start` has the given `error`, which is too large. Taking all steps does not count, since
    then nothing is quantised.
    """

    def plan_after(count: int) -> Plan:
        return start | {step.layer: step.precision for step in steps[:count]}

    predicted = _predicted_errors(steps)
    aim, errors = _AIM * budget, {0: error}
    too_few, enough, last = 0, len(steps), 0
    gap = 1.0  # until one plan is good enough, the search goes on to the last step
    while enough - too_few > gap:
        count = (too_few + enough) // 2
        if len(errors) <= _PREDICTED_TRIALS and 0 < errors[last] < math.inf and predicted[last]:
            allowed = _PREDICTION_MARGIN * aim * predicted[last] / errors[last]
            untried = range(too_few + 1, enough)
            count = next((each for each in untried if predicted[each] <= allowed), untried[-1])
        errors[count] = measure(plan_after(count))
        last = count
        if errors[count] > aim:
            too_few = count
            continue
        enough = count
        gap = max(1.0, _RESOLUTION * len(steps))
        if errors[count] >= _NEAR_ENOUGH * aim:
            break
    if enough < len(steps):
        return plan_after(enough)
    within_budget = [count for count, error in errors.items() if error <= budget]
    return plan_after(min(within_budget)) if within_budget else None


def _predicted_errors(steps: Sequence[Step]) -> list[float]:
    """Return the error after each number of steps, up to a common factor. Errors add in squares."""
    remaining = [0.0]
    for step in reversed(steps):
        remaining.append(math.hypot(remaining[-1], math.sqrt(step.gain)))
    return remaining[::-1]
