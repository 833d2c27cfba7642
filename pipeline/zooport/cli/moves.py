"""This module turns a tag's changes and its history into text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from zooport.cli.listings import version_number
from zooport.terminal.text import safe

if TYPE_CHECKING:
    from zooport_codecs.store.tag_history import Change, Move


def named(name: str, version: str) -> str:
    """Return `NAME@NUMBER` for a version's id."""
    return f"{safe(name)}@{version_number(version)}"


def change_lines(changes: Iterable[Change]) -> Iterator[str]:
    for change in changes:
        old = version_number(change.old) if change.old else "none"
        new = version_number(change.new) if change.new else "none"
        yield f"{safe(change.name)}: {old} -> {new}"


def move_json(move: Move) -> dict[str, Any]:
    return asdict(move) | {"time": _time(move)}


def history_lines(moves: Iterable[Move]) -> Iterator[str]:
    for move in moves:
        words = [_time(move), safe(move.run)]
        if move.source:
            words.append(f"from {safe(move.source)}")
        if move.undoes:
            words.append(f"undoes {safe(move.undoes)}")
        yield "  ".join(words)
        yield from (f"  {line}" for line in change_lines(move.changes))


def _time(move: Move) -> str:
    return datetime.fromtimestamp(move.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
