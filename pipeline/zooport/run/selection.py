"""Choosing the stored models that a run works on."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.catalog.references import resolve_all
from zooport.results import ModelResult
from zooport.run.session import Session
from zooport_codecs.document.header import Header
from zooport_codecs.errors import NotFoundError
from zooport_codecs.store import Version


def select(
    session: Session, references: Sequence[str] = (), tag: str | None = None
) -> dict[Version, Header]:
    """The versions with their headers. One that cannot be read is a failed model of the run."""
    store, options = session.store, session.options
    selects, selects_file = session.settings.selects, session.settings.selects_file
    among = store.select(options.prefix, tag)
    versions = resolve_all(store, references, among, options.prefix)
    versions = [
        version for version in versions if selects(version.model) or selects_file(version.model)
    ]
    if not versions:
        raise NotFoundError(f"no model of {store.folder.url} is selected")
    readable = {}
    for version, header in zip(versions, store.headers(versions), strict=True):
        if isinstance(header, Header):
            if header.format == "file" or selects(version.model):
                readable[version] = header
        else:
            error = f"{version.model}: {header}"
            failure = ModelResult(version.model, "unknown", "failed", error, version=version.id)
            session.result.models.append(failure)
    return readable
