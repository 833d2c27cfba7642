"""This module measures the memory and the CPU time of a process and of those that it starts."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_SEARCH_SECONDS = 1.0  # finding children takes a look at every process of the machine


class Resident(NamedTuple):
    """Counts the bytes that a process has in memory."""

    own: int
    total: int  # with its descendants


class ProcessMeter:
    """Samples a process together with its descendants."""

    def __init__(self, pid: int) -> None:
        self._tree = [psutil.Process(pid)]
        self._searched = time.monotonic()
        self._cpu_seconds = self._cpu_taken = 0.0
        self._peak = 0

    def sample(self, find_children: bool | None = None) -> Resident:
        """Measure now. Unless told otherwise, this looks for new children once a second."""
        root, now = self._tree[0], time.monotonic()
        if find_children or (find_children is None and now - self._searched > _SEARCH_SECONDS):
            self._searched = now
            with suppress(psutil.Error):
                self._tree = [root, *root.children(recursive=True)]
        sizes, cpu_seconds = {}, 0.0
        for process in self._tree:
            with suppress(psutil.Error):
                sizes[process] = process.memory_info().rss
                times = process.cpu_times()  # the time of children that have ended is the parent's
                cpu_seconds += times.user + times.system
                cpu_seconds += times.children_user + times.children_system
        resident = Resident(sizes.get(root, 0), sum(sizes.values()))
        self._cpu_seconds = max(self._cpu_seconds, cpu_seconds)
        self._peak = max(self._peak, resident.total)
        return resident

    def take(self) -> tuple[float, int]:
        """Return the CPU seconds and the largest sample since the last `take`."""
        taken = self._cpu_seconds - self._cpu_taken, self._peak
        self._cpu_taken, self._peak = self._cpu_seconds, 0
        return taken
