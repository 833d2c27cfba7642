"""The Python API for reading a store."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from zooport.catalog.model import Model, ModelInfo
from zooport_codecs.formats.output import reading_threads
from zooport_codecs.storage import Location
from zooport_codecs.store import Store, Version


def open_store(
    url: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> ModelStore:
    """Open an existing store. Read access is enough."""
    return ModelStore(Store.open(Location.of(url, storage_options)))


class ModelStore:
    """A store that is open for reading."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __iter__(self) -> Iterator[str]:
        """Yield the models' names, from one listing."""
        return iter(self._store.history())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._store.has(name)

    def ls(self, prefix: str = "", tag: str | None = None) -> list[ModelInfo]:
        """Return the current version of each model below `prefix`, or the one that `tag` names."""
        return self._infos(list(self._store.select(prefix, tag).values()))

    def log(self, name: str) -> list[ModelInfo]:
        """Return the versions of a model, the current one first."""
        return self._infos(self._store.versions(name)[::-1])

    def load(self, model: str) -> Model:
        """Load `MODEL`, `MODEL@VERSION` or `MODEL@TAG`. No weights are read yet."""
        version = self._store.resolve(model)
        header, net, _ = self._store.load(version)
        find_tags = partial(self._store.tags.of, version)
        return Model(
            ModelInfo.of(version, header), net, find_tags, reading_threads(self._store.folder)
        )

    def _infos(self, versions: list[Version]) -> list[ModelInfo]:
        headers = self._store.folder.map_small_io(self._store.header, versions)
        tags = self._store.tags.by_version({version.model for version in versions})
        return [ModelInfo.of(v, h, tags.get(v)) for v, h in zip(versions, headers, strict=True)]

    def __repr__(self) -> str:
        return f"<ModelStore {self._store.folder.url}>"
