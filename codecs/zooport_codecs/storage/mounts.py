"""Telling whether a local folder is on a network filesystem, which works only on Linux."""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path

_NETWORKED = re.compile(r"nfs.*|cifs|smb.*|lustre|gpfs|beegfs|ceph|wekafs|9p|virtiofs|fuse.*")
_MOUNT_TABLE = Path("/proc/self/mountinfo")


def is_networked(path: str) -> bool:
    """Return whether even a small operation at `path` waits for a round trip."""
    try:
        return bool(_NETWORKED.fullmatch(kind_of(os.stat(path).st_dev)))
    except OSError:
        return False


@cache
def kind_of(device: int) -> str:
    """Return the filesystem's type, such as `ext4`, or an empty string."""
    try:
        table = _MOUNT_TABLE.read_text(errors="replace")
    except OSError:
        return ""
    line = rf"^\S+ \S+ {os.major(device)}:{os.minor(device)} .* - (\S+)"
    match = re.search(line, table, re.MULTILINE)
    return match[1] if match else ""
