"""Finding the cheapest plan that meets the error budget."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from zooport.quantize.layers import Layer
from zooport.quantize.precision import Ladders, Plan, Precision

_AIM = 0.9  # of the budget, which leaves room for data other than the samples
_NEAR_ENOUGH = 0.85  # of the aim
_PREDICTED_TRIALS = 3  # after these the search bisects, since the predictions are off
_RESOLUTION = 1 / 32  # of all steps
_SIZE_WEIGHT = 4  # a share of the size costs as much as four of the time
_HUGE_ERROR = 1e6  # stands for an infinite one, so that the steps still have an order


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
    """Giving one layer its next precision, which is expected to lower the squared error so much."""

    layer: Layer
    precision: Precision
    gain: float


def ordered_steps(
    ladders: Ladders, sensitivities: Mapping[Layer, float], work: Mapping[Layer, float]
) -> list[Step]:
    """Return all steps up the ladders, those that gain most for their bytes and time first."""
    all_weights, all_work = sum(layer.tensor.size for layer in ladders), sum(work.values()) or 1.0

    def own_steps(layer: Layer) -> list[tuple[float, Step]]:
        ladder, steps = ladders[layer], []
        for lower, higher in pairwise(ladder):
            before, after = _TYPICAL[lower], _TYPICAL[higher]
            unit = min(sensitivities[layer], _HUGE_ERROR) / _TYPICAL[ladder[0]].error
            gain = unit**2 * (before.error**2 - after.error**2)
            cost = _SIZE_WEIGHT * (after.size - before.size) * layer.tensor.size / all_weights
            cost += (after.time - before.time) * work[layer] / all_work
            steps.append((gain / cost, Step(layer, higher, gain)))
        return steps

    # A merge keeps the steps of each layer in their order.
    merged = heapq.merge(*map(own_steps, ladders), key=lambda pair: -pair[0])
    return [step for _, step in merged]


def search(
    start: Plan,
    error: float,
    steps: Sequence[Step],
    measure: Callable[[Plan], float],
    budget: float,
) -> Plan | None:
    """Return `start`, whose `error` is too large, after as few of `steps` as meet the budget.

    After all steps nothing is quantised, so that is no answer.
    """

    def plan_after(count: int) -> Plan:
        return start | {step.layer: step.precision for step in steps[:count]}

    predicted = [0.0]  # the error after each number of steps, but for a factor
    for step in reversed(steps):
        predicted.append(math.hypot(predicted[-1], math.sqrt(step.gain)))
    predicted.reverse()

    aim, errors = _AIM * budget, {0: error}
    too_few, enough, last = 0, len(steps), 0
    while enough - too_few > (1 if enough == len(steps) else max(1, _RESOLUTION * len(steps))):
        count = (too_few + enough) // 2
        if len(errors) <= _PREDICTED_TRIALS and 0 < errors[last] < math.inf and predicted[last]:
            allowed = 0.97 * aim * predicted[last] / errors[last]
            untried = range(too_few + 1, enough)
            count = next((each for each in untried if predicted[each] <= allowed), untried[-1])
        errors[count], last = measure(plan_after(count)), count
        if errors[count] > aim:
            too_few = count
            continue
        enough = count
        if errors[count] >= _NEAR_ENOUGH * aim:
            break
    if enough < len(steps):
        return plan_after(enough)
    within_budget = [count for count, error in errors.items() if error <= budget]
    return plan_after(min(within_budget)) if within_budget else None
