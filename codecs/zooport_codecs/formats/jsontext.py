"""JSON that is bounded in depth, and in which no key hides another."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.text import decode_text


def parse_json(text: bytes, what: str, max_depth: int) -> Any:
    """Return the data in `text`, which may have a BOM or be UTF-16. Messages call it `what`."""
    try:
        data = json.loads(decode_text(text), object_pairs_hook=_without_repeats)
        if not _is_deeper(data, max_depth):
            return data
    except ValueError as error:
        raise ModelError(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        pass
    raise ModelError(f"{what} is nested more than {max_depth} deep", kind=ErrorKind.OVER_LIMIT)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {twice!r} is there twice")
    return record


def _is_deeper(data: Any, depth: int) -> bool:
    """Return whether lists and objects are nested in `data` more than `depth` deep."""
    level = [data] if type(data) in (dict, list) else []
    for _ in range(depth):
        below = []
        for container in level:
            items = container.values() if type(container) is dict else container
            below += [item for item in items if type(item) in (dict, list)]
        level = below
    return bool(level)
