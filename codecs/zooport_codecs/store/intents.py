"""Intents, which keep a request that lands late from doing harm.

A lease cannot stop a request that is on its way. So a process first writes down what its request
concerns, then confirms its lease, and only then sends. Whoever breaks the lease reads the intents
afterwards. Either the breaker sees the intent, or the request is never sent.

An intent that outlives its lease is a *trace*. `docs/store-format.md` has the whole argument.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from zooport_codecs.errors import NotFoundError, StorageError, did_you_mean
from zooport_codecs.machine import has_ended, this_process
from zooport_codecs.storage import Folder
from zooport_codecs.store import leases
from zooport_codecs.store.layout import LEASES, WEIGHTS, short_digest

Verb = Literal["keep", "delete"]

LANDING_SECONDS = 86400.0  # the longest that a request may live on after its sender has given up
SLOW_SECONDS = 10.0  # within a longer request, a cloud library may have timed out and tried again
_KEY = re.compile(rf"{LEASES}/intent-(keep|delete)-([^-]+)-[0-9a-f]+(?:-([0-9a-f]+))?")
_ENDED = ".ended"  # after an intent's key, marks the time from which its holder sent no more


class Intent:
    """A declaration, inside a `with` block, that `subjects` are needed or may be deleted.

    A subject is the key of a version or a tag, or the folder of an array. The requests that it
    covers go through `write` and `delete`.
    """

    def __init__(self, folder: Folder, lease: str, verb: Verb, subjects: Iterable[str]) -> None:
        self._folder, self._lease, self._verb = folder, lease, verb
        self._digests = set(map(short_digest, subjects))
        self._key = ""
        self._in_doubt: set[str] = set()  # the keys of requests that may still land

    def __enter__(self) -> Self:
        try:
            if self._digests:
                self._declare()
            leases.confirm(self._folder, self._lease)
        except BaseException:
            self._withdraw()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._withdraw()

    def write(self, key: str, data: bytes) -> None:
        self._send(key, lambda: self._folder.write(key, data))

    def delete(self, key: str) -> None:
        self._send(key, lambda: self._folder.delete(key))

    def _declare(self) -> None:
        # It needs no flush: the power cut that loses it also ends its holder.
        self._key = f"{LEASES}/intent-{self._verb}-{this_process()}-{os.urandom(6).hex()}"
        if len(self._digests) == 1:  # as an empty file, which even a full disk takes
            self._key += f"-{min(self._digests)}"
            self._folder.write(self._key, b"", durable=False)
        else:
            self._folder.write(self._key, _lines(self._digests), durable=False)

    def _send(self, key: str, request: Callable[[], None]) -> None:
        """Send the request, and remember `key` if a try of it may still land."""
        started, answered = time.time(), False
        unanswered = self._folder.unanswered[key]
        self._in_doubt.add(key)
        try:
            request()
            answered = True
        except StorageError:
            answered = True  # unless the folder knows otherwise
            raise
        finally:
            was_prompt = answered and abs(time.time() - started) < SLOW_SECONDS
            has_lost_a_try = self._folder.unanswered[key] != unanswered
            if not has_lost_a_try and (was_prompt or _is_disk(self._folder)):
                self._in_doubt.discard(key)

    def _withdraw(self) -> None:
        """Delete the intent, or leave a trace for the requests that may still land."""
        if not self._key:
            return
        with contextlib.suppress(StorageError):  # then it stays, which is safe
            if not self._in_doubt:
                self._folder.delete(self._key)
                return
            if self._verb == "delete" and len(self._digests) > 1:
                remaining = {short_digest(subject_of(key)) for key in self._in_doubt}
                self._folder.write(self._key, _lines(remaining))
            self._folder.write(self._key + _ENDED, b"", durable=False)


def subject_of(key: str) -> str:
    """Return the subject under which an intent names the file `key`."""
    return key.rpartition("/")[0] if key.startswith(f"{WEIGHTS}/") else key


def _lines(digests: Iterable[str]) -> bytes:
    return "".join(f"{digest}\n" for digest in sorted(digests)).encode()


def _is_disk(folder: Folder) -> bool:
    """Return whether requests are system calls, which end with their call or their process."""
    return folder.path_of(LEASES) is not None


class _File(NamedTuple):
    """The file of an intent, as a listing shows it."""

    key: str
    has_ended: bool  # its holder sends no more, so only requests under way can still land
    verb: str
    holder: str
    only_digest: str | None
    is_over: bool  # none of its requests can land any more

    def digests(self, folder: Folder) -> list[str]:
        """Return the digests of its subjects; there are none if it has just been withdrawn."""
        if self.only_digest:
            return [self.only_digest]
        return (folder.read_if_present(self.key) or b"").decode(errors="replace").split()


def _files(folder: Folder) -> Iterator[_File]:
    entries = folder.list(LEASES, hidden=False)
    # The caller's own lease is among them, so this is a recent time by the storage's clock.
    now = max((entry.modified for entry in entries.values()), default=0.0)
    for key in sorted(entries):
        if match := _KEY.fullmatch(key):
            verb, holder, digest = match.groups()
            ended = entries.get(key + _ENDED)
            if ended is not None:
                is_over = now - ended.modified > LANDING_SECONDS
            else:
                is_over = _is_disk(folder) and has_ended(holder)
            yield _File(key, ended is not None, verb, holder, digest, is_over)


@dataclass(frozen=True)
class Traces:
    """The intents that stand. Read them after taking a lease, and before looking at the store."""

    _holders: dict[tuple[str, str], str]  # by verb and digest

    @classmethod
    def read(cls, folder: Folder, verbs: Collection[Verb] = ("keep", "delete")) -> Traces:
        holders: dict[tuple[str, str], str] = {}
        for file in _files(folder):
            if file.verb in verbs and not file.is_over:
                holders |= {(file.verb, digest): file.holder for digest in file.digests(folder)}
        return cls(holders)

    def keeper(self, subject: str) -> str | None:
        """Return a process whose late write would need `subject`."""
        return self._holder("keep", subject)

    def deleter(self, subject: str) -> str | None:
        """Return a process that may delete `subject` at any time."""
        return self._holder("delete", subject)

    def holders(self) -> list[str]:
        return sorted(set(self._holders.values()))

    def _holder(self, verb: Verb, subject: str) -> str | None:
        if not self._holders:  # the usual case, which needs no hash
            return None
        return self._holders.get((verb, short_digest(subject)))


def advice(holder: str) -> str:
    """Return the end of a message that says how to clear the trace of `holder`."""
    return f"if that process is gone for good, run `zooport gc STORE --forget {holder}`"


def tidy(folder: Folder, forget: Collection[str] = ()) -> None:
    """Delete the traces that are over, and those of the holders in `forget`."""
    files = list(_files(folder))
    holders = {file.holder for file in files}
    for holder in sorted(set(forget) - holders):
        hint = did_you_mean(holder, holders)
        raise NotFoundError(f"{folder.url} has no trace of {holder!r}{hint}")
    for file in files:
        if file.is_over or file.holder in forget:
            folder.delete(file.key)
            folder.delete(file.key + _ENDED)
        elif not file.has_ended and has_ended(file.holder):
            # Nobody knows when it died, so the time for its last requests to land starts now.
            folder.write(file.key + _ENDED, b"", durable=False)


def is_trace(key: str, keys: Collection[str]) -> bool:
    """Return whether `key` belongs to an intent among `keys`. Age alone never ends one."""
    intent = key.removesuffix(_ENDED)
    return intent in keys and _KEY.fullmatch(intent) is not None
