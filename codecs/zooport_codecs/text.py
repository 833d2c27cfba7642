"""Decoding text files in the encodings that editors save."""

from __future__ import annotations

import json


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Return UTF-8, UTF-16 or UTF-32 as text, with plain newlines and no byte-order mark."""
    return data.decode(json.detect_encoding(data), errors).replace("\r\n", "\n")
