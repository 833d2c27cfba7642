"""Measuring what each layer loses, and how much that moves the net's outputs."""

from __future__ import annotations

import math
from itertools import pairwise

from zooport.dialects.onnx.staging import random_nodes
from zooport.quantize import assembly
from zooport.quantize.builder import NetBuilder
from zooport.quantize.evaluator import Evaluator
from zooport.quantize.layers import Layer
from zooport.quantize.precision import Plan, macs
from zooport_codecs.formats.onnx.tensors import DTYPES
from zooport_codecs.graph import Node, Value, dtypes

# Effort is counted in multiplications and not in seconds, so that results do not depend on load.
_PROBE_MACS = 1.5e11
_LOCAL_ERROR_MACS = 4e9
_MAX_BATCHES = 8
_GROUPS = (8, 96)  # the least and the most that are probed

_DISCRETE = frozenset({"Ceil", "Floor", "Round", "NonZero", "NonMaxSuppression"})


def _macs_per_batch(plan: Plan, builder: NetBuilder, evaluator: Evaluator) -> float:
    total = sum(macs(layer, builder.calibration) for layer in plan)
    return max(1.0, total / len(evaluator.samples.calibration))


def local_errors(plan: Plan, builder: NetBuilder, evaluator: Evaluator) -> dict[Layer, float]:
    """Return the relative L2 error of each layer's own results, given exact inputs."""
    pairs = [(layer, rewrite) for layer in plan for rewrite in builder.rewrites(layer, plan[layer])]
    net = assembly.local_error_probe(builder.onnx.net, [rewrite for _, rewrite in pairs])
    count = int(_LOCAL_ERROR_MACS / _macs_per_batch(plan, builder, evaluator))
    totals = evaluator.totals(net, evaluator.samples.held_back[: min(max(count, 1), _MAX_BATCHES)])
    errors, energies = dict.fromkeys(plan, 0.0), dict.fromkeys(plan, 0.0)
    for (layer, _), error, energy in zip(pairs, totals[::2], totals[1::2], strict=True):
        if math.isfinite(error + energy):
            errors[layer] += error
            energies[layer] += energy
    return {layer: math.sqrt(errors[layer] / (energies[layer] or math.inf)) for layer in plan}


def sensitivities(plan: Plan, builder: NetBuilder, evaluator: Evaluator) -> dict[Layer, float]:
    """Return the error of the net's outputs when each layer alone has its precision in `plan`.

    In a large net, neighbouring layers are probed together, and share the result by their local
    errors. The squares of these errors add up to about that of the whole plan.
    """
    local = local_errors(plan, builder, evaluator)
    if random_nodes(builder.onnx.net):  # no two calls to one probe would be alike
        return local
    runs = int(_PROBE_MACS / _macs_per_batch(plan, builder, evaluator))
    groups = _neighbours(plan, min(max(runs, _GROUPS[0]), _GROUPS[1]))
    rewrites = [
        [rewrite for layer in group for rewrite in builder.rewrites(layer, plan[layer])]
        for group in groups
    ]
    batches = evaluator.samples.calibration[: min(max(runs // len(groups), 1), _MAX_BATCHES)]
    probe = assembly.sensitivity_probe(builder.onnx.net, rewrites)
    errors = evaluator.probe(probe, batches, len(groups))
    found = {}
    for group, error in zip(groups, errors, strict=True):
        total = math.hypot(*(local[layer] for layer in group))
        for layer in group:
            found[layer] = error * local[layer] / total if local[layer] else 0.0
    return found


def _neighbours(plan: Plan, count: int) -> list[list[Layer]]:
    """Cut the layers, in the order in which they run, into at most `count` groups."""
    layers, count = list(plan), min(count, len(plan))
    bounds = [len(layers) * index // count for index in range(count + 1)]
    return [layers[start:stop] for start, stop in pairwise(bounds)]


def values_deciding_sizes(builder: NetBuilder) -> set[Value]:
    """Return the values whose numbers can decide a size, as durations do in a speech model."""

    def is_discrete(node: Node) -> bool:
        if node.op != "Cast" or node.inputs[0] is None:
            return node.op in _DISCRETE
        target = DTYPES.get(node.attrs.get("to", 0))
        return dtypes.is_float(builder.onnx.dtype(node.inputs[0])) and not dtypes.is_float(target)

    pending = [node for node in builder.onnx.net.graph.nodes if is_discrete(node)]
    found: set[Value] = set()
    while pending:
        node = pending.pop()
        if node.op not in ("Shape", "Size"):
            new = set(node.reads()) - found
            found |= new
            pending += [value.producer for value in new if value.producer]
    return found
