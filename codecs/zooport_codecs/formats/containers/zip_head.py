"""What the first bytes of a zip say. Every run imports this, so it leaves `zipfile` alone."""

from __future__ import annotations

ZIP_MAGIC = b"PK\3\4"


def first_member(head: bytes) -> str:
    """Return the name of the first member of the zip that starts with `head`, or else ""."""
    if not head.startswith(ZIP_MAGIC):
        return ""
    return head[30 : 30 + int.from_bytes(head[26:28], "little")].decode(errors="replace")
