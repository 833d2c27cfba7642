"""The verifier of any format that has a runtime: run the source, run the result, and compare."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

from zooport.dialects.runtime import LoadError, Port, Program
from zooport.verify import Verdict, Verifier, VerifyContext, rows, runs
from zooport.verify.baseline import Baseline, run_source
from zooport.verify.harness import FAILURES, Entry, Harness, SkipError, StoppedError, describe
from zooport.verify.reasons import Reason
from zooport_codecs.graph import Net, inline_composites
from zooport_codecs.graph.clone import clone

# Given the result and its program, returns the verdict. It may raise any of FAILURES.
Judge: TypeAlias = Callable[[Net, Program], Verdict]


class RuntimeVerifier(Verifier):
    """Compares a result with its source in one runtime. A subclass names its format's harness."""

    harness_type: ClassVar[type[Harness]]
    load_failure: ClassVar[Reason] = Reason.RESULT_DOES_NOT_RUN

    def __init__(self, context: VerifyContext) -> None:
        super().__init__(context)
        self.harness = self.harness_type(context)
        self.work = context.scratch / "check"  # for the files that one check needs

    def check(self, net: Net) -> Verdict:
        return self.verify(net, self.judge)

    def verify(self, net: Net, judge: Judge) -> Verdict:
        """Return what `judge` says of `net`, if its interface is right and the source runs."""
        inline_composites(net)
        self.work.mkdir(exist_ok=True)
        try:
            return self._verify(net, judge)
        except SkipError as error:
            return error.verdict
        finally:
            shutil.rmtree(self.work)

    def _verify(self, net: Net, judge: Judge) -> Verdict:
        before = self.entries
        try:
            path, programs = self.harness.stage(clone(net), self.work)
            if change := self.interface_change(before, self.harness.entries(net, path)):
                return Verdict("mismatch", Reason.INTERFACE_CHANGED, change)
            baseline = self.baseline
            program = programs[baseline.kernels]
            if baseline.cases:
                verdict = judge(net, program)
                if verdict.outcome != "passed" or baseline.skip is None:
                    return replace(verdict, facts=self.facts() | verdict.facts)
            else:
                with suppress(StoppedError):  # the baseline's reason for the skip says more
                    if mismatch := self.check_loading(program):
                        return mismatch
        except FAILURES as error:
            reason = self.load_failure if type(error) is LoadError else Reason.RESULT_DOES_NOT_RUN
            return Verdict("mismatch", reason, describe(error))
        assert baseline.skip is not None
        return baseline.skip

    @cached_property
    def source(self) -> Net:
        net = self.context.net()
        inline_composites(net)
        return net

    @cached_property
    def entries(self) -> list[Entry]:
        """The source's entry points."""
        self.harness.require_runtime(self.source)
        try:
            return self.harness.entries(self.source, self.context.path())
        except FAILURES as error:
            raise SkipError(self.harness.skip_reasons[type(error)], describe(error)) from None

    @cached_property
    def baseline(self) -> Baseline:
        """What the source gives. It runs once, however many results are checked."""
        return run_source(self.harness, self.entries, self.harness.source_programs(self.source))

    def judge(self, net: Net, program: Program) -> Verdict:
        """Run the result on the baseline's inputs, and compare its outputs with the source's."""
        cases = self.baseline.cases
        findings = self._compare_until_fault(program)
        largest = max(found.largest for found in findings)
        fault = self._first_fault(cases, findings) or self._row_fault
        if not fault:
            return Verdict("passed", max_error=largest)
        if not self._source_is_repeatable:
            return Verdict("skipped", Reason.RANDOM_SOURCE)
        return Verdict("mismatch", Reason.OUTPUTS_DIFFER, fault, largest)

    def _compare_until_fault(self, program: Program) -> list[runs.Findings]:
        return self.harness.call(runs.judge, program, self.baseline.cases, until_fault=True)

    def _first_fault(self, cases: Sequence[runs.Case], findings: Sequence[runs.Findings]) -> str:
        entries = {entry.name: entry for entry in self.entries}
        for case, found in zip(cases, findings, strict=False):
            entry = entries[case.feed.entry]
            if fault := self.fault(entry, found):
                return entry.about(fault)
        return ""

    @cached_property
    def _row_fault(self) -> str:
        """How the source differs from itself at another fixed batch size, if it does."""
        changes = {}
        for entry in self.entries:
            outputs = zip(entry.outputs, entry.output_values, strict=False)
            pooled = {port.name for port, value in outputs if self.harness.pools_rows(value)}
            if change := rows.Rebatching.of(entry.inputs, self.harness.fixed_inputs(entry), pooled):
                changes[entry.name] = change
        if not changes:
            return ""
        baseline = self.baseline
        return self.harness.call(rows.first_fault, baseline.program, baseline.cases, changes)

    def fault(self, entry: Entry, found: runs.Findings) -> str:
        """Return what is wrong with the outputs of one call, if anything is."""
        return found.first_fault

    def facts(self) -> dict[str, Any]:
        """Return what the header says of how the check was made."""
        return {"runs": len(self.baseline.cases)}

    def check_loading(self, program: Program) -> Verdict | None:
        """Return a mismatch if the source loads and the result, which cannot be run, does not."""
        names = [entry.name for entry in self.entries]
        error = self.harness.load_error(program, names)
        if error and not self.harness.load_error(self.baseline.program, names):
            return Verdict("mismatch", self.load_failure, error)
        return None

    @cached_property
    def _source_is_repeatable(self) -> bool:
        try:
            findings = self._compare_until_fault(self.baseline.program)
        except FAILURES:
            return False
        return not findings[-1].faults

    def interface_change(self, before: Sequence[Entry], after: Sequence[Entry]) -> str:
        """Return how code that calls the source would fail on the result, if it would."""
        results: Mapping[str | None, Entry] = {entry.name: entry for entry in after}
        for old in before:
            if (new := results.get(old.name)) is None:
                return old.about("the entry point is gone")
            if change := self._entry_change(old, new):
                return old.about(change)
        return ""

    def _entry_change(self, old: Entry, new: Entry) -> str:
        fixed = {port.name: port for port in self.harness.fixed_inputs(old)}
        sides = (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs))
        for side, olds, news in sides:
            if len(olds) != len(news):
                return f"{len(olds)} {side}s became {len(news)}"
            for was, now in zip(olds, news, strict=True):
                if not self.is_still_named(was, now):
                    return f"the {side} named {_names(was)} is now named {_names(now)}"
                # An output's declared shape may change, since the comparison checks its real one.
                same = (was.dtype, was.quantisation) == (now.dtype, now.quantisation)
                if side == "input":
                    accepted = (_show(was), _show(fixed[was.name]))
                    same = same and _show(now) in accepted
                if not same:
                    return f"the {side} {was.name!r} was {_show(was)} and is {_show(now)}"
        return ""

    def is_still_named(self, was: Port, now: Port) -> bool:
        """Return whether callers find the result's port by the names of the source's."""
        return was.names == now.names


def _names(port: Port) -> list[str]:
    return list(dict.fromkeys(port.names))


def _show(port: Port) -> str:
    sizes = ["?" if size is None else str(size) for size in port.shape or ()]
    for axis, (least, most) in enumerate(port.bounds):
        if least != most:
            sizes[axis] = f"{least}..{most or ''}"
    text = f"{port.dtype}[{'...' if port.shape is None else ', '.join(sizes)}]"
    if port.layout:
        text += f" in the layout {','.join(port.layout)}"
    if port.quantisation:
        scales, zero_points = port.quantisation
        text += f" with scale {list(scales)} and zero point {list(zero_points)}"
    return text
