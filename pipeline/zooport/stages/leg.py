"""Applying the stages of one format, and leaving out the rules that prove to be at fault."""

from __future__ import annotations

import gc
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from zooport.rewrite import Journal, RuleError
from zooport.stages import lossy
from zooport.stages.order import FIX_SIZES
from zooport.stages.rules import rules_of
from zooport.stages.stage import Resources, Stage, StageContext
from zooport.stages.stopwatch import Stopwatch
from zooport.verify import Verdict, Verifier, VerifyContext
from zooport.verify.reasons import TRANSIENT, Reason
from zooport_codecs.errors import ErrorKind, ModelError, ZooportError
from zooport_codecs.graph import Net
from zooport_codecs.graph.clone import clone
from zooport_codecs.plugins import plugins

MAX_DROPPED_RULES = 8


@dataclass
class Result:
    """A net after its stages. It has no verdict if verification is off."""

    net: Net
    journal: Journal
    dropped_rules: dict[str, str] = field(default_factory=dict)  # each with its fault
    verdict: Verdict | None = None

    @property
    def verification(self) -> dict[str, Any]:
        """The verdict in the form that a header stores."""
        if self.verdict is None:
            return {"outcome": "off"}
        verdict = self.verdict
        record = {
            "outcome": verdict.outcome,
            "reason": str(verdict.reason),
            "detail": verdict.detail,
            "max_error": verdict.max_error,
            **verdict.facts,
        }
        return {key: value for key, value in record.items() if value not in (None, "")}


class _NoRuntime(Verifier):
    """The verifier for a format without a runtime. It skips every check."""

    def check(self, net: Net) -> Verdict:
        return Verdict("skipped", Reason.NO_RUNTIME)

    measure = check


class Leg:
    """A run of consecutive stages in one format, with their verification."""

    def __init__(
        self,
        format: str,
        stages: Sequence[Stage],
        original: VerifyContext,
        resources: Resources,
        stopwatch: Stopwatch,
    ) -> None:
        self._format = format
        self._stages = stages
        self._exact_stages = [stage for stage in stages if not stage.is_lossy]
        self._original = original
        self._options = original.options
        self._resources = resources
        self._stopwatch = stopwatch
        self._dropped: dict[str, str] = {}

    def run(self, net: Net) -> Result:
        """Apply the stages to `net`, which may be modified, and return the verified result."""
        if self._options.verify == "off":
            return self._build(self._stages, net)

        # Lossy stages would hide a wrong rule, so the exact stages are first verified alone.
        exact = self._build(self._exact_stages, net)
        exact.verdict = self._check(exact)
        while exact.verdict.outcome == "mismatch":
            self._drop_culprit(exact.journal.rules, exact.verdict)
            exact = self._build(self._exact_stages)
            exact.verdict = self._check_again(exact)
        if len(self._exact_stages) == len(self._stages):
            return exact

        assert exact.verdict is not None
        result = self._build(self._stages)
        with self._stopwatch("verify"):
            net = clone(result.net)
            result.verdict = lossy.judge(self._verifier, net, result.journal, exact.verdict)
        return result

    def _build(
        self, stages: Sequence[Stage], net: Net | None = None, without: Collection[str] = ()
    ) -> Result:
        """Apply `stages`, starting again without each rule that raises an error."""
        while True:
            skipped = (*self._options.skip_rule, *self._dropped, *without)
            options = replace(self._options, skip_rule=skipped)
            context = StageContext(options, Journal(), self._resources)
            if net is None:
                gc.collect(0)  # frees the nets of earlier attempts
                net = self._original.net()
            try:
                for stage in stages:
                    with self._stopwatch(stage.timer):
                        net = stage.apply(net, context)
            except RuleError as error:
                if error.rule in skipped:
                    raise ModelError(str(error), kind=ErrorKind.BUG) from None
                self._drop(error.rule, error.fault)
                net = None
            else:
                return Result(net, context.journal, self._dropped)

    @cached_property
    def _verifier(self) -> Verifier:
        point = plugins("verifiers").get(self._format)
        verifier: type[Verifier] = _NoRuntime if point is None else point.load()
        return verifier(self._original)

    def _check(self, result: Result) -> Verdict:
        must_run = self._options.verify == "require" and self._format in plugins("verifiers")
        if not result.journal.changed and not must_run:
            return Verdict("skipped", Reason.NOTHING_CHANGED)
        with self._stopwatch("verify"):
            return self._verifier.check(clone(result.net))

    def _check_again(self, result: Result) -> Verdict:
        """Verify after a mismatch. Raise if the check is cut short, which would clear no rule."""
        verdict = self._check(result)
        if verdict.reason in TRANSIENT:
            message = f"verification found a fault, and then {verdict.explanation}"
            raise ZooportError(message, kind=ErrorKind.UNVERIFIED)  # to be tried again next time
        return verdict

    def _drop_culprit(self, fired: Collection[str], mismatch: Verdict) -> None:
        """Find by bisection the first rule whose addition makes the result wrong, and drop it."""
        # `--dim` is a demand, not an optimisation, so its rules are never dropped.
        demanded = {rule.name for rule in rules_of(self._format, [FIX_SIZES])}
        suspects = [name for name in fired if name not in demanded]  # in the order of first firing
        # Rules that never fired are skipped too, since one might match in place of a skipped rule.
        idle = {rule.name for rule in rules_of(self._format)} - set(fired) - demanded

        def is_wrong(without: Collection[str]) -> bool:
            result = self._build(self._exact_stages, without=[*without, *idle])
            return self._check_again(result).outcome == "mismatch"

        if not suspects or is_wrong(suspects):
            message = f"verification failed, even without any rule: {mismatch.explanation}"
            raise ModelError(message, kind=ErrorKind.MISMATCH)
        # The result is right with the first `right` suspects, and wrong with the first `wrong`.
        right, wrong = 0, len(suspects)
        while wrong - right > 1:
            middle = (right + wrong) // 2
            if is_wrong(suspects[middle:]):
                wrong = middle
            else:
                right = middle
        self._drop(suspects[right], f"changed the outputs: {mismatch.explanation}")

    def _drop(self, rule: str, fault: str) -> None:
        if len(self._dropped) == MAX_DROPPED_RULES:
            message = f"still wrong without the rules {', '.join(self._dropped)}: {fault}"
            raise ModelError(message, kind=ErrorKind.MISMATCH)
        self._dropped[rule] = fault
