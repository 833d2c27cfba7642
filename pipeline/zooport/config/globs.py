"""This module matches the globs that choose models."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def _compiled(glob: str) -> re.Pattern[str]:
    glob = glob.removeprefix("./").rstrip("/")
    spellings = {glob, glob.replace("**/", ""), f"{glob}/*"}
    if "/" not in glob:
        spellings |= {f"*/{spelling}" for spelling in spellings}
    # The glob as plain text too, for names with brackets.
    return re.compile(
        "|".join([*map(fnmatch.translate, sorted(spellings)), rf"{re.escape(glob)}\Z"])
    )


def matches(globs: Iterable[str], name: str, prefix: str = "") -> bool:
    """Return whether a glob fits `name`, with or without its prefix, or a folder that it is in.

    `*` also matches `/`, and a glob without `/` may match at any depth.
    """
    short = name.removeprefix(f"{prefix}/")
    return any(_compiled(glob).match(name) or _compiled(glob).match(short) for glob in globs)
