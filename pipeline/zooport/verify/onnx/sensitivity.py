"""Judging models whose outputs magnify rounding errors (chaotic ones), or hide faults (blank ones).

Both are compared in pieces, as `subgraphs` cuts them. To shake a value is to perturb it by a few
units in the last place (ulps), which shows how sensitive the source is to rounding.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from zooport.dialects.onnx.ports import open_inputs
from zooport.verify import Verdict, runs
from zooport.verify.harness import FAILURES, StoppedError, describe
from zooport.verify.onnx import subgraphs
from zooport.verify.onnx.source import Source
from zooport.verify.reasons import Reason
from zooport.verify.runs import Case, Findings
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.graph import Net

# The perturbations, in ulps. A long sum in another order is off by about as much as the last.
_STRENGTHS = (1, -4, 16)
_SHAKEN_TYPES = ("float16", "float32", "float64")


def excuse_if_chaotic(
    source: Source, net: Net, cases: list[Case], failed: Case, mismatch: Verdict
) -> Verdict:
    """Return `mismatch`, unless each piece of `net` is right and the source is chaotic."""
    try:
        return _judge_pieces(source, net, cases, failed, mismatch)
    except StoppedError as error:
        # To blame a rule would be a guess, and so would publishing the result as unchecked.
        message = f"{mismatch.explanation}; a closer look failed: {error.verdict.detail}"
        raise ZooportError(message, kind=ErrorKind.UNVERIFIED) from None


def _judge_pieces(
    source: Source, net: Net, cases: list[Case], failed: Case, mismatch: Verdict
) -> Verdict:
    names = subgraphs.rewritten(source.net, net)
    if not names:
        return mismatch
    try:
        types, findings = _run_pieces(source, net, cases, names)
    except StoppedError as error:
        inputs = float_inputs(source.net)
        if not inputs:
            raise
        sensitivity = shake(source, failed, inputs)
        return replace(error.verdict, facts=sensitivity) if sensitivity else mismatch
    except FAILURES as error:
        if sensitivity := shake(source, failed, float_inputs(source.net)):
            return Verdict("skipped", Reason.CHAOTIC_SOURCE, describe(error), facts=sensitivity)
        return mismatch

    if faults := findings[-1].faults:
        first = next((name for name in names if name in faults), None)
        if first and (sensitivity := _chaos_in_loop(source, first, failed)):
            return Verdict("skipped", Reason.CHAOTIC_SOURCE, faults[first], facts=sensitivity)
        if first is None or any(value.name == first for value in source.net.graph.outputs):
            return mismatch
        return replace(mismatch, detail=f"{mismatch.detail}; earlier, {faults[first]}")

    differing = {name for found in findings for name in found.relative}
    inexact = {name: dtype for name, dtype in types.items() if name in differing}
    jump = subgraphs.discontinuity_after(source.net, inexact)
    # Whether a discontinuity is crossed is a matter of luck, so shaking may well not show it.
    sensitivity = shake(source, failed, inexact, _STRENGTHS[:1] if jump else _STRENGTHS)
    if not sensitivity and jump is None:
        return mismatch
    return _passed_in_pieces(types, findings, sensitivity or {"jumps_at": jump and jump.label})


def compare_inner_values(source: Source, net: Net, cases: list[Case]) -> Verdict | None:
    """Judge the pieces, if there are any, since blank outputs that agree prove little."""
    if not (names := subgraphs.rewritten(source.net, net)):
        return None
    try:
        types, findings = _run_pieces(source, net, cases, names)
    except FAILURES as error:
        return Verdict("skipped", Reason.BLANK_OUTPUTS, describe(error))
    if (last := findings[-1]).faults:
        return Verdict("mismatch", Reason.INNER_VALUE_DIFFERS, last.first_fault, last.largest)
    return _passed_in_pieces(types, findings, {"blank_outputs": True})


def _passed_in_pieces(
    types: Mapping[str, str], findings: list[Findings], why: Mapping[str, Any]
) -> Verdict:
    facts = {"compared": "every rewritten value, then the outputs", "values": len(types), **why}
    return Verdict("passed", max_error=max(found.largest for found in findings), facts=facts)


def _run_pieces(
    source: Source, net: Net, cases: list[Case], names: list[str]
) -> tuple[dict[str, str], list[Findings]]:
    """Return the types of the values that were cut, and what was found up to the first fault."""
    cases = [case._replace(path=source.work / case.path.name) for case in cases]
    recorded = source.run(runs.record, subgraphs.expose(source.copy(), names), cases)
    kinds = {name: recorded[name] for name in names if name in recorded}
    inner = kinds.keys() - {value.name for value in net.graph.outputs}
    net = subgraphs.cut(net, kinds)
    findings = source.run(
        runs.judge, net, cases, source.precisions, until_fault=True, fed=list(kinds), inner=inner
    )
    return {name: dtype for name, (dtype, _) in kinds.items()}, findings


def _chaos_in_loop(source: Source, name: str, case: Case) -> dict[str, Any]:
    """Return the facts of `shake` if a chaotic loop makes the value. A loop cannot be cut."""
    loop = next(value.producer for value in source.net.graph.values() if value.name == name)
    if loop is None or loop.op not in ("Loop", "Scan"):
        return {}
    case = case._replace(path=source.work / "loop.pickle")
    watched = [name, *(value.name for value in loop.reads() if value.producer)]
    try:
        kinds = source.run(runs.record, subgraphs.expose(source.copy(), watched), [case])
    except FAILURES:
        return {}
    known = float_inputs(source.net) | {other: dtype for other, (dtype, _) in kinds.items()}
    operands = {value.name: known[value.name] for value in loop.reads() if value.name in known}
    return shake(source, case, operands, watched=name)


def float_inputs(net: Net) -> dict[str, str]:
    """Return the type, by name, of each input that can be shaken."""
    values = (value for value in open_inputs(net) if value.const is None)
    return {value.name: str(value.dtype) for value in values if value.dtype in _SHAKEN_TYPES}


def shake(
    source: Source,
    case: Case,
    types: Mapping[str, str],
    strengths: Sequence[int] = _STRENGTHS,
    watched: str | None = None,
    beyond: float = 0.0,
) -> dict[str, Any]:
    """Return facts on how far the source moves when the values in `types` are off by a few ulps.

    The result is empty unless the outputs, or the `watched` value, leave their tolerance and have
    a relative error of at least `beyond`.
    """
    if not types:
        return {}
    net = subgraphs.expose(source.copy(), [watched], alone=True) if watched else source.copy()
    try:
        ulps, moved = source.run(
            runs.sensitivity,
            subgraphs.shake(net, types),
            case,
            source.precisions,
            types,
            strengths,
        )
    except FAILURES:
        return {}
    if not moved.faults or moved.worst < beyond:
        return {}
    error = float(f"{moved.worst:.2g}") if math.isfinite(moved.worst) else "a shape or a NaN"
    return {"source_shaken_by_ulps": ulps, "source_moved_by": error}
