"""Text as people's editors save it."""

from __future__ import annotations

import codecs

_MARKS = (  # UTF-32 first, since its little-endian mark starts like that of UTF-16
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def sniff_encoding(data: bytes) -> tuple[str, int]:
    """The encoding that the first bytes show, UTF-8 by default, and the length of its mark."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding, len(mark)
    zeros = tuple(byte == 0 for byte in data[:4])
    unmarked = {(False, True, False, True): "utf-16-le", (True, False, True, False): "utf-16-be"}
    return unmarked.get(zeros, "utf-8") if len(zeros) == 4 else "utf-8", 0


def decode_text(data: bytes, errors: str = "strict") -> str:
    """`data` as text, without its byte-order mark and with plain newlines."""
    encoding, skip = sniff_encoding(data)
    return data[skip:].decode(encoding, errors).replace("\r\n", "\n")
