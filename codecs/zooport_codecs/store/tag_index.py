"""An index from versions to their tags, so that showing one model need not read every tag.

It is a cache, for display only. It holds the fingerprint of each tag's file, so a reader can tell
from one listing which tags have changed since, and read only those.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from zooport_codecs.store.layout import CACHE
from zooport_codecs.store.versions import Version

INDEX = f"{CACHE}/tags.index"


@dataclass
class TagIndex:
    """The tags on each version, as a mask with one bit for each tag.

    The first line of its file has the tags. Each further one has a model and its versions' masks.
    """

    # By tag: the fingerprint of its file, and its bit in the masks.
    tags: dict[str, tuple[str | None, int]] = field(default_factory=dict)
    masks: dict[Version, int] = field(default_factory=dict)

    @classmethod
    def parse(cls, data: bytes, models: Collection[str] | None = None) -> TagIndex:
        """Return the index of `models`, or of all. A damaged file gives an empty one."""
        try:
            first, *lines = data.splitlines()
            tags = {
                tag: (fingerprint, int(bit))
                for tag, (fingerprint, bit) in json.loads(first).items()
            }
            if lines.pop() != b"null":
                raise ValueError("it is cut short")
            wanted = {json.dumps(model).encode() for model in models or ()}
            masks: dict[Version, int] = {}
            for line in lines:
                model, _, rest = line.partition(b"\t")
                if models is None or model in wanted:
                    name, ids = json.loads(model), json.loads(rest)
                    masks |= {Version(name, id): int(mask, 16) for id, mask in ids.items()}
        except (ValueError, TypeError, LookupError, AttributeError):
            return cls()
        return cls(tags, masks)

    def encode(self) -> bytes:
        models: dict[str, dict[str, str]] = {}
        for version, mask in self.masks.items():
            models.setdefault(version.model, {})[version.id] = f"{mask:x}"
        lines = [f"{json.dumps(model)}\t{json.dumps(ids)}" for model, ids in models.items()]
        return "\n".join([json.dumps(self.tags), *lines, "null\n"]).encode()

    def keep_only(self, fingerprints: Mapping[str, str | None]) -> None:
        """Drop the tags whose files are gone, or do not have these fingerprints."""
        self.tags = {
            tag: (fingerprint, bit)
            for tag, (fingerprint, bit) in self.tags.items()
            if fingerprint is not None and fingerprints.get(tag) == fingerprint
        }
        kept = sum(1 << bit for _, bit in self.tags.values())
        self.masks = {version: mask & kept for version, mask in self.masks.items() if mask & kept}

    def add(self, tag: str, fingerprint: str | None, versions: Iterable[Version]) -> None:
        taken = {bit for _, bit in self.tags.values()}
        bit = next(bit for bit in itertools.count() if bit not in taken)
        self.tags[tag] = fingerprint, bit
        for version in versions:
            self.masks[version] = self.masks.get(version, 0) | 1 << bit

    def items(self) -> Iterator[tuple[Version, list[str]]]:
        """Yield each tagged version with its tags."""
        bits = [(tag, bit) for tag, (_, bit) in sorted(self.tags.items())]
        for version, mask in self.masks.items():
            yield version, [tag for tag, bit in bits if mask >> bit & 1]
