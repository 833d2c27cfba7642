"""Quantising one net: calibrate, round, measure, and raise precisions until the budget holds."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.options import DEFAULT_BUDGETS, ModelOptions
from zooport.passes.onnx.simplify.constants import lift_constants
from zooport.passes.onnx.weights.narrow import STORAGE_TYPES, raise_opset
from zooport.passes.onnx.weights.selection import warn_of_unmatched_globs
from zooport.quantize import equalization, record, sensitivity, static
from zooport.quantize.builder import NetBuilder
from zooport.quantize.evaluator import Evaluator, unmeasurable
from zooport.quantize.layers import Kind, Layer, find_layers, is_quantized, widen_half_weights
from zooport.quantize.metrics import Metrics
from zooport.quantize.precision import Candidates, Plan, Policy, Precision, macs
from zooport.quantize.search import ordered_steps, search
from zooport.quantize.statistics import Calibration, Observer
from zooport.rewrite import Journal
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Net
from zooport_codecs.graph.clone import clone

_ROWS_FOR_SMOOTHING = 128  # of a product's input, to choose how much to smooth it
_ROWS_FOR_GPTQ = 2048  # to estimate the correlations between its channels


class _Choice(NamedTuple):
    plan: Plan
    metrics: Metrics
    sensitivities: Mapping[Layer, float]  # measured only if the first plan was over the budget


def quantize(
    source: Net, options: ModelOptions, journal: Journal, folder: Path, limits: Mapping[str, Any]
) -> Net:
    """Return a quantised copy of `source`, or `source` itself if it has nothing to quantise.

    `folder` is for scratch files, and `limits` are those of each call to `isolated`.
    """
    assert options.quantize is not None
    onnx = _working_copy(source, options)
    if is_quantized(onnx):
        journal.warnings.append("the model is already quantised, so --quantize leaves it alone")
        return source
    policy = Policy.of(options)
    found = find_layers(onnx, options.weights_exclude, policy.for_tflite)
    warn_of_unmatched_globs(options.weights_exclude, found.matched_globs, journal)
    details: dict[str, Any] = {
        "type": options.quantize,
        "layers": {},
        "left_alone": found.left_alone,
    }
    journal.details["quantization"] = details
    if all(layer.kind == Kind.CONSTANT for layer in found.layers):
        journal.warnings.append("no layer could be quantised")
        return source

    if onnx.opset < (needed := STORAGE_TYPES[options.quantize].opset):
        raise_opset(onnx.net, needed, f"{options.quantize} layers", options, journal)
        onnx = _working_copy(onnx.net, options)
        found = find_layers(onnx, options.weights_exclude, policy.for_tflite)
    if not options.samples:
        journal.warnings.append(_made_up_warning(found.layers))
    evaluator = Evaluator(source, options, folder, limits, journal.warnings)
    layers, calibration = _calibrate(onnx, found.layers, policy, evaluator, options)

    builder = NetBuilder(onnx, calibration, policy)
    budget = options.error_budget or DEFAULT_BUDGETS[options.quantize]
    candidates = policy.candidates(layers, calibration)
    plan, metrics, sensitivities = _choose_plan(candidates, builder, evaluator, budget)
    result = builder.build(plan)

    times = evaluator.cpu_seconds(clone(result))
    errors = sensitivity.local_errors(plan, builder, evaluator)
    details |= {
        "budget": budget,
        "error": metrics.error,
        "inputs": "samples" if options.samples else "made up",
        "batches": {name: len(files) for name, files in evaluator.samples._asdict().items()},
        "outputs": record.describe_outputs(metrics),
        "milliseconds": record.describe_times(*times),
        "layers": record.describe_layers(plan, builder, errors, sensitivities),
    }
    journal.warnings += record.warnings(plan, metrics, *times)
    journal.rules["quantize_layers"] += sum(each != Precision.FLOAT for each in plan.values())
    return result


def _working_copy(net: Net, options: ModelOptions) -> OnnxDialect:
    """Return a copy of `net` whose weights are initializers and whose names are unique."""
    onnx = OnnxDialect(clone(net))
    lift_constants.function(onnx)
    widen_half_weights(onnx, options.weights_exclude)
    onnx.finish()
    return onnx


def _made_up_warning(layers: list[Layer]) -> str:
    warning = "without --samples, the model is quantised and judged on made-up inputs"
    if any(layer.kind == Kind.CONVOLUTION for layer in layers):
        return f"{warning}, and its convolutions keep float activations"
    return warning


def _calibrate(
    onnx: OnnxDialect,
    layers: list[Layer],
    policy: Policy,
    evaluator: Evaluator,
    options: ModelOptions,
) -> tuple[list[Layer], Calibration]:
    """Collect statistics and equalise channels. Return the layers and statistics after that."""
    groups = [
        group
        for group in equalization.find_groups(onnx, layers)
        if all(map(policy.may_be_static, group.writers))
    ]
    calibration = evaluator.calibrate(clone(onnx.net), _observers(onnx, layers, groups, policy))
    if not (groups and policy.is_convolutional(layers, calibration)):
        return layers, calibration
    calibration = equalization.equalize(groups, calibration)
    onnx.inference.forget()
    return find_layers(onnx, options.weights_exclude, policy.for_tflite).layers, calibration


def _observers(
    onnx: OnnxDialect, layers: list[Layer], groups: list[equalization.ChannelGroup], policy: Policy
) -> dict[Observer, int]:
    """Return the values to observe, each with the number of its rows to keep."""
    observers: dict[Observer, int] = {}
    for layer in layers:
        if layer.kind in (Kind.PRODUCT, Kind.CONVOLUTION):
            for use in layer.uses:
                observer = Observer.of(layer, use)
                observers[observer] = max(_rows_to_keep(layer, policy), observers.get(observer, 0))

    layer_inputs = {observer.name for observer in observers}
    equalized = {value for group in groups for value in group.values}
    static_layers = [layer for layer in layers if policy.may_be_static(layer)]
    for value in static.rounded_values(onnx, static_layers, policy.for_tflite):
        if value.name not in layer_inputs:
            channel_axis = 1 if value in equalized else None
            observers[Observer(value.name, channel_axis)] = 0
    return observers


def _rows_to_keep(layer: Layer, policy: Policy) -> int:
    if policy.may_be_int4(layer) or (policy.may_be_static(layer) and static.uses_gptq(layer)):
        return _ROWS_FOR_GPTQ
    return _ROWS_FOR_SMOOTHING if layer.kind == Kind.PRODUCT else 0


def _choose_plan(
    candidates: Candidates, builder: NetBuilder, evaluator: Evaluator, budget: float
) -> _Choice:
    """Return the plan with the least precision that is within `budget` on the held-back samples."""
    measured: dict[tuple[Precision, ...], Metrics] = {}

    def measure(plan: Plan) -> Metrics:
        key = tuple(plan.values())
        if key not in measured:
            measured[key] = evaluator.measure(builder.build(plan))
        return measured[key]

    plan = {layer: precisions[0] for layer, precisions in candidates.items()}
    if measure(plan).changed_shape:
        # More bits make another size rarer, but only exact numbers rule it out.
        deciding = sensitivity.values_deciding_sizes(builder)
        exact = {layer: [Precision.FLOAT] for layer in candidates if layer.weight in deciding}
        candidates = candidates | exact
        plan = {layer: precisions[0] for layer, precisions in candidates.items()}
        if set(plan.values()) == {Precision.FLOAT}:
            raise unmeasurable("every layer affects the shape of an output")
    if measure(plan).error <= budget:
        return _Choice(plan, measure(plan), {})

    sensitivities = sensitivity.sensitivities(plan, builder, evaluator)
    layer_macs = {layer: macs(layer, builder.calibration) for layer in candidates}
    steps = ordered_steps(candidates, sensitivities, layer_macs)
    found = search(plan, measure(plan).error, steps, lambda plan: measure(plan).error, budget)
    if found is None:
        least = min(metrics.error for metrics in measured.values())
        raise ModelError(
            f"no quantised form of the model is within the budget of {budget:g}: "
            f"the least error was {least:.3g} (relative L2); raise error_budget",
            kind=ErrorKind.OVER_BUDGET,
        )
    return _Choice(found, measure(found), sensitivities)
