"""Scratch folders name their process, so that a run can clear what a killed one left."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from zooport_codecs.machine import has_ended, this_process

_PREFIX = "zooport-"


def scratch_name() -> str:
    return f"{_PREFIX}{this_process()}-{os.urandom(4).hex()}"


def clear_abandoned() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*-*"):
        if has_ended(path.name.split("-")[1]):
            shutil.rmtree(path, ignore_errors=True)
