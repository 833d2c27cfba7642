"""The head of a graph document: what the net is and where it came from.

The checksum covers the header, and the header holds the digest of the body. So a listing reads,
and can trust, only the first few kilobytes.
"""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field, fields
from typing import Any

from zooport_codecs.document.emit import block
from zooport_codecs.document.parse import parse

DOCUMENT_VERSION = 1  # of a document's own syntax; the store has a version of its own
BODY_START = b"\nnet:\n"
_PREAMBLE = re.compile(rb'zooport: (\d+)\nchecksum: "([0-9a-f]{64})"\n')


@dataclass(frozen=True, kw_only=True)
class Header:
    format: str
    format_version: str = ""
    source_format: str = ""  # if the net was translated
    nodes_before: int = 0
    nodes: int = 0
    source_bytes: int = 0
    tensor_bytes: int = 0
    stored_bytes: int = 0  # the graph and its compressed arrays, which may be shared
    dims: list[str] = field(default_factory=list)  # named in the source's inputs and outputs
    side_files: list[str] = field(default_factory=list)  # that an export writes

    rules: dict[str, int] = field(default_factory=dict)
    dropped_rules: dict[str, str] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    migrated_to: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    verification: dict[str, Any] = field(default_factory=lambda: {"outcome": "off"})

    source_files: dict[str, str] = field(default_factory=dict)  # URL to digest
    source_revision: str = ""  # the commit, for a source on the Hugging Face Hub
    settings: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    # These four describe the latest `convert` among the version's ancestors, even after a rollback,
    # so that the next `convert` sees that nothing has changed.
    source: str = ""
    source_digest: str = ""
    settings_digest: str = ""
    converted_digest: str = ""  # the `graph_digest` of its result
    converter: str = ""
    run: str = ""
    time: str = ""
    parent: str | None = None
    restores: str | None = None

    details: dict[str, Any] = field(default_factory=dict)
    members: dict[str, dict[str, Any]] = field(default_factory=dict)  # a bundle's, by path
    graph_digest: str = ""

    @classmethod
    def of(cls, data: dict[str, Any]) -> Header:
        """Return the header with these fields. Those that a later release has added are ignored."""
        known = {item.name for item in fields(cls)}
        return cls(**{key: value for key, value in data.items() if key in known})

    def member(self, path: str) -> Header:
        """Return the header of one member of this bundle."""
        return Header.of(self.members[path])

    def by_member(self) -> dict[str, Header]:
        """Return the headers of a bundle's members by path, or else this one under no path."""
        if self.format != "bundle":
            return {"": self}
        return {path: self.member(path) for path in self.members}

    def as_member(self) -> dict[str, Any]:
        """Return the fields that a bundle keeps of this member."""
        return {key: value for key, value in vars(self).items() if value}

    @property
    def is_unverified(self) -> bool:
        """Whether the net was changed, and no runtime has shown that it still computes the same."""
        shown = self.verification["outcome"] == "passed" and "earlier" not in self.verification
        return bool(self.rules or self.steps) and not shown


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_header(header: Header) -> tuple[bytes, str]:
    """Return the text that precedes the body, and its checksum. Empty fields are left out."""
    data = {key: value for key, value in vars(header).items() if value or value == 0}
    text = block(data).encode()
    checksum = sha256(text)
    return f'zooport: {DOCUMENT_VERSION}\nchecksum: "{checksum}"\n'.encode() + text, checksum


def read_header(data: bytes) -> tuple[Header, str, int]:
    """Return the header, its checksum, and the offset of the body. Raise ValueError if damaged."""
    preamble, end = _PREAMBLE.match(data), data.find(BODY_START) + 1
    if preamble is None or not end:
        raise ValueError("it is truncated, or is not a graph document")
    if int(preamble[1]) not in range(1, DOCUMENT_VERSION + 1):
        raise ValueError(f"it has format version {int(preamble[1])}, not {DOCUMENT_VERSION}")
    text, checksum = data[preamble.end() : end], preamble[2].decode()
    if sha256(text) != checksum:
        raise ValueError("its header does not match its checksum")
    return Header.of(parse(text)), checksum, end
