"""This module finds what differs between a run and the one before it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from zooport.results import ModelResult, RunResult
from zooport.terminal.text import size

KINDS = ("now fails", "fixed", "new", "changed", "absent")  # in the order of the page


def changes(old: RunResult, new: RunResult) -> list[dict[str, Any]]:
    before = {model.name: model for model in old.models}
    found = []
    for model in new.models:
        if change := _change(before.pop(model.name, None), model):
            kind, detail = change
            found.append({"kind": kind, "name": model.name, "detail": detail})
    if new.error is None:  # or else it may just not have reached them
        left = set(new.left_source)
        for name in before:
            detail = "left the source" if name in left else "not in this run"
            found.append({"kind": "absent", "name": name, "detail": detail})
    return sorted(found, key=lambda change: (KINDS.index(change["kind"]), change["name"]))


def _change(old: ModelResult | None, new: ModelResult) -> tuple[str, str] | None:
    """Return the kind of change and its detail, or None if nothing has changed."""
    if new.status == "failed":
        if old is None or old.status != "failed":
            return "now fails", "was fine" if old else "not in the run before"
        return None if old.error == new.error else ("changed", "fails for another cause")
    if old is None:
        return "new", "not in the run before"
    if old.status == "failed":
        return "fixed", "failed in the run before"
    if old.version == new.version:
        return None
    return "changed", "; ".join(_differences(old, new))


def _differences(old: ModelResult, new: ModelResult) -> Iterator[str]:
    if new.published:
        yield new.reason or "a new version"
    else:
        yield "another version became current"
    for title, was, now in (
        (new.format, old.format_version, new.format_version),
        ("nodes", f"{old.nodes_after:,}", f"{new.nodes_after:,}"),
        ("stored", size(old.bytes_after), size(new.bytes_after)),
        ("verification", old.verification, new.verification),
    ):
        if was != now:
            yield f"{title} {was} → {now}"
    if dropped := sorted(new.dropped_rules.keys() - old.dropped_rules.keys()):
        yield f"now drops {', '.join(dropped)}"
