"""JSON that is read, compared and written with its layout, key order and number types."""

from __future__ import annotations

import json
import re
from typing import Any

from zooport_codecs.formats.jsontext import parse_json
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.text import decode_text

MAX_JSON_BYTES = 32 << 20
MAX_JSON_DEPTH = 80

_INDENT = re.compile(r"\s*[\[{]\n([ \t]*)")


def load(file: SourceFile) -> tuple[Any, dict[str, Any]]:
    """Return the data, and how its layout departs from `json.dumps(data, indent=2)`."""
    content = file.read_all(MAX_JSON_BYTES)
    data, text = parse_json(content, file.name, MAX_JSON_DEPTH), decode_text(content)
    layout: dict[str, Any] = {}
    found = _INDENT.match(text)
    indent = found[1][:8] if found else None
    if indent != "  ":
        layout["indent"] = indent
    if text.endswith("\n"):
        layout["final_newline"] = True
    return data, layout


def dump(data: Any, layout: dict[str, Any]) -> bytes:
    text = json.dumps(data, indent=layout.get("indent", 2))
    return (f"{text}\n" if layout.get("final_newline") else text).encode()


def same(first: Any, second: Any) -> bool:
    """Return whether two values give the same JSON.

    Unlike `==`, this tells 127 from 127.0 and one key order from another, and NaN equals NaN.
    """
    return repr(first) == repr(second)
