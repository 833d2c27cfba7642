"""This module keeps the processes in which one worker runs the tasks of one run."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from zooport.isolation import Sandbox
from zooport.run.scratch import clear_abandoned
from zooport_codecs.errors import ZooportError


class SandboxPool:
    """Keeps processes between tasks, since starting one costs as much as many small models."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: list[Sandbox] = []
        self._idle: list[Sandbox] = []
        self._is_closed = False
        clear_abandoned()

    def start(self, count: int, modules: Sequence[str]) -> None:
        """Have `count` processes, of which the new ones import `modules` while they wait."""
        with self._lock:
            while len(self._all) < count:
                self._add(modules).start()

    @contextmanager
    def lend(self) -> Iterator[Sandbox]:
        with self._lock:
            if self._is_closed:
                raise ZooportError("the run has ended")
            if not self._idle:
                self._add(())
            sandbox = self._idle.pop(0)
        try:
            yield sandbox
        finally:
            with self._lock:
                self._idle.insert(0, sandbox)

    def close(self) -> None:
        """End every process, whatever it is doing."""
        with self._lock:
            self._is_closed = True
        for sandbox in self._all:
            sandbox.retire()

    def _add(self, modules: Sequence[str]) -> Sandbox:
        sandbox = Sandbox(modules)
        self._all.append(sandbox)
        self._idle.append(sandbox)
        return sandbox
