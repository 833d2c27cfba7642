"""These helpers lay out the sections and values that `show` and `diff` print."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from zooport.terminal.text import safe, table, tensor_type

MAX_CHARACTERS = 200  # of a value in a net's metadata, or of a line of a text file


def section(heading: str, titles: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Yield a heading and an indented table, or nothing if there are no rows."""
    rows = list(rows)
    if not rows:
        return
    lines = table(titles, rows)
    has_titles = any(title.lstrip(">") for title in titles)
    if not has_titles:
        del lines[0]
    yield ""
    yield safe(heading)
    yield from (f"  {line}" for line in lines)


def list_section(heading: str, items: Iterable[object]) -> Iterator[str]:
    return section(heading, [""], [[item] for item in items])


def value_text(value: Any) -> str:
    """Return a float with three digits, a container as JSON, and None as a dash."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3g}"
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def type_text(value: dict[str, Any] | None) -> str:
    return "-" if value is None else tensor_type(value["dtype"], value["shape"])


def shortened(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else f"{text[:MAX_CHARACTERS]}..."
