"""Checking the result of a lossy stage against its error budget."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport.verify import Verdict, Verifier
from zooport.verify.reasons import TRANSIENT, Reason
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Net

_WORST_LAYERS = 5


def judge(verifier: Verifier, net: Net, journal: Journal, exact: Verdict) -> Verdict:
    """Return the verdict on `net`, or raise if its error is too large.

    `exact` is the verdict on the same net without its lossy stages.
    """
    quantization = journal.details.get("quantization", {})
    if quantization.get("layers"):
        return _judge_quantization(quantization, exact, verifier.context.options)
    if tensors := journal.details.get("weights", {}).get("tensors"):
        return _judge_weights(tensors, verifier, net)
    return exact


def _judge_quantization(
    details: Mapping[str, Any], exact: Verdict, options: ModelOptions
) -> Verdict:
    """Return a verdict with the error that the quantiser measured against its input net."""
    compared = "held-back samples" if options.samples else "made-up inputs"
    facts = {"budget": details["budget"], "compared": compared}
    if exact.outcome == "skipped" and exact.reason != Reason.NOTHING_CHANGED:
        # The quantiser's input was not shown to equal the source.
        if options.verify == "require" or exact.reason in TRANSIENT:
            return exact
        facts["earlier"] = exact.outcome
    return Verdict("passed", max_error=details["error"], facts=facts)


def _judge_weights(tensors: Mapping[str, Any], verifier: Verifier, net: Net) -> Verdict:
    """Measure the error that narrower weights cause, and raise if it is over the budget."""
    options = verifier.context.options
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
