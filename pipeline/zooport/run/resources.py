"""How many cores and how much memory this machine gives us, containers' limits included."""

from __future__ import annotations

import math
import os
from pathlib import Path

import psutil


def _cgroup(name: str) -> list[int]:
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # no such controller, or its limit is "max"
        return []


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _cgroup("cpu.max")
    return min(usable or 1, math.ceil(quota[0] / quota[1])) if quota else usable or 1


def memory() -> int:
    limits = [*_cgroup("memory.max"), *_cgroup("memory/memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *limits])
