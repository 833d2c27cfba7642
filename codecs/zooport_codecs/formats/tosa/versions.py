"""The names of the layouts, and how users and files refer to them.

`net.extras["layouts"]` lists the layouts that a net may be in, all of which give it one meaning.
`net.extras["version"]` holds those fields of the `Version` table that the file stores.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from zooport_codecs.errors import UsageError
from zooport_codecs.graph import Net

ORDER = (
    *("0.21", "0.22", "0.22-inline", "0.23", "0.24", "0.25", "0.30", "0.40", "0.50", "0.60"),
    *("0.70", "0.80-pre", "0.80.0", "0.80.1", "0.90", "1.0", "1.1"),
)
RANK = {name: rank for rank, name in enumerate(ORDER)}
PRERELEASE = "0.80-pre"  # only ever without a version; given one, it is written as 0.80.0
PUBLISHED = tuple(name for name in ORDER if name != PRERELEASE)

_DRAFTS = ("0.24", "0.25", "1.1")  # these have no release
_LAYOUTS_OF = {
    **{f"{name}.0": (name,) for name in PUBLISHED if name.count(".") == 1 and "-" not in name},
    **{name: (name,) for name in PUBLISHED},
    **dict.fromkeys(("0.22", "0.22.0"), ("0.22", "0.22-inline")),
    "0.80": (PRERELEASE, "0.80.0", "0.80.1"),
}


def since(layout: str, first: str) -> bool:
    """Return whether `layout` is `first` or a later one."""
    return RANK[layout] >= RANK[first]


def named(text: str) -> tuple[str, ...]:
    """Return the layouts of the version that a user typed, oldest first."""
    if text in _LAYOUTS_OF:
        return _LAYOUTS_OF[text]
    # YAML reads an unquoted 0.30 as 0.3.
    meant = next((name for name in (f"{text}0", f"{text}.0") if name in _LAYOUTS_OF), None)
    hint = f'; if you mean {meant}, write it in full, and as "{meant}" in YAML' if meant else ""
    raise UsageError(f"{text!r} is not a TOSA version: choose from {', '.join(PUBLISHED)}{hint}")


def declared(version: dict[str, Any]) -> tuple[str, ...]:
    """Return the layouts of the version that a file stores, or none if it is unknown."""
    layouts = _LAYOUTS_OF.get(f"{version.get('major', 0)}.{version['minor']}", ())
    if PRERELEASE in layouts:  # drafts of 0.80.1 still say 0.80.0
        return ("0.80.1",) if version.get("patch", 0) > 0 else ("0.80.0", "0.80.1")
    return layouts


def is_stored(version: dict[str, Any]) -> bool:
    return "minor" in version


def stamp(net: Net, layout: str) -> None:
    """Record that `net` is in `layout`, so that its file will say so."""
    layout = "0.80.0" if layout == PRERELEASE else layout
    major, minor, patch, *_ = map(int, f"{layout.partition('-')[0]}.0".split("."))
    version = {"major": major, "minor": minor, "patch": patch, "draft": layout in _DRAFTS}
    net.extras.update(layouts=[layout], version=version)


def describe(layouts: Sequence[str]) -> str:
    """Return the layouts as text: `0.25`, or `0.23..0.25` for consecutive ones."""
    is_run = len(layouts) > 1 and RANK[layouts[-1]] - RANK[layouts[0]] == len(layouts) - 1
    return f"{layouts[0]}..{layouts[-1]}" if is_run else "|".join(layouts)
