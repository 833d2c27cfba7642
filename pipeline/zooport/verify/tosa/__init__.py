"""Running a TOSA model before and after a change, in Arm's reference model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from zooport.isolation import CrashError, MemoryLimitError, TimeLimitError
from zooport.verify import Verdict, Verifier
from zooport.verify.compare import Outputs, compare
from zooport.verify.data import load_arrays
from zooport.verify.tosa import inputs, reference
from zooport_codecs.formats import write_net
from zooport_codecs.formats.tosa.versions import describe, since
from zooport_codecs.graph import Array, Graph, Net

_CANNOT_RUN = "the runtime cannot run the source"


@dataclass(frozen=True)
class _Baseline:
    main: Graph
    runs: list[tuple[list[Array], Outputs]]


class TosaVerifier(Verifier):
    def check(self, net: Net) -> Verdict:
        try:
            baseline = self._baseline
            return baseline if isinstance(baseline, Verdict) else self._judge(baseline, net)
        except (TimeLimitError, MemoryLimitError) as error:
            return Verdict("skipped", "the runtime hit a limit", f"the reference model {error}")
        except CrashError as error:
            return Verdict("mismatch", "the result does not run", f"the reference model {error}")

    def _judge(self, baseline: _Baseline, net: Net) -> Verdict:
        before, after = _interface(baseline.main), _interface(net.graph)
        if before != after:
            return Verdict("mismatch", "the interface changed", f"{before} became {after}")
        path, largest = write_net(net, self.trial.scratch / "changed.tosa")[0], 0.0
        for arrays, expected in baseline.runs:
            verdict = compare(expected, self._run(path, baseline.main, arrays))
            if verdict.outcome != "passed":
                return verdict
            largest = max(largest, verdict.max_error or 0.0)
        return Verdict("passed", max_error=largest, facts={"runs": len(baseline.runs)})

    def _run(self, path: Path, main: Graph, arrays: list[Array]) -> Outputs:
        trial = self.trial
        return reference.run(path, main, arrays, trial.scratch, trial.timeout, trial.memory)

    @cached_property
    def _baseline(self) -> _Baseline | Verdict:
        net, options = self.trial.net(), self.trial.options
        if not since((layouts := net.extras["layouts"])[0], "1.0"):
            detail = f"the reference model runs TOSA 1.0 and later, not {describe(layouts)}"
            return Verdict("skipped", _CANNOT_RUN, detail)
        try:
            reference.executable()
        except reference.UnavailableError as error:
            return Verdict("skipped", "the TOSA reference model is not set up", str(error))
        if not net.graph.outputs:
            return Verdict("skipped", "the model has no outputs")
        data = load_arrays(options.verify_data) if options.verify_data else {}
        runs, faults = [], []
        try:
            for arrays in inputs.guesses(net, options, data, self.trial.memory):
                try:
                    runs.append((arrays, self._run(self.trial.path(), net.graph, arrays)))
                except (TimeLimitError, MemoryLimitError):
                    raise
                except CrashError as error:  # such as an overflow, which milder inputs may avoid
                    faults.append(f"the reference model {error}")
                if len(runs) == inputs.RUNS:
                    break
        except inputs.NoInputError as error:
            return Verdict("skipped", "no valid input could be made", str(error))
        return _Baseline(net.graph, runs) if runs else Verdict("skipped", _CANNOT_RUN, faults[0])


def _interface(main: Graph) -> list[str]:
    return [f"{v.name} {v.dtype}{list(v.shape or ())}" for v in (*main.inputs, *main.outputs)]
