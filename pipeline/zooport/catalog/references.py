"""Resolving the names, versions and globs that users type."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from zooport.config.globs import matches
from zooport_codecs.errors import NotFoundError, UsageError
from zooport_codecs.store import Store, Version
from zooport_codecs.store.versions import is_below


def resolve_all(
    store: Store, references: Sequence[str], among: dict[str, Version], prefix: str = ""
) -> list[Version]:
    """Return one version for each model meant; plain names and globs choose from `among`.

    No references stand for all of `among`.
    """
    if not references:
        return list(among.values())

    def resolve(reference: str) -> list[Version]:
        if reference in among:
            return [among[reference]]
        if found := [among[name] for name in among if matches([reference], name, prefix)]:
            return found
        version = store.resolve(reference)
        if version.model == reference:
            raise NotFoundError(f"{reference} is outside the chosen tag or prefix")
        return [version]

    return one_per_model(version for reference in references for version in resolve(reference))


def name_filter(
    references: Sequence[str], known: Collection[str], prefix: str = ""
) -> Callable[[str], bool]:
    """Return a test for the names below `prefix` that `references` select; none selects all.

    A reference that is one of the `known` names selects only that model. Any other is a glob.
    """
    exact = {name for name in references if name in known and is_below(name, prefix)}
    globs = [reference for reference in references if reference not in exact]

    def is_selected(name: str) -> bool:
        if not is_below(name, prefix):
            return False
        return not references or name in exact or matches(globs, name, prefix)

    return is_selected


def one_per_model(versions: Iterable[Version]) -> list[Version]:
    """Return the distinct versions in order. Two of one model are an error."""
    chosen: dict[str, Version] = {}
    for version in versions:
        if chosen.setdefault(version.model, version) != version:
            raise UsageError(f"both {chosen[version.model]} and {version} were asked for")
    return sorted(chosen.values())
