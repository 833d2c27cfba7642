"""What Linux says of its filesystems. Elsewhere, nothing is known."""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path

_NETWORKED = re.compile(r"nfs.*|cifs|smb.*|lustre|gpfs|beegfs|ceph|wekafs|9p|virtiofs|fuse.*")
_PROC = Path("/proc")


@cache
def kind_of(device: int) -> str:
    """The filesystem's type, such as `ext4`, or an empty string."""
    if not hasattr(os, "major"):
        return ""
    return _find(rf"^\S+ \S+ {os.major(device)}:{os.minor(device)} .* - (\S+)", "self/mountinfo")


def is_networked(path: str) -> bool:
    """Whether even a small operation at `path` waits for a round trip."""
    try:
        return bool(_NETWORKED.fullmatch(kind_of(os.stat(path).st_dev)))
    except OSError:
        return False


def unwritten_bytes() -> int | None:
    """What all programs have written that has yet to reach a disk."""
    kibibytes = _find(r"^Dirty: +(\d+) kB", "meminfo")
    return int(kibibytes) << 10 if kibibytes else None


def _find(pattern: str, name: str) -> str:
    try:
        match = re.search(pattern, (_PROC / name).read_text(errors="replace"), re.MULTILINE)
    except OSError:
        return ""
    return match[1] if match else ""
