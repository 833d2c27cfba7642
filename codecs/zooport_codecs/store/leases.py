"""Leases, by which writers and the collector keep out of each other's way.

Each side writes its own lease and then lists the others', so at least one sees the other, without
any conditional write. Ages are differences between the storage's own timestamps.
"""

from __future__ import annotations

import contextlib
import logging
import os
import random
import threading
import time
from typing import Literal, Self

from zooport_codecs.errors import StorageError, ZooportError
from zooport_codecs.machine import has_ended, this_process
from zooport_codecs.storage import Folder
from zooport_codecs.store.layout import LEASES

Purpose = Literal["write", "edit", "gc"]

EXPIRY_SECONDS = 120.0
RENEWAL_SECONDS = 15.0
PATIENCE_SECONDS = 1800.0  # for a collector to finish
GRACE_SECONDS = 2.0  # for the requests that a dead run's workers have under way

# Runs only add files, so any number may write at once. Edits change tags or remove versions.
_RIVALS: dict[Purpose, tuple[Purpose, ...]] = {
    "write": ("gc",),
    "edit": ("gc", "edit"),
    "gc": ("write", "edit", "gc"),
}


class LeaseLapsedError(ZooportError):
    def __init__(self) -> None:
        super().__init__("this run's lease on the store has lapsed, so it stops; run it again")


class StoreBusyError(ZooportError):
    pass


class Lease:
    """Held, and renewed in the background, inside a `with` block."""

    def __init__(self, folder: Folder, purpose: Purpose) -> None:
        self._folder = folder
        self._purpose = purpose
        self.key = f"{LEASES}/{purpose}-{this_process()}-{os.urandom(6).hex()}"
        self.storage_time = 0.0  # when the lease was taken
        self._renewed = 0.0
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        try:
            self._acquire()
        except BaseException:
            self._withdraw()
            raise
        self._heart.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._released.set()
        self._heart.join(RENEWAL_SECONDS)
        self._withdraw()

    def require(self) -> None:
        """Raise well before anyone else could take this lease for expired."""
        # Wall time, since the monotonic clock stands still while a machine sleeps.
        if time.time() - self._renewed > EXPIRY_SECONDS * 0.75:
            raise LeaseLapsedError

    def _acquire(self) -> None:
        deadline, warned = time.monotonic() + PATIENCE_SECONDS, False
        while True:
            self._renew()
            rival = self._find_rival()
            if rival is None:
                return
            url = self._folder.url_of(rival)
            if self._purpose == "gc" or time.monotonic() > deadline:
                raise StoreBusyError(f"the store is in use (see {url}); try again later")
            if self._purpose == "edit":
                self._withdraw()  # or two edits would wait for each other
            if not warned:
                logging.getLogger("zooport").warning("waiting for the holder of %s", url)
                warned = True
            time.sleep(random.uniform(0.1, 1.0))

    def _find_rival(self) -> str | None:
        leases = self._folder.list(LEASES, hidden=False)
        if self.key not in leases:
            raise StorageError(f"{self._folder.url} does not list a file that was just written")
        self.storage_time = leases.pop(self.key).modified
        broken = False
        for key, entry in sorted(leases.items()):
            purpose, holder = [*key.removeprefix(f"{LEASES}/").split("-"), ""][:2]
            if purpose not in _RIVALS[self._purpose]:
                continue
            if self.storage_time - entry.modified < EXPIRY_SECONDS and not has_ended(holder):
                return key
            self._folder.delete(key)
            broken = broken or purpose == "write"
        if broken:
            time.sleep(GRACE_SECONDS)
        return None

    def _renew(self) -> None:
        started = time.time()
        self._folder.write(self.key, f"{self._purpose} {started}\n".encode())
        self._renewed = started

    def _beat(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            try:
                self.require()
                require(self._folder, self.key)  # a lease that was broken must not come back
                self._renew()
            except LeaseLapsedError:
                self._renewed = 0.0
                self._withdraw()
                return
            except StorageError:
                continue

    def _withdraw(self) -> None:
        with contextlib.suppress(StorageError):  # it will expire
            self._folder.delete(self.key)


def require(folder: Folder, key: str) -> None:
    """Raise unless the lease `key`, which another process may hold, is in force."""
    entry = folder.stat(key)
    if entry is None:
        raise LeaseLapsedError
    if time.time() - entry.modified > EXPIRY_SECONDS:  # by our clock, so ask the storage's
        probe = f"{LEASES}/.clock-{os.urandom(6).hex()}"
        folder.write(probe, b"\n")
        now = folder.stat(probe)
        folder.delete(probe)
        if now is not None and now.modified - entry.modified > EXPIRY_SECONDS:
            raise LeaseLapsedError
