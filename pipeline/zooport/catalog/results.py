"""What `tag`, `rollback`, `rm`, `gc`, `copy` and `diff` return. `to_json` gives their `--json`."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from zooport_codecs.errors import ErrorKind, StorageError
from zooport_codecs.store import Store, Version, records
from zooport_codecs.store.tag_history import Change


@dataclass(frozen=True)
class VersionRef:
    name: str
    version: str  # the id

    @classmethod
    def all_of(cls, versions: Iterable[Version]) -> list[VersionRef]:
        return [VersionRef(*version) for version in versions]


@dataclass(frozen=True)
class Restored(VersionRef):
    restores: str  # the id of the version that it is a copy of


@dataclass(frozen=True)
class Copied(VersionRef):
    status: Literal["copied", "failed", "skipped"]
    reason: str = ""


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


@dataclass(frozen=True)
class Concern:
    """A reason not to move a tag."""

    name: str
    member: str  # its path, if the model is a bundle
    kind: Literal["gone", "interface", "nan", "unverified", "damaged"]
    message: str


@dataclass
class Record:
    """The fields that every command that changes a store records in its `runs/`."""

    id: str
    command: str
    started: str
    store: str

    @classmethod
    def start(cls, store: Store, command: str, **fields: Any) -> Self:
        """Return the record of a new run of `command`."""
        run = records.new_run_id(command, store.folder)
        return cls(run, command, records.now(), store.folder.url, **fields)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def save(self, store: Store) -> bool:
        """Write the record and return True, unless the disk is full: that must not stop upkeep."""
        try:
            records.write_run(store.folder, self.to_json())
        except StorageError as error:
            if error.kind != ErrorKind.DISK_FULL:
                raise
            logging.getLogger("zooport").warning("this command leaves no record: %s", error)
            return False
        return True


@dataclass
class TagResult(Record):
    tag: str
    dry_run: bool = False
    ok: bool = True  # False if the gate refused
    changes: list[Change] = field(default_factory=list)
    concerns: list[Concern] = field(default_factory=list)
    models: list[VersionRef] = field(default_factory=list)  # all chosen, moved or not
    previous: list[VersionRef] = field(default_factory=list)
    removed: list[VersionRef] = field(default_factory=list)  # by `delete`


@dataclass
class RollbackResult(Record):
    undoes: str | None = None  # a run's id
    models: list[Restored] = field(default_factory=list)
    tags: dict[str, list[Change]] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)


@dataclass
class RemoveResult(Record):
    models: list[VersionRef]


@dataclass
class GcResult(Record):
    dry_run: bool
    models: list[VersionRef] = field(default_factory=list)
    arrays: int = 0
    files: int = 0
    bytes: int = 0
    traces: list[str] = field(default_factory=list)  # the processes whose requests may still land


@dataclass
class CopyResult(Record):
    source: str
    dry_run: bool = False
    models: list[Copied] = field(default_factory=list)  # the versions that the destination lacked
    unchanged: int = 0  # those that it had
    arrays: int = 0
    bytes: int = 0  # of the chunks and the documents that were sent
    tags: dict[str, list[Change]] = field(default_factory=dict)
    failed_tags: list[Skipped] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.failed_tags and all(model.status != "failed" for model in self.models)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}


@dataclass(frozen=True)
class DiffResult:
    old: str
    new: str
    changes: list[Change]  # of versions, if tags were compared
    details: dict[str, dict[str, Any]]  # for each pair of versions, by the newer model's name
    of_tags: bool = False

    @property
    def identical(self) -> bool:
        """True if both sides have the same models, with equal graphs and weights."""
        same_models = all(change.old and change.new for change in self.changes)
        return same_models and all(details["identical"] for details in self.details.values())

    def to_json(self) -> dict[str, Any]:
        if not self.of_tags:
            return next(iter(self.details.values()))
        sides = {"old": self.old, "new": self.new, "identical": self.identical}
        return sides | {"changes": list(map(asdict, self.changes)), "details": self.details}
