"""The names of models and of their versions."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, NamedTuple

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.source import contained
from zooport_codecs.store.layout import MODELS

Kind = Literal["migrate", "convert", "rollback"]

# When two writers take the same number, the higher rank sorts last and so becomes current.
_RANKS: dict[Kind, int] = {"migrate": 1, "convert": 2, "rollback": 3}
_KEY = re.compile(rf"{MODELS}/(.+)/(\d{{8}}-\d-[a-z]+-[0-9a-f]{{12}})\.yaml", re.DOTALL)
_LONGEST_PART = 255  # bytes, on most filesystems


class Version(NamedTuple):
    """One immutable state of a model. The versions of a model sort from oldest to current."""

    model: str
    id: str

    @classmethod
    def after(cls, model: str, parent: Version | None, kind: Kind, checksum: str) -> Version:
        """Return the version that follows `parent`, for a document with this checksum."""
        number = parent.number + 1 if parent else 1
        return cls(model, f"{number:08d}-{_RANKS[kind]}-{kind}-{checksum[:12]}")

    @classmethod
    def grouped(cls, keys: Iterable[str]) -> dict[str, list[Version]]:
        """Return the versions among a store's files, by model and oldest first."""
        found: dict[str, list[Version]] = {}
        for model, id in sorted(match.groups() for match in map(_KEY.fullmatch, keys) if match):
            found.setdefault(model, []).append(cls(model, id))
        return found

    @property
    def key(self) -> str:
        return f"{MODELS}/{self.model}/{self.id}.yaml"

    @property
    def number(self) -> int:
        return int(self.id[:8])

    @property
    def kind(self) -> str:
        return self.id.split("-")[2]

    @property
    def digest(self) -> str:
        return self.id[-12:]

    def __str__(self) -> str:
        return f"{self.model}@{self.number}"


def check_name(name: str) -> None:
    """Raise unless `name` is a relative path that any storage can hold."""
    try:
        parts = name.encode().split(b"/")
    except UnicodeEncodeError:
        raise ModelError("the name is not valid UTF-8") from None
    if contained(name) != name:
        raise ModelError("the name has an empty part, or one that is a dot")
    if max(map(len, parts)) > _LONGEST_PART:
        raise ModelError(f"a part of the name is longer than {_LONGEST_PART} bytes")


def is_below(name: str, prefix: str) -> bool:
    """Return whether the model `name` is at or below `prefix`."""
    return not prefix or f"{name}/".startswith(f"{prefix}/")


def folded(name: str) -> str:
    """Return a key that is equal for names that some filesystem would take for the same."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())
