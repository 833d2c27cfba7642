"""Arm's reference model, which lives in an environment of its own.

This uses its command, since its Python binding returns nothing for int48 results.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from zooport.dialects.runtime import Port, RunError, brief
from zooport.isolation import KilledError, MemoryLimitError, TimeLimitError, exit_error
from zooport_codecs.formats.ndarray import npy_header
from zooport_codecs.graph import Array, Value, dtypes

VARIABLE = "ZOOPORT_TOSA_PYTHON"

_FIND = "import importlib.util as u; print(u.find_spec('tosa_tools').submodule_search_locations[0])"
_POLL_SECONDS = 0.02
_LOG_BYTES = 1 << 14
# How the command wants the types that NumPy does not have.
_SAVED_AS = {"bfloat16": "<V2", "float8_e4m3fn": "<V1", "float8_e5m2": "|u1", "int4": "|i1"}


class UnavailableError(Exception):
    """The reference model is not set up."""


def executable() -> Path:
    """Return the reference model's command, or raise UnavailableError."""
    if python := os.environ.get(VARIABLE):
        return _find(python)
    raise UnavailableError(f"set {VARIABLE} to the Python of an environment that has tosa-tools")


@cache
def _find(python: str) -> Path:
    try:
        found = subprocess.run([python, "-I", "-c", _FIND], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"{VARIABLE} cannot be run: {error}") from None
    folder = Path(os.fsdecode(found.stdout.strip()), "bin")
    programs = sorted(folder.glob("tosa_reference_model*")) if found.returncode == 0 else []
    if not programs:
        raise UnavailableError(f"{VARIABLE} is {python}, which does not have tosa-tools")
    return programs[0]


def port(value: Value) -> Port:
    return Port(value.name, value.dtype, value.shape)


@dataclass(frozen=True)
class TosaRuntime:
    """A TOSA program and runtime in one, since the command loads the file again for each run."""

    executable: Path
    path: Path
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    scratch: Path
    timeout: float
    memory: int

    def open(self, entry: str | None = None) -> TosaRuntime:
        return self

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        outputs = list(dict.fromkeys(self.outputs))
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            folder = Path(name)
            description = {
                "tosa_file": os.path.relpath(self.path.resolve(), folder.resolve()),
                "ifm_name": [port.name for port in self.inputs],
                "ifm_file": [f"in{index}.npy" for index in range(len(self.inputs))],
                "ofm_name": [port.name for port in outputs],
                "ofm_file": [f"out{index}.npy" for index in range(len(outputs))],
            }
            (folder / "desc.json").write_text(json.dumps(description))
            for index, port in enumerate(self.inputs):
                _save(folder / f"in{index}.npy", port, feeds[port.name])
            _execute(self.executable, folder, self.timeout, self.memory)
            return {
                port.name: _load(folder / f"out{index}.npy", port)
                for index, port in enumerate(outputs)
            }


def _save(path: Path, port: Port, array: Array) -> None:
    """Write an input. The command reads no rank 0, and goes by the number of elements."""
    if port.dtype == "int4":
        array = np.clip(array, -7, 7).astype(np.int8)
    elif port.dtype not in dtypes.NATIVE:
        array = array.astype(dtypes.to_numpy(port.dtype or ""))
    with path.open("wb") as file:
        descr = _SAVED_AS.get(port.dtype or "", array.dtype.str)
        file.write(npy_header(descr, array.shape or (1,)))
        file.write(array.tobytes())


def _load(path: Path, port: Port) -> Array:
    try:
        array: Array = np.load(path)
    except (OSError, ValueError, EOFError):
        raise RunError(f"the reference model gave no result for {port.name!r}") from None
    if dtypes.is_float(port.dtype) and array.dtype.kind != "f":
        array = array.view(dtypes.to_numpy(port.dtype or ""))
    return array.reshape(()) if port.shape == () else array


def _execute(executable: Path, folder: Path, timeout: float, memory: int) -> None:
    command = [str(executable), "--test_desc", str(folder / "desc.json"), "--tosa_level", "NONE"]
    environment = {**os.environ, "TOSA_MODEL_NO_BACKTRACE": "1"}  # or it starts gdb
    with (folder / "log").open("w+b") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
        )
        try:
            status = _wait(process, timeout, memory)
        finally:
            process.kill()
            process.wait()
        if isinstance(ending := exit_error(status), KilledError):
            raise ending
        if status:  # it aborts on such things as an overflow, which milder inputs may avoid
            log.seek(0)
            raise RunError(f"the reference model failed: {_complaint(log.read(_LOG_BYTES))}")


def _wait(process: subprocess.Popen[bytes], timeout: float, memory: int) -> int:
    deadline, watched = time.monotonic() + timeout, psutil.Process(process.pid)
    while True:
        try:
            return process.wait(_POLL_SECONDS)
        except subprocess.TimeoutExpired:
            if time.monotonic() > deadline:
                raise TimeLimitError(f"took more than {timeout:g} s") from None
        with suppress(psutil.Error):
            if watched.memory_info().rss > memory:
                raise MemoryLimitError(f"needed more than {memory >> 20:,} MiB")


def _complaint(log: bytes) -> str:
    """Return the start of its messages, without colours or places in its source."""
    text = re.sub(r"\x1b\[[\d;]*m|\S*\.(cpp|cc|h):\d+:?", "", log.decode(errors="replace"))
    return brief(text)
