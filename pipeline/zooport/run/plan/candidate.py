"""A candidate is something that a run has selected, and that may or may not need work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zooport.run.incremental.settings import ResolvedSettings
from zooport.run.plan.bundles import BundleFolder


@dataclass(slots=True)
class Candidate:
    """Describes a selected model, plain file or bundle."""

    key: str  # in the source and in the cache
    name: str  # in the store
    source_format: str
    settings: ResolvedSettings
    bundle: BundleFolder | None = None
    members: Sequence[Candidate] = ()
    side_files: Sequence[str] = ()  # of a member, by key: they are no members of their own

    @property
    def is_translation(self) -> bool:
        return self.source_format != self.settings.format
