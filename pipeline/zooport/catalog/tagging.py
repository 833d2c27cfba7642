"""Moving tags, and moving them back."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from zooport.catalog.gate import concerns
from zooport.catalog.references import name_filter, resolve_all
from zooport.catalog.results import Record, RollbackResult, Skipped, TagResult, VersionRef
from zooport_codecs.errors import DamageError, NotFoundError, ZooportError
from zooport_codecs.store import Store, Version, records
from zooport_codecs.store.intents import Traces, advice
from zooport_codecs.store.leases import Lease, StoreBusyError
from zooport_codecs.store.tag_history import Change, Move, Tag, changes_between
from zooport_codecs.store.tags import check_tag, tag_key
from zooport_codecs.store.versions import is_below

_log = logging.getLogger("zooport")


class TagEditor:
    """An editor of tags, under an `edit` lease. Without one, it checks and writes nothing."""

    def __init__(self, store: Store, lease: Lease | None) -> None:
        self._store, self._lease = store, lease
        self.traces = Traces.read(store.folder)
        self.history = store.history()
        self.has_written = False

    def new_move(
        self, record: Record, changes: list[Change], source: str = "", undoes: str = ""
    ) -> Move:
        time = int(self._lease.storage_time) if self._lease else 0
        return Move(record.id, record.command, time, changes, source, undoes)

    def require(self, changes: Iterable[Change]) -> None:
        """Raise unless each version that would be tagged is in the store, and will stay there."""
        versions = [change.new_version for change in changes if change.new_version]
        for version in versions:
            if version not in self.history.get(version.model, ()):
                raise NotFoundError(f"no tag was moved, because {version} has been removed")
        refuse_pending_deletion(self.traces, versions, "would be tagged")

    def save(self, name: str, tag: Tag | None) -> None:
        """Write the tag, or delete it for None."""
        if holder := self.traces.keeper(tag_key(name)) or self.traces.deleter(tag_key(name)):
            _log.warning("a change to the tag %s by the process %s may still land", name, holder)
        if self._lease is None:
            return
        self._lease.require()
        if tag is None:
            self._store.tags.delete(name, self._lease.key)
        else:
            self._store.tags.save(name, tag, self._lease.key)
        self.has_written = True


@contextmanager
def editing(store: Store, dry_run: bool = False) -> Iterator[TagEditor]:
    """Yield a TagEditor that holds an `edit` lease, or in a dry run one without a lease."""
    if dry_run:
        yield TagEditor(store, None)
        return
    with Lease(store.folder, "edit") as lease:
        editor = TagEditor(store, lease)
        yield editor
        if editor.has_written:
            store.tags.update_index()


def refuse_pending_deletion(traces: Traces, versions: Iterable[Version], consequence: str) -> None:
    """Raise if a late request may delete one of `versions`."""
    for version in versions:
        if holder := traces.deleter(version.key):
            raise StoreBusyError(
                f"{version} {consequence}, but the process {holder} was stopped while removing it "
                f"and may yet do so; remove it with `zooport rm`, or {advice(holder)}"
            )


def tag(
    store: Store,
    name: str,
    references: Sequence[str] = (),
    prefix: str = "",
    from_tag: str | None = None,
    gate: bool = False,
    dry_run: bool = False,
) -> TagResult:
    """Point the tag at the chosen versions, among the current ones or those of `from_tag`."""
    check_tag(name)
    with editing(store, dry_run) as editor:
        result = TagResult.start(store, "tag", tag=name, dry_run=dry_run)
        if from_tag is None:
            current = {model: versions[-1] for model, versions in editor.history.items()}
            candidates = _below(current, prefix)
        else:
            candidates = store.select(prefix, from_tag)
        chosen = resolve_all(store, references, candidates, prefix)
        if not chosen:
            raise NotFoundError(f"{store.folder.url} has no models to tag")
        old = _load(store, name, replace_damaged=not (references or prefix or gate))
        if references or (prefix and from_tag is None):
            kept = dict(old.versions)
        else:  # below the prefix, the tag becomes exactly what was chosen
            kept = _without(old.versions, _below(old.versions, prefix))
        result.models = VersionRef.all_of(chosen)
        result.previous = VersionRef.all_of(old.versions.values())
        result.changes = changes_between(old.versions, kept | {v.model: v for v in chosen})
        editor.require(result.changes)

        # A tag for each night would otherwise read the whole store each night.
        is_snapshot = not (old.versions or from_tag or gate or dry_run)
        result.concerns = concerns(store, result.changes, read_weights=not is_snapshot)
        result.ok = not (gate and result.concerns)
        if result.ok and result.changes:
            editor.save(name, old.after(editor.new_move(result, result.changes, from_tag or "")))
    if result.ok and not dry_run:
        result.save(store)
    return result


def untag(
    store: Store, name: str, references: Sequence[str] = (), prefix: str = "", dry_run: bool = False
) -> TagResult:
    """Take the chosen models out of the tag. With the last one, the tag and its history go."""
    with editing(store, dry_run) as editor:
        result = TagResult.start(store, "tag", tag=name, dry_run=dry_run)
        with suppress(DamageError):
            store.tags.read(name)  # it must exist
        old = _load(store, name, replace_damaged=not (references or prefix))
        chosen = resolve_all(store, references, _below(old.versions, prefix), prefix)
        rest = _without(old.versions, {version.model for version in chosen})
        result.changes = changes_between(old.versions, rest)
        result.removed = VersionRef.all_of(old.versions[c.name] for c in result.changes)
        if not rest:
            editor.save(name, None)
        elif result.changes:
            editor.save(name, old.after(editor.new_move(result, result.changes)))
    if not dry_run:
        result.save(store)
    return result


def _below(versions: Mapping[str, Version], prefix: str) -> dict[str, Version]:
    return {model: version for model, version in versions.items() if is_below(model, prefix)}


def _without(versions: Mapping[str, Version], models: Collection[str]) -> dict[str, Version]:
    return {model: version for model, version in versions.items() if model not in models}


def _load(store: Store, name: str, replace_damaged: bool) -> Tag:
    try:
        return store.tags.load_or_new(name)
    except DamageError:
        if replace_damaged:
            return Tag()
        raise


def undo_last_move(
    store: Store, name: str, references: Sequence[str] = (), prefix: str = ""
) -> RollbackResult:
    """Undo what the latest move that still stands did to the chosen models."""
    with editing(store) as editor:
        is_chosen = name_filter(references, editor.history, prefix)
        result = RollbackResult.start(store, "rollback")
        old = store.tags.load(name)
        for move in old.undoable():
            # A model that has been removed altogether must not block the way back.
            wanted = [c for c in move.changes if is_chosen(c.name) and c.name in editor.history]
            if changes := _reversed(old.versions, wanted):
                result.undoes = move.run
                _apply_undo(editor, result, {name: old}, {name: changes})
                break
        else:
            scope = " of these models" if references or prefix else ""
            raise NotFoundError(f"the tag {name} has no move{scope} to undo")
    result.save(store)
    return result


def undo_run(store: Store, run: str, prefix: str = "") -> RollbackResult | None:
    """Undo what `run` did to tags, except to models moved since. Return None if it moved none."""
    try:
        record = records.read_run(store.folder, run)
    except NotFoundError:  # it was killed, or its record has expired
        record, names = {}, store.tags.names()
    else:
        names = [record["tag"]] if "tag" in record else list(record.get("tags", ()))
    if not names:
        return None
    with editing(store) as editor:
        result = RollbackResult.start(store, "rollback", undoes=run)
        tags = dict(zip(names, store.folder.map_io(store.tags.load_or_new, names), strict=True))
        moved = {name: _changes_by(run, record, tag) for name, tag in tags.items()}
        if not any(moved.values()):
            return None
        undo = {}
        for name, changes in moved.items():
            standing = _standing(tags[name], changes, prefix, result.skipped)
            if reverse := _reversed(tags[name].versions, standing):
                undo[name] = reverse
        if not undo:
            raise ZooportError(f"nothing is left to undo of the run {run}: its models moved again")
        _apply_undo(editor, result, tags, undo)
    result.save(store)
    return result


def _changes_by(run: str, record: Mapping[str, Any], tag: Tag) -> list[Change]:
    """Return what `run` did to the tag. If it deleted the tag, only its record knows."""
    for move in tag.moves:
        if move.run == run:
            return move.changes
    return [Change(row["name"], row["version"], None) for row in record.get("removed", ())]


def _standing(
    tag: Tag, changes: Iterable[Change], prefix: str, skipped: list[Skipped]
) -> list[Change]:
    """Return the changes below `prefix` that the tag still shows. Add the others to `skipped`."""
    standing = []
    for change in changes:
        if not is_below(change.name, prefix):
            continue
        if tag.versions.get(change.name) == change.new_version:
            standing.append(change)
        else:
            skipped.append(Skipped(change.name, "it has moved since that run"))
    return standing


def _reversed(tagged: Mapping[str, Version], changes: Collection[Change]) -> list[Change]:
    """Return the changes that give these models the versions that they had before `changes`."""
    now = {change.name: tagged[change.name] for change in changes if change.name in tagged}
    before = {change.name: change.old_version for change in changes if change.old_version}
    return changes_between(now, before)


def _apply_undo(
    editor: TagEditor,
    result: RollbackResult,
    tags: Mapping[str, Tag],
    undo: dict[str, list[Change]],
) -> None:
    """Make the changes in `undo` to each tag, after checking that all of them can be made."""
    move = editor.new_move(result, [], undoes=result.undoes or "")
    moved = {name: tags[name].after(replace(move, changes=undo[name])) for name in undo}
    for name, tag in moved.items():
        if not tag.versions:
            raise NotFoundError(f"the tag {name} has no earlier value; `tag --delete` deletes it")
        editor.require(undo[name])
    for name, tag in moved.items():
        editor.save(name, tag)
    result.tags = undo
