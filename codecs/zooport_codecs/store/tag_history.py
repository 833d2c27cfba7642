"""The moves of a tag: what each one changed, which can be undone, and what `gc` keeps for that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from zooport_codecs.store.versions import Version

MAX_MOVES = 1000  # in a tag's history


@dataclass(frozen=True)
class Change:
    """A model's version id before and after. None means that the model was or is left out."""

    name: str
    old: str | None
    new: str | None

    @property
    def old_version(self) -> Version | None:
        return Version(self.name, self.old) if self.old else None

    @property
    def new_version(self) -> Version | None:
        return Version(self.name, self.new) if self.new else None


def changes_between(old: Mapping[str, Version], new: Mapping[str, Version]) -> list[Change]:
    """Return a change for each model that has another version in `new`, in the order of names."""
    return [
        Change(name, old[name].id if name in old else None, new[name].id if name in new else None)
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


@dataclass(frozen=True)
class Move:
    """What one command did to a tag."""

    run: str
    command: str
    time: int  # in seconds since 1970, by the storage's clock
    changes: list[Change]
    source: str = ""  # the tag that was promoted, or the store that was copied
    undoes: str = ""  # the run of the move that this one takes back

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> Move:
        changes = [Change(*change) for change in data["changes"]]
        source, undoes = data.get("source", ""), data.get("undoes", "")
        return cls(data["run"], data["command"], data["time"], changes, source, undoes)

    def to_data(self) -> dict[str, Any]:
        changes = [[change.name, change.old, change.new] for change in self.changes]
        data = {**vars(self), "changes": changes}
        return {key: value for key, value in data.items() if value != ""}

    @property
    def replaced(self) -> set[Version]:
        """The versions that undoing the move would need. Those that `rm` took out are gone."""
        if self.command == "rm":
            return set()
        return {Version(change.name, change.old) for change in self.changes if change.old}


@dataclass(frozen=True)
class Tag:
    """A tag's versions by model, and the moves that led to them, oldest first."""

    versions: Mapping[str, Version] = field(default_factory=dict)
    moves: Sequence[Move] = ()

    def after(self, move: Move) -> Tag:
        """Return the tag as `move` leaves it."""
        versions = dict(self.versions)
        for change in move.changes:
            if change.new_version is None:
                versions.pop(change.name, None)
            else:
                versions[change.name] = change.new_version
        return Tag(versions, [*self.moves, move][-MAX_MOVES:])

    def undoable(self) -> Iterator[Move]:
        """Yield the moves that still stand, newest first, each without what has been undone of it.

        A rollback is not among them, so rolling back twice goes two moves back.
        """
        undone: set[tuple[str, str]] = set()  # each a run and a model
        for move in reversed(self.moves):
            standing = [change for change in move.changes if (move.run, change.name) not in undone]
            if move.undoes:
                undone.update((move.undoes, change.name) for change in standing)
            elif standing and move.command != "rm":
                yield replace(move, changes=standing)

    def earlier_versions(self, since: float | None = None) -> set[Version]:
        """Return the versions of the tag's previous value, and of those it had after `since`.

        After a rollback there are two: the value that it left, and the one that another would give.
        """
        counted = [move for move in self.moves if move.command != "rm"]
        moves = counted[-1:]
        if next_to_undo := next(self.undoable(), None):
            moves.append(next_to_undo)
        if since is not None:
            moves += [move for move in self.moves if move.time > since]
        return replaced_by(moves)


def replaced_by(moves: Iterable[Move]) -> set[Version]:
    """Return the versions that undoing `moves` would need."""
    return {version for move in moves for version in move.replaced}
