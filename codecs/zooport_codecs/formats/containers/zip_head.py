"""Reading a zip's first header. Every run imports this, so it does not import `zipfile`."""

from __future__ import annotations

ZIP_MAGIC = b"PK\3\4"


def first_member(head: bytes) -> str:
    """Return the name of the first member of the zip that starts with `head`, or else ""."""
    if not head.startswith(ZIP_MAGIC):
        return ""
    name_length = int.from_bytes(head[26:28], "little")  # in the header of 30 bytes before the name
    return head[30 : 30 + name_length].decode(errors="replace")
