"""Writing plain data as flow-style YAML that versions 1.1 and 1.2 read alike.

PyYAML's C dumper takes eight times as long, and leaves strings such as `1e3` unquoted.
"""

from __future__ import annotations

import base64
import math
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

BARE = r"[A-Za-z_/$][A-Za-z0-9_./@#+-]*+(?::++[A-Za-z0-9_][A-Za-z0-9_./@#+-]*+)*+"

_BARE = re.compile(BARE)
_KEYWORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})
_NEEDS_ESCAPE = re.compile(r'[^ -~]|["\\]')
_SURROGATE = re.compile("[\ud800-\udfff]")
_SHORT_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}
_LINE = 80
_LONGEST_KEY = 100  # YAML allows 1,024 characters, and an escape takes up to ten


def _escape(match: re.Match[str]) -> str:
    character, code = match[0], ord(match[0])
    if character in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[character]
    # `isprintable` follows the interpreter's Unicode tables; these letters are in all of them.
    if 0xC0 <= code <= 0x24F or 0x410 <= code <= 0x44F or 0x4E00 <= code <= 0x9FA5:
        return character
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def encode_base64(data: bytes) -> str:
    return f'"{base64.b64encode(data).decode()}"'


@lru_cache(maxsize=4096)
def string(text: str) -> str:
    if _BARE.fullmatch(text) and (len(text) > 5 or text.lower() not in _KEYWORDS):
        return text
    if _SURROGATE.search(text):
        return f"{{$text: {encode_base64(text.encode('utf-8', 'surrogatepass'))}}}"
    return f'"{_NEEDS_ESCAPE.sub(_escape, text)}"'


def number(value: float) -> str:
    if math.isnan(value):
        return f'{{$float: "{struct.pack(">d", value).hex()}"}}'
    if math.isinf(value):
        return ".inf" if value > 0 else "-.inf"
    text = repr(value)
    return text if "." in text else text.replace("e", ".0e")  # to YAML 1.1, 1e-05 is a string


def _is_plain_key(key: object) -> bool:
    return (
        type(key) is str and len(key) <= _LONGEST_KEY and string(key)[0] != "{" and key[:1] != "$"
    )


def flow(data: Any, other: Callable[[Any], str] | None = None) -> str:
    """Return `data` as one line of YAML. `other` formats whatever is not plain data."""
    kind = type(data)
    if kind is str:
        return string(data)
    if kind is int:
        return str(data)
    if kind is list or kind is tuple:
        return f"[{', '.join([flow(item, other) for item in data])}]"
    if kind is dict:
        if all(map(_is_plain_key, data)):
            pairs = [f"{string(key)}: {flow(item, other)}" for key, item in data.items()]
            return f"{{{', '.join(pairs)}}}"
        return f"{{$map: {flow(list(data.items()), other)}}}"
    if kind is float:
        return number(data)
    if kind is bool:
        return "true" if data else "false"
    if data is None:
        return "null"
    if kind is bytes:
        return f"{{$bytes: {encode_base64(data)}}}"
    if other is None:
        raise TypeError(f"{kind.__name__} is not plain data")
    return other(data)


def block(data: dict[str, Any], indent: str = "", other: Callable[[Any], str] | None = None) -> str:
    """Return `data` as YAML with one entry to a line. Long inner mappings are split likewise."""
    lines = []
    for key, item in data.items():
        if type(item) is dict and _is_long(item) and all(map(_is_plain_key, item)):
            lines.append(f"{indent}{string(key)}:\n{block(item, indent + '  ', other)}")
        else:
            lines.append(f"{indent}{string(key)}: {flow(item, other)}\n")
    return "".join(lines)


def _is_long(mapping: dict[str, Any]) -> bool:
    return len(flow(mapping, lambda other: "...")) > _LINE
