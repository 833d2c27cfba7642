"""This module makes a converted model the store's current version, if it differs from that."""

from __future__ import annotations

import re
from collections.abc import Iterator

from zooport.results import ModelResult
from zooport.run.incremental.decide import Current, needs_new_version
from zooport.run.model.write import Document
from zooport.run.task import Outcome, RunContext
from zooport_codecs.document.header import Header
from zooport_codecs.store import Store, Version


def publish(
    name: str,
    parent: Version | None,
    document: Document,
    current: Current | None,
    result: ModelResult,
    store: Store,
    run: RunContext,
) -> Outcome:
    """Publish `document` after `parent`, and return `result` completed."""
    header, body = document
    previous = current.header if current else None
    if current and previous and current.is_damaged and previous.graph_digest == header.graph_digest:
        # The new graph is the one that was damaged, so the version is repaired in place.
        store.restore(current.version, previous, body, run.lease)
        current = Current(current.version, previous)
    if not needs_new_version(current, header):
        assert previous is not None
        result.describe(previous)
        result.status = "converted" if run.force else "unchanged"
        result.steps = []
        return Outcome(result)

    version = store.publish(name, parent, "convert", header, body, run.lease)
    if current and current.is_damaged:
        store.set_aside(current.version, run.lease)
    result.describe(header)
    result.status, result.version, result.published = "converted", version.id, True
    result.warnings = list(header.warnings)
    if previous is not None:
        result.warnings += _what_is_undone(previous, header, result.reason)
    return Outcome(result)


def _what_is_undone(previous: Header, header: Header, reason: str) -> Iterator[str]:
    """Yield a warning for a rollback or a migration that the new version replaces."""
    if previous.restores and previous.source_digest == header.source_digest:
        yield f"this undoes its rollback, because {reason}"
    for path in sorted(previous.members.keys() & header.members.keys()):
        for warning in _what_is_undone(previous.member(path), header.member(path), reason):
            yield f"{path}: {warning}"
    wanted = header.settings.get("target", {}).get(header.format, ())
    lost = [old for old in previous.migrated_to if old not in (*wanted, *header.migrated_to)]
    if lost and _numbers(header.format_version) <= _numbers(previous.format_version):
        targets = ", ".join(f'"{target}"' for target in previous.migrated_to)
        if len(previous.migrated_to) > 1:
            targets = f"[{targets}]"
        yield (
            f"it had been migrated to {', '.join(lost)}, and is back at its source's version; "
            f"to prevent that, put `target: {{{header.format}: {targets}}}` in the config"
        )


def _numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)))
