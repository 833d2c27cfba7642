"""Tags: named sets of versions, each in one file so that it moves all at once."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection
from contextlib import suppress

from zooport_codecs.document.emit import flow
from zooport_codecs.document.header import sha256
from zooport_codecs.document.parse import parse
from zooport_codecs.errors import DamageError, NotFoundError, StorageError, UsageError, did_you_mean
from zooport_codecs.storage import Folder
from zooport_codecs.store.intents import Intent
from zooport_codecs.store.layout import TAGS
from zooport_codecs.store.leases import Lease
from zooport_codecs.store.tag_index import INDEX, TagIndex
from zooport_codecs.store.versions import Version

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,99}")  # a leading letter tells it from a version
_KEY = re.compile(rf"{TAGS}/({_NAME.pattern})\.yaml")


def check_tag(tag: str) -> None:
    if not _NAME.fullmatch(tag):
        raise UsageError(
            f"{tag!r} cannot be a tag: start with a letter, then use up to 99 letters, digits, "
            "dots, dashes and underscores"
        )


def _sealed(text: bytes) -> bytes:
    return f'checksum: "{sha256(text)}"\n'.encode() + text


def tag_key(tag: str) -> str:
    check_tag(tag)
    return f"{TAGS}/{tag}.yaml"


class Tags:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted(self._fingerprints())

    def read(self, tag: str) -> dict[str, Version]:
        """Return the tag's version of each model that it includes."""
        data = self._folder.read_if_present(tag_key(tag))
        if data is None:
            hint = did_you_mean(tag, self.names())
            raise NotFoundError(f"{self._folder.url} has no tag {tag!r}{hint}")
        text = data.partition(b"\n")[2]
        if _sealed(text) != data:
            raise DamageError(f"the tag {self._folder.url_of(tag_key(tag))} is damaged")
        return {model: Version(model, id) for model, id in parse(text)["versions"] or ()}

    def protected(self) -> dict[Version, str]:
        """Return the versions that `gc` must keep, each with a tag that needs it."""
        found: dict[Version, str] = {}

        def read(tag: str) -> None:
            found.update(dict.fromkeys(self.read(tag).values(), tag))

        self._folder.map_io(read, self.names())
        return found

    def holding(self, versions: Collection[Version]) -> dict[str, dict[str, Version]]:
        """Return the content of each tag that includes one of `versions`."""

        def read(tag: str) -> dict[str, Version]:
            tagged = self.read(tag)
            return tagged if any(version in versions for version in tagged.values()) else {}

        names = self.names()
        contents = zip(names, self._folder.map_io(read, names), strict=True)
        return {tag: tagged for tag, tagged in contents if tagged}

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

    def write(self, tag: str, versions: Collection[Version], lease: str | None = None) -> None:
        """Replace the tag's content, under the caller's `edit` lease or else one of its own.

        The caller makes sure that `versions` exist, and that no trace condemns them.
        """
        if lease is None:
            with Lease(self._folder, "edit") as own:
                self.write(tag, versions, own.key)
                self.update_index()
            return
        key = tag_key(tag)
        lines = [f"- {flow(list(version))}\n" for version in sorted(versions)]
        subjects = [key, *(version.key for version in versions)]
        with Intent(self._folder, lease, "keep", subjects) as intent:
            intent.write(key, _sealed("".join(["versions:\n", *lines]).encode()))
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
        matches = ((_KEY.fullmatch(key), entry) for key, entry in self._folder.list(TAGS).items())
        return {match[1]: entry.fingerprint for match, entry in matches if match}
