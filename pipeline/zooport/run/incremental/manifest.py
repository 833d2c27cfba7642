"""This module keeps the record in DEST of what `export` has written there."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from zooport_codecs.errors import ModelError, StorageError
from zooport_codecs.formats.source import contained
from zooport_codecs.storage import Entry, Folder

MANIFEST = ".zooport-export.json"


@dataclass
class Exported:
    """Describes one model in DEST."""

    recipe: list[Any] = field(default_factory=list)  # what it was made from
    files: dict[str, str | None] = field(default_factory=dict)  # the fingerprint of each, by key
    name: str = ""  # in the store
    empty_folders: list[str] = field(default_factory=list)
    # The size and the modification time of each file on a local disk. Unlike its fingerprint,
    # they survive `chown -R`, a new hard link, and `cp -a` of the whole DEST.
    stamps: dict[str, list[float]] = field(default_factory=dict)

    def record(self, key: str, entry: Entry | None, is_local: bool) -> None:
        """Record the state of a file that has just been written."""
        self.files[key] = entry.fingerprint if entry else None
        if entry and is_local:
            self.stamps[key] = [entry.size, entry.modified]

    def is_untouched(self, key: str, entry: Entry | None) -> bool:
        """Return whether nothing has happened to the file since it was written."""
        if entry is None or entry.fingerprint is None:
            return False
        return entry.fingerprint == self.files.get(key)

    def owns(self, key: str, entry: Entry | None) -> bool:
        """Return whether the file was written by this export, and nobody has edited it since."""
        if entry is None:
            return False
        return self.is_untouched(key, entry) or self.stamps.get(key) == [entry.size, entry.modified]

    def owned_files(self, dest: Folder) -> list[str]:
        return [key for key in self.files if self.owns(key, dest.stat(key))]


class Manifest:
    """Lists the models that exports have written to DEST.

    It only saves work and protects files: without it, an export writes more and removes less.
    """

    def __init__(self, dest: Folder) -> None:
        self._dest = dest
        self.models: dict[str, Exported] = {}  # by the key of the main file or of the folder
        with suppress(ValueError, LookupError, TypeError, AttributeError, ModelError):
            self.models = _parse(dest.read_if_present(MANIFEST) or b"")
        # Models can share a side file, which stays until the last of them goes.
        self._owners = Counter(key for model in self.models.values() for key in model.files)

    def at(self, place: str) -> Exported:
        """Return the model that was written at `place`, or else an empty record."""
        return self.models.get(place) or Exported()

    def is_current(
        self, place: str, recipe: list[Any], look_up: Callable[[str], Entry | None]
    ) -> bool:
        """Return whether DEST has the model as `recipe` makes it, with every file untouched."""
        model = self.at(place)
        return (
            model.recipe == recipe
            and all(model.is_untouched(key, look_up(key)) for key in model.files)
            and all(Path(self._dest.url_of(key)).is_dir() for key in model.empty_folders)
        )

    def absorb(self, part: str, whole: str) -> None:
        """Make the files of `part` those of `whole`, whose next export replaces or removes them."""
        if part not in self.models:
            return
        owner = self.models.setdefault(whole, Exported(name=whole))
        old = self.models.pop(part)
        self._owners.subtract(old.files.keys() & owner.files.keys())
        owner.recipe = []
        owner.files = old.files | owner.files
        owner.stamps = old.stamps | owner.stamps

    def replace(self, place: str, model: Exported) -> list[str]:
        """Record `model`, and remove the files of its last export that no model has now.

        Return those of them that stay because somebody has changed them.
        """
        old = self.at(place)
        self.models[place] = model
        self._owners.update(model.files.keys())
        return self._release(old)

    def remove(self, place: str) -> list[str]:
        """Remove a model from DEST, and return the files that stay because they were changed."""
        old = self.models[place]
        changed = self._release(old)
        self._remove_empty_folders(old.empty_folders)
        del self.models[place]
        return changed

    def _release(self, model: Exported) -> list[str]:
        """Delete the files that only `model` has, and return those that were edited and stay."""
        self._owners.subtract(model.files.keys())
        changed = []
        for key in reversed(model.files):  # the main file first
            entry = None if self._owners[key] else self._dest.stat(key)
            if model.owns(key, entry):
                self._dest.delete(key)
                self._remove_empty_folders([key.rpartition("/")[0]])
            elif entry is not None:
                changed.append(key)
        return changed

    def _remove_empty_folders(self, keys: Iterable[str]) -> None:
        """Remove each of these folders and those above it, as far as they are empty."""
        root = self._dest.path_of("")
        if root is None:
            return
        for key in filter(None, keys):
            with suppress(OSError):
                for folder in (PurePosixPath(key), *PurePosixPath(key).parents[:-1]):
                    (root / folder).rmdir()

    def save(self) -> None:
        """Write the manifest. A failure is ignored, since the models are in place all the same."""
        is_local = self._dest.path_of("") is not None
        with suppress(StorageError):
            # Writing a file that models share has changed its fingerprint for all of them.
            shared = {key: self._dest.stat(key) for key, n in self._owners.items() if n > 1}
            for model in self.models.values():
                for key in model.files.keys() & shared.keys():
                    model.record(key, shared[key], is_local)
            models = {place: asdict(model) for place, model in self.models.items()}
            self._dest.write(MANIFEST, json.dumps({"models": models}).encode(), durable=False)


def _parse(data: bytes) -> dict[str, Exported]:
    """Return the models of a manifest. Raise if any of its paths leads out of DEST."""
    models = {place: Exported(**fields) for place, fields in json.loads(data)["models"].items()}
    for place, model in models.items():
        model.name = model.name or place
        for key in (place, *model.files, *model.empty_folders):
            contained(key)
    return models
