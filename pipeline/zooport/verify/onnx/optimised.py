"""Judging a result with the runtime's default optimisations on, as users run it.

The optimiser has faults of its own and changes how quantised layers round. So a result is held
only to what its source does there, and the source runs optimised only when the result falls short.
"""

from __future__ import annotations

from functools import cached_property

from zooport.dialects.runtime import LoadError, Program, RunError
from zooport.isolation import CrashError
from zooport.verify import Verdict, runs
from zooport.verify.baseline import Baseline
from zooport.verify.harness import FAILURES, describe
from zooport.verify.onnx import sensitivity
from zooport.verify.onnx.harness import OnnxHarness
from zooport.verify.onnx.source import Source
from zooport.verify.reasons import Reason
from zooport.verify.runs import Case, Findings

# A source that uses most of its tolerance may stay just inside it, and its result just outside.
_MARGIN = 4


class Optimised:
    """The checks with the runtime's optimisations on. Each returns a mismatch, or None."""

    def __init__(self, source: Source, harness: OnnxHarness, baseline: Baseline) -> None:
        self._source = source
        self._harness = harness
        self._baseline = baseline

    def check_loading(self, program: Program) -> Verdict | None:
        return self._unless_source_is_refused(self._load_error(program))

    def check(self, program: Program) -> Verdict | None:
        """Compare the optimised result with what the source gave without optimisations."""
        cases = self._baseline.cases
        try:
            findings = self._run(program, cases, until_fault=True)
            if not findings[-1].faults or self._moves_every_output(cases[len(findings) - 1]):
                return None
            findings += self._run(program, cases[len(findings) :])
        except LoadError as error:
            return self._unless_source_is_refused(str(error))
        except (RunError, CrashError) as error:
            if self._run_source(cases) is None:
                return None
            detail = f"with optimisations on, {describe(error)}"
            return Verdict("mismatch", Reason.RESULT_DOES_NOT_RUN, detail)
        return self._compare_with_source(findings)

    def _moves_every_output(self, case: Case) -> bool:
        """Return whether one case shows that the source agrees with itself in no output."""
        own = self._run_source([case])
        return own is None or len(own[0].faults) == len({*self._source.net.graph.outputs})

    def _compare_with_source(self, findings: list[Findings]) -> Verdict | None:
        cases = self._baseline.cases
        if (source_findings := self._run_source(cases)) is None:
            return None
        # An output that the optimiser moves on any inputs may stay in place on others by luck.
        moved = {name for own in source_findings for name in own.faults}
        for case, found, own in zip(cases, findings, source_findings, strict=True):
            for name, fault in found.faults.items():
                error = found.relative[name]
                if name in moved or error < _MARGIN * own.relative.get(name, 0.0):
                    continue
                if self._is_chaotic(case, error):
                    return None
                return Verdict("mismatch", Reason.OPTIMISED_RESULT_DIFFERS, fault, found.largest)
        return None

    def _run(
        self, program: Program, cases: list[Case], until_fault: bool = False
    ) -> list[Findings]:
        program, precisions = self._harness.optimised(program), self._source.precisions
        return self._harness.call(runs.judge, program, cases, precisions, until_fault=until_fault)

    def _run_source(self, cases: list[Case]) -> list[Findings] | None:
        """Return how the optimised source compares with itself, or None if it does not run."""
        try:
            return self._run(self._baseline.program, cases)
        except FAILURES:
            return None

    def _is_chaotic(self, case: Case, error: float) -> bool:
        """Return whether the last bits of its inputs move the source about as far as `error`."""
        inputs = sensitivity.float_inputs(self._source.net)
        return bool(sensitivity.shake(self._source, case, inputs, [1], beyond=error / _MARGIN))

    def _load_error(self, program: Program) -> str:
        return self._harness.load_error(self._harness.optimised(program))

    def _unless_source_is_refused(self, error: str) -> Verdict | None:
        if error and not self._source_refusal:
            return Verdict("mismatch", Reason.OPTIMISED_RESULT_DOES_NOT_LOAD, error)
        return None

    @cached_property
    def _source_refusal(self) -> str:
        return self._load_error(self._baseline.program)
