"""The record that `export` keeps in DEST of what it has written there."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from zooport_codecs.errors import StorageError
from zooport_codecs.storage import Entry, Folder

MANIFEST = ".zooport-export.json"


@dataclass
class Exported:
    """One model in DEST."""

    recipe: list[Any]  # what it was made from
    files: dict[str, str | None]  # the fingerprint of each, by key


class Manifest:
    """It only saves work and protects files: without it, an export writes more and removes less."""

    def __init__(self, dest: Folder) -> None:
        self._dest = dest
        self.models: dict[str, Exported] = {}
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            models = json.loads(dest.read_if_present(MANIFEST) or b"")["models"]
            self.models = {name: Exported(**fields) for name, fields in models.items()}
        self._owners = Counter(key for model in self.models.values() for key in model.files)

    def files_of(self, name: str) -> dict[str, str | None]:
        return self.models[name].files if name in self.models else {}

    def is_current(
        self, name: str, recipe: list[Any], look_up: Callable[[str], Entry | None]
    ) -> bool:
        """Return whether DEST has the model as `recipe` makes it, with every file untouched."""
        model = self.models.get(name)
        if model is None or model.recipe != recipe:
            return False
        for key, fingerprint in model.files.items():
            entry = look_up(key)
            if entry is None or fingerprint is None or entry.fingerprint != fingerprint:
                return False
        return True

    def replace(self, name: str, model: Exported) -> None:
        """Record `model`, and remove the files of its last export that no model has now."""
        old = self.files_of(name)
        self.models[name] = model
        self._owners.update(model.files.keys())
        self._owners.subtract(old.keys())
        for key, fingerprint in old.items():
            entry = None if self._owners[key] else self._dest.stat(key)
            if entry is not None and entry.fingerprint == fingerprint:
                self._dest.delete(key)

    def save(self) -> None:
        with suppress(StorageError):
            # Writing a file that models share has changed its fingerprint for all of them.
            shared = {key: self._dest.stat(key) for key, n in self._owners.items() if n > 1}
            for model in self.models.values():
                for key in model.files.keys() & shared.keys():
                    entry = shared[key]
                    model.files[key] = entry.fingerprint if entry else None
            models = {name: asdict(model) for name, model in self.models.items()}
            self._dest.write(MANIFEST, json.dumps({"models": models}).encode(), durable=False)
