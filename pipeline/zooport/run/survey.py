"""Setting a source beside its store: which files are models, whose they are, and what has gone."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from zooport.config import Settings
from zooport.run.discover import discover
from zooport.run.memory import Memory
from zooport.run.origins import FileOrigin, named_dims
from zooport.run.scratch import scratch_folder
from zooport_codecs.document.header import Header
from zooport_codecs.errors import DamageError, NotFoundError, UsageError
from zooport_codecs.formats import all_formats
from zooport_codecs.storage import Location
from zooport_codecs.storage.folder import join
from zooport_codecs.store import Store, Version


class Survey:
    """Files go by their keys below the source. Each has a memo, from the cache or made here."""

    def __init__(self, source: Location, store: Store, settings: Settings) -> None:
        self._store, self._settings, self._prefix = store, settings, settings.options.prefix
        self.zoo = discover(source, store.location)
        self.stored = store.current()
        self.memory = Memory(store.folder, self.zoo.folder.url, self._prefix)
        self.memos = self.memory.memos

        self._keys = [key for key in sorted(self.zoo.entries) if self.zoo.covers(key)]
        self.fresh = {key for key in self._keys if self.zoo.is_unchanged(self.memos.get(key, {}))}
        self._sniff([key for key in self._keys if key not in self.fresh])
        self._claimed = {part for key in self._keys for part in self.memos[key].get("claims", ())}
        models = [key for key in self._keys if "format" in self.memos[key]]
        self._models = [key for key in models if key not in self._claimed]
        self.selected = [key for key in self._models if settings.selects(self.name(key))]
        others = (key for key in self._keys if "format" not in self.memos[key])
        self._wanted = [key for key in others if settings.selects_file(self.name(key))]
        if not self.selected and not self._wanted:
            raise NotFoundError(self._nothing_found(source))

    def name(self, key: str) -> str:
        return join(self._prefix, key)

    def current(self, key: str) -> Version | None:
        return self.stored.get(self.name(key))

    def header(self, key: str) -> Header | None:
        with suppress(DamageError, NotFoundError):
            return (version := self.current(key)) and self._store.header(version)
        return None

    def size(self, key: str) -> int:
        memo = self.memos[key]
        return int(memo.get("size") or self.zoo.likely_size(key, memo.get("parts", ())))

    def other_files(self) -> tuple[list[str], int]:
        """The files to store as they are, and how many to pass over, once the models are done."""
        folders = {f"/{posixpath.dirname(key)}/" for key in self._wanted}
        for key in self._models if folders else ():
            home = f"/{posixpath.dirname(key)}/".replace("//", "/")
            if "parts" not in self.memos[key] and any(f.startswith(home) for f in folders):
                self._look_inside(key)
        parts = (part for key in self._models for part in self.memos[key].get("parts", ()))
        others = set(self._keys) - {*self._models, *self._claimed, *parts}
        files = [key for key in self._wanted if key in others]
        return files, len(others) - len(files)

    def check_dims(self, wanted: set[str]) -> None:
        """Refuse a name that no model has, reading as few models as it takes."""
        found: set[str] = set()
        known_first = sorted(
            self.selected, key=lambda k: ("dims" not in self.memos[k], self.size(k))
        )
        for key in (*known_first, *(self._gone() if wanted else ())):
            if wanted <= found:
                return
            if key in self.zoo.entries and "dims" not in self.memos[key]:
                self._look_inside(key)
            dims = self.memos.get(key, {}).get("dims")
            if dims is None:  # one model that is broken or gone must not stop the others
                dims = header.dims if (header := self.header(key)) else ()
            found.update(dims)
        if missing := wanted - found:
            raise UsageError(
                f"--dim: no selected model has a dimension named {', '.join(sorted(missing))}; "
                f"they have {', '.join(sorted(found)) or 'none with names'}"
            )

    def departed(self) -> list[str]:
        """The stored models that came from this source, and that it no longer has."""

        def came_from_here(key: str) -> bool:
            current, memo = self.stored[self.name(key)], self.memos.get(key, {})
            if "result" not in memo and memo.get("departed", [None])[0] != current.id:
                here = (header := self.header(key)) and header.source == self.zoo.url_of(key)
                self.memory.note(key, memo := {"departed": [current.id, bool(here)]})
            return "result" in memo or bool(memo["departed"][1])

        for key in self.memos.keys() - self.zoo.entries.keys():
            if self.zoo.covers(key) and self.current(key) is None:
                self.memory.forget(key)
        gone = self._gone()
        ours = self._store.folder.map_small_io(came_from_here, gone)
        return [self.name(key) for key, is_ours in zip(gone, ours, strict=True) if is_ours]

    def _gone(self) -> list[str]:
        below = self._prefix and f"{self._prefix}/"
        keys = (name.removeprefix(below) for name in self.stored if name.startswith(below))
        absent = (key for key in keys if key not in self.zoo.entries and self.zoo.covers(key))
        return [key for key in absent if self._settings.selects(self.name(key))]

    def _sniff(self, keys: Sequence[str]) -> None:
        def sniff(key: str) -> dict[str, Any]:
            memo = self.zoo.sniff(key)
            header = None if "format" in memo else self.header(key)
            if header and header.format != "file" and header.source == self.zoo.url_of(key):
                memo["format"] = header.format  # a model that is now garbage must fail
            return memo

        for key, memo in zip(keys, self.zoo.folder.map_small_io(sniff, keys), strict=True):
            self.memory.note(key, only(self.memos.get(key, {}), ["adopted", "parts"]) | memo)

    def _look_inside(self, key: str) -> None:
        """Learn the side files and dimensions of a model that no task has decoded."""
        memo = dict(self.memos[key])
        if self.zoo.versions:
            return
        version = self._settings.for_model(self.name(key)).source_version.get(memo["format"])
        with scratch_folder() as scratch:
            origin = FileOrigin(self.zoo.location, key, memo["format"], version, scratch)
            with suppress(Exception):  # if it is selected, its task will say what is wrong
                memo["dims"] = named_dims(origin.decode())
            memo["parts"] = sorted({*memo.get("parts", ()), *origin.inputs()["parts"]})
        self.memory.note(key, memo)

    def _nothing_found(self, source: Location) -> str:
        if count := len(self._models):
            return f"--include and --exclude leave none of the {count} models in {source!r}"
        formats = [f"{name} ({', '.join(f.suffixes)})" for name, f in all_formats().items()]
        return (
            f"there are no models in {source!r}: none of its {len(self._keys)} matching files is, "
            f"by suffix or content, {', '.join(formats)}"
        )


def only(memo: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: memo[key] for key in keys if key in memo}
