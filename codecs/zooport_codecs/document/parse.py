"""Reading back what `emit` writes: indented keys and items, whose values are on one line.

Such a value is JSON once its bare words are quoted. Loading a net so takes half the time that it
does from the events of PyYAML's C parser, which is itself three times as fast as PyYAML's loader.
"""

from __future__ import annotations

import base64
import json
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from zooport_codecs.document.emit import BARE

Markers: TypeAlias = Mapping[str, Callable[[Any], Any]]

_QUOTED = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_WORD = re.compile(rf"({_QUOTED}|(?<![0-9])(?:{BARE}|\.inf))")  # but not the e of 1.0e-05
_KEY = re.compile(rf"({_QUOTED}|{BARE}):(?: |$)")
_LONG_ESCAPE = re.compile(r"\\U(\w{8})|\\.")
_KEYWORDS = {"null": "null", "true": "true", "false": "false", ".inf": "Infinity"}
_MARKERS: Markers = {
    "$bytes": base64.b64decode,
    "$text": lambda text: base64.b64decode(text).decode("utf-8", "surrogatepass"),
    "$float": lambda text: struct.unpack(">d", bytes.fromhex(text))[0],
    "$map": dict,
}


class _AsJson(dict[str, str]):
    """A cache from each YAML word to its JSON form. Most words occur many times."""

    def __missing__(self, word: str) -> str:
        if word[0] != '"':
            self[word] = text = f'"{word}"'
            return text
        if "\\U" in word:
            return _LONG_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else m[0], word)
        return word


def flow_reader(markers: Markers | None = None) -> Callable[[str], Any]:
    """Return a function that parses one line. It reads `{$marker: x}` as `markers[$marker](x)`."""
    meanings = {**_MARKERS, **(markers or {})}

    def unmark(mapping: dict[str, Any]) -> Any:
        if len(mapping) == 1 and (key := next(iter(mapping))) in meanings:
            return meanings[key](mapping[key])
        return mapping

    decode, as_json = json.JSONDecoder(object_hook=unmark).decode, _AsJson(_KEYWORDS).__getitem__

    def read(line: str) -> Any:
        parts = _WORD.split(line)
        parts[1::2] = map(as_json, parts[1::2])
        return decode("".join(parts))

    return read


def parse(text: bytes, markers: Markers | None = None) -> dict[str, Any]:
    """Return the mapping in `text`. Raise ValueError for what `emit` would not have written."""
    try:
        return _block(text.decode().splitlines(), flow_reader(markers))
    except (LookupError, TypeError, AttributeError, RecursionError, struct.error) as error:
        raise ValueError(repr(error)) from error


def _block(lines: list[str], flow: Callable[[str], Any]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    mappings, keys, depth = {0: root}, {0: ""}, 0  # the open mapping and its last key, by indent
    for line in lines:
        item = line.lstrip(" ")
        indent = len(line) - len(item)
        if item.startswith("- "):
            item, owner, key = item[2:], mappings[indent], keys[indent]
            owner[key] = items = owner[key] or []
            if not _KEY.match(item):
                items.append(flow(item))
                continue
            indent += 2
            mappings[indent] = {}
            items.append(mappings[indent])
        elif indent > depth:
            mappings[indent] = mappings[depth][keys[depth]] = {}
        match = _KEY.match(item)
        if match is None:
            raise ValueError(f"no key in the line {line[:80]!r}")
        depth, keys[indent], value = indent, flow(match[1]), item[match.end() :]
        mappings[indent][keys[indent]] = flow(value) if value else None
    return root
