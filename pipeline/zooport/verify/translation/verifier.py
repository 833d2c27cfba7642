"""Deciding whether a translation computes what its source does.

The outputs of a float net settle it if they agree and are not saturated. Any other net is judged
layer by layer: the translation computes each value from the source's own tensors, so no error can
grow or hide, and a mismatch names its operator.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from zooport.dialects.runtime import LoadError, Program
from zooport.rewrite.journal import Correspondence
from zooport.verify import Verdict, VerifyContext, compare
from zooport.verify.baseline import run_source
from zooport.verify.harness import (
    FAILURES,
    Entry,
    Harness,
    SkipError,
    StoppedError,
    describe,
    harness_for,
)
from zooport.verify.inputs.guesses import fed_type
from zooport.verify.reasons import Reason
from zooport.verify.rounding import USUAL, Allowance
from zooport.verify.runs import Case, record
from zooport.verify.translation import interface, layers, runs
from zooport.verify.translation.layers import Pair
from zooport.verify.translation.probes import Probe, graph_of, probe
from zooport.verify.translation.runs import Form, Layer, Report, Wiring
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.graph import Net, Value
from zooport_codecs.graph.clone import clone

_STATEFUL_CALLS = 4
_OPTIMISED = Allowance(relative=0.01)  # no source shows how far an optimiser may move an output


def compare_across(source: VerifyContext, net: Net, correspondence: Correspondence) -> Verdict:
    """Run the source in its runtime and its translation `net` in another, and compare."""
    # Sizes are fixed by another stage. Here they only choose among those that are still free.
    options = source.options
    options = replace(options, dim={}, verify_dims=options.verify_dims | options.dim)
    context = replace(source, options=options, scratch=source.scratch / "across")
    context.scratch.mkdir(parents=True)
    try:
        return _Comparison(context, net, correspondence).verdict()
    except SkipError as error:
        return error.verdict
    except FAILURES as error:  # the source's own failures have become skips by now
        is_refused = isinstance(error, LoadError)
        reason = Reason.RESULT_DOES_NOT_LOAD if is_refused else Reason.RESULT_DOES_NOT_RUN
        return Verdict("mismatch", reason, describe(error))
    finally:
        shutil.rmtree(context.scratch)


class _Side:
    """The source or the translation, with the entry point that is compared."""

    def __init__(self, harness: Harness, net: Net, path: Path, name: str | None) -> None:
        self.harness = harness
        self.net = net
        self._folder = Path(tempfile.mkdtemp(dir=harness.context.scratch))
        entries = harness.entries(net, path)
        self.entry = next((entry for entry in entries if entry.name == name), entries[0])

    def probe(
        self, watched: Sequence[Value], fed: Mapping[Value, tuple[str, int]] | None = None
    ) -> Probe:
        """Stage a copy with further ports. It lasts until the next is staged."""
        return probe(self.harness, self.net, self.entry, self._folder, watched, fed)


class _Comparison:
    """Compares one translation with its source."""

    def __init__(self, context: VerifyContext, net: Net, correspondence: Correspondence) -> None:
        self._context = context
        self._correspondence = correspondence
        original = context.net()
        ours, theirs = harness_for(original, context), harness_for(net, context)
        try:
            self._source = _Side(ours, original, context.path(), correspondence.signature)
        except FAILURES as error:
            raise SkipError(ours.skip_reasons[type(error)], describe(error)) from None
        path, programs = theirs.stage(clone(net), context.scratch / "result")
        self._program = programs["default"]
        self._result = _Side(theirs, net, path, None)
        # The ports that correspond by position.
        frozen = interface.frozen_defaults(self._source.entry, self._result.entry)
        self._before: Entry = interface.without(self._source.entry, frozen)
        self._after: Entry = interface.without(
            self._result.entry,
            [taken for taken, _ in correspondence.state],
            [given for _, given in correspondence.state],
        )

    def verdict(self) -> Verdict:
        ours, theirs = self._source.harness, self._result.harness
        state_fault = interface.state_fault(self._result.entry, self._correspondence.state)
        if change := state_fault or interface.change(self._before, self._after):
            return Verdict("mismatch", Reason.INTERFACE_CHANGED, change)
        baseline = run_source(ours, [self._before], ours.source_programs(self._source.net))
        if baseline.skip is not None:
            return self._check_loading() or baseline.skip
        cases = self._with_further_calls(baseline.program, baseline.cases)

        ends = self._output_layers({}, self._names(self._before), self._names(self._after))
        report = theirs.call(runs.judge, self._program, self._wiring, cases, ends, compare.ACROSS)
        is_quantised = layers.is_quantised(ours, graph_of(self._before))
        # Outputs that agree and are not saturated would show a fault of the optimiser.
        conclusive = []
        if not is_quantised and not report.fault:
            conclusive = [end for end in ends if end.source in report.unsaturated]
        if mismatch := self._check_optimised(cases, conclusive):
            return mismatch

        by_outputs = _verdict(report, {"compared": "outputs", "runs": len(cases)})
        if len(conclusive) == len(ends):
            return by_outputs
        try:
            return self._layer_by_layer(cases)
        except StoppedError as error:
            if is_quantised or not report.fault:
                raise
            message = f"{report.fault}; a closer look failed: {error.verdict.detail}"
            raise ZooportError(message, kind=ErrorKind.UNVERIFIED) from None
        except (SkipError, *FAILURES) as error:  # one side does not run when it is taken apart
            why = error.verdict.detail if isinstance(error, SkipError) else describe(error)
            if report.fault:
                return replace(by_outputs, detail=f"{report.fault}; a closer look failed: {why}")
            if not report.unsaturated:
                return Verdict("skipped", Reason.BLANK_OUTPUTS, why)
            return by_outputs

    def _check_loading(self) -> Verdict | None:
        """Return a mismatch if the result does not load, with or without optimisations."""
        harness, entries = self._result.harness, [self._after.name]
        if error := harness.load_error(self._program, entries):
            return Verdict("mismatch", Reason.RESULT_DOES_NOT_LOAD, error)
        optimised = harness.optimised(self._program)
        if optimised and (error := harness.load_error(optimised, entries)):
            return Verdict("mismatch", Reason.OPTIMISED_RESULT_DOES_NOT_LOAD, error)
        return None

    def _check_optimised(self, cases: Sequence[Case], ends: Sequence[Layer]) -> Verdict | None:
        """Return a mismatch if the result fails with optimisations on, or moves one of `ends`."""
        harness = self._result.harness
        if (program := harness.optimised(self._program)) is None:
            return None
        ends = [replace(end, allowance=_OPTIMISED) for end in ends]
        try:
            report = harness.call(runs.judge, program, self._wiring, cases, ends, compare.ACROSS)
        except LoadError as error:
            return Verdict("mismatch", Reason.OPTIMISED_RESULT_DOES_NOT_LOAD, str(error))
        if report.fault:
            return Verdict("mismatch", Reason.OPTIMISED_RESULT_DIFFERS, report.fault)
        return None

    @staticmethod
    def _names(entry: Entry) -> dict[Value, str]:
        return {v: port.name for v, port in zip(entry.output_values, entry.outputs, strict=True)}

    @cached_property
    def _wiring(self) -> Wiring:
        inputs, defaults = {}, {}
        before = self._before
        for was, value, now in zip(
            before.inputs, before.input_values, self._after.inputs, strict=True
        ):
            inputs[now.name] = was.name, fed_type(now)
            if value.const is not None:
                defaults[was.name] = value.const.numpy()
        return Wiring(self._after.name, inputs, defaults, self._correspondence.state)

    def _with_further_calls(self, program: Program, cases: list[Case]) -> list[Case]:
        """Return `cases`, or for a net with state several calls in a row with the same sizes."""
        if not self._correspondence.state:
            return cases
        feeds = [case.feed for case in cases if case.feed.sizes == cases[0].feed.sizes]
        while len(feeds) < _STATEFUL_CALLS:
            feeds.append(replace(feeds[0], seed=len(feeds) + 1))
        folder = self._context.scratch
        calls = [Case(feed, folder / f"call-{index}.pickle") for index, feed in enumerate(feeds)]
        self._record(program, calls)
        return calls

    def _record(self, program: Program, cases: Sequence[Case]) -> None:
        harness = self._source.harness
        try:
            harness.call(record, program, cases, on_source=True)
        except FAILURES as error:
            raise SkipError(harness.skip_reasons[type(error)], describe(error)) from None

    def _layer_by_layer(self, cases: Sequence[Case]) -> Verdict:
        """Judge every layer. One set of the source's kernels that agrees is enough."""
        source, result = self._source, self._result
        pairs = layers.inner_pairs(
            source.harness,
            graph_of(source.entry),
            result.harness,
            graph_of(result.entry),
            self._correspondence,
        )
        watched = source.probe([pair.source for pair in pairs])
        verdicts, skips = [], []
        for kernels in source.harness.layer_kernels:
            try:
                self._record(watched.programs[kernels], cases)
            except StoppedError:
                raise
            except SkipError as error:
                skips.append(error)
                continue
            verdicts.append(self._judge_layers(pairs, watched, cases))
            if verdicts[-1].outcome == "passed":
                return verdicts[-1]
        if not verdicts:
            raise skips[0]
        return verdicts[0]

    def _judge_layers(self, pairs: list[Pair], watched: Probe, cases: Sequence[Case]) -> Verdict:
        ours, theirs = self._source.harness, self._result.harness
        # Only a run tells the types and shapes of inner values in every format.
        source_forms = theirs.call(runs.saved_forms, cases)
        exposed = self._result.probe([pair.result for pair in pairs])
        result_forms = theirs.call(runs.result_forms, self._plain(exposed), self._wiring, cases)
        forms: dict[Pair, Form] = {}
        for pair in pairs:
            have = source_forms.get(watched.outputs[pair.source])
            want = result_forms.get(exposed.outputs[pair.result])
            if have and want and self._can_feed(pair, have, want):
                forms[pair] = want

        fed = {pair.result: (form.dtype.name, len(form.shapes[0])) for pair, form in forms.items()}
        cut = self._result.probe(list(fed), fed)
        sources = {pair.source for pair in forms}
        allowances = layers.allowances(ours, graph_of(self._before), sources)
        inner = [
            replace(
                self._layer(pair, allowances, watched.outputs, cut.outputs),
                axes=pair.axes,
                form=form,
                fed_as=cut.inputs[pair.result],
            )
            for pair, form in forms.items()
        ]
        ends = self._output_layers(allowances, watched.outputs, cut.outputs)
        is_narrow = any(form.dtype.name == "float16" for form in source_forms.values())
        tolerance = compare.TOLERANCES["float16"] if is_narrow else compare.ACROSS
        program, wiring = self._plain(cut), self._wiring
        report = theirs.call(runs.judge, program, wiring, cases, [*inner, *ends], tolerance)
        facts: dict[str, Any] = {"compared": "outputs", "runs": len(cases)}
        if inner:
            facts |= {"compared": "every layer, then the outputs", "values": len(inner)}
        if any(layer.source_grid is not None for layer in (*inner, *ends)):
            facts["max_steps"] = round(report.steps, 1)
        return _verdict(report, facts)

    def _plain(self, probed: Probe) -> Program:
        """Return the result's program with the kernels that follow the specification best."""
        return probed.programs[self._result.harness.layer_kernels[0]]

    def _can_feed(self, pair: Pair, have: Form, want: Form) -> bool:
        """Return whether the source's arrays can be brought into the result's type and shape."""
        for ours, theirs in zip(have.shapes, want.shapes, strict=False):
            axes = pair.axes or range(len(ours))
            if len(axes) != len(ours):
                return False
            if [ours[axis] for axis in axes if ours[axis] != 1] != [n for n in theirs if n != 1]:
                return False
        if self._source.harness.grid(pair.source) is None:
            return have.dtype.kind == want.dtype.kind == "f"
        has_grid = self._result.harness.grid(pair.result) is not None
        return have.dtype == want.dtype or want.dtype.kind == "f" or has_grid

    def _output_layers(
        self,
        allowances: Mapping[Value, Allowance],
        ours: Mapping[Value, str],
        theirs: Mapping[Value, str],
    ) -> list[Layer]:
        ends = zip(self._before.output_values, self._after.output_values, strict=True)
        return [
            replace(self._layer(Pair(*pair), allowances, ours, theirs), label=repr(port.name))
            for port, pair in zip(self._before.outputs, ends, strict=True)
        ]

    def _layer(
        self,
        pair: Pair,
        allowances: Mapping[Value, Allowance],
        ours: Mapping[Value, str],
        theirs: Mapping[Value, str],
    ) -> Layer:
        node = pair.source.producer
        return Layer(
            f"the output of {node.label}" if node else repr(pair.source.name),
            ours[pair.source],
            theirs[pair.result],
            allowances.get(pair.source, USUAL),
            self._source.harness.grid(pair.source),
            self._result.harness.grid(pair.result),
        )


def _verdict(report: Report, facts: dict[str, Any]) -> Verdict:
    if not report.fault:
        return Verdict("passed", max_error=report.largest, facts=facts)
    reason = Reason.INNER_VALUE_DIFFERS if report.is_inner else Reason.OUTPUTS_DIFFER
    return Verdict("mismatch", reason, report.fault, report.largest)
