"""Leases, which keep `gc` and the commands that write from running at the same time.

Each side writes its own lease and then lists the others', so at least one sees the other, without
any conditional write. Ages are differences between the storage's own timestamps.

A lease is two empty files, which even a full disk takes. The *heartbeat* is rewritten to show that
the holder is alive. The *token* is written once, and whoever breaks the lease deletes it. So a
renewal that lands late cannot bring a broken lease back.
"""

from __future__ import annotations

import contextlib
import logging
import os
import random
import threading
import time
from collections import defaultdict
from typing import Literal, Self

from zooport_codecs.errors import StorageError, ZooportError
from zooport_codecs.machine import has_ended, this_process
from zooport_codecs.storage import Entry, Folder
from zooport_codecs.store.layout import LEASES

Purpose = Literal["write", "edit", "gc"]

EXPIRY_SECONDS = 120.0
RENEWAL_SECONDS = 15.0
PATIENCE_SECONDS = 1800.0  # for a collector to finish
_WAITING_RENEWAL_SECONDS = 3.0  # GCS allows one write a second to a name
_TOKEN = f"{LEASES}/token-"
_TRIES = 3

# Runs only add files, so any number may write at once. Edits change tags or remove versions.
_RIVALS: dict[Purpose, tuple[Purpose, ...]] = {
    "write": ("gc",),
    "edit": ("gc", "edit"),
    "gc": ("write", "edit", "gc"),
}


class LeaseLapsedError(ZooportError):
    # It takes its message as an argument so that it can be pickled, and so leave a worker.
    def __init__(
        self, message: str = "this run's lease on the store has lapsed, so it stops; run it again"
    ) -> None:
        super().__init__(message)


class StoreBusyError(ZooportError):
    """Another process's lease or trace is in the way."""


class Lease:
    """A lease that is held, and renewed in the background, inside a `with` block.

    Its `key` is all that another process needs to work under it.
    """

    def __init__(self, folder: Folder, purpose: Purpose) -> None:
        self._folder = folder
        self._purpose = purpose
        self.key = ""  # of the heartbeat
        self.storage_time = 0.0  # when the lease was taken
        self._token = ""
        self._renewed = 0.0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        try:
            self._acquire()
        except BaseException:
            self._withdraw()
            raise
        self._renewer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._released.set()
        self._renewer.join(RENEWAL_SECONDS)
        self._withdraw()

    def require(self) -> None:
        """Raise well before anyone else could take this lease for expired. It sends no request."""
        # Wall time, since the monotonic clock stands still while a machine sleeps.
        if time.time() - self._renewed > EXPIRY_SECONDS * 0.75:
            raise LeaseLapsedError

    def _acquire(self) -> None:
        """Wait until no rival holds a lease. `gc` does not wait."""
        deadline, warned = time.monotonic() + PATIENCE_SECONDS, False
        while rival := self._find_rival(self._announce()):
            url = self._folder.url_of(rival)
            if self._purpose == "gc" or time.monotonic() > deadline:
                raise StoreBusyError(f"the store is in use (see {url}); try again later")
            if self._purpose == "edit":
                self._withdraw()  # or two edits would wait for each other
            if not warned:
                logging.getLogger("zooport").warning("waiting for the holder of %s", url)
                warned = True
            time.sleep(random.uniform(0.1, 1.0))

    def _announce(self) -> dict[str, Entry]:
        """Make this lease visible to others, and then return the files of all leases."""
        for _ in range(_TRIES):
            if not self.key:
                self._create()
            elif abs(time.time() - self._renewed) > _WAITING_RENEWAL_SECONDS:
                self._renew()
            files = self._folder.list(LEASES, hidden=False)
            if self.key in files and _is_original(files.get(self._token), self.key):
                self.storage_time = files.pop(self.key).modified
                del files[self._token]
                return files
            self._withdraw()  # it was broken while this process was paused
        raise StorageError(f"{self._folder.url} does not list a file that was just written")

    def _create(self) -> None:
        name = f"{self._purpose}-{this_process()}-{os.urandom(6).hex()}"
        self._token = _TOKEN + name
        self._folder.write(self._token, b"", durable=False)
        token = self._folder.stat(self._token)
        self.key = f"{LEASES}/{name}-{int(token.modified) if token else 0}"
        self._renew()

    def _find_rival(self, files: dict[str, Entry]) -> str | None:
        """Return a file of a rival lease that is in force. Break the expired ones on the way."""
        leases = defaultdict(list)
        for key in sorted(files):
            name = key.removeprefix(_TOKEN).removeprefix(f"{LEASES}/")
            purpose, holder, nonce = [*name.split("-"), "", ""][:3]
            if purpose in _RIVALS[self._purpose]:
                leases[holder, nonce].append(key)
        for (holder, _), keys in leases.items():
            newest = max(keys, key=lambda key: files[key].modified)
            age = self.storage_time - files[newest].modified
            if age < EXPIRY_SECONDS and not has_ended(holder):
                return newest
            tokens = [key for key in keys if key.startswith(_TOKEN)]
            heartbeats = [key for key in keys if not key.startswith(_TOKEN)]
            for key in tokens + heartbeats:
                self._folder.delete(key)
        return None

    def _renew(self) -> None:
        started = time.time()
        self._folder.write(self.key, b"", durable=False)
        self._renewed = started

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            try:
                self.require()
                confirm(self._folder, self.key)
                require(self._folder, self.key)
                self._renew()
            except LeaseLapsedError:
                self._renewed = 0.0
                self._delete_files()
                return
            except StorageError:
                continue

    def _withdraw(self) -> None:
        self._delete_files()
        self.key = self._token = ""

    def _delete_files(self) -> None:
        with contextlib.suppress(StorageError):  # it will expire
            for key in filter(None, (self._token, self.key)):
                self._folder.delete(key)


def _token_of(key: str) -> str:
    return _TOKEN + key.removeprefix(f"{LEASES}/").rpartition("-")[0]


def _is_original(token: Entry | None, key: str) -> bool:
    """Return whether `token` has the time that ends the lease's key.

    A write that was retried can land twice, the second time after the lease was broken.
    """
    # Services round a file's time differently in listings and in single answers.
    return token is not None and token.modified < int(key.rpartition("-")[2]) + 2


def confirm(folder: Folder, key: str) -> None:
    """Raise if the lease `key` has been broken since it was taken. This depends on no clock."""
    if not _is_original(folder.stat(_token_of(key)), key):
        raise LeaseLapsedError


def was_broken_by_first_release(folder: Folder, key: str) -> bool:
    """Return whether release 0.1.0, which knows no tokens or intents, broke the lease."""
    return folder.stat(key) is None and _is_original(folder.stat(_token_of(key)), key)


def require(folder: Folder, key: str) -> None:
    """Raise unless the holder of the lease `key`, maybe another process, is still renewing it."""
    entry = folder.stat(key)
    if entry is None:
        raise LeaseLapsedError
    if time.time() - entry.modified > EXPIRY_SECONDS:  # by our clock, so ask the storage's
        probe = f"{LEASES}/.clock-{os.urandom(6).hex()}"
        folder.write(probe, b"", durable=False)
        now = folder.stat(probe)
        folder.delete(probe)
        if now is not None and now.modified - entry.modified > EXPIRY_SECONDS:
            raise LeaseLapsedError
