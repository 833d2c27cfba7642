"""Tags: named sets of versions, each in one file so that it moves all at once."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from zooport_codecs.document.emit import flow
from zooport_codecs.document.header import sha256
from zooport_codecs.document.parse import parse
from zooport_codecs.errors import DamageError, NotFoundError, UsageError, did_you_mean
from zooport_codecs.storage import Folder
from zooport_codecs.store.layout import TAGS
from zooport_codecs.store.versions import Version

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,99}")  # a leading letter tells it from a version


def check_tag(tag: str) -> None:
    if not _NAME.fullmatch(tag):
        raise UsageError(
            f"{tag!r} cannot be a tag: start with a letter, then use up to 99 letters, digits, "
            "dots, dashes and underscores"
        )


def _sealed(text: bytes) -> bytes:
    return f'checksum: "{sha256(text)}"\n'.encode() + text


class Tags:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        files = [name for name in self._folder.children(TAGS) if name.endswith(".yaml")]
        return sorted(filter(_NAME.fullmatch, (name.removesuffix(".yaml") for name in files)))

    def read(self, tag: str) -> dict[str, Version]:
        data = self._folder.read_if_present(self._key(tag))
        if data is None:
            hint = did_you_mean(tag, self.names())
            raise NotFoundError(f"{self._folder.url} has no tag {tag!r}{hint}")
        text = data.partition(b"\n")[2]
        if _sealed(text) != data:
            raise DamageError(f"the tag {self._folder.url_of(self._key(tag))} is damaged")
        return {model: Version(model, id) for model, id in parse(text)["versions"] or ()}

    def by_version(self, strict: bool = True) -> dict[Version, list[str]]:
        """Unless `strict`, a tag that is damaged, or has just been deleted, is left out."""

        def read(tag: str) -> dict[str, Version]:
            with suppress(*() if strict else (DamageError, NotFoundError)):
                return self.read(tag)
            return {}

        names, found = self.names(), dict[Version, list[str]]()
        for tag, versions in zip(names, self._folder.map_io(read, names), strict=True):
            for version in versions.values():
                found.setdefault(version, []).append(tag)
        return found

    def write(self, tag: str, versions: Iterable[Version]) -> None:
        lines = [f"- {flow(list(version))}\n" for version in sorted(versions)]
        self._folder.write(self._key(tag), _sealed("".join(["versions:\n", *lines]).encode()))
        self._folder.flush([self._key(tag)])

    def delete(self, tag: str) -> None:
        self._folder.delete(self._key(tag))

    def _key(self, tag: str) -> str:
        check_tag(tag)
        return f"{TAGS}/{tag}.yaml"
