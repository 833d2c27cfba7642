"""Deciding whether a changed net still computes what its source does."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

from zooport.verify import Verdict, Verifier
from zooport.verify.onnx import runtime, seeding, sensitivity
from zooport.verify.onnx.interface import Interface
from zooport.verify.onnx.reference import FAILURES, Reference, describe
from zooport.verify.onnx.runtime import Case, Findings, LoadError
from zooport.verify.reasons import Reason
from zooport_codecs.graph import Net, inline_composites
from zooport_codecs.graph.clone import clone

_Judge: TypeAlias = Callable[[Net, list[Case], list[Findings]], Verdict]

_LOOSEST_BUDGET = 0.1  # of those that apply when the user gives none


class OnnxVerifier(Verifier):
    @cached_property
    def _source(self) -> Reference:
        return Reference(self.context)

    def check(self, net: Net) -> Verdict:
        return self._try(net, self._exactly)

    def measure(self, net: Net) -> Verdict:
        return self._try(net, self._roughly)

    def _try(self, net: Net, judge: _Judge) -> Verdict:
        source = self._source
        inline_composites(net)
        if change := Interface(source.net).change(net, self.context.options):
            return Verdict("mismatch", Reason.INTERFACE_CHANGED, change)
        lost = seeding.seed_alike(source.random, net)
        source.work.mkdir(exist_ok=True)
        try:
            if isinstance(cases := source.cases, Verdict):
                return cases
            verdict = self._run(net, cases, judge)
        finally:
            shutil.rmtree(source.work)
        # One that took another form, or was inlined from a function, draws other numbers.
        recast = source.random and seeding.unseeded(net) and (lost or source.net.others)
        if recast and verdict.reason == Reason.OUTPUTS_DIFFER:
            return Verdict("skipped", Reason.CANNOT_SEED, verdict.detail)
        facts: dict[str, Any] = {"input_sets": [case.feed.sizes for case in cases]}
        if source.random:
            facts["seeded_operators"] = len(source.random)
        return replace(verdict, facts=facts | verdict.facts)

    def _run(self, net: Net, cases: list[Case], judge: _Judge) -> Verdict:
        source = self._source
        program = source.stage(clone(net))
        try:
            findings = source.call(runtime.judge, program, cases, source.precisions)
        except FAILURES as error:
            reason = (
                Reason.RESULT_DOES_NOT_LOAD
                if isinstance(error, LoadError)
                else Reason.RESULT_DOES_NOT_RUN
            )
            return Verdict("mismatch", reason, describe(error))
        if (refusal := source.optimiser_refusal(program)) and source.can_be_optimised:
            return Verdict("mismatch", Reason.OPTIMISED_RESULT_DOES_NOT_LOAD, refusal)
        return judge(net, cases, findings)

    def _exactly(self, net: Net, cases: list[Case], findings: list[Findings]) -> Verdict:
        largest = max(found.largest for found in findings)
        for case, found in zip(cases, findings, strict=True):
            if found.faults:
                mismatch = Verdict("mismatch", Reason.OUTPUTS_DIFFER, found.first_fault, largest)
                return sensitivity.second_opinion(self._source, net, cases, case, mismatch)
        if all(found.is_blank for found in findings) and (
            verdict := sensitivity.look_inside(self._source, net, cases)
        ):
            return verdict
        return Verdict("passed", max_error=largest, facts={"compared": "outputs"})

    def _roughly(self, net: Net, cases: list[Case], findings: list[Findings]) -> Verdict:
        case, found = max(zip(cases, findings, strict=True), key=lambda pair: pair[1].worst)
        budget = self.context.options.weights_budget or _LOOSEST_BUDGET
        if found.worst > budget:
            inputs = sensitivity.float_inputs(self._source.net)
            if facts := sensitivity.shake(self._source, case, inputs, [1], beyond=budget):
                return Verdict("skipped", Reason.CHAOTIC_SOURCE, found.first_fault, facts=facts)
        detail = found.first_fault if math.isinf(found.worst) else ""
        return Verdict("passed", detail=detail, max_error=found.worst)
