"""This module runs commands, with or without the meter."""

from __future__ import annotations

import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zooport.isolation import NO_TELEMETRY

Command = Sequence[object]

_HERE = Path(__file__).parent
_ERROR_CHARACTERS = 2000


class JobError(Exception):
    """A job failed, or did not do the work that it was timed for."""


class Usage(NamedTuple):
    """Holds seconds and bytes. The driver is the process that the command starts."""

    wall: float
    cpu: float
    peak: float
    driver_cpu: float
    driver_peak: float
    walls: tuple[float, ...] = ()  # of each run, where the others are medians


def median(usages: Sequence[Usage]) -> Usage:
    *figures, _ = zip(*usages, strict=True)
    return Usage(*map(statistics.median, figures), walls=tuple(usage.wall for usage in usages))


def zooport(*arguments: object) -> Command:
    return [Path(sys.executable).with_name("zooport"), *arguments]


def job(module: str, *arguments: object) -> Command:
    return [sys.executable, "-m", f"benchmarks.jobs.{module}", *arguments]


def run(command: Command, also_fine: int = 0) -> str:
    """Return the command's output. Its exit status must be 0 or `also_fine`."""
    words = list(map(str, command))
    ignored = ("DASK_SCHEDULER_ADDRESS", "PYTHONDONTWRITEBYTECODE")
    inherited = {name: value for name, value in os.environ.items() if name not in ignored}
    environment = inherited | NO_TELEMETRY | {"AWS_EC2_METADATA_DISABLED": "true"}
    done = subprocess.run(words, capture_output=True, text=True, cwd=_HERE.parent, env=environment)
    if done.returncode not in (0, also_fine):
        said = (done.stdout + done.stderr)[-_ERROR_CHARACTERS:]
        raise JobError(f"{shlex.join(words)} exited with status {done.returncode}:\n{said}")
    return done.stdout


def measure(command: Command, scratch: Path) -> Usage:
    result = scratch / "usage.json"
    run([sys.executable, "-I", "-S", _HERE / "meter.py", result, *command])
    return Usage(**json.loads(result.read_text()))
