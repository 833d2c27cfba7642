"""From the names, versions and globs that users type to versions."""

from __future__ import annotations

from collections.abc import Iterable

from zooport.config.globs import matches
from zooport_codecs.errors import NotFoundError, UsageError
from zooport_codecs.store import Store, Version


def resolve_all(
    store: Store, references: Iterable[str], among: dict[str, Version]
) -> list[Version]:
    """One version for each model meant; plain names and globs choose from `among`."""
    chosen: dict[str, Version] = {}
    for reference in references:
        if reference in among:
            found = [among[reference]]
        else:
            found = [version for name, version in among.items() if matches([reference], name)]
        if not found:
            found = [store.resolve(reference)]
            if found[0].model == reference:
                raise NotFoundError(f"{reference} is outside the chosen tag or prefix")
        for version in found:
            if chosen.setdefault(version.model, version) != version:
                raise UsageError(f"both {chosen[version.model]} and {version} were asked for")
    return sorted(chosen.values())
