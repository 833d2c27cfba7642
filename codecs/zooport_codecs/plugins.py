"""Finding plug-ins. Formats, passes, migrations, translators and verifiers are entry points."""

from __future__ import annotations

from collections import defaultdict
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@cache
def _groups() -> dict[str, dict[str, EntryPoint]]:
    from importlib.metadata import entry_points

    installed = entry_points()  # once, since this looks at every distribution
    groups: dict[str, dict[str, EntryPoint]] = defaultdict(dict)
    for kind in ("formats", "passes", "migrations", "translators", "verifiers"):
        points = sorted(installed.select(group=f"zooport.{kind}"), key=lambda point: point.name)
        groups[kind] = {point.name: point for point in points}
    return groups


def plugins(kind: str) -> dict[str, EntryPoint]:
    """Return the entry points of the group `zooport.<kind>` by name, not yet imported."""
    return _groups()[kind]
