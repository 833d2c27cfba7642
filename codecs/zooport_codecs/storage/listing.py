"""The entries of a folder's listing."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from zooport_codecs.errors import StorageError

TOOL_FOLDERS = (".git", ".cache")  # what git and the Hub's client keep beside a model's files


class Entry(NamedTuple):
    size: int
    fingerprint: str | None  # changes whenever the content may have; None if unknown
    modified: float  # by the storage's clock
    executable: bool = False  # known only on local disks
    # If false, the file must be fetched in one request, and `size` may be less than its length.
    has_ranges: bool = True


@dataclass
class Listing:
    """The files of a source, with the places that could not be looked into. All go by key."""

    files: dict[str, Entry] = field(default_factory=dict)
    empty_folders: set[str] = field(default_factory=set)
    unreadable: dict[str, StorageError] = field(default_factory=dict)
    broken_links: set[str] = field(default_factory=set)  # also in `files`; reading one fails

    def may_hide(self, key: str) -> bool:
        """Return whether `key` may exist unlisted, so that it must not be taken for deleted."""
        while key:
            if key in self.unreadable or key in self.broken_links:
                return True
            key = key.rpartition("/")[0]
        return False
