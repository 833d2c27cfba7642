"""This module makes the JSON Schema of config files, for editors. Run it to print the schema."""

from __future__ import annotations

import json
from typing import Any

from zooport.config.validate import adapter

_TEXT = {"type": ["string", "number"]}  # an editor takes a version without quotes for a number
_SOURCE = {"$ref": "#/$defs/SourceSpec"}
_URL = {"type": "string"}


def schema() -> dict[str, Any]:
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return head | _lenient(adapter().json_schema())  # type: ignore[no-any-return]


def _lenient(part: Any) -> Any:
    """Allow what the reader allows: one item for a list of texts, and a number for a text."""
    if isinstance(part, list):
        return list(map(_lenient, part))
    if not isinstance(part, dict):
        return part
    if part.get("items") == {"type": "string"}:
        return {**part, "type": ["array", *_TEXT["type"]], "items": _TEXT}
    if part.get("items") == _SOURCE:
        return {
            "description": part["description"],
            "anyOf": [_URL, {"type": "array", "items": {"anyOf": [_URL, _SOURCE]}}],
        }
    if part.get("additionalProperties") == {"type": "string"}:
        return {**part, "additionalProperties": _TEXT}
    return {key: _lenient(item) for key, item in part.items() if key != "title"}


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
