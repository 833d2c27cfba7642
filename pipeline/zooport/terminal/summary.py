"""This module writes the lines that end a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from zooport.results import ModelResult, RunResult
from zooport.terminal.text import counted, safe, size, table

DONE = {"convert": "converted", "migrate": "migrated", "export": "exported"}

_MAX_NAMES = 10


def summary(run: RunResult) -> Iterator[str]:
    done = [model for model in run.models if model.status in ("converted", "exported")]
    if run.dry_run:
        yield from _plan(run, done)
    for model in run.failed:
        yield f"{'failed before' if model.known_failure else 'FAILED'}: {safe(model.error)}"
    if run.left_source:
        more = len(run.left_source) - _MAX_NAMES
        names = ", ".join(run.left_source[:_MAX_NAMES])
        if more > 0:
            names += f" and {more:,} more"
        yield f"No longer in the source, but kept: {safe(names)}"
    for place in run.deleted:
        yield f"{'would delete' if run.dry_run else 'deleted'} {safe(place)}"
    yield _counts(run, len(done))
    if done and not run.dry_run:
        yield from _totals(run, done)
    if run.dry_run:
        yield "Dry run: nothing was changed"
    else:
        yield f"Run {run.id} took {run.seconds:.1f} s"


def _plan(run: RunResult, planned: Sequence[ModelResult]) -> Iterator[str]:
    if run.command == "migrate":
        versions = Counter((model.format, model.previous_format_version) for model in run.models)
        rows = [(*key, count) for key, count in sorted(versions.items())]
        yield from table(["format", "version now", ">models"], rows)
    for model in planned:
        why = "; ".join(model.steps) if run.command == "migrate" else model.reason
        yield f"would {run.command} {safe(model.name)}: {safe(why)}"


def _counts(run: RunResult, done: int) -> str:
    verb = DONE[run.command]
    failed, known = len(run.failed), sum(model.known_failure for model in run.failed)
    parts = [f"{done:,} to be {verb}" if run.dry_run else f"{done:,} {verb}"]
    if unchanged := len(run.models) - done - failed:
        parts.append(f"{unchanged:,} unchanged")
    if failed:
        parts.append(f"{failed:,} failed ({failed - known:,} new, {known:,} known)")
    line = f"{counted(len(run.models), 'model')}: {', '.join(parts)}"
    if run.passed_over:
        # A dry run opens no model, so it cannot tell side files from other files.
        passed_over = "would pass over up to" if run.dry_run else "passed over"
        line += f"; {passed_over} {counted(run.passed_over, 'other file')}"
    return line


def _totals(run: RunResult, done: Sequence[ModelResult]) -> Iterator[str]:
    def total(field: str) -> int:
        return sum(getattr(model, field) for model in done)

    if run.command == "export":
        yield f"Bytes: {size(total('bytes_after'))} written to {safe(run.dest)}"
        return
    if total("nodes_before") or total("nodes_after"):
        yield f"Nodes: {total('nodes_before'):,} -> {total('nodes_after'):,}"
    yield (
        f"Bytes: {size(total('bytes_before'))} -> {size(total('bytes_after'))} stored, "
        f"{size(total('bytes_written'))} of new weights"
    )
    checked = [model for model in done if model.verification != "off"]
    skipped = Counter(
        model.verification_reason for model in checked if model.verification == "skipped"
    )
    if checked:
        parts = [f"{len(checked) - skipped.total():,} passed"]
        parts += [f"{count:,} skipped ({safe(why)})" for why, count in skipped.most_common()]
        yield f"Verification: {', '.join(parts)}"
