"""These functions decide whether to redo a model, without I/O. `docs/nightly.md` has the table.

The driver asks first with what a listing tells it, and again with the stored header if that is
not enough. If it still takes the source's content, a task reads that and asks once more.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from zooport.run.incremental.cache import CacheEntry
from zooport.verify.reasons import TRANSIENT
from zooport_codecs import __version__
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.store import Version


class Listed(NamedTuple):
    """Describes the model as its source has it."""

    url: str
    is_unchanged: bool = False  # whether its files have the fingerprints of the cache entry
    digest: str | None = None  # of its content


class Current(NamedTuple):
    """Describes the model's current version in the store."""

    version: Version
    header: Header | None = None  # None if it has not been read, or cannot be
    is_damaged: bool = False


class Request(NamedTuple):
    """Holds what the run asks for."""

    settings: str  # the digest of those that bear on the model
    limits: str = ""  # of memory and time, which bear only on whether it can be verified
    force: bool = False
    adopt: bool = False
    retry_failed: bool = False


@dataclass(frozen=True)
class Skip:
    """There is nothing to do."""

    is_cached: bool = False  # the cache entry's result, which may be a failure, still stands


@dataclass(frozen=True)
class Redo:
    reason: str


@dataclass(frozen=True)
class Compare:
    """Only the stored header and the digest of the source's content can tell."""


@dataclass(frozen=True)
class Refuse:
    """The name belongs to a model from another source."""

    owner: str

    @property
    def error(self) -> ZooportError:
        return ZooportError(
            f"the store's model of this name came from {self.owner}, and this one is "
            "different; use --prefix to keep both, or --adopt to replace it",
            kind=ErrorKind.OTHER_SOURCE,
        )


Decision: TypeAlias = Skip | Redo | Compare | Refuse

_AS_CACHED = Skip(is_cached=True)


def decide(
    cached: CacheEntry, listed: Listed, current: Current | None, request: Request
) -> Decision:
    """Return what to do about one model."""
    last = cached.result
    if (
        last is not None
        and listed.is_unchanged
        and cached.settings == request.settings
        and last.version == (current.version.id if current else None)
        and not request.force
    ):
        if last.error is not None:
            return Redo("--retry-failed") if request.retry_failed else _AS_CACHED
        if not _can_verify_now(last.verification_reason, cached, request):
            return _AS_CACHED

    if current is None:
        return Redo("new")
    header = current.header
    if header is None and current.is_damaged:
        return Redo("its stored graph is damaged")
    if header is None or listed.digest is None:
        return Compare()

    has_changed = header.source_digest != listed.digest
    if has_changed and source_to_record(listed.url, header, cached, request) != listed.url:
        return Refuse(header.source)
    if current.is_damaged:
        return Redo("its stored graph is damaged")
    if has_changed:
        return Redo("its content has changed")
    if header.settings_digest != request.settings:
        return Redo("its settings have changed")
    # A rollback or a migration is someone's choice, which outlasts an upgrade.
    is_plain = current.version.kind == "convert"
    if is_plain and header.converter != __version__:
        return Redo("zooport has changed")
    if request.force:
        return Redo("--force was given")
    if is_plain and _can_verify_now(header.verification.get("reason"), cached, request):
        return Redo("its verification was skipped, and may succeed now")
    return Skip()


def needs_new_version(current: Current | None, new: Header) -> bool:
    """Return whether the result of redoing a model is worth a version of its own."""
    if current is None or current.header is None or current.is_damaged:
        return True
    old = current.header
    if (old.source_digest, old.converted_digest) != (new.source_digest, new.converted_digest):
        return True
    if current.version.kind != "convert":
        return False  # someone rolled back or migrated this very result
    is_mended = old.is_unverified and not new.is_unverified
    return old.settings_digest != new.settings_digest or is_mended


def source_to_record(
    url: str, previous: Header | None, cached: CacheEntry, request: Request
) -> str:
    """Return the source that owns the model's name: the earlier one, unless `url` adopts it."""
    if previous is None or request.adopt or previous.source_digest == cached.adopted:
        return url
    return previous.source


def _can_verify_now(reason: str | None, cached: CacheEntry, request: Request) -> bool:
    """Return whether a check that was skipped for `reason` deserves another try."""
    return reason in TRANSIENT and (request.retry_failed or cached.limits != request.limits)
