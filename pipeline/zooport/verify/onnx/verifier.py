"""Deciding whether a changed ONNX net still computes what its source does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from zooport.dialects.runtime import Program
from zooport.verify import Verdict, runs
from zooport.verify.harness import Entry
from zooport.verify.onnx import interface, seeding, sensitivity
from zooport.verify.onnx.harness import OnnxHarness
from zooport.verify.onnx.optimised import Optimised
from zooport.verify.onnx.source import Source
from zooport.verify.reasons import Reason
from zooport.verify.runtime_verifier import Judge, RuntimeVerifier
from zooport_codecs.graph import Net, inline_composites

_LOOSEST_BUDGET = 0.1  # of those that apply when the user gives none


class OnnxVerifier(RuntimeVerifier):
    """Adds seeding, a run with optimisations on, and the comparison of inner values."""

    harness_type = OnnxHarness
    harness: OnnxHarness
    load_failure = Reason.RESULT_DOES_NOT_LOAD

    @cached_property
    def _source(self) -> Source:
        return Source(self.source, self.harness, self.work)

    @cached_property
    def _optimised(self) -> Optimised:
        return Optimised(self._source, self.harness, self.baseline)

    def measure(self, net: Net) -> Verdict:
        return self.verify(net, self._measure)

    def verify(self, net: Net, judge: Judge) -> Verdict:
        source = self._source
        inline_composites(net)
        lost = seeding.seed_alike(source.random, net)
        # A random node that took another form, or was inlined from a function, draws other numbers.
        is_unpaired = source.random and seeding.unseeded(net) and (lost or source.net.others)
        verdict = super().verify(net, judge)
        if is_unpaired and verdict.reason == Reason.OUTPUTS_DIFFER:
            return Verdict("skipped", Reason.CANNOT_SEED, verdict.detail)
        return verdict

    def interface_change(self, before: Sequence[Entry], after: Sequence[Entry]) -> str:
        listed = {value.name for value in self.source.graph.inputs}
        weights = listed - {port.name for port in before[0].inputs}
        return interface.change(before[0], after[0], weights, self.context.options)

    def facts(self) -> dict[str, Any]:
        cases = self.baseline.cases
        facts: dict[str, Any] = {"input_sets": [case.feed.sizes for case in cases]}
        if self.context.options.verify_data and len(cases) > 1:
            facts = {"input_sets": [cases[0].feed.sizes], "batches": len(cases)}
        if self._source.random:
            facts["seeded_operators"] = len(self._source.random)
        return facts

    def check_loading(self, program: Program) -> Verdict | None:
        return super().check_loading(program) or self._optimised.check_loading(program)

    def judge(self, net: Net, program: Program) -> Verdict:
        source, cases = self._source, self.baseline.cases
        findings = self.harness.call(
            runs.judge, program, cases, source.precisions, until_fault=True
        )
        largest = max(found.largest for found in findings)
        if fault := findings[-1].first_fault:
            mismatch = Verdict("mismatch", Reason.OUTPUTS_DIFFER, fault, largest)
            failed = cases[len(findings) - 1]
            verdict = sensitivity.excuse_if_chaotic(source, net, cases, failed, mismatch)
            if verdict.outcome == "mismatch":
                return verdict
            # The outputs of a chaotic model show nothing at any level of optimisation.
            return self._optimised.check_loading(program) or verdict
        if mismatch_when_optimised := self._optimised.check(program):
            return mismatch_when_optimised
        is_blank = all(found.is_blank for found in findings)
        if is_blank and (inside := sensitivity.compare_inner_values(source, net, cases)):
            return inside
        return Verdict("passed", max_error=largest, facts={"compared": "outputs"})

    def _measure(self, net: Net, program: Program) -> Verdict:
        """Return the worst relative error, or a skip if the source is too chaotic to measure."""
        source, cases = self._source, self.baseline.cases
        findings = self.harness.call(runs.judge, program, cases, source.precisions)
        if mismatch := self._optimised.check_loading(program):
            return mismatch
        case, found = max(zip(cases, findings, strict=True), key=lambda pair: pair[1].worst)
        budget = self.context.options.weights_budget or _LOOSEST_BUDGET
        if found.worst > budget:
            inputs = sensitivity.float_inputs(source.net)
            if facts := sensitivity.shake(source, case, inputs, [1], beyond=budget):
                return Verdict("skipped", Reason.CHAOTIC_SOURCE, found.first_fault, facts=facts)
        detail = found.first_fault if math.isinf(found.worst) else ""
        return Verdict("passed", detail=detail, max_error=found.worst)
