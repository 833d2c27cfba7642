"""What earlier runs learnt about each file, kept in the store's `cache/`."""

from __future__ import annotations

import time
from typing import Any

from zooport.results import ModelResult
from zooport_codecs import __version__
from zooport_codecs.document.header import sha256
from zooport_codecs.formats import all_formats
from zooport_codecs.storage import Folder
from zooport_codecs.store import records

_SAVE_SECONDS = 30.0  # the most that a killed run forgets
_OF_ONE_RUN = {
    "name",
    "status",
    "reason",
    "published",
    "bytes_written",
    "seconds",
    "warnings",
    "steps",
}


class Memory:
    """Memos by key. Those of another converter are ignored, since it may judge otherwise."""

    def __init__(self, folder: Folder, *subject: str) -> None:
        self._folder = folder
        self._name = sha256("\n".join(subject).encode(errors="replace"))[:32]
        self._converter = [__version__, *all_formats()]
        data = records.read_cache(folder, self._name)
        self.memos: dict[str, dict[str, Any]] = data.get("memos", {})
        if data.get("converter") != self._converter:
            self.memos = {
                key: {"adopted": m["adopted"]} for key, m in self.memos.items() if "adopted" in m
            }
        self._unsaved = False
        self._saved = time.monotonic()

    def note(self, key: str, memo: dict[str, Any]) -> None:
        self._unsaved = self._unsaved or self.memos.get(key) != memo
        self.memos[key] = memo

    def forget(self, key: str) -> None:
        self._unsaved = self.memos.pop(key, None) is not None or self._unsaved

    def save(self, only_if_due: bool = False) -> None:
        if self._unsaved and not (only_if_due and time.monotonic() - self._saved < _SAVE_SECONDS):
            data = {"converter": self._converter, "memos": self.memos}
            records.write_cache(self._folder, self._name, data)
            self._unsaved, self._saved = False, time.monotonic()


def remembered(result: ModelResult) -> dict[str, Any]:
    """The part of a result that stays true until the model changes."""
    return {
        key: value
        for key, value in vars(result).items()
        if key not in _OF_ONE_RUN and value not in ("", {})
    }


def recalled(name: str, memo: dict[str, Any]) -> ModelResult:
    result = ModelResult(name=name, status="unchanged", **memo["result"])
    if result.error is not None:
        result.status, result.known_failure = "failed", True
    return result
