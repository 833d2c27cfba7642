"""Copying versions and their tags from one store to another."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from zooport.catalog.references import name_filter, resolve_all
from zooport.catalog.results import Copied, CopyResult, Skipped
from zooport.catalog.tagging import TagEditor, editing
from zooport_codecs.errors import DamageError, NotFoundError, UsageError, ZooportError
from zooport_codecs.store import Store, Version, layout
from zooport_codecs.store.copying import Copier
from zooport_codecs.store.leases import Lease, StoreBusyError
from zooport_codecs.store.tag_history import Change, Tag, changes_between
from zooport_codecs.store.versions import folded, is_below


@dataclass(frozen=True)
class _Selection:
    """What is to be copied, as the source was at one moment."""

    history: Mapping[str, list[Version]]  # of all of the source
    versions: set[Version]
    tags: Mapping[str, Tag]
    covers: Callable[[str], bool]  # whether a name or a glob selects the model
    is_everything: bool


def copy(
    source: Store,
    dest: Store,
    references: Sequence[str] = (),
    tag: str | None = None,
    prefix: str = "",
    dry_run: bool = False,
) -> CopyResult:
    """Give `dest` the chosen versions, and then move its tags as the source has them."""
    if source.location == dest.location:  # with other options, one URL can be two stores
        raise UsageError(f"{source.folder.url} cannot be copied onto itself")
    layout.require_store_or_room(dest.folder)
    result = CopyResult.start(dest, "copy", source=source.folder.url, dry_run=dry_run)
    selection = _select(source, references, tag, prefix, result)
    with ExitStack() as stack:
        lease = None
        if not dry_run:
            layout.create(dest.folder)
            # It lasts until the tags have moved, or `gc` could take a version that is not current.
            lease = stack.enter_context(Lease(dest.folder, "write"))
        _copy_versions(Copier(source, dest, lease), source, dest, selection, result)
        if selection.tags:
            with editing(dest, dry_run) as editor:
                _move_tags(editor, dest, selection, result)
    if not dry_run and (result.models or result.tags):
        result.save(dest)
    return result


def _select(
    source: Store, references: Sequence[str], tag: str | None, prefix: str, result: CopyResult
) -> _Selection:
    # Tags are read first, so that the listing has every version that they name.
    tags = _readable_tags(source, result) if tag is None else {tag: source.tags.load(tag)}
    history = source.history()
    if tag is None:
        versions = _versions_of(source, references, history, prefix)
        covers = name_filter(references, history, prefix)
    else:
        tagged = {name: v for name, v in tags[tag].versions.items() if is_below(name, prefix)}
        versions = set(resolve_all(source, references, tagged, prefix))
        covers = name_filter(references, tagged, prefix)
    if not versions:
        raise NotFoundError(f"{source.folder.url} has no models to copy")
    is_everything = not (references or tag or prefix)
    return _Selection(history, versions, tags, covers, is_everything)


def _versions_of(
    source: Store, references: Sequence[str], history: Mapping[str, list[Version]], prefix: str
) -> set[Version]:
    """Return every version of the models that names and globs select, and each `MODEL@VERSION`."""
    names = list(filter(name_filter(references, history, prefix), history))
    versions = {version for name in names for version in history[name]}
    for reference in references:
        if not any(map(name_filter([reference], history, prefix), names)):
            versions.update(resolve_all(source, [reference], {}, prefix))
    return versions


def _readable_tags(source: Store, result: CopyResult) -> dict[str, Tag]:
    """Return the source's tags, and add the damaged ones to `result`."""
    tags = {}

    def read(name: str) -> None:
        try:
            tags[name] = source.tags.load(name)
        except DamageError as error:
            result.failed_tags.append(Skipped(name, str(error)))
        except NotFoundError:  # deleted since the listing
            pass

    source.folder.map_io(read, source.tags.names())
    return dict(sorted(tags.items()))


def _copy_versions(
    copier: Copier, source: Store, dest: Store, selection: _Selection, result: CopyResult
) -> None:
    """Copy the selected versions that `dest` lacks, and add the outcomes to `result`."""
    present = dest.history()
    missing = {v for v in selection.versions if v not in present.get(v.model, ())}
    result.unchanged = len(selection.versions) - len(missing)
    refusals = _refusals(missing, selection.history, present)
    for version in missing:
        if version.model in refusals:
            result.models.append(Copied(*version, "failed", refusals[version.model]))
    for version, fault in copier.copy(v for v in missing if v.model not in refusals):
        result.models.append(_outcome(source, version, fault, selection))
    result.models.sort(key=lambda model: (model.name, model.version))
    result.arrays = len(copier.sent_arrays)
    result.bytes = sum(copier.sent_arrays) + sum(copier.sent_documents)


def _refusals(
    missing: Collection[Version],
    in_source: Mapping[str, list[Version]],
    in_dest: Mapping[str, list[Version]],
) -> dict[str, str]:
    """Return why each model cannot be copied at all, for those that cannot.

    Two versions of one number would make `MODEL@NUMBER` ambiguous, and their digests would decide
    which is current. Two that the source has side by side, after a race, stay as they are there.
    """
    names = {folded(name): name for name in in_dest}
    refusals = {}
    for version in sorted(missing):
        name = version.model
        if (other := names.get(folded(name), name)) != name:
            refusals[name] = f"the destination has {other}, and some disks take the names for one"
        for rival in in_dest.get(name, ()):
            if rival.number == version.number and rival not in in_source.get(name, ()):
                refusals[name] = (
                    f"the destination has another version {rival.number}; to replace it, "
                    f"run `zooport rm` there on {name}@{rival.id}"
                )
    return refusals


def _outcome(
    source: Store, version: Version, fault: ZooportError | None, selection: _Selection
) -> Copied:
    if fault is None:
        return Copied(*version, "copied")
    # `gc` deletes a document before its arrays, so one that is still there has really been damaged.
    listed = selection.history.get(version.model, [])
    if version not in listed or source.folder.stat(version.key) is not None:
        return Copied(*version, "failed", str(fault))
    if version == listed[-1] and source.has(version.model):
        # Skipping it would pass off a backup as complete that lacks the model.
        return Copied(*version, "failed", "it was replaced in the source meanwhile; copy again")
    return Copied(*version, "skipped", "it was removed from the source meanwhile")


def _move_tags(editor: TagEditor, dest: Store, selection: _Selection, result: CopyResult) -> None:
    """Move each tag whole, or not at all if one of its versions could not be copied."""
    copied = {Version(m.name, m.version) for m in result.models if m.status == "copied"}
    if result.dry_run:
        for version in copied:
            editor.history.setdefault(version.model, []).append(version)
    lacking = {Version(model.name, model.version) for model in result.models} - copied
    for name, theirs in selection.tags.items():
        try:
            ours = dest.tags.load_or_new(name)
            changes = _changes(ours, theirs, selection)
            for change in changes:
                if change.new_version in lacking:
                    raise NotFoundError(f"{change.new_version} was not copied")
            editor.require(changes)
        except (DamageError, NotFoundError, StoreBusyError) as error:
            result.failed_tags.append(Skipped(name, str(error)))
            continue
        if not changes:
            continue
        moved = ours.after(editor.new_move(result, changes, result.source))
        is_backup = selection.is_everything and moved.versions == theirs.versions
        if is_backup and _is_earlier_state(ours, theirs):
            moved = theirs  # with the source's history
        editor.save(name, moved)
        result.tags[name] = changes


def _is_earlier_state(ours: Tag, theirs: Tag) -> bool:
    """Return whether our tag is new, or its history is the start of theirs."""
    if not ours.moves:
        return not ours.versions
    return list(theirs.moves[: len(ours.moves)]) == list(ours.moves)


def _changes(ours: Tag, theirs: Tag, selection: _Selection) -> list[Change]:
    """Return what makes our tag agree with the source's, for the models that were asked for.

    Models that the source has never known keep their place, so several stores can feed one tag.
    """
    known = selection.history.keys() | {c.name for move in theirs.moves for c in move.changes}
    wanted = {
        name: version
        for name, version in ours.versions.items()
        if name in theirs.versions or name not in known or not selection.covers(name)
    }
    for name, version in theirs.versions.items():
        if version in selection.versions or selection.covers(name):
            wanted[name] = version
    return changes_between(ours.versions, wanted)
