"""Removing models, old versions and unused arrays."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from zooport.catalog.results import GcResult, RemoveResult, VersionRef
from zooport.catalog.tagging import TagEditor, refuse_pending_deletion
from zooport_codecs.errors import ZooportError
from zooport_codecs.store import Store, Version, gc, records
from zooport_codecs.store.deleting import delete_files
from zooport_codecs.store.intents import Traces, advice
from zooport_codecs.store.leases import Lease, StoreBusyError
from zooport_codecs.store.tag_history import Change, Tag


def remove(store: Store, references: Sequence[str], force: bool = False) -> RemoveResult:
    """Remove whole models, or single versions. Their weights stay until `gc`."""
    with Lease(store.folder, "edit") as lease:
        editor = TagEditor(store, lease)
        doomed: set[Version] = set()
        for reference in references:
            doomed.update(editor.history.get(reference) or [store.resolve(reference)])
        tags = store.tags.where(lambda tag: not doomed.isdisjoint(tag.versions.values()))
        if not force:
            _refuse_tagged(tags, doomed)
        _refuse_kept(editor.traces, doomed)
        refuse_pending_deletion(
            editor.traces, _becoming_current(editor.history, doomed), "would become current"
        )

        # The record comes first, so that `check` never takes these for lost.
        result = RemoveResult.start(store, "rm", models=VersionRef.all_of(sorted(doomed)))
        keys = [version.key for version in doomed]
        if not result.save(store):
            records.mark_removed(store.folder, keys)
        for name, tag in tags.items():
            leaving = sorted(doomed.intersection(tag.versions.values()))
            changes = [Change(version.model, version.id, None) for version in leaving]
            editor.save(name, tag.after(editor.new_move(result, changes)))
        if tags:
            store.tags.update_index()
        # Oldest first, so that no old version becomes current.
        delete_files(store.folder, lease, keys, in_order=True)
    return result


def _refuse_tagged(tags: Mapping[str, Tag], versions: Iterable[Version]) -> None:
    for version in sorted(versions):
        if names := [name for name, tag in tags.items() if version in tag.versions.values()]:
            raise ZooportError(f"{version} is tagged {', '.join(names)}; --force untags it too")


def _refuse_kept(traces: Traces, versions: Iterable[Version]) -> None:
    for version in sorted(versions):
        if holder := traces.keeper(version.key):
            raise StoreBusyError(
                f"the process {holder} was stopped while tagging {version}, and may yet do so; "
                f"try again later, or {advice(holder)}"
            )


def _becoming_current(
    history: dict[str, list[Version]], doomed: Collection[Version]
) -> Iterable[Version]:
    """Yield the versions that become current when `doomed` are removed."""
    for versions in history.values():
        remaining = [version for version in versions if version not in doomed]
        if remaining and versions[-1] in doomed:
            yield remaining[-1]


def collect_garbage(
    store: Store, retention: gc.Retention, dry_run: bool = False, forget: Collection[str] = ()
) -> GcResult:
    """Run `gc`, after clearing the traces of the processes in `forget`."""
    result = GcResult.start(store, "gc", dry_run=dry_run)
    garbage = gc.collect(store, retention, dry_run, forget)
    result.models, result.arrays = VersionRef.all_of(garbage.versions), garbage.arrays
    result.files, result.bytes = len(garbage.files), sum(garbage.files.values())
    result.traces = garbage.traces
    if not dry_run:
        result.save(store)
    return result
