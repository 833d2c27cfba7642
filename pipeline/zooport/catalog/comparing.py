"""Resolving the arguments of `diff` to the pairs of versions that it compares."""

from __future__ import annotations

from zooport.catalog.diff import diff
from zooport.catalog.results import DiffResult
from zooport_codecs.errors import UsageError
from zooport_codecs.store import Store
from zooport_codecs.store.tag_history import changes_between


def compare(store: Store, old: str, new: str | None = None) -> DiffResult:
    """Compare two versions, or two tags that are written `@TAG`."""
    old_tag = _tag_in(store, old)
    new_tag = None if new is None else _tag_in(store, new)
    if new is not None and (old_tag is None) != (new_tag is None):
        raise UsageError("compare a tag with a tag, or a model with a model, such as MODEL@TAG")
    if old_tag is not None:
        return _compare_tags(store, old_tag, new_tag)

    first = store.resolve(old)
    second = store.resolve(first.model if new is None else new)
    if new is None and first == second:
        earlier = store.versions(first.model)[:-1]
        if not earlier:
            raise UsageError(
                f"{first.model} has only one version; name another model to compare with"
            )
        first = earlier[-1]
    return DiffResult(str(first), str(second), [], {second.model: diff(store, first, second)})


def _tag_in(store: Store, reference: str) -> str | None:
    """Return the tag that `reference` names. A model's own name may start with an @ too."""
    is_tag = reference.rfind("@") == 0 and not store.has(reference)
    return reference[1:] if is_tag else None


def _compare_tags(store: Store, old: str, new: str | None) -> DiffResult:
    changes = changes_between(store.select(tag=old), store.select(tag=new))
    details = {
        change.name: diff(store, change.old_version, change.new_version)
        for change in changes
        if change.old_version and change.new_version
    }
    return DiffResult(f"@{old}", f"@{new}" if new else "current", changes, details, of_tags=True)
