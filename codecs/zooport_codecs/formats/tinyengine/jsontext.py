"""JSON within limits, compared and written with its key order and number types."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.text import decode_text

MAX_JSON_BYTES = 32 << 20
MAX_JSON_DEPTH = 80

_INDENT = re.compile(r"\s*[\[{]\n([ \t]*)")


def load(file: SourceFile) -> tuple[Any, dict[str, Any]]:
    """The data, and how its layout departs from `json.dumps(data, indent=2)`."""
    try:
        text = decode_text(file.read_all(MAX_JSON_BYTES))
        data = json.loads(text, object_pairs_hook=_unique)
        too_deep = _is_too_deep(data)
    except ValueError as error:
        raise ModelError(f"{file.name} is not valid JSON: {error}") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise ModelError(f"{file.name} is nested more than {MAX_JSON_DEPTH} deep")
    layout: dict[str, Any] = {}
    if (indent := (found := _INDENT.match(text)) and found[1][:8]) != "  ":
        layout["indent"] = indent
    if text.endswith("\n"):
        layout["final_newline"] = True
    return data, layout


def dump(data: Any, layout: dict[str, Any]) -> bytes:
    text = json.dumps(data, indent=layout.get("indent", 2))
    return (f"{text}\n" if layout.get("final_newline") else text).encode()


def same(first: Any, second: Any) -> bool:
    """Unlike `==`, this tells 127 from 127.0 and one key order from another, and NaN is NaN."""
    return repr(first) == repr(second)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {twice!r} comes twice in one object")
    return record


def _is_too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_JSON_DEPTH + 1):
        nested = [item for item in level if type(item) in (list, dict)]
        level = [x for item in nested for x in (item.values() if type(item) is dict else item)]
    return bool(nested)
