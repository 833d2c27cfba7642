"""Publishing copies of earlier versions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from zooport.catalog import tagging
from zooport.catalog.references import one_per_model
from zooport.catalog.results import Restored, RollbackResult, Skipped
from zooport.config.globs import matches
from zooport_codecs import __version__
from zooport_codecs.document.header import Header
from zooport_codecs.errors import DamageError, NotFoundError, UsageError, ZooportError
from zooport_codecs.store import Store, Version, records
from zooport_codecs.store.arrays import StoredTensor
from zooport_codecs.store.leases import Lease

History: TypeAlias = Mapping[str, list[Version]]

_NO_EARLIER = "it has no earlier version"


def rollback(
    store: Store, references: Sequence[str], run: str | None = None, prefix: str = ""
) -> RollbackResult:
    """Publish copies of the named versions, or of those before the current or before `run`.

    For a run that moved tags, move those back instead.
    """
    if run is not None and (undone := _undo_tag_moves(store, run, prefix)):
        return undone

    result = RollbackResult.start(store, "rollback")
    with Lease(store.folder, "write") as lease:
        history = store.history(prefix)
        if run is None:
            found = (_targets(store, r, history, prefix, result.skipped) for r in references)
            targets = one_per_model(version for versions in found for version in versions)
        else:
            result.undoes = _last_run(store, history) if run == "last" else run
            targets = _before_run(store, result.undoes, history, result.skipped)
        store.folder.map_small_io(lambda target: _require_complete(store, target), targets)

        def restore(target: Version) -> None:
            version = _publish_copy(store, target, history[target.model][-1], result, lease)
            result.models.append(Restored(version.model, version.id, target.id))

        records.mark_start(store.folder, result.id)
        try:
            store.folder.map_io(restore, targets)
        finally:
            result.models.sort(key=lambda model: model.name)
            if result.models:
                records.write_run(store.folder, result.to_json())
        records.unmark_start(store.folder, result.id)
    return result


def _undo_tag_moves(store: Store, run: str, prefix: str) -> RollbackResult | None:
    """Undo what `run` did to tags. Return None for a run that may have published versions."""
    command = records.command_of(run)
    if command == "rollback":
        return tagging.undo_run(store, run, prefix)
    if command in ("tag", "copy"):
        if undone := tagging.undo_run(store, run, prefix):
            return undone
        records.read_run(store.folder, run)  # a mistyped id gets its own error
        raise NotFoundError(f"no tag's history has a move by the run {run}")
    if command in ("rm", "gc"):
        records.read_run(store.folder, run)
        raise ZooportError(f"the run {run} cannot be undone: what it removed is gone")
    return None


def _publish_copy(
    store: Store, target: Version, current: Version, result: RollbackResult, lease: Lease
) -> Version:
    header, body = store.document(target)
    with suppress(DamageError):
        # So that the next `convert` of the same source does not undo this.
        newest = store.header(current)
        basis = ("source", "source_digest", "settings_digest", "converted_digest")
        header = replace(header, **{key: getattr(newest, key) for key in basis})
    header = replace(
        header, restores=target.id, run=result.id, time=result.started, converter=__version__
    )
    return store.publish(target.model, current, "rollback", header, body, lease.key)


def _require_complete(store: Store, version: Version) -> None:
    """Raise if a chunk of the version is missing, since a copy of it would lack that too."""
    arrays = list(store.load(version).arrays.values())
    found = store.folder.map_small_io(StoredTensor.has_every_chunk, arrays)
    for array, is_whole in zip(arrays, found, strict=True):
        if not is_whole:
            raise DamageError(
                f"nothing was rolled back, because {version} lacks a chunk of {array.name}"
            )


def _targets(
    store: Store, reference: str, history: History, prefix: str, skipped: list[Skipped]
) -> Iterator[Version]:
    """Yield the versions to go back to for one name, version or glob."""
    if reference in history:
        previous = _previous(history[reference])
        if previous is None:
            raise NotFoundError(f"{reference} has no earlier version")
        yield previous
    elif names := [name for name in history if matches([reference], name, prefix)]:
        for name in names:
            if previous := _previous(history[name]):
                yield previous
            else:
                skipped.append(Skipped(name, _NO_EARLIER))
    else:
        version = store.resolve(reference)
        if version.model not in history:
            raise NotFoundError(f"{reference} is outside the chosen prefix")
        if version == history[version.model][-1]:
            raise UsageError(f"{version} is the current version already")
        yield version


def _previous(versions: Sequence[Version]) -> Version | None:
    # Not a version that lost a race for the current one's number: it was never in use.
    return max((v for v in versions if v.number < versions[-1].number), default=None)


def _before_run(store: Store, run: str, history: History, skipped: list[Skipped]) -> list[Version]:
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
            skipped.append(Skipped(current.model, _NO_EARLIER))
    try:
        models = records.read_run(store.folder, run).get("models", [])
    except NotFoundError:
        if not ours:
            raise
        models = []
    others = history.keys() - ours
    for model in models:
        if (model.get("published") or model.get("restores")) and model["name"] in others:
            skipped.append(Skipped(model["name"], "it has changed since that run"))
    return targets


def _last_run(store: Store, history: History) -> str:
    headers = store.headers([versions[-1] for versions in history.values()])
    runs = {header.run for header in headers if isinstance(header, Header)}
    if not runs:
        raise NotFoundError(f"{store.folder.url} has no models")
    return max(runs)
