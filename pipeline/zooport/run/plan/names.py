"""This module gives each model of a run a name in the store that nothing else has."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import get_format
from zooport_codecs.store.versions import check_name, folded


def translated_name(name: str, format: str) -> str:
    """Return `name` with the suffix of `format`."""
    return posixpath.splitext(name)[0] + get_format(format).suffixes[0]


class Names:
    """Tracks the names that a store has, and those that the sources of a run want."""

    def __init__(self, stored: Iterable[str]) -> None:
        self._stored = set(stored)
        self._spellings = {folded(name): name for name in self._stored}
        self._wanted_by: dict[str, list[tuple[bool, str]]] = {}

    def want(self, name: str, url: str, is_translation: bool) -> None:
        self._wanted_by.setdefault(name, []).append((is_translation, url))

    def is_wanted(self, name: str) -> bool:
        return name in self._wanted_by

    def claim(self, name: str, url: str, is_translation: bool) -> None:
        """Raise unless the source at `url` can have `name`. Call `want` for all sources first."""
        wanted_by = self._wanted_by[name]
        if len(wanted_by) > 1:
            _refuse_rivals(wanted_by, url, is_translation)
        if name in self._stored:
            return
        try:
            check_name(name)
        except ModelError as error:
            raise ModelError(str(error), kind=ErrorKind.BAD_NAME) from None
        other = self._spellings.setdefault(folded(name), name)
        if other != name:
            message = f"its name differs from {other!r} only in case or in the spelling of accents"
            raise ModelError(message, kind=ErrorKind.BAD_NAME)


def _refuse_rivals(wanted_by: list[tuple[bool, str]], url: str, is_translation: bool) -> None:
    """Raise unless `url` wins the name. The first source that is no translation wins."""
    own = (is_translation, url)
    if wanted_by.count(own) > 1:
        raise ModelError(f"the job converts {url} to this name twice", kind=ErrorKind.NAME_TAKEN)
    if is_translation:
        rival = next(other for other in wanted_by if other != own)[1]
        message = (
            f"{url} would be translated to this name, which {rival} takes too; to keep both, "
            "rename one, or convert it apart with --include and --prefix"
        )
        raise ModelError(message, kind=ErrorKind.NAME_TAKEN)
    first = next(other for translated, other in wanted_by if not translated)
    if first != url:
        message = f"{first} has this name too; to keep {url}, give its source a prefix"
        raise ModelError(message, kind=ErrorKind.NAME_TAKEN)
