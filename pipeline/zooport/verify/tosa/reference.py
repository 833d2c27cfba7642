"""Running a file in Arm's reference model, which lives in an environment of its own.

This uses its command, since its Python binding returns nothing for int48 results.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from zooport.isolation import CrashError, MemoryLimitError, TimeLimitError
from zooport_codecs.formats.ndarray import npy_header
from zooport_codecs.graph import Array, Graph, Value, dtypes

VARIABLE = "ZOOPORT_TOSA_PYTHON"

_FIND = "import importlib.util as u; print(u.find_spec('tosa_tools').submodule_search_locations[0])"
_POLL_SECONDS = 0.02
_LOG_BYTES = 1 << 14
# How the command wants the types that NumPy does not have.
_SAVED_AS = {"bfloat16": "<V2", "float8_e4m3fn": "<V1", "float8_e5m2": "|u1", "int4": "|i1"}


class UnavailableError(Exception):
    """The reference model is not set up."""


def executable() -> Path:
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


def run(
    path: Path, main: Graph, inputs: Sequence[Array], scratch: Path, timeout: float, memory: int
) -> list[tuple[str, Array]]:
    """The outputs of the file whose entry block is `main`, or CrashError with the reason."""
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        outputs = list(dict.fromkeys(main.outputs))
        description = {
            "tosa_file": os.path.relpath(path.resolve(), folder.resolve()),
            "ifm_name": [value.name for value in main.inputs],
            "ifm_file": [f"in{index}.npy" for index in range(len(inputs))],
            "ofm_name": [value.name for value in outputs],
            "ofm_file": [f"out{index}.npy" for index in range(len(outputs))],
        }
        (folder / "desc.json").write_text(json.dumps(description))
        for index, (value, array) in enumerate(zip(main.inputs, inputs, strict=True)):
            _save(folder / f"in{index}.npy", value, array)
        _execute(folder, timeout, memory)
        results = {v: _load(folder / f"out{index}.npy", v) for index, v in enumerate(outputs)}
    return [(value.name, results[value]) for value in main.outputs]


def _save(path: Path, value: Value, array: Array) -> None:
    """The command reads no rank 0, and goes by the number of elements."""
    descr = _SAVED_AS.get(value.dtype or "", array.dtype.str)
    with path.open("wb") as file:
        file.write(npy_header(descr, array.shape or (1,)))
        file.write((array.astype(np.int8) if value.dtype == "int4" else array).tobytes())


def _load(path: Path, value: Value) -> Array:
    try:
        array: Array = np.load(path)
    except (OSError, ValueError, EOFError):
        raise CrashError(f"gave no result for {value.name!r}") from None
    if dtypes.is_float(value.dtype) and array.dtype.kind != "f":
        array = array.view(dtypes.to_numpy(value.dtype or ""))
    return array.reshape(()) if value.shape == () else array


def _execute(folder: Path, timeout: float, memory: int) -> None:
    command = [str(executable()), "--test_desc", str(folder / "desc.json"), "--tosa_level", "NONE"]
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
        if status:
            log.seek(0)
            raise CrashError(
                f"{'crashed' if status < 0 else 'failed'}: {_complaint(log.read(_LOG_BYTES))}"
            )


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
    """The start of its messages, without colours or places in its source."""
    text = re.sub(r"\x1b\[[\d;]*m|\S*\.(cpp|cc|h):\d+:?", "", log.decode(errors="replace"))
    return " ".join(text.split())[:300]
