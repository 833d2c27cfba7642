"""The errors that users see. Anything else that escapes is a fault of ours."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class ZooportError(Exception):
    """A failure whose message is complete without a traceback."""


class UsageError(ZooportError):
    """The options or the config are wrong."""


class ModelError(ZooportError):
    """One model cannot be handled, and would fail the same way on another try."""


class MissingExtraError(ZooportError):
    """An optional library is not installed."""


class NotFoundError(ZooportError):
    """A store, model, version, tag or run does not exist."""


class DamageError(ZooportError):
    """Something in a store is missing or is not what was written."""


class StorageError(ZooportError):
    """A filesystem failed, and retrying did not or would not help."""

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
    """The end of a message about an unknown `word`: the nearest known one, if any is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
