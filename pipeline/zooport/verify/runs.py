"""The functions that run in the runtime's own process. Outputs stay there or on the disk."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zooport.dialects.runtime import Program, RunError, brief
from zooport.verify import compare
from zooport.verify.inputs.recipes import Feed, NoInputError
from zooport_codecs.graph import Array

FED = "/fed"  # ends the name of the input that stands in for a value

_TRIES_FOR_FINITE = 3  # candidates of one set that may run and give NaN or infinity


class NotFiniteError(Exception):
    """The model runs, but its outputs hold nothing except NaN and infinity."""


class Case(NamedTuple):
    """A set of inputs, and the file that holds what the source gave for them."""

    feed: Feed
    path: Path


@dataclass
class Findings:
    """How the outputs of one run compare with the saved ones."""

    largest: float = 0.0  # absolute error
    relative: dict[str, float] = field(default_factory=dict)  # for each value that differs at all
    faults: dict[str, str] = field(default_factory=dict)  # for each that differs too much
    is_blank: bool = True  # no expected value holds anything that a fault would change

    @property
    def worst(self) -> float:
        return max(self.relative.values(), default=0.0)

    @property
    def first_fault(self) -> str:
        return next(iter(self.faults.values()), "")


def save(data: object, path: Path) -> None:
    """Write a file that appears whole or not at all, since this process may be killed."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        pickle.dump(data, file, protocol=5)
    partial.replace(path)


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def check_loads(program: Program, entries: Sequence[str | None]) -> None:
    for entry in entries:
        program.open(entry)


def try_source(
    program: Program, sets: Sequence[Sequence[Feed]], paths: Sequence[Path]
) -> dict[str | None, Exception]:
    """Save the outputs for the first candidate of each set that gives only finite ones.

    Failing that, the best of a few serves. The candidate's index goes beside them, in a .feed
    file. Returns the first refusal of each entry point that refused anything.
    """
    runtime = cache(program.open)
    refusals: dict[str | None, Exception] = {}
    for candidates, path in zip(sets, paths, strict=True):
        best, tries = 0.0, 0
        for index, feed in enumerate(candidates):
            try:
                outputs = runtime(feed.entry).run(feed.make())
            except (RunError, NoInputError) as error:
                refusals.setdefault(feed.entry, error)
                continue
            except (ValueError, TypeError, OverflowError) as error:
                refusals.setdefault(feed.entry, NoInputError(brief(error)))
                continue
            if (share := _finite_share(outputs)) > best:
                best = share
                save(outputs, path)
                save(index, path.with_suffix(".feed"))
            tries += 1
            if best < 1:
                refusals[feed.entry] = NotFiniteError("its outputs hold no finite number")
            if best == 1 or tries == _TRIES_FOR_FINITE:
                break
    return refusals


def record(program: Program, cases: Sequence[Case]) -> dict[str, tuple[str, int]]:
    """Save the outputs, and return the type and rank of those that are always float tensors."""
    runtime = cache(program.open)
    kinds: list[dict[str, tuple[str, int]]] = []
    for case in cases:
        outputs = runtime(case.feed.entry).run(case.feed.make())
        save(outputs, case.path)
        kinds.append(_float_kinds(outputs))
        del outputs
    first, *others = kinds
    return {name: kind for name, kind in first.items() if all(o.get(name) == kind for o in others)}


def _float_kinds(outputs: Mapping[str, Any]) -> dict[str, tuple[str, int]]:
    return {
        name: (value.dtype.name, value.ndim)
        for name, value in outputs.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f"
    }


def judge(
    program: Program,
    cases: Sequence[Case],
    precisions: Mapping[str, str] | None = None,
    *,
    until_fault: bool = False,
    fed: Sequence[str] = (),
    inner: Container[str] = (),
) -> list[Findings]:
    """Run each case, and compare the outputs with the saved ones.

    `precisions` and `inner` go by an output's name, and are explained at `compare.compare`. The
    saved values named in `fed` are given to the program as further inputs.
    """
    runtime, findings = cache(program.open), []
    for case in cases:
        expected = load(case.path)
        inputs = case.feed.make() | {name + FED: expected[name] for name in fed}
        actual = runtime(case.feed.entry).run(inputs)
        findings.append(_compare(expected, actual, precisions or {}, inner))
        del expected, inputs, actual
        if until_fault and findings[-1].faults:
            break
    return findings


def sensitivity(
    program: Program,
    case: Case,
    precisions: Mapping[str, str],
    types: Mapping[str, str],
    strengths: Sequence[int],
) -> tuple[int, Findings]:
    """Return the first of `strengths`, in ulps, at which a shaken source disagrees with itself."""
    runtime, inputs, expected = program.open(), case.feed.make(), load(case.path)
    for ulps in strengths:
        for name, dtype in types.items():
            factor = 1 + ulps * _direction(name) * compare.TOLERANCES[dtype].ulp
            inputs[name + FED] = np.asarray(factor, dtype)
        if (findings := _compare(expected, runtime.run(inputs), precisions)).faults:
            break
    return abs(ulps), findings


def _direction(name: str) -> int:
    """Return 1 or -1, at random but always the same for one name."""
    return 1 if zlib.crc32(name.encode()) & 1 else -1


def named_arrays(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Yield any output as named arrays, of which the first gives a container's structure."""
    if isinstance(value, list):
        yield f"{name} (length)", np.asarray(len(value))
        for index, item in enumerate(value):
            yield from named_arrays(f"{name}[{index}]", item)
    elif isinstance(value, dict):
        keys = sorted(value)
        yield f"{name} (keys)", np.asarray(keys)
        items = np.asarray([value[key] for key in keys])
        yield name, items.astype(np.float32) if items.dtype.kind == "f" else items
    else:
        yield name, np.asarray("absent" if value is None else value)


def is_blank(array: Array) -> bool:
    """Return whether `array` is empty, zero or constant, as when a detector sees nothing."""
    if array.size <= 1:
        return not (array.size and array.item())
    return bool((array == array.flat[0]).all())


def _finite_share(outputs: Mapping[str, Any]) -> float:
    """Return the mean share of finite elements. NaN equals NaN whatever the model computes."""
    arrays = [array for name, value in outputs.items() for _, array in named_arrays(name, value)]
    shares = [np.isfinite(a).mean() if a.dtype.kind in "fc" and a.size else 1.0 for a in arrays]
    return float(np.mean(shares)) if shares else 1.0


def _compare(
    expected: Mapping[str, Any],
    actual: Mapping[str, Any],
    precisions: Mapping[str, str],
    inner: Container[str] = (),
) -> Findings:
    findings = Findings()
    for name in actual:
        if name not in expected:
            continue
        pairs = zip(
            named_arrays(name, expected[name]), named_arrays(name, actual[name]), strict=False
        )
        for (label, want), (_, got) in pairs:
            findings.is_blank = findings.is_blank and is_blank(want)
            verdict = compare.compare(
                [(label, want)], [(label, got)], precisions.get(name), inner=name in inner
            )
            if verdict.outcome != "passed":
                findings.faults.setdefault(name, verdict.detail)
            if verdict.outcome != "passed" or verdict.max_error:
                findings.largest = max(findings.largest, verdict.max_error or 0.0)
                error = compare.relative_error(want, got)
                findings.relative[name] = max(error, findings.relative.get(name, 0.0))
    return findings
