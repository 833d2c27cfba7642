"""`tag`, `rollback`, `copy`, `diff` and `gc`, for Python and for the command line alike.

From the file `config` they take `prefix`, `gate` and the storage options, and `copy` takes `tag`
too. Keywords win over it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from zooport.catalog import comparing, copying, removing, tagging
from zooport.catalog import rollback as rolling_back
from zooport.catalog.results import CopyResult, DiffResult, GcResult, RollbackResult, TagResult
from zooport.config import Settings
from zooport.options import Options
from zooport_codecs.errors import UsageError
from zooport_codecs.storage import Location
from zooport_codecs.storage.location import PathOrUrl
from zooport_codecs.store import Store
from zooport_codecs.store.gc import Retention

Models: TypeAlias = str | Sequence[str] | None
StorageOptions: TypeAlias = Mapping[str, Any] | None


def tag(
    store: PathOrUrl,
    name: str,
    models: Models = None,
    *,
    from_tag: str | None = None,
    gate: bool | None = None,
    delete: bool = False,
    dry_run: bool = False,
    prefix: str | None = None,
    config: PathOrUrl | None = None,
    store_options: StorageOptions = None,
) -> TagResult:
    """Move the tag `name` to the current versions of `models`, or to those of `from_tag`.

    If `gate` refuses, nothing moves and the result is not `ok`.
    """
    if delete and (from_tag is not None or gate):
        raise UsageError("--delete goes with neither --from nor --gate")
    options = _options(config, prefix=prefix, gate=gate, store_options=store_options)
    opened, references, prefix = _open(store, options), _references(models), _prefix(options)
    if delete:
        return tagging.untag(opened, name, references, prefix, dry_run)
    return tagging.tag(opened, name, references, prefix, from_tag, options.gate, dry_run)


def rollback(
    store: PathOrUrl,
    models: Models = None,
    *,
    run: str | None = None,
    tag: str | None = None,
    prefix: str | None = None,
    config: PathOrUrl | None = None,
    store_options: StorageOptions = None,
) -> RollbackResult:
    """Go back to earlier versions of `models`, undo a `run`, or undo the last move of a `tag`."""
    if (run is not None) == (models is not None or tag is not None):
        raise UsageError("give either MODEL or --run, or --tag with or without MODEL")
    options = _options(config, prefix=prefix, store_options=store_options)
    opened = _open(store, options)
    if tag is not None:
        return tagging.undo_last_move(opened, tag, _references(models), _prefix(options))
    return rolling_back.rollback(opened, _references(models), run, _prefix(options))


def copy(
    store: PathOrUrl,
    dest: PathOrUrl,
    models: Models = None,
    *,
    tag: str | None = None,
    dry_run: bool = False,
    prefix: str | None = None,
    config: PathOrUrl | None = None,
    store_options: StorageOptions = None,
    dest_options: StorageOptions = None,
) -> CopyResult:
    """Copy every version of `models`, or those of `tag`, into the store `dest`, with their tags."""
    options = _options(
        config, tag=tag, prefix=prefix, store_options=store_options, dest_options=dest_options
    )
    source, target = _open(store, options), Store(Location.of(dest, options.dest_options))
    return copying.copy(source, target, _references(models), options.tag, _prefix(options), dry_run)


def diff(
    store: PathOrUrl,
    old: str,
    new: str | None = None,
    *,
    config: PathOrUrl | None = None,
    store_options: StorageOptions = None,
) -> DiffResult:
    """Compare two versions or models, or two tags that are written `@TAG`."""
    return comparing.compare(_open(store, _options(config, store_options=store_options)), old, new)


def gc(
    store: PathOrUrl,
    *,
    keep_last: int | None = None,
    keep_days: float | None = None,
    dry_run: bool = False,
    forget: str | Sequence[str] = (),
    config: PathOrUrl | None = None,
    store_options: StorageOptions = None,
) -> GcResult:
    """Remove the old versions that no limit and no tag keeps, and the arrays that none uses."""
    if forget and dry_run:
        raise UsageError("give either --forget or --dry-run")
    if keep_last is not None and keep_last < 1:
        raise UsageError("keep_last must be at least 1")
    if keep_days is not None and not keep_days >= 0:
        raise UsageError("keep_days must be a number from 0 up")
    opened = _open(store, _options(config, store_options=store_options))
    retention = Retention(keep_last, keep_days)
    return removing.collect_garbage(opened, retention, dry_run, _listed(forget))


def _options(config: PathOrUrl | None, **keywords: Any) -> Options:
    given = {key: value for key, value in keywords.items() if value is not None}
    return Settings.load(config, given).options


def _open(store: PathOrUrl, options: Options) -> Store:
    return Store.open(Location.of(store, options.store_options))


def _prefix(options: Options) -> str:
    return options.prefix.strip("/")


def _references(models: Models) -> Sequence[str]:
    if models is None:
        return ()
    references = _listed(models)
    if not references:  # most likely a filter that nothing has passed
        raise UsageError("`models` is empty; leave it out to mean all models")
    return references


def _listed(words: str | Sequence[str]) -> Sequence[str]:
    return [words] if isinstance(words, str) else list(words)
