"""This module decides where in DEST each layout of `export` puts a model."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from zooport_codecs.formats import all_formats
from zooport_codecs.formats.bundle import BUNDLE
from zooport_codecs.storage.folder import join


class Place(NamedTuple):
    """Says where in DEST one model's files go."""

    folder: str  # below DEST
    main: str  # the main file in that folder; a bundle has none
    is_whole_folder: bool  # whether the folder is this model's alone, and so changes as one

    @property
    def key(self) -> str:
        """Return the name that the manifest records the model under."""
        return self.folder if self.is_whole_folder else self.key_of(self.main)

    def key_of(self, path: str) -> str:
        return join(self.folder, path)


def tree_place(name: str, format: str) -> Place:
    """Return the place of a model in the layout `tree`, which is its name."""
    if format == BUNDLE:
        return Place(name, "", is_whole_folder=True)
    return Place(*posixpath.split(name), is_whole_folder=False)


def serving_name(name: str, format: str, prefix: str) -> str:
    """Return the folder that holds a model's numbered versions, which is its name to a server."""
    if name == prefix:
        name = posixpath.basename(name)
    elif prefix:
        name = name.removeprefix(f"{prefix}/")
    return name.removesuffix(_suffix(name, format)).replace("/", "_")


def serving_place(name: str, format: str, folder: str, number: int) -> Place:
    """Return the place of one numbered version in the layout `serving`."""
    main = "" if format == BUNDLE else f"model{_suffix(name, format).lower()}"
    return Place(f"{folder}/{number}", main, is_whole_folder=True)


def server_folder(key: str) -> str:
    """Return the `serving_name` that a key in DEST lies under."""
    return key.partition("/")[0]


def highest_number(names: Iterable[str]) -> int:
    """Return the highest of the names that a server takes for version numbers, or 0."""
    return max((int(name) for name in names if name.isascii() and name.isdigit()), default=0)


def _suffix(name: str, format: str) -> str:
    """Return the end of `name` that tells its format, such as `.safetensors.index.json`."""
    if format == BUNDLE:
        return ""
    name, codec = posixpath.basename(name), all_formats().get(format)
    suffixes = codec.suffixes if codec else ()
    for suffix in sorted(suffixes, key=len, reverse=True):
        if name[1:].lower().endswith(suffix):
            return name[-len(suffix) :]
    return posixpath.splitext(name)[1]
