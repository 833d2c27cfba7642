"""Counting serial round trips to a bucket, whatever the machine's speed and load. Linux only.

`gated://` is the local disk behind a gate. Requests wait there until every thread of this process
sleeps, so that no more can come without an answer. Then all are answered, which is one round trip.
"""

import functools
import threading
import time
from contextlib import contextmanager, suppress

import fsspec
import psutil
from fsspec.implementations.local import LocalFileSystem

_PAUSE_SECONDS = 0.02  # a thread that waits for the GIL wakes every 5 ms, and so shows in this time


class Gate:
    def __init__(self):
        self.rounds = []  # the number of requests in each
        self._waiting = []
        self._lock = threading.Lock()
        self._has_ended = False

    def wait(self):
        answered = threading.Event()
        with self._lock:
            if self._has_ended:
                return
            self._waiting.append(answered)
        answered.wait()

    def keep(self):
        before = None
        while not self._has_ended:
            time.sleep(_PAUSE_SECONDS)
            now = _wakings_of_sleepers() if self._waiting else None
            if now is not None and now == before:
                self._answer()
                now = None
            before = now
        self._answer()

    def end(self):
        self._has_ended = True

    def _answer(self):
        with self._lock:
            waiting, self._waiting = self._waiting, []
        if waiting:
            self.rounds.append(len(waiting))
        for answered in waiting:
            answered.set()


def _wakings_of_sleepers():
    """How often each other thread has been switched to, or None unless all of them sleep."""
    wakings = {}
    with suppress(psutil.NoSuchProcess):
        for id in {thread.id for thread in psutil.Process().threads()} - {
            threading.get_native_id()
        }:
            thread = psutil.Process(id)
            if thread.status() != psutil.STATUS_SLEEPING:
                return None
            wakings[id] = thread.num_ctx_switches()
        return wakings
    return None


class GatedFileSystem(fsspec.AbstractFileSystem):
    """Each call is one request, as a listing of up to 1,000 objects is."""

    protocol = "gated"
    root_marker = "/"
    gate = None

    def _request(self, name, path, *args, **options):
        self.gate.wait()
        return getattr(LocalFileSystem(), name)(self._strip_protocol(path), *args, **options)

    cat_file = functools.partialmethod(_request, "cat_file")
    find = functools.partialmethod(_request, "find")
    info = functools.partialmethod(_request, "info")
    ls = functools.partialmethod(_request, "ls")


@contextmanager
def round_trips():
    """Give a list that gets the number of requests in each round trip to `gated://` URLs."""
    fsspec.register_implementation("gated", GatedFileSystem, clobber=True)
    GatedFileSystem.gate = gate = Gate()
    keeper = threading.Thread(target=gate.keep)
    keeper.start()
    try:
        yield gate.rounds
    finally:
        gate.end()
        keeper.join()
