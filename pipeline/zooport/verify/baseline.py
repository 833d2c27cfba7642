"""Running the source of a check, to find inputs that it accepts and record its outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, zip_longest

from zooport.dialects.runtime import LoadError, Program, RunError
from zooport.isolation import CrashError
from zooport.verify import Verdict, runs
from zooport.verify.data import SamplesError, batchings, load_arrays
from zooport.verify.harness import Entry, Harness, SkipError, StoppedError, describe
from zooport.verify.inputs.guesses import Inputs, by_port
from zooport.verify.inputs.recipes import Feed, NoInputError
from zooport.verify.reasons import TRANSIENT, Reason
from zooport.verify.runs import Case, NotFiniteError
from zooport_codecs.graph import Array

Sets = list[list[Feed]]  # for each call, the candidates to try in turn

_numbers = count()  # for the names of files


@dataclass(frozen=True)
class Baseline:
    """What the source gave, with one set of its runtime's kernels."""

    kernels: str
    program: Program
    cases: list[Case] = field(default_factory=list)
    skip: Verdict | None = None  # why some entry point, or every one, has no case


def run_source(
    harness: Harness, entries: Sequence[Entry], programs: Mapping[str, Program]
) -> Baseline:
    """Run the source with the first of `programs` that accepts any inputs."""
    attempts: list[Baseline] = []
    for kernels, program in programs.items():
        empty = Baseline(kernels, program)
        try:
            for sets in _plans(harness, entries):
                attempt = _attempt(harness, entries, empty, sets)
                was_stopped = attempt.skip is not None and attempt.skip.reason in TRANSIENT
                if len(attempt.cases) == len(sets) or was_stopped:
                    return attempt
                attempts.append(attempt)
        except SkipError as error:
            return replace(empty, skip=error.verdict)
        if any(attempt.cases for attempt in attempts):
            return max(attempts, key=lambda attempt: len(attempt.cases))
    return attempts[0]


def _plans(harness: Harness, entries: Sequence[Entry]) -> Iterator[Sets]:
    """Yield the calls to make: once with made-up inputs, or for each way to batch the user's."""
    options = harness.context.options
    if not any(entry.outputs for entry in entries):
        raise SkipError(Reason.NO_OUTPUTS)
    arrays = load_arrays(options.verify_data) if options.verify_data else {}
    if options.verify_data and not any(by_port(entry.inputs, arrays) for entry in entries):
        raise SkipError(Reason.DATA_DOES_NOT_FIT, f"it holds {sorted(arrays)}")
    try:
        ways = [list(_entry_plans(harness, entry, arrays)) for entry in entries]
    except NoInputError as error:
        raise SkipError(Reason.NO_INPUT, str(error)) from None
    except SamplesError as error:
        raise SkipError(Reason.DATA_HAS_OTHER_SHAPE, str(error)) from None
    for index in range(max(map(len, ways))):
        chosen = [plans[min(index, len(plans) - 1)] for plans in ways]
        # Entry points take turns, so that each sees the state that the others leave.
        yield [candidates for turn in zip_longest(*chosen) for candidates in turn if candidates]


def _entry_plans(harness: Harness, entry: Entry, arrays: Mapping[str, Array]) -> Iterator[Sets]:
    options = harness.context.options
    ports = harness.fixed_inputs(entry)
    values = zip(ports, entry.input_values, strict=True)
    evidence = {port.name: harness.evidence(value) for port, value in values}
    for batches in batchings(arrays, ports, options):
        yield [
            [replace(feed, entry=entry.name) for feed in candidates]
            for batch in batches
            for candidates in Inputs(ports, evidence, options, batch).candidates()
        ]


def _attempt(harness: Harness, entries: Sequence[Entry], empty: Baseline, sets: Sets) -> Baseline:
    """Run the source on `sets`, and return `empty` with the cases that it accepted."""
    paths = [harness.context.scratch / f"outputs-{next(_numbers)}.pickle" for _ in sets]
    refusals: Mapping[str | None, Exception] = {}
    failure: Exception = RunError("it was not called")
    try:
        refusals = harness.call(runs.try_source, empty.program, sets, paths, on_source=True)
    except (LoadError, CrashError, StoppedError) as error:  # the sets done by then still count
        failure = error
    cases = [
        Case(candidates[runs.load(choice)], path)
        for candidates, path in zip(sets, paths, strict=True)
        if (choice := path.with_suffix(".feed")).exists()
    ]
    if cases and refusals and harness.has_state:  # refused runs may have changed the state
        try:
            harness.call(runs.record, empty.program, cases, on_source=True)
        except (RunError, CrashError) as error:
            cases, refusals, failure = [], {}, error
    called = {case.feed.entry for case in cases}
    for entry in entries:
        if entry.name not in called:
            skip = _skip(harness, refusals.get(entry.name, failure))
            return replace(empty, cases=cases, skip=replace(skip, detail=entry.about(skip.detail)))
    return replace(empty, cases=cases)


def _skip(harness: Harness, error: Exception) -> Verdict:
    if isinstance(error, StoppedError):
        return error.verdict
    reasons = dict(harness.skip_reasons)
    reasons |= {NoInputError: Reason.NO_INPUT, NotFiniteError: Reason.SOURCE_GIVES_NAN}
    return Verdict("skipped", reasons[type(error)], describe(error))
