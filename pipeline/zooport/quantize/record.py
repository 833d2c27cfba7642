"""What a quantised model's header says of it, and what its user is warned of."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from zooport.quantize.forms import Forms
from zooport.quantize.layers import Layer
from zooport.quantize.loss import Loss
from zooport.quantize.precision import Plan, Precision
from zooport_codecs.graph.names import Namer

_LOW_AGREEMENT = 0.8
_SLOWER = 1.1  # below this, the times are within their noise
_SCORES = re.compile(r"logit|prob|score", re.IGNORECASE)


def _short(figures: Mapping[str, float | None]) -> dict[str, float]:
    return {name: float(f"{x:.4g}") for name, x in figures.items() if x is not None}


def describe_outputs(loss: Loss) -> dict[str, dict[str, float]]:
    return {
        name: _short(
            {
                "rel_l2": output.error,
                "centred_rel_l2": output.centred_error,
                "top1_agreement": output.agreement,
            }
        )
        for name, output in loss.outputs.items()
    }


def describe_layers(
    plan: Plan, forms: Forms, errors: Mapping[Layer, float], sensitivities: Mapping[Layer, float]
) -> dict[str, dict[str, Any]]:
    """Describe each layer. `values` names its results in the graph, or else its widened weight."""
    layers, names = {}, Namer(layer.name for layer in plan)
    for layer, precision in plan.items():
        sensitivity = sensitivities.get(layer)
        values = [rewrite.target for rewrite in forms.rewrites(layer, precision)]
        if not values or values == [layer.weight]:
            values = [site.result for site in layer.sites] or values
        layers[names.claim(layer.name)] = {
            "kind": str(layer.kind),
            "precision": str(precision),
            "weights": layer.tensor.size,
            **_short(
                {"error": errors[layer], "sensitivity": sensitivity and min(sensitivity, 1e6)}
            ),
            "values": [value.name for value in values],
        }
    return layers


def describe_times(source: float, result: float) -> dict[str, float]:
    return _short({"source": source * 1000, "result": result * 1000})


def warnings(plan: Plan, loss: Loss, source_time: float, result_time: float) -> Iterator[str]:
    for name, output in loss.outputs.items():
        # In a hidden state, the place of the largest number means nothing.
        holds_scores = output.rank == 2 or _SCORES.search(name)
        if holds_scores and output.agreement is not None and output.agreement < _LOW_AGREEMENT:
            yield (
                f"the top-1 choice of {name!r} agrees with the source's on only "
                f"{output.agreement:.0%} of the held-back samples; lower --error-budget"
            )
    in_floats = (Precision.FLOAT16_WEIGHTS, Precision.FLOAT)
    share = sum(x.tensor.size for x in plan if plan[x] in in_floats) / sum(
        x.tensor.size for x in plan
    )
    if share > 0.5:
        yield f"{share:.0%} of the weights stay in floats"
    if result_time > _SLOWER * source_time:
        yield (
            f"the quantised model is slower than its source on this machine: "
            f"{result_time * 1000:.3g} ms against {source_time * 1000:.3g} ms"
        )
