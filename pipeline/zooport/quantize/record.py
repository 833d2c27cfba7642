"""Describing a quantised model for its header, and warning of a poor result."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from zooport.quantize.builder import NetBuilder
from zooport.quantize.layers import Layer
from zooport.quantize.metrics import Metrics
from zooport.quantize.precision import Plan, Precision
from zooport.quantize.search import HUGE_ERROR
from zooport_codecs.graph.names import Namer

_LOW_AGREEMENT = 0.8
_SLOWER = 1.1  # below this, the times are within their noise
_SCORES = re.compile(r"logit|prob|score", re.IGNORECASE)


def _short(figures: Mapping[str, float | None]) -> dict[str, float]:
    """Return the figures that are known, to four significant digits."""
    return {name: float(f"{figure:.4g}") for name, figure in figures.items() if figure is not None}


def describe_outputs(metrics: Metrics) -> dict[str, dict[str, float]]:
    """Return the errors and the top-1 agreement of each output."""
    return {
        name: _short(
            {
                "rel_l2": output.error,
                "centred_rel_l2": output.centred_error,
                "top1_agreement": output.agreement,
            }
        )
        for name, output in metrics.outputs.items()
    }


def describe_layers(
    plan: Plan,
    builder: NetBuilder,
    errors: Mapping[Layer, float],
    sensitivities: Mapping[Layer, float],
) -> dict[str, dict[str, Any]]:
    """Describe each layer. `values` names its results in the graph, or else its widened weight."""
    layers, names = {}, Namer(layer.name for layer in plan)
    for layer, precision in plan.items():
        figures = {"error": errors[layer]}
        if layer in sensitivities:
            figures["sensitivity"] = min(sensitivities[layer], HUGE_ERROR)
        values = [rewrite.target for rewrite in builder.rewrites(layer, precision)]
        if not values or values == [layer.weight]:
            values = [use.result for use in layer.uses] or values
        layers[names.claim(layer.name)] = {
            "kind": str(layer.kind),
            "precision": str(precision),
            "weights": layer.tensor.size,
            **_short(figures),
            "values": [value.name for value in values],
        }
    return layers


def describe_times(source: float, result: float) -> dict[str, float]:
    """Return two times, which are given in seconds, in milliseconds."""
    return _short({"source": source * 1000, "result": result * 1000})


def warnings(plan: Plan, metrics: Metrics, source_time: float, result_time: float) -> Iterator[str]:
    """Yield a warning for low agreement, for little saving, and for a slower result."""
    for name, output in metrics.outputs.items():
        # In a hidden state, the place of the largest number means nothing.
        holds_scores = output.rank == 2 or _SCORES.search(name)
        if holds_scores and output.agreement is not None and output.agreement < _LOW_AGREEMENT:
            yield (
                f"the top-1 choice of {name!r} agrees with the source's on only "
                f"{output.agreement:.0%} of the held-back samples; lower --error-budget"
            )
    floats = (Precision.FLOAT16_WEIGHTS, Precision.FLOAT)
    in_floats = sum(layer.tensor.size for layer, precision in plan.items() if precision in floats)
    share = in_floats / sum(layer.tensor.size for layer in plan)
    if share > 0.5:
        yield f"{share:.0%} of the weights stay in floats"
    if result_time > _SLOWER * source_time:
        yield (
            f"the quantised model is slower than its source on this machine: "
            f"{result_time * 1000:.3g} ms against {source_time * 1000:.3g} ms"
        )
