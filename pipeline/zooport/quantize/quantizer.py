"""Quantising one net: calibrate, round, measure, and give precision back until the budget holds."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.options import DEFAULT_BUDGETS, ModelOptions
from zooport.passes.onnx.simplify.constants import lift_constants
from zooport.passes.onnx.weights.narrow import TARGETS, raise_opset
from zooport.passes.onnx.weights.selection import warn_of_idle_globs
from zooport.quantize import equalization, record, sensitivity, static
from zooport.quantize.bench import Bench, unmeasurable
from zooport.quantize.forms import Forms
from zooport.quantize.layers import Kind, Layer, find_layers, is_quantized, widen_half_weights
from zooport.quantize.loss import Loss
from zooport.quantize.precision import Ladders, Plan, Policy, Precision, work
from zooport.quantize.search import ordered_steps, search
from zooport.quantize.statistics import Calibration, Watch
from zooport.rewrite import Journal
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Net
from zooport_codecs.graph.clone import clone

_ROWS_FOR_SMOOTHING = 128  # of a product's input, to choose how much to smooth it
_ROWS_FOR_FEEDBACK = 2048  # to learn how its channels go together


class _Choice(NamedTuple):
    plan: Plan
    loss: Loss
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
    survey = find_layers(onnx, options.weights_exclude, options.to == "tflite")
    warn_of_idle_globs(options.weights_exclude, survey.matched_globs, journal)
    details: dict[str, Any] = {"type": options.quantize, "layers": {}}
    journal.details["quantization"] = details
    details["left_alone"] = survey.left_alone
    if all(layer.kind == Kind.CONSTANT for layer in survey.layers):
        journal.warnings.append("no layer could be quantised")
        return source

    if onnx.opset < (needed := TARGETS[options.quantize].opset):
        raise_opset(onnx.net, needed, f"{options.quantize} layers", options, journal)
        onnx = _working_copy(onnx.net, options)
        survey = find_layers(onnx, options.weights_exclude, options.to == "tflite")
    if not options.samples:
        journal.warnings.append(_made_up_warning(survey.layers))
    bench = Bench(source, options, folder, limits, journal.warnings)
    policy = Policy.of(options)
    layers, calibration = _calibrate(onnx, survey.layers, policy, bench, options)

    forms = Forms(onnx, calibration, policy)
    budget = options.error_budget or DEFAULT_BUDGETS[options.quantize]
    plan, loss, sensitivities = _choose(policy.ladders(layers, calibration), forms, bench, budget)
    result = forms.net(plan)

    times = bench.cpu_seconds(clone(result))
    errors = sensitivity.own_errors(plan, forms, bench)
    details |= {
        "budget": budget,
        "error": loss.error,
        "inputs": "samples" if options.samples else "made up",
        "batches": {name: len(files) for name, files in bench.samples._asdict().items()},
        "outputs": record.describe_outputs(loss),
        "milliseconds": record.describe_times(*times),
        "layers": record.describe_layers(plan, forms, errors, sensitivities),
    }
    journal.warnings += record.warnings(plan, loss, *times)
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
    onnx: OnnxDialect, layers: list[Layer], policy: Policy, bench: Bench, options: ModelOptions
) -> tuple[list[Layer], Calibration]:
    """Observe the activations and even them out. Return the layers and statistics after that."""
    fixed = [layer for layer in layers if policy.may_be_static(layer)]
    streams = equalization.find_streams(onnx, layers) if fixed else []
    streams = [stream for stream in streams if all(map(policy.may_be_static, stream.writers))]

    watches: dict[Watch, int] = {}  # each with the number of its rows to keep
    for layer in layers:
        if layer.kind in (Kind.PRODUCT, Kind.CONVOLUTION):
            rows = _rows_to_keep(layer, policy)
            for watch in (Watch.of(layer, site) for site in layer.sites):
                watches[watch] = max(rows, watches.get(watch, 0))
    watched = {watch.name for watch in watches}
    in_streams = {value for stream in streams for value in stream.values}
    for value in static.rounded_values(onnx, fixed, policy.for_tflite):
        if value.name not in watched:
            watches[Watch(value.name, 1 if value in in_streams else None)] = 0
    calibration = bench.calibrate(clone(onnx.net), watches)

    if not (streams and policy.is_convolutional(layers, calibration)):
        return layers, calibration
    calibration = equalization.equalize(streams, calibration)
    onnx.inference.forget()
    return find_layers(onnx, options.weights_exclude, options.to == "tflite").layers, calibration


def _rows_to_keep(layer: Layer, policy: Policy) -> int:
    if policy.may_be_int4(layer) or (policy.may_be_static(layer) and static.is_narrow(layer)):
        return _ROWS_FOR_FEEDBACK
    return _ROWS_FOR_SMOOTHING if layer.kind == Kind.PRODUCT else 0


def _choose(ladders: Ladders, forms: Forms, bench: Bench, budget: float) -> _Choice:
    """Return the plan with the least precision that is within `budget` on the held-back samples."""
    losses: dict[tuple[Precision, ...], Loss] = {}

    def loss_of(plan: Plan) -> Loss:
        key = tuple(plan.values())
        if key not in losses:
            losses[key] = bench.loss(forms.net(plan))
        return losses[key]

    plan = {layer: ladder[0] for layer, ladder in ladders.items()}
    if loss_of(plan).changed_shape:
        # More bits make another size rarer, but only exact numbers rule it out.
        deciding = sensitivity.deciding_sizes(forms)
        ladders = ladders | {x: [Precision.FLOAT] for x in ladders if x.weight in deciding}
        plan = {layer: ladder[0] for layer, ladder in ladders.items()}
        if set(plan.values()) == {Precision.FLOAT}:
            raise unmeasurable("every layer has a say in the shape of an output")
    if loss_of(plan).error <= budget:
        return _Choice(plan, loss_of(plan), {})

    sensitivities = sensitivity.sensitivities(plan, forms, bench)
    steps = ordered_steps(ladders, sensitivities, {x: work(x, forms.calibration) for x in ladders})
    found = search(plan, loss_of(plan).error, steps, lambda plan: loss_of(plan).error, budget)
    if found is None:
        least = min(loss.error for loss in losses.values())
        raise ModelError(
            f"no quantised form of the model is within the budget of {budget:g}: "
            f"the least error was {least:.3g} (relative L2); raise error_budget",
            kind=ErrorKind.OVER_BUDGET,
        )
    return _Choice(found, loss_of(found), sensitivities)
