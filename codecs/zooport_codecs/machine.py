"""Telling whether the process that left something behind is gone."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from pathlib import Path


@cache
def _machine() -> str:
    """Names one boot of one kernel and one namespace of process ids; "" if that is unknown."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return hashlib.sha256((boot + os.readlink("/proc/self/ns/pid")).encode()).hexdigest()[:16]
    except OSError:
        return ""


def this_process() -> str:
    return f"{_machine()}.{os.getpid()}"


def has_ended(process: str) -> bool:
    """True only for certain, which takes a process of this machine."""
    machine, _, pid = process.partition(".")
    return bool(machine) and machine == _machine() and not os.path.exists(f"/proc/{pid}")
