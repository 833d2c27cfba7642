"""The small commands that change a store. Each returns the record that it leaves in `runs/`."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from zooport.catalog.references import one_each, resolve_all
from zooport_codecs import __version__
from zooport_codecs.document.header import Header
from zooport_codecs.errors import (
    DamageError,
    ErrorKind,
    NotFoundError,
    StorageError,
    UsageError,
    ZooportError,
)
from zooport_codecs.store import Store, Version, gc, records
from zooport_codecs.store.arrays import StoredTensor
from zooport_codecs.store.deleting import delete_files
from zooport_codecs.store.intents import Traces, advice
from zooport_codecs.store.leases import Lease, StoreBusyError
from zooport_codecs.store.tags import check_tag, tag_key

Record = dict[str, Any]

_log = logging.getLogger("zooport")


def _new_record(store: Store, command: str, **fields: Any) -> Record:
    run = records.new_run_id(command, store.folder)
    started = {"id": run, "command": command, "started": records.now()}
    return {**started, "store": store.folder.url, **fields}


def _rows(versions: Iterable[Version]) -> list[dict[str, Any]]:
    return [{"name": version.model, "version": version.id} for version in versions]


def _write_record(store: Store, record: Record) -> bool:
    """Write the record and return True, unless the disk is full: that must not stop upkeep."""
    try:
        records.write_run(store.folder, record)
    except StorageError as error:
        if error.kind != ErrorKind.DISK_FULL:
            raise
        _log.warning("this command leaves no record: %s", error)
        return False
    return True


def _refuse_condemned(traces: Traces, versions: Iterable[Version], consequence: str) -> None:
    for version in versions:
        if holder := traces.deleter(version.key):
            raise StoreBusyError(
                f"{version} {consequence}, but the process {holder} was stopped while removing it "
                f"and may yet do so; remove it with `zooport rm`, or {advice(holder)}"
            )


def _warn_of_late_change(traces: Traces, name: str) -> None:
    if holder := traces.keeper(tag_key(name)) or traces.deleter(tag_key(name)):
        _log.warning("a change to the tag %s by the process %s may still land", name, holder)


def tag(store: Store, name: str, references: Sequence[str], prefix: str = "") -> Record:
    """Point the tag at the chosen versions, or at all current ones; others it keeps as they are."""
    check_tag(name)
    with Lease(store.folder, "edit") as lease:
        traces = Traces.read(store.folder)
        current = store.select(prefix)
        chosen = resolve_all(store, references, current, prefix)
        if not chosen:
            raise NotFoundError(f"{store.folder.url} has no models to tag")
        tagged = {}
        if references or prefix:
            with suppress(NotFoundError):
                tagged = store.tags.read(name)
        previous = _rows(tagged.values())
        _refuse_condemned(traces, chosen, "would be tagged")
        _warn_of_late_change(traces, name)
        tagged |= {version.model: version for version in chosen}
        lease.require()
        store.tags.write(name, tagged.values(), lease.key)
        store.tags.update_index()
    record = _new_record(store, "tag", tag=name, models=_rows(chosen), previous=previous)
    _write_record(store, record)
    return record


def untag(store: Store, name: str, references: Sequence[str], prefix: str = "") -> Record:
    """Take the chosen models out of the tag, or delete all of it."""
    with Lease(store.folder, "edit") as lease:
        _warn_of_late_change(Traces.read(store.folder), name)
        try:
            tagged = store.tags.read(name)
        except DamageError:
            if references or prefix:
                raise
            tagged = {}
        within = store.select(prefix, name) if tagged else {}
        chosen = resolve_all(store, references, within, prefix)
        rest = tagged.keys() - {version.model for version in chosen}
        lease.require()
        if rest:
            store.tags.write(name, [tagged[model] for model in rest], lease.key)
        else:
            store.tags.delete(name, lease.key)
        store.tags.update_index()
    record = _new_record(store, "tag", tag=name, models=[], removed=_rows(chosen))
    _write_record(store, record)
    return record


def rollback(
    store: Store, references: Sequence[str], run: str | None = None, prefix: str = ""
) -> Record:
    """Publish copies of the named versions, or of those before the current or before `run`."""
    record = _new_record(store, "rollback", models=[], skipped=[])
    with Lease(store.folder, "write") as lease:
        history = store.history(prefix.strip("/"))
        if run is None:
            targets = one_each(_earlier(store, reference, history) for reference in references)
        else:
            record["undoes"] = _last_run(store, history) if run == "last" else run
            targets = _before_run(store, record["undoes"], history, record["skipped"])

        store.folder.map_small_io(lambda target: _require_whole(store, target), targets)

        def restore(target: Version) -> None:
            current = history[target.model][-1]
            header, body = store.document(target)
            with suppress(DamageError):
                # So that the next `convert` of the same source does not undo this.
                newest = store.header(current)
                basis = ("source", "source_digest", "settings_digest", "converted_digest")
                header = replace(header, **{key: getattr(newest, key) for key in basis})
            stamp = {"run": record["id"], "time": record["started"], "converter": __version__}
            header = replace(header, restores=target.id, **stamp)
            version = store.publish(target.model, current, "rollback", header, body, lease.key)
            record["models"].append({**_rows([version])[0], "restores": target.id})

        records.mark_start(store.folder, record["id"])
        try:
            store.folder.map_io(restore, targets)
        finally:
            record["models"].sort(key=lambda row: row["name"])
            if record["models"]:
                records.write_run(store.folder, record)
        records.unmark_start(store.folder, record["id"])
    return record


def _require_whole(store: Store, version: Version) -> None:
    """Raise if a chunk of the version is missing, since a copy of it would lack that too."""
    arrays = list(store.load(version).arrays.values())
    found = store.folder.map_small_io(StoredTensor.has_every_chunk, arrays)
    for array, is_whole in zip(arrays, found, strict=True):
        if not is_whole:
            raise DamageError(
                f"nothing was rolled back, because {version} lacks a chunk of {array.name}"
            )


def _earlier(store: Store, reference: str, history: dict[str, list[Version]]) -> Version:
    version = store.resolve(reference)
    if version.model not in history:
        raise NotFoundError(f"{reference} is outside the chosen prefix")
    *earlier, current = history[version.model]
    if reference != version.model:
        if version == current:
            raise UsageError(f"{version} is the current version already")
        return version
    # Not a version that lost a race for the current one's number: it was never in use.
    earlier = [other for other in earlier if other.number < current.number]
    if not earlier:
        raise NotFoundError(f"{reference} has no earlier version")
    return earlier[-1]


def _before_run(
    store: Store, run: str, history: dict[str, list[Version]], skipped: list[Record]
) -> list[Version]:
    """Return the versions that `run` replaced, from the headers: a killed run has no record."""
    currents = [versions[-1] for versions in history.values()]
    targets, ours = [], set()
    for current, header in zip(currents, store.headers(currents), strict=True):
        if not isinstance(header, Header) or header.run != run:
            continue
        ours.add(current.model)
        parent = Version(current.model, header.parent or "")
        if parent in history[current.model]:
            targets.append(parent)
        else:
            skipped.append({"name": current.model, "reason": "it has no earlier version"})
    try:
        models = records.read_run(store.folder, run).get("models", [])
    except NotFoundError:
        if not ours:
            raise
        models = []
    others = history.keys() - ours
    for model in models:
        if (model.get("published") or model.get("restores")) and model["name"] in others:
            skipped.append({"name": model["name"], "reason": "it has changed since that run"})
    return targets


def _last_run(store: Store, history: dict[str, list[Version]]) -> str:
    headers = store.headers([versions[-1] for versions in history.values()])
    runs = {header.run for header in headers if isinstance(header, Header)}
    if not runs:
        raise NotFoundError(f"{store.folder.url} has no models")
    return max(runs)


def remove(store: Store, references: Sequence[str], force: bool = False) -> Record:
    """Remove whole models, or single versions. Their weights stay until `gc`."""
    with Lease(store.folder, "edit") as lease:
        traces = Traces.read(store.folder)
        history, doomed = store.history(), set[Version]()
        for reference in references:
            doomed.update(history.get(reference) or [store.resolve(reference)])
        tags = store.tags.holding(doomed)
        if tags and not force:
            version = min(v for tagged in tags.values() for v in tagged.values() if v in doomed)
            names = [name for name, tagged in tags.items() if version in tagged.values()]
            raise ZooportError(f"{version} is tagged {', '.join(names)}; --force untags it too")
        _refuse_kept(traces, doomed)
        _refuse_condemned(traces, _uncovered(history, doomed), "would become current")

        # The record comes first, so that `check` never takes these for lost.
        record = _new_record(store, "rm", models=_rows(sorted(doomed)))
        keys = [version.key for version in doomed]
        if not _write_record(store, record):
            records.mark_removed(store.folder, keys)
        for name, tagged in tags.items():
            lease.require()
            store.tags.write(name, set(tagged.values()) - doomed, lease.key)
        if tags:
            store.tags.update_index()
        # Oldest first, so that no old version becomes current.
        delete_files(store.folder, lease, keys, in_order=True)
    return record


def _refuse_kept(traces: Traces, versions: Iterable[Version]) -> None:
    for version in sorted(versions):
        if holder := traces.keeper(version.key):
            raise StoreBusyError(
                f"the process {holder} was stopped while tagging {version}, and may yet do so; "
                f"try again later, or {advice(holder)}"
            )


def _uncovered(history: dict[str, list[Version]], doomed: Collection[Version]) -> Iterable[Version]:
    """Yield the versions that become current when `doomed` are removed."""
    for versions in history.values():
        if versions[-1] in doomed:
            yield from [version for version in versions if version not in doomed][-1:]


def collect_garbage(
    store: Store, retention: gc.Retention, dry_run: bool = False, forget: Collection[str] = ()
) -> Record:
    """Run `gc`, after clearing the traces of the processes in `forget`."""
    record = _new_record(store, "gc", dry_run=dry_run)
    garbage = gc.collect(store, retention, dry_run, forget)
    record |= {"models": _rows(garbage.versions), "arrays": garbage.arrays}
    record |= {"files": len(garbage.files), "bytes": sum(garbage.files.values())}
    record["traces"] = garbage.traces
    if not dry_run:
        _write_record(store, record)
    return record
