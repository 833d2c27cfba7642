"""Verdicts that the verifiers of several formats reach in the same way."""

from __future__ import annotations

from collections.abc import Iterable

from zooport.isolation import MemoryLimitError, TimeLimitError
from zooport.verify import Verdict
from zooport.verify.reasons import Reason

LIMITS = (TimeLimitError, MemoryLimitError)


def over_limit(error: Exception) -> Verdict:
    """For one of `LIMITS`, which says nothing about the model."""
    return Verdict("skipped", Reason.OVER_LIMIT, f"the process {error}")


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """The first that did not pass, or else a pass with the largest error."""
    largest = 0.0
    for verdict in verdicts:
        if verdict.outcome != "passed":
            return verdict
        largest = max(largest, verdict.max_error or 0.0)
    return Verdict("passed", max_error=largest)
