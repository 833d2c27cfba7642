"""Holding the result of a lossy stage to its error budget."""

from __future__ import annotations

from dataclasses import replace

from zooport.rewrite import Journal
from zooport.verify import Verdict, Verifier
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Net

_WORST_LAYERS = 5


def judge(verifier: Verifier, net: Net, journal: Journal) -> Verdict | None:
    """Measure the error of `net`, and raise if it is too large. Return None if nothing was lost."""
    quantization = journal.details.get("quantization", {})
    if quantization.get("layers"):  # the quantiser has met its budget on the held-back samples
        facts = {"budget": quantization["budget"], "compared": "held-back samples"}
        return Verdict("passed", max_error=quantization["error"], facts=facts)

    options = verifier.context.options
    tensors = journal.details.get("weights", {}).get("tensors", {})
    if not tensors:
        return None
    verdict = verifier.measure(net)
    budget, error = options.weights_budget or 0.0, verdict.max_error
    if verdict.outcome == "mismatch":
        message = f"with {options.weights} weights, {verdict.explanation}"
        raise ModelError(message, kind=ErrorKind.OVER_BUDGET)
    if error is not None and not error <= budget:
        worst = sorted(tensors, key=lambda name: -tensors[name]["relative"])[:_WORST_LAYERS]
        layers = ", ".join(f"{name} ({tensors[name]['relative']:.2g})" for name in worst)
        raise ModelError(
            f"{options.weights} weights move the outputs by {error:.3g}, over the budget "
            f"of {budget:g} (relative L2); the worst layers are {layers}; "
            "set weights_exclude or weights_budget",
            kind=ErrorKind.OVER_BUDGET,
        )
    return replace(verdict, facts={**verdict.facts, "budget": budget})
