"""JSON that comes back byte for byte.

The usual writers' layouts are known by name. Only a text in none of them is kept as it is, beside
the data that was read from it.
"""

from __future__ import annotations

import json
import re
from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.jsontext import parse_json
from zooport_codecs.graph import ArrayTensor, Tensor

MAX_JSON_BYTES = 100_000_000  # the safetensors library's own limit on a header
MAX_DEPTH = 32

_LAYOUTS: dict[str, dict[str, Any]] = {
    "compact": {"separators": (",", ":"), "ensure_ascii": False},
    "compact_ascii": {"separators": (",", ":")},
    "spaced": {},
    "indented": {"indent": 2},
    "indented_4": {"indent": 4},
}
_BLANKS = re.compile(rb"[ \r\n\t]*")


def parse(text: bytes, what: str) -> dict[str, Any]:
    data = parse_json(text, what, MAX_DEPTH)
    if not isinstance(data, dict):
        raise ModelError(f"{what} is not a JSON object")
    return data


def dump(data: Any, layout: str = "compact") -> bytes:
    return json.dumps(data, **_LAYOUTS[layout]).encode(errors="backslashreplace")


def describe(text: bytes, data: Any) -> dict[str, Any]:
    """Return what `restore` needs to turn `data` into `text` again."""
    for layout in _LAYOUTS:
        start = dump(data, layout)
        if text.startswith(start) and _BLANKS.fullmatch(text, len(start)):
            return {"layout": layout, "ending": text[len(start) :].decode()}
    return {"text": ArrayTensor.of_bytes(text)}


def restore(data: Any, spelling: dict[str, Any]) -> bytes:
    """Return `data` as JSON, in the layout that `describe` recorded if that still fits."""
    text: Tensor | None = spelling.get("text")
    if text is None:
        return dump(data, spelling["layout"]) + str(spelling["ending"]).encode()
    original = text.tobytes()
    is_unchanged = _sorted(parse(original, "the stored text")) == _sorted(data)
    return original if is_unchanged else dump(data)


def _sorted(data: Any) -> str:
    return json.dumps(data, sort_keys=True)  # as text, since NaN is not equal to itself
