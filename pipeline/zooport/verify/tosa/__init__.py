"""Running a TOSA model before and after a change, in Arm's reference model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from zooport.isolation import CrashError
from zooport.verify import Verdict, Verifier
from zooport.verify.compare import Outputs, compare
from zooport.verify.data import given_inputs
from zooport.verify.random_inputs import NoInputError
from zooport.verify.reasons import Reason
from zooport.verify.tosa import inputs, reference
from zooport.verify.verdicts import LIMITS, over_limit, overall
from zooport_codecs.formats import write_net
from zooport_codecs.formats.tosa.versions import describe, since
from zooport_codecs.graph import Array, Graph, Net


@dataclass(frozen=True)
class _Baseline:
    main: Graph
    runs: list[tuple[list[Array], Outputs]]


class TosaVerifier(Verifier):
    def check(self, net: Net) -> Verdict:
        try:
            baseline = self._baseline
            return baseline if isinstance(baseline, Verdict) else self._judge(baseline, net)
        except LIMITS as error:
            return over_limit(error)
        except CrashError as error:
            return Verdict("mismatch", Reason.RESULT_DOES_NOT_RUN, f"the reference model {error}")

    def _judge(self, baseline: _Baseline, net: Net) -> Verdict:
        before, after = _interface(baseline.main), _interface(net.graph)
        if before != after:
            return Verdict("mismatch", Reason.INTERFACE_CHANGED, f"{before} became {after}")
        path = write_net(net, self.context.scratch / "changed.tosa")[0]
        verdict = overall(
            compare(expected, self._run(path, baseline.main, arrays))
            for arrays, expected in baseline.runs
        )
        return replace(verdict, facts={"runs": len(baseline.runs)})

    def _run(self, path: Path, main: Graph, arrays: list[Array]) -> Outputs:
        context = self.context
        return reference.run(path, main, arrays, context.scratch, context.timeout, context.memory)

    @cached_property
    def _baseline(self) -> _Baseline | Verdict:
        net, options = self.context.net(), self.context.options
        if not since((layouts := net.extras["layouts"])[0], "1.0"):
            detail = f"the reference model runs TOSA 1.0 and later, not {describe(layouts)}"
            return Verdict("skipped", Reason.SOURCE_DOES_NOT_RUN, detail)
        try:
            reference.executable()
        except reference.UnavailableError as error:
            return Verdict("skipped", Reason.NOT_SET_UP, str(error))
        if not net.graph.outputs:
            return Verdict("skipped", Reason.NO_OUTPUTS)
        data = given_inputs(options, (value.name for value in net.graph.inputs))
        if isinstance(data, Verdict):
            return data
        runs, faults = [], []
        try:
            for arrays in inputs.guesses(net, options, data, self.context.memory):
                try:
                    runs.append((arrays, self._run(self.context.path(), net.graph, arrays)))
                except LIMITS:
                    raise
                except CrashError as error:  # such as an overflow, which milder inputs may avoid
                    faults.append(f"the reference model {error}")
                if len(runs) == inputs.RUNS:
                    break
        except NoInputError as error:
            return error.verdict
        return (
            _Baseline(net.graph, runs)
            if runs
            else Verdict("skipped", Reason.SOURCE_DOES_NOT_RUN, faults[0])
        )


def _interface(main: Graph) -> list[str]:
    return [f"{v.name} {v.dtype}{list(v.shape or ())}" for v in (*main.inputs, *main.outputs)]
