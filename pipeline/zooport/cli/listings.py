"""This module makes the tables that `ls` and `log` print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from zooport.terminal.text import counted, size, table

if TYPE_CHECKING:
    from zooport.catalog import ModelInfo
    from zooport_codecs.document.header import Header

# The records of these commands give their models no status.
_STATUS_BY_COMMAND = {"tag": "tagged", "rollback": "rolled back"}


def format_text(header: Header) -> str:
    return f"{header.format} {header.format_version}".strip()


def verification_text(header: Header) -> str:
    if header.format == "file":
        return ""
    outcome = str(header.verification["outcome"])
    return "partly" if outcome == "passed" and header.is_unverified else outcome


def model_lines(infos: Sequence[ModelInfo]) -> Iterator[str]:
    if not infos:
        yield "No model matches"
        return
    titles = ["name", ">version", "format", ">nodes", ">size", ">stored", "verification", "tags"]
    yield from table(titles, map(_model_row, infos))
    weights = size(sum(info.header.tensor_bytes for info in infos))
    stored = size(sum(info.header.stored_bytes for info in infos))
    # An array that several models share counts for each of them.
    yield f"{counted(len(infos), 'model')}: {weights} of weights, stored in {stored} or less"


def _model_row(info: ModelInfo) -> Sequence[object]:
    header = info.header
    return (
        info.name,
        info.number,
        format_text(header),
        header.nodes,
        size(header.tensor_bytes),
        size(header.stored_bytes),
        verification_text(header),
        ", ".join(info.tags),
    )


def version_lines(infos: Sequence[ModelInfo]) -> list[str]:
    titles = [">version", "time", "by", "format", ">nodes", ">size", "verification", "run", "tags"]
    return table(titles, map(_version_row, infos))


def _version_row(info: ModelInfo) -> Sequence[object]:
    header = info.header
    return (
        info.number,
        header.time,
        f"rollback to {version_number(header.restores)}" if header.restores else info.kind,
        format_text(header),
        header.nodes,
        size(header.tensor_bytes),
        verification_text(header),
        header.run,
        ", ".join(info.tags),
    )


def version_number(version_id: str) -> int:
    return int(version_id.partition("-")[0])


def run_summary(record: dict[str, Any]) -> dict[str, Any]:
    """Return a run's record with counts in place of its models."""
    default_status = _STATUS_BY_COMMAND.get(record["command"], "removed")
    counts = Counter(model.get("status", default_status) for model in record.get("models", ()))
    if moved := sum(map(len, record.get("tags", {}).values())):
        counts["retagged"] = moved
    summary = {key: record.get(key) for key in ("id", "command", "started", "error")}
    return summary | {"models": counts}


def run_lines(summaries: Iterable[dict[str, Any]]) -> list[str]:
    rows = [(run["id"], run["started"], _outcome(run)) for run in summaries]
    return table(["run", "started", "outcome"], rows)


def _outcome(run: dict[str, Any]) -> str:
    parts = []
    for status, count in sorted(run["models"].items()):
        is_migration = (run["command"], status) == ("migrate", "converted")
        parts.append(f"{count:,} {'migrated' if is_migration else status}")
    if run["error"]:
        parts.append(run["error"])
    return ", ".join(parts) or "no model changed"
