"""This module chooses the stored models that a run works on."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.catalog.references import resolve_all
from zooport.config import Settings
from zooport.results import ModelResult
from zooport_codecs.document.header import Header
from zooport_codecs.errors import NotFoundError
from zooport_codecs.store import Store, Version


def select(
    store: Store, settings: Settings, references: Sequence[str] = (), tag: str | None = None
) -> tuple[dict[Version, Header], list[ModelResult]]:
    """Return the selected versions with their headers, and a failure for each unreadable one."""
    selects, selects_file = settings.selects, settings.selects_file
    among = store.select(settings.prefix, tag)
    versions = resolve_all(store, references, among, settings.prefix)
    versions = [v for v in versions if selects(v.model) or selects_file(v.model)]
    if not versions:
        raise NotFoundError(f"no model of {store.folder.url} is selected")
    readable, failures = {}, []
    for version, header in zip(versions, store.headers(versions), strict=True):
        if not isinstance(header, Header):
            failures.append(ModelResult(version.model, "unknown", "failed", version=version.id))
            failures[-1].fail(str(header), header.kind)
        elif header.format == "file" or selects(version.model):
            readable[version] = header
    return readable, failures
