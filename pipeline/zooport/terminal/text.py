"""This module formats words, numbers and tables. It lets no control code reach a terminal."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO


def safe(text: object) -> str:
    """Return `text` on one line, with whatever is not printable spelled out."""
    text = str(text)
    return text if text.isprintable() else "".join(map(_visible, text))


def write_line(line: str, stream: TextIO | None) -> None:
    """Write to standard output or error, which may have been closed or have lost its reader."""
    if stream is None:
        return
    try:
        print(line, file=stream, flush=True)
    except BrokenPipeError:
        # What is still in the buffer would fail again when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _visible(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]


def size(count: float) -> str:
    """Return a number of bytes in decimal units, with about three digits."""
    unit, *larger = "B", "kB", "MB", "GB", "TB"
    while larger and abs(count) >= 999.5:
        count, unit = count / 1000, larger.pop(0)
    return f"{count:.0f} {unit}" if unit == "B" or abs(count) >= 99.95 else f"{count:.1f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tensor_type(dtype: str | None, shape: Iterable[object] | None) -> str:
    """Return a type such as `float32[batch, 3]`, with `?` for what is unknown."""
    if shape is None:
        return dtype or "?"
    dims = ", ".join("?" if dim is None else str(dim) for dim in shape)
    return f"{dtype or '?'}[{dims}]"


def _width(text: str) -> int:
    """Return how many columns of a terminal `text` takes."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)


def table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Return aligned lines, never cut short. A title that starts with `>` is aligned to the right.

    Rich's tables would take seconds for ten thousand rows.
    """
    cells = [[title.lstrip(">").upper() for title in titles]]
    cells += [[f"{cell:,}" if type(cell) is int else safe(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, title: str, width: int) -> str:
        gap = " " * (width - _width(cell))
        return gap + cell if title.startswith(">") else cell + gap

    return ["  ".join(map(pad, row, titles, widths)).rstrip() for row in cells]
