"""Refusing options that name something that no model has, before anything is written."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from zooport.run.incremental.settings import check_versions
from zooport.run.plan.departed import absent_keys
from zooport.run.plan.names import Names
from zooport.run.plan.source_plan import SourcePlan
from zooport_codecs.errors import NotFoundError, UsageError
from zooport_codecs.formats import all_formats


def check_options(
    plans: Sequence[SourcePlan], dims: set[str], names: Names, warn: Callable[[str], None]
) -> None:
    """Check the targets, the overrides, and the `dims` that the planned work would fix."""
    overrides: dict[str, bool] = {}
    for plan in plans:
        models = [plan.index.name(key) for key in plan.selected_models]
        check_versions(map(plan.settings.for_model, models))
        for glob, is_used in plan.settings.overrides_used(models).items():
            overrides[glob] = overrides.get(glob, False) or is_used
    for glob, is_used in overrides.items():
        if not is_used:
            warn(f"the override {glob!r} matches no selected model")
    _check_dims(plans, dims, names)


def _check_dims(plans: Sequence[SourcePlan], wanted: set[str], names: Names) -> None:
    if not wanted:
        return
    found: set[str] = set()
    for dims in _dims_of_models(plans, names):
        found.update(dims)
        if wanted <= found:
            return
    raise UsageError(
        f"--dim: no selected model has a dimension named {', '.join(sorted(wanted - found))}; "
        f"they have {', '.join(sorted(found)) or 'none with names'}"
    )


def _dims_of_models(plans: Sequence[SourcePlan], names: Names) -> Iterator[Sequence[str]]:
    """Yield the named dimensions of each model, from the cheapest to find out to the dearest."""
    for plan in plans:
        for key in plan.selected_models:
            yield plan.cache[key].dims or ()
            if format := all_formats().get(plan.cache[key].format or ""):
                yield format.implied_dimensions  # which older headers do not list
    for plan in plans:
        unknown = [key for key in plan.selected_models if plan.cache[key].dims is None]
        unknown.sort(key=plan.index.size)
        start = 0
        while some := unknown[start : 2 * start + 1]:
            plan.index.look_inside(some)
            yield from (plan.cache[key].dims or () for key in some)
            start += len(some)
        # One model that is broken or gone tonight must not stop the others.
        broken = [c.name for c in plan.candidates if plan.cache[c.key].dims is None]
        for name in (*broken, *map(plan.index.name, absent_keys(plan, names))):
            if header := plan.header(name):
                yield header.dims


def nothing_found(plans: Sequence[SourcePlan], source: str) -> NotFoundError:
    """Return the error for a source of which no variant selects anything."""
    index = plans[0].index
    if count := len(index.models):
        return NotFoundError(
            f"--include and --exclude leave none of the {count} models in {source}"
        )
    formats = [f"{name} ({', '.join(f.suffixes)})" for name, f in all_formats().items()]
    reasons = [f"; {k}: {why}" for k in index.keys if (why := index.cache[k].why_passed_over)]
    return NotFoundError(
        f"there are no models in {source}: none of its {len(index.keys)} matching files is, "
        f"by suffix or content, {', '.join(formats)}{''.join(reasons[:3])}; "
        "--files GLOB stores other files as they are"
    )
