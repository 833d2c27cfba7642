"""Measuring what each layer loses, and how much that moves the net's outputs."""

from __future__ import annotations

import math

from zooport.dialects.onnx.staging import random_nodes
from zooport.quantize import assembly
from zooport.quantize.bench import Bench
from zooport.quantize.forms import Forms
from zooport.quantize.layers import Layer
from zooport.quantize.precision import Plan, work
from zooport_codecs.formats.onnx.tensors import DTYPES
from zooport_codecs.graph import Node, Value, dtypes

# Effort is counted in multiplications and not in seconds, so that results do not depend on load.
_PROBE_WORK = 1.5e11
_OWN_ERROR_WORK = 4e9
_MAX_BATCHES = 8
_GROUPS = (8, 96)  # the least and the most that are probed

_DISCRETE = frozenset({"Ceil", "Floor", "Round", "NonZero", "NonMaxSuppression"})


def _work_per_batch(plan: Plan, forms: Forms, bench: Bench) -> float:
    total = sum(work(layer, forms.calibration) for layer in plan)
    return max(1.0, total / len(bench.samples.calibration))


def own_errors(plan: Plan, forms: Forms, bench: Bench) -> dict[Layer, float]:
    """Return the relative L2 error of each layer's own results, given exact inputs."""
    pairs = [(layer, rewrite) for layer in plan for rewrite in forms.rewrites(layer, plan[layer])]
    net = assembly.side_by_side(forms.onnx.net, [rewrite for _, rewrite in pairs])
    count = int(_OWN_ERROR_WORK / _work_per_batch(plan, forms, bench))
    totals = bench.totals(net, bench.samples.held_back[: min(max(count, 1), _MAX_BATCHES)])
    errors, energies = dict.fromkeys(plan, 0.0), dict.fromkeys(plan, 0.0)
    for (layer, _), error, energy in zip(pairs, totals[::2], totals[1::2], strict=True):
        if math.isfinite(error + energy):
            errors[layer] += error
            energies[layer] += energy
    return {layer: math.sqrt(errors[layer] / (energies[layer] or math.inf)) for layer in plan}


def sensitivities(plan: Plan, forms: Forms, bench: Bench) -> dict[Layer, float]:
    """Return the error of the net's outputs when each layer alone has its precision in `plan`.

    In a large net, neighbouring layers are probed together, and share the result by their own
    errors. The squares of these errors add up to about that of the whole plan.
    """
    own = own_errors(plan, forms, bench)
    if random_nodes(forms.onnx.net):  # no two calls to one probe would be alike
        return own
    runs = int(_PROBE_WORK / _work_per_batch(plan, forms, bench))
    groups = _neighbours(plan, min(max(runs, _GROUPS[0]), _GROUPS[1]))
    rewrites = [
        [x for layer in group for x in forms.rewrites(layer, plan[layer])] for group in groups
    ]
    batches = bench.samples.calibration[: min(max(runs // len(groups), 1), _MAX_BATCHES)]
    errors = bench.probe(assembly.switched(forms.onnx.net, rewrites), batches, len(groups))
    found = {}
    for group, error in zip(groups, errors, strict=True):
        total = math.hypot(*(own[layer] for layer in group))
        for layer in group:
            found[layer] = error * own[layer] / total if own[layer] else 0.0
    return found


def _neighbours(plan: Plan, count: int) -> list[list[Layer]]:
    """Cut the layers, in the order in which they run, into at most `count` groups."""
    layers, count = list(plan), min(count, len(plan))
    return [layers[len(layers) * i // count : len(layers) * (i + 1) // count] for i in range(count)]


def deciding_sizes(forms: Forms) -> set[Value]:
    """Return the values whose numbers can decide a size, as durations do in a speech model."""

    def is_discrete(node: Node) -> bool:
        if node.op != "Cast" or node.inputs[0] is None:
            return node.op in _DISCRETE
        target = DTYPES.get(node.attrs.get("to", 0))
        return dtypes.is_float(forms.onnx.dtype(node.inputs[0])) and not dtypes.is_float(target)

    pending = [node for node in forms.onnx.net.graph.nodes if is_discrete(node)]
    found: set[Value] = set()
    while pending:
        node = pending.pop()
        if node.op not in ("Shape", "Size"):
            new = set(node.reads()) - found
            found |= new
            pending += [value.producer for value in new if value.producer]
    return found
