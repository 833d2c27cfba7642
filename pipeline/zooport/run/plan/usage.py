"""This module checks, before anything is written, that options name things that exist."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from zooport.run.incremental.settings import check_versions
from zooport.run.plan.departed import absent_keys
from zooport.run.plan.inventory import Inventory
from zooport.run.plan.names import Names
from zooport_codecs.errors import NotFoundError, UsageError
from zooport_codecs.formats import all_formats

# Each of these options has an effect only together with one of the others.
_NEEDS = {
    "samples": ("quantize",),
    "error_budget": ("quantize", "weights"),
    "weights_budget": ("weights", "quantize"),
}


def check_options(
    inventories: Sequence[Inventory], dims: set[str], names: Names, warn: Callable[[str], None]
) -> None:
    """Check the targets, the overrides, and the `dims` that the planned work would fix."""
    overrides: dict[str, bool] = {}
    for inventory in inventories:
        models = [inventory.index.name(key) for key in inventory.selected_models]
        check_versions(map(inventory.settings.for_model, models))
        for glob, is_used in inventory.settings.overrides_used(models).items():
            overrides[glob] = overrides.get(glob, False) or is_used
    for glob, is_used in overrides.items():
        if not is_used:
            warn(f"the override {glob!r} matches no selected model")
    if inventories:
        must_find = inventories[0].settings.must_find_dimension  # all have the same flags
        _check_dims(inventories, set(filter(must_find, dims)), names)


def warn_of_empty_selections(inventories: Sequence[Inventory], warn: Callable[[str], None]) -> None:
    """Warn of each variant that selects nothing, and of each `--bundle` that matches nothing."""
    variants = {inventory.settings.variant for inventory in inventories}
    variants -= {inventory.settings.variant for inventory in inventories if inventory.candidates}
    for variant in sorted(variants - {""}):
        warn(f"the variant {variant!r} selects no model")
    globs = {glob for inventory in inventories for glob in inventory.settings.bundle_globs}
    for inventory in inventories:
        for bundle in inventory.bundles:
            globs -= bundle.globs
    for glob in sorted(globs):
        warn(f"--bundle {glob!r} matches no folder")


def warn_of_idle_options(inventories: Sequence[Inventory], warn: Callable[[str], None]) -> None:
    """Warn of samples or a budget in a run that has no lossy stage to use them."""
    in_use = {}
    for inventory in inventories:
        for key in inventory.selected_models:
            options = inventory.settings.for_model(inventory.index.name(key))
            in_use[id(options)] = options  # most models share one object

    def is_set(name: str) -> bool:
        return any(getattr(options, name) for options in in_use.values())

    for name, needed in _NEEDS.items():
        if is_set(name) and not any(map(is_set, needed)):
            warn(f"--{name.replace('_', '-')} has no effect without --{needed[0]}")


def _check_dims(inventories: Sequence[Inventory], wanted: set[str], names: Names) -> None:
    if not wanted:
        return
    found: set[str] = set()
    for dims in _dims_of_models(inventories, names):
        found.update(dims)
        if wanted <= found:
            return
    raise UsageError(
        f"--dim: no selected model has a dimension named {', '.join(sorted(wanted - found))}; "
        f"they have {', '.join(sorted(found)) or 'none with names'}"
    )


def _dims_of_models(inventories: Sequence[Inventory], names: Names) -> Iterator[Sequence[str]]:
    """Yield the named dimensions of each model, from the cheapest to find out to the dearest."""
    for inventory in inventories:
        for key in inventory.selected_models:
            yield inventory.cache[key].dims or ()
            if format := all_formats().get(inventory.cache[key].format or ""):
                yield format.implied_dimensions  # which older headers do not list
    for inventory in inventories:
        unknown = [key for key in inventory.selected_models if inventory.cache[key].dims is None]
        unknown.sort(key=inventory.index.size)
        start = 0
        while some := unknown[start : 2 * start + 1]:  # one model, then two, then four
            inventory.index.look_inside(some)
            yield from (inventory.cache[key].dims or () for key in some)
            start += len(some)
        # One model that is broken or gone tonight must not stop the others.
        broken = [c.name for c in inventory.candidates if inventory.cache[c.key].dims is None]
        for name in (*broken, *map(inventory.index.name, absent_keys(inventory, names))):
            if header := inventory.header(name):
                yield header.dims


def nothing_found(inventories: Sequence[Inventory], source: str) -> NotFoundError:
    """Return the error for a source of which no variant selects anything."""
    index = inventories[0].index
    if count := len(index.models):
        return NotFoundError(
            f"--include and --exclude leave none of the {count} models in {source}"
        )
    formats = [f"{name} ({', '.join(f.suffixes)})" for name, f in all_formats().items()]
    passed_over = [key for key in index.keys if index.cache[key].why_passed_over]
    reasons = [f"; {key}: {index.cache[key].why_passed_over}" for key in passed_over]
    return NotFoundError(
        f"there are no models in {source}: none of its {len(index.keys)} matching files is, "
        f"by suffix or content, {', '.join(formats)}{''.join(reasons[:3])}; "
        "--files GLOB stores other files as they are"
    )
