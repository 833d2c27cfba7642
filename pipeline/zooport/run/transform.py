"""Migrating and optimising one net, and making sure that it still computes the same."""

from __future__ import annotations

import gc
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from zooport.options import ModelOptions
from zooport.passes import stages
from zooport.rewrite import Journal, RuleError
from zooport.run.tasks import Stopwatch
from zooport.verify import Trial, Verdict, Verifier
from zooport_codecs.errors import ModelError, ZooportError
from zooport_codecs.graph import Net
from zooport_codecs.graph.clone import clone
from zooport_codecs.plugins import plugins

NOTHING_CHANGED = "nothing changed"
MAX_DROPPED_RULES = 8
_WORST_LAYERS = 5
# Reasons to skip a check that may be gone tomorrow, and so are not remembered as failures.
_OF_THIS_MACHINE = re.compile("in memory|too long|a limit|not installed|not set up")


@dataclass
class Transformed:
    net: Net
    journal: Journal
    dropped_rules: dict[str, str] = field(default_factory=dict)
    verdict: Verdict | None = None

    @property
    def verification(self) -> dict[str, Any]:
        if self.verdict is None:
            return {"outcome": "off"}
        facts = {**vars(self.verdict), "facts": None, **self.verdict.facts}
        return {key: value for key, value in facts.items() if value not in (None, "")}


class Transformer:
    def __init__(self, trial: Trial, format: str, stopwatch: Stopwatch) -> None:
        self._trial = trial
        self._options = trial.options
        self._format = format
        self._stopwatch = stopwatch
        self._dropped: dict[str, str] = {}
        self._verifier: Verifier | None = None

    def run(self, net: Net) -> Transformed:
        """The result, from a `net` that this uses up. Raises ModelError if none can be trusted."""
        options = self._options
        result = self._build(net, lossy=options.verify == "off")
        if options.verify == "off":
            return result
        result.verdict = self._judge(result)
        while result.verdict.outcome == "mismatch":
            self._drop_culprit(result.journal.rules, result.verdict)
            result = self._build()
            result.verdict = self._judge(result)
        if options.weights is not None:
            exact, result = result, self._build(lossy=True)
            result.verdict = self._within_budget(result, exact)
        assert result.verdict is not None
        excused = result.verdict.reason == NOTHING_CHANGED
        if options.verify == "require" and result.verdict.outcome != "passed" and not excused:
            kind = ZooportError if _OF_THIS_MACHINE.search(result.verdict.reason) else ModelError
            raise kind(f"verification is required, but {_explain(result.verdict)}")
        return result

    def _build(
        self, net: Net | None = None, *, without: Collection[str] = (), lossy: bool = False
    ) -> Transformed:
        while True:
            skipped = (*self._options.skip_rule, *self._dropped, *without)
            options = replace(self._options, skip_rule=skipped)
            if net is None:
                gc.collect(0)  # the nets of earlier tries
                net = self._trial.net()
            try:
                journal = self._apply(net, options if lossy else replace(options, weights=None))
            except RuleError as error:
                if error.rule in skipped:
                    raise ModelError(str(error)) from None
                self._drop(error.rule, str(error).removeprefix(f"the rule {error.rule} "))
                net = None
            else:
                return Transformed(net, journal, self._dropped)

    def _apply(self, net: Net, options: ModelOptions) -> Journal:
        journal = Journal()
        for stage in stages.STAGES:
            if stages.is_enabled(stage, options):
                with self._stopwatch("passes"):
                    for pass_set in stages.pass_sets(self._format, stage):
                        pass_set.apply(net, options, journal)
            for target in options.target.get(self._format, ()) if stage == "dims" else ():
                with self._stopwatch("migrate"):
                    try:
                        plugins("migrations")[self._format].load().migrate(
                            net, target, options, journal
                        )
                    except RuleError as error:  # a migration cannot do without a step
                        raise ModelError(f"cannot migrate to {target}: {error}") from None
        return journal

    def _judge(self, result: Transformed) -> Verdict:
        has_runtime = self._format in plugins("verifiers")
        if not result.journal.changed and not (has_runtime and self._options.verify == "require"):
            return Verdict("skipped", NOTHING_CHANGED)
        return self._ask(result.net, lambda verifier: verifier.check)

    def _ask(self, net: Net, question: Callable[[Verifier], Callable[[Net], Verdict]]) -> Verdict:
        if self._format not in plugins("verifiers"):
            return Verdict("skipped", "the format has no runtime")
        with self._stopwatch("verify"):
            self._verifier = self._verifier or plugins("verifiers")[self._format].load()(
                self._trial
            )
            return question(self._verifier)(clone(net))

    def _drop_culprit(self, fired: Collection[str], mismatch: Verdict) -> None:
        """Bisect for the first rule that, joining those before it, makes the result wrong."""
        # `--dim` is a demand, not an optimisation, so its rules are never dropped.
        fixed = {rule.name for rule in stages.rules_of(self._format, ["dims"])}
        suspects = [name for name in fired if name not in fixed]  # as they first fired
        # A rule that had nothing to do might step in for one that is held back.
        idle = {rule.name for rule in stages.rules_of(self._format)} - set(fired) - fixed

        def is_wrong(without: Collection[str]) -> bool:
            return self._judge(self._build(without=[*without, *idle])).outcome == "mismatch"

        if not suspects or is_wrong(suspects):
            raise ModelError(f"verification failed, even without any rule: {_explain(mismatch)}")
        right, wrong = 0, len(suspects)
        while wrong - right > 1:
            middle = (right + wrong) // 2
            right, wrong = (right, middle) if is_wrong(suspects[middle:]) else (middle, wrong)
        self._drop(suspects[right], f"changed the outputs: {_explain(mismatch)}")

    def _drop(self, rule: str, reason: str) -> None:
        if len(self._dropped) == MAX_DROPPED_RULES:
            raise ModelError(f"still wrong without the rules {', '.join(self._dropped)}: {reason}")
        self._dropped[rule] = reason

    def _within_budget(self, lossy: Transformed, exact: Transformed) -> Verdict | None:
        tensors = lossy.journal.details.get("weights", {}).get("tensors", {})
        if not tensors:
            return exact.verdict
        verdict = self._ask(lossy.net, lambda verifier: verifier.measure)
        budget, error = self._options.weights_budget or 0.0, verdict.max_error
        if verdict.outcome == "mismatch":
            raise ModelError(f"with {self._options.weights} weights, {_explain(verdict)}")
        if error is not None and not error <= budget:
            worst = sorted(tensors, key=lambda name: -tensors[name]["relative"])[:_WORST_LAYERS]
            layers = ", ".join(f"{name} ({tensors[name]['relative']:.2g})" for name in worst)
            raise ModelError(
                f"{self._options.weights} weights move the outputs by {error:.3g}, over the budget "
                f"of {budget:g} (relative L2); the worst layers are {layers}; "
                "set weights_exclude or weights_budget"
            )
        return replace(verdict, facts={**verdict.facts, "budget": budget})


def _explain(verdict: Verdict) -> str:
    return ": ".join(filter(None, [verdict.reason, verdict.detail]))
