"""Running a TFLite model before and after a change, through every signature."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from zooport.isolation import CrashError, isolated
from zooport.verify import Verdict, Verifier
from zooport.verify.compare import compare
from zooport.verify.data import given_inputs
from zooport.verify.random_inputs import NoInputError
from zooport.verify.reasons import Reason
from zooport.verify.tflite import inputs, runtime
from zooport.verify.tflite.inputs import Entry
from zooport.verify.tflite.runtime import Call, Result
from zooport.verify.verdicts import LIMITS, over_limit, overall
from zooport_codecs.formats import write_net
from zooport_codecs.graph import Array, Net, Value, dtypes

_REFUSALS = (CrashError, RuntimeError, ValueError)


@dataclass(frozen=True)
class _Baseline:
    kernels: str
    entries: list[Entry]  # one for each call
    calls: list[Call]
    results: list[Result]
    gap: str  # why some entry could not be called at all


class TfliteVerifier(Verifier):
    def check(self, net: Net) -> Verdict:
        baseline = self._baseline
        if isinstance(baseline, Verdict):
            return baseline
        path = write_net(net, self.context.scratch / "changed.tflite")[0]
        try:
            verdict = _judge(baseline, self._run(path, baseline.kernels, baseline.calls))
            if verdict.outcome == "mismatch" and not self._is_repeatable:
                return Verdict("skipped", Reason.RANDOM_SOURCE)
        except LIMITS as error:
            return over_limit(error)
        except _REFUSALS as error:
            return Verdict("mismatch", Reason.RESULT_DOES_NOT_RUN, _explain(error))
        if verdict.outcome == "passed" and baseline.gap:
            return Verdict("skipped", Reason.SOURCE_DOES_NOT_RUN, baseline.gap)
        return replace(verdict, facts={"kernels": baseline.kernels, "runs": len(baseline.calls)})

    def _run(self, path: Path, kernels: str, calls: list[Call]) -> list[Result]:
        timeout, memory = self.context.timeout, self.context.memory
        return isolated(runtime.run, str(path), kernels, calls, timeout=timeout, memory=memory)

    @cached_property
    def _is_repeatable(self) -> bool:
        baseline = self._baseline
        assert isinstance(baseline, _Baseline)
        again = self._run(self.context.path(), baseline.kernels, baseline.calls)
        return _judge(baseline, again).outcome == "passed"

    @cached_property
    def _baseline(self) -> _Baseline | Verdict:
        entries, faults = inputs.entries(self.context.net()), []
        names = {n for entry in entries for name, value in entry.inputs for n in (name, value.name)}
        if isinstance(data := given_inputs(self.context.options, names), Verdict):
            return data
        for kernels in runtime.KERNELS:
            try:
                baseline = self._explore(entries, data, kernels)
            except NoInputError as error:
                return error.verdict
            except LIMITS as error:
                return over_limit(error)
            except _REFUSALS as error:
                faults.append(_explain(error))
            else:
                if baseline.calls:
                    return baseline
                faults.append(baseline.gap)
        return Verdict("skipped", Reason.SOURCE_DOES_NOT_RUN, faults[0])

    def _explore(self, entries: list[Entry], data: dict[str, Array], kernels: str) -> _Baseline:
        """Run the source, moving each call that fails on to its next guess until none does."""
        options = self.context.options
        slots = [(entry, turn) for turn in range(len(inputs.GUESSES)) for entry in entries]
        guesses = [inputs.calls(entry, turn, options, data) for entry, turn in slots]
        calls = {index: next(guess) for index, guess in enumerate(guesses)}
        faults: dict[str | None, str] = {}
        results: list[Result] = []
        while calls:
            results = self._run(self.context.path(), kernels, list(calls.values()))
            failed = {
                i: f for i, result in zip(calls, results, strict=True) if (f := _fault(result))
            }
            if not failed:
                break
            for index, fault in failed.items():
                faults.setdefault(calls[index].signature, fault)
                if (call := next(guesses[index], None)) is None:
                    del calls[index]
                else:
                    calls[index] = call
        called = {call.signature for call in calls.values()}
        gaps = [_about(key, fault) for key, fault in faults.items() if key not in called]
        chosen = [slots[index][0] for index in calls]
        return _Baseline(kernels, chosen, list(calls.values()), results, "; ".join(gaps[:3]))


def _fault(result: Result) -> str:
    """Why a result of the source could show nothing."""
    for name, array in result.outputs:
        if array.dtype.kind == "f" and array.size and np.isnan(array).all():
            return f"{name!r} is all NaN"
    return result.error


def _judge(baseline: _Baseline, results: list[Result]) -> Verdict:
    runs = zip(baseline.entries, baseline.results, results, strict=True)
    verdicts = ((entry, _compare(entry, want, got)) for entry, want, got in runs)
    return overall(replace(v, detail=_about(entry.signature, v.detail)) for entry, v in verdicts)


def _compare(entry: Entry, want: Result, got: Result) -> Verdict:
    if got.error:
        return Verdict("mismatch", Reason.RESULT_DOES_NOT_RUN, got.error)
    for before, after in zip(want.interface, got.interface, strict=False):
        if before != after:
            return Verdict("mismatch", Reason.INTERFACE_CHANGED, f"{before} became {after}")
    verdict = compare(want.outputs, got.outputs)
    exact = {name for name, value in entry.outputs if _is_dequantised(value)}
    for (name, old), (_, new) in zip(want.outputs, got.outputs, strict=False):
        if verdict.outcome == "passed" and name in exact and not np.array_equal(old, new):
            detail = f"{name!r} is quantised, and must be identical"
            return Verdict("mismatch", Reason.OUTPUTS_DIFFER, detail, verdict.max_error)
    return verdict


def _is_dequantised(value: Value) -> bool:
    node = value.producer
    source = node.input(0) if node is not None and node.op == "DEQUANTIZE" else None
    return source is not None and not dtypes.is_float(source.dtype)


def _about(signature: str | None, text: str) -> str:
    return text if signature is None else f"signature {signature!r}: {text}"


def _explain(error: Exception) -> str:
    return f"the process {error}" if isinstance(error, CrashError) else runtime.brief(error)
