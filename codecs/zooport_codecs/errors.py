"""The errors that users see. Any other exception that escapes is a bug in zooport."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from enum import StrEnum
from types import ModuleType


class ErrorKind(StrEnum):
    """What went wrong, for programs to act on. The values appear in JSON and never change."""

    OTHER = "other"
    BUG = "bug"
    USAGE = "usage"
    MISSING_EXTRA = "missing_extra"
    NOT_FOUND = "not_found"

    BAD_FILE = "bad_file"
    LFS_POINTER = "lfs_pointer"
    MISSING_FILE = "missing_file"
    OUTSIDE_FOLDER = "outside_folder"
    OVER_LIMIT = "over_limit"
    UNKNOWN_VERSION = "unknown_version"
    SOURCE_CHANGED = "source_changed"

    BAD_NAME = "bad_name"
    NAME_TAKEN = "name_taken"
    OTHER_SOURCE = "other_source"
    MEMBER_FAILED = "member_failed"
    WOULD_OVERWRITE = "would_overwrite"

    FIXED_SIZES = "fixed_sizes"
    MIGRATION = "migration"
    TRANSLATION = "translation"
    MISMATCH = "mismatch"
    UNVERIFIED = "unverified"
    OVER_BUDGET = "over_budget"
    UNMEASURABLE = "unmeasurable"
    BAD_SAMPLES = "bad_samples"

    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    CRASH = "crash"

    STORAGE = "storage"
    DISK_FULL = "disk_full"
    PERMISSION = "permission"
    DAMAGED_STORE = "damaged_store"


class ZooportError(Exception):
    """A failure whose message is complete without a traceback.

    Each class has a usual `kind`, and the code that raises it may give a more exact one.
    """

    kind = ErrorKind.OTHER

    def __init__(self, *args: object, kind: ErrorKind | None = None) -> None:
        super().__init__(*args)
        if kind is not None:
            self.kind = kind


class UsageError(ZooportError):
    """The options or the config are wrong."""

    kind = ErrorKind.USAGE


class ModelError(ZooportError):
    """One model cannot be handled, and would fail the same way on another try."""

    kind = ErrorKind.BAD_FILE


class MissingExtraError(ZooportError):
    """An optional library is not installed."""

    kind = ErrorKind.MISSING_EXTRA


class NotFoundError(ZooportError):
    """A store, model, version, tag or run does not exist."""

    kind = ErrorKind.NOT_FOUND


class DamageError(ZooportError):
    """Something in a store is missing or is not what was written."""

    kind = ErrorKind.DAMAGED_STORE


class StorageError(ZooportError):
    """A filesystem failed, and retrying did not or would not help."""

    kind = ErrorKind.STORAGE
    root = ""  # the URL of the folder, where that is known


def missing_extra(purpose: str, library: str, extra: str) -> MissingExtraError:
    return MissingExtraError(
        f"{purpose} needs {library}: run `pip install '.[{extra}]'` in the zooport checkout"
    )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(purpose, module.partition(".")[0], extra) from error


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a suggestion to append to a message about an unknown `word`, or "" if none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
