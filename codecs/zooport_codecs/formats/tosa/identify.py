"""Finding out which layout a file is in.

Up to 0.60 files do not say, and the wrong layout often reads without complaint. So each one is
tried, and those that the operators contradict are dropped. The rest must agree on the meaning.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.containers.flatbuffer import MisfitError, RangeError
from zooport_codecs.formats.source import Source
from zooport_codecs.formats.tosa import versions
from zooport_codecs.formats.tosa.layout import layout
from zooport_codecs.formats.tosa.layout_checks import (
    blocks,
    check_operators,
    check_structure,
    label,
)
from zooport_codecs.formats.tosa.versions import ORDER, PUBLISHED, RANK, describe, since
from zooport_codecs.formats.tosa.wire import IDENTIFIER, Reader, Record


class Identity(NamedTuple):
    root: Record  # as read in the first of the layouts
    layouts: list[str]


def has_identifier(source: Source) -> bool:
    return source.main.head(8)[4:] == IDENTIFIER


def identify(source: Source, wanted: str | None) -> Identity:
    """Return the file's content and layouts.

    `wanted` is the user's `--source-version`, which counts only for a file that stores no version.
    """
    named = versions.named(wanted) if wanted else ()
    reader = Reader(source.main)
    try:
        version = reader.version(layout(ORDER[0]))
    except MisfitError as error:
        if has_identifier(source):
            raise
        raise ModelError(f"not a TOSA flatbuffer, or {error}") from None
    search = _LayoutSearch(reader)
    if versions.is_stored(version):
        found = _as_stored(search, version)
        if named and found.layouts[0] not in named:
            source.warnings.append(
                f"the file says that it is TOSA {found.layouts[0]}, so {wanted} is not assumed"
            )
        return found
    return _as_named(search, named) if named else _by_elimination(search, has_identifier(source))


class _LayoutSearch:
    """Reads a file in several layouts, and remembers why each one failed."""

    def __init__(self, reader: Reader) -> None:
        self.faults: dict[str, MisfitError] = {}
        self._reader = reader
        self._reached: dict[str, tuple[int, int]] = {}

    def fitting(self, names: Sequence[str], strict: bool = True) -> dict[str, Record]:
        """Return the file's content in each layout of `names` that it fits.

        With `strict`, its operators must also be valid for that version.
        """
        fits = {}
        for name in names:
            stage = 0  # how many of the checks it has passed
            try:
                root = self._reader.read(layout(name))
                check_structure(root, layout(name))
                stage = 1
                if strict:
                    check_operators(root, layout(name))
                fits[name] = root
            except MisfitError as error:
                self.faults[name], self._reached[name] = error, (stage, self._reader.progress)
        # The name of a .npy file also reads as a few bytes of data.
        with_files = {name: root for name, root in fits.items() if _names_files(root)}
        return with_files or fits

    def nearest(self) -> str:
        """Return the layout that came closest to fitting."""
        return max(reversed(self._reached), key=lambda name: self._reached[name])


def _names_files(root: Record) -> bool:
    tensors = (tensor for block in blocks(root) for tensor in block.get("tensors", ()))
    return any(tensor.get("npy_filename", "").endswith(".npy") for tensor in tensors)


def _as_stored(search: _LayoutSearch, version: Record) -> Identity:
    """Identify a file that stores its version."""
    number = f"{version.get('major', 0)}.{version['minor']}.{version.get('patch', 0)}"
    names = versions.declared(version)
    if not names:
        raise ModelError(
            f"TOSA {number} is not supported; these are: {', '.join(PUBLISHED)}",
            kind=ErrorKind.UNKNOWN_VERSION,
        )
    for name, root in search.fitting(names, strict=False).items():
        return Identity(root, [name])
    fault = search.faults[search.nearest()]
    if since(names[0], "1.0") and version.get("draft", True) and not isinstance(fault, RangeError):
        raise ModelError(
            f"the file says TOSA {number} draft, but is not in the layout of {names[0]}; "
            f"the drafts of 2024 predate it and cannot be read ({fault})",
            kind=ErrorKind.UNKNOWN_VERSION,
        )
    raise ModelError(
        f"the file cannot be read as the TOSA {number} that it says it is: {fault}", kind=fault.kind
    )


def _as_named(search: _LayoutSearch, names: Sequence[str]) -> Identity:
    """Identify a file that stores no version, among the layouts that the user has named."""
    fits = search.fitting(names)
    if not fits:
        fault = f"the file is not TOSA {describe(names)}: {search.faults[search.nearest()]}"
        if others := _unversioned_fits(search):
            raise ModelError(f"{fault}; it fits {describe(list(others))}")
        # The file fits no other version either, so the user's word is enough.
        if not (fits := search.fitting(names, strict=False)):
            raise ModelError(fault)
    name = list(fits)[-1]  # the latest
    return Identity(fits[name], [name])


def _unversioned_fits(search: _LayoutSearch) -> dict[str, Record]:
    # Later layouts require a version, but some pre-releases of their writers left it out.
    first, last = RANK["0.70"], RANK["1.0"]
    return search.fitting(ORDER[:first]) or search.fitting(ORDER[first:last])


def _by_elimination(search: _LayoutSearch, identifier: bool) -> Identity:
    """Identify a file that stores no version, if all the layouts that fit agree on it."""
    fits = _unversioned_fits(search)
    if not fits:
        name = search.nearest()
        raise ModelError(
            f"the file stores no version and fits no TOSA layout; as {name}, the nearest, "
            f"{search.faults[name]}"
        )
    if not identifier:  # writers left it out until 0.25
        fits = {name: root for name, root in fits.items() if not since(name, "0.25")} or fits
    names = list(fits)
    first, *others = names
    for other in others:
        for (where, one), (_, two) in zip(
            _meanings(fits[first], first), _meanings(fits[other], other), strict=True
        ):
            if one != two:
                raise ModelError(
                    f"the file stores no version and fits TOSA {', '.join(names)}, but "
                    f"{label(where)} means one thing in {first} and another in {other}; "
                    "say which it is with `--source-version tosa=VERSION`"
                )
    return Identity(fits[first], names)


def _meanings(root: Record, name: str) -> Iterator[tuple[Record, Any]]:
    """Yield each operator with a value that is equal in two layouts if its meaning is."""
    for block in blocks(root):
        for operator in block.get("operators", ()):
            attrs = {key: item for key, item in operator.get("attribute", {}).items() if item}
            if "out_pad" in attrs and since(name, "0.40"):
                attrs["out_pad"] = [-size for size in attrs["out_pad"]]
            # As text, since NaN is unequal to itself and byte vectors compare by identity.
            yield operator, (operator["op"], repr(attrs))
