"""The small commands that change a store. Each returns the record that it leaves in `runs/`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from zooport.catalog.references import one_each, resolve_all
from zooport_codecs import __version__
from zooport_codecs.document.header import Header
from zooport_codecs.errors import DamageError, NotFoundError, UsageError, ZooportError
from zooport_codecs.store import Store, Version, gc, records
from zooport_codecs.store.leases import Lease
from zooport_codecs.store.tags import check_tag

Record = dict[str, Any]


def _new_record(store: Store, command: str, **fields: Any) -> Record:
    started = {"id": records.new_run_id(command), "command": command, "started": records.now()}
    return {**started, "store": store.folder.url, **fields}


def _rows(versions: Iterable[Version]) -> list[dict[str, Any]]:
    return [{"name": version.model, "version": version.id} for version in versions]


def _recorded(store: Store, record: Record) -> Record:
    records.write_run(store.folder, record)
    return record


def tag(store: Store, name: str, references: Sequence[str], prefix: str = "") -> Record:
    """Point the tag at the chosen versions, or at all current ones; others it keeps as they are."""
    check_tag(name)
    with Lease(store.folder, "edit") as lease:
        current = store.select(prefix)
        chosen = resolve_all(store, references, current, prefix)
        if not chosen:
            raise NotFoundError(f"{store.folder.url} has no models to tag")
        tagged = {}
        if references or prefix:
            with suppress(NotFoundError):
                tagged = store.tags.read(name)
        previous = _rows(tagged.values())
        lease.require()
        store.tags.write(name, (tagged | {version.model: version for version in chosen}).values())
    record = _new_record(store, "tag", tag=name, models=_rows(chosen), previous=previous)
    return _recorded(store, record)


def untag(store: Store, name: str, references: Sequence[str], prefix: str = "") -> Record:
    """Take the chosen models out of the tag, or delete all of it."""
    with Lease(store.folder, "edit") as lease:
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
            store.tags.write(name, [tagged[model] for model in rest])
        else:
            store.tags.delete(name)
    return _recorded(store, _new_record(store, "tag", tag=name, models=[], removed=_rows(chosen)))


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

        try:
            store.folder.map_io(restore, targets)
        finally:
            record["models"].sort(key=lambda row: row["name"])
            if record["models"]:
                _recorded(store, record)
    return record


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
    """From the headers, since a run that was killed has no record."""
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
        history, doomed = store.history(), set[Version]()
        for reference in references:
            doomed.update(history.get(reference) or [store.resolve(reference)])
        tags = {v: names for v, names in store.tags.by_version().items() if v in doomed}
        if tags and not force:
            version = min(tags)
            raise ZooportError(
                f"{version} is tagged {', '.join(tags[version])}; --force untags it too"
            )
        # The record comes first, so that `check` never takes these for lost.
        record = _recorded(store, _new_record(store, "rm", models=_rows(sorted(doomed))))
        for name in sorted({name for names in tags.values() for name in names}):
            store.tags.write(name, set(store.tags.read(name).values()) - doomed)
        for version in sorted(doomed):  # oldest first, so that no old version becomes current
            lease.require()
            store.folder.delete(version.key)
        store.folder.flush(version.key for version in doomed)
    return record


def collect_garbage(store: Store, retention: gc.Retention, dry_run: bool = False) -> Record:
    record = _new_record(store, "gc", dry_run=dry_run)
    garbage = gc.collect(store, retention, dry_run)
    record |= {"models": _rows(garbage.versions), "arrays": garbage.arrays}
    record |= {"files": len(garbage.files), "bytes": sum(garbage.files.values())}
    return record if dry_run else _recorded(store, record)
