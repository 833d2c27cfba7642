"""A sandbox calls a function in another process, where a crash, a hang or a leak cannot harm us.

This uses `subprocess`, since Dask's workers may not have `multiprocessing` children, and since
those would import the user's main script again.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple, TypeVar

import psutil

from zooport.meter import ProcessMeter

T = TypeVar("T")

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 2.0  # for a task to stop its own runtime, which then costs only the check
_IDLE_SECONDS = 3600.0  # on a worker whose driver was killed, nobody else would end the process
_REUSE_BELOW_BYTES = 400 << 20  # runtimes hold on to memory that they have freed

NO_TELEMETRY = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
_TUNING = {
    "OPENBLAS_NUM_THREADS": "1",  # each process has a core's worth of work
    # With these, glibc reuses the buffers of chunks, which halves the page faults of a conversion.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(96 << 20),
}


_is_sandboxed = False  # whether this process is itself a sandbox


class CrashError(Exception):
    """The process ended without an answer. The message completes "the process ..."."""


class TimeLimitError(CrashError):
    pass


class MemoryLimitError(CrashError):
    pass


class KilledError(CrashError):
    """Something else ended the process, so this says nothing about what it was doing."""


def exit_error(status: int) -> CrashError:
    """Return the error for a process that ended with this status."""
    if status >= 0:
        return CrashError(f"exited with status {status}")
    name = signal.Signals(-status).name
    if name == "SIGKILL":
        return KilledError("was killed (SIGKILL), as when the machine runs out of memory")
    if name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGXCPU"):
        return KilledError(f"was killed ({name})")
    return CrashError(f"crashed ({name})")


def _spawn(preload: Sequence[str]) -> subprocess.Popen[bytes]:
    """Start a process that imports as this one does. Ctrl-C does not reach its own session."""
    path = os.pathsep.join(entry or os.getcwd() for entry in sys.path)
    environment = {**_TUNING, **os.environ, **NO_TELEMETRY, "PYTHONPATH": path}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()", *preload],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End the process and all that it has started."""
    if process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
    process.wait()


class Usage(NamedTuple):
    """Holds what one call cost, with the processes that it started. Memory is only sampled."""

    cpu_seconds: float = 0.0
    peak_bytes: int = 0


class Sandbox:
    """Serves one call after another in a process that it starts when needed."""

    def __init__(self, preload: Sequence[str] = ()) -> None:
        self._preload = preload
        self._process: subprocess.Popen[bytes] | None = None
        self._meter: ProcessMeter | None = None
        self._lock = threading.Lock()
        self._is_retired = False
        self.usage = Usage()  # of the last call

    def start(self) -> subprocess.Popen[bytes]:
        process = self._process
        if process is None or process.poll() is not None:
            self.close()
            self._process = process = _spawn(self._preload)
            self._meter = ProcessMeter(process.pid)
        if self._is_retired:  # checked last, since another thread may be retiring it now
            self.close()
            raise CrashError("was stopped")
        return process

    def call(
        self,
        function: Callable[..., T],
        *args: Any,
        timeout: float | None = None,
        memory: int | None = None,
    ) -> T:
        """Return `function(*args)`, which must all pickle. What it raises is raised here.

        `memory` bounds the process together with those that it starts. Within a sandbox it
        includes the caller, so a task and its runtime share one limit.
        """
        request = pickle.dumps((os.getcwd(), function, args))
        with self._lock:
            try:
                failed, answer = self._exchange(request, timeout, memory)
            except BaseException:
                self.close()
                raise
        if failed:
            raise answer
        return answer  # type: ignore[no-any-return]

    def close(self) -> None:
        """End the process. The next call starts another."""
        process, self._process = self._process, None
        if process is not None:
            _kill(process)
            for pipe in filter(None, [process.stdin, process.stdout]):
                with suppress(BrokenPipeError):
                    pipe.close()

    def retire(self) -> None:
        """End the process for good, from any thread."""
        self._is_retired = True
        self.close()

    def disown(self) -> None:
        """Forget the process, which after a fork still belongs to the parent."""
        self._process, self._lock = None, threading.Lock()

    def _exchange(self, request: bytes, timeout: float | None, memory: int | None) -> Any:
        """Send `request`, and watch the process's time and memory until it answers."""
        process, answers = self.start(), queue.SimpleQueue[Any]()
        meter = self._meter
        assert meter is not None
        threading.Thread(target=_ask, args=(process, request, answers), daemon=True).start()
        allowed = memory
        if memory and _is_sandboxed:
            allowed = memory - psutil.Process().memory_info().rss
        started = last_within_limit = time.monotonic()
        try:
            while True:
                with suppress(queue.Empty):
                    answer = answers.get(timeout=_POLL_SECONDS)
                    break
                now, resident = time.monotonic(), meter.sample()
                if timeout and now - started > timeout:
                    raise TimeLimitError(f"took more than {timeout:g} s")
                if allowed is None or resident.total <= allowed:
                    last_within_limit = now
                elif resident.own > allowed or now - last_within_limit > _GRACE_SECONDS:
                    raise MemoryLimitError(f"needed more than {(memory or 0) >> 20:,} MiB")
            resident = meter.sample(find_children=time.monotonic() - started > _POLL_SECONDS)
        finally:
            self.usage = Usage(*meter.take())
        if isinstance(answer, Exception):
            raise answer
        if answer is None:
            raise exit_error(process.wait(timeout=30))
        if resident.own > min(_REUSE_BELOW_BYTES, (memory or sys.maxsize) // 2):
            self.close()
        return answer


def _ask(process: subprocess.Popen[bytes], request: bytes, answers: queue.SimpleQueue[Any]) -> None:
    """Put the process's answer in `answers`, or None if it ends without one."""
    assert process.stdin is not None and process.stdout is not None
    try:
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        answers.put(pickle.load(process.stdout))
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        answers.put(None)
    except Exception as error:  # `call` raises it, rather than wait for an answer that has come
        answers.put(error)


def serve() -> None:
    """Answer calls until the caller goes. This is the sandbox's main function."""
    global _is_sandboxed
    _is_sandboxed = True
    # On Windows, importing NumPy deadlocks while a thread reads from descriptor 0.
    questions = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not be taken for an answer
    requests = queue.SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(questions, requests), daemon=True).start()
    gc.disable()
    for module in sys.argv[1:]:
        with suppress(Exception):  # the call that needs it will say what is wrong
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    with suppress(queue.Empty):
        while True:
            answers.write(_answer(requests.get(timeout=_IDLE_SECONDS)))
            answers.flush()
    os._exit(0)


def _listen(pipe: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    try:
        while True:
            requests.put(pickle.load(pipe))
    finally:
        os._exit(0)  # the pipe closes when the caller ends, however it ends


def _answer(request: bytes) -> bytes:
    """Make the call, and return the pickle of whether it failed and of its result or error."""
    try:
        folder, function, args = pickle.loads(request)
        os.chdir(folder)
        return pickle.dumps((False, function(*args)))
    except Exception as error:
        try:
            return pickle.dumps((True, pickle.loads(pickle.dumps(error))))
        except Exception:  # the errors of native libraries seldom pickle
            return pickle.dumps((True, RuntimeError(str(error))))


_shared = Sandbox()
atexit.register(_shared.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.disown)

isolated = _shared.call
release = _shared.close
