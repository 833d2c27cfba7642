"""This module gathers the data that the page's script draws."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from zooport.report.changes import changes
from zooport.report.remedies import remedy
from zooport.results import ModelResult, RunResult
from zooport.terminal.text import safe
from zooport.verify.reasons import Reason
from zooport_codecs import __version__


def content(run: RunResult, before: RunResult | None) -> dict[str, Any]:
    data = {
        **vars(run),
        "zooport": __version__,
        "models": [_row(model, run.command) for model in run.models],
        "before": None,
        "changes": [],
    }
    if before is not None:
        data["before"] = {"id": before.id, "started": before.started, "error": before.error}
        data["changes"] = changes(before, run)
    return {key: _printable(value) for key, value in data.items()}


def _row(model: ModelResult, command: str) -> dict[str, Any]:
    """Return the model's fields, without the empty ones, which would be a third of the page."""
    if command == "migrate" and model.status == "unchanged":
        # Its "before" is that of its conversion, which is no work of this run.
        model = replace(
            model, nodes_before=model.nodes_after, bytes_before=model.bytes_after, rules={}
        )
    row = {key: value for key, value in vars(model).items() if value or key == "max_error"}
    was_changed = model.rules or model.steps or model.verification == "passed"
    if model.verification_reason == Reason.NOTHING_CHANGED or not was_changed:
        row["intact"] = True
    if model.status == "failed":
        row |= {"error": model.cause, "remedy": remedy(model.error_kind)}
    return row


def _printable(data: Any) -> Any:
    """Return `data` with control characters spelled out, and only the numbers that JSON has."""
    if isinstance(data, str):
        return safe(data)
    if isinstance(data, dict):
        return {safe(key): _printable(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_printable, data))
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data
