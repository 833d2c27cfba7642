"""This module matches the globs that choose models."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def _compiled(glob: str) -> re.Pattern[str]:
    glob = glob.removeprefix("./").rstrip("/")
    # `**/` may stand for no folder at all, and a folder stands for all that is in it.
    forms = {glob, glob.replace("**/", ""), f"{glob}/*"}
    if "/" not in glob:
        forms |= {f"*/{form}" for form in forms}
    literal = rf"{re.escape(glob)}\Z"  # for names with brackets
    return re.compile("|".join([*map(fnmatch.translate, sorted(forms)), literal]))


def matches(globs: Iterable[str], name: str, prefix: str = "") -> bool:
    """Return whether a glob fits `name`, with or without its prefix, or a folder that it is in.

    `*` also matches `/`, and a glob without `/` may match at any depth.
    """
    short = name.removeprefix(f"{prefix}/")
    return any(_compiled(glob).match(name) or _compiled(glob).match(short) for glob in globs)
