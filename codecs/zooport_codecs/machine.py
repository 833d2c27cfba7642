"""Telling whether the process that left a file behind has ended."""

from __future__ import annotations

import hashlib
import os
import platform
import re
from functools import cache
from pathlib import Path


@cache
def _process_table() -> str:
    """Return an id for this kernel boot and PID namespace, or "" if it cannot be read."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return hashlib.sha256((boot + os.readlink("/proc/self/ns/pid")).encode()).hexdigest()[:16]
    except OSError:
        return ""


@cache
def _machine() -> str:
    # The host's name is for people, and tells apart clones of a running virtual machine.
    host = re.sub(r"[^A-Za-z0-9]", "_", platform.node())[:40]
    return f"{host}_{_process_table()}"


def this_process() -> str:
    """Return a name for this process that fits in a file's name and has no dash."""
    return f"{_machine()}.{os.getpid()}"


def has_ended(process: str) -> bool:
    """Return whether `process` has certainly ended, which can be known only on its own machine."""
    machine, _, pid = process.partition(".")
    if not _process_table() or machine != _machine():
        return False
    try:
        # Signal 0 is not delivered. Unlike /proc under `hidepid`, it finds other users' processes.
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except (OSError, ValueError, OverflowError):
        return False
    return False
