"""This module shows how far a run has got, as a bar on a terminal or as plain lines in a log."""

from __future__ import annotations

import logging
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from zooport.results import ModelResult
from zooport.terminal.summary import DONE
from zooport.terminal.text import safe, write_line

if TYPE_CHECKING:
    import rich.progress


class Progress:
    """Follows a run as it goes. This base class shows only warnings, through `logging`."""

    def expect(self, tasks: int, size: int) -> None:
        """Note that this much more work has been planned."""

    def finished(self, result: ModelResult, size: int) -> None:
        """Note that one task is done."""

    def warn(self, message: str) -> None:
        logging.getLogger("zooport").warning("%s", safe(message))

    def close(self) -> None:
        """Note that the run is over."""


def on_stderr(command: str, dry_run: bool) -> Progress:
    """Return a bar if standard error is a terminal, and otherwise a line for each model."""
    verb = "checked" if dry_run else DONE[command]
    return _Bar(verb) if sys.stderr and sys.stderr.isatty() else _Lines(verb)


class _Lines(Progress):
    def __init__(self, verb: str) -> None:
        self._verb = verb
        self.done = self.total = 0

    def expect(self, tasks: int, size: int) -> None:
        self.total += tasks

    def finished(self, result: ModelResult, size: int) -> None:
        self.done += 1
        seconds = sum(result.seconds.values())
        status = self._verb if result.status in DONE.values() else result.status
        self.say(f"[{self.done}/{self.total}] {status} {result.name} ({seconds:.1f} s)")

    def warn(self, message: str) -> None:
        self.say(f"warning: {message}")

    def say(self, line: str) -> None:
        # Progress is not worth a run, whether the log's disk is full or its terminal is gone.
        with suppress(OSError):
            write_line(safe(line), sys.stderr)


class _Bar(_Lines):
    _TASK_BYTES = 2 << 20  # what a model costs besides its weights, so that the estimate holds

    def __init__(self, verb: str) -> None:
        super().__init__(verb)
        self._bar: rich.progress.Progress | None = None
        self._work = 0

    def expect(self, tasks: int, size: int) -> None:
        from rich import console, progress

        super().expect(tasks, size)
        if self._bar is None:
            self._bar = progress.Progress(
                progress.SpinnerColumn(),
                progress.BarColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.description}", markup=False),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task("")
            self._bar.start()
        self._work += size + tasks * self._TASK_BYTES
        self._bar.update(self._bar.task_ids[0], total=self._work, description=self._count())

    def finished(self, result: ModelResult, size: int) -> None:
        assert self._bar is not None
        self.done += 1
        text = f"{self._count()}  {safe(result.name)[-40:]}"
        self._bar.update(self._bar.task_ids[0], advance=size + self._TASK_BYTES, description=text)
        if result.error:
            self.say(f"failed {result.name}")

    def _count(self) -> str:
        return f"{self.done}/{self.total}"

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
