"""Tags: named sets of versions. Each is one file with its history, so it moves all at once."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from zooport_codecs.document.emit import flow
from zooport_codecs.document.header import sha256
from zooport_codecs.document.parse import parse
from zooport_codecs.errors import DamageError, NotFoundError, StorageError, UsageError, did_you_mean
from zooport_codecs.storage import Folder
from zooport_codecs.store import layout
from zooport_codecs.store.intents import Intent
from zooport_codecs.store.layout import TAGS
from zooport_codecs.store.tag_history import Move, Tag, replaced_by
from zooport_codecs.store.tag_index import INDEX, TagIndex
from zooport_codecs.store.versions import Version

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,99}")  # a leading letter tells it from a version
_KEY = re.compile(rf"{TAGS}/({_NAME.pattern})\.yaml")
_MOVES = b"moves:\n"  # after the versions, so that a reader of those need not parse them


def check_tag(tag: str) -> None:
    if not _NAME.fullmatch(tag):
        raise UsageError(
            f"{tag!r} cannot be a tag: start with a letter, then use up to 99 letters, digits, "
            "dots, dashes and underscores"
        )


def _with_checksum(text: bytes) -> bytes:
    return f'checksum: "{sha256(text)}"\n'.encode() + text


def _yaml_list(items: Iterable[Any]) -> bytes:
    return "".join(f"- {flow(item)}\n" for item in items).encode()


def _versions_in(data: Mapping[str, Any]) -> dict[str, Version]:
    return {model: Version(model, id) for model, id in data["versions"] or ()}


def tag_key(tag: str) -> str:
    check_tag(tag)
    return f"{TAGS}/{tag}.yaml"


class Tags:
    """The tags of one store."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted(self._fingerprints())

    def read(self, tag: str) -> dict[str, Version]:
        """Return the tag's version of each model that it includes."""
        return _versions_in(parse(self._text(tag).partition(b"\n" + _MOVES)[0]))

    def load(self, tag: str) -> Tag:
        """Return the tag with its history."""
        data = parse(self._text(tag))
        return Tag(_versions_in(data), [Move.of(move) for move in data.get("moves", ())])

    def load_or_new(self, tag: str) -> Tag:
        """Return the tag with its history, or an empty one if there is none of that name."""
        return self.load(tag) if self._folder.stat(tag_key(tag)) else Tag()

    def _text(self, tag: str) -> bytes:
        """Return the tag's file without its first line, the checksum, after checking that."""
        data = self._folder.read_if_present(tag_key(tag))
        if data is None:
            hint = did_you_mean(tag, self.names())
            raise NotFoundError(f"{self._folder.url} has no tag {tag!r}{hint}")
        text = data.partition(b"\n")[2]
        if _with_checksum(text) != data:
            raise DamageError(f"the tag {self._folder.url_of(tag_key(tag))} is damaged")
        return text

    def protected(self, since: float | None = None) -> tuple[dict[Version, str], set[Version]]:
        """Return the tagged versions, each with one of its tags, and the tags' earlier versions."""
        tagged: dict[Version, str] = {}
        earlier: set[Version] = set()

        def read(name: str) -> None:
            tag = self.load(name)
            tagged.update(dict.fromkeys(tag.versions.values(), name))
            earlier.update(tag.earlier_versions(since))

        self._folder.map_io(read, self.names())
        return tagged, earlier

    def where(self, is_wanted: Callable[[Tag], bool]) -> dict[str, Tag]:
        """Return the tags that pass the test, by name. It reads every one."""

        def read(name: str) -> Tag | None:
            tag = self.load(name)
            return tag if is_wanted(tag) else None

        names = self.names()
        found = zip(names, self._folder.map_io(read, names), strict=True)
        return {name: tag for name, tag in found if tag is not None}

    def by_version(self, models: Collection[str]) -> dict[Version, list[str]]:
        """Return the tags on the versions of `models`, for display. Damaged tags are left out."""
        fingerprints = self._fingerprints()
        if not fingerprints:
            return {}
        index = TagIndex.parse(self._folder.read_if_present(INDEX) or b"", models)
        self._refresh(index, fingerprints, models)
        return dict(index.items())

    def of(self, version: Version) -> list[str]:
        """Return the tags on one version, for display."""
        return self.by_version([version.model]).get(version, [])

    def save(self, name: str, tag: Tag, lease: str) -> None:
        """Replace the tag's file, under the caller's `edit` lease.

        The caller makes sure that its versions exist, and that no trace condemns them.
        """
        key, versions = tag_key(name), sorted(tag.versions.values())
        text = b"versions:\n" + _yaml_list(list(version) for version in versions)
        if tag.moves:
            text += _MOVES + _yaml_list(move.to_data() for move in tag.moves)
        if replaced_by(tag.moves):  # which the `gc` of release 0.1.0 would not keep
            layout.enable(self._folder, layout.Feature.EARLIER_TAG_VALUES)
        subjects = [key, *(version.key for version in (*versions, *tag.earlier_versions()))]
        with Intent(self._folder, lease, "keep", subjects) as intent:
            intent.write(key, _with_checksum(text))
        self._folder.flush([key])

    def delete(self, tag: str, lease: str) -> None:
        key = tag_key(tag)
        with Intent(self._folder, lease, "delete", [key]) as intent:
            intent.delete(key)
        self._folder.flush([key])

    def update_index(self) -> None:
        """Bring the index up to date. Call it after changing tags; without it, reads are slower."""
        with suppress(StorageError):
            fingerprints = self._fingerprints()
            index = TagIndex.parse(self._folder.read_if_present(INDEX) or b"")
            before = dict(index.tags)
            self._refresh(index, fingerprints, None)
            if index.tags != before:
                self._folder.write(INDEX, index.encode(), durable=False)

    def _refresh(
        self, index: TagIndex, fingerprints: dict[str, str | None], models: Collection[str] | None
    ) -> None:
        """Make `index` agree with the tags' files, for `models` or for all."""
        lock = threading.Lock()

        def add(tag: str) -> None:
            try:
                tagged = self.read(tag)
            except (DamageError, NotFoundError):
                return
            versions = [v for name, v in tagged.items() if models is None or name in models]
            with lock:
                index.add(tag, fingerprints[tag], versions)

        index.keep_only(fingerprints)
        self._folder.map_io(add, sorted(fingerprints.keys() - index.tags.keys()))

    def _fingerprints(self) -> dict[str, str | None]:
        """Return the fingerprint of each tag's file, by the tag's name."""
        return {
            match[1]: entry.fingerprint
            for key, entry in self._folder.list(TAGS).items()
            if (match := _KEY.fullmatch(key))
        }
